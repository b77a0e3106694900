"""Q formats: a word length and the place of the binary point."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from fxpmath import Fxp

from fixedbp.arith import Floats, Ints, round_half_up, storage_bits
from fixedbp.errors import InputError

MAX_BITS = 32


@dataclass(frozen=True)
class QFormat:
    """Qm.n, with the sign counted in m. An integer i stands for i / 2**n."""

    bits: int
    frac: int
    signed: bool = True

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `8.8`, `Q8.8` or `Q15` (which is Q1.15)."""
        match = re.fullmatch(r"q?([0-9]{1,3})\.([0-9]{1,3})|q([0-9]{1,3})", text.strip().lower())
        if not match:
            raise InputError(f"{text!r} is not a Q format: write it like 8.8, Q8.8 or Q15")
        whole, frac = int(match[1] or 1), int(match[2] or match[3])
        if whole < 1:
            raise InputError(f"{text} has no sign bit: m in Qm.n counts it, as in Q1.{frac}")
        if not 2 <= whole + frac <= MAX_BITS:
            raise InputError(f"{text} has {whole + frac} bits; a format has 2 to {MAX_BITS}")
        return cls(whole + frac, frac)

    @classmethod
    def holding(cls, low: float, high: float, bits: int, *, signed: bool = True) -> Self:
        """The finest format of this length in which low and high round to a value in range."""
        largest = max(-low, high)
        frac = bits - math.frexp(largest)[1] + 1 if largest > 1e-30 else bits - 1
        while not cls(bits, frac, signed).holds(low, high):
            frac -= 1
        return cls(bits, frac, signed)

    @property
    def min(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def max(self) -> int:
        return (1 << (self.bits - self.signed)) - 1

    @property
    def lsb(self) -> float:
        return math.ldexp(1.0, -self.frac)

    @property
    def storage(self) -> "QFormat":
        """The C integer that holds a value: every bit pattern that a caller can pass."""
        return self if self == BIT else QFormat(storage_bits(self.bits), self.frac, self.signed)

    def holds(self, low: float, high: float) -> bool:
        return self.min - 0.5 <= low / self.lsb and high / self.lsb < self.max + 0.5

    def encode(self, values: Floats) -> Ints:
        """Round to nearest, ties upward, and saturate."""
        return round_half_up(self._clip(values) / self.lsb).astype(np.int64)

    def encode_constants(self, values: Floats) -> Ints:
        """`encode` by fxpmath, so that anyone can reproduce a weight with that library."""
        fixed = Fxp(
            self._clip(values), self.signed, self.bits, self.frac, rounding="nearest_posinf"
        )
        return np.asarray(fixed.val, dtype=np.int64)

    def decode(self, values: Ints) -> Floats:
        return values * self.lsb

    def _clip(self, values: Floats) -> Floats:
        return np.clip(np.asarray(values, np.float64), self.min * self.lsb, self.max * self.lsb)

    def __str__(self) -> str:
        if self == BIT:
            return "0/1"
        return f"{'' if self.signed else 'U'}Q{self.bits - self.frac}.{self.frac}"

    def describe(self) -> str:
        if self == BIT:
            return "0/1 (packed bits)"
        digits = max(6, len(str(self.max)) + 1)
        low, high = self.min * self.lsb, self.max * self.lsb
        return f"{self} ({self.bits} bits, {low:.{digits}g} to {high:.{digits}g})"


BIT = QFormat(1, 0, signed=False)
