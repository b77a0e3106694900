"""Between real units and a format, in integers. templates/output/units/ does the same in C."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fixedbp.numeric.arithmetic import Floats, Ints, Mask, round_shift, saturate
from fixedbp.numeric.formats import Format
from fixedbp.numeric.scaling import Scaling

_INT32 = Format.q(32, 0)
_ONE = 1 << 32
_WIDEST_SPAN = 1 << 29  # a ramp is then within 1/32 of a step at its ends
_MOST_TIE_BIAS = 1 << 20


class LinearMap(NamedTuple):
    """(value * multiplier + addend) / 2**shift, in 64 bits, which no 32-bit value overflows."""

    multiplier: int
    addend: int
    shift: int

    @classmethod
    def of(cls, slope: Fraction, value: Fraction, result: Fraction, most_shift: int) -> Self:
        """The one through the point (value, result)."""
        shift = max(0, min(30 - math.frexp(slope)[1], most_shift))
        multiplier = max(-(1 << 30), min(round(slope * 2**shift), 1 << 30))
        return cls(multiplier, round(result * 2**shift - value * multiplier), shift)


class Ramp(NamedTuple):
    """A line that takes only 32 bits, from the first reading that a short format holds.

    The code lies (start + (reading - low) * (whole + fraction / 2**16)) / 2**16 above the
    format's least, for `span` more readings. The others saturate.
    """

    low: int
    span: int
    start: int
    whole: int
    fraction: int

    @classmethod
    def of(cls, slope: Fraction, zero: Fraction, format: Format) -> Self | None:
        """The reading `zero` gives the code 0. None where 32 bits are not exact enough."""
        rise, codes = round(slope * _ONE), format.max - format.min + 1
        if codes > 1 << 16 or not 0 < rise < _ONE << 16:
            return None
        # Exact in the middle, and raised by what rounding the slope can lose, so that ties go up.
        middle = round(zero + (format.min + codes // 2) / slope)
        bias = min(math.ceil(abs(slope * _ONE - rise) * codes / slope), _MOST_TIE_BIAS)
        at_middle = math.ceil(((middle - zero) * slope - format.min) * _ONE + bias) + _ONE // 2
        low = middle - at_middle // rise
        start = -(-(at_middle % rise) >> 16)
        span = (codes * _ONE - 1 - (start << 16)) // rise
        if not (0 <= span <= _WIDEST_SPAN and _INT32.min <= low <= _INT32.max - span):
            return None
        return cls(low, span, start, rise >> 16, rise & 0xFFFF)

    def split_at(self, bits: int) -> Self:
        """The same codes, where the fraction has `bits` bits and the sum `32 - bits`."""
        whole, fraction = divmod((self.whole << 16) + self.fraction, 1 << bits)
        return self._replace(start=self.start << 16 - bits, whole=whole, fraction=fraction)

    def without_fraction(self) -> Self | None:
        """Split at 8 bits, if some whole slope gives every reading the same code."""
        if self.span >> 16 or self.whole >> 23:
            return None
        past, rise = np.arange(self.span + 1), (self.whole << 16) + self.fraction
        codes = (self.start << 16) + past * rise >> 32
        for whole in (rise >> 8, (rise >> 8) + 1) if codes[-1] < 256 else ():
            if np.ptp(needed := (codes << 24) - past * whole) < 1 << 24:
                return self._replace(start=int(needed.max()), whole=whole, fraction=0)
        return None


@dataclass(frozen=True, eq=False)
class Conversion:
    """Between whole numbers of 10**-decimals in the user's units, and a format."""

    scaling: Scaling
    format: Format
    decimals: list[int]
    into_network: bool
    is_word: Mask | None = None
    """The inputs of categories, for which any reading but 0 is 1."""

    @cached_property
    def columns(self) -> list[tuple[float, float, int]]:
        """(offset, unit, decimals) of each value."""
        offsets, units = self.scaling.offset.tolist(), self.scaling.unit.tolist()
        return list(zip(offsets, units, self.decimals, strict=True))

    @cached_property
    def lines(self) -> list[LinearMap] | list[Ramp]:
        """One for each value."""
        exact = {column: self._exact(*column) for column in set(self.columns)}
        if self.into_network:
            tried = {
                key: Ramp.of(1 / size, zero, self.format) for key, (zero, size) in exact.items()
            }
            if len(ramps := {key: ramp for key, ramp in tried.items() if ramp}) == len(exact):
                return [ramps[column] for column in self.columns]
        lines = {key: self._line(*numbers) for key, numbers in exact.items()}
        return [lines[column] for column in self.columns]

    def _exact(self, offset: float, unit: float, decimals: int) -> tuple[Fraction, Fraction]:
        """What the code 0 and one step are, in whole numbers."""
        step, power = Fraction(unit) * Fraction(self.format.scale), Fraction(10) ** decimals
        return (Fraction(offset) - step * self.format.zero) * power, step * power

    def _line(self, zero: Fraction, size: Fraction) -> LinearMap:
        if self.into_network:
            return LinearMap.of(1 / size, zero, Fraction(0), 61)
        return LinearMap.of(size, Fraction(0), zero, 30)

    @property
    def is_narrow(self) -> bool:
        return isinstance(self.lines[0], Ramp)

    def counted(self, real: Floats) -> Ints:
        """Values in the user's units, as the whole numbers that a firmware holds."""
        scaled = np.round(real * 10.0 ** np.array(self.decimals))
        return np.asarray(np.clip(scaled, _INT32.min, _INT32.max), np.int64)

    def __call__(self, values: Ints) -> Ints:
        values, q = np.asarray(values, np.int64), self.format
        if self.is_word is not None:
            values = np.where(self.is_word, values != 0, values)
        if self.is_narrow:
            low, span, start, whole, fraction = np.array(self.lines).T
            past = np.clip(values - low, 0, span)
            codes = q.min + ((start + past * whole + (past * fraction >> 16)) >> 16)
            return np.where(values < low, q.min, np.where(values > low + span, q.max, codes))
        multipliers, addends, shifts = np.array(self.lines).T
        result = q if self.into_network else _INT32
        return saturate(round_shift(values * multipliers + addends, shifts), result.min, result.max)
