"""What quotas still admit, as waiting work is let in."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from roomfor.model.queues import Quota
from roomfor.model.resources import Amount, Resources, ceil_div
from roomfor.model.work import Gang, Work


class QuotaUsage:
    """The quotas, with the waiting work that has been let in counted as used."""

    def __init__(self, quotas: Sequence[Quota]) -> None:
        self._quotas = {quota.name: quota for quota in quotas}

    def fork(self) -> "QuotaUsage":
        return QuotaUsage(list(self._quotas.values()))

    def admits(self, work: Work, wanted: int) -> int:
        for quota in self._binding(work):
            cost = cost_to(quota, work)
            for name, most in quota.limit.items():
                if (copies := _copies(quota, name, most, cost.of(name))) is not None:
                    wanted = min(wanted, wanted * copies if quota.per_request else copies)
        return wanted

    def admits_after(self, work: Work, wanted: int, given_back: Resources) -> int:
        """At most, once so much is given back. A charge that no node counts, such as a pod's limit, may all be."""
        for quota, short in self.shortfalls(work):
            if quota.per_request:
                return 0
            cost = cost_to(quota, work)
            for name in short.keys() & cost.keys() & work.resources.keys():
                wanted = min(wanted, max((given_back.of(name) - short[name]) // cost[name] + 1, 0))
        return wanted

    def charge(self, work: Work, count: int) -> None:
        """A negative count gives quota back."""
        for quota in self._binding(work):
            if count and not quota.per_request:
                self._quotas[quota.name] = replace(
                    quota, used=Resources.total(((quota.used, 1), (cost_to(quota, work), count)))
                )

    def shortfalls(self, work: Work) -> Iterator[tuple[Quota, Resources]]:
        for quota in self._binding(work):
            cost = cost_to(quota, work)
            short = {
                name: quota.used.of(name) + cost.of(name) - most
                for name, most in quota.limit.items()
                if _copies(quota, name, most, cost.of(name)) == 0
            }
            if short:
                yield quota, Resources(short)

    def _binding(self, work: Work) -> list[Quota]:
        return [self._quotas[name] for name in work.quotas if name in self._quotas]


def _copies(quota: Quota, resource: str, most: Amount, per_copy: Amount) -> int | None:
    """None: no limit. Once it is passed in any resource, a quota that overshoots refuses everything."""
    used = quota.used.of(resource)
    if not per_copy:
        return 0 if quota.overshoots and used > most else None
    left = max(most - used, 0)
    if not quota.overshoots:
        return left // per_copy
    return max(ceil_div(left, per_copy), 0 if used else 1)  # an empty one admits a first copy of any size


def cost_to(quota: Quota, work: Work) -> Resources:
    """Of one copy. A limit on each request binds a gang's largest bundle, not their sum."""
    if isinstance(work, Gang) and quota.per_request:
        return Resources({name: max(need.resources.of(name) for need, _ in work.members) for name in work.resources})
    return work.resources if work.charge is None else work.charge
