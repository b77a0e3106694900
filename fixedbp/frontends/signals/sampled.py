"""Readings as 16-bit samples. templates/output/stream/sampled.c.j2 does the same in C."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fixedbp.frontends.conversion import Conversion
from fixedbp.frontends.signals.windowing import Windowing
from fixedbp.numeric.arithmetic import Ints
from fixedbp.numeric.formats import Format
from fixedbp.numeric.scaling import Scaling

SAMPLE = Format.q(16, 0)
SAMPLES_AT_A_TIME = 1 << 15


@dataclass(frozen=True, kw_only=True)
class Sampled(Windowing):
    middles: tuple[float, ...]
    steps: tuple[float, ...]
    """What a sample of 0, and one step of it, are in each channel's units."""

    @cached_property
    def sampling(self) -> Conversion:
        scaling = Scaling(np.array(self.middles), np.array(self.steps))
        return Conversion(scaling, SAMPLE, [self.decimals] * self.channels, into_network=True)

    @abstractmethod
    def _analysed(self, frames: Ints) -> Ints:
        """Turns (..., frame) samples into (..., features of a channel)."""

    def features(self, frames: Ints) -> Ints:
        rows, count = frames.reshape(-1, *frames.shape[-2:]), SAMPLES_AT_A_TIME // self.frame
        found = [
            self._analysed(self.sampling(rows[at : at + count].swapaxes(1, 2)).swapaxes(1, 2))
            for at in range(0, len(rows), count)
        ]
        return np.concatenate(found).reshape(*frames.shape[:-2], -1)
