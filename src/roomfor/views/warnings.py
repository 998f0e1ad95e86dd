"""What a reader should know about a snapshot before trusting an answer."""

from roomfor.model.nodes import count_by_type
from roomfor.model.snapshot import Snapshot
from roomfor.views import words
from roomfor.views.controls import control_entries


def warnings_about(snapshot: Snapshot) -> list[str]:
    warnings = [*(each.message for each in control_entries(snapshot)), *snapshot.warnings]
    unsized = count_by_type(node for node in snapshot.nodes if node.size_unknown and node.count)
    if not (unsized and snapshot.hidden_types):
        return warnings
    nodes = words.listed(words.counted(count, f"{name} node") for name, count in unsized.items())
    return [
        *warnings,
        f"{snapshot.autoscaler or 'An autoscaler'} is starting {nodes}, which may hold waiting work, but does not give "
        "the size. For that add --config with the cluster's file, which on a head is ~/ray_bootstrap_config.yaml.",
    ]
