"""What quotas still admit, as waiting work is let in."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from roomfor.core.explain.causes import OverQuota, TooLarge
from roomfor.model.demand import Demand, Work
from roomfor.model.queues import Quota
from roomfor.model.resources import NOTHING, Amount, Resources


class Ledger:
    def __init__(self, quotas: Sequence[Quota]) -> None:
        self._quotas = {quota.name: quota for quota in quotas}

    def admits(self, work: Work, wanted: int) -> int:
        cost = _cost(work)
        for quota in self._binding(work):
            if quota.overshoots and _excess(quota, NOTHING):
                return 0
            for name in cost.keys() & quota.limit.keys():
                copies = _copies(quota, name, cost[name])
                wanted = min(wanted, wanted * copies if quota.per_request else copies)
        return wanted

    def charge(self, work: Work, count: int) -> None:
        for quota in self._binding(work):
            if not quota.per_request:
                self._quotas[quota.name] = replace(quota, used=quota.used + _cost(work) * count)

    def refusals(self, work: Work) -> Iterator[OverQuota | TooLarge]:
        """The quotas that would not admit one more copy."""
        for quota, short in self.shortfalls(work):
            yield TooLarge(_cost(work), Resources(quota.limit), quota) if quota.per_request else OverQuota(quota, short)

    def shortfalls(self, work: Work) -> Iterator[tuple[Quota, Resources]]:
        cost = _cost(work)
        for quota in self._binding(work):
            short = {name: amount for name, amount in _excess(quota, cost).items() if _refuses(quota, name, cost)}
            if short:
                yield quota, Resources(short)

    def _binding(self, work: Work) -> list[Quota]:
        names = work.quotas if isinstance(work, Demand) else ()
        return [self._quotas[name] for name in names if name in self._quotas]


def _copies(quota: Quota, resource: str, each: Amount) -> int:
    used = quota.used.of(resource)
    left = max(quota.limit[resource] - used, 0)
    return max(-(-left // each), not used) if quota.overshoots else left // each


def _excess(quota: Quota, cost: Resources) -> Resources:
    return Resources({name: quota.used.of(name) + cost.of(name) - most for name, most in quota.limit.items()})


def _refuses(quota: Quota, resource: str, cost: Resources) -> bool:
    """Once passed in any resource, a quota that overshoots refuses everything."""
    return not _copies(quota, resource, cost[resource]) if resource in cost else quota.overshoots


def _cost(work: Work) -> Resources:
    return work.charge if isinstance(work, Demand) and work.charge is not None else work.resources
