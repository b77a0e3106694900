"""Requantization in few scalar instructions, with the rounding folded into the bias."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fixedbp.codegen.shared.c_types import INT16, UINT32, CType, Member
from fixedbp.codegen.shared.requantize import only_clamps
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Layer
from fixedbp.numeric.arithmetic import MULTIPLIER_BITS, Ints
from fixedbp.numeric.requantization import Requantization

_LARGEST_WIDE = 1 << 28  # four times this splits into int16 whose products add up


@dataclass(frozen=True)
class Folded:
    """clamp((products * multiplier + bias) >> shift, 0, span) + least, if that fits a word.

    The wide form takes the high word of (products + bias) * multiplier, shifts it by the channel's
    own shift, rounds, and takes `low` off before the clamp.
    The outputs are bytes; or have 16 bits, and fill an int16 or start at 0.
    """

    shift: int | None
    """None in the wide form."""
    rounds_twice: bool
    low: int
    span: int
    least: int
    type: CType
    has_short_multipliers: bool = False
    """Whether the wide form's multipliers have no bits in their low halves."""

    @classmethod
    def shifting(cls, spec: LayerSpec[Layer], shift: int, most_bits: int) -> Self | None:
        """The steps from the shift on, if the layer has no others."""
        requant, (least, greatest) = spec.node.requant, spec.node.accumulator_bounds
        if spec.gives_accumulators or spec.output_type.bits > most_bits or not only_clamps(requant):
            return None
        low, high, is_twice = requant.low, requant.high, requant.rounding == "twice"
        if spec.output_type == INT16:
            reached = requant.round(np.array([[least], [greatest]]))
            low = INT16.limits[0] if reached.min() >= low else low
            high = INT16.limits[1] if reached.max() <= high else high
        if spec.output_type.bits > 8 and (requant.zero or (low and (low, high) != INT16.limits)):
            return None
        return cls(shift, is_twice, low, high - low, low + requant.zero, spec.output_type)

    @classmethod
    def of(cls, spec: LayerSpec[Layer], most_bits: int = 8) -> Self | None:
        requant, (least, greatest) = spec.node.requant, spec.node.accumulator_bounds
        if not (narrow := cls.shifting(spec, shift := int(requant.shifts.max()), most_bits)):
            return None
        largest = max(requant.multipliers.astype(object) << (shift - requant.shifts).astype(object))
        addend = narrow.addend
        reach = max(-least * largest - addend, greatest * largest + addend, largest, 1 << shift)
        if not narrow.rounds_twice and reach < 1 << 31:
            return narrow
        multipliers, shifts = _wide(requant)
        fits = max(-least, greatest) < _LARGEST_WIDE and multipliers.max() < 1 << MULTIPLIER_BITS
        has_shifts = shifts.min() > 0 and shifts.max() < 32
        is_short = not (multipliers & 0xFFFF).any()
        wide = replace(narrow, shift=None, has_short_multipliers=is_short)
        return wide if fits and has_shifts else None

    @property
    def is_wide(self) -> bool:
        return self.shift is None

    @property
    def gives_bytes(self) -> bool:
        return self.type.bits == 8

    @property
    def fills_int16(self) -> bool:
        return not self.gives_bytes and self.low < 0

    @property
    def offset(self) -> int:
        """What is taken off before the clamp. An int16 saturates as it is."""
        return self.low * self.gives_bytes

    @property
    def greatest(self) -> int:
        """Of what is clamped."""
        return self.span + self.low - self.offset

    @property
    def addend(self) -> int:
        """Rounds, and takes off the offset."""
        return 0 if self.shift is None else (1 << self.shift >> 1) - (self.offset << self.shift)

    @property
    def members(self) -> tuple[Member, ...]:
        """A channel's constants."""
        remark = "" if self.is_wide else "times the multiplier, with what rounds"
        both = Member("bias", UINT32, remark=remark), Member("multiplier", UINT32)
        return (*both, Member("shift", UINT32, remark="of the high word"))[: self.words]

    @property
    def words(self) -> int:
        return 3 if self.is_wide else 2

    def per_channel(self, spec: LayerSpec[Layer], bias: Ints | int) -> Ints:
        """(channels, words)"""
        multipliers, shifts = spec.node.requant.multipliers, spec.node.requant.shifts
        if self.shift is None:
            columns = [bias + 0 * shifts, *_wide(spec.node.requant)]
        else:
            multipliers = multipliers << self.shift - shifts
            columns = [bias * multipliers + self.addend, multipliers]
        return np.column_stack(columns) & 0xFFFFFFFF


def _wide(requant: Requantization) -> tuple[Ints, Ints]:
    """Multipliers, and shifts past 31 bits. Rounding once, both may be moved up.

    Multipliers of 15 bits go to the high half, where they take Thumb-1 two multiplies fewer.
    """
    lifts = np.maximum(MULTIPLIER_BITS + 1 - requant.shifts, 0) * (requant.rounding == "once")
    short = (requant.multipliers < 1 << 15) & (requant.shifts > 15) & (requant.shifts < 47)
    lifts = np.full_like(lifts, 16) if short.all() and requant.rounding == "once" else lifts
    capped = np.minimum(requant.multipliers, 1 << 30)  # a larger one fails any lift, and could wrap
    return np.where(
        lifts, capped << lifts, requant.multipliers
    ), requant.shifts + lifts - MULTIPLIER_BITS
