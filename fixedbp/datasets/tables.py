"""CSV, TSV and space-separated tables: which columns are features, and which the target."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from bs4.dammit import UnicodeDammit
from numpy.typing import NDArray

from fixedbp.arith import Floats
from fixedbp.datasets import labels, numerals
from fixedbp.datasets.dataset import Dataset, Part, ReadOptions
from fixedbp.datasets.packed import read_bytes
from fixedbp.datasets.sheet import Sheet
from fixedbp.errors import InputError

_CELLS_AT_A_TIME = 200_000
_ROW_NUMBER_NAMES = ("", "id", "index", "unnamed: 0")
_MISSING = ("", "?", "na", "n/a", "nan", "null", "#n/a")


def load(path: Path, options: ReadOptions) -> Dataset:
    text = UnicodeDammit(read_bytes(path), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError("not a text table, nor any other kind of data that fixedbp reads")
    sheet = Sheet.find(text.encode())
    del text
    cells = _Cells.read(sheet, options.decimal or sheet.decimal_mark())
    features, targets = _choose_columns(cells, options)
    y = None
    if targets:
        y = cells.labels(targets[0]) if len(targets) == 1 else cells.checked(targets)
    names = sheet.header
    return Dataset(
        Part(cells.checked(features), y),
        columns=tuple(names[column] for column in features) if names else (),
        target_columns=tuple(names[column] for column in targets) if names else (),
    )


@dataclass(frozen=True)
class _Cells:
    sheet: Sheet
    numbers: Floats
    """NaN where a cell is not a number."""

    @classmethod
    def read(cls, sheet: Sheet, mark: str) -> "_Cells":
        rows, blocks = (cells for _, cells in sheet.rows()), []
        while block := list(islice(rows, 1 + _CELLS_AT_A_TIME // sheet.width)):
            columns = zip(*block, strict=True)
            blocks.append(np.column_stack([numerals.parse_all(cells, mark) for cells in columns]))
        return cls(sheet, np.concatenate(blocks))

    def checked(self, columns: list[int]) -> Floats:
        numbers = self.numbers[:, columns]
        if not np.isfinite(numbers).all():
            row, position = np.argwhere(~np.isfinite(numbers))[0]
            raise self._refusal(row, columns[position])
        return numbers

    def labels(self, column: int) -> NDArray[Any]:
        """Numbers if nearly all are, since a stray word among them is a mistake; else text."""
        if np.isfinite(self.numbers[:, column]).mean() > 0.95:
            return self.checked([column])[:, 0]
        names = [cells[column].strip() for _, cells in self.sheet.rows()]
        for row, name in enumerate(names):
            if name.lower() in _MISSING or len(name) > 200:
                raise self._refusal(row, column, "a label")
        return np.array(names)

    def _refusal(self, row: int, column: int, wanted: str = "a number") -> InputError:
        line, cells = next(islice(self.sheet.rows(), row, None))
        cell = cells[column].strip()
        problem = f"is {cell[:40]!r}, not {wanted}" if cell else "is empty"
        if wanted == "a number" and numerals.is_number(cell):
            problem += " as the rest of the table writes them"
        elif wanted == "a number" and cell and np.isnan(self.numbers[:, column]).all():
            problem += ": remove this column, or name it with --target-column"
        return InputError(f"{self.sheet.place(line, column)} {problem}")


def _choose_columns(cells: _Cells, options: ReadOptions) -> tuple[list[int], list[int]]:
    header = cells.sheet.header or []
    columns = list(range(cells.sheet.width))
    targets = [c for wanted in options.target_columns for c in _named(wanted, cells.sheet)]
    if not targets and options.model_targets and set(options.model_targets) <= set(header):
        targets = [header.index(name) for name in options.model_targets]

    names = options.model_columns
    if len(set(names)) == len(names) and set(names) & set(header):
        if missing := [name for name in names if name not in header]:
            raise InputError(f"it lacks the model's column {labels.listing(missing)}")
        features = [header.index(name) for name in names]
        return features, targets or [c for c in columns[-1:] if c not in features]

    numbered = header and header[0].lower() in _ROW_NUMBER_NAMES and 0 not in targets
    if numbered and len(columns) != options.inputs:
        columns = columns[1:]
    if not targets:
        targets = columns[len(columns) - _tail_length(cells, len(columns), options.inputs) :]
    if not (features := [column for column in columns if column not in targets]):
        raise InputError("it has no column of features beside the target")
    return features, targets


def _tail_length(cells: _Cells, width: int, inputs: int | None) -> int:
    """How many columns at the end are the target: what a model leaves over, a one-hot tail or 1."""
    if inputs is not None:
        return max(0, width - inputs)
    ones = np.zeros(len(cells.numbers))
    for length in range(1, 0 if cells.sheet.header else width):
        column = cells.numbers[:, -length]
        ones += column
        if not np.isin(column, (0, 1)).all() or (ones > 1).any():
            break
        if length > 1 and (ones == 1).all():
            if not cells.numbers[:, -length - 1].any():
                raise InputError(
                    f"column {width - length} is all zeros, so may or may not be part of the "
                    f"one-hot label: say, as in --target-column {width - length + 1}-{width}"
                )
            return length
    return 1


def _named(wanted: str, sheet: Sheet) -> list[int]:
    """Columns by name, by number from 1, by range as in 5-9, or several of those with commas."""
    header = sheet.header or []
    folded = [name.casefold() for name in header]
    for names, name in ((header, wanted.strip()), (folded, wanted.strip().casefold())):
        if names.count(name) > 1:
            raise InputError(f"several columns are named {wanted!r}: give its number")
        if name in names:
            return [names.index(name)]
    if "," in wanted:
        return [column for part in wanted.split(",") for column in _named(part, sheet)]
    if match := re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", wanted.strip()):
        first, last = int(match[1]), int(match[2] or match[1])
        if 1 <= first <= last <= sheet.width:
            return list(range(first - 1, last))
    known = labels.listing(header, 30) if header else f"numbered 1 to {sheet.width}"
    raise InputError(f"there is no column {wanted!r}; its columns are {known}")
