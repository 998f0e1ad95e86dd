"""Learns how long work of each size runs, by watching holders come and go. Nobody tells us a duration."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import fmean

from roomfor.core.scaling.state import ScalerState
from roomfor.model.lifetimes import Lifetimes
from roomfor.model.resources import NOTHING, Resources
from roomfor.model.snapshot import Snapshot

_SAMPLE = 32
_SIZES_KEPT = 200
_FEWEST_ENDED = 3
_SLACK_SECONDS = 5.0  # a reported age and our clock differ by the time that a read takes
_LONGEST_GAP_SECONDS = 86400.0  # across a longer one, the time at which something ended is not known


def watch_lifetimes(state: ScalerState, snapshot: Snapshot, now: float) -> None:
    """Equal holders on one node are counted together, with the age of the oldest, so their ends are inferred."""
    counts: defaultdict[tuple[str, str], int] = defaultdict(int)
    oldest: dict[tuple[str, str], float] = {}
    for holder in snapshot.holders:
        if holder.group is None and holder.resources:
            key = size_key(holder.resources), holder.node
            counts[key] += holder.count
            if holder.age_seconds is not None:
                oldest[key] = min(now - holder.age_seconds, oldest.get(key, now))
    earlier, state.started = state.started, {}
    watched = state.round_at is not None and now - state.round_at < _LONGEST_GAP_SECONDS
    for key in earlier | counts:
        starts, count = earlier.get(key, ()), counts.get(key, 0)
        first = oldest.get(key, starts[0] if starts else now)
        if len(starts) != min(count, _SAMPLE) or starts[0] < first - _SLACK_SECONDS:
            # Whatever is older than the oldest has ended. Beyond that, the youngest are the likeliest to have.
            ended = [start for start in starts if start < first - _SLACK_SECONDS]
            running = list(starts[len(ended) :])
            ended, running = ended + running[count:], running[:count] or [first][:count]
            starts = (*running, *[now] * (min(count, _SAMPLE) - len(running)))
            if ended and watched:
                _note_ends(state, key[0], [round(now - start) for start in ended])
        if starts:
            state.started[key] = starts


def lifetimes_of_waiting(state: ScalerState, snapshot: Snapshot, overhead: float, now: float) -> tuple[Lifetimes, ...]:
    """Of each size of which enough has ended. `overhead` is the time for which a node is paid beyond its work."""
    return tuple(_lifetimes(state, {each.resources for each in snapshot.demands if each.wants_a_node}, overhead, now))


@lru_cache(4096)
def size_key(resources: Resources) -> str:
    return str(sorted(resources.items()))


def _note_ends(state: ScalerState, size: str, seconds: Sequence[int]) -> None:
    state.lifetimes[size] = (*state.lifetimes.pop(size, ()), *seconds)[-_SAMPLE:]
    if len(state.lifetimes) > _SIZES_KEPT:
        del state.lifetimes[next(iter(state.lifetimes))]  # the one that ended longest ago


def _lifetimes(state: ScalerState, sizes: set[Resources], overhead: float, now: float) -> Iterator[Lifetimes]:
    ages: defaultdict[str, list[float]] = defaultdict(list)
    for (size, _), starts in state.started.items() if sizes else ():
        ages[size] += [now - start for start in starts]
    for resources in sorted(sizes, key=size_key):
        ended = state.lifetimes.get(size_key(resources), ())
        if len(ended) >= _FEWEST_ENDED:
            yield Lifetimes(resources, _sample(ended, ages[size_key(resources)], overhead))
    latest = [seconds for of_one_size in state.lifetimes.values() for seconds in of_one_size[-_FEWEST_ENDED:]]
    if sizes and len(latest) >= _FEWEST_ENDED:
        yield Lifetimes(NOTHING, _sample(latest[-_SAMPLE:], [age for each in ages.values() for age in each], overhead))


def _sample(ended: Sequence[int], ages: Sequence[float], overhead: float) -> tuple[float, ...]:
    """The long-lived end last, so a sample of ends alone would hide them. They are given as long again as they have."""
    usual = fmean(ended)
    outliving = sorted(2 * age for age in ages if age > usual)[-_SAMPLE:]
    return tuple(round(seconds + overhead) for seconds in (*ended, *outliving))
