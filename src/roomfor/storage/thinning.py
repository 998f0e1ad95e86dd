"""Makes a history smaller without making it shorter: the older its snapshots, the fewer are kept.

A snapshot that stays stands for those after it that went, so their time still counts as observed.
"""

import math
import sqlite3
from bisect import bisect_right
from heapq import nsmallest
from itertools import accumulate, pairwise

from roomfor.storage.history_format import moments

_WHOLE_SECONDS = 3600  # of the latest recording, which keeps every snapshot
_WIDEST_STEP_SECONDS = 1800
_SHARE_AT_ONCE = 1 / 20
_WORTH_OF_A_REASON = 8  # a snapshot that explains a wait stays until others are so many times as far apart


def thin(database: sqlite3.Connection) -> bool:
    """Drops those that are missed least, so that the step grows as the root of the age. False if none may go."""
    kept = moments(database)
    # In recorded time, so that neither an outage nor a wrong clock makes anything old.
    clock = list(accumulate(0 if later.after_gap else later.at - earlier.at for earlier, later in pairwise(kept)))
    times = [moment.at for moment in kept]
    explaining = {bisect_right(times, at) - 1 for (at,) in database.execute("SELECT reason_at FROM waits")}
    losses = {}
    for place in range(1, len(kept) - 1):
        before, moment, after = kept[place - 1 : place + 2]
        step, age = after.at - before.at, clock[-1] - clock[place - 1]
        if not (moment.after_gap or after.after_gap) and step <= _WIDEST_STEP_SECONDS and age > _WHOLE_SECONDS:
            losses[place] = step / math.sqrt(age) * (_WORTH_OF_A_REASON if place in explaining else 1)
    dropped: set[int] = set()
    for place in nsmallest(math.ceil(len(kept) * _SHARE_AT_ONCE), losses, key=losses.__getitem__):
        if dropped.isdisjoint((place - 1, place + 1)):  # its loss was worked out with both of them there
            dropped.add(place)
            for table in ("snapshots", "thinned"):
                database.execute(f"DELETE FROM {table} WHERE at = ?", (kept[place].at,))
            database.execute("INSERT OR REPLACE INTO thinned VALUES (?, ?)", (kept[place - 1].at, kept[place].until))
    return bool(dropped)
