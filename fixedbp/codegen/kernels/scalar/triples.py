"""Convolutions whose time no input can change: three pixels' sums in two words.

For pixels p, q and r, the words U = p + 2^11 q and V = q + 2^11 r are multiplied by plain weights,
and wrap. The sums of U - 2^11 V have p's sum in their low 22 bits, and the other two follow.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fixedbp.codegen.asm.builder import Builder
from fixedbp.codegen.kernels.scalar import triples_riscv, triples_thumb
from fixedbp.codegen.kernels.scalar.convolution import fitting, forms_for, requantized
from fixedbp.codegen.kernels.scalar.cores import THUMB, ByCore
from fixedbp.codegen.kernels.scalar.loops import TriplesLoop
from fixedbp.codegen.shared.c_types import INT8, UINT32, Array, CType
from fixedbp.codegen.shared.drivers import (
    ACCUMULATORS,
    INPUT,
    Accumulators,
    Address,
    Block,
    Call,
    PixelBlocks,
    Scratch,
)
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.microkernel import Microkernel
from fixedbp.codegen.shared.packing import Tiles, padded, tiles_of
from fixedbp.codegen.shared.requantize.folded import Folded
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Weighted
from fixedbp.numeric.arithmetic import Ints

PIXELS = TriplesLoop.pixels
_MOST_TERMS = 128  # of a piece, each of which takes 16 bytes of scratch space
_UNROLL = ByCore(8, 8, 4)
# Instructions of C: to pack a pixel's input, to clear an accumulator, for a call, for a block.
_PACK, _CLEAR, _CALL, _BLOCK = ByCore(3.7, 2.7, 3.5), 2, 10, 50
_C_PRODUCT, _C_SUM = 2.2, 7


@dataclass(frozen=True)
class MultiplyTriples(Microkernel):
    template = "kernels/scalar/multiply_triples"
    usual_callers = 3

    loop: TriplesLoop
    instruction_set: str | None

    @property
    def name(self) -> str:
        return f"multiply_triples_{self.loop.width}_channels"

    @property
    def code_bytes(self) -> int:
        return int(self._code(1).code_bytes * ByCore(0.55, 0.8, 1)(self.instruction_set))

    @property
    def assembly(self) -> Builder | None:
        return self._code(1) if self.instruction_set else None

    def _code(self, turns: int) -> Builder:
        if self.instruction_set in THUMB:
            return triples_thumb.triples(
                self.loop, turns, is_thumb2=self.instruction_set != THUMB[0]
            )
        return triples_riscv.triples(self.loop, turns)

    def instructions(self, terms: int) -> float:
        if not self.instruction_set:
            return PIXELS * self.loop.width * (_C_PRODUCT * terms + _C_SUM)
        return self._code((terms - self.loop.head) // self.loop.unroll).instructions()


class Pieces(NamedTuple):
    """So many equal parts of some runs of a patch, and what multiplies them for each tile."""

    part: Tiles
    microkernels: tuple[MultiplyTriples, ...]


@dataclass(frozen=True)
class Triples(Microkernel):
    template = "kernels/scalar/triples"
    is_noinline = True

    has_rest: bool
    """Whether a last block has fewer pixels."""
    type: CType
    centre: int
    runs: int
    length: int
    runs_at_once: int
    pieces: tuple[Pieces, ...]
    tiles: tuple[Tiles, ...]

    @property
    def name(self) -> str:
        return f"convolve_triples_{self.terms}x{self.tiles[-1].end}"

    @property
    def terms(self) -> int:
        return self.runs * self.length

    @property
    def needs(self) -> tuple[MultiplyTriples, ...]:
        return tuple(each for piece in self.pieces for each in piece.microkernels)

    @property
    def loop(self) -> TriplesLoop:
        return self.needs[0].loop

    @property
    def centres(self) -> int:
        """In both halves of a packed word."""
        return self.centre * (1 + (1 << self.loop.shift)) & 0xFFFFFFFF

    @property
    def code_bytes(self) -> int:
        return 60 + len(self.pieces) * (160 + 40 * len(self.tiles))

    @property
    def instructions(self) -> float:
        pack = _PACK(self.needs[0].instruction_set) + bool(self.centre)
        count = pack * self.terms * PIXELS + _CLEAR * PIXELS * self.tiles[-1].end * self.loop.adds
        for part, microkernels in self.pieces:
            terms = self.runs_at_once * part.width
            calls = zip(self.tiles, microkernels, strict=True)
            each = sum(own.tiles * (_CALL + made.instructions(terms)) for own, made in calls)
            count += self.runs // self.runs_at_once * part.tiles * each
        return count


class Blocks(NamedTuple):
    """All of a kernel but its requantization."""

    driver: PixelBlocks
    scratch: Scratch
    instructions: float

    @property
    def alignment(self) -> int:
        return 4 if self.driver.is_aligned and len(self.driver.copied) else 1


def triples(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    # A Cortex-M3 multiplies slowly, so there it pays only if few inputs could be skipped.
    is_slow = spec.core.instruction_set == "thumb2" and spec.statistics.off_zero_point < 0.9
    is_wide = spec.shape.channels > spec.layer.groups and spec.shape.pixels > PIXELS // 2
    if is_wide and spec.layer.stored_weight_bits == 8 and not is_slow:
        asked = replace(spec, for_speed=True) if spec.is_slow_when_small else spec
        yield from fitting(_kernel(spec, form) for form in forms_for(asked, most_bits=16))


def tiles_for(spec: LayerSpec[Weighted]) -> list[Tiles]:
    """Of one group's channels, filled up to whole quads."""
    channels = spec.shape.channels // spec.layer.groups
    return tiles_of(channels + -channels % 4, 2 * spec.core.accumulators)


def _kernel(spec: LayerSpec[Weighted], form: Folded | None) -> Kernel:
    layer = spec.layer

    def stored(tiles: Tiles) -> Ints:
        """Group by group, tile by tile, and input by input."""
        own = padded(layer.weights.reshape(layer.terms, layer.groups, -1), 4)
        own = own[..., tiles.first : tiles.end].reshape(*own.shape[:2], tiles.tiles, -1)
        return own.transpose(1, 2, 0, 3)

    names = (f"{spec.name}_weights" + f"_from{e.first}" * bool(e.first) for e in tiles_for(spec))
    weights = [
        Array(name, INT8, partial(stored, tiles))
        for name, tiles in zip(names, tiles_for(spec), strict=True)
    ]
    made = blocks(spec, weights, 0, _UNROLL(spec.core.instruction_set), _MOST_TERMS)
    driver, requantizing = requantized(spec, form, made.driver, 0)
    return Kernel(
        spec,
        "triples",
        "six pixels at a time, three to two multiplies",
        driver,
        lambda _: made.instructions + requantizing,
        fuses=bool(form),
        alignment=made.alignment,
        own_scratch=made.scratch,
        notes=["Weights lie tile by tile, and within a tile input by input.", spec.zero_point_note],
        code_bytes=code_bytes(driver),
        stack_bytes=stack_bytes(driver),
    )


def code_bytes(driver: PixelBlocks) -> int:
    return len(driver.blocks) * (80 if driver.last_calls else 200) + 260 * bool(len(driver.copied))


def stack_bytes(driver: PixelBlocks) -> int:
    return 288 + 32 * (driver.groups > 1)


def blocks(
    spec: LayerSpec[Weighted], weights: Sequence[Array], centre: int, unroll: int, most_terms: int
) -> Blocks:
    """`weights` are signed, or else as `runs` stores them. `centre` is taken off each input."""
    geometry, groups, isa = spec.geometry.as_row, spec.layer.groups, spec.core.instruction_set
    terms, tiles, runs = spec.layer.terms, tiles_for(spec), PixelBlocks.runs(geometry, groups)[0]
    runs_at_once, parts = _cut(spec, centre, runs, most_terms)
    adds = runs_at_once * parts[0].width < terms

    def multiply(width: int, count: int) -> MultiplyTriples:
        head = 1 + (count - 1) % unroll
        loop = TriplesLoop(width, head, unroll, count > head, weights[0].type.signed, adds)
        return MultiplyTriples(loop, isa)

    pieces = tuple(
        Pieces(part, tuple(multiply(each.width, runs_at_once * part.width) for each in tiles))
        for part in parts
    )
    addresses = [
        Address.of(array, group=terms * each.tiles * each.width // array.type.bytes)
        for array, each in zip(weights, tiles, strict=True)
    ]
    has_rest, shape = bool(geometry.pixels % PIXELS), (runs, terms // runs, runs_at_once)
    whole = Triples(has_rest, spec.input.type, centre, *shape, pieces, tuple(tiles))
    steps = "{pixel_step}", "{run_step}" if runs > 1 else None
    arguments = *steps, *addresses, "packed", ACCUMULATORS
    made = [
        Block(pixels, times, Call(whole, INPUT, pixels if has_rest else None, *arguments))
        for _, times, pixels in tiles_of(geometry.pixels, PIXELS)
    ]
    channels = spec.shape.channels // groups
    spare = PIXELS * tiles[-1].end - made[0].pixels * channels
    has_words = any(spec.aligned_inputs) and not spec.input.shape.channels // groups % 4
    driver = PixelBlocks(
        geometry=geometry,
        blocks=made,
        width=PIXELS,
        copies_runs=weights[0].type.signed,
        is_aligned=has_words and spec.core.copies_words,
        groups=groups,
        accumulators=Accumulators(UINT32, channels, spare, step=PIXELS),
        is_rolled=True,
    )
    # Without unaligned loads, words are copied a byte at a time.
    copying = driver.copying_instructions * (1 if isa == "thumb2" or driver.is_aligned else 2)
    instructions = sum(each.times for each in made) * (_BLOCK + whole.instructions) + copying
    packed = UINT32, TriplesLoop.words * runs_at_once * parts[0].width
    return Blocks(driver, {"packed": packed}, groups * instructions)


def _cut(spec: LayerSpec[Weighted], centre: int, runs: int, most: int) -> tuple[int, list[Tiles]]:
    """The longest pieces of a patch whose sums can be told apart: so many runs, or parts of one."""
    weights, length = spec.layer.weights, spec.layer.terms // runs
    products = [weights * (end - centre) for end in spec.input.tensor.range]
    ends = np.stack([np.maximum(*products), -np.minimum(*products)], axis=-1)
    sizes = [(count, length) for count in range(runs, 1, -1) if not runs % count]
    sizes += [(1, min(length, 4 * -(-length // (4 * n)))) for n in range(1, length + 1)]

    def fits(count: int, size: int) -> bool:
        by_run = np.add.reduceat(ends.reshape(runs, length, -1), range(0, length, size), axis=1)
        return bool(by_run.reshape(runs // count, count, -1).sum(axis=1).max() < TriplesLoop.limit)

    count, size = next(each for each in sizes if each[0] * each[1] <= most and fits(*each))
    return count, tiles_of(length, size)
