"""Depthwise layers and small groups, a channel at a time. An input is loaded once for a line."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fixedbp.codegen.asm.builder import Builder
from fixedbp.codegen.kernels.scalar import sliding_riscv, sliding_thumb
from fixedbp.codegen.kernels.scalar.convolution import fitting
from fixedbp.codegen.kernels.scalar.cores import (
    THUMB,
    ByCore,
    requantize_cost,
    serves,
    with_variable_shift,
)
from fixedbp.codegen.kernels.scalar.loops import SlidingLoop, Step
from fixedbp.codegen.kernels.scalar.sliding_steps import RowOfSteps
from fixedbp.codegen.shared.c_types import UINT32, Array, Biases, Struct
from fixedbp.codegen.shared.cost import Statistics
from fixedbp.codegen.shared.drivers import (
    ACCUMULATORS,
    INPUT,
    OUTPUT,
    Accumulators,
    Address,
    Call,
    Region,
    Rows,
)
from fixedbp.codegen.shared.kernel import DENSE, Kernel
from fixedbp.codegen.shared.microkernel import Constants, Microkernel
from fixedbp.codegen.shared.packing import pack_in_order
from fixedbp.codegen.shared.requantize.folded import Folded
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.traversals import Sparse
from fixedbp.graph import Weighted
from fixedbp.numeric.arithmetic import Ints

_ROWS_AT_ONCE = (4, 2, 1)  # more would save about 1% of the time, and cost the RAM of a tensor
_MOST_TAPS = 128  # so that Thumb's offsets reach all on the stack
_MOST_CODE_BYTES = 16_384  # each output that meets padding has code of its own
_COPYING = 0
"""In place of a number of rows: one at a time, and one function for all, by copying the edges."""
_steps = lru_cache(maxsize=256)(RowOfSteps)


class _SlidingCosts(NamedTuple):
    """Instructions."""

    load: float
    test: float
    product: float
    step: float
    line: float
    weight: float
    channel: float
    call: float


_COSTS = ByCore(
    _SlidingCosts(2, 2.7, 2.35, 7, 7, 3.7, 24, 36),
    _SlidingCosts(1, 1.7, 1.35, 5.5, 7, 3, 24, 36),
    _SlidingCosts(1, 1, 2, 2.5, 4, 2, 9, 24),
)
_RISCV_WEIGHTS = 11  # that registers hold
_PLAIN_OUTPUT_COST, _COPY_COST = 4, 2


@dataclass(frozen=True)
class Sliding(Microkernel):
    template = "kernels/scalar/sliding"
    is_noinline = True  # inlined, the weights that it spills would lie under its neighbours' too

    loop: SlidingLoop
    instruction_set: str | None
    edge: str = field(compare=False)
    """For its name: where its windows meet padding."""

    @property
    def name(self) -> str:
        return f"depthwise_{self.loop.weights}_taps{self.edge}"

    @property
    def needs(self) -> tuple[Struct]:
        return (self.loop.struct,)

    @property
    def assembly(self) -> Builder | None:
        if self.instruction_set in THUMB:
            return sliding_thumb.sliding(self.loop, is_thumb2=self.instruction_set == "thumb2")
        return sliding_riscv.sliding(self.loop) if self.instruction_set else None

    def _step_cost(self, step: Step, share: float) -> float:
        """If this share of the inputs is not zero."""
        loop, costs, is_thumb = (
            self.loop,
            _COSTS(self.instruction_set),
            self.instruction_set in THUMB,
        )
        load = costs.load + bool(loop.zero) + (loop.input_type.signed and is_thumb)
        product = costs.product + (not is_thumb) * max(0, 1 - _RISCV_WEIGHTS / len(loop.taps))
        cost = costs.step + (
            requantize_cost(loop.requantization, self.instruction_set) if loop.requantization else 0
        )
        for each in step.loads:
            is_tested = loop.skips(each) and each is not step.loads[-is_thumb]
            products = product * len(each.taps)
            cost += load + (costs.test + share * products if is_tested else products)
        return cost

    @property
    def code_bytes(self) -> int:
        count = sum(self._step_cost(step, 1) for steps, _ in self.loop.turns for step in steps)
        return int((count + 4 * len(self.loop.taps) + 70) * ByCore(2, 3, 3.3)(self.instruction_set))

    def cost(self, lines: int, calls: int, share: float) -> float:
        loop, costs = self.loop, _COSTS(self.instruction_set)
        line = costs.line + sum(self._step_cost(step, share) * count for step, count in loop.steps)
        setting_up = costs.call + loop.channels * (costs.channel + costs.weight * len(loop.taps))
        return calls * setting_up + loop.channels * lines * line


def sliding(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    layer, given, bits = spec.layer, spec.input, spec.layer.stored_weight_bits
    has_no_rival = layer.groups > 1 or layer.shape.channels == 1 or given.type.bits == 16
    is_small = (
        layer.terms <= _MOST_TAPS and has_no_rival and not (layer.is_dense and layer.terms > 1)
    )
    fits = max(bits, given.type.bits) <= 16 and spec.accumulator_type.bits == 32
    is_plain = spec.geometry.always_meets_input and abs(given.zero) <= 0xFF and not given.packed
    if not (serves(spec) and is_small and fits and is_plain):
        return
    for form in [*filter(None, [Folded.of(spec, 16)]), None]:
        for most, *fewer in (_ROWS_AT_ONCE, [_COPYING]):
            skipping = dict.fromkeys([False, bool(spec.core.instruction_set)])
            tried = {skips: _kernel(spec, form, most, skips) for skips in skipping}
            skips, best = min(tried.items(), key=lambda each: each[1].cost.mean)
            if sum(each.code_bytes for each in best.driver.microkernels) <= _MOST_CODE_BYTES:
                yield from fitting([best, *(_kernel(spec, form, rows, skips) for rows in fewer)])
                break


def _kernel(
    spec: LayerSpec[Weighted], form: Folded | None, block: int, skips_zeros: bool
) -> Kernel:
    """A smaller block lets more of the output lie on the input, but unpacks more often."""
    layer, geometry, isa = spec.layer, spec.geometry.as_row, spec.core.instruction_set
    channels, copies = spec.shape.channels, spec.shape.channels // layer.groups
    depth = layer.shape.channels // layer.groups
    shared, constants = with_variable_shift(form, isa) if form else (None, Constants())
    loop = SlidingLoop(
        steps=(),
        channels=1 if not form else copies if copies > 1 else channels,
        input_step=depth * (copies == 1),
        output_step=channels if form else 1,
        input_type=spec.input.type,
        zero=spec.input.zero * (geometry.is_padded or skips_zeros),
        bits=layer.stored_weight_bits,
        weights=layer.terms,
        requantization=shared,
        skips_zeros=skips_zeros,
    )
    bias = layer.folded_bias(spec.input.zero - loop.zero)

    def packed() -> Ints:
        units = pack_in_order(layer.weights.T, loop.bits, loop.unit.bits)
        return np.hstack([form.per_channel(spec, bias), units]) if form else units

    table = Array(f"{spec.name}_weights", loop.unit, packed, packed=True, struct=loop.struct)
    arguments = INPUT, OUTPUT if form else ACCUMULATORS, Address.of(table, group=copies, copy=1)
    regions, parts = [], []
    whole = range(geometry.down.outputs), tuple(range(geometry.down.size))
    for rows, taps in [whole] if block == _COPYING else geometry.down.regions:
        steps = _steps(geometry, taps, depth)
        edge = "_top" if taps[0] else "_bottom" * (taps[-1] + 1 < geometry.down.size)
        each = Sliding(replace(loop, steps=steps.steps), isa, edge, constants=constants)
        start = geometry.down.position(rows.start) * geometry.row_length
        regions.append(Region(rows, [Call(each, *arguments, "{rows}")], start, steps.start))
        parts.append((each, len(rows)))

    driver = Rows(
        geometry=geometry,
        regions=regions,
        block=block or 1,
        padding="copy" if block == _COPYING else None,
        groups=1 if loop.channels == channels else layer.groups,
        copies=1 if form else copies,
        accumulators=None if form else Accumulators(UINT32, 1, bias=Biases.of(spec.name, bias)),
    )
    copied = driver.copied_rows * geometry.down.size * geometry.row_length
    rest = _COPY_COST * copied + _PLAIN_OUTPUT_COST * spec.shape.size * (not form)

    def estimate(statistics: Statistics) -> float:
        share = statistics.off_zero_point
        calls = sum(each.cost(rows, -(-rows // driver.block), share) for each, rows in parts)
        return channels // loop.channels * calls + rest

    return Kernel(
        spec,
        "sliding",
        "a channel at a time, each input into all the accumulators of a row that need it",
        driver,
        estimate,
        fuses=bool(form),
        traversal=Sparse.name if skips_zeros else DENSE,
        notes=[
            len(regions) > 1
            and "Rows that meet padding above or below have functions that leave it out."
        ],
        code_bytes=20 + len(regions) * (40 if form else 160) + 200 * bool(copied),
        stack_bytes=(128 if form else 200) + 8 * layer.terms,  # C may spill its weights again
    )
