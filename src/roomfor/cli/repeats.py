"""Keeps a fault that recurs from filling the log."""

import logging
import re
from dataclasses import dataclass
from threading import Lock

LINES_PER_WINDOW = 3
WINDOW_SECONDS = 60
_KINDS_REMEMBERED = 1000
_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")


@dataclass(slots=True)
class _Window:
    began: float
    lines: int = 0


class RepeatFilter(logging.Filter):
    """Passes a warning or an error a few times a minute, and then says how many it left out.

    Lines that differ only in their numbers count as one. Lower levels hold decisions, which are never left out.
    """

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[str, _Window] = {}
        self._lock = Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        message = record.getMessage()
        kind, note = _NUMBER.sub("#", message), ""
        with self._lock:
            window = self._windows.pop(kind, None) or _Window(record.created)
            if not 0 <= record.created - window.began < WINDOW_SECONDS:
                if window.lines > LINES_PER_WINDOW:
                    note = f" ({window.lines - LINES_PER_WINDOW:,} lines like this were left out.)"
                window = _Window(record.created)
            window.lines += 1
            self._windows[kind] = window
            if len(self._windows) > _KINDS_REMEMBERED:
                del self._windows[next(iter(self._windows))]
        if window.lines == LINES_PER_WINDOW:
            note = " (More lines like this are left out for up to a minute.)"
        record.msg, record.args = message + note, None
        return window.lines <= LINES_PER_WINDOW
