"""Cutting windows together from events and their background, as a device would meet them.

A cut is an array of places on the tape, with a row for each window. Places need not be whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from fixedbp.numeric.arithmetic import Floats, Ints

_SPEED = 0.1
"""The deviation of its logarithm."""
_MOST_LOST = 0.06
"""The share of an event that a window may lack."""
_KEPT_OF_A_PART = -0.2, 0.62
"""With less than nothing of an event, a window has only the pause beside it."""
_ALTERED = 0.4, 0.65
_TURNED = 0.3
"""The share of shuffled pieces that are backward."""
# Shares of the windows:
_CROWDED, _AT_THE_EDGE, _BACKWARD, _SPLICED = 0.45, 0.4, 0.2, 0.5
_PIECES = 3


class Clip(NamedTuple):
    rows: Floats
    events: Floats
    """The row at which each starts, and that at which it stops."""
    kind: int
    """Their class."""


@dataclass(frozen=True, eq=False)
class Tape:
    """Recordings end to end, with a row for each reading or frame. The background comes first."""

    rows: Floats
    owners: Ints
    """Each row's recording."""
    background: int
    """How many rows it has."""
    events: Floats
    classes: Ints
    length: int
    """The rows of a window."""

    @classmethod
    def of(
        cls, background: Sequence[Floats], clips: Sequence[Clip], length: int, *, is_sound: bool
    ) -> Self:
        """Each clip gets so long a pause on both sides that no window reaches the next."""
        pause, mode = ((2 * length,) * 2, (0, 0)), ("edge", "constant")[is_sound]
        pieces = [*background, *(np.pad(clip.rows, pause, mode) for clip in clips)]  # type: ignore[call-overload]
        starts = np.cumsum([0, *map(len, pieces)])
        firsts = starts[len(background) : -1] + 2 * length
        return cls(
            np.concatenate(pieces, dtype=np.float32),
            np.repeat(np.arange(len(pieces)), np.diff(starts)),
            int(starts[len(background)]),
            np.concatenate([at + clip.events for at, clip in zip(firsts, clips, strict=True)]),
            np.concatenate([[clip.kind] * len(clip.events) for clip in clips]),
            length,
        )

    def read(self, places: Floats) -> Floats:
        shares, rows = np.modf(places)
        early, late = (self.rows.take(rows.astype(np.intp) + n, 0, mode="clip") for n in (0, 1))
        late -= early  # in place, as new arrays would take most of the time
        late *= shares[..., None].astype(np.float32)
        early += late
        return early

    def whole_events(self, classes: Ints, rng: Generator) -> Floats:
        """Anywhere in the window. An event that is longer fills it."""
        chosen = np.zeros(len(classes), np.intp)
        for index in np.unique(classes):
            rows = np.flatnonzero(classes == index)
            chosen[rows] = rng.choice(np.flatnonzero(self.classes == index), len(rows))
        start, stop = self.events[chosen].T[..., None]
        return self._crowded(self._over(start, stop, rng), start, stop, rng)

    def backward_events(self, count: int, rng: Generator) -> Floats:
        """They have an event's voice and sounds, in another order."""
        return self.whole_events(rng.choice(self.classes, count), rng)[:, ::-1]

    def shuffled_events(self, count: int, rng: Generator) -> Floats:
        """Each piece of one comes from elsewhere in it, as in another word by the same voice."""
        start, stop = rng.choice(self.events, count).T[..., None]
        places = self._over(start, stop, rng)
        shares, pieces = (places - start) / (stop - start), rng.integers(2, 5, start.shape)
        piece = np.clip(shares * pieces, 0, pieces - 1).astype(np.intp)
        shift, turn = np.take_along_axis(rng.random((2, count, 4)), piece[None], 2)
        moved = np.where(turn < _TURNED, (2 * piece + 1) / pieces - shares, shares)
        moved = start + (stop - start) * ((moved + 0.25 + shift / 2) % 1)
        is_event = (places >= start) & (places < stop)
        return self._crowded(np.where(is_event, moved, places), start, stop, rng)

    def lone_background(self, count: int, rng: Generator) -> Floats:
        """A piece of it between an event's pauses, or anything between pauses would be one."""
        start, stop = rng.choice(self.events, count).T[..., None]
        places = self._over(start, stop, rng)
        size = np.minimum(stop - start, self.length) * rng.uniform(0.4, 1.3, start.shape)
        pause = places + np.where(places < start, 0, stop - start - size)
        return np.where(
            (places >= start) & (places <= start + size), self._anywhere(count, rng), pause
        )

    def parts_of_events(self, count: int, rng: Generator) -> Floats:
        """The start or the end of one, broken off by the window's edge or within it."""
        start, stop = rng.choice(self.events, count).T[..., None]
        reach = (steps := self._steps(count, rng))[:, -1:]
        kept = rng.uniform(*_KEPT_OF_A_PART, start.shape) * np.minimum(stop - start, reach)
        is_start, is_at_edge = rng.random((2, count, 1)) < [[[0.5]], [[_AT_THE_EDGE]]]
        past = steps - reach * np.where(is_at_edge, is_start, rng.random(start.shape))
        first, last = np.where(is_start, (start, start + kept), (stop - kept, stop))
        places = past + np.where(is_start, last, first)
        pause = past + np.where(is_start, stop, start)
        return self._crowded(np.where((past > 0) == is_start, pause, places), first, last, rng)

    def altered_events(self, count: int, rng: Generator) -> Floats:
        """The background replaces a good part of each, as in a word that sounds much like it."""
        start, stop = rng.choice(self.events, count).T[..., None]
        places = self._over(start, stop, rng)
        first, last = np.maximum(start, places[:, :1]), np.minimum(stop, places[:, -1:])
        size = rng.uniform(*_ALTERED, start.shape) * (last - first)
        past = places - first - rng.random(start.shape) * (last - first - size)
        places = self._crowded(places, start, stop, rng)
        return np.where((past >= 0) & (past <= size), self._anywhere(count, rng), places)

    def of_background(self, count: int, rng: Generator) -> Floats:
        """Some are of several pieces, which give far more to be fooled by than it holds."""
        places, is_spliced = self._anywhere(count, rng), rng.random((count, 1)) < _SPLICED
        for _ in range(_PIECES):
            middle, half = rng.uniform((0, 0.05), (1, 0.3), (count, 2)).T[..., None] * self.length
            is_piece = is_spliced & (np.abs(np.arange(self.length) - middle) < half)
            places = np.where(is_piece, self._anywhere(count, rng), places)
        return places

    def _over(self, start: Floats, stop: Floats, rng: Generator) -> Floats:
        steps = self._steps(len(start), rng)
        slack = _MOST_LOST * np.minimum(stop - start, reach := steps[:, -1:])
        earliest, latest = stop - slack - reach, start + slack
        return steps + earliest + (latest - earliest) * rng.random(start.shape)

    def _crowded(self, places: Floats, start: Floats, stop: Floats, rng: Generator) -> Floats:
        """In some windows, the background takes the place of the pauses."""
        gap = rng.uniform(-0.08, 0.15, start.shape) * np.minimum(stop - start, self.length)
        is_pause = (places < start - gap) | (places > stop + gap)
        is_pause &= rng.random(start.shape) < _CROWDED
        return np.where(is_pause, self._anywhere(len(places), rng), places)

    def _anywhere(self, count: int, rng: Generator) -> Floats:
        directions = np.where(rng.random((count, 1)) < _BACKWARD, -1, 1)
        starts = rng.uniform(0, self.background, (count, 1))
        places = starts + directions * self._steps(count, rng)
        return np.asarray(places % max(self.background - 1, 1), np.float64)

    def _steps(self, count: int, rng: Generator) -> Floats:
        speeds = np.exp(np.clip(rng.normal(0, _SPEED, (count, 1)), -3 * _SPEED, 3 * _SPEED))
        return np.arange(self.length, dtype=np.float64) * speeds
