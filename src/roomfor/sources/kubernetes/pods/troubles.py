"""Pods that have a node, and what keeps them from running there."""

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
    where = f"-n {pod.namespace} {pod.name}"
    for each in statuses:
        reason = each.state.waiting.reason if each.state.waiting else ""
        if is_crashing(each):
            advice = f"read the log of its last attempt: kubectl logs --previous {where} -c {each.name}"
            return Trouble(Reason.CRASHING, _crash(each), pod.node, each.restart_count or None, advice=(advice,))
        if reason in _BAD_IMAGE:
            advice = "check the image's name and tag, and the pod's imagePullSecrets"
            return Trouble(
                Reason.SETUP_FAILING, f"its image cannot be pulled: {_waiting(each)}", pod.node, advice=(advice,)
            )
        if reason in _BAD_SETUP:
            return Trouble(
                Reason.SETUP_FAILING, _waiting(each), pod.node, advice=(f"see kubectl describe pod {where}",)
            )
    # A container that has started shows that the volumes and the network came up after all.
    if any(each.state.running or each.state.terminated for each in statuses):
        return None
    if said := events.about(Parent(pod.namespace, "Pod", pod.name), pod.created_at):
        detail = f'the kubelet cannot set it up: "{said.rstrip(".")}"'
        return Trouble(Reason.SETUP_FAILING, detail, pod.node, advice=(f"see kubectl describe pod {where}",))
    return None


def starting_note(pod: Pod) -> str | None:
    status = pod.status
    sidecars = {container.name for container in pod.spec.init_containers if is_sidecar(container)}
    for each in status.init_container_statuses + status.container_statuses:
        if each.state.running and each in status.init_container_statuses and each.name not in sidecars:
            return f"init container {each.name} is running"
        if each.state.waiting and each.state.waiting.reason not in ("", "PodInitializing"):
            return _waiting(each)
    return None


def _waiting(container: ContainerStatus) -> str:
    waiting = container.state.waiting
    assert waiting is not None
    detail = f" ({waiting.message.rstrip('.')})" if waiting.message else ""
    return f"container {container.name} is in {waiting.reason}{detail}"


def _crash(container: ContainerStatus) -> str:
    ending = container.state.terminated or container.last_state.terminated
    how = f", and last ended with {ending.reason or 'an error'} (exit code {ending.exit_code})" if ending else ""
    return f"container {container.name} is in CrashLoopBackOff{how}"
