"""The folder that `kubectl cluster-info dump --output-directory` writes."""

from pathlib import Path

_FORMATS = ("json", "yaml")


def files_in_dump(folder: str) -> list[str]:
    """None unless it is such a folder. Each namespace has a folder of lists, in which each pod has one for its log."""
    for ending in _FORMATS:
        nodes, pods = Path(folder, f"nodes.{ending}"), Path(folder).glob(f"*/pods.{ending}")
        if any(pods) and nodes.is_file():
            return [str(file) for file in (nodes, *sorted(Path(folder).glob(f"*/*.{ending}")))]
    return []


def gap_in_dump(folder: str) -> str | None:
    """Without -A, kubectl saves kube-system and the current namespace. Every cluster has more than two."""
    namespaces = sorted({Path(file).parent.name for file in files_in_dump(folder)[1:]})
    if not 0 < len(namespaces) <= 2:
        return None
    return (
        f"{folder} has only the pods of {' and '.join(namespaces)}, so less may be free than it seems. "
        "Add -A to `kubectl cluster-info dump`."
    )
