"""Which pods a remedy may stop, and what else goes when it does."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from roomfor.core.explain.changes import End
from roomfor.model.holders import Holder, Owner


class ScaleDown(Struct, frozen=True):
    """An owner that would replace a pod that is stopped, and the size at which it does not."""

    owner: Owner
    to: int
    first: tuple[Holder, ...] = ()  # the pods that it must be told to give up, since it could choose others


class StopPods(End, frozen=True):
    scale_downs: tuple[ScaleDown, ...] = ()  # how those of the holders that have an owner are stopped


class Stoppable:
    def __init__(self, holders: Iterable[Holder], evicted: Collection[str]) -> None:
        """`evicted`: those whose room is promised to work that preempts them."""
        self.leaving: defaultdict[str, list[Holder]] = defaultdict(list)  # by node; they end without a remedy
        self.staying: defaultdict[str, list[Holder]] = defaultdict(list)
        self._siblings: defaultdict[Owner | None, list[Holder]] = defaultdict(list)
        self._on_card: defaultdict[str, list[Holder]] = defaultdict(list)
        for holder in holders:
            for card in holder.kubernetes.shared_cards:
                self._on_card[card].append(holder)
            if holder.name not in evicted:
                (self.leaving if holder.kubernetes.leaving else self.staying)[holder.node].append(holder)
            if holder.comes_back and not holder.kubernetes.leaving:
                self._siblings[holder.owner].append(holder)
        self._evicted = evicted

    def allows(self, holder: Holder) -> bool:
        pod = holder.kubernetes
        is_protected = (
            pod.fixed or pod.critical or pod.autoscaler or (pod.budget is not None and not pod.budget.allowed)
        )
        return not (is_protected or pod.leaving or holder.name in self._evicted)

    def goes_alone(self, holder: Holder) -> bool:
        if any(len(self._on_card[card]) > 1 for card in holder.kubernetes.shared_cards):
            return False
        siblings, gone_at = self._siblings[holder.owner] if holder.comes_back else (holder,), holder.kubernetes.gone_at
        return len(siblings) == 1 or (gone_at is not None and gone_at >= len(siblings) - 1)

    def with_followers(self, victims: Sequence[Holder]) -> list[Holder]:
        """An owner that would make a victim again must be shrunk or stopped, and that may take more of its pods."""
        cards = [card for holder in victims for card in holder.kubernetes.shared_cards]
        victims = [*victims, *(other for card in cards for other in self._on_card[card])]
        ended = {holder.name: holder for holder in victims}
        for holder in (pod for pod in victims if pod.comes_back and not pod.kubernetes.leaving):
            size = holder.kubernetes.gone_at
            for other in self._siblings[holder.owner]:
                if size is None or other.kubernetes.gone_at is None or other.kubernetes.gone_at > size:
                    ended[other.name] = other
        return list(ended.values())

    def is_permitted(self, ended: Collection[Holder]) -> bool:
        if any(pod.kubernetes.critical or pod.kubernetes.fixed for pod in ended):
            return False
        spent = Counter(pod.kubernetes.budget for pod in ended if pod.kubernetes.budget)
        return all(count <= budget.allowed for budget, count in spent.items())

    def scale_downs(self, ended: Iterable[Holder]) -> list[ScaleDown]:
        """What must be done to each owner. What can be undone comes first, and a deletion last."""
        of_owner = defaultdict(list)
        for holder in ended:
            if holder.comes_back and holder.owner and not holder.kubernetes.leaving:
                of_owner[holder.owner].append(holder)
        changes = []
        for owner, gone in of_owner.items():
            sizes = [holder.kubernetes.gone_at for holder in gone if holder.kubernetes.gone_at is not None]
            if len(sizes) < len(gone):
                changes.append(ScaleDown(owner, 0))
                continue
            last = tuple(holder for holder in gone if holder.kubernetes.gone_at == min(sizes))
            equals = sum(holder.kubernetes.gone_at == min(sizes) for holder in self._siblings[owner])
            changes.append(ScaleDown(owner, max(min(sizes) + 1 - len(last), 0), last if equals > len(last) else ()))
        return sorted(changes, key=lambda change: change.owner.setting is None)
