"""How plain C multiplies an accumulator and rounds it: in 32 bits wherever that is exact.

TFLite's two roundings are one, if the product first moves 2**30 further from zero. That is the
`nudge`. A shift of up to 31 has no second rounding, and so no nudge.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from fixedbp.numeric.arithmetic import MULTIPLIER_BITS, Mask, signed_bits, trailing_zeros
from fixedbp.numeric.requantization import Requantization

_NUDGE_BITS = MULTIPLIER_BITS - 1
_LEAST_HIGH_SHIFT = 33  # so that what rounds lies in the high word
_LARGEST_FACTOR = 1 << 30  # of what `high_product` takes


@dataclass(frozen=True)
class Rounding:
    method: Literal["product", "high word", "halves", "twice"]
    """By the whole product; its high word; its upper 32 of 48 bits; or step by step, in 64 bits."""
    is_wide: bool = False
    has_short_multipliers: bool = False
    """For halves: whether it is the accumulator that is split, and not the multiplier."""
    nudge: int = 0
    """In units of the product. For a high word or halves, in units of 2**16."""
    dropped: int = 0
    """Low bits of the multiplier that are zero, and go from it and from the shift."""
    lifts: tuple[int, int] = (0, 0)
    """Bits by which the accumulator and the multiplier are moved up."""
    least_nudged: int = 0
    """Where only some channels round twice, the least shift of those."""

    @classmethod
    def of(cls, requant: Requantization, bounds: tuple[int, int], *, by_halves: bool) -> Self:
        """`by_halves` is for a core that has no long multiply."""
        is_twice = requant.rounding == "twice"
        if requant.negative:
            return cls("twice", is_wide=True)
        constants = int(requant.multipliers.max()), 1 << int(requant.shifts.max())
        if not is_twice and _fits(*requant.scaled_bounds(bounds), *bounds, *constants):
            return cls("product")
        nudged = is_twice & (requant.shifts > MULTIPLIER_BITS)
        if not {"multipliers", "shifts"} & set(requant.varying):
            dropped = min(trailing_zeros(requant.multipliers), int(requant.shifts[0]), _NUDGE_BITS)
            nudge, one = (
                int(nudged[0]) << _NUDGE_BITS - dropped,
                1 << int(requant.shifts[0]) - dropped,
            )
            multiplier = int(requant.multipliers[0]) >> dropped
            low, high = (end * multiplier for end in bounds)
            if _fits(*bounds, low - nudge, high + nudge + one // 2, one, multiplier):
                return cls("product", nudge=nudge, dropped=dropped)
        return (
            (by_halves and cls._by_halves(requant, bounds, nudged))
            or cls._by_high_word(requant, bounds, nudged)
            or cls("twice" if is_twice else "product", is_wide=True)
        )

    @classmethod
    def _by_halves(
        cls, requant: Requantization, bounds: tuple[int, int], nudged: Mask
    ) -> Self | None:
        """Two multiplies do, where the accumulator or the multiplier has 16 bits."""
        multiplier, reach = int(requant.multipliers.max()), max(map(abs, bounds))
        short, long = sorted((multiplier, reach))
        has_shifts = 16 < requant.shifts.min() <= requant.shifts.max() < 48
        if not (has_shifts and short < 1 << 16 and _fits(long + (1 << 15))):
            return None
        half = 2 if "shifts" in requant.varying else 1 << int(requant.shifts[0]) - 17
        nudge = int(nudged.any()) << _NUDGE_BITS - 16
        form = cls("halves", False, multiplier < reach, nudge, least_nudged=_least_nudged(nudged))
        return form if _fits((short * long >> 16) + short + nudge + half) else None

    @classmethod
    def _by_high_word(
        cls, requant: Requantization, bounds: tuple[int, int], nudged: Mask
    ) -> Self | None:
        least = max(_LEAST_HIGH_SHIFT - int(requant.shifts.min()), 0)
        room = MULTIPLIER_BITS - int(requant.multipliers.max()).bit_length()
        # With two bits, the nudge is one unit of the high word, which is quicker to add.
        for lift in (n for n in ((2, 0) if nudged.any() else (least,)) if n >= least):
            own = lift - min(lift, room)
            fits = max(map(abs, bounds)) << own <= _LARGEST_FACTOR
            if fits and room >= 0 and lift <= 32 and requant.shifts.max() + lift < 64:
                nudge = int(nudged.any()) << _NUDGE_BITS + lift - 16
                mixed = _least_nudged(nudged)
                return cls("high word", nudge=nudge, lifts=(own, lift - own), least_nudged=mixed)
        return None

    @property
    def spent_shift(self) -> int:
        """What is done of the shift before the last rounding."""
        return {"high word": 32 - sum(self.lifts), "halves": 16}.get(self.method, self.dropped)

    def multiplier(self, stated: int) -> int:
        return stated << self.lifts[1] >> self.dropped

    @property
    def whole_nudge(self) -> int:
        """The nudge, if it can be added to the high word."""
        return self.nudge if self.method == "halves" else self.nudge >> 16


def _least_nudged(nudged: Mask) -> int:
    return (MULTIPLIER_BITS + 1) * bool(np.ptp(1 * nudged))


def _fits(*numbers: int) -> bool:
    return signed_bits(min(numbers), max(numbers)) <= 32
