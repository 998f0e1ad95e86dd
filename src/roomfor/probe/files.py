"""Kernel files, any of which may be missing or vanish mid-read. That gives None."""

from pathlib import Path


def text(path: Path) -> str | None:
    try:
        return path.read_text("utf-8", "replace")
    except (OSError, ValueError):
        return None


def integer(written: str | None) -> int | None:
    """None also for the words and negative numbers that mean "unlimited"."""
    digits = (written or "").strip()
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) <= 20 else None


def table(path: Path) -> dict[str, int]:
    """Lines of a name and a number, as in memory.stat and /proc/meminfo."""
    rows = (line.replace(":", " ").split() for line in (text(path) or "").splitlines())
    return {row[0]: value for row in rows if len(row) > 1 and (value := integer(row[1])) is not None}


def cpu_count(written: str | None) -> int | None:
    """Of a list such as 0-3,8."""
    count = 0
    for part in (written or "").split(","):
        first, _, last = part.partition("-")
        low, high = integer(first), integer(last or first)
        if low is None or high is None or high < low:
            return None
        count += high - low + 1
    return count
