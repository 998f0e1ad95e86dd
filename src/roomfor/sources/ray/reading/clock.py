"""Ray's timestamps as ages."""

from typing import NamedTuple


class Clock(NamedTuple):
    now: float

    def age(self, since: float | None) -> float | None:
        """Ray writes 0 for a time that it does not know."""
        return round(max(self.now - since, 0), 1) if since else None

    def passed(self, seconds: float, since: float | None) -> bool:
        return (self.age(since) or 0) >= seconds
