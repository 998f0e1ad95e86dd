"""The workload file: CSV or JSON Lines, with one line for each batch of equal tasks."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from roomfor.documents import Document, near_spelling
from roomfor.errors import InputError
from roomfor.model.resources import CPU, GPU, MEMORY, Resources
from roomfor.sources.snapshot_file import check_request

MAX_TASKS = 5_000_000
MAX_SECONDS = 4e9  # so that arrivals may be Unix times

_FIELDS = {name.lower(): name for name in ("arrival", "duration", "count", "name", "resources", CPU, GPU, MEMORY)}
_SPAN = re.compile(r"([0-9.]+(?:e[+-]?[0-9]+)?)\s*(s|m|min|h|d|)", re.IGNORECASE)
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class Tasks(NamedTuple):
    arrival: float  # seconds
    duration: float
    resources: Resources
    copies: int


def read(document: Document) -> list[Tasks]:
    """In order of arrival, with the first at time 0."""
    workload, total = [], 0
    text = document.data.decode()
    lines = _json_lines if text.lstrip().startswith(("{", "[")) else _csv_lines
    place = [1]
    try:
        for fields in lines(text, place):
            workload.append(_tasks(fields))
            if (total := total + workload[-1].copies) > MAX_TASKS:
                raise ValueError(f"over the limit of {MAX_TASKS:,} tasks. Replay a part of the workload")
    except (ValueError, csv.Error) as error:
        raise InputError(f"{document.name}, line {place[0]}: {str(error).rstrip('.')}.") from error
    if not total:
        raise InputError(f"{document.name} holds no tasks. Give each a line with its arrival, duration and resources.")
    workload = sorted((tasks for tasks in workload if tasks.copies), key=lambda tasks: tasks.arrival)
    return [tasks._replace(arrival=tasks.arrival - workload[0].arrival) for tasks in workload]


def _json_lines(text: str, place: list[int]) -> Iterator[Mapping[str, object]]:
    for place[0], line in enumerate(io.StringIO(text, newline=None), start=1):
        if line.strip():
            try:
                fields = json.loads(line, object_pairs_hook=_named)
            except (json.JSONDecodeError, RecursionError):
                fields = None
            if not isinstance(fields, dict):
                raise ValueError(
                    'expected one JSON object on each line, such as {"arrival": 0, "duration": 60, "CPU": 1}'
                )
            yield fields


def _csv_lines(text: str, place: list[int]) -> Iterator[Mapping[str, object]]:
    first = next(iter(text.lstrip().splitlines()), "")
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=max(",;\t", key=first.count), skipinitialspace=True)
    header = None
    for row in rows:
        place[0], cells = rows.line_num, [cell.strip() for cell in row]
        if not any(cells):
            continue
        if header is None:
            header = cells
            continue
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise ValueError(f"it has {len(cells)} cells, but the header has {len(header)}")
        if any(cell and not name for name, cell in zip(header, cells, strict=False)):
            raise ValueError("a column that holds values has no name in the header")
        yield _named([(name, cell or None) for name, cell in zip(header, cells, strict=False) if name])


def _named(pairs: list[tuple[str, object]]) -> dict[str, object]:
    names = [_FIELDS.get(name.lower(), name) for name, _ in pairs]
    if len(set(names)) < len(names):
        raise ValueError(f"{Counter(names).most_common(1)[0][0]} is given twice")
    return {name: value for name, (_, value) in zip(names, pairs, strict=True)}


def _tasks(fields: Mapping[str, object]) -> Tasks:
    for required in ("arrival", "duration"):
        if required not in fields:
            near = next((name for name in fields if near_spelling(name, [required])), None)
            raise ValueError(f"{required} is missing" + (f". Is '{near}' meant to be it" if near else ""))
    rest = {name: value for name, value in fields.items() if value is not None and name != "name"}
    arrival, duration = (_seconds(name, rest.pop(name, "")) for name in ("arrival", "duration"))
    count = str(rest.pop("count", 1)).removesuffix(".0")
    if not (count.isascii() and count.isdigit()):
        raise ValueError(f"count is {count:.40}, not a whole number")
    nested = Resources.parse(rest.pop("resources", {}))
    if twice := nested.keys() & rest.keys():
        raise ValueError(f"{min(twice)} is given twice")
    try:
        resources = nested + Resources.parse(rest)
    except ValueError as error:
        raise ValueError(f"{error}. Every field but arrival, duration, count and name is a resource") from error
    if not resources:
        raise ValueError("the task asks for no resources. Give it CPU, GPU or memory")
    check_request(resources, "the task")
    return Tasks(arrival, duration, resources, int(count))


def _seconds(name: str, written: object) -> float:
    span = _SPAN.fullmatch(str(written).strip())
    if span is None or span[1].count(".") > 1 or span[1] == ".":
        raise ValueError(f"{name} is {written!r:.40}, not a time such as 90, 1.5h or 10min")
    if (seconds := float(span[1]) * _SECONDS[span[2].lower()]) > MAX_SECONDS:
        raise ValueError(f"{name} is {written}, over a century. Times are in seconds")
    return seconds
