"""Makes the bill's copy from the history, and a damaged history whole again from what can be read of both."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from roomfor.storage import history_format
from roomfor.storage.history_file import HistoryError, connected, copy_of_bill
from roomfor.storage.history_format import BILL_TABLES, FORMAT_VERSION, TABLES

_LOGS = ("-journal", "-wal", "-shm")  # SQLite would apply an old file's log to the new one


def check(path: Path) -> None:
    with connected(path) as database:
        if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise HistoryError(path, "a part of it is damaged", damaged=True)


def copy_bill(path: Path) -> None:
    with connected(path) as history, _replacing(copy_of_bill(path)) as copy:
        history_format.create(copy, BILL_TABLES)
        for table in map(_name, BILL_TABLES):
            _insert(copy, table, history.execute(f"SELECT * FROM {table}"))


def repair(path: Path) -> Path | None:
    """Gives the damaged file's new name. It is kept, in case more of it can be recovered by hand."""
    version, aside = FORMAT_VERSION, None
    with suppress(HistoryError), connected(path) as database:
        version = history_format.version_of(database) or version
    with _replacing(path) as new:
        history_format.create(new, TABLES[version], version)
        bill = [table for table in TABLES[version] if table in BILL_TABLES]
        _salvage(path, new, [table for table in TABLES[version] if table not in bill])
        sources = [path, copy_of_bill(path)]
        is_whole = any(_salvage(source, new, bill) for source in sources)
        if not is_whole:
            _salvage(max(sources, key=lambda source: _rows_of_cost_in(source, new, bill)), new, bill)
        history_format.migrate(new)
        if not is_whole:
            history_format.set_fact(new, "damaged_at", time.time())
        if path.stat().st_size:
            with suppress(OSError):  # a second name, so that there is a history at every moment
                (name := path.with_name(f"{path.name}.damaged-{time.time():.0f}")).hardlink_to(path)
                aside = name
    return aside


def _rows_of_cost_in(source: Path, new: sqlite3.Connection, tables: Sequence[str]) -> int:
    _salvage(source, new, tables)
    return int(new.execute("SELECT count(*) FROM costs").fetchone()[0])


def _salvage(source: Path, new: sqlite3.Connection, tables: Sequence[str]) -> bool:
    """Fills the tables with what can be read of the source's. False if that was not all."""
    is_whole = True
    for table in map(_name, tables):
        new.execute(f"DELETE FROM {table}")
        if not _copy_rows(source, new, table, "ASC"):
            _copy_rows(source, new, table, "DESC")  # from the other end, as far as the damage
            is_whole = False
    new.commit()
    return is_whole


def _copy_rows(source: Path, new: sqlite3.Connection, table: str, direction: str) -> bool:
    (definition,) = new.execute("SELECT sql FROM sqlite_master WHERE name = ?", (table,)).fetchone()
    primary_key = [
        name for (name,) in new.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [table])
    ]
    order = ", ".join(f"{name} {direction}" for name in (primary_key if "WITHOUT ROWID" in definition else ["rowid"]))
    if not (source.exists() and source.stat().st_size):
        return False
    try:
        with connected(source) as database:
            _insert(new, table, database.execute(f"SELECT * FROM {table} ORDER BY {order}"))
    except HistoryError as error:
        if not error.damaged:  # such as a full disk, after which all must be as it was
            raise
        return False
    return True


def _insert(database: sqlite3.Connection, table: str, rows: sqlite3.Cursor) -> None:
    database.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows)


def _name(definition: str) -> str:
    return definition.partition(" ")[0]


@contextmanager
def _replacing(path: Path) -> Iterator[sqlite3.Connection]:
    """A new database, which takes the file's place only once it is whole."""
    path = path.resolve()
    draft = path.with_name(f"{path.name}.new")

    def remove(file: Path, suffixes: Sequence[str]) -> None:
        for suffix in suffixes:
            Path(f"{file}{suffix}").unlink(missing_ok=True)

    try:
        remove(draft, ("", *_LOGS))
        draft.touch(0o600)
        with closing(sqlite3.connect(draft)) as database, database:
            yield database
        remove(path, _LOGS)
        draft.replace(path)
    except (OSError, sqlite3.Error) as error:
        damaged = getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT")
        raise HistoryError(path, error, damaged=damaged) from error
    finally:
        with suppress(OSError):
            remove(draft, ("", *_LOGS))
