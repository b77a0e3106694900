"""Requantization in plain C, for any layer."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from fixedbp.codegen.shared.c_types import INT64, UINT16, Array, CType
from fixedbp.codegen.shared.cost import Work
from fixedbp.codegen.shared.microkernel import Constants, Microkernel, Scalar
from fixedbp.codegen.shared.requantize.lookup_table import is_short
from fixedbp.codegen.shared.requantize.rounding import Rounding
from fixedbp.graph import FixedNode, Layer
from fixedbp.numeric.arithmetic import Ints
from fixedbp.numeric.requantization import LEAK_BITS, Requantization

_RARELY_PASSED = 1 << 14


@dataclass(frozen=True)
class Requantize(Microkernel):
    """`(accumulator, channel)`, or with no channel if all have the same constants."""

    template = "requantize/plain"

    layer: str
    accumulator_type: CType
    type: CType
    """Holds the rounded accumulator, the limits of saturation and a leaky ReLU's product."""
    output_type: CType
    rounding: Rounding
    low: int
    high: int
    saturation: Literal["never", "rarely", "often"]
    has_room: bool
    """Whether a rounded value has under 31 bits, so that an origin can be added to it."""
    zero: int
    activation: str
    table: object
    """The key of the activation's lookup table, if it has one."""
    leak_limits: tuple[int, int] | None
    """Where a leaked value can leave the output's format, the ends of that."""
    requant: Requantization = field(compare=False)

    @classmethod
    def of(
        cls, layer: str, node: FixedNode[Layer], output_type: CType, *, by_halves: bool = False
    ) -> Self:
        requant, bounds = node.requant, node.accumulator_bounds
        rounding = Rounding.of(requant, bounds, by_halves=by_halves)
        reached = requant.round(np.array(bounds)[:, None])
        has_room = int(np.abs(reached).max()) < 1 << 30
        type = INT64 if rounding.is_wide and not has_room else _working_type(requant)
        return cls(
            layer,
            CType.accumulator(*node.accumulator_bounds),
            type,
            output_type,
            rounding,
            requant.low,
            requant.high,
            _saturation(requant, reached),
            has_room,
            requant.zero,
            requant.activation.name,
            requant.table and requant.table.key,
            _leak_limits(requant),
            requant,
            constants=_constants(layer, requant, rounding, type),
        )

    @property
    def name(self) -> str:
        return f"{self.layer}_requantize"

    @property
    def product_type(self) -> CType:
        return INT64 if self.rounding.is_wide else self.type

    @property
    def saturated_bits(self) -> int:
        """If its limits, with the zero point, are those of a number of so many bits; or else 0."""
        low, high = self.low + self.zero, self.high + self.zero
        is_plain = self.has_room and not (self.table or self.requant.is_leaky)
        is_whole = high > 0 and not high & high + 1 and low in (0, ~high)
        return (high - low).bit_length() * (is_plain and is_whole and high < 1 << 30)

    @property
    def reads_table(self) -> bool:
        return bool(self.table)

    @property
    def work(self) -> Work:
        """For one output."""
        requant, varying = self.requant, self.requant.varying
        is_product = self.rounding.method == "product"
        return Work(
            output=1,
            product=is_product and "multipliers" in varying,
            own_shift="shifts" in varying,
            shifted_bit=(float(requant.shifts.mean()) - self.rounding.dropped) * is_product,
            twice=not is_product and self.rounding.method != "halves",
            halves=self.rounding.method == "halves",
            wide=self.type.bits == 64,
            narrowed=self.type != self.product_type,
            lookup=bool(requant.table),
            line=requant.table is not None
            and bool(requant.table.step_bits)
            and not is_short(requant),
            leak=requant.is_leaky,
        ).named("requantize")


def _saturation(requant: Requantization, reached: Ints) -> Literal["never", "rarely", "often"]:
    """A ReLU saturates half of its values, and a short lookup table of a sigmoid many."""
    if requant.low <= reached.min() and reached.max() <= requant.high and not requant.negative:
        return "never"
    is_wide = requant.high - requant.low >= _RARELY_PASSED
    return "rarely" if requant.low < 0 and (is_wide or not requant.table) else "often"


def _working_type(requant: Requantization) -> CType:
    ends = [requant.low, requant.high + requant.zero, 1 << LEAK_BITS]
    for leak in requant.leaks.tolist():
        ends += [requant.low * leak, requant.low * leak + (1 << LEAK_BITS)]
    return CType.accumulator(min(ends), max(ends))


def _constants(layer: str, requant: Requantization, rounding: Rounding, type: CType) -> Constants:
    """Only those that do something. Scalars are ready to use; arrays are as in the model."""
    made, needs_both = Constants(), rounding.method != "product"
    factor_type = INT64 if rounding.is_wide else type
    if needs_both or requant.multipliers.max() >> rounding.dropped != 1:
        made["multipliers"] = Scalar(rounding.multiplier(int(requant.multipliers[0])), factor_type)
    if needs_both or (requant.shifts - rounding.dropped).any():
        made["shifts"] = Scalar(int(requant.shifts[0]) - rounding.spent_shift, UINT16)
    if requant.is_leaky:
        made["leaks"] = Scalar(int(requant.leaks[0]), type)
    if requant.negative:
        made["slopes"] = Scalar(int(requant.negative.factors[0]), factor_type)
        made["slope_shift"] = Scalar(requant.negative.shift, UINT16)
    made |= {kind: Array.of(f"{layer}_{kind}", each) for kind, each in requant.varying.items()}
    return made


def _leak_limits(requant: Requantization) -> tuple[int, int] | None:
    low, high = requant.output_format.min - requant.zero, requant.output_format.max - requant.zero
    leaked = [
        (requant.low * leak + (1 << LEAK_BITS - 1)) >> LEAK_BITS for leak in requant.leaks.tolist()
    ]
    return None if low <= min(leaked) and max(leaked) <= high else (low, high)
