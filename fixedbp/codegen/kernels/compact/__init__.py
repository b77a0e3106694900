"""For `--optimize size`: a few channels to a pass, with nothing unrolled but those.

Convolutions of any shape share their functions, which read the shape from a record.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fixedbp.codegen.shared.c_types import INT16, UINT16, Array, Biases, CType, Member, Struct
from fixedbp.codegen.shared.core import Core
from fixedbp.codegen.shared.cost import Statistics
from fixedbp.codegen.shared.drivers import Address, Call, Pixels
from fixedbp.codegen.shared.kernel import DENSE, NONZERO, Kernel, by_kind
from fixedbp.codegen.shared.microkernel import Definition, Microkernel
from fixedbp.codegen.shared.packing import half_range, pack_in_order
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Weighted
from fixedbp.numeric.arithmetic import Ints

_LARGEST_FIELD = 0x7FFF  # of a window's record
_DENSE_WIDTH = 4  # eight would be a fifth faster, for 24 bytes of stack and 100 of flash
_USUAL_CALLERS = 3
_UNPACKING_COST, _OUTPUT_COST, _SHORT_PRODUCT_COST = 1.5, 6, 40  # instructions
_FIELDS = {
    "height": "",
    "width": "",
    "channels": "",
    "rows": "of the window",
    "below": "from one of them to the next",
    "runs": "of pixels side by side, in such a row",
    "beside": "from one run to the next",
    "run": "the pixels of each",
    "zero": "the input's zero point",
}
_WINDOW = Struct(
    "window_t",
    "A convolution's input, and how its window lies on that.",
    (
        *(Member(name, INT16, remark=remark) for name, remark in _FIELDS.items()),
        Member("row_length", UINT16, remark="of the weights"),
    ),
)


class _Costs(NamedTuple):
    """How many accumulators stay in its registers, and the instructions of each step."""

    width: int
    product: float
    add: float
    input: float
    run: float
    tap: float


def _costs(core: Core) -> _Costs:
    if core.is_avr:
        return _Costs(4, 50, 28, 16, 0, 0)
    if not core.multiplies:
        return _Costs(4, 24, 3.5, 6, 200, 50)
    if core.fuses_products:
        return _Costs(8, 2, 2, 8, 70, 18)
    return _Costs(8, 3, 2.5, 6, 70, 16) if core.accumulators > 8 else _Costs(4, 5.5, 6, 9, 90, 24)


@dataclass(frozen=True)
class FewChannels:
    width: int
    input_type: CType
    bits: int
    multiplies: bool

    @property
    def name(self) -> str:
        return f"{self.width}_channels"

    @property
    def unit(self) -> CType:
        return CType(max(8, self.bits), signed=self.bits >= 8)

    @property
    def per_unit(self) -> int:
        return self.unit.bits // self.bits

    @property
    def offset(self) -> int:
        """Added to weights that share a byte."""
        return half_range(self.bits) * (self.bits < 8)

    @property
    def code_bytes(self) -> int:
        return 30 + self.width * (12 if self.multiplies else 20)


@dataclass(frozen=True)
class RunProducts(Microkernel):
    template = "kernels/compact/run"
    is_noinline, usual_callers = True, _USUAL_CALLERS

    few: FewChannels

    @property
    def name(self) -> str:
        return f"dot_{self.few.name}"

    @property
    def code_bytes(self) -> int:
        return self.few.code_bytes


@dataclass(frozen=True)
class WindowProducts(Microkernel):
    template = "kernels/compact/window"
    usual_callers = _USUAL_CALLERS

    few: FewChannels
    is_depthwise: bool
    centres: bool
    """Whether it takes the zero point off the inputs."""

    @property
    def name(self) -> str:
        return f"{'depthwise' if self.is_depthwise else 'convolve'}_{self.few.name}"

    @property
    def run(self) -> RunProducts:
        return RunProducts(self.few)

    @property
    def needs(self) -> tuple[Definition, ...]:
        return (_WINDOW,) if self.is_depthwise else (_WINDOW, self.run)

    @property
    def code_bytes(self) -> int:
        return 90 + self.few.code_bytes if self.is_depthwise else 170


def _weighted(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    layer, channels, bits = spec.layer, spec.shape.channels, spec.layer.stored_weight_bits
    if spec.for_speed or max(bits, spec.input.type.bits) > 16 or spec.accumulator_type.bits > 32:
        return
    width = _DENSE_WIDTH if layer.is_dense else _costs(spec.core).width
    whole = channels + -channels % max(1, 8 // bits)
    few = FewChannels(min(width, whole), spec.input.type, bits, spec.core.multiplies)
    stored = (
        partial(pack_in_order, layer.weights + few.offset, bits, 8) if few.offset else layer.weights
    )
    weights = Array(f"{spec.name}_weights", few.unit, stored, packed=bool(few.offset))
    row_length = whole // few.per_unit
    if spec.core.allows_array(layer.terms * row_length * few.unit.bytes):
        kernel = (_dense if layer.is_dense else _convolution)(spec, few, weights, row_length)
        yield from [kernel] if kernel and kernel.keeps_stated_bytes else []


def _kernel(
    spec: LayerSpec[Weighted],
    few: FewChannels,
    weights: Array,
    bias: Ints,
    calls: list[Call],
    each_pass: Callable[[Statistics], float],
    **more: Any,
) -> Kernel:
    channels, biases = spec.shape.channels, Biases.of(spec.name, bias)
    passes, row_length = spec.shape.pixels * -(-channels // few.width), -(-channels // few.per_unit)
    last_pass = (
        row_length * few.per_unit - few.width
    )  # it ends with the row, so may repeat channels
    return Kernel(
        spec,
        "compact",
        f"{few.width} channels to a pass, in little code",
        Pixels(inline="kernels/compact/layer", calls=calls),
        lambda given: passes * (each_pass(given) + 3 * few.width) + _OUTPUT_COST * spec.shape.size,
        own_arrays=[weights, *biases.arrays],
        details={"few": few, "biases": biases, "row_length": row_length, "last_pass": last_pass},
        **more,
    )


def _product_cost(few: FewChannels, costs: _Costs) -> float:
    turns = 1 if few.multiplies else few.input_type.bytes  # of a loop over the bits
    return turns * costs.product + _UNPACKING_COST * (few.bits < 8)


def _dense(
    spec: LayerSpec[Weighted], few: FewChannels, weights: Array, row_length: int
) -> Kernel | None:
    """Its loop stands in the layer's function, which saves a frame of the stack."""
    layer, costs = spec.layer, _costs(spec.core)
    adding = costs.add + _UNPACKING_COST * (few.bits < 8)
    row = few.width * (adding if spec.input.packed else _product_cost(few, costs))
    return _kernel(
        spec,
        few,
        weights,
        layer.folded_bias(spec.input.zero),
        [],
        lambda statistics: layer.terms * (costs.input - 2 + statistics.nonzero * row),
        traversal=NONZERO,
        notes=[spec.zero_point_note],
        code_bytes=(90 + few.code_bytes) * (3 if spec.core.is_avr else 1),
        stack_bytes=120,
    )


def _convolution(
    spec: LayerSpec[Weighted], few: FewChannels, weights: Array, row_length: int
) -> Kernel | None:
    layer, (down, across), costs = spec.layer, spec.geometry.axes, _costs(spec.core)
    is_depthwise = layer.is_depthwise
    runs = across.size if across.dilation > 1 or is_depthwise else 1  # in a row of the window
    steps = down.size, down.dilation, runs, across.dilation, across.size // runs
    record = np.array([*spec.geometry.flattened.shape, *steps, spec.input.zero, row_length])
    is_alone = is_depthwise and len(layer.bias) == layer.groups and not layer.groups % few.per_unit
    # An AVR would keep the windows' records in RAM.
    is_readable = spec.core.constants == "memory" and abs(record).max() <= _LARGEST_FIELD
    if spec.input.packed or not is_readable or not (layer.groups == 1 or is_alone):
        return None
    products = WindowProducts(few, is_depthwise, bool(spec.input.zero) or not is_depthwise)
    window = Array(f"{spec.name}_window", INT16, record, struct=_WINDOW)
    terms, product = layer.terms * spec.geometry.share_on_input, _product_cost(few, costs)

    def each_pass(statistics: Statistics) -> float:
        share = statistics.off_zero_point
        if not is_depthwise:
            row = costs.input + share * few.width * product
            return terms * row + costs.run * (0.5 + down.size * runs)
        # With no multiplier, channels do not share their loops over the bits.
        loop = 0 if few.multiplies else _SHORT_PRODUCT_COST * share - 12
        each = few.width * (product + 3 + products.centres + loop)
        return costs.run / 2 + terms * each + costs.tap * (layer.terms + terms) / 2

    input = "&input[first]" if is_depthwise else "input"
    return _kernel(
        spec,
        few,
        weights,
        layer.bias,
        [
            Call(
                products,
                input,
                Address.of(weights, start=1),
                "accumulators",
                window,
                "{top}",
                "{left}",
            )
        ],
        each_pass,
        traversal=DENSE if is_depthwise else NONZERO,
        code_bytes=150,
        stack_bytes=160 + 8 * (spec.core.accumulators - 8) if is_depthwise else 300,
    )


kernels = by_kind(weighted=[_weighted])
