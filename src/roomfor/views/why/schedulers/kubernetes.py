"""Kubernetes's wording."""

import json
import re
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import asdict

from roomfor.core.explain.causes import Cause
from roomfor.core.explain.changes import Change, RaiseQuotas, Resize, Restore
from roomfor.core.explain.deadlock import Deadlock
from roomfor.core.explain.verdict import Verdict
from roomfor.core.schedulers.kubernetes.node_pools.causes import PoolsInDoubt, RaisePoolLimit, WidenPool
from roomfor.core.schedulers.kubernetes.own_pods import EaseRollout, StuckRollout
from roomfor.core.schedulers.kubernetes.stoppable import ScaleDown, StopPods
from roomfor.core.schedulers.kubernetes.volcano import DependsOn
from roomfor.model.holders import Holder, Reservation, held_by
from roomfor.model.kubernetes import CORDON
from roomfor.model.queues import Quota
from roomfor.model.reasons import Group, Reason
from roomfor.model.resources import Amount, Resources, to_number
from roomfor.model.work import Need, Work
from roomfor.views import words
from roomfor.views.why.causes import describe_doubted
from roomfor.views.why.phrases import say_all
from roomfor.views.why.remedies import describe_holders
from roomfor.views.why.schedulers import node_pools
from roomfor.views.why.wording import Command, PoolOutcome, Target, Wording

_GOES_FIRST = "controller.kubernetes.io/pod-deletion-cost=-1"
# A name that Kubernetes would not accept comes from a typed file, and might be taken for a flag or a list of names.
_NAME = re.compile(r"[A-Za-z0-9][-.A-Za-z0-9]*")


class KubeWording(Wording):
    request_noun = "pod"

    # kube-scheduler overlooks some changes, such as the end of a pod that repelled this one, until its next sweep.
    why_schedulers_differ = (
        "Either it has not tried again since room came free, which can take 5 minutes, "
        "or it obeys a rule that roomfor does not model."
    )

    def cause(self, cause: Cause, work: Work) -> str | None:
        autoscaling = self.snapshot.kubernetes.autoscaling
        if autoscaling and (described := node_pools.describe_cause(cause, work, autoscaling)):
            return described
        if autoscaling and isinstance(cause, PoolsInDoubt):
            today = describe_doubted(cause.ours, work, self)
            return f"{today} {node_pools.describe_doubt(cause.prospects, work, autoscaling.autoscaler)}"
        if isinstance(cause, DependsOn):
            return f"That depends on {say_all(cause.rules)}, which roomfor does not model."
        if not isinstance(cause, Deadlock):
            return None
        pods = words.listed(f"{pod.name} on {pod.node}" for pod in cause.holders)
        if isinstance(cause, StuckRollout):
            return f"What it needs is held by the old {pods}, which its rolling update keeps until a new pod is ready."
        sentences = [f"What it needs is held by {pods}, waiting in turn for pods that cannot start."]
        own = [pod for pod in cause.holders if pod.name in work.kubernetes.waiters]
        together = held_by(own) + work.resources
        total = Resources.total((node.resources, node.count) for node in self.snapshot.nodes if node.usable)
        if over := together - total:
            needed, there = (words.resources(amounts.only(over.__contains__)) for amounts in (together, total))
            sentences.append(f"Its job needs at least {needed} at once, and the cluster has {there}.")
        return " ".join([*sentences, "Likely, not proven: Kubernetes does not record what a pod waits for."])

    @property
    def quotes_promises(self) -> bool:
        """Where the new nodes were read, they tell more, and the promise may be of one that is gone."""
        autoscaling = self.snapshot.kubernetes.autoscaling
        return autoscaling is None or autoscaling.new_nodes is None

    def pools(self, verdict: Verdict) -> list[PoolOutcome]:
        return node_pools.pool_outcomes(verdict)

    def remarks(self, verdict: Verdict, work: Work) -> list[str]:
        if work.kubernetes.rollout and verdict.reason in (Reason.QUOTA, Reason.HELD):
            return [
                "Its rolling update keeps the old pods until new ones are ready. If they have what it waits for, "
                "set maxUnavailable: 1 or strategy: Recreate."
            ]
        owner = work.owner
        if Group.CROWDED not in verdict.reason.groups or owner is None or owner.setting or not verdict.holders:
            return []
        if all(owner.is_same(holder.owner) for holder in verdict.holders):
            return [f"The pods in the way are of its own {owner.kind}. If they wait for it, it cannot start."]
        return []

    def change(self, change: Change) -> str | None:
        if isinstance(change, EaseRollout):
            number = change.max_unavailable
            setting, price = (
                (f"maxUnavailable: {number}", "an old pod ends")
                if number
                else ("strategy: Recreate", "all old pods end")
            )
            return f"set {setting} on Deployment {change.owner.name} ({price} first, so there may be a gap in service)"
        return _ending_pods(change, self) if isinstance(change, StopPods) else node_pools.describe_change(change)

    def how_to_ask(self, need: Need) -> list[str]:
        terms = [term for term in need.selectors[0].terms if term.lists_values]
        lines = []
        if equal := {term.key: term.values[0] for term in terms if len(term.values) == 1}:
            lines.append(f"nodeSelector: {json.dumps(equal)}")
        if several := [{"key": t.key, "operator": "In", "values": t.values} for t in terms if len(t.values) > 1]:
            required = {"nodeSelectorTerms": [{"matchExpressions": several}]}
            affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
            lines.append(f"affinity: {json.dumps(affinity)}")
        tolerations = [
            {name: value for name, value in asdict(toleration).items() if value}
            | ({} if toleration.value else {"operator": "Exists"})
            for toleration in need.tolerations
        ]
        return [*lines, f"tolerations: {json.dumps(tolerations)}"] if tolerations else lines

    def standing(self, holder: Holder) -> list[str]:
        facts = [f"priority {holder.priority}"] if self._has_priorities else []
        if holder.kubernetes.overdue_seconds:
            return [*facts, f"{words.duration(holder.kubernetes.overdue_seconds)} past its deadline"]
        return [*facts, f"{words.duration(holder.age_seconds)} old"] if holder.age_seconds is not None else facts

    @cached_property
    def _has_priorities(self) -> bool:
        """Apart from the cluster's own pods, which always have one."""
        pods = (pod for pod in self.snapshot.holders if not (pod.kubernetes.critical or pod.kubernetes.fixed))
        return any(work.priority for work in self.work) or any(pod.priority for pod in pods)

    def targets(self, change: Change, work: Work) -> list[Target]:
        if isinstance(change, EaseRollout):
            setting, to = (
                ("maxUnavailable", change.max_unavailable) if change.max_unavailable else ("strategy", "Recreate")
            )
            return [Target(change.owner.kind, change.owner.name, setting=setting, to=to)]
        scale_downs = change.scale_downs if isinstance(change, StopPods) else ()
        return [*map(_owner_target, scale_downs), *node_pools.change_targets(change, work)]

    def commands(self, change: Change, work: Work) -> list[Command]:
        match change:
            # Forcing a deletion is safe only once a person has seen that the pod's processes are gone.
            case StopPods(held_back=()) if not any(pod.kubernetes.overdue_seconds for pod in change.holders):
                alone = (
                    pod for pod in change.holders if not ((pod.comes_back and pod.owner) or pod.kubernetes.leaving)
                )
                steps = [step for scale_down in change.scale_downs for step in self._scaling_down(scale_down)]
                return all_or_none([*steps, *(self.kubectl("delete", "pod", pod.name) for pod in alone)])
            case Restore(nodes) if all(node.barred_by == (CORDON,) for node in nodes):
                return all_or_none(self.kubectl("uncordon", "node", node.name, namespaced=False) for node in nodes)
            case EaseRollout(owner, number):
                rolling = {"rollingUpdate": {"maxUnavailable": number}}
                strategy = rolling if number else {"type": "Recreate", "rollingUpdate": None}
                return all_or_none([self.patch(owner.kind, owner.name, {"strategy": strategy})])
            case Resize(owner, to):
                return all_or_none([self.kubectl("scale", owner.kind, owner.name, f"--replicas={to}")])
            case RaiseQuotas(by):
                return all_or_none(self._raising(quota, more) for quota, more in by)
            case RaisePoolLimit(pool, to) if pool.keys:
                limits = {key: quantity(name, to[name]) for name, key in pool.keys if name in to}
                return all_or_none([self.patch("nodepool", pool.name, {"limits": limits}, namespaced=False)])
            case WidenPool(pool, position, value):
                path = f"/spec/template/spec/requirements/{position}"
                same = {"op": "test", "path": f"{path}/key", "value": pool.requirements[position].key}
                patch = json.dumps([same, {"op": "add", "path": f"{path}/values/-", "value": value}])
                arguments = ("--type=json", "-p", patch)
                return all_or_none([self.kubectl("patch", "nodepool", pool.name, *arguments, namespaced=False)])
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
        if isinstance(holder, Holder) and holder.kubernetes.autoscaler and not protected:
            protected = f", which {holder.kubernetes.autoscaler} would bring back"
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
    if stuck := tuple(pod for pod in change.holders if pod.kubernetes.overdue_seconds):
        steps.append(
            f"clear {describe_holders(stuck, wording)}, for which waiting will not help: look at its finalizers and "
            "its kubelet, and once its processes are gone, delete it with --force"
        )
    if change.held_back:
        steps.append(f"hold back the waiting {words.listed((work.name for work in change.held_back), most=8)}")
    staying = [pod for pod in change.holders if not pod.kubernetes.leaving]
    steps += [
        _scaling_down(scale_down, [one for one in staying if one.owner == scale_down.owner], wording)
        for scale_down in change.scale_downs
    ]
    if alone := tuple(pod for pod in staying if not pod.comes_back):
        steps.append(f"stop {describe_holders(alone, wording)}")
    if leaving := tuple(pod for pod in change.holders if pod.kubernetes.leaving and pod not in stuck):
        steps.append(f"wait for {describe_holders(leaving, wording)} to end")
    return ", and ".join(steps)


def _scaling_down(change: ScaleDown, gone: list[Holder], wording: Wording) -> str:
    owner = change.owner
    title, pods = f"{owner.kind} {owner.name}", words.listed(f"{pod.name} on {pod.node}" for pod in gone)
    foremost = max(gone, key=lambda pod: (pod.priority, pod.age_seconds or 0), default=None)
    if foremost and (facts := wording.standing(foremost)):
        pods += f"; {', '.join(facts)}"
    if owner.setting != "replicas":
        return f"{'suspend' if owner.setting else 'delete'} {title} (which ends {pods})"
    scaling = f"scale {title} to {change.to:,} (which ends {pods})"
    if not change.first:
        return scaling
    chosen = words.listed((pod.name for pod in change.first), most=20)
    return f"annotate pod {chosen} with {_GOES_FIRST} and then {scaling}"
