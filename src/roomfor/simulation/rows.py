"""The rows of a workload file, CSV or JSON Lines, each as its named fields."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from roomfor.model.resources import CPU, GPU, MEMORY
from roomfor.spelling import nearest

Row = dict[str, object]

REQUIRED = ("arrival", "duration")
FIELDS = {name.lower(): name for name in (*REQUIRED, "count", "name", "movable", "resources", CPU, GPU, MEMORY)}
_DELIMITERS = ",;\t|"
_LINES_ABOVE_THE_HEADER = 50
_NO_DATA = re.compile(r"\s*($|#|//|```)")  # blank, a comment, or a Markdown fence
_ONE_OBJECT = 'expected one JSON object on each line, such as {"arrival": 0, "duration": 60, "CPU": 1}'
_DECIMAL_COMMA = re.compile(r"(0|[0-9]+(?!,[0-9]{3}(?![0-9]))),([0-9]+\s*[A-Za-z]*)")  # 1,500 may be either
_STARTS_WITH_A_NUMBER = re.compile(r"[0-9]")


class Rows:
    """Raises `ValueError`. `line` is where the reading has got to."""

    def __init__(self, text: str) -> None:
        self._text, self.line = text, 1

    def __iter__(self) -> Iterator[Row]:
        first = next((line for line in self._lines() if not _NO_DATA.match(line)), "")
        return self._json_lines() if first.lstrip().startswith(("{", "[")) else self._table()

    def _lines(self) -> Iterator[str]:
        return io.StringIO(self._text, newline=None)

    def _json_lines(self) -> Iterator[Row]:
        for number, line in enumerate(self._lines(), start=1):
            self.line = number
            if line.lstrip().startswith("["):
                raise ValueError("it is a JSON array, not JSON Lines. Convert it with: jq -c '.[]'")
            if not _NO_DATA.match(line):
                try:
                    fields = json.loads(line, object_pairs_hook=_named)
                except (json.JSONDecodeError, RecursionError) as error:
                    raise ValueError(f"{_ONE_OBJECT} ({getattr(error, 'msg', 'it is nested too deeply')})") from error
                if not isinstance(fields, dict):
                    raise ValueError(_ONE_OBJECT)
                yield fields

    def _table(self) -> Iterator[Row]:
        if not self._text.strip():
            return
        above, delimiter = self._find_header()
        reader = csv.reader(islice(self._lines(), above, None), delimiter=delimiter, skipinitialspace=True)
        try:
            header = [cell.strip() for cell in next(reader)]
            for row in reader:
                self.line, cells = above + reader.line_num, [cell.strip() for cell in row]
                if any(cell.strip("`") for cell in cells):  # neither blank, nor the end of a Markdown fence
                    yield _fields(header, cells)
        except csv.Error as error:
            raise ValueError(error) from error

    def _find_header(self) -> tuple[int, str]:
        """How many lines stand above it, such as a title or Excel's `sep=;`, and its delimiter."""
        headers = []
        for above, line in enumerate(islice(self._lines(), _LINES_ABOVE_THE_HEADER + 1)):
            self.line, delimiter = above + 1, max(_DELIMITERS, key=line.count)
            cells = [cell.strip(' "\t\n') for cell in line.split(delimiter)]
            if named := sum(nearest(name, cells, likeness=0.8) is not None for name in REQUIRED):
                headers.append((named, above, delimiter))
            if named == len(REQUIRED) or sum(bool(_STARTS_WITH_A_NUMBER.match(cell)) for cell in cells) > len(REQUIRED):
                break  # the header, or a task, which must not be skipped as if it were a title
        if not headers:
            raise ValueError("no header with the columns arrival and duration comes before this line")
        return max(headers, key=lambda header: header[0])[1:]


def _fields(header: list[str], cells: list[str]) -> Row:
    if len(cells) < len(header) or any(cells[len(header) :]):
        raise ValueError(f"it has {len(cells)} cells, but the header has {len(header)}")
    pairs = list(zip(header, cells, strict=False))
    if any(cell and not name for name, cell in pairs):
        raise ValueError("a column that holds values has no name in the header")
    return _named([(name, _with_point(cell) or None) for name, cell in pairs if name])


def _with_point(cell: str) -> str:
    return f"{match[1]}.{match[2]}" if "," in cell and (match := _DECIMAL_COMMA.fullmatch(cell)) else cell


def _named(pairs: list[tuple[str, object]]) -> Row:
    names = [FIELDS.get(name.lower(), name) for name, _ in pairs]
    if len(set(names)) < len(names):
        raise ValueError(f"{Counter(names).most_common(1)[0][0]} is given twice")
    return {name: value for name, (_, value) in zip(names, pairs, strict=True)}
