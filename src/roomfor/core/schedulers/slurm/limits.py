"""The limits of partitions, QOS and associations: which of them bind a job, and how much of each is taken."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from roomfor.lazy import Lazy, remembered
from roomfor.model.resources import MAX_AMOUNT, NOTHING, UNIT, Resources
from roomfor.model.slurm import (
    BILLING,
    JOBS,
    NODES,
    Association,
    Limit,
    Partition,
    RunningJob,
    SlurmCluster,
    Submitter,
)
from roomfor.model.work import Work

_LIFTED_BY = {"MaxTime": "PartitionTimeLimit", "MaxNodes": "PartitionMaxNodes", "MinNodes": "PartitionMinNodes"}
_NO_TIME_LIMIT = 365 * 24 * 60  # the minutes that Slurm counts for a job without one


class Pool(NamedTuple):
    """The jobs that count against a limit together."""

    kind: str  # whose limit it is: partition, QOS or account
    name: str
    user: str = ""
    account: str = ""  # of a QOS's limit for each account
    partition: str = ""  # of an association that is for one partition


class Bound(NamedTuple):
    pool: Pool
    limit: Limit


class Charge(NamedTuple):
    """What a job would count as."""

    total: Resources
    on_one_node: Resources
    minutes: int | None

    def against(self, limit: Limit) -> int:
        amount = (self.on_one_node if limit.scope == "node" else self.total).of(limit.resource)
        if limit.measure in ("minutes", "spent"):
            return amount * (self.minutes or _NO_TIME_LIMIT)
        return amount


class Breach(NamedTuple):
    bound: Bound
    wanted: int
    used: int

    @property
    def is_lasting(self) -> bool:
        """No other job's end would cure it."""
        limit = self.bound.limit
        return limit.measure in ("least", "spent") or self.wanted > limit.amount


class Accounting:
    def __init__(
        self, cluster: SlurmCluster, held: Mapping[str, Resources], waiting: Sequence[Work], now: float
    ) -> None:
        """`held` is what each running job holds in all, with the number of its nodes."""
        self._cluster, self._held, self._waiting, self._now = cluster, held, waiting, now
        self.partitions = {partition.name: partition for partition in cluster.partitions}
        self.qos = {qos.name: qos for qos in cluster.qos}
        self._associations = {(each.account, each.user, each.partition): each for each in cluster.associations}

    def partition(self, name: str) -> Partition:
        return self.partitions.get(name) or Partition(name)

    def association(self, submitter: Submitter, partition: str) -> Association | None:
        for_partition = self._associations.get((submitter.account, submitter.user, partition))
        return for_partition or self._associations.get((submitter.account, submitter.user, ""))

    @remembered
    def bounds(self, submitter: Submitter, partition: str) -> list[Bound]:
        """A limit that a QOS sets replaces that same limit in the other QOS and in the associations."""
        bounds, replaced = [], set[tuple[str, str, str]]()
        for pool, limits in self._pools(submitter, partition):
            bounds += [Bound(pool, limit) for limit in limits if _sort(limit) not in replaced]
            if pool.kind == "QOS":
                replaced.update(map(_sort, limits))
        own = Pool("partition", partition)
        flags = self.qos[submitter.qos].flags if submitter.qos in self.qos else ()
        limits = self.partition(partition).limits
        return [*(Bound(own, limit) for limit in limits if _LIFTED_BY.get(limit.setting) not in flags), *bounds]

    @remembered
    def _pools(self, submitter: Submitter, partition: str) -> list[tuple[Pool, tuple[Limit, ...]]]:
        """Those with limits that the job counts towards, in Slurm's order of precedence."""
        pools = []
        names = dict.fromkeys([self.partition(partition).qos, submitter.qos])
        both = [self.qos[name] for name in names if name in self.qos]
        for qos in reversed(both) if both and "OverPartQOS" in both[-1].flags else both:
            by_scope = {
                ("job", "node", "group"): Pool("QOS", qos.name),
                ("user",): Pool("QOS", qos.name, user=submitter.user),
                ("account",): Pool("QOS", qos.name, account=submitter.account),
            }
            pools += [
                (pool, tuple(limit for limit in qos.limits if limit.scope in scopes))
                for scopes, pool in by_scope.items()
            ]
        # A user's association has inherited its accounts' limits for each job and user, but not their Grp limits.
        if own := self.association(submitter, partition):
            pools.append((Pool("account", own.account, own.user, partition=own.partition), own.limits))
        for account in self._lineage(submitter.account):
            of_the_group = tuple(limit for limit in account.limits if limit.scope == "group")
            pools.append((Pool("account", account.account), of_the_group))
        return [(pool, limits) for pool, limits in pools if limits]

    @remembered
    def _lineage(self, name: str) -> list[Association]:
        """An account, and those above it."""
        accounts: list[Association] = []
        while (account := self._associations.get((name, "", ""))) and account not in accounts:
            accounts.append(account)
            name = account.parent
        return accounts

    def admits_account(self, partition: Partition, account: str) -> bool:
        """In newer versions, naming an account allows those below it too."""
        if account in partition.denied_accounts:
            return False
        if not partition.allowed_accounts or account in partition.allowed_accounts:
            return True
        return any(above.account in partition.allowed_accounts for above in self._lineage(account))

    def members(self, pool: Pool) -> list[RunningJob]:
        return self._members.get(pool, [])

    @Lazy
    def _members(self) -> dict[Pool, list[RunningJob]]:
        members = defaultdict(list)
        for job in self._cluster.running:
            for pool, _ in self._pools(job.submitter, job.partition):
                members[pool].append(job)
        return members

    @Lazy
    def _waiting_in(self) -> Counter[Pool]:
        counts = Counter[Pool]()
        for work in self._waiting:
            if (job := work.slurm) and job.id:
                for pool, _ in self._pools(job.submitter, job.partitions[0]):
                    counts[pool] += work.count
        return counts

    def share(self, job: RunningJob, limit: Limit) -> int:
        """The part of a limit that a running job takes."""
        counted = {JOBS: UNIT, BILLING: job.billing * UNIT}
        amount = counted.get(limit.resource, self._held.get(job.id, NOTHING).of(limit.resource))
        if limit.measure in ("minutes", "spent"):
            minutes_left = _NO_TIME_LIMIT if job.ends_at is None else max(job.ends_at - self._now, 0) / 60
            return round(amount * minutes_left)
        return amount

    @remembered
    def used(self, bound: Bound) -> int:
        pool, limit = bound
        if limit.scope in ("job", "node"):
            return 0
        counted = sum(self.share(job, limit) for job in self.members(pool))
        if limit.measure == "spent":
            return MAX_AMOUNT if limit.used is None else limit.used + counted
        if limit.measure == "submitted":
            counted += self._waiting_in[pool] * UNIT
        return max(counted, limit.used or 0)

    def breaches(
        self, submitter: Submitter, partition: str, charge: Charge, cancelled: Sequence[RunningJob] = ()
    ) -> Iterator[Breach]:
        for bound in self.bounds(submitter, partition):
            limit, wanted, used = bound.limit, charge.against(bound.limit), self.used(bound)
            if used:
                used -= sum(self.share(job, limit) for job in cancelled if self._is_member(job, bound.pool))
            if wanted < limit.amount if limit.measure == "least" else wanted and wanted + used > limit.amount:
                yield Breach(bound, wanted, used)

    def _is_member(self, job: RunningJob, pool: Pool) -> bool:
        return any(pool == its_own for its_own, _ in self._pools(job.submitter, job.partition))


def is_exact(limit: Limit) -> bool:
    """Jobs that share a node count as one node, and whether unspent minutes must cover a job is up to the site."""
    return limit.measure != "spent" and not (limit.resource == NODES and limit.scope not in ("job", "node"))


def _sort(limit: Limit) -> tuple[str, str, str]:
    return limit.scope, limit.measure, limit.resource
