"""What an sbatch script asks for, in the terms that `fit` takes: so many nodes, each with the same resources."""

import re
import shlex
from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from roomfor.errors import InputError
from roomfor.model.resources import ceil_div
from roomfor.model.work import Work
from roomfor.parsing.requests import parse_request
from roomfor.parsing.slurm_terms import SlurmTerms

_LONG_NAMES = {
    **{"N": "nodes", "n": "ntasks", "c": "cpus-per-task", "G": "gpus", "t": "time", "p": "partition", "A": "account"},
    **{"q": "qos", "C": "constraint", "a": "array", "J": "job-name", "o": "output", "e": "error", "D": "chdir"},
}
_NO_BEARING = {"job-name", "output", "error", "input", "chdir", "export", "open-mode", "signal", "comment", "wckey"}
_NO_BEARING |= {"mail-type", "mail-user", "requeue", "no-requeue", "parsable", "wait", "get-user-env"}
_MEBIBYTES = {"K": 1 / 1024, "": 1, "M": 1, "G": 1024, "T": 1024**2}


class Script(NamedTuple):
    work: Work
    may_hinder: list[str]  # options that are not followed
    may_help: list[str]  # choices that Slurm has, and that were made for it here


def is_script(text: str) -> bool:
    return text.startswith("#!") or re.search("^#SBATCH", text, re.MULTILINE) is not None


def read(text: str, name: str, given: SlurmTerms) -> Script:
    """What is `given` wins, as sbatch's own flags do."""
    try:
        return _script(dict(_options(text)), given)
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from error


def _options(text: str) -> Iterator[tuple[str, str]]:
    """sbatch reads directives only as far as the first command."""
    for line in text.splitlines():
        if line.strip() and not line.lstrip().startswith("#"):
            return
        words = shlex.split(line.removeprefix("#SBATCH"), comments=True) if line.startswith("#SBATCH") else []
        while words:
            word = words.pop(0)
            if word.startswith("--"):
                name, _, value = word[2:].partition("=")
            elif word.startswith("-"):
                name, value = _LONG_NAMES.get(word[1:2], word[1:2]), word[2:]
            else:
                raise ValueError(f"'{word:.40}' is no option. A job of several parts cannot be judged")
            yield name, words.pop(0) if not value and words and not words[0].startswith("-") else value


def _script(options: dict[str, str], given: SlurmTerms) -> Script:
    may_help = []

    def number(name: str, default: int = 0) -> int:
        return _whole(name, options.pop(name)) if name in options else default

    nodes_written = options.pop("nodes", "")
    least, _, most = (given.nodes or nodes_written).partition("-")
    all_tasks, per_node = number("ntasks"), number("ntasks-per-node")
    nodes = _whole("nodes", least) if least else ceil_div(all_tasks, per_node) if all_tasks and per_node else 1

    def on_each_node(total: int) -> int:
        if total % nodes or (total > 1 and (most or not (least or per_node))):
            may_help.append("other ways of spreading it over nodes")
        return ceil_div(total, nodes)

    tasks = on_each_node(all_tasks) if all_tasks else per_node or 1
    resources: dict[str, int] = {}
    for option, times in (("gres", 1), ("gpus-per-node", 1), ("gpus-per-task", tasks), ("gpus", 0)):
        for part in filter(None, options.pop(option, "").split(",")):
            *kind, count = (part if part.rpartition(":")[2].isdecimal() else f"{part}:1").split(":")
            name = ":".join(kind if option == "gres" else ["gpu", *kind])
            amount = _whole(option, count) * times if times else on_each_node(_whole(option, count))
            resources[name] = max(resources.get(name, 0), amount)
    gpus = sum(amount for name, amount in resources.items() if name.partition(":")[0] == "gpu")
    cpus = number("cpus-per-gpu") * gpus or number("cpus-per-task") * tasks or (tasks if tasks > 1 or not gpus else 0)
    pairs = [f"{name}={amount}" for name, amount in (resources | {"cpu": cpus}).items() if amount]
    for option, times in (("mem", 1), ("mem-per-cpu", cpus or 1), ("mem-per-gpu", gpus)):
        if option in options and (mebibytes := _mebibytes(option, options[option]) * times):
            pairs.append(f"memory={mebibytes}Mi")
            del options[option]
    features = []
    if re.fullmatch(r"[\w.:-]+(&[\w.:-]+)*", options.get("constraint", "")):
        features = [f"{feature}=true" for feature in options.pop("constraint").split("&")]
    partition, *others = options.pop("partition", "").split(",")
    may_help += ["its other partitions"] * bool(others and not given.partition)
    written = {name: options.pop(name, None) for name in ("time", "account", "qos")} | {"partition": partition or None}
    terms = SlurmTerms(
        **{name: getattr(given, name) or value for name, value in written.items()}, nodes=str(nodes), user=given.user
    )
    work = parse_request(pairs, _tasks_at_once(options.pop("array", "0")), features, terms=terms)
    unfollowed = [f"{'-' if len(name) == 1 else '--'}{name}" for name in options if name not in _NO_BEARING]
    return Script(work, unfollowed, list(dict.fromkeys(may_help)))


def _whole(option: str, written: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", written) or (option == "nodes" and not int(written)):
        raise ValueError(f"--{option} is '{written:.40}', not a whole number")
    return int(written)


def _mebibytes(option: str, written: str) -> int:
    if not (size := re.fullmatch("([0-9]{1,12})([KMGT]?)B?", written.upper())):
        raise ValueError(f"--{option} is '{written:.40}', not a size such as 4000 or 16G")
    return ceil(int(size[1]) * _MEBIBYTES[size[2]])


def _tasks_at_once(array: str) -> int:
    """Of 0-15%4 or 1,3,5-9:2."""
    listed, _, throttle = array.partition("%")
    tasks = 0
    for part in listed.split(","):
        span, _, step = part.partition(":")
        first, _, last = span.partition("-")
        tasks += len(range(_whole("array", first), _whole("array", last or first) + 1, _whole("array", step or "1")))
    return min(tasks, _whole("array", throttle or "0") or tasks)
