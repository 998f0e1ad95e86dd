"""Pods that have a node, and what keeps them from running there."""

from roomfor.model.facts import Fact
from roomfor.model.reasons import Reason
from roomfor.model.work import Trouble
from roomfor.sources.kubernetes.objects.core import ContainerStatus, Pod, seconds
from roomfor.sources.kubernetes.pods.events import Events
from roomfor.sources.kubernetes.pods.requests import is_sidecar
from roomfor.sources.kubernetes.pods.summary import Parent, PodSummary, is_crashing

_BAD_IMAGE = ("ImagePullBackOff", "ErrImagePull", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
_LONGEST_INIT_SECONDS = 30 * 60  # some fetch a model, which takes many minutes
_BAD_SETUP = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


def trouble_of(pod: PodSummary, events: Events) -> Trouble | None:
    if (whole := pod.pending or pod.crashing) is None or not pod.node:
        return None
    statuses = whole.status.init_container_statuses + whole.status.container_statuses
    describe = (Fact("describe_pod", namespace=pod.namespace, pod=pod.name),)
    for container in statuses:
        reason = container.state.waiting.reason if container.state.waiting else ""
        if is_crashing(container):
            advice = Fact("read_last_log", namespace=pod.namespace, pod=pod.name, container=container.name)
            return Trouble(
                Reason.CRASHING, _crash(container), pod.node, container.restart_count or None, advice=(advice,)
            )
        if reason in _BAD_IMAGE:
            detail = Fact("image_not_pulled", state=_waiting(container))
            return Trouble(Reason.SETUP_FAILING, detail, pod.node, advice=(Fact("check_image"),))
        if reason in _BAD_SETUP:
            return Trouble(Reason.SETUP_FAILING, _waiting(container), pod.node, advice=describe)
    if slow := _slow_init_container(pod, whole, events.now):
        return slow
    # A container that has started shows that the volumes and the network came up after all.
    if any(container.state.running or container.state.terminated for container in statuses):
        return None
    if said := events.about(Parent(pod.namespace, "Pod", pod.name), pod.created_at):
        return Trouble(Reason.SETUP_FAILING, Fact("kubelet_failed", said=said), pod.node, advice=describe)
    return None


def _slow_init_container(pod: PodSummary, whole: Pod, now: float) -> Trouble | None:
    sidecars = {container.name for container in whole.spec.init_containers if is_sidecar(container)}
    for container in whole.status.init_container_statuses:
        started_at = seconds(container.state.running.started_at) if container.state.running else None
        if started_at and now - started_at > _LONGEST_INIT_SECONDS and container.name not in sidecars:
            detail = Fact("init_container_slow", container=container.name, seconds=int(now - started_at))
            advice = Fact("read_log", namespace=pod.namespace, pod=pod.name, container=container.name)
            return Trouble(Reason.SLOW_SETUP, detail, pod.node, advice=(advice,))
    return None


def start_stage(pod: Pod) -> tuple[Fact, ...]:
    status = pod.status
    sidecars = {container.name for container in pod.spec.init_containers if is_sidecar(container)}
    for container in status.init_container_statuses + status.container_statuses:
        if container.state.running and container in status.init_container_statuses and container.name not in sidecars:
            return (Fact("init_container_runs", container=container.name),)
        if container.state.waiting and container.state.waiting.reason not in ("", "PodInitializing"):
            return (_waiting(container),)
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
