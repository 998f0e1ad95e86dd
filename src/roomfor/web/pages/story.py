"""What has happened to a job, as bars over time."""

from collections.abc import Sequence
from typing import NamedTuple

from roomfor.views.story import Step
from roomfor.web.listing import FEW_ROWS, Address, Listing, listing

_LEAST_WIDTH = 0.8  # percent, so that a moment can be seen


class Bar(NamedTuple):
    kind: str  # waited, ran or interrupted
    left: float  # this and the next are percentages
    width: float
    label: str
    message: str


class Story(NamedTuple):
    steps: Listing[Step]  # the latest first
    lanes: dict[str, list[Bar]]  # of those steps
    since: float
    until: float


def story(steps: Sequence[Step], address: Address) -> Story | None:
    """None if it has only ever waited, which the rest of its page says."""
    if all(step.what == "waited" for step in steps):
        return None
    shown = listing(steps[::-1], address, name="story_", size=2 * FEW_ROWS)
    dated = [(step.since, step.until or step.since, step) for step in shown.rows if step.since is not None]
    since, until = min((first for first, _, _ in dated), default=0), max((last for _, last, _ in dated), default=0)
    lanes: dict[str, list[Bar]] = {"Waited": [], "Ran": []} if until > since else {}
    # Interruptions come last, and so are drawn over the run that they end.
    for first, last, step in sorted(dated, key=lambda entry: entry[2].what not in ("waited", "ran")) if lanes else ():
        kind = step.what if step.what in ("waited", "ran") else "interrupted"
        width = max(100 * (last - first) / (until - since), _LEAST_WIDTH)
        left = min(100 * (first - since) / (until - since), 100 - width)
        bar = Bar(kind, round(left, 2), round(width, 2), step.reason or "", step.message)
        lanes["Waited" if kind == "waited" else "Ran"].append(bar)
    return Story(shown, lanes, since, until)
