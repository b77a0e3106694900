"""Find the table in a text file: its separator, its header and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from fixedbp.datasets.numerals import MISSING, is_number, parse, possible_marks
from fixedbp.errors import InputError

_SEPARATORS = "\t;,| "
_PROBED_ROWS = 60
_UNIT = re.compile(r".{0,3}|[(\[].*[)\]]|\w{1,3}/\w{1,3}")

Row = tuple[int, list[str]]
"""A line number and its cells."""


@dataclass(frozen=True)
class Sheet:
    content: bytes
    """UTF-8. Bytes, because a StringIO would take four times the memory."""
    separator: str
    width: int
    header: list[str] | None
    first_line: int

    @classmethod
    def find(cls, content: bytes) -> "Sheet":
        probes = {mark: list(islice(_rows(content, mark), _PROBED_ROWS)) for mark in _SEPARATORS}
        separator = max(probes, key=lambda mark: _likeness(probes[mark]))
        rows = probes[separator]
        width = _usual_width(rows)
        body = [cells for _, cells in rows if len(cells) == width][-_PROBED_ROWS // 2 :]
        body = body[1:] or body
        numeric = [c for c in range(width) if 2 * sum(is_number(r[c]) for r in body) >= len(body)]
        start = next((n for n, (_, cells) in enumerate(rows) if _is_data(cells, numeric)), None)
        if start is None:
            raise InputError("there is no table of numbers in it")
        if start + 1 < len(rows) and _is_header_of_numbers(rows[start][1], rows[start + 1 :]):
            start += 1
        else:
            # A first row with a gap or a typing error is data still, and must get its message.
            body = [cells for _, cells in rows[start:] if len(cells) == width] or body
            while start and _resembles(rows[start - 1][1], body, numeric):
                start -= 1
        header = _header([cells for _, cells in rows[:start]], width)
        return cls(content, separator, len(header) if header else width, header, rows[start][0])

    def rows(self) -> Iterator[Row]:
        """The data rows, each exactly `width` cells long."""
        for line, cells in _rows(self.content, self.separator):
            if line < self.first_line or cells == self.header:
                continue
            if len(cells) > self.width:
                raise InputError(
                    f"line {line} has {len(cells)} cells, but the table has {self.width}"
                )
            yield line, cells + [""] * (self.width - len(cells))

    def place(self, line: int, column: int) -> str:
        name = f" ({self.header[column]})" if self.header and self.header[column] else ""
        return f"line {line}, column {column + 1}{name}"

    def decimal_mark(self) -> str:
        """The mark that the first telling cell uses."""
        doubt = None
        for line, cells in self.rows():
            joined = "".join(cells)
            if "." not in joined and "," not in joined:
                continue
            for column, cell in enumerate(cells):
                marks = possible_marks(cell) if "." in cell or "," in cell else []
                if len(marks) == 1:
                    return marks[0]
                # Only tables with semicolons come from places where 1.234 is a thousand and more.
                if marks and "," not in cell and self.separator != ";":
                    return "."
                if marks and not doubt:
                    doubt = f"{self.place(line, column)} is {cell.strip()}"
        if doubt:
            raise InputError(
                f"{doubt}, which may be a decimal or thousands: say which with --decimal . or "
                "--decimal ,"
            )
        return "."


def _rows(content: bytes, separator: str) -> Iterator[Row]:
    """Rows that are not empty, without empty cells at their ends."""
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")
    spaced = (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines
    reader = csv.reader(spaced, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from error


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _likeness(rows: list[Row]) -> tuple[float, int]:
    """How like a table the rows are: the share of cells that are numbers, then the width."""
    cells = [cell for _, row in rows for cell in row[:50]]
    return sum(map(is_number, cells)) / max(1, len(cells)), _usual_width(rows)


def _is_data(cells: list[str], numeric: list[int]) -> bool:
    numbers = sum(column < len(cells) and is_number(cells[column]) for column in numeric)
    filled = [cell for cell in cells if cell.strip()]
    return numbers > 0 and (2 * numbers > len(numeric) or all(map(is_number, filled)))


def _is_header_of_numbers(cells: list[str], below: list[Row]) -> bool:
    """Such as wavelengths and a name, or pandas' 0, 1, 2, 3."""
    numbers = [parse(cell, ".") for cell in cells if is_number(cell)]
    names = [
        (column, cell) for column, cell in enumerate(cells) if cell.strip() and not is_number(cell)
    ]
    if not names:
        return len(numbers) >= 4 and numbers == list(range(len(numbers)))

    def heads(column: int, name: str) -> bool:
        others = [row[column] for _, row in below if column < len(row)]
        repeats = 2 * len(set(others)) <= len(others)
        return name[0].isalpha() and name not in others and (repeats or all(map(is_number, others)))

    is_rising = len(numbers) >= 2 and all(a < b for a, b in pairwise(numbers))
    return (
        is_rising
        and names[-1][0] in (0, len(cells) - 1)
        and all(heads(*name) and name[1].lower() not in MISSING for name in names)
    )


def _resembles(cells: list[str], body: list[list[str]], numeric: list[int]) -> bool:
    """Whether a row of full width has any cell that is like those below it."""
    return len(cells) == len(body[0]) and any(
        is_number(cell) if column in numeric else cell in (row[column] for row in body)
        for column, cell in enumerate(cells)
    )


def _header(above: list[list[str]], width: int) -> list[str] | None:
    """The last row that names every column, unless that only gives their units."""
    above = [
        cells[1:] if cells[0] in ("#", "%") else [cells[0].lstrip("#%"), *cells[1:]]
        for cells in above
    ]
    named = [
        [cell.strip() for cell in cells]
        for cells in above
        if len(cells) >= width and all(cells[1:])
    ]
    if len(named) > 1 and all(map(_UNIT.fullmatch, named[-1])) and len(named[-2]) == len(named[-1]):
        return named[-2]
    return named[-1] if named else None
