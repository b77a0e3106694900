"""All that lies between a user's sample and the network."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fixedbp.errors import InputError
from fixedbp.frontends.columns import Columns
from fixedbp.frontends.pictures import PictureLayout, Preparation
from fixedbp.frontends.signals import Signal
from fixedbp.graph import Port
from fixedbp.graph.layer import Box
from fixedbp.numeric.arithmetic import Floats, Ints
from fixedbp.numeric.scaling import Scaling


@dataclass(frozen=True, eq=False)
class FrontEnd:
    shape: tuple[int, ...]
    """The shape of one sample, as the source model has it. The network takes that order, flat."""
    scaling: Scaling
    channels_first: bool = False
    preparation: Preparation | None = None
    columns: Columns = field(default_factory=Columns)
    takes_readings: bool = False
    """Whether it is known that whole numbers in this shape are readings, not a picture's levels."""
    signal: Signal | None = None
    """How a stream of readings becomes samples, for a model of recordings."""
    ports: tuple[Port, ...] = ()
    """The inputs, if there are several. A sample is then one flat row, with them side by side."""
    reset_every: int | None = None
    """For a model with state: so many rows of data are a sequence. None leaves a file's whole."""

    def __post_init__(self) -> None:
        if math.prod(self.shape) != len(self.scaling.unit):
            raise InputError("the scaling of the inputs does not fit their shape")
        if self.preparation and self.preparation.needs_colour and not self.is_colour:
            raise InputError(
                "--bgr, and three numbers for --pixel-mean or --pixel-std, are for colour "
                f"pictures, but the model takes {'x'.join(map(str, self.shape))} values"
            )
        if signal := self.signal:
            if self.reset_every not in (None, 1):
                raise InputError(
                    "a stream resets its state for each window or never: give --reset-every 1, "
                    "or leave it out"
                )
            ends = np.array([self.scaling.offset, self.scaling.unit])
            fits = math.prod(self.shape) == math.prod(signal.shape)
            if not fits or np.ptp(signal.by_frame(ends), axis=1).any():
                raise InputError("a stream needs the same scaling for each of its frames")

    def with_signal(self, signal: Signal) -> Self:
        return replace(self, signal=signal, takes_readings=True, preparation=None)

    def frames_of(self, width: int, *, is_transposed: bool = False) -> tuple[int, bool]:
        """How many rows of so many values a sample has, and whether time is its last axis.

        `is_transposed` serves where the shape does not show that.
        """
        axes, size = [length for length in self.shape if length > 1], math.prod(self.shape)
        is_flat = len(axes) < 2 and not size % width
        if self.ports or not (is_flat or (len(axes) == 2 and width in axes)):
            shape = f"{len(self.ports)} inputs" if self.ports else "x".join(map(str, self.shape))
            raise InputError(f"the model takes {shape}, which is no window of rows of {width}")
        if not is_flat and axes[0] != axes[1]:
            is_transposed = axes[0] == width
        return size // width, is_transposed and 1 < width < size

    @property
    def layout(self) -> PictureLayout | None:
        """How a picture lies in a sample, if one can."""
        return PictureLayout.of(self.shape, self.channels_first)

    @property
    def is_colour(self) -> bool:
        return bool(self.layout and self.layout.is_colour)

    @property
    def pixel_box(self) -> Box | None:
        """The least and the largest value that the preparation can give to each input."""
        if not self.preparation:
            return None
        limits = self.preparation.limits
        low, high = limits[:, self.channel_of_inputs % limits.shape[1]]
        return low, high

    def from_levels(self, levels: NDArray[Any]) -> Floats:
        """The inputs for flat samples of whole pictures' levels, with red as the first colour."""
        assert self.preparation
        pixels = self.preparation.scaled(self._pixels(self.in_colour_order(levels)))
        return self._flat(pixels)

    def in_colour_order(self, x: NDArray[Any]) -> NDArray[Any]:
        """Swaps red and blue in flat samples, if the model takes blue first."""
        is_swapped = self.preparation and self.preparation.bgr
        return self._flat(self._pixels(x)[..., ::-1]) if is_swapped else x

    def _pixels(self, x: NDArray[Any]) -> NDArray[Any]:
        return self.layout.unpack(x) if self.layout and self.is_colour else x

    def _flat(self, pixels: NDArray[Any]) -> NDArray[Any]:
        if self.layout and self.is_colour and self.layout.channels_first:
            pixels = np.moveaxis(pixels, -1, 1)
        return pixels.reshape(len(pixels), len(self.scaling.unit))

    @property
    def channel_of_inputs(self) -> Ints:
        """Each feature of a flat sample is a channel of its own, and a grey picture has one."""
        size, is_first = len(self.scaling.unit), self.channels_first
        count = self.shape[0 if is_first else -1]
        if self.preparation and self.layout:
            count, is_first = self.layout.channels, self.layout.channels_first
        return np.arange(size) // (size // count) if is_first else np.arange(size) % count

    def per_channel(self, x: Floats) -> Floats:
        """The values of flat samples, in order, with a column for each channel."""
        count = int(self.channel_of_inputs[-1]) + 1
        if self.channels_first:
            x = x.reshape(len(x), count, -1).swapaxes(1, 2)
        return x.reshape(-1, count)

    @classmethod
    def plain(cls, inputs: int) -> Self:
        return cls((inputs,), Scaling.identity(inputs))
