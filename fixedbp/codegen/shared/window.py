"""Where a window lies on its input: which taps meet padding, and a patch as contiguous runs."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedbp.graph import Layer, Pool, Shape, Weighted, Window
from fixedbp.graph.window import NO_PADDING, POINT


@dataclass(frozen=True)
class Axis:
    inputs: int
    outputs: int
    size: int
    stride: int
    dilation: int
    before: int
    """The padding before the first input."""

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def position(self, output: int, tap: int = 0) -> int:
        """In the input. Padding lies outside of it."""
        return output * self.stride + tap * self.dilation - self.before

    @cached_property
    def on_input(self) -> NDArray[np.bool_]:
        """By output and tap: whether it is no padding."""
        starts = np.arange(self.outputs)[:, None] * self.stride - self.before
        positions = starts + np.arange(self.size) * self.dilation
        return (positions >= 0) & (positions < self.inputs)

    @property
    def unpadded(self) -> range:
        """The outputs whose windows hold no padding."""
        end = (self.before + self.inputs - self.span) // self.stride + 1
        return range(-(-self.before // self.stride), max(end, 0))

    @cached_property
    def regions(self) -> list[tuple[range, tuple[int, ...]]]:
        """Runs of outputs that are equally padded, each with its taps that are no padding."""
        taps = [tuple(np.flatnonzero(row).tolist()) for row in self.on_input]
        runs = [list(run) for _, run in groupby(range(self.outputs), taps.__getitem__)]
        return [(range(run[0], run[-1] + 1), taps[run[0]]) for run in runs]


class Loop(NamedTuple):
    times: int
    step: int


@dataclass(frozen=True)
class Patch:
    """The inputs under a window, as the fewest nested loops from the first of them."""

    loops: tuple[Loop, ...]
    """From the outermost."""

    @classmethod
    def contiguous(cls, length: int) -> "Patch":
        return cls((Loop(length, 1),))

    @property
    def terms(self) -> int:
        return prod(loop.times for loop in self.loops)

    @property
    def runs(self) -> int:
        """How often the innermost loop starts."""
        return self.terms // self.loops[-1].times

    def __str__(self) -> str:
        texts = (
            f"{times} {'inputs' if loop == len(self.loops) else 'runs'}"
            + (f", {step} apart" + "," * (loop < len(self.loops))) * (step > 1)
            for loop, (times, step) in enumerate(self.loops, 1)
        )
        return " of ".join(texts)


@dataclass(frozen=True)
class Geometry:
    shape: Shape
    """Of the input."""
    window: Window

    @staticmethod
    def of(layer: Layer) -> "Geometry":
        """A layer with no window takes one pixel at a time."""
        if isinstance(layer, Weighted | Pool):
            return _shared(layer.shape, layer.window)
        return _shared(layer.output_shape, POINT)

    @cached_property
    def axes(self) -> tuple[Axis, Axis]:
        """Down, and across."""
        window, output = self.window, self.window.output_shape(self.shape, 1)
        before = (each for each, _ in window.padding)
        numbers = self.shape, output, window.size, window.stride, window.dilation, before
        down, across = map(Axis, *numbers)
        return down, across

    @property
    def down(self) -> Axis:
        return self.axes[0]

    @property
    def across(self) -> Axis:
        return self.axes[1]

    @property
    def pixels(self) -> int:
        """Of the output."""
        return self.down.outputs * self.across.outputs

    @property
    def is_padded(self) -> bool:
        return self.window.padding != NO_PADDING

    @property
    def unpadded_pixels(self) -> int:
        return len(self.down.unpadded) * len(self.across.unpadded)

    @property
    def share_on_input(self) -> float:
        """Of the taps of all windows, those that are no padding."""
        return prod(float(axis.on_input.mean()) for axis in self.axes)

    @property
    def always_meets_input(self) -> bool:
        return all(axis.on_input.any(axis=1).all() for axis in self.axes)

    @property
    def row_length(self) -> int:
        return self.shape.width * self.shape.channels

    @property
    def steps(self) -> tuple[int, int]:
        """From a window to the next down, and to the next across, in the input's elements."""
        return self.down.stride * self.row_length, self.across.stride * self.shape.channels

    @property
    def tap_steps(self) -> tuple[int, int]:
        """Likewise from a tap to the next."""
        return self.down.dilation * self.row_length, self.across.dilation * self.shape.channels

    @property
    def tap_offsets(self) -> list[int]:
        """Of each tap of a window from its first, row by row."""
        return [int(np.dot(tap, self.tap_steps)) for tap in np.ndindex(self.window.size)]

    @property
    def origin(self) -> int:
        """Where the first window starts. With padding, that is before the input."""
        return -(self.down.before * self.row_length + self.across.before * self.shape.channels)

    def patch(self, *, all_channels: bool = True) -> Patch:
        loops = [Loop(self.shape.channels if all_channels else 1, 1)]
        for outer in reversed(list(map(Loop, self.window.size, self.tap_steps))):
            inner = loops[0]
            if inner.times == 1 < outer.times:
                loops[0] = outer
            elif outer.step == inner.times * inner.step:
                loops[0] = Loop(outer.times * inner.times, inner.step)
            elif outer.times > 1:
                loops.insert(0, outer)
        return Patch(tuple(loops))

    @property
    def has_contiguous_patches(self) -> bool:
        return self.patch() == Patch.contiguous(self.window.taps * self.shape.channels)

    @property
    def flattened(self) -> "Geometry":
        """If its window is one pixel, all pixels in one row."""
        row = Shape(1, self.shape.pixels, self.shape.channels)
        return _shared(row, POINT) if self.window == POINT else self

    @property
    def as_row(self) -> "Geometry":
        """A single column of pixels turned into a row, which lies the same in memory."""
        return self if self.window.padded(self.shape).width > 1 else self._turned

    @property
    def as_column(self) -> "Geometry":
        """The reverse."""
        return self if self.window.padded(self.shape).height > 1 else self._turned

    @property
    def _turned(self) -> "Geometry":
        height, width, channels = self.shape
        window = Window(*(each[::-1] for each in vars(self.window).values()))
        return _shared(Shape(width, height, channels), window)


_shared = lru_cache(4096)(Geometry)  # a search for row tiles asks about the same windows often
