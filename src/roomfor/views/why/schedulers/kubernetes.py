"""Kubernetes's wording."""

from roomfor.core.explain.causes import Cause, Fits
from roomfor.core.explain.changes import Change
from roomfor.core.schedulers.kubernetes.stoppable import ScaleDown, StopPods
from roomfor.model.holders import Holder, Reservation
from roomfor.model.resources import Resources
from roomfor.model.work import Work
from roomfor.views import words
from roomfor.views.why.causes import describe_room
from roomfor.views.why.remedies import describe_holders
from roomfor.views.why.wording import Wording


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

    def holding(self, holder: Holder | Reservation, held: Resources, place: str) -> str:
        budget = holder.kubernetes.budget if isinstance(holder, Holder) else None
        protected = f", which {budget.name} protects" if budget and not budget.allowed else ""
        return super().holding(holder, held, place) + protected


def _ending_pods(change: StopPods, wording: Wording) -> str:
    """In the order in which the steps must be taken."""
    steps = []
    if change.held_back:
        steps.append(f"hold back the waiting {words.listed((each.name for each in change.held_back), most=8)}")
    staying = [each for each in change.holders if not each.kubernetes.leaving]
    steps += [_scaling_down(each, [one for one in staying if one.owner == each.owner]) for each in change.scale_downs]
    if alone := tuple(each for each in staying if not each.comes_back):
        steps.append(f"stop {describe_holders(alone, wording)}")
    if leaving := tuple(each for each in change.holders if each.kubernetes.leaving):
        steps.append(f"wait for {describe_holders(leaving, wording)} to end")
    return ", and ".join(steps)


def _scaling_down(change: ScaleDown, gone: list[Holder]) -> str:
    owner = change.owner
    title, pods = f"{owner.kind} {owner.name}", words.listed(f"{each.name} on {each.node}" for each in gone)
    if owner.setting != "replicas":
        return f"{'suspend' if owner.setting else 'delete'} {title} (which ends {pods})"
    scaling = f"scale {title} to {change.to:,} (which ends {pods})"
    if not change.first:
        return scaling
    chosen = words.listed((each.name for each in change.first), most=20)
    return f"annotate pod {chosen} with controller.kubernetes.io/pod-deletion-cost=-1 and then {scaling}"
