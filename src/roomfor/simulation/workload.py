"""The workload file, with one row for each batch of equal tasks."""

import re
from collections.abc import Container
from typing import NamedTuple

from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.resources import LEAST_LIKELY_MEMORY, MEMORY, Resources
from roomfor.model.work import check_request
from roomfor.parsing.spans import parse_span
from roomfor.simulation.rows import FIELDS, REQUIRED, Row, Rows
from roomfor.spelling import nearest

MAX_TASKS = 5_000_000
MAX_SECONDS = 4e9  # so that arrivals may be Unix times
_YES_OR_NO = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
_LIKE_AN_AMOUNT = re.compile(r"[-+.]?[0-9]")


class Tasks(NamedTuple):
    arrival: float  # seconds
    duration: float
    resources: Resources
    copies: int
    movable: bool = False
    resumes: str | None = None  # the id of the task that this is the rest of, after a move


class Workload(NamedTuple):
    tasks: list[Tasks]  # in order of arrival, with the first at time 0
    warnings: list[str]


def read(document: Document, offered: Container[str] = ()) -> Workload:
    """`offered` has the custom resources of the node types that the workload will be tried on."""
    rows, batches, total = Rows(document.data.decode()), [], 0
    holds_text: dict[str, bool] = {}  # for each field that is not one of ours
    try:
        for row in rows:
            batches.append(_tasks(_without_text(row, holds_text), offered))
            if (total := total + batches[-1].copies) > MAX_TASKS:
                raise ValueError(f"over the limit of {MAX_TASKS:,} tasks. Replay a part of the workload")
    except ValueError as error:
        raise InputError(f"{document.name}, line {rows.line}: {str(error).rstrip('.')}.") from error
    if not total:
        raise InputError(f"{document.name} holds no tasks. Give each a line with its arrival, duration and resources.")
    batches = sorted((tasks for tasks in batches if tasks.copies), key=lambda tasks: tasks.arrival)
    warnings = [f"{document.name}: {name} holds text, so it is ignored." for name, text in holds_text.items() if text]
    if any(0 < tasks.resources.of(MEMORY) < LEAST_LIKELY_MEMORY for tasks in batches):
        warnings.append(
            f"{document.name}: some tasks ask for under 1 MiB. Memory without a unit, such as Gi, is bytes."
        )
    return Workload([tasks._replace(arrival=tasks.arrival - batches[0].arrival) for tasks in batches], warnings)


def _without_text(row: Row, holds_text: dict[str, bool]) -> Row:
    """A field of remarks is no resource. One that holds amounts on other lines may be, and so is not guessed at."""
    for name, value in row.items():
        if name.lower() not in FIELDS and value is not None:
            if nearest(name, ["movable"], likeness=0.8):
                raise ValueError(f"there is a field {name}. Is it meant to be movable")
            is_text = not _LIKE_AN_AMOUNT.match(str(value))
            if holds_text.setdefault(name, is_text) != is_text:
                raise ValueError(f"{name} holds both text and amounts. If it is no resource, remove it")
    return {name: value for name, value in row.items() if not holds_text.get(name)} if any(holds_text.values()) else row


def _tasks(row: Row, offered: Container[str]) -> Tasks:
    for required in REQUIRED:
        if required not in row:
            near = nearest(required, row)
            raise ValueError(f"{required} is missing" + (f". Is '{near}' meant to be it" if near else ""))
    rest = {name: value for name, value in row.items() if value is not None and name != "name"}
    arrival, duration = (_seconds(name, rest.pop(name, None)) for name in REQUIRED)
    movable = str(rest.pop("movable", "no")).strip().lower()
    if movable not in _YES_OR_NO:
        raise ValueError(f"movable is {movable:.40}, but must be yes or no")
    count = str(rest.pop("count", 1)).removesuffix(".0")
    if not (count.isascii() and count.isdigit()):
        raise ValueError(f"count is {count:.40}, not a whole number")
    nested = Resources.parse(rest.pop("resources", {}))
    if twice := nested.keys() & rest.keys():
        raise ValueError(f"{min(twice)} is given twice")
    columns = Resources.parse(rest)
    for name in columns:
        if name.lower() not in FIELDS and name not in offered:
            raise ValueError(
                f"{name} holds numbers, but no node type has such a resource. "
                "Remove that field, or add the resource to a config"
            )
    if not (resources := nested + columns):
        raise ValueError("the task asks for no resources. Give it CPU, GPU or memory")
    check_request(resources, "the task")
    return Tasks(arrival, duration, resources, int(count), _YES_OR_NO[movable])


def _seconds(name: str, written: object) -> float:
    if written is None:
        raise ValueError(f"{name} is blank. Every line below the header is tasks, so remove totals and units")
    if (seconds := parse_span(str(written))) is None:
        raise ValueError(f"{name} is {written!r:.40}, not a time such as 90, 1.5h or 10min")
    if seconds > MAX_SECONDS:
        raise ValueError(f"{name} is {written}, over a century. Times are in seconds")
    return seconds
