"""Questions to the history that the command line and the server both ask."""

import time
from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from roomfor.clients.ray.settings import default_address
from roomfor.core.decide import decide_about
from roomfor.core.reporting.cost import parse_grouping
from roomfor.core.reporting.metering import Bill
from roomfor.core.reporting.past_waits import Wait
from roomfor.errors import InputError
from roomfor.parsing.spans import parse_span
from roomfor.parsing.times import parse_time
from roomfor.runtime.history_place import history_of
from roomfor.runtime.sources import SourceChoice
from roomfor.storage.history import History
from roomfor.storage.history_file import HistoryError
from roomfor.storage.ledger import JobsWanted, Ranking
from roomfor.views.cost import Cost, cost_answer
from roomfor.views.inquiry import PAST_WAITS_SHOWN, PastWait, PastWaits
from roomfor.views.story import Step, Story, recorded_steps
from roomfor.views.why.answer import why_answer

Recalled = TypeVar("Recalled", PastWaits, Story)

_SLOW_SECONDS = 0.25
_KEPT_PER_SECOND_OF_WORK = 50


def parse_since(written: str | None, now: float) -> float | None:
    """None stands for all that is recorded."""
    if not written or written.strip().lower() == "all":
        return None
    try:
        since = parse_time(written, now)
    except InputError:
        raise InputError(
            f"'{written}' is not a span such as 90min, 24h or 30d, or a date such as 2026-01-31."
        ) from None
    if since > now:
        raise InputError(f"'{written}' is in the future.")
    return since


def parse_until(written: str | None, since: float | None, now: float) -> float | None:
    """None stands for the present."""
    if not written:
        return None
    if (until := parse_time(written, now)) <= (since or 0):
        raise InputError(f"The span ends at '{written}', which is not after its start.")
    return until if until < now else None


def recall_cost(choice: SourceChoice, history: str | None, by: str, since: str | None, until: str | None) -> Cost:
    if history and choice.server:
        raise InputError("Give --server or --history, not both.")
    now, by = time.time(), parse_grouping(by)
    start = parse_since(since, now)
    end = parse_until(until, start, now)
    if choice.server:
        from roomfor.sources.server import ServerSource

        with closing(ServerSource(choice.server)) as server:
            return server.ask("cost", Cost, by=by, since=_for_server(since, start), until=_for_server(until, end))
    if not (history or choice.names_a_cluster or choice.wants_slurm_commands or default_address()):
        raise InputError("Cost is recorded by `roomfor serve`. Name it with --server URL or --history FILE.")
    return cost_answer(history_of(choice, history).bill(by, start, now, end), by)


class JobPage(NamedTuple):
    bill: Bill
    cost: Cost  # with only this page's rows
    ranking: Ranking


class JobPages:
    """A page that is left open asks again every few seconds, so one that took long is given again for a while."""

    def __init__(self, history: History, clock: Callable[[], float] = time.monotonic) -> None:
        self._history, self._clock = history, clock
        self._kept: dict[Hashable, tuple[float, JobPage]] = {}  # each with the time until which it is given

    def page(self, wanted: JobsWanted, since: str | None, until: str | None) -> JobPage:
        began, key = self._clock(), (wanted, since, until)
        kept = {other: entry for other, entry in self._kept.items() if entry[0] > began}
        if key in kept:
            return kept[key][1]
        now = time.time()
        start = parse_since(since, now)
        bill, ranking = self._history.page_of_jobs(wanted, start, now, parse_until(until, start, now))
        page = JobPage(bill, cost_answer(bill, "job", ranking.jobs), ranking)
        if (seconds := self._clock() - began) >= _SLOW_SECONDS:
            self._kept = kept | {key: (began + _KEPT_PER_SECOND_OF_WORK * seconds, page)}  # whole, for other threads
        return page


def _for_server(written: str | None, moment: float | None) -> str | None:
    """A span is counted by the server's clock. A date is in this machine's zone, which the server may not share."""
    if written is None or moment is None:
        return None
    return written if parse_span(written, needs_unit=True) else datetime.fromtimestamp(moment, UTC).isoformat()


def recall_waits(choice: SourceChoice, history: str | None, who: str) -> list[PastWait]:
    return _recall(
        choice, history, who, "waits", PastWaits([]), lambda found: PastWaits(past_waits(found, who))
    ).earlier


def recall_story(choice: SourceChoice, history: str | None, who: str) -> list[Step]:
    return _recall(choice, history, who, "story", Story([]), lambda found: Story(past_story(found, who))).story


def _recall(
    choice: SourceChoice,
    history: str | None,
    who: str,
    route: str,
    nothing: Recalled,
    read: Callable[[History], Recalled],
) -> Recalled:
    """From the history that was named, else from the server, else from this machine's history of the cluster."""
    if history:
        return read(History(Path(history)))
    if choice.server:
        from roomfor.sources.server import ServerSource

        with closing(ServerSource(choice.server)) as server:
            return server.ask(route, type(nothing), who=who)
    # Nobody asked for this file, so it must neither fail the answer nor slow it down.
    with suppress(HistoryError):
        if (found := history_of(choice, None)).version() > 1:  # format 1 has to be read through for its waits
            return read(found)
    return nothing


def past_story(history: History, who: str) -> list[Step]:
    return recorded_steps(history.last_waits(who))


def past_waits(history: History, who: str) -> list[PastWait]:
    """The last wait of each piece of work."""
    answers, latest = [], dict[tuple[str, str | None, str | None], Wait]()
    for episode in history.last_waits(who):
        if episode.is_a_wait:
            latest.setdefault((episode.name, episode.job, episode.user), episode)
    for rank, wait in enumerate(latest.values()):
        reason, message = wait.reason, None
        if rank < PAST_WAITS_SHOWN:
            reason, message = _explained(history, wait.name, wait.job, wait.reason, wait.reason_at)
        length = round(wait.until - wait.since, 1)
        explained_at = wait.reason_at if message else None
        whose = wait.job, wait.job_name, wait.user
        answers.append(PastWait(wait.name, wait.since, wait.until, length, reason, message, explained_at, *whose))
    return answers


@lru_cache(maxsize=256)  # a page that is left open asks again every few seconds
def _explained(
    history: History, name: str, job: str | None, reason: str | None, at: float
) -> tuple[str | None, str | None]:
    """The reason and its message, from the snapshot of that time."""
    with suppress(InputError):  # the snapshot has been dropped, or the wait fell between two
        for entry in why_answer(decide_about(history.snapshot_at(at), name), name).waiting:
            if name in (entry.id, entry.name) and entry.job == job and reason in (None, entry.reason):
                return entry.reason, entry.message
    return reason, None
