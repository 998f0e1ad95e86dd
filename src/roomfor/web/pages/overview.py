"""The first page."""

from roomfor.core.reporting import trends
from roomfor.core.reporting.cost import fleet_price
from roomfor.model.resources import CPU, GPU
from roomfor.web.answers import Answers
from roomfor.web.listing import Address
from roomfor.web.pages.history import SPANS, points_of, span_of, trend
from roomfor.web.pages.jobs import IDLE_SPANS, long_idle_gpus
from roomfor.web.pages.page import Page
from roomfor.web.readings import Readings
from roomfor.web.rendering import render


def overview_page(readings: Readings, latest: Answers, address: Address) -> Page:
    status, why, snapshot = latest.status(), latest.why(), latest.report.snapshot
    waiting = sum(entry.count for entry in why.waiting)
    may_have_gpus = GPU in status.usage or any(GPU in each.resources for each in snapshot.node_types)
    resource = GPU if may_have_gpus or points_of(readings, address, trends.used(GPU)) else CPU
    in_use = 100 * use.used / use.total if (use := status.usage.get(resource)) else 0
    content = render(
        "overview",
        address=address,
        status=status,
        warnings=latest.besides_pauses(status.warnings),
        why=why,
        waiting=waiting,
        jobs=latest.jobs(),
        scaler=latest.scaler(),
        idle_gpus=long_idle_gpus(latest),
        idle_span=IDLE_SPANS[0],
        cost=fleet_price(snapshot),
        spans=SPANS,
        span=span_of(address),
        charts=[
            trend(readings, address, "Requests waiting", trends.WAITING, waiting),
            trend(readings, address, f"{resource} in use", trends.used(resource), in_use, is_percent=True),
        ],
    )
    return Page("Overview", content)
