"""What one hour of a snapshot's fleet costs, and who holds it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from roomfor.core.admission.queues import DEFAULT_QUEUE
from roomfor.core.reporting.measured import mismatches
from roomfor.errors import InputError
from roomfor.model.constraints import NO_LABELS, Labels
from roomfor.model.holders import Holder, Job, Reservation
from roomfor.model.nodes import Node
from roomfor.model.resources import CPU, GPU, MEMORY, OBJECT_STORE, PODS, UNIT, Resources, is_marker
from roomfor.model.snapshot import Snapshot

Grouping = Literal["job", "user", "queue", "type", "model"]
BY_LABEL = "label:"  # before a key, it is a grouping too
# The groupings of nodes, and not of work, each with the one under which their idle time is booked.
IDLE_OF = {"type": "idle", "model": "idle_model"}

UNKNOWN = "(unknown)"
MERGED = "(merged to save space)"
UNPRICED_HEAD = "(head)"
NO_LABEL = "(no such label)"
_NO_JOB, _NO_TYPE, _NO_GPU, _EMPTY = "(no job)", "(no type)", "(no GPU)", "(empty)"
_NEGLIGIBLE_SHARE = 1e-6


class Spend(NamedTuple):
    """Dollars and resource hours. Each figure adds up over time and over nodes."""

    usd: float = 0
    node_hours: float = 0  # shares of nodes, as they are charged
    priced_node_hours: float = 0
    cpu_hours: float = 0
    gpu_hours: float = 0
    memory_gib_hours: float = 0
    measured_gpu_hours: float = 0  # the part of `gpu_hours` that an agent saw
    unused_gpu_hours: float = 0  # the part of that in which the GPU was reserved, and did nothing

    def plus(self, other: "Spend", times: float = 1) -> "Spend":
        return Spend(*[mine + theirs * times for mine, theirs in zip(self, other, strict=True)])


NO_SPEND = Spend()


class Account(NamedTuple):
    """A row of the bill. Every hour is booked once under each grouping, or else as idle by node type and by model.

    Under `label` it is booked once for each label that the work has, and once under `ANY_LABELS`.
    """

    by: Grouping | Literal["idle", "idle_model", "label"]
    name: str
    id: str = ""  # this and the next tell apart jobs of one name. Of a label, its key
    user: str = ""


ANY_LABELS = Account("label", "")  # all work whose labels are known, even if it has none


class Payer(NamedTuple):
    job: str | None
    queue: str | None
    known: bool = True  # False: the node is in use, and the source does not say by what
    labels: Labels = NO_LABELS


@dataclass(slots=True)
class NodeCost:
    node: Node
    usd_per_hour: float | None  # of one of the entry's nodes
    shares: dict[Account, float] = field(default_factory=dict)  # the nodes' worth that each job holds


@dataclass(frozen=True, slots=True)
class HourlyCost:
    accounts: dict[Account, Spend]
    nodes: list[NodeCost]


class _Claim(NamedTuple):
    payer: Payer
    resources: Resources
    copies: int


@dataclass(slots=True)
class _Part:
    """What one payer has of a node entry."""

    share: float = 0  # in nodes
    amounts: dict[str, int] = field(default_factory=dict)


def parse_grouping(written: str) -> str:
    """A label's key keeps its letter case."""
    kind, colon, key = written.strip().partition(":")
    grouping = kind.lower() + colon + key
    if grouping in get_args(Grouping) or (grouping.startswith(BY_LABEL) and key):
        return grouping
    raise InputError(f"Cost cannot be grouped by {written!r:.80}. Give {', '.join(get_args(Grouping))} or label:KEY.")


def fleet_price(snapshot: Snapshot) -> float | None:
    """USD per hour for the workers. None unless each of them has a price."""
    prices = snapshot.node_prices()
    priced = {node.name: node for node in snapshot.nodes if not node.head and prices[node.name] is not None}
    if any(node.name not in priced for node in snapshot.workers):
        return None
    if not priced and all(each.price is None for each in snapshot.node_types):
        return None
    return round(sum((prices[name] or 0) * node.count for name, node in priced.items()), 6)


def hourly_cost(snapshot: Snapshot) -> HourlyCost:
    prices, claims = snapshot.node_prices(), _claims(snapshot)
    jobs = {job.id: job for job in snapshot.jobs}
    accounts: defaultdict[Account, list[Spend]] = defaultdict(list)
    payers: defaultdict[Payer, list[Spend]] = defaultdict(list)
    job_accounts: dict[Payer, Account] = {}
    nodes = []
    for node in (node for node in snapshot.nodes if node.count):
        cost = NodeCost(node, prices[node.name])
        spends, held, idle = _divide(node, cost.usd_per_hour, claims[node.name])
        accounts[Account("type", _type_of(cost))].append(held)
        accounts[Account("idle", _type_of(cost))].append(idle)
        model = node.gpu_model or (UNKNOWN if GPU in node.resources or GPU in node.withdrawn else _NO_GPU)
        accounts[Account("model", model)].append(held)
        accounts[Account("idle_model", model)].append(idle)
        for payer, spend in spends.items():
            payers[payer].append(spend)
            if (job := job_accounts.get(payer)) is None:
                job = job_accounts[payer] = _accounts_of(payer, jobs)[0]
            cost.shares[job] = cost.shares.get(job, 0) + spend.node_hours
        nodes.append(cost)
    for payer, parts in payers.items():
        spend = total(parts)
        for account in _accounts_of(payer, jobs):
            accounts[account].append(spend)
    return HourlyCost({account: total(parts) for account, parts in accounts.items()}, nodes)


def job_of(holder: Holder | Reservation) -> str | None:
    """A pod that has no owner is its own job."""
    return holder.job or (holder.name if holder.kind == "pod" else None)


def total(spends: Sequence[Spend]) -> Spend:
    return spends[0] if len(spends) == 1 else Spend(*map(sum, zip(*spends, strict=True)))


def _claims(snapshot: Snapshot) -> defaultdict[str, list[_Claim]]:
    """By node. A reservation pays for all that it holds, so the work inside it pays nothing more."""
    claims: defaultdict[str, list[_Claim]] = defaultdict(list)
    for reservation in snapshot.reservations:
        for slot in reservation.per_node:
            claims[slot.node].append(_Claim(Payer(reservation.job, None), slot.resources, 1))
    reserved = {key for reservation in snapshot.reservations for key in (reservation.id, reservation.name) if key}
    for holder in snapshot.holders:
        if holder.group not in reserved:
            payer = Payer(job_of(holder), holder.queue, labels=holder.labels)
            claims[holder.node].append(_Claim(payer, holder.resources, holder.count))
    return claims


def _divide(node: Node, price: float | None, claims: Sequence[_Claim]) -> tuple[dict[Payer, Spend], Spend, Spend]:
    """What each payer spends on the entry's nodes, what all of them do, and what is left idle."""

    def spend(share: float, amounts: Mapping[str, int]) -> Spend:
        cpus, gpus, memory = amounts.get(CPU, 0) / UNIT, amounts.get(GPU, 0) / UNIT, amounts.get(MEMORY, 0) / 2**30
        return Spend(share * (price or 0), share, 0 if price is None else share, cpus, gpus, memory)

    spends = {payer: spend(part.share, part.amounts) for payer, part in _parts(node, claims).items()}
    in_all = total(list(spends.values()))
    whole = spend(node.count, {name: amount * node.count for name, amount in node.resources.items()})
    idle = Spend(*[max(figure - held, 0) for figure, held in zip(whole, in_all, strict=True)])
    if node.measured and node.measured.gpus and not node.measured.stale:
        unused = min(sum(each.amount for each in mismatches(node) if each.kind == "idle") / UNIT, in_all.gpu_hours)
        in_all = in_all._replace(measured_gpu_hours=in_all.gpu_hours, unused_gpu_hours=unused)
        spends = dict(_with_unused_gpus(spends, in_all))
    return spends, in_all, idle


def _parts(node: Node, claims: Sequence[_Claim]) -> dict[Payer, _Part]:
    """Each claim counts for its dominant share. Use that no claim explains gets what is left, up to its own share."""
    capacity = _charged(node.resources)
    parts: defaultdict[Payer, _Part] = defaultdict(_Part)
    claimed: defaultdict[str, int] = defaultdict(int)
    for payer, resources, copies in claims:
        part = parts[payer]
        part.share += copies * _dominant_share(resources, capacity)
        for name, amount in resources.items():
            part.amounts[name] = part.amounts.get(name, 0) + amount * copies
            claimed[name] += amount * copies

    shares = sum(part.share for part in parts.values())
    if shares > node.count:
        for part in parts.values():
            part.share *= node.count / shares
    elif node.usable:  # one that is out of service offers nothing, which does not mean that it is in use
        used = {name: (amount - node.available.of(name)) * node.count for name, amount in capacity.items()}
        unexplained = Resources({name: amount - claimed[name] for name, amount in used.items()})
        if (share := min(_dominant_share(unexplained, capacity), node.count - shares)) > _NEGLIGIBLE_SHARE:
            parts[Payer(None, None, known=False)] = _Part(share, dict(unexplained.items()))
    return parts


def _with_unused_gpus(spends: dict[Payer, Spend], in_all: Spend) -> Iterator[tuple[Payer, Spend]]:
    """An agent does not know whose GPU is which, so each payer gets only the unused GPUs that must be its own."""
    busy = in_all.gpu_hours - in_all.unused_gpu_hours
    for payer, spend in spends.items():
        yield payer, spend._replace(measured_gpu_hours=spend.gpu_hours, unused_gpu_hours=max(spend.gpu_hours - busy, 0))


def _dominant_share(resources: Resources, capacity: dict[str, int]) -> float:
    return max([amount / capacity[name] for name, amount in resources.items() if name in capacity], default=0)


@lru_cache(256)
def _charged(resources: Resources) -> dict[str, int]:
    return {name: n for name, n in resources.items() if name not in (OBJECT_STORE, PODS) and not is_marker(name)}


def _type_of(cost: NodeCost) -> str:
    return UNPRICED_HEAD if cost.node.head and cost.usd_per_hour is None else cost.node.type or _NO_TYPE


def _accounts_of(payer: Payer, jobs: dict[str, Job]) -> tuple[Account, ...]:
    """Its job's comes first."""
    if not payer.known:
        return Account("job", UNKNOWN), Account("user", UNKNOWN), Account("queue", UNKNOWN)
    job = jobs.get(payer.job or "") or Job(payer.job or "")
    return (
        Account("job", job.name or job.id or _NO_JOB, job.id, job.user or ""),
        Account("user", job.user or UNKNOWN),
        Account("queue", payer.queue or job.queue or DEFAULT_QUEUE),
        ANY_LABELS,
        *(Account("label", value or _EMPTY, key) for key, value in payer.labels.items()),
    )
