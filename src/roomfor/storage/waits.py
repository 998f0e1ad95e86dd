"""The history's table of when work waited, ran and was interrupted."""

import sqlite3
from collections.abc import Iterable

import msgspec

from roomfor.core.reporting.past_waits import Wait
from roomfor.model.interruptions import Interruption

_MOST_READ = 2000

# `names` has one name on each line, in lower case, and begins and ends with a line break.
# `reason` is a reason's code for a wait, "running" for a run, and a JSON object for an interruption.
TABLE = """waits (
    name TEXT, job TEXT, job_name TEXT, user TEXT, names TEXT NOT NULL,
    since REAL, at REAL NOT NULL, reason TEXT, reason_at REAL NOT NULL, PRIMARY KEY (name, job, since)
)"""


def save(database: sqlite3.Connection, waits: Iterable[Wait]) -> None:
    database.executemany(
        "INSERT OR REPLACE INTO waits "
        "VALUES (:name, :job, :job_name, :user, :names, :since, :until, :reason, :reason_at)",
        (vars(wait) | {"job": wait.job or "", "names": _lines(wait.names), "reason": _reason(wait)} for wait in waits),
    )


def last_of(database: sqlite3.Connection, who: str) -> list[Wait]:
    """Of the work that has this name or id, or whose job has. The latest comes first."""
    rows = database.execute(
        "SELECT name, job, job_name, user, names, since, at, reason, reason_at FROM waits "
        "WHERE instr(names, ?) ORDER BY at DESC LIMIT ?",
        (_lines([who]), _MOST_READ),
    )
    found = []
    for name, job, job_name, user, names, *rest in rows:
        wait = Wait(name, job or None, job_name, user, tuple(names.strip("\n").split("\n")), *rest)
        if wait.reason and wait.reason.startswith("{"):
            wait.interruption = msgspec.json.decode(wait.reason, type=Interruption)
            wait.reason = wait.interruption.kind
        found.append(wait)
    return found


def _reason(wait: Wait) -> str | None:
    return msgspec.json.encode(wait.interruption).decode() if wait.interruption else wait.reason


def _lines(names: Iterable[str]) -> str:
    return "\n".join(["", *names, ""]).lower()
