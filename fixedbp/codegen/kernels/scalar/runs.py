"""Convolutions that skip zeros, and put two neurons in a multiply for as long as no lane can fill.

Most inputs of a hidden layer are far below the top of their range, so a 16-bit lane can usually
take many products. The loop adds up the inputs as it goes, and so knows when it cannot.

Large inputs empty the lanes often, which is slow. A guard counts that, and past a limit leaves the
rest of the layer to `triples`, on the same weights.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fixedbp.codegen.asm.builder import Builder
from fixedbp.codegen.kernels.scalar import runs_riscv, runs_thumb, triples
from fixedbp.codegen.kernels.scalar.convolution import (
    fitting,
    forms_for,
    im2col_cost,
    lanes_kernel,
    patch_rows,
    requantized,
)
from fixedbp.codegen.kernels.scalar.cores import ByCore
from fixedbp.codegen.kernels.scalar.loops import BYTE_OF_NEURON, GUARDED_PATCH, PATCH, RunsLoop
from fixedbp.codegen.shared.c_types import Array, Struct
from fixedbp.codegen.shared.cost import Statistics
from fixedbp.codegen.shared.drivers import ACCUMULATORS, Address, Call, Pixels
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.microkernel import Microkernel
from fixedbp.codegen.shared.packing import Tiles, half_range, pack, padded, tiles_of
from fixedbp.codegen.shared.requantize.folded import Folded
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.traversals import Sparse
from fixedbp.graph import Weighted
from fixedbp.numeric.arithmetic import Ints


class _RunsCosts(NamedTuple):
    """Instructions. Each pair is for a tile, and more for each of its quads."""

    input: int
    loop: int
    row: int
    call: tuple[float, float]
    tile: tuple[float, float]
    products: tuple[float, float]
    emptying: tuple[float, float]
    narrow_quad: float
    sign: int


_COSTS = ByCore(
    _RunsCosts(3, 6, 21, (16, 4), (17, 1), (2, 6), (14, 18), 2.5, 3),
    _RunsCosts(2, 6, 21, (16, 4), (17, 1), (2, 4), (11, 13), 1.5, 3),
    _RunsCosts(2, 3, 13, (8, 6), (11, 4), (3, 6), (8, 18), 2.0, 6),
)
_UNROLL = ByCore(8, 8, 4)
_COUNTING = 4  # instructions
# The guard allows for more emptyings than usual, and its `triples` are small rather than fast.
_ALLOWANCE, _GUARD_UNROLL, _GUARD_TERMS = 1.5, ByCore(4, 4, 2), 64
_LEAST_MULTIPLIES = 16  # for each byte of scratch space that it takes
_C_COSTS = _RunsCosts(7, 0, 12, (24, 6), (20, 20), (5, 10), (12, 21), 0, 6)


@dataclass(frozen=True)
class Runs(Microkernel):
    template = "kernels/scalar/runs"

    loop: RunsLoop
    instruction_set: str | None

    @property
    def name(self) -> str:
        kind = "pointwise" if self.loop.is_flat else "convolve"
        return f"{kind}_sparse_{self.loop.width}_channels"

    @property
    def code_bytes(self) -> int:
        loop, costs = self.loop, _COSTS(self.instruction_set)
        each = 8 + loop.quads * (costs.products[1] + costs.narrow_quad * (loop.bits < 8))
        count = (loop.unroll + loop.has_tail) * each + 80 + 24 * loop.quads
        return int(count * ByCore(2.0, 2.7, 3.3)(self.instruction_set))

    @property
    def assembly(self) -> Builder | None:
        if self.instruction_set == "riscv":
            return runs_riscv.runs(self.loop)
        is_thumb2 = self.instruction_set == "thumb2"
        return runs_thumb.runs(self.loop, is_thumb2=is_thumb2) if self.instruction_set else None

    @property
    def needs(self) -> tuple[Struct]:
        return (GUARDED_PATCH if self.loop.counts else PATCH,)

    @property
    def costs(self) -> _RunsCosts:
        return _COSTS(self.instruction_set) if self.instruction_set else _C_COSTS

    @property
    def emptying_cost(self) -> float:
        each, quad = self.costs.emptying
        return each + quad * self.loop.quads + _COUNTING * self.loop.counts

    def emptyings(self, inputs: float, statistics: Statistics) -> float:
        """Of one tile. A run ends before the input that would overfill it."""
        visited, distance = inputs * statistics.off_zero_point, statistics.distance
        return max(1.0, min(visited, visited * distance / (self.loop.room - 0.65 * distance) + 0.5))

    def cost(self, tiles: int, rows: float, lengths: Ints, statistics: Statistics) -> float:
        """Of a call, on so many rows of one of these lengths."""
        loop, costs, inputs = self.loop, self.costs, rows * float(lengths.mean())
        call, tile, products = (a + b * loop.quads for a, b in costs[3:6])
        products += loop.quads * costs.narrow_quad * (loop.bits < 8)
        products += 2 * len(loop.spreads) * loop.row_units + costs.sign * loop.is_signed
        loops = float(np.add(*np.divmod(lengths, loop.unroll)).mean())
        tile += rows * (costs.row * (not loop.is_flat) + costs.loop * loops + 6 * loop.has_tail)
        tile += self.emptyings(inputs, statistics) * self.emptying_cost
        return call + tiles * (tile + inputs * (costs.input + statistics.off_zero_point * products))


def runs(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    layer = spec.layer
    if layer.groups > 1 or spec.shape.channels == 1 or layer.is_dense:
        return
    for form in forms_for(spec):
        yield from fitting([_kernel(spec, form, counts=False)])
        # Narrower weights leave a lane room for many inputs.
        if layer.stored_weight_bits == 8 and spec.shape.pixels > triples.PIXELS:
            guarded = _kernel(spec, form, counts=True)
            if layer.multiplies >= _LEAST_MULTIPLIES * guarded.scratch_bytes:
                yield from fitting([guarded])


def _kernel(spec: LayerSpec[Weighted], form: Folded | None, *, counts: bool) -> Kernel:
    layer, geometry, given, isa = spec.layer, spec.geometry, spec.input, spec.core.instruction_set
    window = layer.window
    is_outside = any(max(ends) >= n for ends, n in zip(window.padding, window.size, strict=True))
    copies = window.span != window.size or is_outside  # a patch is no rectangle of the input
    clips = geometry.is_padded and not copies  # what lies in the padding is left out
    rows = window.size[0] if clips else 1 if copies else patch_rows(geometry)
    length = layer.terms // rows
    down, across = (axis.on_input.sum(axis=1) for axis in geometry.axes)
    lengths = across * layer.shape.channels if clips else np.array([length])
    unroll = min(_UNROLL(isa), length) if isa else 1
    reads = layer.stored_weight_bits, given.type, given.zero, given.tensor.range[0] < given.zero
    turns = rows == 1 and not clips, unroll, bool((lengths % unroll).any())
    parts = {
        quads: Runs(RunsLoop(quads.width, *reads, *turns, counts), isa)
        for quads in tiles_of(-(-spec.shape.channels // 4), spec.core.accumulators // 2)
    }
    calls = [_call(spec, quads, each) for quads, each in parts.items()]

    def pixel_cost(statistics: Statistics) -> float:
        sizes = float(down.mean()) if clips else rows, lengths, statistics
        summing = sum(each.cost(quads.tiles, *sizes) for quads, each in parts.items())
        return summing + im2col_cost(layer) * copies + 25 * clips

    driver = Pixels(padding="im2col", edge_calls=calls) if copies else Pixels(calls=calls)
    kernel = lanes_kernel(
        spec,
        form,
        "runs",
        "two neurons to a multiply, in runs that fill no lane; skips zeros",
        replace(driver, inline="kernels/scalar/runs_patch"),
        pixel_cost,
        centre=given.zero,
        has_correction=True,
        traversal=Sparse.name,
        details={"clips": clips, "rows": rows, "length": length},
        notes=[
            "Weights lie tile by tile, and within a tile input by input.",
            clips and "What lies in the padding is left out of a patch.",
        ],
        stack_bytes=(216 if isa else 288) + 32 * (clips or copies) + 16 * (not form),
    )
    inputs = (float(down.mean()) if clips else rows) * float(lengths.mean())
    return _guarded(kernel, form, parts, inputs) if counts else kernel


def _guarded(
    kernel: Kernel, form: Folded | None, parts: dict[Tiles, Runs], inputs: float
) -> Kernel:
    """`inputs` are those of a patch, on average."""
    spec, driver, pixels = kernel.spec, kernel.driver, kernel.spec.shape.pixels
    weights = [call.arrays[0] for call in driver.all_calls[: len(parts)]]
    unroll = _GUARD_UNROLL(spec.core.instruction_set)
    made = triples.blocks(spec, weights, spec.input.zero, unroll, _GUARD_TERMS)
    rest, requantizing = requantized(spec, form, made.driver, spec.input.zero)
    assert isinstance(driver, Pixels)
    tiles, first = sum(each.tiles for each in parts), next(iter(parts.values()))
    usual = tiles * first.emptyings(inputs, spec.statistics)
    limit, steady = math.ceil(_ALLOWANCE * pixels * usual), made.instructions + requantizing

    def estimate(statistics: Statistics) -> float:
        share = limit / (pixels * tiles * first.emptyings(inputs, statistics))
        own = kernel.own_instructions(statistics)
        # The guard acts after a pixel, and the block that it lies in is done again.
        return (
            own
            if share >= 1
            else own * (share + 1 / pixels) + steady * min(1.0, 1 - share + 3 / pixels)
        )

    # Small inputs that are not zero may come first, and the guard then act on the last pixel.
    small = replace(Statistics.worst(spec.input.tensor), distance=1.0)
    unskipped = kernel.own_instructions(small)
    late = (triples.PIXELS * unskipped + kernel.cost.worst) / pixels
    return replace(
        kernel,
        name="guarded_runs",
        driver=replace(driver, rest=rest),
        estimate=estimate,
        in_place=False,
        alignment=made.alignment,
        own_scratch=made.scratch,
        details=kernel.details | {"limit": limit},
        code_bytes=kernel.code_bytes + 60 + triples.code_bytes(rest),
        stack_bytes=triples.stack_bytes(rest) + 112,
        excess=max(0.0, unskipped - steady) + late,
    )


def _call(spec: LayerSpec[Weighted], quads: Tiles, microkernel: Runs) -> Call:
    loop, first = microkernel.loop, 4 * quads.first

    def packed() -> Ints:
        stored = padded(spec.layer.weights, 4)[:, first : 4 * quads.end] + half_range(loop.bits)
        # A short unit holds each byte's field where the loop's spreads will pick it up.
        starts = {8: np.arange(4) * 2, 16: np.array([0, 8, 4, 12]), 32: np.arange(4) * 8}
        shifts = starts[loop.unit.bits][list(BYTE_OF_NEURON)]
        shifts = (np.arange(loop.quads_in_unit)[:, None] * loop.bits + shifts).ravel()
        return pack(stored.reshape(len(stored), quads.tiles, -1), shifts).swapaxes(0, 1)

    weights = Array(f"{spec.name}_weights" + f"_from{first}" * bool(first), loop.unit, packed, True)
    results = f"&accumulators[{first}]" if first else ACCUMULATORS
    return Call(
        microkernel, "&under", Address.of(weights, skipped=loop.row_units), results, quads.tiles
    )
