"""The levels of bands of a spectrum. templates/output/stream/bands.c.j2 does the same in C."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from fixedbp.errors import InputError
from fixedbp.frontends.signals.fft import SHORTEST, Fft
from fixedbp.frontends.signals.sampled import SAMPLE, SAMPLES_AT_A_TIME, Sampled
from fixedbp.frontends.signals.windowing import Windowing
from fixedbp.numeric.arithmetic import Floats, Ints, round_shift, saturate

SHARE_BITS = 4
MANTISSA_BITS = 5
STEPS = 16
"""A level rises by so many steps for each doubling of the power."""
DECIBELS = 10 * math.log10(2) / STEPS
"""The decibels of one step. Level 0 is a sine whose amplitude is one step of a 16-bit sample, or
less."""
UNIT_POWER_BITS = 30
LOGARITHMS = np.round(
    STEPS * np.log2(1 + (np.arange(1 << MANTISSA_BITS) + 0.5) / (1 << MANTISSA_BITS))
).astype(np.int64)


@dataclass(frozen=True, kw_only=True)
class Bands(Windowing):
    """A frame loses its mean, and gets a Hann window. Each band is a triangle over its bins."""

    corners: tuple[int, ...]
    """Bins from 0 to half the frame. Band n rises from corner n, and falls to corner n + 2."""

    def __post_init__(self) -> None:
        super().__post_init__()
        is_frame = SHORTEST <= self.frame <= SAMPLES_AT_A_TIME and self.frame.bit_count() == 1
        edges = (-1, *self.corners, self.frame // 2 + 1)
        if not is_frame or self.bands < 1 or np.diff(edges).min() < 1:
            raise InputError("the front end's frame and bands do not fit together")

    @property
    def bands(self) -> int:
        return len(self.corners) - 2

    @cached_property
    def fft(self) -> Fft:
        return Fft(self.frame)

    @property
    def fft_bytes(self) -> int:
        return 4 * self.frame

    @property
    def row_bytes(self) -> int:
        return 6 * (1 + self.bands)

    @cached_property
    def shares(self) -> Ints:
        """For each bin from 1, the part of its power that goes to the band that rises there."""
        places = np.interp(range(1, self.corners[-1]), self.corners, range(len(self.corners)))
        return np.asarray(np.round(places % 1 * (1 << SHARE_BITS)), np.int64)

    def _analysed(self, frames: Ints) -> Ints:
        """Turns (..., frame) samples of 16 bits into their mean and their bands' levels."""
        rows = frames.reshape(-1, self.frame)
        found = np.zeros((len(rows), 1 + self.bands), np.int64)
        found[:, 0] = round_shift(rows.sum(axis=1), self.frame.bit_length() - 1)
        moving, count = np.flatnonzero(np.ptp(rows, axis=1)), SAMPLES_AT_A_TIME // self.frame
        for some in (moving[at : at + count] for at in range(0, len(moving), count)):
            found[some, 1:] = self._levels(np.ascontiguousarray(rows[some].T) - found[some, 0]).T
        return found.reshape(*frames.shape[:-1], -1)

    def _levels(self, samples: Ints) -> Ints:
        powers, exponents = self.fft.powers(samples)
        powers, shares = np.pad(powers, ((1, 0), (0, 0))), np.append(0, self.shares)[:, None]
        rising, whole = (
            np.add.reduceat(each, self.corners[:-1])
            for each in (powers * shares >> SHARE_BITS, powers)
        )
        sums = rising[:-1] + (whole - rising)[1:]
        top = np.frexp(np.maximum(sums, 1))[1].astype(np.int64) - 1
        mantissas = (sums << MANTISSA_BITS >> top) % (1 << MANTISSA_BITS)
        levels = STEPS * (top + 2 * exponents - UNIT_POWER_BITS) + LOGARITHMS[mantissas]
        return np.where(sums > 0, np.maximum(levels, 0), 0)


@dataclass(frozen=True, kw_only=True)
class Spectrum(Bands, Sampled):
    """For vibration: each channel's mean, as a 16-bit sample, and then its bands."""

    kind: Literal["spectrum"] = "spectrum"

    @property
    def width(self) -> int:
        return self.channels * (1 + self.bands)

    def with_bands(self, most: int) -> Self:
        """Fewer bands save RAM."""
        return replace(self, corners=low_corners(self.frame, most))

    def _features_in_words(self) -> str:
        return (
            f"the mean and {self.bands} bands of each channel, in frames of {self.frame} "
            f"every {self.hop}"
        )


@dataclass(frozen=True, kw_only=True)
class LogMel(Bands):
    """For sound: the bands of one channel of 16-bit samples."""

    kind: Literal["log mel"] = "log mel"

    @property
    def is_sound(self) -> bool:
        return True

    @property
    def width(self) -> int:
        return self.bands

    def with_bands(self, most: int) -> Self:
        assert self.rate
        return replace(self, corners=mel_corners(self.frame, most, self.rate))

    def features(self, frames: Ints) -> Ints:
        return self._analysed(saturate(frames[..., 0, :], SAMPLE.min, SAMPLE.max))[..., 1:]

    def _features_in_words(self) -> str:
        return f"{self.bands} log mel bands, in frames of {self.frame} every {self.hop}"


def low_corners(frame: int, most_bands: int) -> tuple[int, ...]:
    """The corners of bands that are narrow at the low end, where movements lie."""
    return _as_bins(_evenly(frame, most_bands) ** 1.5 * frame / 2)


def mel_corners(frame: int, most_bands: int, rate: float) -> tuple[int, ...]:
    hertz = 700 * np.expm1(_evenly(frame, most_bands) * math.log1p(rate / 2 / 700))
    return _as_bins(hertz * frame / rate)


def _evenly(frame: int, most_bands: int) -> Floats:
    return np.linspace(0, 1, min(most_bands, frame // 4) + 2)


def _as_bins(bins: Floats) -> tuple[int, ...]:
    """Whole bins, no two alike."""
    counts = np.arange(len(bins))
    return tuple((np.maximum.accumulate(np.round(bins).astype(int) - counts) + counts).tolist())
