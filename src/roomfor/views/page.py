"""Text for a terminal, built line by line. Everything that goes in is made printable."""

from collections.abc import Iterable, Sequence

import click

from roomfor.views.words import printable

_BAR_WIDTH = 24


class Page:
    """Styles are ANSI codes, which `click.echo` drops when the output is not a terminal."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def line(self, text: str = "", indent: int = 0, *, colour: str | None = None, bold: bool = False) -> None:
        text = " " * indent + printable(text)
        self._lines.append(click.style(text, fg=colour, bold=bold) if colour or bold else text)

    def heading(self, text: str, colour: str | None = None) -> None:
        if self._lines:
            self.line()
        self.line(text, colour=colour, bold=True)

    def table(
        self, rows: Iterable[Sequence[str]], *, header: Sequence[str] = (), right: Sequence[int] = (), indent: int = 1
    ) -> None:
        """`right` lists the columns that hold numbers."""
        cells = [[printable(cell) for cell in row] for row in (*([header] if header else []), *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for index, row in enumerate(cells):
            padded = (cell.rjust(widths[n]) if n in right else cell.ljust(widths[n]) for n, cell in enumerate(row))
            self.line("  ".join(padded).rstrip(), indent, bold=bool(header) and index == 0)

    def bars(self, counts: Sequence[tuple[str, int]], indent: int = 1) -> None:
        most = max((count for _, count in counts), default=0) or 1
        rows = [
            (label, f"{count:,} {'node ' if count == 1 else 'nodes'}", "#" * -(-count * _BAR_WIDTH // most))
            for label, count in counts
        ]
        self.table(rows, right=(0, 1), indent=indent)

    def warnings(self, warnings: Sequence[str]) -> None:
        if warnings:
            self.heading("Warnings:", "yellow")
        for warning in warnings:
            self.line(warning, 1)

    def __str__(self) -> str:
        return "\n".join(self._lines)
