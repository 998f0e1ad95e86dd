"""What a page's function returns."""

from typing import NamedTuple


class Page(NamedTuple):
    title: str
    content: str  # HTML
    status: int = 200
    at: float | None = None  # the earlier time that it shows
