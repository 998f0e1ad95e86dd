"""What quotas still admit, as waiting work is let in."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from roomfor.model.queues import Quota
from roomfor.model.resources import Amount, Resources
from roomfor.model.work import Work


class Ledger:
    def __init__(self, quotas: Sequence[Quota]) -> None:
        self._quotas = {quota.name: quota for quota in quotas}

    def admits(self, work: Work, wanted: int) -> int:
        cost = quota_cost(work)
        for quota in self._binding(work):
            for name, most in quota.limit.items():
                if (copies := _copies(quota, name, most, cost.of(name))) is not None:
                    wanted = min(wanted, wanted * copies if quota.per_request else copies)
        return wanted

    def charge(self, work: Work, count: int) -> None:
        for quota in self._binding(work):
            if count and not quota.per_request:
                self._quotas[quota.name] = replace(quota, used=quota.used + quota_cost(work) * count)

    def shortfalls(self, work: Work) -> Iterator[tuple[Quota, Resources]]:
        cost = quota_cost(work)
        for quota in self._binding(work):
            short = {
                name: quota.used.of(name) + cost.of(name) - most
                for name, most in quota.limit.items()
                if _copies(quota, name, most, cost.of(name)) == 0
            }
            if short:
                yield quota, Resources(short)

    def _binding(self, work: Work) -> list[Quota]:
        return [self._quotas[name] for name in work.quotas if name in self._quotas]


def _copies(quota: Quota, resource: str, most: Amount, each: Amount) -> int | None:
    """None: no limit. Once it is passed in any resource, a quota that overshoots refuses everything."""
    used = quota.used.of(resource)
    if not each:
        return 0 if quota.overshoots and used > most else None
    left = max(most - used, 0)
    return max(-(-left // each), int(not used)) if quota.overshoots else left // each


def quota_cost(work: Work) -> Resources:
    return work.resources if work.charge is None else work.charge
