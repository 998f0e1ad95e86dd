"""How Kueue is configured. Its configuration is no API object, so this is learnt from what it has done."""

import re
from collections.abc import Iterable, Iterator

from roomfor.model.kueue import Configuration
from roomfor.model.resources import PODS
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.kueue.objects import ClusterQueue, Workload
from roomfor.sources.kubernetes.objects.quantities import resource_name
from roomfor.sources.kubernetes.pods.requests import requests_of
from roomfor.sources.kubernetes.reading.inventory import CLUSTER_QUEUE, KUEUE_WORKLOAD, Inventory

_IMAGE = re.compile(r"(?:^|/)kueue:v?(\d{1,4})\.(\d{1,4})\.(\d{1,4})(?:@|$)")
_PATCHES_WITH_OWN_LABELS = {(0, 17): 6, (0, 18): 2}  # and all later releases
_REFUSED_RESOURCE = re.compile(r"resource \S+ unavailable in ClusterQueue")


def configuration_of(context: Context) -> Configuration:
    inventory, exact = context.inventory, context.gpus.exact
    queues: dict[str, ClusterQueue] = inventory.by_name(CLUSTER_QUEUE)
    workloads: list[Workload] = inventory.kept[KUEUE_WORKLOAD]
    counted: set[str] = set()  # in some Workload's totals
    excluded: set[str] = set()
    let_through: set[str] = set()  # by a queue that has no quota for it
    converted: set[str] = set()
    for asked, totals, admitted_by, claims_devices in set(_evidence(workloads)):
        counted |= totals
        if not claims_devices:
            converted |= totals - asked - {PODS, "CPU", "memory", "ephemeral-storage"}  # a LimitRange adds these
        if admitted_by is None:
            excluded |= asked - totals
        elif admitted_by in queues:
            covered = _covered(queues[admitted_by])
            excluded |= (asked - totals) & covered
            let_through |= asked - totals - covered
    said = (condition.message for workload in workloads for condition in workload.status.conditions)
    refuses_undeclared = any(_REFUSED_RESOURCE.search(message) for message in said)
    return Configuration(
        excluded=tuple(sorted(map(exact, excluded - counted))),
        let_through=tuple(sorted(map(exact, let_through - counted))),
        # An excluded resource is counted nowhere, so only this setting lets through one that is counted elsewhere.
        ignores_undeclared=bool(let_through & counted) and not refuses_undeclared,
        converted=tuple(sorted(map(exact, converted))),
        fair_sharing=any(queue.status.fair_sharing is not None for queue in queues.values()),
        matches_own_labels=_matches_own_labels(inventory),
    )


def _evidence(workloads: Iterable[Workload]) -> Iterator[tuple[frozenset[str], frozenset[str], str | None, bool]]:
    """For each pod set: what its pods ask for, what Kueue counted, the queue that admitted it, and if it has claims."""
    for workload in workloads:
        admission = workload.status.admission
        parts = admission.pod_set_assignments if admission else workload.status.resource_requests
        totals = {part.name: part.resource_usage or part.resources or part.flavors for part in parts}
        for pod_set in workload.spec.pod_sets:
            if pod_set.count and pod_set.name in totals:
                yield (
                    frozenset(requests_of(pod_set.template.spec)),
                    frozenset(map(resource_name, totals[pod_set.name])),
                    admission.cluster_queue if admission else None,
                    bool(pod_set.template.spec.resource_claims),
                )


def _covered(queue: ClusterQueue) -> set[str]:
    flavors = (flavor for group in queue.spec.resource_groups for flavor in group.flavors)
    return {resource_name(quota.name) for flavor in flavors for quota in flavor.resources}


def _matches_own_labels(inventory: Inventory) -> bool | None:
    """By the version in the image of Kueue's Deployment."""
    deployments = (workload for kind, workload in inventory.workloads if kind == "Deployment")
    for container in (container for made in deployments for container in made.spec.template.spec.containers):
        if found := _IMAGE.search(container.image):
            major, minor, patch = map(int, found.groups())
            first_patch = _PATCHES_WITH_OWN_LABELS.get((major, minor))
            return (major, minor) > max(_PATCHES_WITH_OWN_LABELS) if first_patch is None else patch >= first_patch
    return None
