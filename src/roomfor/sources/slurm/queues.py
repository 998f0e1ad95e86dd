"""Partitions, accounts and QOS as queues. Each job is in one of each kind."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from roomfor.model.constraints import Selector, Term
from roomfor.model.holders import Holder
from roomfor.model.queues import Queue, UserUse
from roomfor.model.resources import Limits, Resources
from roomfor.model.slurm import BILLING, JOBS, NODES, PARTITION_LABEL, PRESENT, Limit, SlurmCluster, Submitter

ACCOUNT, QOS = "account:", "qos:"  # before the names of those queues, since a partition may have the same name


@lru_cache(maxsize=65536)
def other_queues_of(submitter: Submitter, partitions: tuple[str, ...]) -> tuple[str, ...]:
    """Besides its first partition."""
    named = ((ACCOUNT, submitter.account), (QOS, submitter.qos))
    return (*partitions[1:], *(prefix + name for prefix, name in named if name))


def queues_of(cluster: SlurmCluster, holders: Sequence[Holder], submitters: set[Submitter]) -> Iterator[Queue]:
    qos_limits = {qos.name: qos.limits for qos in cluster.qos}
    for partition in cluster.partitions:
        yield Queue(
            partition.name,
            kind="partition",
            maximum=_maximum(qos_limits.get(partition.qos, ())),
            maximum_in_quotas=True,
            selectors=(Selector([Term.parse(PARTITION_LABEL + partition.name, PRESENT)]),),
            note=None if partition.state == "UP" else partition.state,
        )

    accounts = {each.account: each for each in cluster.associations if not each.user}
    parents = {ACCOUNT + name: ACCOUNT + each.parent for name, each in accounts.items() if each.parent in accounts}
    limits = {ACCOUNT + name: account.limits for name, account in accounts.items()}
    limits |= {QOS + name: own for name, own in qos_limits.items()}
    in_use = {name for submitter in submitters for name in other_queues_of(submitter, ())}

    submitter_of = {job.id: job.submitter for job in cluster.running}
    by_submitter = defaultdict(list)
    for holder in holders:
        by_submitter[submitter_of[str(holder.id)]].append((holder.resources, 1))
    users: defaultdict[str, list[UserUse]] = defaultdict(list)
    used: defaultdict[str, Resources] = defaultdict(Resources)
    for submitter, parts in by_submitter.items():
        held = Resources.total(parts)
        for name in other_queues_of(submitter, ()):
            users[name].append(UserUse(submitter.user, held))
            for above in _with_ancestors(name, parents):
                used[above] += held
    listed = {above for name in in_use for above in _with_ancestors(name, parents)}
    for name in sorted(limits.keys() | in_use):
        yield Queue(
            name,
            parents.get(name),
            "account" if name.startswith(ACCOUNT) else "QOS",
            maximum=_maximum(limits.get(name, ())),
            maximum_in_quotas=True,
            used=used[name],
            users=tuple(users[name]),
            unlisted=name not in listed,
        )


def _with_ancestors(name: str, parents: dict[str, str]) -> list[str]:
    names = [name]
    while names[-1] in parents and parents[names[-1]] not in names:
        names.append(parents[names[-1]])
    return names


def _maximum(limits: Sequence[Limit]) -> Limits | None:
    of_group = (limit for limit in limits if limit.setting == "GrpTRES")
    amounts = {limit.resource: limit.amount for limit in of_group if limit.resource not in (JOBS, NODES, BILLING)}
    return Limits(amounts) if amounts else None
