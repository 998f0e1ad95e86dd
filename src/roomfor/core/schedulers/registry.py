"""The only module of the core that names every scheduler. Each is imported when first needed, to start quickly."""

from pkgutil import resolve_name

from roomfor.core.schedulers.base import Scheduler
from roomfor.errors import InputError
from roomfor.model.snapshot import SchedulerName, Snapshot
from roomfor.model.work import Work

_SCHEDULERS = {
    SchedulerName.RAY: "ray.scheduler:RayScheduler",
    SchedulerName.KUBERNETES: "kubernetes.scheduler:KubeScheduler",
    SchedulerName.KUEUE: "kueue.scheduler:KueueScheduler",
    SchedulerName.YARN: "yarn.scheduler:YarnScheduler",
    SchedulerName.SLURM: "slurm.scheduler:SlurmScheduler",
}


def scheduler_of(snapshot: Snapshot) -> Scheduler:
    scheduler: Scheduler = resolve_name(f"{__package__}.{_SCHEDULERS[snapshot.scheduler]}")(snapshot)
    return scheduler


def check_terms(work: Work, snapshot: Snapshot) -> None:
    """Terms that only another scheduler has are refused, since an answer that left them out would mislead."""
    if work.slurm and snapshot.scheduler is not SchedulerName.SLURM:
        raise InputError("A time limit, a partition, an account, a QOS, a user and nodes can be given only for Slurm.")
