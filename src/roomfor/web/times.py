"""Times on a page. times.js rewrites each `time` element in the reader's zone."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime

from markupsafe import Markup, escape

_WRITTEN = re.compile(r"(?<![\w=])(\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?) ([A-Z]{3,5}\b|[+-]\d{2,4})")


def absolute(at: float) -> str:
    """A time for an address, which means the same tomorrow and in any zone."""
    rounded_up = math.ceil(round(at * 1000, 3)) / 1000  # so that a snapshot taken at `at` is not after it
    return datetime.fromtimestamp(rounded_up, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def clock(at: float, *, with_seconds: bool = True) -> Markup:
    shown = datetime.fromtimestamp(at, UTC).strftime("%b %d %H:%M:%S" if with_seconds else "%b %d %H:%M")
    return Markup('<time datetime="{}">{} UTC</time>').format(absolute(at), shown)


def zoned(sentence: str) -> Markup:
    """The views write times in the server's zone, for a terminal. Here they become the page's own."""
    return Markup(_WRITTEN.sub(_as_clock, str(escape(sentence))))


def _as_clock(written: re.Match[str]) -> str:
    with suppress(ValueError, OverflowError, OSError):  # it only looked like a time
        plain = datetime.fromisoformat(written[1])
        # An hour comes twice when summer time ends, and the zone's name says which is meant.
        for moment in (plain.replace(tzinfo=UTC), plain.astimezone(), plain.replace(fold=1).astimezone()):
            if moment.tzname() == written[2]:
                return str(clock(moment.timestamp(), with_seconds=written[1].count(":") == 2))
    return written[0]
