"""/metrics. Labels are resources, reasons, queues and node types, never the name of a job."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from roomfor.core.admission.queues import DEFAULT_QUEUE
from roomfor.core.explain.causes import DISAGREEMENTS, Doubt, InDoubt
from roomfor.core.reporting.cost import fleet_price
from roomfor.model.controls import Order
from roomfor.model.reasons import Reason
from roomfor.model.resources import GPU
from roomfor.views.gpu_models import GpuModelAnswer
from roomfor.views.machine.metrics import machine_metrics
from roomfor.views.status.node_pools import NodePoolAnswer
from roomfor.web.answers import Answers
from roomfor.web.lanes import Lane
from roomfor.web.readings import Readings

MAX_RESOURCES, MAX_QUEUES = 32, 1000
_OTHER_QUEUES = "(other)"
_PAUSES: dict[str, Order] = {"launches": "pause_launches", "removals": "pause_removals"}
_NODE_COUNTERS = {
    "launches": ("Nodes requested.", ("launch",)),
    "launch_failures": ("Nodes that were refused, never joined, or died.", ("refused", "failed")),
    "removals": ("Nodes removed.", ("removed",)),
}

Samples = Iterable[tuple[Sequence[str], float | None]]


class _Families(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


async def exposition(readings: Readings) -> bytes:
    """The cluster's figures are left out while they are stale, and by a standby, whose leader gives them."""
    own = generate_latest(_Families(_loop(readings)))
    if readings.monitor.latest.standby:
        return own
    own += generate_latest(_Families(_spending(readings)))
    if not readings.is_fresh():
        return own
    return own + await readings.cached(
        Lane.MONITORING, "metrics", lambda latest: generate_latest(_Families(_cluster(latest)))
    )


def _family(name: str, meaning: str, labels: Sequence[str], samples: Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"roomfor_{name}", meaning, labels=labels)
    for values, value in samples:
        if value is not None:
            family.add_metric(values, value)
    return family


def _single(name: str, meaning: str, value: float | None) -> Metric:
    return _family(name, meaning, (), [((), value)])


def _loop(readings: Readings) -> Iterator[Metric]:
    reading = readings.monitor.latest
    yield _single("data_fresh", "1 while the cluster is being read.", int(readings.is_fresh()))
    yield _single("standby", "1 while another replica leads.", int(reading.standby is not None))
    yield _single("data_age_seconds", "Time since the cluster was last read.", readings.age())
    yield _single("loop_duration_seconds", "Time that the last round took.", reading.loop_seconds)
    yield _single("rounds_total", "Rounds of the loop.", reading.rounds)
    yield _single("failed_rounds_total", "Rounds in which reading or scaling failed.", reading.failed_rounds)
    types = [each.name for each in reading.report.snapshot.node_types] if reading.report else []
    for name, (meaning, kinds) in _NODE_COUNTERS.items():
        counts = (([each], sum(reading.nodes_by_decision.get((kind, each), 0) for kind in kinds)) for each in types)
        yield _family(f"{name}_total", meaning, ["type"], counts)


def _spending(readings: Readings) -> Iterator[Metric]:
    so_far = readings.recorder.meter.usd_so_far
    held, idle, queues = (
        {account.name: usd for account, usd in so_far.items() if account.by == by} for by in ("type", "idle", "queue")
    )
    in_all = (([name], held.get(name, 0) + idle.get(name, 0)) for name in held | idle)
    yield _family("cost_usd_total", "What nodes have cost, held or idle.", ["type"], in_all)
    unheld = (([name], idle.get(name, 0)) for name in held | idle)
    yield _family("idle_cost_usd_total", "The part of that which no work held.", ["type"], unheld)
    by_queue = (([name], usd) for name, usd in islice(queues.items(), MAX_QUEUES))
    yield _family("queue_cost_usd_total", "The part of that which a queue's work held.", ["queue"], by_queue)


def _cluster(latest: Answers) -> Iterator[Metric]:
    status, snapshot = latest.status(), latest.report.snapshot
    usage = dict(islice(status.usage.items(), MAX_RESOURCES))
    for name, field in {"used": "used", "capacity": "total", "free": "free", "reserved": "reserved"}.items():
        amounts = (([resource], getattr(use, field)) for resource, use in usage.items())
        yield _family(f"resource_{name}", f"Cores, devices or bytes on usable nodes: {field}.", ["resource"], amounts)
    nodes = Counter[tuple[str, str]]()
    for node in status.nodes:
        nodes[node.type, node.state] += node.count
    yield _family("nodes", "Nodes.", ["type", "state"], nodes.items())
    histogram = (([gpus], count) for gpus, count in status.histograms[GPU].items())
    yield _family("nodes_by_free_gpus", "Usable nodes by their whole free GPUs.", ["free_gpus"], histogram)
    yield _single("fleet_usd_per_hour", "The price of all workers, where prices are known.", fleet_price(snapshot))
    yield _single("budget_usd_per_hour", "max_usd_per_hour, if set.", snapshot.max_usd_per_hour)
    paused = (([what], int(bool(snapshot.ordered(order)))) for what, order in _PAUSES.items())
    yield _family("paused", "1 while an operator has paused this.", ["what"], paused)
    yield from _queues(latest, set(usage))
    yield from _queue_groups(latest)
    yield _disagreements(latest)
    yield from _gpu_models((status.gpu_models or [])[:MAX_RESOURCES])
    yield from _node_pools((status.node_pools or [])[:MAX_QUEUES])
    yield from machine_metrics(
        {node.name: node.measured for node in snapshot.nodes if node.measured and not node.measured.stale}
    )


def _gpu_models(models: Sequence[GpuModelAnswer]) -> Iterator[Metric]:
    figures = {
        "capacity": ("total", "GPUs on usable nodes."),
        "used": ("used", "Those that are held."),
        "free": ("free", "Those that are free."),
        "most_free_on_one_node": ("most_on_one_node", "The most whole GPUs that are free on one node."),
        "waiting": ("waiting", "GPUs asked for by waiting work that will take no other model."),
    }
    for name, (field, meaning) in figures.items() if models else ():
        yield _family(f"gpu_model_{name}", meaning, ["model"], (([one.model], getattr(one, field)) for one in models))
    if models:
        nodes = (([one.model, free], count) for one in models for free, count in one.nodes_by_free.items())
        yield _family("gpu_model_nodes_by_free", "Usable nodes by their free GPUs.", ["model", "free_gpus"], nodes)


def _node_pools(pools: Sequence[NodePoolAnswer]) -> Iterator[Metric]:
    if not pools:
        return
    states = (([pool.name, pool.state], 1) for pool in pools)
    yield _family("node_pool_state", "1 for the state of each pool of a node autoscaler.", ["pool", "state"], states)
    limits = (([pool.name, name], amount) for pool in pools for name, amount in pool.limits.items())
    yield _family("node_pool_limit", "A pool's limits.", ["pool", "resource"], limits)
    used = (([pool.name, name], amount) for pool in pools for name, amount in pool.used.items())
    yield _family("node_pool_used", "What a pool's nodes take of its limits.", ["pool", "resource"], used)
    new = (([pool.name, state], getattr(pool, state)) for pool in pools for state in ("coming", "stuck"))
    yield _family("node_pool_new_nodes", "Nodes that were asked for, and take no pods yet.", ["pool", "state"], new)


def _disagreements(latest: Answers) -> Metric:
    counts: dict[Doubt, int] = dict.fromkeys(DISAGREEMENTS, 0)
    for verdict in latest.report.verdicts:
        if isinstance(verdict.cause, InDoubt) and verdict.cause.doubt in DISAGREEMENTS:
            counts[verdict.cause.doubt] += verdict.count
    samples = (([doubt.value], count) for doubt, count in counts.items())
    return _family("disagreements", "Waiting requests on which roomfor and the scheduler differ.", ["doubt"], samples)


def _queues(latest: Answers, resources: set[str]) -> Iterator[Metric]:
    leaves = (queue for queue in latest.queues().queues if queue.leaf)
    queues = sorted(leaves, key=lambda queue: -queue.pending_containers)[:MAX_QUEUES]
    labels = {queue.name: queue.name for queue in queues}
    # Kueue's work names a LocalQueue, and is counted under the ClusterQueue that it leads to.
    labels |= {
        each.name: each.parent for each in latest.report.snapshot.queues if each.parent in labels and each.parent
    }
    only = queues[0].name if len(queues) == 1 else None
    waiting = Counter({(reason.value, only): 0 for reason in Reason} if only else {})
    longest: dict[str, float] = {}
    for entry in latest.status().demands:
        waiting[entry.reason, only or labels.get(entry.queue or DEFAULT_QUEUE, _OTHER_QUEUES)] += entry.count
        if entry.waiting_seconds is not None:
            longest[entry.reason] = max(longest.get(entry.reason, 0), entry.waiting_seconds)
    yield _family("waiting", "Requests and gangs that wait.", ["reason", "queue"], waiting.items())
    waits = (([reason], seconds) for reason, seconds in longest.items())
    yield _family("longest_wait_seconds", "The age of the oldest waiting work whose age is known.", ["reason"], waits)
    jobs = (([queue.name], queue.pending_jobs) for queue in queues)
    yield _family("queue_jobs_waiting", "Unfinished jobs of which nothing runs.", ["queue"], jobs)
    containers = (([queue.name], queue.pending_containers) for queue in queues)
    yield _family("queue_containers_pending", "Requests that have no node.", ["queue"], containers)
    free = (([queue.name, name], queue.free.get(name, 0)) for queue in queues for name in sorted(resources))
    yield _family("queue_free", "What a queue could still get, up to its maximum.", ["queue", "resource"], free)


def _queue_groups(latest: Answers) -> Iterator[Metric]:
    """Parents, cohorts and LocalQueues repeat the work of leaves, so they have metrics of their own."""
    everything = sorted(latest.queues().queues, key=lambda queue: -queue.pending_containers)
    groups = [queue for queue in everything if not queue.leaf][:MAX_QUEUES]
    jobs = (([queue.name, queue.kind or "parent"], queue.pending_jobs) for queue in groups)
    yield _family("queue_group_jobs_waiting", "Jobs waiting in a queue that is no leaf.", ["queue", "kind"], jobs)
    containers = (([queue.name, queue.kind or "parent"], queue.pending_containers) for queue in groups)
    yield _family("queue_group_containers_pending", "Its requests that have no node.", ["queue", "kind"], containers)
    flavors = list(islice(((queue, flavor) for queue in everything for flavor in queue.flavors or ()), MAX_QUEUES))
    for figure in ("nominal", "used", "borrowed", "free"):
        amounts = (
            ([queue.name, queue.kind or "", flavor.name, resource], amount)
            for queue, flavor in flavors
            for resource, amount in getattr(flavor, figure).items()
        )
        labels = ["queue", "kind", "flavor", "resource"]
        yield _family(f"queue_flavor_{figure}", f"Kueue's quota in one flavor: {figure}.", labels, amounts)
