"""Seeded schedules of kills, full disks, clock jumps and damaged pages. The bill never loses what was committed.

Each run of the writer is a process of its own, which dies at a chosen statement or meets a limit on its files' size.
"""

import os
import random
import resource
import signal
import sqlite3
from itertools import count

import pytest

from roomfor.core.reporting.metering import DAY, Meter
from roomfor.model.snapshot import Snapshot
from roomfor.storage.history import History
from roomfor.storage.history_file import HistoryError, copy_of_bill
from roomfor.storage.history_writer import HistoryWriter
from roomfor.views.cost import cost_answer
from tests.support import snapshot

START, PAGE, STEP = 1_800_000_000, 4096, 1800
# A step costs $100, of which the job `dear` pays half.
HELD = ", ".join(f"{{name: t, node: w, job: {'long-name-' * 9}{n}, resources: {{CPU: 1}}}}" for n in range(10))
CLUSTER = snapshot(
    f"nodes: [{{name: w, resources: {{CPU: 20}}, available: {{}}, price: 200}}]\n"
    f"holders: [{{name: t, node: w, job: dear, resources: {{CPU: 10}}}}, {HELD}]"
)


def die_at_statement(last):
    connect, statements = sqlite3.connect, count()

    def counting(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA cache_size = 1")  # so that half a transaction reaches the file
        database.set_trace_callback(lambda _: next(statements) == last and os.kill(os.getpid(), signal.SIGKILL))
        return database

    sqlite3.connect = counting


def write(path, chance, at, fault, report):
    """Tells `report` before each attempt to book, and how many steps it held once it is committed."""
    writer, meter, held = HistoryWriter(path, days=1, mebibytes=1), Meter(), 0
    if fault == "kill":
        die_at_statement(chance.randrange(900))
    meter.observe(CLUSTER, at)
    for step in range(6):
        is_full = fault == "full" and 1 <= step < 5
        room = chance.randrange(path.stat().st_size + PAGE) if is_full else resource.RLIM_INFINITY
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        meter.observe(CLUSTER, at := at + STEP)
        held += 1
        try:
            os.write(report, b"?")
            writer.book(meter.periods, meter.lives)
            os.write(report, b"+" * held)
            meter.clear()
            held = 0
            writer.record(at, Snapshot(source=chance.randbytes(30_000).hex()), {"waiting": 1})
        except HistoryError as error:
            assert is_full, error
            meter.coarsen(2)
    assert not held


def run(path, seed, at, fault):
    """How many steps were committed, and whether one more may have been."""
    reading, report = os.pipe()
    if (child := os.fork()) == 0:
        try:
            write(path, random.Random(seed), at, fault, report)
            os._exit(0)
        except BaseException as error:
            os.write(report, repr(error).encode())
            os._exit(1)
    os.close(report)
    with os.fdopen(reading) as pipe:
        told = pipe.read()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGKILL), told
    return told.count("+"), told.endswith("?")


def damage(path, chance):
    with path.open("r+b") as file:
        file.seek(chance.randrange(path.stat().st_size // PAGE if chance.random() < 0.5 else 16) * PAGE)
        file.write(chance.choice([b"\xff" * PAGE, bytes(PAGE), chance.randbytes(PAGE)]))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("seed", range(int(os.environ.get("ROOMFOR_TEST_SCHEDULES", "8"))))
def test_the_bill_keeps_all_that_was_committed(tmp_path, seed):
    chance, path, now = random.Random(seed), tmp_path / "history.sqlite", START
    steps, _ = run(path, seed, now, None)
    may_be_damaged_again = True
    for _ in range(8):
        fault = chance.choice(["kill", "kill", "full", "clock", "page", "page of the copy", "emptied"])
        now += 6 * STEP
        in_doubt = False
        if fault in ("kill", "full", "clock"):
            wrong = chance.choice([-500, -1, 9, 500]) * DAY if fault == "clock" else 0
            committed, in_doubt = run(path, chance.random(), now + wrong, fault)
            steps += committed
            # Two copies outlast one fault at a time. A writer that runs to its end has made both whole again.
            may_be_damaged_again = fault != "kill"
        elif may_be_damaged_again:
            may_be_damaged_again = False
            if fault == "emptied":
                path.write_bytes(b"")
            else:
                damage(path if fault == "page" else copy_of_bill(path), chance)
        cost = cost_answer(History(path).bill("job", None, now), "job")
        assert round(cost.usd, 4) in (100 * steps, 100 * (steps + in_doubt)), fault
        assert (cost.rows[0].name, cost.rows[0].usd) == ("dear", pytest.approx(cost.usd / 2))
        steps = round(cost.usd / 100)
