"""The history's table of machines: how long each lived, what it cost and who held it."""

import sqlite3
from collections.abc import Mapping
from heapq import nlargest

import msgspec

from roomfor.core.reporting.cost import Account
from roomfor.core.reporting.metering import Life

TABLE = """machines (
    key TEXT PRIMARY KEY, name TEXT NOT NULL, type TEXT, usd_per_hour REAL, first REAL NOT NULL,
    last REAL NOT NULL, usd REAL NOT NULL, node_hours REAL NOT NULL, held_by TEXT NOT NULL,
    idle_node_hours REAL NOT NULL
)"""
_JOBS_PER_MACHINE = 20
_ROW_BYTES = 100  # without its text


def book(database: sqlite3.Connection, lives: Mapping[str, Life]) -> None:
    for key, life in lives.items():
        row = database.execute("SELECT * FROM machines WHERE key = ?", (key,)).fetchone()
        whole = _extended(_life(row), life) if row else life
        held_by = msgspec.json.encode(nlargest(_JOBS_PER_MACHINE, whole.held_by.items(), key=lambda pair: pair[1]))
        figures = whole.usd_per_hour, whole.first, whole.last, whole.usd, whole.node_hours
        database.execute(
            "INSERT OR REPLACE INTO machines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (key, whole.name, whole.type, *figures, held_by.decode(), whole.idle_node_hours),
        )


def life_of(database: sqlite3.Connection, name: str) -> Life | None:
    """Of the last machine that had this name."""
    row = database.execute("SELECT * FROM machines WHERE name = ? ORDER BY last DESC LIMIT 1", (name,)).fetchone()
    return _life(row) if row else None


def shrink(database: sqlite3.Connection, most_bytes: float) -> bool:
    """Forgets the oldest tenth, if they take more than that. What they cost stays in the ledger."""
    query = f"SELECT count(*), total(length(key || name || held_by) + {_ROW_BYTES}) FROM machines"
    machines, size = database.execute(query).fetchone()
    if size <= most_bytes:
        return False
    oldest = "SELECT key FROM machines ORDER BY last LIMIT ?"
    database.execute(f"DELETE FROM machines WHERE key IN ({oldest})", (machines // 10 + 1,))
    return True


def _life(row: sqlite3.Row) -> Life:
    _, name, node_type, price, first, last, usd, node_hours, held_by, idle = row
    jobs = dict(msgspec.json.decode(held_by, type=list[tuple[Account, float]]))
    return Life(name, node_type, price, first, last, usd, node_hours, jobs, idle)


def _extended(life: Life, more: Life) -> Life:
    life.name, life.usd_per_hour, life.last = more.name, more.usd_per_hour, max(life.first, more.last)
    life.usd += more.usd
    life.node_hours += more.node_hours
    life.idle_node_hours += more.idle_node_hours
    for job, hours in more.held_by.items():
        life.held_by[job] = life.held_by.get(job, 0) + hours
    return life
