"""The only module of the core that names every scheduler. Each is imported when first needed, to start quickly."""

from pkgutil import resolve_name

from roomfor.core.schedulers.base import Scheduler
from roomfor.model.snapshot import SchedulerName, Snapshot

_SCHEDULERS = {
    SchedulerName.RAY: "ray.scheduler:RayScheduler",
    SchedulerName.KUBERNETES: "kubernetes.scheduler:KubeScheduler",
    SchedulerName.KUEUE: "kueue.scheduler:KueueScheduler",
    SchedulerName.YARN: "yarn.scheduler:YarnScheduler",
}


def scheduler_of(snapshot: Snapshot) -> Scheduler:
    scheduler: Scheduler = resolve_name(f"{__package__}.{_SCHEDULERS[snapshot.scheduler]}")(snapshot)
    return scheduler
