"""What each column of a log is for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fixedbp.datasets import labels
from fixedbp.datasets.options import ReadOptions
from fixedbp.datasets.tables import choosing, counters, matching, names, numerals
from fixedbp.datasets.tables.cells import Cells
from fixedbp.datasets.tables.roles import Stated
from fixedbp.errors import InputError
from fixedbp.frontends.columns import Columns

RISES, MARKS = "a clock or a counter", "which recording it is"
CONSTANT = "constant within each window"

_SHORTEST_LABEL, _SHORTEST_RECORDING = 4, 32
_MOST_BRIEF_LABELS = 10
_DRIFT = 0.9
"""The rank correlation with time."""


@dataclass(frozen=True, eq=False)
class Survey:
    """What one log shows of its columns."""

    cells: Cells
    stated: Stated
    label: int | None
    reasons: dict[int, str]
    """Why some of the columns are no channels here."""
    targets: list[int]
    """A regression's."""

    @classmethod
    def of(cls, cells: Cells, options: ReadOptions, *, needs_label: bool) -> Self:
        stated, reasons, live = Stated.of(cells, options), {}, []
        is_regression = options.task == "regression"
        label = None if is_regression else _label(cells, stated, options, needs_label)
        targets = _targets(cells, stated, options.columns) if is_regression else []
        starts = cells.follows("empty", "header")
        for column in stated.group if label is None else [label, *stated.group]:
            starts |= cells.changes(column)
        for column in (n for n in stated.free if n not in (label, *targets, *stated.kept)):
            if reason := _no_channel(cells, column, np.cumsum(starts)):
                reasons[column] = reason
                starts |= reason == MARKS and cells.changes(column)
            else:
                live.append(column)
        if len(drifting := [n for n in live if _drifts(cells, n, label)]) < len(live):
            reasons |= dict.fromkeys(drifting, "drifts with time")
        return cls(cells, stated, label, reasons, targets)

    @property
    def candidates(self) -> list[int]:
        return [column for column in self.stated.free if column not in (self.label, *self.targets)]

    def channels(self, known: Columns) -> list[int]:
        """A model's channels: by name, by the places they had, or as the values show."""
        header, count = self.cells.sheet.header, len(known.feature_decimals)
        if header and known.features:
            return names.find_all(known.features, header)
        live = [column for column in self.candidates if column not in self.reasons]
        still = [n for n in self.candidates if self.reasons.get(n) in (None, CONSTANT)]
        layouts = matching.as_trained(self.cells, self.stated, known, count)
        trained = [each.features for each in layouts]
        for choice in (*(each for each in trained if {*live} <= {*each}), still, live, *trained):
            if len(choice) == count:
                return choice
        raise InputError(f"it has {len(still)} columns of readings, where {count} are needed")


def channels(surveys: list[Survey]) -> list[int]:
    """The first log's columns that vary in some recording, and do not rise in most logs."""
    first, chosen = surveys[0], []
    voters = [each for each in surveys if len(each.cells) >= counters.FEWEST_ROWS] or surveys
    header = first.cells.sheet.header
    places = [(each, names.places(header, each.cells.sheet.header)) for each in voters]
    for column in (n for n in first.candidates if first.cells.kinds[n] == "numbers"):
        reasons = [each.reasons.get(at.get(column, column)) for each, at in places]
        if 4 * (rising := reasons.count(RISES)) <= 3 * (len(reasons) - reasons.count(CONSTANT)):
            chosen += [column] * (None in reasons or rising > 0)
    if not chosen:
        raise InputError("it has no column of readings; --keep-column uses one that only rises")
    return chosen


def is_steady(cells: Cells, column: int, rows: int = _SHORTEST_LABEL) -> bool:
    """Whether it keeps each value for so many rows, on the whole."""
    return bool(rows * cells.changes(column).sum() < len(cells))


def are_quantities(tables: Iterable[Cells], options: ReadOptions) -> bool:
    """Whether the stated targets have too many values, and change too often, to be labels."""
    named = [(cells, n) for cells in tables for n in Stated.of(cells, options).targets]
    if not named or any(cells.kinds[n] != "numbers" for cells, n in named):
        return False
    values = np.unique(np.concatenate([cells.numbers[:, n] for cells, n in named]))
    return len(values) > _MOST_BRIEF_LABELS and not all(is_steady(*each) for each in named)


def _targets(cells: Cells, stated: Stated, known: Columns) -> list[int]:
    """As stated, or the model's: by name, or by the places they had."""
    if stated.targets or not known.target_places:
        return stated.targets
    if (header := cells.sheet.header) and known.targets:
        return names.find(known.targets, header) * names.has_all(known.targets, header)
    layouts = matching.as_trained(cells, stated, known, len(known.feature_decimals))
    return next((each.targets for each in layouts), [])


def _label(cells: Cells, stated: Stated, options: ReadOptions, is_needed: bool) -> int | None:
    """The column that is named as one, or else the only one that keeps to a few values for long."""
    header, known = cells.sheet.header, options.columns
    named = stated.targets or names.find(known.targets, header)
    if len(named) > 1 or (named and not is_steady(cells, named[0])):
        raise InputError(
            f"{labels.listing(map(cells.sheet.name, named))} must be one column that lasts for "
            "whole windows, to label them: if each row is a sample, leave out --window, and for a "
            "quantity give --task regression"
        )
    taken = {*stated.kept, *names.find(known.features, header)}
    free = [n for n in stated.free if n not in taken and not counters.evident(cells, n)]
    steady = [column for column in free if is_steady(cells, column)]
    found = named or [n for n in names.of_labels(header, "activity", "gesture") if n in steady]
    if not found and known.target_places:
        layouts = matching.as_trained(cells, stated, known, len(known.feature_decimals))
        found = [column for each in layouts for column in each.targets if column in steady]
    elif not found and options.task == "anomaly":
        found = choosing.marks(cells, steady)
    elif not found and is_needed and len(found := list(filter(cells.are_classes, steady))) > 1:
        listed = " or ".join(map(cells.sheet.name, found[:4]))
        raise InputError(f"the label may be {listed}: say which with --target-column")
    return found[-1] if found else None


def _no_channel(cells: Cells, column: int, recordings: NDArray[np.intp]) -> str | None:
    kind, evident = cells.kinds[column], counters.evident(cells, column)
    if kind in ("empty", "times"):
        return RISES if kind == "times" else kind
    is_known = np.isfinite(cells.codes(column))
    values, recordings = cells.codes(column)[is_known], recordings[is_known]
    steps = np.diff(values)[np.diff(recordings) == 0]
    if not steps.any():
        return CONSTANT if evident or len(cells) > 1 else None
    # A subject's or a trial's number lasts, and does not come back within a recording.
    shortest = _SHORTEST_RECORDING // (2 if evident or kind == "words" else 1)
    is_time = evident == counters.CLOCK or cells.sheet.name(column).lower() == "t"
    if cells.sheet.header and not is_time and is_steady(cells, column, shortest):
        runs = np.count_nonzero(steps) + len(np.unique(recordings))
        if not (values % 1).any() and len(np.unique(values + 1j * recordings)) == runs:
            return MARKS
    if kind == "words":
        if not is_steady(cells, column) and numerals.are_dressed(cells.words(column).counts):
            raise cells.not_plain(column)
        return kind
    is_clock = counters.keeps_rising(np.cumsum(steps)) or counters.steps_evenly(-values[:5000])
    return RISES if evident or (is_clock and len(cells) >= counters.FEWEST_ROWS) else None


def _drifts(cells: Cells, column: int, label: int | None) -> bool:
    """A channel that only rises or falls while the classes come and go, as a chip's temperature
    does, would tell a network when each class was recorded."""
    if label is None or cells.changes(label).sum() + 1 < 2 * len(np.unique(cells.codes(label))):
        return False
    values = cells.numbers[:: 1 + len(cells) // 10_000, column]
    ranks = np.searchsorted(np.sort(values), values)
    return bool(np.ptp(ranks) and abs(np.corrcoef(ranks, range(len(ranks)))[0, 1]) > _DRIFT)
