"""A log's clock: its rate, and its gaps."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from fixedbp.datasets.tables import counters, names, numerals
from fixedbp.datasets.tables.cells import Cells
from fixedbp.numeric.arithmetic import Floats, Ints, Mask

_UNITS = {
    "nanoseconds": (1e-9, r"ns|nanos\w*"),
    "microseconds": (1e-6, r"us|μs|usec|micros\w*"),
    "milliseconds": (1e-3, r"ms|msec|millis\w*"),
    "seconds": (1.0, r"s|secs?|seconds?"),
    "minutes": (60.0, r"min|minutes"),
    "hours": (3600.0, r"h|hours"),
}
_WRAPS = (1 << 4, 1 << 8, 1 << 16, 1 << 32)
_LASTING = 16
"""Readings. A clock that is late for fewer has lost none."""
_BURST = 0.003
"""Seconds. Stamps that are closer may be those of one packet, and say nothing of the rate."""
_MOST_FITS = 10


@dataclass(frozen=True, eq=False)
class ClockFit:
    restarts: Mask
    """For each row, whether the clock starts anew there."""
    lost: Floats
    """For each row, about how many readings are missing before it."""
    rate: float | None = None
    error: float = 0.0
    """The rate's relative error."""


@dataclass(frozen=True, eq=False)
class Clock:
    ticks: Floats
    """Each row's time; in seconds, unless the clock only counts."""
    resolution: float
    """0 for a counter, which shows gaps but no rate."""
    guess: str | None = None
    """The start of a note, if nothing states the unit."""

    @classmethod
    def finest(cls, cells: Cells, columns: list[int]) -> Self | None:
        """The finest clock among the columns. One with a known unit is preferred."""
        clocks = [clock for column in columns if (clock := cls._of(cells, column))]
        return max(clocks, key=lambda clock: clock._rank, default=None)

    @property
    def rises(self) -> bool:
        return counters.keeps_rising(self.ticks[np.isfinite(self.ticks)])

    @property
    def _rank(self) -> tuple[bool, bool, int]:
        return bool(self.resolution), not self.guess, len(np.unique(self.ticks[:5000]))

    @classmethod
    def _of(cls, cells: Cells, column: int) -> Self | None:
        ticks, name = cells.codes(column), cells.sheet.name(column)
        known = ticks[np.isfinite(ticks)]
        steps = np.diff(known[:5000])
        if not len(onward := np.round(steps[steps > 0], 9)):
            return None
        ticks = _unwrapped(ticks, known)
        decimals = numerals.needed_decimals(onward.round(6)[:, None], np.zeros(1, int))[0]
        resolution, step = 10.0 ** -int(decimals), np.median(onward)
        stated = 1.0 if cells.kinds[column] == "times" else _stated(name)
        if seconds := stated or counters.unix_scale(known):
            return cls(ticks * seconds, resolution * seconds)
        is_coarse = len(onward) < len(steps) / 2
        if not names.is_time(name) and name.lower() != "t":
            if step == 1:
                return cls(ticks, 0)
            if not counters.steps_evenly(np.cumsum(onward)) or (is_coarse and step < 1):
                return None  # Rather a temperature that creeps up.
        # Of the usual units, the one that gives a usual rate.
        is_seconds = step < 1 or step * len(onward) < len(steps) / 4
        unit = list(_UNITS)[3 if is_seconds else 2 - int(step >= 1e3) - int(step >= 1e6)]
        guess = f"Took {name} to count {unit}"
        return cls(ticks * _UNITS[unit][0], resolution * _UNITS[unit][0], guess)

    def fit(self, starts: Mask) -> ClockFit:
        """A line through the rows at which the clock ticks. A gap is a lasting offset from it."""
        restarts, lost = np.zeros_like(starts), np.zeros(len(starts))
        rows = np.flatnonzero(np.isfinite(self.ticks))
        steps = np.diff(self.ticks[rows])
        restarts[rows[1:]] = steps < -3 * np.median(steps[steps > 0]) * np.mean(steps > 0)
        recording = np.cumsum(starts | restarts)
        # A recording may start between two ticks of a coarse clock.
        is_first = np.diff(recording[rows], prepend=-1) != 0
        edges = rows[np.where(is_first, np.append(steps, 0), np.append(0, steps)) != 0]
        times, is_inside = self.ticks[edges], np.diff(recording[edges]) == 0
        if np.diff(times)[is_inside].sum() <= 0:
            return ClockFit(restarts, lost)
        period, lost[edges[1:]], error = self._line(edges, times, is_inside)
        return ClockFit(restarts, lost, 1 / period if self.resolution else None, error)

    def _line(self, rows: Ints, times: Floats, is_inside: Mask) -> tuple[float, Floats, float]:
        """Its period, the readings lost in each step, and its error. Each fit omits the gaps that
        the last one showed."""
        steps, counts = np.diff(times), np.diff(rows)
        median_step = np.median(steps[is_inside])
        reach = max(3, int(_LASTING * (4 if median_step < _BURST else 1) / np.median(counts)))
        is_even = is_inside & ((median_step < _BURST) | (steps < 4 * median_step))
        for _ in range(_MOST_FITS):
            period = _slope(rows, times, np.append(0, np.cumsum(~is_even)))
            offsets = (steps - period * counts) * is_inside
            rounding = max(period / 2, 1.01 * min(self.resolution, period))
            noise = rounding + 3 * np.median(np.abs(offsets[is_inside]))
            is_gap = _lasting(offsets, noise, reach)
            if np.array_equal(is_inside & ~is_gap, is_even):
                break
            is_even = is_inside & ~is_gap
        error = noise * (1 + np.sum(~is_even)) / (period * counts[is_even].sum())
        return period, is_gap * offsets / period, float(error)


def _unwrapped(ticks: Floats, known: Floats) -> Floats:
    """A clock wraps when its bits are full. So does a counter whose first cycle is not whole."""
    reach = known.max() - min(known.min(), 0)
    wrap = next((n for n in _WRAPS if 0.9 * n < reach < n), 0)
    if known[0] > known.min() and np.median(np.diff(known[:100])) == 1:
        wrap = wrap or int(np.ptp(known)) + 1
    return np.asarray(ticks + wrap * np.cumsum(np.diff(ticks, prepend=ticks[0]) < -0.85 * wrap))


def _stated(name: str) -> float | None:
    """The seconds in one tick, if a name has the unit."""
    words = names.words(name).split()
    found = (s for s, unit in _UNITS.values() if any(re.fullmatch(unit, word) for word in words))
    return next(found, None)


def _slope(rows: Ints, times: Floats, stretches: Ints) -> float:
    """The slope by least squares, with an intercept for each stretch."""
    x, y = (
        each - (np.bincount(stretches, each) / np.bincount(stretches))[stretches]
        for each in (rows, times - times[0])
    )
    return float(x @ y / (x @ x))


def _lasting(offsets: Floats, noise: float, reach: int) -> Mask:
    """Which steps are late, and are not made up for within `reach` steps."""
    is_late, level = offsets > noise, np.append(0, np.cumsum(offsets))
    late = np.flatnonzero(is_late)[:, None]
    before, after = (
        level.take(late + side, mode="clip").min(axis=1)
        for side in (-np.arange(reach), 1 + np.arange(reach))
    )
    is_late[late[:, 0]] = after - before > offsets[late[:, 0]] / 2
    return is_late
