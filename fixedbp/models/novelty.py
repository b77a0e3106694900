"""Whether a window is unlike all that a classifier was taught: far, by Mahalanobis's distance,
from every class. templates/output/stream/novelty.c.j2 does the same in C."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fixedbp.errors import InputError
from fixedbp.frontends.conversion import Conversion
from fixedbp.frontends.signals import Raw, Signal, Spectrum
from fixedbp.numeric.arithmetic import Ints, Mask
from fixedbp.numeric.formats import Format
from fixedbp.numeric.scaling import Scaling

MEAN = Format.q(16, 10)
"""A statistic before any logarithm, in the network's units."""
LEAST_CHANGE = 64
"""In steps of MEAN. Rounding the inputs makes up much of a smaller change."""
GAIN_BITS, WEIGHT_BITS = 10, 7
FARTHEST = 2047
"""A statistic's offset from a centre saturates there, and so does each term of a distance."""
MOST_STATISTICS = 1000

_LAGS = 1, 8
_BANDS_TO_A_MEAN = 4


class Statistic(NamedTuple):
    """The mean of some columns of a window; or the logarithm of their mean change over a lag."""

    first: int
    columns: int = 1
    lag: int = 0


def statistics_of(signal: Signal) -> list[Statistic]:
    """Channel by channel."""
    if isinstance(signal, Raw):
        lags = [0, *(lag for lag in _LAGS if lag < signal.frames)]
        return [Statistic(column, 1, lag) for column in range(signal.width) for lag in lags]
    if not isinstance(signal, Spectrum):
        return list(map(Statistic, range(signal.width)))
    edges = [0, *range(1, signal.bands + 1, _BANDS_TO_A_MEAN), signal.bands + 1]
    return [
        Statistic(channel + first, count)
        for channel in range(0, signal.width, signal.bands + 1)
        for first, count in zip(edges, np.diff(edges).tolist(), strict=False)
    ]


@dataclass(frozen=True, eq=False)
class Summary:
    """The statistics of windows whose inputs have this format. They hardly depend on it."""

    signal: Signal
    format: Format

    @cached_property
    def statistics(self) -> list[Statistic]:
        return statistics_of(self.signal)

    @property
    def shift(self) -> int:
        """Each input first loses so many bits, so that no sum passes 31."""
        values = self.signal.frames * max(each.columns for each in self.statistics)
        return max(0, self.format.storage.bits + values.bit_length() - 30)

    @cached_property
    def averaging(self) -> Conversion:
        """From a sum to MEAN."""
        _, columns, lags = np.array(self.statistics).T
        counts = (self.signal.frames - lags) * columns / 2**self.shift
        scaling = Scaling(counts * self.format.zero * (lags == 0), counts / self.format.scale)
        return Conversion(scaling, MEAN, [0] * len(lags), into_network=True)

    def __call__(self, codes: Ints) -> Ints:
        windows, sums = self.signal.by_frame(codes) >> self.shift, []
        for first, columns, lag in self.statistics:
            own = windows[..., first : first + columns]
            sums.append((np.abs(own[:, lag:] - own[:, :-lag]) if lag else own).sum(axis=(1, 2)))
        means = self.averaging(np.column_stack(sums))
        return np.where([each.lag for each in self.statistics], _logarithm(means), means)


def _logarithm(changes: Ints) -> Ints:
    """1,024 to an octave, and straight within each."""
    values = np.maximum(changes, 0) + LEAST_CHANGE
    octaves = np.frexp(values)[1].astype(np.int64) - 1
    return np.asarray((octaves << 10) + (values << 10 >> octaves))


@dataclass(frozen=True, eq=False)
class Novelty:
    gains: Ints
    """They bring the statistics to about the same spread."""
    centres: Ints
    """A row for each class."""
    whitening: Ints
    """For each class, a lower triangle for each block, row by row."""
    block: int
    """So many statistics in turn are taken to vary together."""
    limits: Ints
    """The distance up to which each class reaches."""

    def __post_init__(self) -> None:
        """A model file may have been edited."""
        count, classes = len(self.gains), len(self.limits)
        shapes = (classes, count), (classes, count * (self.block + 1) // 2)
        fits = self.block > 0 and not count % self.block and count <= MOST_STATISTICS
        fits = fits and (self.centres.shape, self.whitening.shape) == shapes
        ends = (self.gains, 15), (self.centres, 20), (self.whitening, 7), (self.limits, 32)
        if not fits or any(x.dtype.kind not in "iu" or np.abs(x).max() >> n for x, n in ends):
            raise InputError("the tables that find unknown windows do not fit together")

    @staticmethod
    def triangles(count: int, block: int) -> Mask:
        """Where a matrix has the entries of `whitening`."""
        return np.kron(np.eye(count // block), np.tri(block)).astype(bool)

    def distances(self, summaries: Ints) -> Ints:
        """From each window to each class, squared."""
        scaled, count = summaries * self.gains >> GAIN_BITS, len(self.gains)
        matrix, found = np.zeros((count, count), np.int64), []
        for centre, entries in zip(self.centres, self.whitening, strict=True):
            matrix[self.triangles(count, self.block)] = entries
            terms = np.clip(scaled - centre, -FARTHEST, FARTHEST) @ matrix.T >> WEIGHT_BITS
            found.append(np.square(np.clip(terms, -FARTHEST, FARTHEST)).sum(axis=1))
        return np.column_stack(found)

    def are_unknown(self, summaries: Ints) -> Mask:
        return np.asarray((self.distances(summaries) > self.limits).all(axis=1))
