"""What has happened to a job: its waits, its runs, and what made it give up its place."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from roomfor.core.explain.lookup import Found
from roomfor.core.reporting.past_waits import RUNNING, Wait
from roomfor.model.interruptions import SAME_INTERRUPTION_SECONDS, Interruption
from roomfor.model.snapshot import Snapshot
from roomfor.views import words
from roomfor.views.answer import Answer
from roomfor.views.page import Page

_STEPS_SHOWN = 10
_SAME_RUN_SECONDS = 60  # a server that restarts dates a run anew, from the age of its work


class Step(Answer, frozen=True):
    what: str  # waited, ran, preempted, evicted, drained or moved
    name: str
    since: float | None  # seconds since the epoch
    until: float | None  # when it was last seen so
    message: str
    job: str | None = None
    user: str | None = None
    reason: str | None = None  # of a wait
    node: str | None = None
    priority: int | None = None
    by: str | None = None
    by_priority: int | None = None


class Story(Answer, frozen=True):
    story: list[Step]  # the oldest first


def recorded_steps(episodes: Sequence[Wait]) -> list[Step]:
    steps, runs = [], dict[tuple[str, str | None], Wait]()
    for episode in sorted(episodes, key=lambda episode: episode.since):
        earlier = runs.get((episode.name, episode.user))
        if episode.interruption:
            steps.append(_interrupted(episode.interruption, episode.user))
        elif episode.reason != RUNNING:
            length, reason = words.duration(episode.until - episode.since), episode.reason
            message = f"{episode.name} waited for at least {length}: {reason or 'reason unknown'}."
            steps.append(
                Step("waited", episode.name, episode.since, episode.until, message, episode.job, episode.user, reason)
            )
        elif earlier and episode.since <= earlier.until + _SAME_RUN_SECONDS and not _waited_between(steps, earlier):
            earlier.until = max(earlier.until, episode.until)
        else:
            steps += [_ran(earlier)] if earlier else []
            runs[episode.name, episode.user] = episode
    return [*steps, *map(_ran, runs.values())]


def story_of(snapshot: Snapshot, who: str, found: Found | None, recorded: Iterable[Step]) -> list[Step]:
    """The cluster's own events are told too, so that no history is needed for the last hour."""
    exact = found if found and found.exact else Found(frozenset(), (), ())
    everything, users = snapshot.work, {job.id: job.user for job in snapshot.jobs}
    jobs = {job.id for job in exact.jobs} | {everything[index].job for index in exact.work}
    lately = [
        _interrupted(one, users.get(one.job or ""))
        for one in snapshot.interruptions
        if (one.job and one.job in jobs)
        or who.lower() in (name.lower() for name in (one.name, one.job or "", *one.ids))
    ]
    steps = list(recorded)
    steps += [step for step in lately if not any(_is_same(step, other) for other in steps)]
    return sorted(steps, key=lambda step: step.since or 0)


def add_story(page: Page, steps: Sequence[Step], verbose: bool) -> None:
    page.heading("What has happened:")
    if not verbose and len(steps) > _STEPS_SHOWN:
        page.line(f"({words.counted(len(steps) - _STEPS_SHOWN, 'earlier step')}; -v lists all)", 2)
    for step in steps if verbose else steps[-_STEPS_SHOWN:]:
        when = f"{datetime.fromtimestamp(step.since).astimezone():%Y-%m-%d %H:%M:%S %Z}  " if step.since else ""
        page.line(when + step.message, 2)


def _is_same(step: Step, other: Step) -> bool:
    is_close = step.since is None or abs(step.since - (other.since or 0)) < SAME_INTERRUPTION_SECONDS
    return (step.what, step.name) == (other.what, other.name) and is_close


def _waited_between(steps: Sequence[Step], run: Wait) -> bool:
    return any(step.job == run.job and (step.since or 0) > run.since for step in steps)


def _ran(run: Wait) -> Step:
    message = f"{run.name} started, and ran for at least {words.duration(run.until - run.since)}."
    return Step("ran", run.name, run.since, run.until, message, run.job, run.user)


def describe_interruption(found: Interruption) -> str:
    def with_priority(name: str, priority: int | None) -> str:
        return name if priority is None else f"{name} (priority {priority})"

    message = f"{with_priority(found.name, found.priority)} was {found.kind}"
    message += f" {'on' if found.kind == 'preempted' else 'from'} {found.node}" if found.node else ""
    message += f" by {with_priority(found.by, found.by_priority)}" if found.by else ""
    message += f': "{found.note.rstrip(".")}".' if found.note and found.by_priority is None else "."
    return message


def _interrupted(found: Interruption, user: str | None) -> Step:
    step = Step(found.kind, found.name, found.at, found.at, describe_interruption(found), found.job, user)
    return replace(step, node=found.node, priority=found.priority, by=found.by, by_priority=found.by_priority)
