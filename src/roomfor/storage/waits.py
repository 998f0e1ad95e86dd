"""The history's table of when work waited."""

import sqlite3
from collections.abc import Iterable

from roomfor.core.reporting.past_waits import Wait

# `names` has one name on each line, in lower case, and begins and ends with a line break.
TABLE = """waits (
    name TEXT, job TEXT, job_name TEXT, user TEXT, names TEXT NOT NULL,
    since REAL, at REAL NOT NULL, reason TEXT, reason_at REAL NOT NULL, PRIMARY KEY (name, job, since)
)"""


def save(database: sqlite3.Connection, waits: Iterable[Wait]) -> None:
    database.executemany(
        "INSERT OR REPLACE INTO waits "
        "VALUES (:name, :job, :job_name, :user, :names, :since, :until, :reason, :reason_at)",
        (vars(each) | {"job": each.job or "", "names": _lines(each.names)} for each in waits),
    )


def last_of(database: sqlite3.Connection, who: str) -> list[Wait]:
    """The last wait of each piece of work that has this name or id, or whose job has. The latest comes first."""
    rows = database.execute(
        "SELECT name, job, job_name, user, names, since, max(at), reason, reason_at FROM waits "
        "WHERE instr(names, ?) GROUP BY name, job, user ORDER BY 7 DESC",
        (_lines([who]),),
    )
    return [
        Wait(name, job or None, job_name, user, tuple(names.strip("\n").split("\n")), *rest)
        for name, job, job_name, user, names, *rest in rows
    ]


def _lines(names: Iterable[str]) -> str:
    return "\n".join(["", *names, ""]).lower()
