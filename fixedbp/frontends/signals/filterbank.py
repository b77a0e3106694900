"""The bands, root and logarithm of imported models' front ends.

templates/output/stream/filterbank.c.j2 does the same in C.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fixedbp.errors import InputError
from fixedbp.frontends.signals.sampled import SAMPLE
from fixedbp.frontends.signals.windowing import Windowing
from fixedbp.numeric.arithmetic import Ints, saturate

SHARE_BITS = 12
LOG_BITS = 16
SEGMENT_BITS = 7
_STARTS = np.linspace(0, 1, (1 << SEGMENT_BITS) + 1)
BULGES = np.round(np.ldexp(np.log2(1 + _STARTS) - _STARTS, LOG_BITS)).astype(np.int64)
"""How far log2(1 + x) lies above x, where each segment of a doubling starts."""

_SAMPLES_AT_A_TIME = 1 << 16


@dataclass(frozen=True, eq=False)
class Triangles:
    """Band n rises over the bins from corner n, and falls over those from corner n + 1."""

    corners: Ints
    shares: Ints
    """For each bin from the first corner, the part of it that goes to the band that rises there."""

    def __call__(self, bins: Ints) -> Ints:
        """The weighted sums, for a row for each bin from 1 and a column for each frame."""
        used = bins[self.corners[0] - 1 : self.corners[-1] - 1]
        rising, whole = (
            np.diff(np.pad(each, ((1, 0), (0, 0))).cumsum(0)[self.corners - self.corners[0]], 1, 0)
            for each in (used * self.shares[:, None], used << SHARE_BITS)
        )
        return np.asarray(rising[:-1] + (whole - rising)[1:])


@dataclass(frozen=True, kw_only=True)
class Filterbank(Windowing):
    """Bands of one channel of 16-bit samples, as another library defines them."""

    channels: int = 1
    decimals: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stride > self.frames * self.hop:
            raise InputError(f"--stride is at most a window's {self.frames * self.hop:,} samples")

    @property
    def is_sound(self) -> bool:
        return True

    @property
    @abstractmethod
    def triangles(self) -> Triangles: ...

    def _each_frame(self, frames: Ints, analyse: Callable[[Ints], Ints]) -> Ints:
        """`analyse` takes and gives a column for each frame."""
        rows, count = frames.reshape(-1, self.frame), _SAMPLES_AT_A_TIME // self.frame
        found = [
            analyse(saturate(rows[at : at + count].T, SAMPLE.min, SAMPLE.max)).T
            for at in range(0, len(rows), count)
        ]
        return np.concatenate(found).reshape(*frames.shape[:-2], -1)


def bit_length(values: Ints) -> Ints:
    return np.frexp(values)[1].astype(np.int64)


def root(values: Ints) -> Ints:
    """The nearest whole square root, for values under 2**48."""
    return np.asarray(np.sqrt(values) + 0.5, np.int64)


def logarithm(values: Ints) -> Ints:
    """log2 in 65536ths, for values from 1 to 2**32, within 0.004.

    The microfrontend defines these bits. Within a segment it adds only 1/128 of the table's rise.
    """
    whole = bit_length(values) - 1
    fraction = (values << LOG_BITS >> whole) - (1 << LOG_BITS)
    segment, rest = np.divmod(fraction, 1 << LOG_BITS - SEGMENT_BITS)
    rise = (BULGES[segment + 1] - BULGES[segment]) * rest >> LOG_BITS
    return np.asarray((whole << LOG_BITS) + fraction + BULGES[segment] + rise)
