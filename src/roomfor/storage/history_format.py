"""The history's tables, and how a file of an earlier format gets them.

Format 1 had snapshots, points and decisions as sentences. Format 2 has decisions as data, cost and waits.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

import msgspec

from roomfor.core.reporting.metering import Meter
from roomfor.core.reporting.past_waits import Waits
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.masked import masked
from roomfor.model.snapshot import Snapshot
from roomfor.sources import snapshot_file
from roomfor.storage import ledger, waits

FORMAT_VERSION = 2
APPLICATION_ID = 0x526F6F6D  # "Room": another program's database is never written to
LONGEST_GAP_SECONDS = 600  # a snapshot older than this does not stand for the time asked about
SNAPSHOT_SECONDS = 30  # between two snapshots, while nothing changes

_SINCE_FORMAT_1 = (
    "TABLE snapshots (at REAL PRIMARY KEY, compressed BLOB NOT NULL)",
    """TABLE points (
        series TEXT NOT NULL, at REAL NOT NULL, value REAL NOT NULL, PRIMARY KEY (series, at)
    ) WITHOUT ROWID""",
    "INDEX points_by_time ON points (at)",
)
# `data` is a Decision as JSON. Those of format 1 have only their `sentence`.
_DECISIONS = "TABLE decisions (at REAL NOT NULL, kind TEXT NOT NULL, data TEXT, sentence TEXT, UNIQUE (at, data))"
_SNAPSHOTS_PER_BOOKING = 100


def pack(snapshot: Snapshot) -> bytes:
    return zlib.compress(msgspec.json.encode(snapshot_file.to_plain(snapshot)), 3)


def unpack(compressed: bytes) -> Snapshot:
    """Earlier releases stored outside text as it came."""
    return masked(snapshot_file.read(Document("A snapshot in the history", zlib.decompress(compressed))))


def create(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA auto_vacuum = FULL")
    database.execute("PRAGMA journal_mode = WAL")
    with database:
        database.execute("BEGIN IMMEDIATE")
        if version_of(database) == 0:  # or another connection was quicker
            for part in (*_SINCE_FORMAT_1, _DECISIONS, *(f"TABLE {each}" for each in (*ledger.TABLES, waits.TABLE))):
                database.execute(f"CREATE {part}")
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def migrate(database: sqlite3.Connection) -> None:
    """From format 1, in one transaction. Its cost and waits are worked out from its snapshots."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        if version_of(database) == 1:
            database.execute("ALTER TABLE decisions RENAME TO sentences")
            database.execute(f"CREATE {_DECISIONS}")
            database.execute("INSERT INTO decisions SELECT at, kind, NULL, message FROM sentences")
            database.execute("DROP TABLE sentences")
            _derive(database, "TABLE")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def view_as_current(database: sqlite3.Connection) -> None:
    """For a reader of format 1. The file stays as it is, since the release that wrote it may still be running."""
    database.execute(
        "CREATE TEMP VIEW decisions AS SELECT rowid, at, kind, NULL AS data, message AS sentence FROM main.decisions"
    )


def derive_for_reader(database: sqlite3.Connection, only_about: str | None) -> None:
    """As `view_as_current`, for the tables that take long. `only_about` skips snapshots without that text."""
    with database:
        _derive(database, "TEMP TABLE", only_about)


def version_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def recording(database: sqlite3.Connection) -> Iterator[tuple[float, bool, bytes]]:
    """Each packed snapshot, oldest first, with its time and whether unobserved time comes before it."""
    times = [at for (at,) in database.execute("SELECT at FROM snapshots ORDER BY at")]
    usual = median([later - earlier for earlier, later in pairwise(times)] or [0])
    longest = min(3 * max(usual, SNAPSHOT_SECONDS), LONGEST_GAP_SECONDS)
    for before, at in pairwise([float("-inf"), *times]):
        if row := database.execute("SELECT compressed FROM snapshots WHERE at = ?", (at,)).fetchone():
            yield at, at - before > longest, row[0]


def _derive(database: sqlite3.Connection, kind: str, only_about: str | None = None) -> None:
    for table in (*ledger.TABLES, waits.TABLE):
        database.execute(f"CREATE {kind} {table}")
    meter, waiting = Meter(), Waits()
    wanted = msgspec.json.encode((only_about or "").lower()).decode()[1:-1]
    after_damage = False
    for number, (at, after_gap, packed) in enumerate(recording(database)):
        try:
            is_wanted = not wanted or wanted in zlib.decompress(packed).decode().lower()
            snapshot = unpack(packed) if is_wanted else Snapshot()
        except (InputError, zlib.error):  # its time counts as unobserved, and the rest is still of use
            after_damage = True
            continue
        meter.observe(snapshot, at, after_gap=after_gap or after_damage)
        after_damage = False
        waiting.observe(snapshot, (), at)
        if number % _SNAPSHOTS_PER_BOOKING == 0:
            ledger.book(database, meter.periods, meter.lives)
            ledger.age(database, at, ledger.DAYS_KEPT)
            meter.clear()
    ledger.book(database, meter.periods, meter.lives)
    waits.save(database, waiting.take())
