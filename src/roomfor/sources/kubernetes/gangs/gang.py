"""Pending pods that start together or not at all, as one gang."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, fields, replace

from roomfor.model.facts import Fact
from roomfor.model.work import Demand, Gang, Request, Work
from roomfor.sources.kubernetes.autoscalers.notes import merged

_SHARED = [field.name for field in fields(Request)]


def are_alike(entries: Sequence[Demand]) -> bool:
    """Whether they differ in nothing that a gang has only once."""
    return len({(demand.fallbacks, demand.tolerations, demand.rules) for demand in entries}) == 1


def as_gang(name: str, kind: str, entries: Sequence[Demand], least: int) -> Iterator[Work]:
    """The first `least` pods form the gang. Any others wait for it."""
    first = max(entries, key=lambda demand: demand.waiting_seconds or 0)
    members: list[Demand] = []
    rest = []
    for entry in entries:
        taken = min(entry.count, least - len(members))
        members += [entry] * taken
        if taken < entry.count:
            awaited = Fact("gang_first", count=least, gang=name)
            rest.append(replace(entry.held(awaited), count=entry.count - taken, waits_for=(name,)))
    shared = {key: value for key, value in asdict(first).items() if key in _SHARED}
    shared["ids"] = tuple(alias for entry in entries for alias in entry.ids)
    shared["autoscaler_note"] = merged([entry.autoscaler_note for entry in entries if entry.autoscaler_note])
    doubts = [doubt for entry in entries for doubt in entry.unmodelled]
    if not are_alike(entries):
        doubts.append(Fact("unequal_rules"))
        shared["tolerations"] = tuple(
            dict.fromkeys(toleration for entry in entries for toleration in entry.tolerations)
        )
        shared["rules"] = tuple(rule for rule in first.rules if all(rule in entry.rules for entry in entries))
    shared["unmodelled"] = tuple(dict.fromkeys(doubts))
    gang = Gang(name, tuple(demand.resources for demand in members), kind=kind, **shared)
    if len({demand.selector for demand in entries}) == 1:
        yield replace(gang, selector=first.selector)
    else:
        yield replace(gang, bundle_selectors=tuple(demand.selector for demand in members))
    yield from rest
