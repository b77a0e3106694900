"""The loops of `indirect`, and the order of its weights, for its C and its assembly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fixedbp.codegen.shared.c_types import CType
from fixedbp.codegen.shared.packing import Tiles, half_range, padded, tiles_of
from fixedbp.numeric.arithmetic import Ints

REACH = 32
"""The elements that a Thumb-1 load reaches from its pointer."""


@dataclass(frozen=True)
class IndirectLoop:
    """One pixel. A tile is some channels of one group, or all those of a few small groups."""

    input_type: CType
    weight_type: CType
    accumulator_type: CType
    taps: int
    groups: int
    depth: int
    """The inputs of one group under one tap."""
    outputs: int
    """Of one group."""
    width: int
    """The most channels of a tile."""
    instruction_set: str | None
    is_aligned: bool
    """Whether each pair of inputs starts at a word."""
    multiplies: bool

    @property
    def channels(self) -> int:
        return self.groups * self.outputs

    @property
    def is_long(self) -> bool:
        return self.accumulator_type.bits == 64

    @property
    def is_thumb(self) -> bool:
        return self.instruction_set in ("thumb1", "thumb2", "dsp")

    @property
    def lanes(self) -> int:
        """The inputs of a step. An odd last one has a weight of zero beside its own."""
        return min(self.depth, 2)

    @property
    def steps(self) -> int:
        return -(-self.depth // self.lanes)

    @property
    def has_dual_multiply(self) -> bool:
        return self.instruction_set == "dsp" and self.lanes == 2

    @property
    def interleaved(self) -> int:
        """How many channels' weights take turns in a word, as SXTB16 wants them."""
        return 2 if self.has_dual_multiply and self.weight_type.bits == 8 else 1

    @cached_property
    def blocks(self) -> list[Tiles]:
        """Of groups."""
        together = min(self.width // self.outputs, REACH // self.depth)
        return tiles_of(self.groups, max(together, 1))

    def tiles_in(self, block: Tiles) -> list[Tiles]:
        """As even as can be, since a narrow tile is slow."""
        channels = block.width * self.outputs
        width = -(-channels // -(-channels // self.width))
        return tiles_of(channels, width + -width % self.interleaved)

    @property
    def tiles(self) -> list[tuple[Tiles, Tiles]]:
        return [(block, tile) for block in self.blocks for tile in self.tiles_in(block)]

    @property
    def offset(self) -> int:
        """Added to each weight, since Thumb-1's signed loads take an instruction more."""
        pays = self.instruction_set == "thumb1" and self.blocks[0].width == 1 and not self.is_long
        return half_range(self.weight_type.bits) * pays

    def step_length(self, width: int) -> int:
        """The weights of one step of a tile."""
        return self.lanes * (width + -width % self.interleaved)

    def place(self, channel: int, lane: int) -> int:
        """Of a weight, within its step."""
        word, turn = divmod(channel, self.interleaved)
        return (word * self.lanes + lane) * self.interleaved + turn

    @property
    def length(self) -> int:
        each = (a.tiles * b.tiles * self.step_length(b.width) for a, b in self.tiles)
        return self.taps * self.steps * sum(each)

    def pack(self, weights: Ints) -> Ints:
        by_step = padded(weights.reshape(self.taps, self.depth, -1), self.lanes, axis=1)
        widths = [
            tile.width
            for block in self.blocks
            for tile in self.tiles_in(block) * block.tiles
            for _ in range(tile.tiles)
        ]
        shape = self.taps * self.steps, self.lanes, -1, self.interleaved
        tiles = np.split(by_step, np.cumsum(widths[:-1], dtype=int), axis=2)
        parts = (padded(each, self.interleaved).reshape(shape).swapaxes(1, 2) for each in tiles)
        return np.concatenate([each.ravel() for each in parts]) + self.offset
