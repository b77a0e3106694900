"""Logs that hold something else than one sensor's readings in one unit."""

import shlex
from itertools import count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedbp.datasets import labels
from fixedbp.datasets.dataset import Part
from fixedbp.datasets.options import ReadOptions
from fixedbp.datasets.recordings.roles import Survey, is_steady
from fixedbp.datasets.tables import counters
from fixedbp.datasets.tables.cells import Cells
from fixedbp.errors import InputError
from fixedbp.frontends.columns import Columns
from fixedbp.numeric.arithmetic import Floats, Mask

_FAR = 5
"""The least ratio of two scales that shows other units, if no recording lies between them."""
_ROWS = 2000
_FEWEST_TURNS = 16
_MOST_SENSORS = 4


def keep_option(columns: Columns) -> str:
    """The option that overrules a check of the readings. Any channel will do."""
    if columns.features:
        return f"--keep-column {shlex.quote(columns.features[0])}"
    used = (place for place in count() if place not in columns.left_out_places)
    first = next(place for n, place in enumerate(used) if n not in columns.target_places)
    return f"--keep-column {first + 1}"


def check_scales(parts: list[Part], columns: Columns) -> None:
    """A class may be much quieter than another, but a few files of a class are not."""
    if not parts[0].is_recordings or parts[0].x[0].is_sound:
        return
    recordings = np.concatenate([part.x for part in parts])
    y = np.concatenate([np.full(len(p), "") if p.y is None else p.y for p in parts])
    names, files = np.unique([each.name for each in recordings], return_inverse=True)
    powers = np.full((len(names), recordings[0].values.shape[1]), 1e-60)
    np.maximum.at(powers, files, [np.square(each.values).mean(axis=0) for each in recordings])
    # Three axes are most often one sensor, which a larger one beside it must not hide.
    for sensor in (powers, *np.split(powers, range(3, powers.shape[1], 3), axis=1)):
        scales = np.sqrt(sensor.mean(axis=1))[files]
        if (is_odd := _far_from_the_rest(scales, y)).any():
            odd, typical = (np.median(scales[side]) for side in (is_odd, ~is_odd))
            raise InputError(
                f"the readings of {labels.listing(names[np.unique(files[is_odd])], 20)} are about "
                f"{odd:.3g} in size, and the others' {typical:.3g}: give all in the same units or, "
                f"if they are, say so with {keep_option(columns)}"
            )


def _far_from_the_rest(scales: Floats, y: NDArray[Any]) -> Mask:
    """No more than half of any class, and further from the rest than those are from each other."""
    order = np.unique(scales)
    for low, high in (pair for pair in pairwise(order) if pair[1] > _FAR * pair[0]):
        for is_odd, spread in ((scales > low, low / order[0]), (scales < high, order[-1] / high)):
            are_few = all(is_odd[y == label].mean() <= 0.5 for label in np.unique(y[is_odd]))
            if are_few and high / low > spread:
                return np.asarray(is_odd)
    return np.zeros(len(scales), bool)


def check_columns(
    surveys: list[Survey], channels: list[int], options: ReadOptions, needs_labels: bool
) -> None:
    first, cells = surveys[0], surveys[0].cells
    alike = [each for each in surveys if each.cells.sheet.width == cells.sheet.width]
    if not options.keep_columns and all(_takes_turns(each, channels) for each in alike):
        raise InputError(
            "its rows seem to be those of several sensors in turn: give each sensor a file or "
            "columns of its own or, if they are one sensor's, say so with "
            f"--keep-column {channels[0] + 1}"
        )
    for column in first.reasons if needs_labels and first.label is None else ():
        if (
            cells.kinds[column] == "words"
            and cells.are_classes(column)
            and is_steady(cells, column)
        ):
            raise InputError(
                f"the classes may be in the files' names or in {cells.sheet.name(column)}: name "
                "that with --target-column, or with --ignore-column"
            )


def _takes_turns(survey: Survey, channels: list[int]) -> bool:
    """Whether the rows are those of several sensors: every second or third row, or those with
    one code in some column, differ from the others in level or in spread."""
    cells = survey.cells
    rows = np.arange(min(len(cells), _ROWS))
    codes = [
        n for n in survey.candidates[:16] if cells.kinds[n] != "times" and not is_steady(cells, n)
    ]
    if any(
        cells.kinds[n] == "words" and 1 < len(cells.words(n).counts) <= _MOST_SENSORS for n in codes
    ):
        return True
    keys = [(None, rows % 2), (None, rows % 3), *((n, cells.codes(n)[rows]) for n in codes)]
    return any(
        _differ(key, cells.numbers[:_ROWS, [n for n in channels if n != key_column]])
        for key_column, key in keys
    )


def _differ(key: NDArray[Any], values: NDArray[Any]) -> bool:
    kinds, counts = np.unique(key, return_counts=True)
    if not 1 < len(kinds) <= _MOST_SENSORS or counts.min() < _FEWEST_TURNS or np.isnan(kinds).any():
        return False
    means, spreads = (
        np.array([f(values[key == kind], axis=0) for kind in kinds]) for f in (np.mean, np.std)
    )
    least, most = spreads.min(axis=0), spreads.max(axis=0)
    return bool(((np.ptp(means, axis=0) > least + most) | ((most > 4 * least) & (least > 0))).any())


def check_order(cells: Cells, columns: list[int]) -> None:
    """For a log with no rising clock. Many services export the newest row first."""
    for column in columns:
        times = cells.codes(column)
        is_clock = counters.evident(cells, column) == counters.CLOCK
        if is_clock and counters.keeps_rising(-times[np.isfinite(times)]):
            name = cells.sheet.name(column)
            raise InputError(
                f"its clock {name} falls, so time would run backward: put the oldest row first, "
                f"or give --ignore-column {shlex.quote(name)} if that is a countdown"
            )
