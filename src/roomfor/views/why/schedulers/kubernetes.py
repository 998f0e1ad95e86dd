"""Kubernetes's wording."""

import json
import re
from collections.abc import Iterable

from roomfor.core.explain.causes import Cause, Fits
from roomfor.core.explain.changes import Change, RaiseQuotas, Restore
from roomfor.core.schedulers.kubernetes.stoppable import ScaleDown, StopPods
from roomfor.model.holders import Holder, Reservation
from roomfor.model.kubernetes import CORDON
from roomfor.model.queues import Quota
from roomfor.model.resources import Amount, Resources, to_number
from roomfor.model.work import Work
from roomfor.views import words
from roomfor.views.why.causes import describe_room
from roomfor.views.why.remedies import describe_holders
from roomfor.views.why.wording import Command, Target, Wording

_GOES_FIRST = "controller.kubernetes.io/pod-deletion-cost=-1"
# A name that Kubernetes would not accept comes from a typed file, and might be taken for a flag or a list of names.
_NAME = re.compile(r"[A-Za-z0-9][-.A-Za-z0-9]*")


class KubeWording(Wording):
    request_noun = "pod"

    def cause(self, cause: Cause, work: Work) -> str | None:
        if not (isinstance(cause, Fits) and work.passed_over) or cause.uncertain or work.unmodelled:
            return None
        # kube-scheduler overlooks some changes, such as the end of a pod that repelled this one, until its next sweep.
        return (
            f"{describe_room(cause)} The scheduler has passed it over. Either it has not tried again since room came "
            "free, which can take 5 minutes, or it obeys a rule that roomfor does not model."
        )

    def change(self, change: Change) -> str | None:
        return _ending_pods(change, self) if isinstance(change, StopPods) else None

    def targets(self, change: Change, work: Work) -> list[Target]:
        scale_downs = change.scale_downs if isinstance(change, StopPods) else ()
        return [_owner_target(scale_down) for scale_down in scale_downs]

    def commands(self, change: Change, work: Work) -> list[Command]:
        match change:
            case StopPods(held_back=()):
                alone = (
                    pod for pod in change.holders if not ((pod.comes_back and pod.owner) or pod.kubernetes.leaving)
                )
                steps = [step for scale_down in change.scale_downs for step in self._scaling_down(scale_down)]
                return all_or_none([*steps, *(self.kubectl("delete", "pod", pod.name) for pod in alone)])
            case Restore(nodes) if all(node.barred_by == (CORDON,) for node in nodes):
                return all_or_none(self.kubectl("uncordon", "node", node.name, namespaced=False) for node in nodes)
            case RaiseQuotas(by):
                return all_or_none(self._raising(quota, more) for quota, more in by)
        return []

    def kubectl(self, verb: str, kind: str, name: str, *arguments: str, namespaced: bool = True) -> Command | None:
        """`name` is NAMESPACE/NAME for a kind that has namespaces."""
        namespace, _, own_name = name.rpartition("/")
        if not all(map(_NAME.fullmatch, (kind, namespace, own_name) if namespaced else (kind, name))):
            return None
        context = self.snapshot.kubernetes.context
        place = [f"--context={context}"] if context else []
        place += ["-n", namespace] if namespaced else []
        return ["kubectl", *place, verb, f"{kind.lower()}/{own_name}", *arguments]

    def patch(self, kind: str, name: str, spec: dict[str, object], namespaced: bool = True) -> Command | None:
        return self.kubectl(
            "patch", kind, name, "--type=merge", "-p", json.dumps({"spec": spec}), namespaced=namespaced
        )

    def _scaling_down(self, scale_down: ScaleDown) -> list[Command | None]:
        owner = scale_down.owner
        if owner.setting is None:
            return [self.kubectl("delete", owner.kind, owner.name)]
        if owner.setting != "replicas":
            return [self.patch(owner.kind, owner.name, {"suspend": True})]
        marks = [self.kubectl("annotate", "pod", pod.name, "--overwrite", _GOES_FIRST) for pod in scale_down.first]
        return [*marks, self.kubectl("scale", owner.kind, owner.name, f"--replicas={scale_down.to}")]

    def _raising(self, quota: Quota, more: Resources) -> Command | None:
        keys = dict(quota.keys)
        if not quota.name.startswith("ResourceQuota ") or not keys.keys() >= more.keys():
            return None
        hard = {keys[name]: quantity(name, quota.limit[name] + amount) for name, amount in more.items()}
        return self.patch("resourcequota", quota.name.removeprefix("ResourceQuota "), {"hard": hard})

    def holding(self, holder: Holder | Reservation, held: Resources, place: str) -> str:
        budget = holder.kubernetes.budget if isinstance(holder, Holder) else None
        protected = f", which {budget.name} protects" if budget and not budget.allowed else ""
        return super().holding(holder, held, place) + protected


def all_or_none(commands: Iterable[Command | None]) -> list[Command]:
    steps = list(commands)
    return [] if None in steps else list(filter(None, steps))


def quantity(resource: str, amount: Amount) -> str:
    return str(to_number(resource, amount))


def _owner_target(scale_down: ScaleDown) -> Target:
    owner = scale_down.owner
    to = None if owner.setting is None else scale_down.to if owner.setting == "replicas" else True
    return Target(owner.kind, owner.name, setting=owner.setting, to=to)


def _ending_pods(change: StopPods, wording: Wording) -> str:
    """In the order in which the steps must be taken."""
    steps = []
    if change.held_back:
        steps.append(f"hold back the waiting {words.listed((work.name for work in change.held_back), most=8)}")
    staying = [pod for pod in change.holders if not pod.kubernetes.leaving]
    steps += [
        _scaling_down(scale_down, [one for one in staying if one.owner == scale_down.owner])
        for scale_down in change.scale_downs
    ]
    if alone := tuple(pod for pod in staying if not pod.comes_back):
        steps.append(f"stop {describe_holders(alone, wording)}")
    if leaving := tuple(pod for pod in change.holders if pod.kubernetes.leaving):
        steps.append(f"wait for {describe_holders(leaving, wording)} to end")
    return ", and ".join(steps)


def _scaling_down(change: ScaleDown, gone: list[Holder]) -> str:
    owner = change.owner
    title, pods = f"{owner.kind} {owner.name}", words.listed(f"{pod.name} on {pod.node}" for pod in gone)
    if owner.setting != "replicas":
        return f"{'suspend' if owner.setting else 'delete'} {title} (which ends {pods})"
    scaling = f"scale {title} to {change.to:,} (which ends {pods})"
    if not change.first:
        return scaling
    chosen = words.listed((pod.name for pod in change.first), most=20)
    return f"annotate pod {chosen} with {_GOES_FIRST} and then {scaling}"
