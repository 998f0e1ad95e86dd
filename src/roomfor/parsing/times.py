"""A time as a user writes it."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

from roomfor.errors import InputError
from roomfor.parsing.spans import parse_span

_LATEST = 253_402_000_000  # a little before the year 10000, in any zone
_EPOCH = re.compile(r"[0-9]{9,10}(\.[0-9]+)?")


def parse_time(written: str, now: float) -> float:
    """Seconds since the epoch. A time without a zone is local, and one without a date is the last such."""
    text = written.strip()
    ago = parse_span(text.lower().removeprefix("-").removesuffix("ago"), needs_unit=True)
    if ago is not None and ago <= now:
        return now - ago
    if _EPOCH.fullmatch(text):
        return float(text)
    with suppress(ValueError, OverflowError):
        if re.match(r"[0-9]{1,2}:", text):
            clock = time.fromisoformat(text if text[2:3] == ":" else f"0{text}")
            today = datetime.combine(datetime.fromtimestamp(now, clock.tzinfo), clock)
            return (today if today.timestamp() <= now else today - timedelta(days=1)).timestamp()
        if (moment := datetime.fromisoformat(text).timestamp()) >= 0 and moment < _LATEST:
            return moment
    raise InputError(f"'{written}' is not a time such as 03:30, '2026-01-31 03:30', 2026-01-31T03:30Z or '2h ago'.")
