"""The driver for kernels that take rectangles of pixels. Its template is drivers/pixel_tiles.j2."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

from fixedbp.codegen.shared.drivers import Call, Driver, Scratch, copy_instructions
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.window import Axis, Geometry
from fixedbp.graph import Layer, Window

# Instructions of C: for a tile, for each call, and for a pixel that is copied.
_TILE_COST, _CALL_COST, _PIXEL_COST = 22, 7, 8
_BYTE_COST = 2.5  # where a word must be aligned


class Cut(NamedTuple):
    """Along one axis: the outputs of a tile, and the taps of a piece of the window."""

    outputs: int
    taps: int

    def pieces(self, axis: Axis) -> int:
        return -(-axis.size // self.taps)

    def starts(self, axis: Axis) -> list[int]:
        """The last tile moves back until it fits, and so gives some outputs again."""
        last = axis.outputs - self.outputs
        return [*range(0, last, self.outputs), last]


@dataclass(frozen=True, eq=False, kw_only=True)
class PixelTiles(Driver):
    """Several tiles at a time, at stride 1. All their inputs are read before any is written.

    The `calls` are for each group of channels, of which the last moves back until it fits.
    """

    template = "pixel_tiles"

    geometry: Geometry
    cuts: tuple[Cut, Cut]
    tiles_at_once: int
    group_channels: int
    is_aligned: bool
    """Whether pixels are copied as whole words, for a core that cannot load unaligned ones."""
    first_calls: Sequence[Call]
    """For each group, before any tile."""
    gather: Call
    """For each `tile`, and each piece `down` and `across`. It gets `{row_step}` too."""
    scatter: Call
    """After the `calls`, for each `tile`. The group starts at `channel`."""

    @property
    def pieces(self) -> list[int]:
        return list(map(Cut.pieces, self.cuts, self.geometry.axes))

    @cached_property
    def starts(self) -> list[list[int]]:
        return list(map(Cut.starts, self.cuts, self.geometry.axes))

    @cached_property
    def blocks(self) -> list[list[tuple[int, ...]]]:
        """Each tile's first pixel. The last block is filled up with the last tile."""
        tiles, count = list(product(*self.starts)), self.tiles_at_once
        tiles += tiles[-1:] * (-len(tiles) % count)
        return [tiles[first : first + count] for first in range(0, len(tiles), count)]

    @cached_property
    def under(self) -> Geometry:
        """Of the inputs under a tile, with whole pieces of the window."""
        sizes, padding = [], []
        for cut, axis in zip(self.cuts, self.geometry.axes, strict=True):
            sizes.append(size := cut.outputs - 1 + cut.taps * cut.pieces(axis))
            after = axis.position(axis.outputs - cut.outputs, size) - axis.inputs
            padding.append((axis.before, max(after, 0)))
        window = Window((sizes[0], sizes[1]), padding=(padding[0], padding[1]))
        return Geometry(self.geometry.shape, window)

    @cached_property
    def copied(self) -> int:
        """How many tiles meet padding, so that their inputs are first copied together."""
        down, across = (axis.unpadded for axis in self.under.axes)
        return sum(y not in down or x not in across for block in self.blocks for y, x in block)

    @property
    def all_calls(self) -> Sequence[Call]:
        return [*self.first_calls, self.gather, *self.calls, self.scatter]

    @cached_property
    def pixels_at_once(self) -> int:
        """The most from the first pixel of a later block to the last that is written."""
        width, (down, across) = self.geometry.across.outputs, self.cuts
        firsts = [[y * width + x for y, x in block] for block in self.blocks]
        reach = (down.outputs - 1) * width + across.outputs
        pairs = pairwise(firsts)
        return max([1, *(max(done) + reach - min(later) for done, later in pairs)])

    def passes(self, spec: LayerSpec[Layer]) -> int:
        return 1 if self.first_calls else len(self.blocks)

    def scratch(self, spec: LayerSpec[Layer]) -> Scratch:
        window = self.under.window.taps * self.geometry.shape.channels * bool(self.copied)
        made = {"window": (spec.input.type, window)}
        if own := self.accumulators:
            made["accumulators"] = (
                own.type,
                self.cuts[0].outputs * self.cuts[1].outputs * own.channels,
            )
        return made

    def instructions(self, *, loads_any_word: bool) -> float:
        """Its own."""
        tiles, channels = len(self.blocks) * self.tiles_at_once, self.geometry.shape.channels
        in_words = loads_any_word or self.is_aligned
        copying = copy_instructions(channels) if in_words else _BYTE_COST * channels
        calls = tiles * (self.pieces[0] * self.pieces[1] + self.groups)
        calls += self.groups * (len(self.blocks) * len(self.calls) + len(self.first_calls))
        copies = self.copied * self.under.window.taps * (_PIXEL_COST + copying)
        return tiles * _TILE_COST + calls * _CALL_COST + copies
