"""Requantization by the rounded high word of a product, or by a shift alone; then a saturation."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from fixedbp.codegen.shared.c_types import INT32, UINT32, Array, CType, Member
from fixedbp.codegen.shared.requantize import only_clamps, output_table
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import FixedNode, Layer, Weighted
from fixedbp.numeric.arithmetic import MULTIPLIER_BITS, Ints, signed_bits, trailing_zeros
from fixedbp.numeric.requantization import Requantization

_MOST_INDEX_BITS = 11  # a longer table of outputs would outweigh the layer's code


@dataclass(frozen=True)
class HighWord:
    """With no `rounding`, it stores the accumulator, and leaves the rest to plain C."""

    rounding: Literal["once", "twice"] | None = None
    type: CType = INT32
    zero: int = 0
    low: int = 0
    high: int = 0
    """Of what is stored, or of its index."""
    index_bits: int = 0
    """If not 0, outputs come from a lookup table."""
    shift: int | None = None
    """All that is left to do, where the multipliers are folded into the weights and biases."""
    saturates: bool = True

    @classmethod
    def of(cls, spec: LayerSpec[Layer]) -> Self:
        scales = _scales(spec.node.requant)
        fits = scales and signed_bits(*spec.node.accumulator_bounds) + scales[0] <= 32
        return (fits and (cls._clamping(spec) or cls._looking_up(spec))) or cls()

    @classmethod
    def shifting(cls, spec: LayerSpec[Layer]) -> Self | None:
        """If the layer rounds once, and its products fit in a word."""
        requant, shift = spec.node.requant, int(spec.node.requant.shifts.max())
        if _rounding(requant) != "once" or np.ptp(requant.shifts) or shift > 31:
            return None
        ends = [end * int(requant.multipliers.max()) for end in spec.node.accumulator_bounds]
        if signed_bits(*ends) > 32 or not (plain := cls._clamping(spec) or cls._looking_up(spec)):
            return None
        form = replace(plain, shift=shift)
        return form if signed_bits(*(end + form.offset for end in ends)) <= 32 else None

    @classmethod
    def for_int16_weights(cls, spec: LayerSpec[Weighted]) -> Self | None:
        """The cheapest whose factors leave each weight within 16 bits."""
        requant, largest = spec.node.requant, np.abs(spec.layer.weights).max(axis=0)
        for form in filter(None, (cls.shifting(spec), cls.of(spec), cls())):
            if (largest * form.factors(requant)).max() << form.scale_for(requant, 0) < 1 << 15:
                return form
        return None

    @classmethod
    def _clamping(cls, spec: LayerSpec[Layer]) -> Self | None:
        requant, type = spec.node.requant, spec.output_type
        if spec.gives_accumulators or not only_clamps(requant) or type.bits > 16:
            return None
        reached = requant.round(np.array(spec.node.accumulator_bounds)[:, None])
        low = requant.low + requant.zero if reached.min() < requant.low else type.limits[0]
        high = requant.high + requant.zero if reached.max() > requant.high else type.limits[1]
        # Only a byte's limits fit an instruction. Others take the zero point's register.
        is_cheap = type.bits == 8 or (low, high) == type.limits or not requant.zero
        saturates = type.bits == 8 or reached.min() < requant.low or reached.max() > requant.high
        form = cls(_rounding(requant), type, requant.zero, low, high, saturates=bool(saturates))
        return form if is_cheap else None

    @classmethod
    def _looking_up(cls, spec: LayerSpec[Layer]) -> Self | None:
        requant, type = spec.node.requant, spec.output_type
        bits = max(1, (requant.high - requant.low).bit_length())
        is_uniform = "leaks" not in requant.varying and not requant.negative
        is_wanted = spec.for_speed and not spec.gives_accumulators and type.bits == 8
        if is_wanted and is_uniform and bits <= _MOST_INDEX_BITS:
            return cls(_rounding(requant), type, -requant.low, 0, (1 << bits) - 1, bits)
        return None

    @property
    def offset(self) -> int:
        """What an accumulator needs before its `shift`, to round and to gain the zero point."""
        return 0 if self.shift is None else (1 << self.shift >> 1) + (self.zero << self.shift)

    @property
    def words(self) -> int:
        """How many constants a channel needs: a multiplier, and then a shift."""
        return (None, "once", "twice").index(self.rounding) if self.shift is None else 0

    def members(self, channels: int) -> list[Member]:
        return [Member(name, UINT32, channels) for name in ("multiplier", "shift")[: self.words]]

    def per_channel(self, requant: Requantization, scale: int) -> list[Ints]:
        """The `words`, for accumulators with so many low zero bits."""
        if self.rounding == "twice":
            return [requant.multipliers, requant.shifts - MULTIPLIER_BITS]
        return [(requant.multipliers << 32 - scale) >> requant.shifts] if self.words else []

    def scale_for(self, requant: Requantization, scale: int) -> int:
        """The low zero bits that accumulators must have, as near as can be to this `scale`."""
        scales = _scales(requant) if self.words else range(1)
        return min(max(scale, scales[0]), scales[-1])

    def factors(self, requant: Requantization) -> Ints | int:
        return 1 if self.shift is None else requant.multipliers

    def weights_and_bias(self, node: FixedNode[Weighted]) -> tuple[Ints, Ints]:
        """With what is folded into them, for inputs that still have their zero point."""
        factors, bias = (
            self.factors(node.requant),
            node.layer.folded_bias(node.input_tensors[0].format.zero),
        )
        return node.layer.weights * factors, bias * factors + self.offset

    def lookup_table(self, spec: LayerSpec[Layer]) -> Array | None:
        table = output_table(spec.name, self.type, spec.node.requant, self.high + 1)
        return table if self.index_bits else None


def _rounding(requant: Requantization) -> Literal["once", "twice"]:
    """A shift of up to 31 has no second rounding."""
    is_twice = requant.negative or requant.shifts.max() > MULTIPLIER_BITS
    return requant.rounding if is_twice else "once"


def _scales(requant: Requantization) -> range:
    """The scales of an accumulator for which each multiplier is a whole number of 31 bits."""
    if _rounding(requant) == "twice":
        # A shift by nothing would leave no carry to round with.
        fits = (
            requant.shifts.min() > MULTIPLIER_BITS
            and requant.multipliers.max() < 1 << MULTIPLIER_BITS
        )
        return range(1, 1 + int(fits))
    largest = float(np.ldexp(requant.multipliers.astype(float), -requant.shifts).max())
    finest = int(requant.shifts.max()) - trailing_zeros(requant.multipliers)
    return range(int(2 * largest).bit_length(), min(32 - finest, 30) + 1)
