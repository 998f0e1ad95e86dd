"""Telling the copies of a request that will not start from other work of the same size."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from roomfor.model.record import Count, Record
from roomfor.model.work import Demand, Need


@lru_cache(4096)
def need_key(need: Need) -> str:
    """The same from round to round, though the room that a rule leaves changes."""
    selectors = [str(selector) for selector in need.selectors]
    rules = sorted(repr(rule.description) for rule in need.rules)
    return f"{sorted(need.resources.items())} {selectors} {rules} {[repr(each) for each in need.tolerations]}"


class Stuck(Record, frozen=True):
    """So many copies of one piece of work stayed waiting beside a node that had room for them."""

    need: str  # as `need_key` gives it
    name: str
    job: str | None = None
    count: Count = 1
    types: tuple[str, ...] = ()  # those that are not bought for it
    passed_over: bool = False  # for a reader that has not watched it

    def is_of(self, name: str, job: str | None, need: Need) -> bool:
        # Work shows without its name and job while the scheduler's records lag, so one side may lack them.
        same_name = (name, job) == (self.name, self.job) or (job is None) != (self.job is None)
        return same_name and need_key(need) == self.need


def with_stuck_apart(demands: Iterable[Demand], stuck: Iterable[Stuck]) -> Iterator[Demand]:
    """The stuck copies become an entry of their own, so that further copies are bought for as usual."""
    unclaimed = list(stuck)
    for demand in demands:
        waiting = unclaimed if demand.wants_a_node else ()
        found = next((each for each in waiting if each.is_of(demand.name, demand.job, demand.need)), None)
        if found is None:
            yield demand
            continue
        unclaimed.remove(found)
        passed_over = demand.passed_over or found.passed_over
        yield replace(demand, count=min(found.count, demand.count), passed_over=passed_over, failed_on=found.types)
        if demand.count > found.count:
            yield replace(demand, count=demand.count - found.count, passed_over=False)
