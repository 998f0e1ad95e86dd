"""Slurm's records of jobs, as the snapshot's jobs, waiting work and holders."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from roomfor.masking import mask
from roomfor.model.gpu_models import GPU_MODEL
from roomfor.model.holders import Holder, Job
from roomfor.model.host_lists import host_names, number_ranges
from roomfor.model.resources import CPU, GPU, MEMORY, UNIT, Resources
from roomfor.model.slurm import BILLING, Array, Ask, Dependency, Partition, RunningJob, WaitingJob
from roomfor.model.work import Demand
from roomfor.sources.slurm import notation
from roomfor.sources.slurm.asks import ask_of
from roomfor.sources.slurm.queues import other_queues_of
from roomfor.sources.slurm.reading import JobRecord

_DEPENDENCY = re.compile(r"([a-z_]+)((?::\d+(?:_[\d*]+)?(?:\+\d+)?)*)(\(failed\))?")


class Jobs:
    def __init__(self, records: Iterable[JobRecord], partitions: Mapping[str, Partition], now: float) -> None:
        self._partitions, self._now = partitions, now
        self._asks: dict[tuple[object, str], tuple[Ask, Resources, tuple[str, ...]]] = {}
        self.demands: list[Demand] = []
        self.holders: list[Holder] = []
        self.running: list[RunningJob] = []
        self.cut_off_arrays = 0
        first_records: dict[str, JobRecord] = {}
        tasks_running = Counter[str]()
        for record in records:
            first_records.setdefault(record.id, record)
            if record.state == "PENDING":
                self.demands.append(self._demand(record))
            else:
                self._add_running(record)
                tasks_running[record.id] += 1
        self.jobs = [self._job(record, tasks_running.get(record.id, 0)) for record in first_records.values()]

    def held_by_node(self) -> dict[str, Resources]:
        parts = defaultdict(list)
        for holder in self.holders:
            parts[holder.node].append((holder.resources, 1))
        return {node: Resources.total(held) for node, held in parts.items()}

    def _job(self, record: JobRecord, running: int) -> Job:
        partitions, user = _split(record.partition), record.submitter.user
        return Job(
            record.id,
            record.name,
            ids=(user,),  # so that `why ann` finds all of ann's
            user=user,
            queue=partitions[0],
            other_queues=other_queues_of(record.submitter, partitions),
            running=running,
            age_seconds=max(self._now - record.submitted_at, 0),
        )

    def _demand(self, record: JobRecord) -> Demand:
        partitions = _split(record.partition)
        ask, total, unmodelled = self._ask(record, partitions[0])
        job_id, array, count = self._array(record) if record.tasks else (record.id, None, 1)
        dependencies = _dependencies(record.dependency) if record.dependency else ()
        begins_at = record.eligible_at if (record.eligible_at or 0) > self._now else None
        if record.reason == "BeginTime":
            begins_at = begins_at or record.starts_at or self._now
        job = WaitingJob(
            job_id,
            record.submitter,
            partitions,
            ask,
            record.minutes,
            record.reason,
            record.priority,
            record.submitted_at,
            record.priority == 0,
            begins_at,
            dependencies,
            "?" in record.dependency,
            array,
            record.reservation or None,
            record.starts_at,
            record.planned_nodes,
            unmodelled,
        )
        return Demand(
            mask(record.name),
            total,
            count,
            kind="job",
            ids=(job_id,) if job_id == record.id else (job_id, record.id, record.own_id),
            job=record.id,
            state="held" if job.is_held or begins_at or dependencies else "waiting",
            waits_for=tuple(dependency.job for dependency in dependencies if dependency.job) if dependencies else (),
            waiting_seconds=max(self._now - record.submitted_at, 0),
            priority=record.priority,
            queue=partitions[0],
            slurm=job,
        )

    def _ask(self, record: JobRecord, partition_name: str) -> tuple[Ask, Resources, tuple[str, ...]]:
        key = record.request, partition_name
        if key not in self._asks:
            partition = self._partitions.get(partition_name) or Partition(partition_name)
            ask, unmodelled = ask_of(dict(record.request), partition.default_memory)
            self._asks[key] = ask, ask.total, unmodelled + partition.unmodelled
        return self._asks[key]

    def _array(self, record: JobRecord) -> tuple[str, Array, int]:
        """The id that names just these tasks, and how many they are."""
        tasks, _, throttle = record.tasks.partition("%")
        is_cut_off = tasks.endswith("...")
        if is_cut_off:
            self.cut_off_arrays += 1
            tasks = tasks.rpartition(",")[0] or "0"
        count = sum(map(len, number_ranges(tasks)))
        job_id = f"{record.id}_{tasks}" if tasks.isdecimal() else f"{record.id}_[{tasks}]"
        return job_id, Array("" if is_cut_off else tasks, notation.count(throttle) or None), count

    def _add_running(self, record: JobRecord) -> None:
        job_id = f"{record.id}_{record.tasks.partition('%')[0]}" if record.tasks else record.id
        allocated, is_suspended = notation.tres(record.allocated), record.state == "SUSPENDED"
        ends_at = None if is_suspended else record.ends_at
        self.running.append(
            RunningJob(job_id, record.submitter, record.partition, ends_at, allocated.of(BILLING) // UNIT)
        )
        name, age = mask(record.name), max(self._now - (record.starts_at or self._now), 0)
        for node, held in record.shares or _even_shares(allocated, host_names(record.nodes)):
            self.holders.append(
                Holder(
                    name,
                    node,
                    held.only(lambda resource: resource != CPU) if is_suspended else held,
                    "job",
                    id=job_id,
                    ids=(record.own_id,) if record.tasks else (),
                    job=record.id,
                    queue=record.partition,
                    age_seconds=age,
                )
            )


@lru_cache(maxsize=1024)
def _split(partitions: str) -> tuple[str, ...]:
    return tuple(partitions.split(","))


def _dependencies(written: str) -> tuple[Dependency, ...]:
    """From afterok:6(unfulfilled),afterany:7_*(failed). Slurm leaves out those that are met."""
    found = [
        Dependency(kind, job.partition("+")[0].removesuffix("_*"), bool(failed))
        for part in re.split("[,?]", written)
        for kind, jobs, failed in _DEPENDENCY.findall(part)[:1]
        for job in jobs.split(":")[1:] or [""]
    ]
    return tuple(found) or (Dependency(written),)


def _even_shares(allocated: Resources, nodes: tuple[str, ...]) -> list[tuple[str, Resources]]:
    """Without -d, only a job's total is listed. What does not divide evenly is left out."""
    share = {
        name: amount // len(nodes) if name == MEMORY else amount // UNIT // len(nodes) * UNIT
        for name, amount in allocated.items()
        if nodes and (name in (CPU, GPU, MEMORY) or name.startswith(GPU_MODEL))
    }
    return [(node, Resources(share)) for node in nodes]
