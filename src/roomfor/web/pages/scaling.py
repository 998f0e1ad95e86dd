"""The plan, and what the autoscaler has done."""

from collections import defaultdict, deque
from collections.abc import Iterator

from roomfor.core.reporting.cost import fleet_price
from roomfor.runtime.recorder import DECISIONS_HELD
from roomfor.views.plan.answer import UnplacedEntry
from roomfor.web.answers import Answers
from roomfor.web.listing import FEW_ROWS, Address, listing
from roomfor.web.pages.history import decisions
from roomfor.web.pages.page import Page
from roomfor.web.readings import Readings
from roomfor.web.rendering import render


def scaling_page(readings: Readings, latest: Answers, address: Address) -> Page:
    status, plan, snapshot = latest.status(), latest.plan(), latest.report.snapshot
    content = render(
        "scaling",
        address=address,
        status=status,
        warnings=latest.besides_pauses(plan.warnings),
        plan=plan,
        scaler=latest.scaler(),
        pools=listing(status.node_pools or [], address, name="pools_", size=FEW_ROWS),
        snapshot=snapshot,
        jobs=latest.jobs(),
        cost=fleet_price(snapshot),
        removals=listing(plan.removals, address, name="removals_", size=FEW_ROWS),
        unplaced=listing(list(_unplaced(latest)), address, name="unplaced_", size=FEW_ROWS),
        dear=listing(plan.consolidations or [], address, name="dear_", size=FEW_ROWS),
        pending=listing(status.pending_nodes, address, name="pending_", size=FEW_ROWS),
        failures=listing(status.failures, address, name="failures_", size=FEW_ROWS),
        decisions=decisions(readings, address, text=address.typed("q")),
        held=DECISIONS_HELD,
        keeps_history=readings.keeps_history,
    )
    return Page("Scaling", content)


def _unplaced(latest: Answers) -> Iterator[tuple[UnplacedEntry, str | None]]:
    """Each with its job, which the plan's answer does not give, and which tells apart work of one name."""
    work = latest.report.snapshot.work
    jobs: defaultdict[str, deque[str | None]] = defaultdict(deque)
    for each in latest.report.plan.unplaced:
        jobs[work[each.work].name].append(work[each.work].job)
    for entry in latest.plan().unplaced:
        yield entry, jobs[entry.name].popleft() if jobs[entry.name] else None
