"""`why` for a terminal."""

from collections import Counter
from collections.abc import Iterable

from roomfor.model.nodes import NodeState
from roomfor.model.reasons import Group, Reason
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Strategy
from roomfor.views import words
from roomfor.views.page import Page
from roomfor.views.why.answer import FunnelAnswer, Waiting, Why
from roomfor.views.why.floor import floor_heading
from roomfor.views.why.wording import GANGS_OF_PODS

_ENTRIES_SHOWN = 25
_HOLDERS_SHOWN = 3


def reason_colour(code: str) -> str:
    """A history may hold a code that this release does not have."""
    groups = next((reason.groups for reason in Reason if reason == code), Group.NONE)
    return "green" if Group.ON_ITS_WAY in groups else "red" if Group.NEEDS_A_PERSON in groups else "yellow"


def first_shown(snapshot: Snapshot, among: Iterable[int]) -> frozenset[int]:
    """The work that the short form prints in full, which is all that needs evidence."""
    work = snapshot.work
    longest_first = sorted((-(work[index].waiting_seconds or 0), index) for index in among if work[index].count)
    return frozenset(index for _, index in longest_first[:_ENTRIES_SHOWN])


def why_text(why: Why, verbose: bool = False) -> str:
    page = Page()
    shown = why.waiting if verbose else why.waiting[:_ENTRIES_SHOWN]
    jobs = {entry.job for entry in shown}
    for job in why.jobs:
        if job.id in jobs or not job.waiting:
            page.line(job.message[0].upper() + job.message[1:])
    for holder in why.running[: None if verbose else _ENTRIES_SHOWN]:
        page.line(f"Running: {holder.message}.")
    for entry in shown:
        add_entry(page, entry, verbose)
    if rest := Counter(entry.reason for entry in why.waiting[len(shown) :]):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in rest.most_common())
        page.heading(f"And {rest.total():,} more entries ({reasons}). Name one, or add -v to see all.")
    for request in why.floor or ():
        page.heading(floor_heading(request), reason_colour(request.reason))
        page.line(request.message, 2)
    if not (why.waiting or why.jobs or why.running or why.floor):
        page.line("Nothing that roomfor can see is waiting." if why.partial else "Nothing is waiting.")
    page.warnings(why.warnings)
    return str(page)


def add_entry(page: Page, entry: Waiting, verbose: bool = False) -> None:
    facts = [words.counted(entry.count, entry.kind)]
    facts += [f"job {entry.job}"] if entry.job and entry.job != entry.name else []
    facts += [f"waiting {words.duration(entry.waiting_seconds)}"] if entry.waiting_seconds is not None else []
    page.heading(f"{entry.name} ({', '.join(facts)}): {entry.reason}", reason_colour(entry.reason))
    add_details(page, entry, verbose)


def add_details(page: Page, entry: Waiting, verbose: bool = False) -> None:
    if f"eeds {entry.shape}" not in entry.message:
        page.line(f"Asks for {entry.shape}.", 2)
    page.line(entry.message, 2)
    if entry.scheduler_says and entry.scheduler_says not in entry.message:
        page.line(f'The scheduler says: "{entry.scheduler_says}"', 2)
    if entry.funnel and entry.funnel.seen and entry.reason != Reason.UNKNOWN_RESOURCE:
        page.line(_funnel_text(entry.funnel, "bundle" if entry.group else "node", _member(entry)), 2)
    holders = entry.holders or []
    for holder in holders[: None if verbose else _HOLDERS_SHOWN]:
        page.line(f"In the way: {holder.message}.", 2)
    if len(entry.remedies) > 1:
        page.line("To start it, do one of these:", 2)
    for remedy, record in zip(entry.remedies, entry.remedy_records or (), strict=True):
        if len(entry.remedies) == 1:
            page.line(f"To start it: {remedy}.", 2)
        else:
            page.line(f"- {remedy}", 4)
        if verbose and record.command and record.command not in remedy:
            page.line(record.command, 6)
    reason = Reason(entry.reason)
    lacks_room = reason is not Reason.HELD and not reason.groups & (Group.ON_ITS_WAY | Group.TROUBLE)
    if entry.scaling and (lacks_room or entry.scaling.launch):
        page.line(f"Scaling: {entry.scaling.message}", 2)
    if entry.starts_in_seconds:
        page.line(
            f"Expected to start in {' to '.join(dict.fromkeys(map(words.duration, entry.starts_in_seconds)))}.", 2
        )


def exclusion(constraint: str) -> str:
    return constraint if constraint in list(NodeState) else f"ruled out by {constraint}"


def _member(entry: Waiting) -> str | None:
    """What a node must hold of a gang that may be spread."""
    if entry.strategy in (None, Strategy.STRICT_PACK):
        return None
    return "pod" if entry.kind in GANGS_OF_PODS else "bundle"


def _funnel_text(funnel: FunnelAnswer, noun: str, member: str | None) -> str:
    steps = [f"{nodes:,} {exclusion(constraint)}" for constraint, nodes in funnel.excluded.items()]
    steps += [f"{nodes:,} short of {resource}" for resource, nodes in funnel.short.items()]
    room = f"room for a {member}" if member else "room"
    steps += [f"{funnel.with_room:,} with {room}"] if funnel.with_room else []
    text = f"Of {words.counted(funnel.seen, noun)}: {', '.join(steps)}."
    if funnel.closest and funnel.shortfall:
        text += f" Closest: {funnel.closest}, short by {words.shown_resources(funnel.shortfall)}."
    return text
