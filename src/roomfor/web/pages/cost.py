"""Where the money went."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast, get_args

from roomfor.core.reporting.cost import Grouping
from roomfor.core.reporting.metering import Bill
from roomfor.errors import InputError
from roomfor.model.record import MAX_COUNT
from roomfor.spelling import mentions
from roomfor.storage.history_file import HistoryError
from roomfor.storage.ledger import JobsWanted
from roomfor.views import words
from roomfor.views.cost import Cost, CostRow, cells, cost_answer, share
from roomfor.web.charts import Chart, Step, chart
from roomfor.web.listing import ROWS, Address, Listing, listing
from roomfor.web.pages.page import Page
from roomfor.web.readings import Readings
from roomfor.web.rendering import render

_SPANS = ("1h", "24h", "7d", "30d", "all")
_COLUMNS: dict[str, Callable[[CostRow], Any]] = {
    "name": lambda row: row.name.lower(),
    "Cost": lambda row: row.usd or 0,
    "Node hours": lambda row: row.node_hours,
    "Idle besides": lambda row: row.idle_usd or 0,
    "GPU hours": lambda row: row.gpu_hours,
    "Of them unused": lambda row: row.unused_gpu_hours or 0,
    "CPU hours": lambda row: row.cpu_hours,
    "GiB hours": lambda row: row.memory_gib_hours,
}
_JOB_FIGURES = {
    "name": "name",
    "Share": None,
    "Cost": "usd",
    "Node hours": "node_hours",
    "GPU hours": "gpu_hours",
    "Of them unused": "unused_gpu_hours",
    "CPU hours": "cpu_hours",
    "GiB hours": "memory_gib_hours",
}


def cost_page(readings: Readings, address: Address) -> Page:
    by = cast(Grouping, address.get("by")) if address.get("by") in get_args(Grouping) else "job"
    since = address.typed("since") or "all"
    shared = {"address": address, "by": by, "groupings": get_args(Grouping), "since": since, "spans": _SPANS}
    try:
        is_ranked = by == "job" and readings.history.path.exists()
        bill, cost, rows, in_all = _ranked_jobs(readings, address) if is_ranked else _all_rows(readings, address, by)
    except (InputError, HistoryError) as error:
        status = 400 if isinstance(error, InputError) else 503
        return Page("Cost", render("cost", **shared, error=str(error), cost=None), status)
    content = render(
        "cost",
        **shared,
        error=None,
        cost=cost,
        rows=rows,
        in_all=in_all,
        cells=partial(cells, cost),
        share=partial(share, cost),
        charts=_charts(bill, cost),
    )
    return Page("Cost", content)


def _all_rows(readings: Readings, address: Address, by: Grouping) -> tuple[Bill, Cost, Listing[CostRow], int]:
    bill = readings.bill(by, address.typed("since"), address.typed("until"))
    cost = cost_answer(bill, by)
    rows = [row for row in cost.rows if mentions(address.typed("q"), row.name)]
    return bill, cost, listing(rows, address, _COLUMNS | {"Share": partial(share, cost)}, "-Share"), len(cost.rows)


def _ranked_jobs(readings: Readings, address: Address) -> tuple[Bill, Cost, Listing[CostRow], int]:
    """There may be millions of jobs, so the history sorts them, and gives only one page."""
    order = address.get("sort") if address.get("sort").removeprefix("-") in _JOB_FIGURES else "-Share"
    figure, start = _JOB_FIGURES[order.removeprefix("-")], min(max(address.number("start"), 0), MAX_COUNT)
    wanted = JobsWanted(ROWS, start, figure, order.startswith("-"), address.typed("q"), address.get("user"))
    bill, cost, ranking = readings.page_of_jobs(wanted, address.typed("since"), address.typed("until"))
    rows = Listing(cost.rows, ranking.start, ranking.matching, ROWS, address, order=order, sorts=True)
    return bill, cost, rows, ranking.in_all


def _charts(bill: Bill, cost: Cost) -> list[tuple[str, Chart | None]]:
    def over_time(title: str, figure: str, worded: Callable[[float], str]) -> tuple[str, Chart | None]:
        steps = [
            Step(rate.first, rate.last, getattr(rate.per_hour, figure), getattr(rate.idle_per_hour, figure))
            for rate in bill.rates
        ]
        return title, chart(
            title, steps, bill.until, worded, peak=getattr(bill.peak_per_hour, figure), part_name="idle"
        )

    count = partial(words.number, decimals=1)
    is_priced = cost.usd is not None and not cost.unpriced_node_hours
    first = over_time("Cost", "usd", _rate) if is_priced else over_time("Nodes", "node_hours", count)
    return [first, over_time("GPUs", "gpu_hours", count) if cost.gpu_hours else over_time("CPUs", "cpu_hours", count)]


def _rate(usd_per_hour: float) -> str:
    return words.price(usd_per_hour).replace(".00/", "/")
