"""Lengths of time, as users write them."""

import re

_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
}
_LONGEST = 100  # characters
_SPAN = re.compile(
    rf"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(?:({'|'.join(_SECONDS)})((?<=[a-z]{{2}})s)?)?", re.A | re.I
)


def parse_span(written: str, *, needs_unit: bool = False) -> float | None:
    """Seconds, from 90, 1.5h or 10 minutes. None if it is no such thing."""
    span = _SPAN.fullmatch(written.strip()) if len(written) <= _LONGEST else None
    if span is None or (needs_unit and not span[2]):
        return None
    return float(span[1]) * _SECONDS[(span[2] or "s").lower()]
