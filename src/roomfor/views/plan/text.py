"""`plan` for a terminal."""

from collections import defaultdict
from collections.abc import Sequence

from roomfor.core.plan.costs import CORES_PER_ACCELERATOR, GIB_PER_CORE
from roomfor.views import words
from roomfor.views.page import Page
from roomfor.views.plan.answer import KeptEntry, LaunchEntry, PlanAnswer

_MOST_ROWS = 20


def plan_text(plan: PlanAnswer, verbose: bool = False, *, knows_types: bool = True) -> str:
    page = Page()
    _launches(page, plan)
    if not knows_types:
        page.line("No node types are known. Give the cluster's config with --config.", 1)
    if started := sum(each.count * hold.count for each in plan.placements if each.node for hold in each.holds):
        page.line(f"Nodes that are up or starting have room for {words.counted(started, 'request')}.", 1)
    if plan.losing_types:
        page.heading("Types not chosen:")
        page.table((each.type, each.message) for each in plan.losing_types)
    if plan.unplaced:
        page.heading("Not placed:", "yellow")
        rows = [(f"{each.count:,}", each.name, each.reason, each.message or "") for each in plan.unplaced]
        _table(page, rows, verbose, right=(0,))
        page.line("`roomfor why` has the details.", 1)
    if plan.removals:
        saved = f", which saves {words.price(plan.saved_usd_per_hour)}" if plan.saved_usd_per_hour else ""
        page.heading(f"Remove {words.counted(sum(each.count for each in plan.removals), 'node')}{saved}:")
        rows = [
            (f"{each.count:,}", each.name, each.type or "", f"idle {words.duration(each.idle_seconds or 0)}")
            for each in plan.removals
        ]
        _table(page, rows, verbose, right=(0,))
    if plan.consolidations:
        page.heading("Cheaper elsewhere:")
        _table(page, [(each.node, f"{each.message}.") for each in plan.consolidations], verbose, right=())
    if plan.kept:
        _kept(page, plan.kept, verbose)
    page.warnings(plan.warnings)
    return str(page)


def _launches(page: Page, plan: PlanAnswer) -> None:
    if not plan.launches:
        page.heading("Launch nothing.")
        return
    total = "" if plan.usd_per_hour is None else f" for {words.price(plan.usd_per_hour)}"
    page.heading(f"Launch {words.counted(sum(plan.launch.values()), 'node')}{total}:", "green")
    page.table(
        (
            (
                f"{e.count:,}",
                e.type,
                e.shape,
                "-" if e.usd_per_hour is None else words.price(e.usd_per_hour),
                purposes(e),
            )
            for e in sorted(plan.launches, key=lambda each: (-(each.usd_per_hour or 0), -each.count))
        ),
        header=("Nodes", "Type", "Each has", "Price", "For"),
        right=(0, 3),
    )
    if plan.usd_per_hour is None:
        page.line(
            f"Types without a price are compared by size: a core counts 1, {GIB_PER_CORE} GiB of memory 1, "
            f"an accelerator {CORES_PER_ACCELERATOR:,}.",
            1,
        )
    elif bound := plan.lower_bound_usd_per_hour:
        gap = plan.usd_per_hour / bound - 1
        above = f"At most {max(gap, 0.001):.1%} above the cheapest possible: no plan costs under {words.price(bound)}."
        page.line("No plan for this work costs less." if gap < 1e-5 else above, 1)


def purposes(launch: LaunchEntry) -> str:
    standing = ["min_workers"] * bool(launch.for_minimum) + ["the floor"] * bool(launch.for_floor)
    return words.listed([*standing, *(f"{count:,} {name}" for name, count in launch.work.items())], most=3)


def _kept(page: Page, kept: Sequence[KeptEntry], verbose: bool) -> None:
    page.heading(f"Keep {words.counted(sum(each.count for each in kept), 'node')}:")
    by_reason = defaultdict(list)
    for each in kept:
        by_reason["busy" if each.reason == "busy" else each.message].append(each)
    page.table(
        (
            (
                f"{sum(each.count for each in entries):,}",
                message,
                words.listed(map(_kept_name, entries), most=len(entries) if verbose else 4),
            )
            for message, entries in by_reason.items()
        ),
        right=(0,),
    )


def _kept_name(kept: KeptEntry) -> str:
    return kept.name if kept.seconds_left is None else f"{kept.name} ({words.duration(kept.seconds_left)} to go)"


def _table(page: Page, rows: Sequence[Sequence[str]], verbose: bool, right: Sequence[int]) -> None:
    page.table(rows if verbose else rows[:_MOST_ROWS], right=right)
    if len(rows) > _MOST_ROWS and not verbose:
        page.line(f"... and {len(rows) - _MOST_ROWS:,} more; -v shows all.", 1)
