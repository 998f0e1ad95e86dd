"""An admitted Workload's pods, as Kueue hands them to kube-scheduler."""

from collections.abc import Iterable

from msgspec.structs import replace

from roomfor.core.schedulers.kubernetes.vacating import without_holders
from roomfor.core.schedulers.kueue.flavor_assigner import Assignment
from roomfor.model.constraints import Selector, Term
from roomfor.model.kueue import AdmittedWorkload, Flavor, KueueWork
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Work


def admitted_pods(work: Work, assignment: Assignment, cluster_queue: str) -> Work:
    """They get the node labels and the tolerations of their flavors."""
    assert work.kueue.workload is not None
    pod_sets = work.kueue.workload.pod_sets
    selectors = [
        Selector([*pod_set.selectors[0].terms, *(term for flavor in flavors for term in _terms(flavor, assignment))])
        for pod_set, flavors in zip(pod_sets, assignment.flavors, strict=True)
    ]
    tolerations = [toleration for pod_set in pod_sets for toleration in pod_set.tolerations]
    tolerations += [
        toleration for flavors in assignment.flavors for flavor in flavors for toleration in flavor.tolerations
    ]
    work = replace(work, state="waiting", note=None, tolerations=tuple(dict.fromkeys(tolerations)))
    work = replace(work, kueue=KueueWork(admitted_by=cluster_queue))
    if isinstance(work, Demand):
        return replace(work, selector=selectors[0])
    counts = assignment.counts or [pod_set.count for pod_set in pod_sets]
    if len(pod_sets) == 1:
        return replace(work, selector=selectors[0], bundles=work.bundles[: max(counts[0], 1)])
    if sum(pod_set.count for pod_set in pod_sets) != len(work.bundles):
        return work  # not all of its pods are listed, so nothing tells which pod set a bundle is of
    bundles: list[Resources] = []
    bundle_selectors, start = [], 0
    for pod_set, selector, count in zip(pod_sets, selectors, counts, strict=True):
        bundles += work.bundles[start : start + count]
        bundle_selectors += [selector] * count
        start += pod_set.count
    return replace(work, bundles=tuple(bundles), bundle_selectors=tuple(bundle_selectors)) if bundles else work


def _terms(flavor: Flavor, assignment: Assignment) -> tuple[Term, ...]:
    """In a topology, also the domains that were chosen for them."""
    chosen = sorted({placement.domain[-1] for placement in assignment.placed if placement.flavor == flavor.name})
    return (*flavor.selector.terms, Term(flavor.levels[-1], "in", tuple(chosen))) if chosen else flavor.selector.terms


def without_pods_of(snapshot: Snapshot, workloads: Iterable[AdmittedWorkload]) -> Snapshot:
    jobs = {workload.job for workload in workloads} - {None}
    return without_holders(snapshot, [pod for pod in snapshot.holders if pod.job in jobs]) if jobs else snapshot
