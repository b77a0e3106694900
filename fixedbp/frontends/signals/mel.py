"""Log mel bands and MFCCs as tf.signal and librosa define them.

templates/output/stream/mel.c.j2 does the same in C. A level is a band's log2, in 256ths.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fixedbp.errors import InputError
from fixedbp.frontends.signals import fft, filterbank
from fixedbp.frontends.signals.filterbank import Filterbank, Triangles, bit_length
from fixedbp.frontends.signals.sampled import SAMPLE
from fixedbp.numeric.arithmetic import Floats, Ints, round_half_up, round_shift, saturate

LEVEL_BITS = 8
LOUDEST = (1 << 14) - 1
"""Levels saturate at 64 doublings either way, so that no sum of the DCT overflows."""
SILENT = SAMPLE.min
FINE_BITS = 3
COSINE_BITS = 12
EXCESS_BITS = 4
_DISTANCES = (np.arange(8 << EXCESS_BITS) + 0.5) / (1 << EXCESS_BITS)
EXCESSES = np.round(np.ldexp(np.log2(1 + 2**-_DISTANCES), LEVEL_BITS)).astype(np.int64)
"""How far the level of a sum lies above that of its larger term, by their distance in 16ths."""

_MOST_BANDS = 256
_VALUES_AT_A_TIME = 1 << 20
_SLANEY_KNEE, _SLANEY_OCTAVES = 1000, 15 * math.log(6.4) / 27


@dataclass(frozen=True, kw_only=True)
class Mel(Filterbank):
    """A row has a frame's levels. The rest waits for the window, on which it may depend."""

    kind: Literal["mel"] = "mel"
    library: Literal["tf.signal", "librosa"]
    """The first takes the natural logarithm of a band plus the floor. The second takes decibels of
    the larger, and has triangles that are straight in hertz."""
    size: int
    """Of the FFT."""
    start: int = 0
    """The place of the first frame. Before 0, there is silence."""
    bands: int
    hertz: tuple[float, float]
    is_htk: bool = True
    has_equal_areas: bool = False
    power: Literal[1, 2]
    floor: float
    divides_by_peak: bool = False
    """Whether the samples are first divided by the window's largest, and not by full scale."""
    counts_from_top: bool = False
    """Whether 0 dB is the window's strongest band."""
    top_db: float | None = None
    mfccs: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = f"a power of two from {fft.SHORTEST} to {fft.LONGEST}"
        (low, high), rate = self.hertz, self.rate or 0
        needs = {
            f"the FFT's length must be {sizes}, not {self.size}": self.size.bit_count() == 1
            and fft.SHORTEST <= self.size <= fft.LONGEST,
            "a frame must be no longer than the FFT": 2 <= self.frame <= self.size,
            "frames must leave no gaps": self.hop <= self.frame and -self.frame < self.start,
            f"there can be 1 to {_MOST_BANDS} bands": 1 <= self.bands <= _MOST_BANDS,
            "there can be no more MFCCs than bands": 1 <= self.width <= self.bands,
            "the bands must lie between 0 Hz and half the rate": 0 <= low < high <= rate / 2,
            "the logarithm's floor must be from 1e-18 to 1e6": 1e-18 <= self.floor <= 1e6,
            "top_db must be from 0 to 190": 0 <= (self.top_db or 0) <= 190,
        }
        if problem := next((need for need, is_met in needs.items() if not is_met), None):
            raise InputError(problem)
        if not len(self.triangles.shares):
            raise InputError("no bin of the FFT lies within the bands")

    @property
    def width(self) -> int:
        return self.bands if self.mfccs is None else self.mfccs

    @property
    def lead(self) -> int:
        return self.start

    @cached_property
    def fft(self) -> fft.Fft:
        return fft.Fft(self.size, self.size - self.frame, FINE_BITS)

    @property
    def fft_bytes(self) -> int:
        return 4 * self.size

    @property
    def row_bytes(self) -> int:
        return 2 * self.bands

    @property
    def adds_floor(self) -> bool:
        return self.library == "tf.signal"

    @property
    def _counting(self) -> tuple[float, int]:
        return 2**LEVEL_BITS / (math.log(2) if self.adds_floor else 10 * math.log10(2)), 0

    @cached_property
    def _edges(self) -> Floats:
        """Of the triangles, in hertz. Slaney's scale is straight up to its knee."""
        if self.is_htk:
            low, high = (math.log1p(end / 700) for end in self.hertz)
            return np.asarray(700 * np.expm1(np.linspace(low, high, self.bands + 2)))
        ends = (end / _SLANEY_KNEE for end in self.hertz)
        low, high = (min(end, 1) + math.log(max(end, 1)) / _SLANEY_OCTAVES for end in ends)
        mels = np.linspace(low, high, self.bands + 2)
        return np.asarray(
            _SLANEY_KNEE * np.where(mels < 1, mels, np.exp((mels - 1) * _SLANEY_OCTAVES))
        )

    @cached_property
    def triangles(self) -> Triangles:
        assert self.rate
        edges, bins = self._edges, np.arange(1, self.fft.points) * self.rate / self.size
        if self.library == "tf.signal":
            edges, bins = np.log1p(edges / 700), np.log1p(bins / 700)
        corners = np.searchsorted(bins, edges)
        below = np.repeat(np.arange(self.bands + 1), np.diff(corners))
        rising = (bins[corners[0] : corners[-1]] - edges[below]) / np.diff(edges)[below]
        return Triangles(corners + 1, _whole(rising, filterbank.SHARE_BITS))

    @cached_property
    def offsets(self) -> Ints:
        """What turns the logarithm of each band's sum into its level, for full scale as 1."""
        bin_bits = math.log2(self.size / 4) - 2 * (SAMPLE.bits - 1) - FINE_BITS
        widths = (self._edges[2:] - self._edges[:-2]) / 2
        heights = -np.log2(widths) * self.has_equal_areas
        return _whole(self.power * bin_bits - filterbank.SHARE_BITS + heights, LEVEL_BITS)

    @property
    def floor_level(self) -> int:
        return round(math.ldexp(math.log2(self.floor), LEVEL_BITS))

    @property
    def depth(self) -> int | None:
        """How far a level may lie under the window's highest."""
        return None if self.top_db is None else round(self.top_db * self._counting[0])

    @cached_property
    def cosines(self) -> Ints:
        """The DCT-II, with a row for each MFCC. Only librosa's is orthonormal."""
        angles = np.outer(range(self.width), np.arange(self.bands) + 0.5) * np.pi / self.bands
        cosines = np.cos(angles) * math.sqrt(2 / self.bands)
        cosines[0] /= math.sqrt(2) if self.library == "librosa" else 1
        return _whole(cosines, COSINE_BITS)

    def rows(self, values: Floats) -> NDArray[Any]:
        return self.features(self._framed(values))

    def features(self, frames: Ints) -> Ints:
        """Each band's level, and then the frame's largest sample."""
        return self._each_frame(frames, self._levels)

    def _levels(self, samples: Ints) -> Ints:
        bins, exponents = self.fft.powers(samples)
        sums = self.triangles(bins if self.power == 2 else filterbank.root(bins))
        dropped = bit_length(sums >> 32)
        levels = _level(np.maximum(sums >> dropped, 1)) + self.offsets[:, None]
        levels += dropped + self.power * exponents << LEVEL_BITS
        is_heard = (sums > 0) & samples.any(axis=0)  # The FFT's rounding is louder than the floor.
        return np.vstack([np.where(is_heard, levels, SILENT), samples.max(axis=0)])

    def _finished(self, windows: NDArray[Any]) -> Floats:
        count = max(1, _VALUES_AT_A_TIME // windows[0].size)
        parts = (windows[at : at + count] for at in range(0, len(windows), count))
        return np.concatenate([self._real(self._of_windows(part)) for part in parts])

    def _of_windows(self, rows: Ints) -> Ints:
        levels = rows[..., :-1]
        if self.divides_by_peak:
            peaks = rows[..., -1:].max(axis=1, keepdims=True, initial=1)
            levels = levels + self.power * ((SAMPLE.bits - 1 << LEVEL_BITS) - _level(peaks))
        distances = np.abs(levels - self.floor_level) >> LEVEL_BITS - EXCESS_BITS
        excesses = np.append(EXCESSES, 0)[np.minimum(distances, len(EXCESSES))]
        levels = np.maximum(levels, self.floor_level) + excesses * self.adds_floor
        top = levels.max(axis=(1, 2), keepdims=True)
        if self.depth is not None:
            levels = np.maximum(levels, top - self.depth)
        levels = saturate(levels - top * self.counts_from_top, -LOUDEST, LOUDEST)
        return levels if self.mfccs is None else round_shift(levels @ self.cosines.T, COSINE_BITS)

    def _features_in_words(self) -> str:
        mfccs = f"{self.mfccs} MFCCs of " * bool(self.mfccs)
        return (
            f"{mfccs}{self.bands} log mel bands by {self.library}'s rules, in frames of "
            f"{self.frame} every {self.hop}"
        )


def _level(values: Ints) -> Ints:
    return round_shift(filterbank.logarithm(values), filterbank.LOG_BITS - LEVEL_BITS)


def _whole(values: Floats, bits: int) -> Ints:
    return round_half_up(np.ldexp(values, bits)).astype(np.int64)
