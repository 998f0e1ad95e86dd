"""What a user probably meant by a name that is not known."""

import difflib
from collections.abc import Iterable


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """Letter case is ignored. Swapped letters always count, since in a short name they leave little likeness."""
    by_lowercase = {name.lower(): name for name in sorted(known)}
    letters = sorted(word.lower())
    close = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=likeness)
    found = close or [name for name in by_lowercase if sorted(name) == letters]
    return by_lowercase[found[0]] if found else None


def did_you_mean(name: str | None) -> str:
    """A sentence to append to a message, or nothing."""
    return f" Did you mean '{name}'?" if name else ""


def near_spelling(word: str, known: Iterable[str]) -> str:
    return did_you_mean(nearest(word, known))


def mentions(text: str, *names: str | None) -> bool:
    """Whether every word of the text is part of one of the names, in any letter case."""
    all_names = "\n".join(filter(None, names)).lower()
    return all(word in all_names for word in text.lower().split())
