"""What sbatch would make of a request that `fit` is asked about."""

from collections.abc import Iterable

from msgspec.structs import replace

from roomfor.core.schedulers.slurm.cluster import Cluster
from roomfor.core.schedulers.slurm.remedies import longest_allowed
from roomfor.errors import InputError
from roomfor.model.gpu_models import GPU_MODEL
from roomfor.model.queues import Queue
from roomfor.model.resources import CPU, GPU, MEMORY, UNIT, Resources, ceil_div
from roomfor.model.slurm import MIB, PRESENT, Ask, MemoryRule, Partition, Submitter, WaitingJob
from roomfor.model.work import Demand, Gang, Strategy, Work
from roomfor.spelling import near_spelling


def submitted(cluster: Cluster, work: Work, queue: Queue | None, priority: str | int | None) -> Demand:
    asked = work.slurm or WaitingJob()
    if queue:
        name = queue.name.partition(":")[2]
        by_kind = {"account": replace(asked.submitter, account=name), "QOS": replace(asked.submitter, qos=name)}
        partitions = asked.partitions if queue.kind in by_kind else (queue.name,)
        asked = replace(asked, partitions=partitions, submitter=by_kind.get(queue.kind or "", asked.submitter))
    if priority is not None and not str(priority).isdecimal():
        raise InputError("On Slurm, a priority is a whole number, as sprio shows it.")
    partition = _partition(cluster, asked.partitions)
    submitter, unknown = _submitter(cluster, asked.submitter, partition.name)
    size, nodes = _size_and_nodes(work, asked.ask.nodes)
    if MEMORY not in size and partition.default_memory is None:
        unknown += ("DefMemPerCPU",)
    if partition.allowed_groups:
        unknown += ("AllowGroups",)
    job = WaitingJob(
        submitter=submitter,
        partitions=(partition.name,),
        ask=replace(_ask(size, nodes, partition), features=_features(work)),
        minutes=asked.minutes or partition.default_minutes,
        priority=int(priority or 0),
        submitted_at=cluster.now + 1,
        unmodelled=partition.unmodelled + unknown,
    )
    if asked.minutes is None and (longest := longest_allowed(cluster, job, partition.name)):
        job = replace(job, minutes=min(job.minutes or longest, longest))
    return Demand(
        work.name, job.ask.total, work.count, kind="job", queue=partition.name, gpu_model=work.gpu_model, slurm=job
    )


def _partition(cluster: Cluster, named: tuple[str, ...]) -> Partition:
    partitions = cluster.accounting.partitions
    if named:
        _check_known("partition", named[0], partitions)
        return partitions[named[0]]
    defaults = [partition for partition in partitions.values() if partition.is_default or len(partitions) == 1]
    if not defaults:
        raise InputError(f"No partition is known to be the default. Name one of: {', '.join(partitions)}.")
    return defaults[0]


def _submitter(cluster: Cluster, named: Submitter, partition: str) -> tuple[Submitter, tuple[str, ...]]:
    """With the flags that must be given before its limits are known."""
    accounting, associations, user = cluster.accounting, cluster.slurm.associations, named.user or cluster.slurm.reader
    if named.qos and accounting.qos:
        _check_known("QOS", named.qos, accounting.qos)
    if not associations:
        return replace(named, user=user), ()
    if named.account:
        _check_known("account", named.account, {association.account for association in associations})
    own = [association for association in associations if user and association.user == user]
    if not (own or named.user):
        return named, ("--user",)
    account = named.account or next((association.account for association in own if association.is_default), "")
    association = accounting.association(Submitter(user, account), partition)
    if association is None:
        others = sorted({association.account for association in own})
        advice = f"Name one of: {', '.join(others)}." if others else "Slurm knows no account of that user's."
        raise InputError(
            f"{user} may not use {f'account {account}' if account else 'a default account'} here. {advice}"
        )
    allowed = association.allowed_qos
    if named.qos and allowed and named.qos not in allowed:
        raise InputError(f"{user} may not use QOS {named.qos} in account {account}. Name one of: {', '.join(allowed)}.")
    usual = allowed[0] if len(allowed) == 1 else "normal" if "normal" in allowed else ""
    qos = named.qos or association.default_qos or usual
    return Submitter(user, account, qos), () if qos else ("--qos",)


def _check_known(kind: str, name: str, known: Iterable[str]) -> None:
    if name not in (names := list(known)):
        raise InputError(
            f"No {kind} is called '{name}'.{near_spelling(name, names) or ' `roomfor queues` lists them.'}"
        )


def _size_and_nodes(work: Work, nodes: int) -> tuple[Resources, int]:
    if isinstance(work, Gang):
        if len(set(work.bundles)) > 1 or work.strategy is not Strategy.STRICT_SPREAD:
            raise InputError("On Slurm, give what one node must have, and the number of nodes with --nodes.")
        nodes = len(work.bundles)
    size = work.bundles[0] if isinstance(work, Gang) else work.resources
    size = Resources({_canonical(name): amount for name, amount in size.items()})
    if fractional := [name for name, amount in size.items() if name != MEMORY and amount % UNIT]:
        raise InputError(f"Slurm gives out {fractional[0]} only in whole numbers.")
    of_models = sum(amount for name, amount in size.items() if name.startswith(GPU_MODEL))
    return Resources({**size, GPU: max(size.of(GPU), of_models)}), nodes


def _canonical(resource: str) -> str:
    """Slurm's users write cpu, mem and gpu:a100."""
    name, colon, model = resource.removeprefix("gres/").partition(":")
    return {"cpu": CPU, "gpu": GPU, "mem": MEMORY}.get(name, name) + colon + model


def _ask(size: Resources, nodes: int, partition: Partition) -> Ask:
    gpus, default = size.of(GPU) // UNIT, partition.default_memory or MemoryRule(per_cpu=1)
    cpus = size.of(CPU) // UNIT or gpus * partition.default_cpus_per_gpu or 1
    per_gpu = partition.default_memory_per_gpu if gpus and MEMORY not in size else 0
    memory = MemoryRule(per_node=ceil_div(size.of(MEMORY), MIB)) if MEMORY in size or per_gpu else default
    if partition.most_memory_per_cpu:
        cpus = max(cpus, ceil_div(memory.per_node + per_gpu * gpus, partition.most_memory_per_cpu))
    return Ask(
        Resources({**size, CPU: cpus * UNIT, MEMORY: memory.per_node * MIB}),
        nodes,
        nodes,
        tasks=nodes,
        memory_per_cpu=memory.per_cpu,
        memory_per_gpu=per_gpu,
        all_memory=not (memory.per_cpu or memory.per_node or per_gpu),
        exclusive=partition.exclusive,
        gres_is_gpus_per_node=bool(gpus) and all(name in (CPU, MEMORY) or name.startswith(GPU) for name in size),
    )


def _features(work: Work) -> tuple[tuple[str, ...], ...]:
    terms = work.selector.terms
    if any(term.expression != PRESENT for term in terms):
        raise InputError(f"On Slurm, a selector names a feature, as in -l nvlink={PRESENT}.")
    return (tuple(term.key for term in terms),) if terms else ()
