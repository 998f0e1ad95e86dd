"""A server's clock, from the Date header of its reply."""

from email.utils import parsedate_to_datetime


def seconds_of(date: str | None) -> float | None:
    try:
        return parsedate_to_datetime(date or "").timestamp()
    except ValueError:
        return None
