"""Which pods a remedy may stop, and what else goes when it does."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from roomfor.core.explain.verdict import Shrinking
from roomfor.model.holders import Holder, Owner


class Stoppable:
    def __init__(self, holders: Iterable[Holder], evicted: Collection[str]) -> None:
        """`evicted`: those whose room is promised to work that preempts them."""
        self.leaving: defaultdict[str, list[Holder]] = defaultdict(list)  # by node; they end without a remedy
        self.staying: defaultdict[str, list[Holder]] = defaultdict(list)
        self._siblings: defaultdict[Owner | None, list[Holder]] = defaultdict(list)
        for holder in holders:
            if holder.name not in evicted:
                (self.leaving if holder.leaving else self.staying)[holder.node].append(holder)
            if holder.comes_back and not holder.leaving:
                self._siblings[holder.owner].append(holder)
        self._evicted = evicted

    def allows(self, holder: Holder) -> bool:
        is_protected = holder.fixed or holder.critical or (holder.budget is not None and not holder.budget.allowed)
        return not (is_protected or holder.leaving or holder.name in self._evicted)

    def goes_alone(self, holder: Holder) -> bool:
        siblings = self._siblings[holder.owner] if holder.comes_back else (holder,)
        return len(siblings) == 1 or (holder.gone_at is not None and holder.gone_at >= len(siblings) - 1)

    def with_followers(self, victims: Sequence[Holder]) -> list[Holder]:
        """An owner that would make a victim again must be shrunk or stopped, and that may take more of its pods."""
        ended = {holder.name: holder for holder in victims}
        for holder in (each for each in victims if each.comes_back and not each.leaving):
            size = holder.gone_at
            for other in self._siblings[holder.owner]:
                if size is None or other.gone_at is None or other.gone_at > size:
                    ended[other.name] = other
        return list(ended.values())

    def is_permitted(self, ended: Collection[Holder]) -> bool:
        spent = Counter(holder.budget for holder in ended if holder.budget)
        return not any(each.critical or each.fixed for each in ended) and all(
            n <= budget.allowed for budget, n in spent.items()
        )

    def shrunk(self, ended: Iterable[Holder]) -> list[Shrinking]:
        """What must be done to each owner."""
        of_owner = defaultdict(list)
        for holder in ended:
            if holder.comes_back and holder.owner and not holder.leaving:
                of_owner[holder.owner].append(holder)
        changes = []
        for owner, gone in of_owner.items():
            sizes = [holder.gone_at for holder in gone if holder.gone_at is not None]
            if len(sizes) < len(gone):
                changes.append(Shrinking(owner, 0))
                continue
            last = tuple(holder for holder in gone if holder.gone_at == min(sizes))
            equals = sum(holder.gone_at == min(sizes) for holder in self._siblings[owner])
            changes.append(Shrinking(owner, max(min(sizes) + 1 - len(last), 0), last if equals > len(last) else ()))
        return changes
