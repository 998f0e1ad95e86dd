"""The figures that are charted over time, by the names under which the history keeps them."""

from collections.abc import Iterable
from heapq import nlargest

from roomfor.core.admission.queues import all_queues
from roomfor.core.decide import Report
from roomfor.core.placement.usage import usage
from roomfor.core.reporting.queue_waits import backlogs
from roomfor.model.resources import CPU, GPU

WAITING = "waiting"
QUEUES_CHARTED = 200


def used(resource: str) -> str:
    return f"used/{resource}"


def of_queue(queue: str) -> tuple[str, str]:
    return f"jobs/{queue}", f"containers/{queue}"


def figures(report: Report, earlier: Iterable[str] = ()) -> dict[str, float]:
    """A resource that the `earlier` figures had, or that a node type offers, is 0% used while no node has it."""
    snapshot = report.snapshot
    points: dict[str, float] = {WAITING: sum(verdict.count for verdict in report.verdicts)}
    uses = usage([node for node in snapshot.nodes if node.usable], snapshot.reservations)
    for name in (CPU, GPU):
        if name in uses:
            points[used(name)] = 100 * uses[name].used / uses[name].total
        elif used(name) in earlier or any(name in each.resources for each in snapshot.node_types):
            points[used(name)] = 0
    waiting = backlogs(snapshot, all_queues(snapshot))
    for name in nlargest(QUEUES_CHARTED, waiting, key=lambda name: waiting[name].containers):
        jobs, containers = of_queue(name)
        points[jobs] = len(waiting[name].jobs) + waiting[name].unlisted_jobs
        points[containers] = waiting[name].containers
    return points
