"""The wording of each scheduler. Each is imported when first needed, as its scheduler is."""

from pkgutil import resolve_name

from roomfor.model.snapshot import SchedulerName, Snapshot
from roomfor.views.why.wording import Wording

_WORDINGS = {
    SchedulerName.RAY: "ray:RayWording",
    SchedulerName.KUBERNETES: "kubernetes:KubeWording",
    SchedulerName.KUEUE: "kueue:KueueWording",
    SchedulerName.YARN: "yarn:YarnWording",
    SchedulerName.SLURM: "slurm.wording:SlurmWording",
}


def wording_of(snapshot: Snapshot) -> Wording:
    wording: Wording = resolve_name(f"{__package__}.{_WORDINGS[snapshot.scheduler]}")(snapshot)
    return wording
