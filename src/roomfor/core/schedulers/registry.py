"""The only module of the core that names every scheduler."""

from roomfor.core.schedulers.base import Scheduler
from roomfor.core.schedulers.kubernetes.scheduler import KubeScheduler
from roomfor.core.schedulers.kueue.scheduler import KueueScheduler
from roomfor.core.schedulers.ray.scheduler import RayScheduler
from roomfor.core.schedulers.yarn.scheduler import YarnScheduler
from roomfor.model.snapshot import SchedulerName, Snapshot

_SCHEDULERS: dict[SchedulerName, type[Scheduler]] = {
    SchedulerName.RAY: RayScheduler,
    SchedulerName.KUBERNETES: KubeScheduler,
    SchedulerName.KUEUE: KueueScheduler,
    SchedulerName.YARN: YarnScheduler,
}


def scheduler_of(snapshot: Snapshot) -> Scheduler:
    return _SCHEDULERS[snapshot.scheduler](snapshot)
