"""Types whose hosts come in groups, of which only the first host has some resource, as in a TPU slice.

The solver takes every new host to be a first host. This pays for the rest of each such host's group.
"""

from collections.abc import Sequence

from roomfor.core.placement.loads import Placement
from roomfor.core.plan.limits import Allowance


def complete_groups(spent: Allowance, placements: Sequence[Placement]) -> int | None:
    """Adds the missing hosts to `spent`. Where a limit forbids that, returns an entry that must ask for less."""
    for kind, node_type in enumerate(spent.types):
        if not node_type.first_host or node_type.step == 1:
            continue
        first_hosts, needing = 0, []
        for placement in (each for each in placements if each.type == node_type.name):
            if holds := [hold for hold in placement.holds if hold.resources.keys() & node_type.first_host.keys()]:
                first_hosts += placement.count
                needing += holds
        missing = first_hosts * node_type.step - spent.used[kind]
        if missing > spent.most(kind):
            return needing[-1].work
        spent.use(kind, max(missing, 0))
    return None
