"""The plan, and what the autoscaler has done."""

from roomfor.core.reporting.cost import fleet_price
from roomfor.runtime.recorder import DECISIONS_HELD
from roomfor.web.answers import Answers
from roomfor.web.listing import FEW_ROWS, Address, listing
from roomfor.web.pages.history import decisions
from roomfor.web.pages.page import Page
from roomfor.web.readings import Readings
from roomfor.web.rendering import render


def scaling_page(readings: Readings, latest: Answers, address: Address) -> Page:
    status, plan, snapshot = latest.status(), latest.plan(), latest.report.snapshot
    work = snapshot.work
    unplaced = [
        (entry, work[each.work].job) for entry, each in zip(plan.unplaced, latest.report.plan.unplaced, strict=True)
    ]
    content = render(
        "scaling",
        address=address,
        status=status,
        plan=plan,
        snapshot=snapshot,
        cost=fleet_price(snapshot),
        removals=listing(plan.removals, address, name="removals_", size=FEW_ROWS),
        unplaced=listing(unplaced, address, name="unplaced_", size=FEW_ROWS),
        pending=listing(status.pending_nodes, address, name="pending_", size=FEW_ROWS),
        failures=listing(status.failures, address, name="failures_", size=FEW_ROWS),
        decisions=decisions(readings, address, address.typed("q")),
        held=DECISIONS_HELD,
        keeps_history=readings.recorder.history is not None,
    )
    return Page("Scaling", content)
