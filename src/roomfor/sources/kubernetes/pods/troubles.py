"""Pods that have a node, and what keeps them from running there."""

from roomfor.model.facts import Fact
from roomfor.model.reasons import Reason
from roomfor.model.work import Trouble
from roomfor.sources.kubernetes.objects.core import ContainerStatus, Pod
from roomfor.sources.kubernetes.pods.events import Events
from roomfor.sources.kubernetes.pods.requests import is_sidecar
from roomfor.sources.kubernetes.pods.summary import Parent, PodSummary, is_crashing

_BAD_IMAGE = ("ImagePullBackOff", "ErrImagePull", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
_BAD_SETUP = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


def trouble_of(pod: PodSummary, events: Events) -> Trouble | None:
    if (whole := pod.pending or pod.crashing) is None or not pod.node:
        return None
    statuses = whole.status.init_container_statuses + whole.status.container_statuses
    describe = (Fact("describe_pod", namespace=pod.namespace, pod=pod.name),)
    for each in statuses:
        reason = each.state.waiting.reason if each.state.waiting else ""
        if is_crashing(each):
            advice = Fact("read_last_log", namespace=pod.namespace, pod=pod.name, container=each.name)
            return Trouble(Reason.CRASHING, _crash(each), pod.node, each.restart_count or None, advice=(advice,))
        if reason in _BAD_IMAGE:
            detail = Fact("image_not_pulled", state=_waiting(each))
            return Trouble(Reason.SETUP_FAILING, detail, pod.node, advice=(Fact("check_image"),))
        if reason in _BAD_SETUP:
            return Trouble(Reason.SETUP_FAILING, _waiting(each), pod.node, advice=describe)
    # A container that has started shows that the volumes and the network came up after all.
    if any(each.state.running or each.state.terminated for each in statuses):
        return None
    if said := events.about(Parent(pod.namespace, "Pod", pod.name), pod.created_at):
        return Trouble(Reason.SETUP_FAILING, Fact("kubelet_failed", said=said), pod.node, advice=describe)
    return None


def start_stage(pod: Pod) -> tuple[Fact, ...]:
    status = pod.status
    sidecars = {container.name for container in pod.spec.init_containers if is_sidecar(container)}
    for each in status.init_container_statuses + status.container_statuses:
        if each.state.running and each in status.init_container_statuses and each.name not in sidecars:
            return (Fact("init_container_runs", container=each.name),)
        if each.state.waiting and each.state.waiting.reason not in ("", "PodInitializing"):
            return (_waiting(each),)
    return ()


def _waiting(container: ContainerStatus) -> Fact:
    waiting = container.state.waiting
    assert waiting is not None
    return Fact("container_waiting", container=container.name, state=waiting.reason, said=waiting.message)


def _crash(container: ContainerStatus) -> Fact:
    ending = container.state.terminated or container.last_state.terminated
    if ending is None:
        return Fact("crash_loop", container=container.name)
    return Fact(
        "crash_loop", container=container.name, ending=ending.reason or "Error", exit_code=str(ending.exit_code)
    )
