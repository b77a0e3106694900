"""Drivers: the loops over a layer's outputs, around the calls of a family's microkernels.

A driver also deals with padding, and requantizes where the kernel does not. Each has its template
in templates/drivers/.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from fixedbp.codegen.shared.c_types import Array, Biases, CType
from fixedbp.codegen.shared.line_buffer import LineBuffer
from fixedbp.codegen.shared.microkernel import Microkernel
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.window import Geometry
from fixedbp.graph import Layer, Window
from fixedbp.numeric.arithmetic import Ints

Scratch: TypeAlias = dict[str, tuple[CType, int]]
"""The type and length of each array that a layer needs while it runs, by its name in C."""

INPUT, INPUT2, OUTPUT, ACCUMULATORS = "{input}", "{input2}", "{output}", "{accumulators}"
"""Arguments that a driver fills in."""

# Instructions of C: to move a word or a byte, for a turn of four words, and for a tap's loops.
_MOVE, _TURN, _TAP, _WINDOW = 2, 2, 7, 24


class Address(NamedTuple):
    """Of an element of constants, or of scratch space. It steps with the driver's variables."""

    array: Array | str
    steps: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, array: Array | str, **steps: int) -> "Address":
        return cls(array, tuple(steps.items()))

    def terms(self, variables: Mapping[str, str | None]) -> list[tuple[str | None, int]]:
        return [(variables.get(name), step) for name, step in self.steps]


class Call:
    def __init__(self, microkernel: Microkernel, *arguments: str | int | Array | Address | None):
        """An argument that is None is left out."""
        self.microkernel = microkernel
        given = (each for each in arguments if each is not None)
        self.arguments = [Address(each) if isinstance(each, Array) else each for each in given]

    @property
    def arrays(self) -> list[Array]:
        named = (each.array for each in self.arguments if isinstance(each, Address))
        return [array for array in named if isinstance(array, Array)]


@dataclass(frozen=True, eq=False)
class Accumulators:
    """Scratch space in which calls leave exact sums, pixel by pixel.

    Unless a kernel's own call requantizes them, the driver stores
    requantize((accumulator + bias) * factor + addend).
    """

    type: CType
    channels: int
    """Of a pixel. If those are fewer than the layer's, each group is requantized by itself."""
    spare: int = 0
    """Further elements at the end."""
    bias: Biases | int = 0
    factor: int = 1
    addend: int = 0
    reader: str = ""
    """A helper that gives accumulator i of the array, if it is not simply element i."""
    ends_with_correction: bool = False
    """Whether the last element is to be taken off every accumulator."""
    step: int = 0
    """From one channel to the next, if they lie channel by channel instead."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Driver:
    template: ClassVar[str]

    calls: Sequence[Call] = ()
    inline: str = ""
    """A template whose `body` stands in place of the calls. It may make them itself."""
    groups: int = 1
    """Of channels, for each of which it makes the calls, with the variable `group`."""
    copies: int = 1
    """Likewise with `copy`, for each output channel of one input channel."""
    accumulators: Accumulators | None = None
    unrolls_list: bool = False
    """Whether a window with no padding gets its pointers with no loop and no test."""
    last_calls: Sequence[Call] = ()
    """For each pixel, in place of the driver's requantization, where it goes by pixels."""
    is_rolled: bool = False
    """Whether the compiler is told not to unroll its loops."""

    @property
    def all_calls(self) -> Sequence[Call]:
        return self.calls

    @property
    def microkernels(self) -> list[Microkernel]:
        return [call.microkernel for call in self.all_calls]

    @property
    def arrays(self) -> list[Array]:
        bias = self.accumulators and self.accumulators.bias
        own = bias.arrays if isinstance(bias, Biases) else []
        return [*(array for call in self.all_calls for array in call.arrays), *own]

    @property
    def pixels_at_once(self) -> int | None:
        """If it finishes pixels in order, so many at a time, its output can overlap its input.

        It must then never read under the windows of finished pixels alone.
        """
        return 1

    def passes(self, spec: LayerSpec[Layer]) -> int:
        """About how often it reads the layer's constants."""
        return -(-spec.shape.pixels // (self.pixels_at_once or 1))

    def scratch(self, spec: LayerSpec[Layer]) -> Scratch:
        if not (own := self.accumulators):
            return {}
        return {"accumulators": (own.type, (self.pixels_at_once or 1) * own.channels + own.spare)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Flat(Driver):
    """One call for the whole tensor."""

    template = "flat"

    is_in_order: bool = True

    @property
    def pixels_at_once(self) -> int | None:
        return 1 if self.is_in_order else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Pixels(Driver):
    """Pixel by pixel. A dense layer is one pixel.

    With `padding`, the `calls` take only windows that lie wholly on the input, and `edge_calls`
    take the others, or all if there are no `calls`. Without it, calls must deal with any padding.
    """

    template = "pixels"

    padding: Literal["im2col", "pointers"] | None = None
    """The edge's input is a copy of the patch, or a list with a pointer for each tap."""
    edge_calls: Sequence[Call] = ()
    rest: "PixelBlocks | None" = None
    """What takes over, from the start of one of its blocks, if the inline template says so."""

    @property
    def all_calls(self) -> Sequence[Call]:
        later = self.rest.all_calls if self.rest else ()
        return [*self.calls, *self.edge_calls, *self.last_calls, *later]

    @property
    def pixels_at_once(self) -> int:
        return self.rest.pixels_at_once if self.rest else 1

    def scratch(self, spec: LayerSpec[Layer]) -> Scratch:
        type, channels = spec.input.type, spec.input.shape.channels
        patch = spec.geometry.window.taps * channels * (self.padding == "im2col")
        zeros = channels * (self.padding == "pointers" and spec.geometry.is_padded)
        own = super().scratch(spec) | {"patch": (type, patch), "padding": (type, zeros)}
        return own | (self.rest.scratch(spec) if self.rest else {})


class Region(NamedTuple):
    """Rows of the output that take the same calls."""

    rows: range
    calls: Sequence[Call]
    start: int = 0
    """The index in the input of its first window's first row."""
    skipped: int = 0
    """The inputs after that, which its calls are not given."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows(Driver):
    """Row by row, or `block` rows at a time, which the calls get as `{rows}`.

    Without `padding`, the calls must deal with any padding. They always do with that at the sides,
    unless a line buffer holds it.
    """

    template = "rows"

    geometry: Geometry
    regions: Sequence[Region]
    block: int = 1
    padding: Literal["copy"] | LineBuffer | None = None
    """With `copy`, the rows under a window that meets padding are first copied together."""
    by_pixel: bool = False
    """Whether the calls finish a row's pixels in order."""

    @classmethod
    def region(cls, geometry: Geometry, *calls: Call) -> list[Region]:
        """For calls that take every row."""
        top = geometry.down.position(0) * geometry.row_length
        return [Region(range(geometry.down.outputs), calls, top)]

    @property
    def line_buffer(self) -> LineBuffer | None:
        return self.padding if isinstance(self.padding, LineBuffer) else None

    @property
    def copied_rows(self) -> int:
        """Of the output."""
        down = self.geometry.down
        return (down.outputs - len(down.unpadded)) * (self.padding == "copy")

    @property
    def all_calls(self) -> Sequence[Call]:
        return [call for region in self.regions for call in region.calls]

    @property
    def microkernels(self) -> list[Microkernel]:
        return [*(self.line_buffer.microkernels if self.line_buffer else ()), *super().microkernels]

    @property
    def pixels_at_once(self) -> int:
        rows = min(self.block, max(len(region.rows) for region in self.regions))
        return 1 if self.by_pixel else rows * self.geometry.across.outputs

    def scratch(self, spec: LayerSpec[Layer]) -> Scratch:
        if lines := self.line_buffer:
            return {"lines": (lines.type, lines.length + lines.spare)} | super().scratch(spec)
        edge = self.geometry.down.span * self.geometry.row_length * bool(self.copied_rows)
        return {"edge": (spec.input.type, edge)} | super().scratch(spec)


class Block(NamedTuple):
    """So many pixels, which a layer has so many times."""

    pixels: int
    times: int
    im2col: Call
    """It gets `{pixel_step}` and `{run_step}` too."""
    call: Call | None = None
    """None if the first also multiplies."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PixelBlocks(Driver):
    """Several pixels at a time, also from row to row, whose patches a kernel's own im2col takes.

    Windows that hold padding, or that are not evenly spaced, are first copied together.
    """

    template = "pixel_blocks"

    geometry: Geometry
    blocks: Sequence[Block]
    """The full ones, if there are any, and then the remainder."""
    width: int
    """The pixels of a full block."""
    copies_runs: bool
    """Whether short taps may be copied a run at a time, which takes more code."""
    is_aligned: bool = False
    """Whether taps are copied as whole words, for a core that cannot load unaligned ones."""

    @staticmethod
    def runs(geometry: Geometry, groups: int) -> tuple[int, int | None]:
        """How many runs of the input a group's patch is, and how far apart; None if uneven."""
        (down, across), (row_step, tap_step) = geometry.window.size, geometry.tap_steps
        if across > 1 and tap_step != geometry.shape.channels // groups:
            return (across, tap_step) if down == 1 else (1, None)
        # Rows that follow each other stay apart, or a row tile's weights would lie differently.
        return down, row_step

    @property
    def group_inputs(self) -> int:
        return self.geometry.shape.channels // self.groups

    @property
    def terms(self) -> int:
        return self.geometry.window.taps * self.group_inputs

    @property
    def run_length(self) -> int:
        return self.terms // self.runs(self.geometry, self.groups)[0]

    @property
    def run_step(self) -> int | None:
        return self.runs(self.geometry, self.groups)[1]

    @cached_property
    def is_even(self) -> bool:
        """Whether all windows lie on the input, one step apart, even from row to row."""
        geometry, (down, across) = self.geometry, self.geometry.steps
        wraps = geometry.down.outputs == 1 or down == geometry.across.outputs * across
        return geometry.unpadded_pixels == geometry.pixels and wraps and self.run_step is not None

    @property
    def direct_columns(self) -> range:
        """Those at which a full block starts and ends with no padding to its sides."""
        return self.geometry.across.unpadded[: 1 - self.width]

    @cached_property
    def copied(self) -> Ints:
        """The pixels whose windows are copied."""
        pixels = np.arange(self.geometry.pixels * (not self.is_even))
        y, x = np.divmod(pixels - pixels % self.width, self.geometry.across.outputs)
        is_direct = _among(y, self.geometry.down.unpadded) & _among(x, self.direct_columns)
        return pixels if self.run_step is None else pixels[is_direct == 0]

    @property
    def columns_copied_in_runs(self) -> range:
        """Those with no padding to their sides, if taps are so short that their loop would tell."""
        has_runs = self.run_step is not None and self.run_length > self.group_inputs
        is_short = copy_instructions(self.group_inputs) <= _TAP
        return (
            self.geometry.across.unpadded
            if has_runs and is_short and self.copies_runs
            else range(0)
        )

    @property
    def first_column(self) -> Geometry:
        """The taps at which a window's runs start, as they move down one column of the input."""
        window = self.geometry.window
        rows, padding = (window.size[0], 1), (window.padding[0], (0, 0))
        column = Window(rows, (window.stride[0], 1), padding, window.dilation)
        return Geometry(self.geometry.shape, column)

    @property
    def copying_instructions(self) -> int:
        """For one group."""
        by_runs = self.terms // self.run_length * (_TAP + copy_instructions(self.run_length))
        by_taps = self.geometry.window.taps * (_TAP + copy_instructions(self.group_inputs))
        in_runs = _among(self.copied % self.geometry.across.outputs, self.columns_copied_in_runs)
        return int((_WINDOW + np.where(in_runs, by_runs, by_taps)).sum())

    @property
    def all_calls(self) -> Sequence[Call]:
        own = (call for block in self.blocks for call in (block.im2col, block.call) if call)
        return [*own, *self.last_calls]

    @property
    def pixels_at_once(self) -> int:
        return self.blocks[0].pixels

    def scratch(self, spec: LayerSpec[Layer]) -> Scratch:
        windows = self.pixels_at_once * self.terms * bool(len(self.copied))
        return {"windows": (spec.input.type, windows)} | super().scratch(spec)


def copy_instructions(length: int) -> int:
    """To copy or to fill so many bytes, a word at a time."""
    return _MOVE * (-(-length // 4) if length >= 4 else length) + _TURN * (length // 16)


def _among(values: Ints, allowed: range) -> Ints:
    return np.asarray((values >= allowed.start) & (values < allowed.stop))
