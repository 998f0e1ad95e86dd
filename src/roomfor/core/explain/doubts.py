"""The last check of every verdict: one that the system contradicts, or that needs unseen facts, becomes `unknown`."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from roomfor.core.explain import causes
from roomfor.core.explain.causes import Cause, Doubt, InDoubt
from roomfor.core.explain.verdict import Verdict
from roomfor.lazy import remembered
from roomfor.model.holders import Holder
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work

_OF_TODAYS_NODES = (causes.UnknownResource, causes.NoMatchingNode, causes.TooLarge, causes.TooFewNodes)


def with_doubts(verdicts: Iterable[Verdict], snapshot: Snapshot) -> Iterator[Verdict]:
    doubts, everything = _Doubts(snapshot), snapshot.work
    for verdict in verdicts:
        yield verdict if verdict.within else doubts.checked(verdict, verdict.judged_as or everything[verdict.work])


class _Doubts:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def checked(self, verdict: Verdict, work: Work) -> Verdict:
        cause = verdict.cause
        if _expects_a_start(cause):
            if work.passed_over and work.note:
                return replace(verdict, cause=InDoubt(cause, Doubt.SCHEDULER_DISAGREES))
            if self._snapshot.partial and work.unmodelled:
                return replace(verdict, cause=InDoubt(cause, Doubt.PARTLY_READ))
            return verdict
        if is_of_todays_nodes(cause) and (like := self._like(cause)):
            # The remedies were tried on a model that is wrong here.
            return Verdict(verdict.work, verdict.count, InDoubt(cause, Doubt.LIKE_ADMITTED, like))
        return verdict

    def _like(self, cause: Cause) -> Holder | None:
        """Running work that roomfor would have called impossible for the same cause."""
        if isinstance(cause, causes.UnknownResource):
            return self._oversized_holder_of(Resources({cause.resource: 1}))
        if isinstance(cause, causes.TooLarge) and (over := cause.need - cause.largest):
            return self._oversized_holder_of(cause.need.only(over.__contains__))
        return None

    @remembered
    def _oversized_holder_of(self, asked: Resources) -> Holder | None:
        """One that has so much, which is more than its node has."""
        enough = {id(held) for held in self._held if all(held.of(name) >= amount for name, amount in asked.items())}
        if not enough:
            return None
        usable = (node for node in self._snapshot.nodes if node.usable)
        too_small = {node.name for node in usable if asked - node.resources - node.withdrawn}
        holders = self._snapshot.holders
        return next((holder for holder in holders if id(holder.resources) in enough and holder.node in too_small), None)

    @cached_property
    def _held(self) -> list[Resources]:
        """Equal holders mostly share one object, which is far quicker to tell than that two are equal."""
        return list({id(holder.resources): holder.resources for holder in self._snapshot.holders}.values())


def _expects_a_start(cause: Cause) -> bool:
    if isinstance(cause, causes.Preempting):
        return not any(eviction.under_way for eviction in cause.evictions)
    return isinstance(cause, causes.Fits)


def is_of_todays_nodes(cause: Cause) -> bool:
    """As against a limit on each request, which binds whatever nodes there are."""
    return isinstance(cause, _OF_TODAYS_NODES) and not (isinstance(cause, causes.TooLarge) and cause.quota)
