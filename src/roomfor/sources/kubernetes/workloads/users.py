"""Who a job belongs to. Kubernetes does not record that, so a label that the operator names must say."""

from collections.abc import Iterable
from dataclasses import replace as with_fields

from msgspec.structs import replace

from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.kueue.links import owner_of
from roomfor.sources.kubernetes.kueue.objects import Workload
from roomfor.sources.kubernetes.pods.summary import Parent
from roomfor.sources.kubernetes.reading.inventory import POD, Inventory
from roomfor.sources.kubernetes.workloads.missing_pods import wanted_pods


def with_users_pods_as_jobs(inventory: Inventory) -> Inventory:
    """Only a job has a user, so a pod that has the label and no owner is a job of its own."""
    if (key := inventory.user_label) is None:
        return inventory
    pods = [
        replace(pod, parent=Parent(pod.namespace, "pod", pod.name)) if pod.parent is None and key in pod.labels else pod
        for pod in inventory.pods
    ]
    return with_fields(inventory, kept=inventory.kept | {POD: pods})


def name_users(context: Context, queued: Iterable[Workload]) -> None:
    """A workload's own label wins over its pods'."""
    if (key := context.inventory.user_label) is None:
        return
    labelled = [(pod.parent, pod.labels) for pod in context.inventory.pods]
    for each in queued:
        labelled += [(owner_of(each), pod_set.template.metadata.labels) for pod_set in each.spec.pod_sets]
        labelled.append((owner_of(each), each.metadata.labels))
    for parent, workload, _, _ in wanted_pods(context):
        labelled += [(parent, workload.spec.template.metadata.labels), (parent, workload.metadata.labels)]
    context.jobs.users |= {parent: labels[key] for parent, labels in labelled if key in labels}
