"""Indirect convolution: a list points at each tap's inputs, so that no patch is copied.

It takes what the other kernels leave: any groups, 16-bit values, and 64-bit accumulators.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fixedbp.codegen.asm.builder import Builder
from fixedbp.codegen.kernels.scalar import indirect_thumb
from fixedbp.codegen.kernels.scalar.cores import ByCore
from fixedbp.codegen.kernels.scalar.indirect_loop import IndirectLoop
from fixedbp.codegen.shared.c_types import Array, Biases, CType
from fixedbp.codegen.shared.cost import Statistics
from fixedbp.codegen.shared.drivers import ACCUMULATORS, INPUT, Accumulators, Call, Pixels
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.microkernel import Microkernel
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Weighted

_MOST_CHANNELS = 8  # of a tile
_MOST_UNROLLED_TAPS = 25
_MOST_TERMS = 1 << 16  # so that the sum of the products' high halves fits a word
_MOST_ADDED_BYTES = 1024  # by weights that are stored wider than they need be
# Instructions of the driver: to point at a tap, or in a loop; for each output; for each pixel.
_POINTER_COST, _LOOPED_COST, _OUTPUT_COST, _PIXEL_COST = 2, ByCore(13, 11, 9), ByCore(6, 4, 4), 16
_CALL_COST, _BIT_COST = 3, 4.5  # with no multiplier: for a product, and for each bit of its input


@dataclass(frozen=True)
class Indirect(Microkernel):
    template = "kernels/scalar/indirect"
    is_noinline = True

    loop: IndirectLoop

    @property
    def name(self) -> str:
        return f"sums_{self.loop.taps * self.loop.depth}x{self.loop.channels}"

    @cached_property
    def assembly(self) -> Builder | None:
        return indirect_thumb.sums(self.loop) if self.loop.is_thumb else None

    def _count(self, *, each_once: bool) -> float:
        """The instructions of its C, on RISC-V."""
        loop, count = self.loop, 30.0
        for groups, tile in loop.tiles:
            inputs = loop.lanes * groups.width
            step = tile.width * (3 * loop.lanes + 2 * loop.is_long) + inputs + 3
            steps = 1.5 if each_once else loop.depth / loop.lanes
            tap = steps * step + (4 if loop.depth > loop.lanes else 2)
            own = (1 if each_once else loop.taps) * tap + tile.width * (2 + 9 * loop.is_long) + 7
            count += own * (1 if each_once else groups.tiles * tile.tiles)
        return count

    @property
    def instructions(self) -> float:
        return self.assembly.instructions() if self.assembly else self._count(each_once=False)

    @property
    def code_bytes(self) -> int:
        return self.assembly.code_bytes if self.assembly else int(4 * self._count(each_once=True))


def indirect(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    layer, given, geometry, core = spec.layer, spec.input, spec.geometry, spec.core
    type, channels, isa = spec.accumulator_type, spec.shape.channels, core.instruction_set
    is_narrow = layer.groups > 1 or (channels == 1 and not layer.is_dense)
    is_left = is_narrow or type.bits == 64 or (given.type.bits == 16 and isa == "dsp")
    if not (is_left and spec.for_speed) or given.packed:
        return
    widest = max(map(abs, given.tensor.range)), int(np.abs(layer.weights).max())
    if max(widest[0] - 1, widest[1], given.tensor.range[1]) >= 1 << 15 or layer.terms > _MOST_TERMS:
        return  # two products must fit a word
    kind, depth = "thumb2" if core.is_thumb2 else isa, given.shape.channels // layer.groups
    loop = IndirectLoop(
        given.type,
        CType(max(8, layer.stored_weight_bits), signed=True),
        type,
        layer.window.taps,
        layer.groups,
        depth,
        channels // layer.groups,
        min(_MOST_CHANNELS, (6 if isa == "thumb1" else core.accumulators) * 32 // type.bits),
        isa,
        isa == "dsp" and spec.aligned_inputs[0] and not depth % 2,
        core.multiplies,
    )
    sums = Indirect(loop)
    stored = CType(loop.weight_type.bits, signed=not loop.offset)
    weights = Array(f"{spec.name}_weights", stored, partial(loop.pack, layer.weights), alignment=4)
    size = loop.length * stored.bytes
    is_lean = size <= layer.weight_bytes * 9 // 8 + _MOST_ADDED_BYTES
    if not (is_lean and core.allows_array(size)):
        return
    bias = Biases.of(spec.name, layer.folded_bias(given.zero))
    unrolled = geometry.unpadded_pixels * (1 < loop.taps <= _MOST_UNROLLED_TAPS)
    pointing = _POINTER_COST * unrolled + _LOOPED_COST(kind) * (geometry.pixels - unrolled)
    pixel = sums.instructions + channels * _OUTPUT_COST(kind) + _PIXEL_COST

    def estimate(statistics: Statistics) -> float:
        bits = min(statistics.bit_length, widest[0].bit_length())  # it drops the sign first
        product = (_CALL_COST + _BIT_COST * bits) * (not core.multiplies)
        return geometry.pixels * pixel + loop.taps * pointing + layer.multiplies * product

    yield Kernel(
        spec,
        "indirect",
        f"up to {loop.width} channels at a time, through a list of the window's taps",
        Pixels(
            padding="pointers",
            unrolls_list=bool(unrolled),
            edge_calls=[Call(sums, INPUT, weights, ACCUMULATORS)],
            accumulators=Accumulators(type, channels, bias=bias),
        ),
        estimate,
        alignment=4 if loop.is_aligned else 1,
        notes=[spec.zero_point_note],
        code_bytes=260,
        stack_bytes=260 + 4 * layer.window.taps,
    )
