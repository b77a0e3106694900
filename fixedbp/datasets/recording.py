"""Readings that follow each other with no gap, and have one label."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from fixedbp import limits
from fixedbp.errors import InputError
from fixedbp.numeric.arithmetic import Floats

_SAME_RATE = 0.02
"""Clocks that differ by less are taken to be alike."""
_MOST_UPSAMPLING, _MOST_DOWNSAMPLING = 16, 1000


@dataclass(frozen=True, eq=False)
class Recording:
    name: str
    values: Floats
    """A row for each reading, in the user's units. Sound counts in steps of a 16-bit sample."""
    rate: float | None
    is_sound: bool = False
    is_clip: bool = True
    """A whole file or capture, which gives a window however short it is; not a piece of one."""
    start: int = 0
    """The place of its first reading in its file."""
    rate_error: float = 0.0
    """The share by which its clock may have the rate wrong."""
    follows_stall: bool = False
    """Whether a few readings were lost just before it."""
    targets: Floats | None = None
    """A regression's, with a row for each reading."""

    @property
    def length(self) -> int:
        return len(self.values)

    def piece(self, start: int, stop: int) -> Self:
        is_clip = self.is_clip and stop - start == self.length
        values, targets = self.values[start:stop], None
        if self.targets is not None:
            targets = self.targets[start:stop]
        return replace(
            self, values=values, targets=targets, is_clip=is_clip, start=self.start + start
        )

    @property
    def scale(self) -> float:
        """The root mean square of its readings, which a change of units changes."""
        return float(np.sqrt(np.square(self.values).mean()))

    def has_rate(self, rate: float) -> bool:
        return not self.rate or abs(self.rate / rate - 1) <= max(_SAME_RATE, self.rate_error)

    def at_rate(self, rate: float | None) -> Self:
        if not rate or not self.rate or self.has_rate(rate):
            return self
        if not 1 / _MOST_DOWNSAMPLING <= rate / self.rate <= _MOST_UPSAMPLING:
            raise InputError(
                f"{self.name} has a rate of {self.rate:g} Hz, too far from {rate:g} Hz to convert"
                + "; --sample-rate states the rate of logs" * (not self.is_sound)
            )
        from scipy.signal import resample_poly

        limits.READINGS.check(round(self.values.size * rate / self.rate))
        ratio = Fraction(rate / self.rate).limit_denominator(max(1000, round(self.rate / rate)))
        # The filter's gain is not quite 1, which would show on an offset such as gravity.
        mean = self.values.mean(axis=0)
        values = resample_poly(self.values - mean, *ratio.as_integer_ratio(), padtype="edge") + mean
        values, start, targets = (
            np.asarray(values, self.values.dtype),
            round(self.start * ratio),
            None,
        )
        if self.targets is not None:
            times = np.arange(len(values)) / float(ratio), np.arange(self.length)
            targets = np.column_stack([np.interp(*times, column) for column in self.targets.T])
        return replace(self, values=values, targets=targets, rate=rate, start=start)
