"""The history's tables, and how a file of an earlier format gets them.

Format 1 had snapshots, points and decisions as sentences. Format 2 added decisions as data, cost and waits.
Format 3 adds totals by the quarter hour, observed spans, thinned snapshots and facts about the file, and has no
write-ahead log.
"""

import math
import sqlite3
import zlib
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

import msgspec

from roomfor.core.reporting.metering import Meter
from roomfor.core.reporting.past_waits import Waits
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.masking import mask
from roomfor.model.masked import masked
from roomfor.model.snapshot import Snapshot
from roomfor.sources import snapshot_file
from roomfor.storage import ledger, ledger_aging, lives, waits

FORMAT_VERSION = 3
APPLICATION_ID = 0x526F6F6D  # "Room": another program's database is never written to
LONGEST_GAP_SECONDS = 600  # a snapshot older than this does not stand for the time asked about
SNAPSHOT_SECONDS = 30  # between two snapshots, while nothing changes

_SNAPSHOTS = "snapshots (at REAL PRIMARY KEY, compressed BLOB NOT NULL)"
# The snapshot `at` also stands for those after it, up to `until`, which were dropped to save space.
_THINNED = "thinned (at REAL PRIMARY KEY, until REAL NOT NULL) WITHOUT ROWID"
_POINTS = "points (series TEXT NOT NULL, at REAL NOT NULL, value REAL NOT NULL, PRIMARY KEY (series, at)) WITHOUT ROWID"
_SENTENCES = "decisions (at REAL NOT NULL, kind TEXT NOT NULL, message TEXT NOT NULL, UNIQUE (at, message))"
# `data` is a Decision as JSON. Those of format 1 have only their `sentence`.
_DECISIONS = "decisions (at REAL NOT NULL, kind TEXT NOT NULL, data TEXT, sentence TEXT, UNIQUE (at, data))"
_FACTS = "facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID"

BILL_TABLES = (ledger.PERIODS, ledger.COSTS, ledger.TOTALS, ledger.SPANS, _FACTS)
TABLES = {
    1: (_SNAPSHOTS, _POINTS, _SENTENCES),
    2: (_SNAPSHOTS, _POINTS, _DECISIONS, waits.TABLE, lives.TABLE, ledger.PERIODS, ledger.COSTS),
    3: (_SNAPSHOTS, _THINNED, _POINTS, _DECISIONS, waits.TABLE, lives.TABLE, *BILL_TABLES),
}
_SNAPSHOTS_PER_BOOKING = 100


def pack(snapshot: Snapshot) -> bytes:
    return zlib.compress(msgspec.json.encode(snapshot_file.to_plain(snapshot)), 3)


def unpack(compressed: bytes) -> Snapshot:
    """Formats 1 and 2 stored outside text as it came, secrets and all."""
    return masked(snapshot_file.read(Document("A snapshot in the history", zlib.decompress(compressed))))


def version_of(database: sqlite3.Connection) -> int:
    """Zero for a file that is still empty."""
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def fact(database: sqlite3.Connection, name: str) -> Any:
    row = database.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return row[0] if row else None


def set_fact(database: sqlite3.Connection, name: str, value: str | float) -> None:
    database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, value))


def create(database: sqlite3.Connection, tables: tuple[str, ...], version: int = FORMAT_VERSION) -> None:
    database.execute("PRAGMA auto_vacuum = FULL")
    with database:
        database.execute("BEGIN IMMEDIATE")
        for table in tables:
            database.execute(f"CREATE TABLE {table}")
        if _POINTS in tables:
            database.execute("CREATE INDEX points_by_time ON points (at)")
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {version}")


def migrate(database: sqlite3.Connection) -> None:
    """To the present format, in one transaction."""
    # A write-ahead log needs memory that all users of the file share, which machines that mount it over NFS do not.
    database.execute("PRAGMA journal_mode = DELETE")
    version = version_of(database)
    if version == 0:
        create(database, TABLES[FORMAT_VERSION])
    elif version < FORMAT_VERSION:
        with database:
            database.execute("BEGIN IMMEDIATE")
            if version == 1:
                database.execute("ALTER TABLE decisions RENAME TO sentences")
            for table in TABLES[FORMAT_VERSION]:
                database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            if version == 1:
                database.execute("INSERT INTO decisions SELECT at, kind, NULL, message FROM sentences")
                database.execute("DROP TABLE sentences")
                _derive_cost_and_waits(database)
            else:
                ledger.derive_totals(database)
            _mask_stored_text(database)
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


class Moment(NamedTuple):
    at: float
    until: float  # the time of the last snapshot that it stands for
    after_gap: bool  # unobserved time comes before it


def moments(database: sqlite3.Connection) -> list[Moment]:
    """One for each snapshot, oldest first."""
    query = "SELECT at, coalesce(until, at) FROM snapshots LEFT JOIN thinned USING (at) ORDER BY at"
    times = database.execute(query).fetchall()
    gaps = [at - before for (_, before), (at, _) in pairwise(times)]
    longest = min(3 * max(median(gaps or [0]), SNAPSHOT_SECONDS), LONGEST_GAP_SECONDS)
    return [Moment(at, until, gap > longest) for (at, until), gap in zip(times, [math.inf, *gaps], strict=False)]


def recording(database: sqlite3.Connection) -> Iterator[tuple[float, bool, Snapshot]]:
    """Each snapshot, oldest first, with its time and whether unobserved time comes before it."""
    after_damage = False
    for at, _, after_gap in moments(database):
        # One at a time, since a query that stayed open would keep the server from writing.
        for (packed,) in database.execute("SELECT compressed FROM snapshots WHERE at = ?", (at,)).fetchall():
            try:
                snapshot = unpack(packed)
            except (InputError, zlib.error):  # its time counts as unobserved, and the rest is still of use
                after_damage = True
            else:
                yield at, after_gap or after_damage, snapshot
                after_damage = False


def _derive_cost_and_waits(database: sqlite3.Connection) -> None:
    meter, waiting = Meter(), Waits()
    for number, (at, after_gap, snapshot) in enumerate(recording(database)):
        meter.observe(snapshot, at, after_gap=after_gap)
        waiting.observe(snapshot, (), at)
        if number % _SNAPSHOTS_PER_BOOKING == 0:
            ledger.book(database, meter.periods)
            ledger_aging.age(database, ledger_aging.DAYS_KEPT)
            meter.periods.clear()
    ledger.book(database, meter.periods)
    lives.book(database, meter.lives)
    waits.save(database, waiting.take())


def _mask_stored_text(database: sqlite3.Connection) -> None:
    """Providers' errors and jobs' names. Snapshots are too many to rewrite, and are masked as they are read."""

    def masked_json(plain: Any) -> Any:
        if isinstance(plain, dict):
            return {key: masked_json(value) for key, value in plain.items()}
        if isinstance(plain, list):
            return [masked_json(value) for value in plain]
        return mask(plain) if isinstance(plain, str) else plain

    database.create_function("mask", 1, lambda text: text and mask(text))
    database.create_function(
        "mask_json", 1, lambda text: text and msgspec.json.encode(masked_json(msgspec.json.decode(text))).decode()
    )
    database.execute("UPDATE OR REPLACE decisions SET data = mask_json(data), sentence = mask(sentence)")
    database.execute("UPDATE machines SET held_by = mask_json(held_by)")
    database.execute("UPDATE waits SET job_name = mask(job_name), names = mask(names)")
    database.execute("UPDATE OR IGNORE costs SET name = mask(name) WHERE grouping = 'job' AND name != mask(name)")
