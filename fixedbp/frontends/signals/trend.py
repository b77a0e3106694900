"""Each channel's mean and slope. templates/output/stream/trend.c.j2 does the same in C."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fixedbp.errors import InputError
from fixedbp.frontends.signals.sampled import SAMPLES_AT_A_TIME, Sampled
from fixedbp.numeric.arithmetic import Ints


@dataclass(frozen=True, kw_only=True)
class Trend(Sampled):
    """The two sums to which the mean and the least-squares slope are proportional."""

    kind: Literal["trend"] = "trend"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 < self.frame <= SAMPLES_AT_A_TIME:
            raise InputError(f"a slope needs a --window of 2 to {SAMPLES_AT_A_TIME:,} readings")

    @property
    def width(self) -> int:
        return 2 * self.channels

    @property
    def shift(self) -> int:
        """Each term of a slope loses so many bits, so that their sum fits 32."""
        return max(0, 2 * (self.frame - 1).bit_length() - 16)

    def _analysed(self, frames: Ints) -> Ints:
        terms = frames * np.arange(1 - self.frame, self.frame, 2) >> self.shift
        return np.stack([frames.sum(axis=-1), terms.sum(axis=-1)], axis=-1)

    def _features_in_words(self) -> str:
        return "the mean and the slope of each channel"
