"""The wording of each scheduler."""

from roomfor.model.snapshot import SchedulerName, Snapshot
from roomfor.views.why.schedulers.kubernetes import KubeWording
from roomfor.views.why.schedulers.kueue import KueueWording
from roomfor.views.why.schedulers.ray import RayWording
from roomfor.views.why.schedulers.yarn import YarnWording
from roomfor.views.why.wording import Wording

WORDINGS: dict[SchedulerName, type[Wording]] = {
    SchedulerName.RAY: RayWording,
    SchedulerName.KUBERNETES: KubeWording,
    SchedulerName.KUEUE: KueueWording,
    SchedulerName.YARN: YarnWording,
}


def wording_of(snapshot: Snapshot) -> Wording:
    return WORDINGS[snapshot.scheduler](snapshot)
