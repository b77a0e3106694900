"""Convolutions on inputs that are large and seldom zero, as a picture's are.

Centred, two inputs' products fit a 16-bit lane whatever they are. Each weight has a lane of its own
in flash, so that nothing is unpacked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fixedbp.codegen.asm.builder import Builder
from fixedbp.codegen.kernels.scalar import pairs_riscv, pairs_thumb
from fixedbp.codegen.kernels.scalar.convolution import (
    fitting,
    forms_for,
    im2col_cost,
    lanes_kernel,
    patch_rows,
)
from fixedbp.codegen.kernels.scalar.cores import THUMB, ByCore
from fixedbp.codegen.kernels.scalar.loops import PairsLoop
from fixedbp.codegen.shared.c_types import UINT32, Array
from fixedbp.codegen.shared.drivers import ACCUMULATORS, INPUT, Call, Pixels
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.microkernel import Microkernel
from fixedbp.codegen.shared.packing import Tiles, pack, tiles_of
from fixedbp.codegen.shared.requantize.folded import Folded
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Weighted
from fixedbp.numeric.arithmetic import Ints

# It doubles the flash of 8-bit weights. A hidden layer may add as much as its loops' code takes.
_MOST_HIDDEN_WEIGHTS = 2048
_UNROLL = 8  # inputs

# Instructions: for each input, and each of its words; for each group's word; a row; a tile; a call.
_COSTS = ByCore[tuple[float, ...]](
    (2.5, 1.5, 4.2, 7, 24, 34), (2.5, 1, 4, 7, 24, 28), (2, 2, 5, 3, 20, 20)
)


@dataclass(frozen=True)
class Pairs(Microkernel):
    template = "kernels/scalar/pairs"

    loop: PairsLoop
    instruction_set: str | None

    @property
    def name(self) -> str:
        loop = self.loop
        return f"convolve_pairs_{loop.rows * loop.length}x{loop.tiles * loop.width}"

    @property
    def groups(self) -> int:
        """Of a whole patch."""
        return self.loop.rows * -(-self.loop.length // 2)

    @property
    def code_bytes(self) -> int:
        loop = self.loop
        inputs = loop.length - loop.looped + loop.unroll * bool(loop.looped)
        return int((50 + inputs * (2 + 4.5 * loop.words)) * ByCore(2, 3, 3.3)(self.instruction_set))

    @property
    def assembly(self) -> Builder | None:
        if self.instruction_set in THUMB:
            return pairs_thumb.pairs(self.loop, is_thumb2=self.instruction_set == "thumb2")
        return pairs_riscv.pairs(self.loop) if self.instruction_set else None

    @property
    def cost(self) -> float:
        loop, (input, word, group, row, tile, call) = self.loop, _COSTS(self.instruction_set)
        row += loop.length * (input + word * loop.words) + 5 * (loop.looped // loop.unroll)
        return call + loop.tiles * (tile + loop.rows * row + self.groups * group * loop.words)


def pairs(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    layer, weights = spec.layer, spec.layer.weights
    is_plain = layer.groups == 1 and spec.shape.channels > 1 and layer.stored_weight_bits == 8
    # Only two neighbours of -128 would overflow a lane.
    if (
        is_plain
        and _is_worth_its_flash(spec)
        and (weights[:-1] + weights[1:]).min(initial=0) > -256
    ):
        yield from fitting(_kernel(spec, form) for form in forms_for(spec, most_bits=16))


def _is_worth_its_flash(spec: LayerSpec[Weighted]) -> bool:
    size = spec.layer.weights.size
    if not spec.layer.is_dense:
        return spec.node.inputs == (0,) or size <= _MOST_HIDDEN_WEIGHTS
    # Only a scan or a stream uses a dense layer often enough.
    if spec.repeats > 1:
        return size <= 2 * _MOST_HIDDEN_WEIGHTS
    return spec.is_streamed and size <= _MOST_HIDDEN_WEIGHTS


def _kernel(spec: LayerSpec[Weighted], form: Folded | None) -> Kernel:
    layer, geometry, type = spec.layer, spec.geometry, spec.input.type
    direct = geometry.unpadded_pixels * (geometry.across.span == geometry.across.size)
    copied, rows = 1 - direct / geometry.pixels, patch_rows(geometry) if direct else 1
    length, centre = layer.terms // rows, 128 * (not type.signed)
    calls, edge_calls, cost = [], [], copied * im2col_cost(layer)
    for words in tiles_of(-(-spec.shape.channels // 2), spec.core.accumulators // 2):
        loop = PairsLoop(words.width, words.tiles, rows, length, type, centre, _UNROLL)
        each, first = Pairs(loop, spec.core.instruction_set), 2 * words.first
        name = f"{spec.name}_weights" + f"_from{first}" * bool(first)
        weights = Array(name, UINT32, partial(_packed, layer, words, loop), packed=True)
        results = f"&accumulators[{first}]" if first else ACCUMULATORS
        calls += [Call(each, INPUT, geometry.tap_steps[0], weights, results)] * bool(direct)
        edge_calls += [Call(each, INPUT, length, weights, results)] * bool(copied)
        cost += each.cost
    return lanes_kernel(
        spec,
        form,
        "pairs",
        "two neurons to a multiply, two inputs at a time",
        Pixels(calls=calls, edge_calls=edge_calls, padding="im2col" if copied else None),
        lambda _: cost,
        centre=centre,
        has_correction=False,
        notes=["The biases make up for the inputs' zero point, and for their centring."],
        stack_bytes=176 + 48 * bool(copied),
    )


def _packed(layer: Weighted, words: Tiles, loop: PairsLoop) -> Ints:
    own = pack(layer.weights, (0, 16))[:, words.first : words.end]
    by_row = own.reshape(loop.rows, loop.length, loop.tiles, -1).transpose(2, 0, 3, 1)
    groups = (by_row[..., each] for each in loop.groups(loop.length))
    return np.concatenate([each.reshape(loop.tiles, loop.rows, -1) for each in groups], axis=2)
