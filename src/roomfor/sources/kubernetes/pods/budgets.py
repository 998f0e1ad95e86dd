"""PodDisruptionBudgets: how many of the pods that each covers may be evicted now."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from roomfor.model.kubernetes import Budget
from roomfor.model.record import MAX_COUNT, Count
from roomfor.sources.kubernetes.objects.core import LabelSelector, Object, Part
from roomfor.sources.kubernetes.objects.selectors import label_selector, matches
from roomfor.sources.kubernetes.pods.summary import PodSummary

_NUMBER = re.compile(r"([0-9]{1,10})(%?)")


class BudgetSpec(Part, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class BudgetStatus(Part, frozen=True):
    disruptions_allowed: Count | None = None


class DisruptionBudget(Object, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()


def budgets_by_pod(budgets: Sequence[DisruptionBudget], pods: Iterable[PodSummary]) -> dict[str, Budget]:
    """The eviction of a pod that has not started, or is ending already, consults no budget."""
    namespaces = {budget.metadata.namespace for budget in budgets}
    with_label = defaultdict(list)
    for pod in pods:
        if pod.namespace in namespaces and not (pod.pending or pod.terminating):
            for label in (None, *pod.labels.items()):
                with_label[pod.namespace, label].append(pod)
    found: dict[str, Budget] = {}
    for budget in budgets:
        metadata, written = budget.metadata, budget.spec.selector
        narrowest = next(iter(written.match_labels.items()), None) if written else None
        selector = label_selector(written)
        covered = [pod for pod in with_label[metadata.namespace, narrowest] if matches(selector, pod.labels)]
        own = Budget(f"PodDisruptionBudget {metadata.namespace}/{metadata.name}", _allowed(budget, len(covered)))
        for pod in covered:
            # The API server refuses to evict a pod that two budgets cover.
            other = found.get(pod.full_name)
            found[pod.full_name] = Budget(f"{other.name} and {metadata.name}") if other else own
    return found


def _allowed(budget: DisruptionBudget, pods: int) -> int:
    """The controller's figure. A file that lacks it is judged by the pods that run."""
    if budget.status.disruptions_allowed is not None:
        return budget.status.disruptions_allowed
    most, least = budget.spec.max_unavailable, budget.spec.min_available
    if (match := _NUMBER.fullmatch(str(least if most is None else most))) is None:
        return 0
    number = math.ceil(int(match[1]) * pods / 100) if match[2] else int(match[1])
    return max(pods - number, 0) if most is None else min(number, MAX_COUNT)
