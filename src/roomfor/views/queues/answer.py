"""The answer to `queues`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from roomfor.core.admission.headroom import Selectors, Starvation
from roomfor.core.admission.queues import find_queue, lineage
from roomfor.core.decide import Report
from roomfor.core.explain.verdict import Verdict
from roomfor.core.reporting.queue_waits import backlogs, users
from roomfor.core.reporting.selection import Selection
from roomfor.core.schedulers.base import Scheduler
from roomfor.core.schedulers.kueue.queues import KueueQueueTree
from roomfor.core.schedulers.kueue.quota_tree import FlavorResource, QuotaNode
from roomfor.model.holders import Job
from roomfor.model.kueue import Flavor
from roomfor.model.queues import Queue
from roomfor.model.resources import Amounts, Resources
from roomfor.model.work import Work
from roomfor.views import words
from roomfor.views.answer import Answer, Numbers
from roomfor.views.gpu_models import GpuModelAnswer, gpu_model_answers
from roomfor.views.histograms import Histograms, histograms_answer


class WaitingJob(Answer, frozen=True):
    id: str
    name: str | None
    user: str | None
    master_only: bool
    pending_containers: int
    reasons: list[str]  # none: it has asked for nothing more
    age_seconds: float | None = None


class UserAnswer(Answer, frozen=True):
    name: str
    used: Numbers


class FlavorAnswer(Answer, frozen=True):
    name: str
    nominal: Numbers
    used: Numbers
    borrowed: Numbers
    free: Numbers  # unused quota, with what may be borrowed, whatever the nodes have free
    may_borrow: Numbers  # at most, if the cohort were idle
    may_lend: Numbers


class QueueAnswer(Answer, frozen=True):
    name: str
    parent: str | None
    leaf: bool  # a parent's figures include its children's
    pending_jobs: int
    master_only_jobs: int  # the part of `pending_jobs` whose application master runs
    pending_containers: int
    pending: Numbers  # what the known requests add up to
    used: Numbers
    guarantee: Numbers | None
    maximum: Numbers | None
    free: Numbers  # up to its maximum, on usable nodes
    free_guaranteed: Numbers | None  # the part of `free` that is within its guarantee
    largest_request: Numbers  # that could start now: the most GPUs, then memory, then CPU
    most_in_one_request: Numbers  # of each resource, perhaps on different nodes
    histograms: Histograms
    sure_of: Numbers | None = None  # set when usable nodes cannot honour every guarantee
    used_percent: dict[str, float] | None = None  # of its maximum
    selectors: list[str] | None = None
    note: str | None = None
    starved_of: Numbers | None = None  # what it waits for and is guaranteed, but cannot get
    starvation: str | None = None  # that in words, with the queues that hold it
    starved_by: list[str] | None = None  # those queues, the furthest over its guarantee first
    over_guarantee: Numbers | None = None
    waiting_jobs: list[WaitingJob] | None = None  # this and the next two: only for a queue asked for by name
    partly_waiting_jobs: list[WaitingJob] | None = None
    users: list[UserAnswer] | None = None
    kind: str | None = None  # on Kubernetes: namespace, cohort, ClusterQueue, LocalQueue or Volcano queue
    flavors: list[FlavorAnswer] | None = None
    gpu_models: list[GpuModelAnswer] | None = None  # of its nodes and its waiting work, if it is asked for by name


class Queues(Answer, frozen=True):
    source: str | None
    queues: list[QueueAnswer]  # a parent comes before its children
    histograms: Histograms  # of the whole cluster, as are the next two
    free: Numbers
    largest_request: Numbers
    warnings: list[str]
    scheduler: str
    gpu_models: list[GpuModelAnswer] | None = None


def queues_answer(report: Report, name: str | None = None) -> Queues:
    return scheduler_queues(report.scheduler, name, () if name is None else report.verdicts)


def scheduler_queues(scheduler: Scheduler, name: str | None, verdicts: Sequence[Verdict]) -> Queues:
    """The verdicts, which are most of the cost on a large cluster, are needed only with a name."""
    snapshot, tree = scheduler.snapshot, scheduler.queue_tree()
    queues, waiting = tree.queues, backlogs(snapshot, tree.queues)
    by_flavor = tree.quota_nodes if isinstance(tree, KueueQueueTree) else {}

    @cache
    def histograms(selectors: Selectors) -> Histograms:
        return histograms_answer(tree.nodes(selectors).nodes)

    def gpu_models(queue: Queue) -> list[GpuModelAnswer] | None:
        everything, positions = snapshot.work, Selection(snapshot, queue=queue.name).work()
        return gpu_model_answers(tree.nodes(queue.selectors).nodes, (everything[at] for at in positions)) or None

    def answer(queue: Queue) -> QueueAnswer:
        room, backlog = tree.headroom(queue), waiting[queue.name]
        percent = {
            key: round(100 * queue.used.of(key) / most, 2) for key, most in (queue.maximum or {}).items() if most
        }
        in_depth, starved = name is not None, tree.starvation(queue, backlog.asked, room)
        return QueueAnswer(
            queue.name,
            queue.parent,
            tree.is_leaf(queue),
            len(backlog.jobs) + backlog.unlisted_jobs,
            sum(job.master_only for job, _ in backlog.jobs),
            backlog.containers,
            Resources(backlog.asked).numbers(),
            queue.used.numbers(),
            _numbers(queue.guarantee),
            _numbers(queue.maximum),
            room.free.numbers(),
            _numbers(room.free_guaranteed),
            room.largest.numbers(),
            room.most.numbers(),
            histograms(queue.selectors),
            sure_of=_numbers(room.sure_of) if room.sure_of != queue.guarantee else None,
            used_percent=percent or None,
            selectors=list(map(str, queue.selectors)) or None,
            note=queue.note,
            starved_of=starved.short.numbers() if starved else None,
            starvation=_starvation(queue, starved) if starved else None,
            starved_by=[borrower for borrower, _ in starved.borrowers] if starved else None,
            over_guarantee=tree.over_guarantee(queue).numbers() or None,
            waiting_jobs=_waiting_jobs(backlog.jobs, verdicts, snapshot.work) if in_depth else None,
            partly_waiting_jobs=_waiting_jobs(backlog.partly_waiting, verdicts, snapshot.work) if in_depth else None,
            users=_biggest(users(snapshot, queues, queue.name), tree.nodes(()).total or queue.used)
            if in_depth
            else None,
            kind=queue.kind,
            flavors=_flavors(by_flavor[queue.name]) if queue.kueue.flavors and queue.name in by_flavor else None,
            gpu_models=gpu_models(queue) if in_depth else None,
        )

    shown = _listed(queues) if name is None else [find_queue(name, queues.values())]
    whole = tree.headroom(Queue(""))
    return Queues(
        snapshot.source,
        list(map(answer, shown)),
        histograms(()),
        whole.free.numbers(),
        whole.largest.numbers(),
        list(snapshot.warnings),
        snapshot.scheduler.value,
        gpu_model_answers(snapshot.nodes, snapshot.work) or None,
    )


def _listed(queues: dict[str, Queue]) -> list[Queue]:
    """In the order of the tree. A single root is left out, since it is the cluster itself."""
    shown = [queue for queue in queues.values() if not queue.unlisted] or queues.values()
    paths = sorted([other.name for other in lineage(queue, queues)][::-1] for queue in shown)
    has_root = len(paths) > 1 and paths[0][0] == paths[-1][0] and queues[paths[0][0]].kind is None
    return [queues[path[-1]] for path in paths[has_root:]]


def _starvation(queue: Queue, starved: Starvation) -> str:
    over = words.listed(f"{name} by {words.resources(held)}" for name, held in starved.borrowers)
    verdict = (
        f"{queue.name} is starved: it waits for {words.resources(starved.short)} of its guarantee that is not free."
    )
    return f"{verdict} Over their guarantee: {over}." if over else verdict


def _flavors(node: QuotaNode) -> list[FlavorAnswer]:
    def figures(flavor: Flavor, figure: Callable[[FlavorResource], int]) -> Numbers:
        return Amounts({name: max(figure((flavor.name, name)), 0) for name in flavor.nominal}).numbers()

    return [
        FlavorAnswer(
            flavor.name,
            flavor.nominal.numbers(),
            figures(flavor, node.used.__getitem__),
            figures(flavor, node.borrowed),
            figures(flavor, node.available),
            figures(flavor, lambda key: node.potential_available(key) - node.quota[key]),
            figures(flavor, lambda key: node.quota[key] - node.local_quota(key) if node.parent else 0),
        )
        for flavor in node.flavors
    ]


def _numbers(amounts: Amounts | None) -> Numbers | None:
    return None if amounts is None else amounts.numbers()


def _waiting_jobs(
    waiting: Sequence[tuple[Job, list[int]]], verdicts: Sequence[Verdict], work: Sequence[Work]
) -> list[WaitingJob]:
    by_work = defaultdict(list)
    for verdict in verdicts:
        by_work[verdict.work].append(verdict)
    jobs = []
    for job, positions in waiting:
        own = [verdict for position in positions for verdict in by_work[position]]
        count = sum(each.count * members for each in own for _, members in work[each.work].members)
        reasons = list(dict.fromkeys(each.reason.value for each in own))
        jobs.append(WaitingJob(job.id, job.name, job.user, job.master_only, count, reasons, job.age_seconds))
    return sorted(jobs, key=lambda job: -(job.age_seconds or 0))


def _biggest(held: dict[str, Resources], total: Resources) -> list[UserAnswer]:
    """By the largest part that each holds of any one resource."""

    def dominant_share(user: str) -> float:
        return max((held[user].of(name) / amount for name, amount in total.items()), default=0)

    return [UserAnswer(user, held[user].numbers()) for user in sorted(held, key=dominant_share, reverse=True)]
