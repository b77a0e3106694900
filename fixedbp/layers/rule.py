"""What every fixed layer does with its exact sums: one rounding, saturation, activation."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fixedbp.activations import Activation
from fixedbp.arith import Floats, Ints, round_shift, saturate
from fixedbp.qformat import QFormat
from fixedbp.tables import Table, tabulate

LEAK_BITS = 14


@dataclass(frozen=True, eq=False)
class Rule:
    """output = activate(saturate(round_shift(sum * multiplier, shifts), low, high))"""

    activation: Activation
    multiplier: int
    shifts: Ints
    rounded_format: QFormat
    low: int
    high: int
    table: Table | None
    output_format: QFormat

    @classmethod
    def between(
        cls,
        sum_fracs: Ints,
        activation: Activation,
        rounded_format: QFormat,
        output_format: QFormat,
        multiplier: int = 1,
    ) -> Self:
        """The rule for sums that, times `multiplier`, have `sum_fracs` fraction bits."""
        shifts = sum_fracs - rounded_format.frac
        lift = max(0, -int(shifts.min()))  # a multiply, where a shift would be negative
        table = None
        if activation.is_curve:
            table, low, high = tabulate(activation.name, activation, rounded_format, output_format)
        else:
            low, high = output_format.encode(np.array(activation.limits)).tolist()
            if leak := _leak(activation):
                low = max(rounded_format.min, -((-low << LEAK_BITS) // leak))
        return cls(
            activation,
            multiplier << lift,
            shifts + lift,
            rounded_format,
            low,
            high,
            table,
            output_format,
        )

    @property
    def leak(self) -> int:
        """A leaky ReLU's slope, with LEAK_BITS fraction bits."""
        return _leak(self.activation)

    @property
    def per_neuron(self) -> bool:
        return bool(np.ptp(self.shifts))

    @property
    def sum_units(self) -> Floats:
        """The real value of 1 in each neuron's sum."""
        return np.ldexp(float(self.multiplier), -self.shifts - self.rounded_format.frac)

    @property
    def output_range(self) -> tuple[int, int]:
        low, high = self.activate(np.array([self.low, self.high])).tolist()
        return low, high

    @property
    def constant_bytes(self) -> int:
        """Not counting the table, which layers can share."""
        return len(self.shifts) if self.per_neuron else 0

    def round(self, sums: Ints) -> Ints:
        return round_shift(sums * self.multiplier, self.shifts)

    def activate(self, rounded: Ints) -> Ints:
        values = saturate(rounded, self.low, self.high)
        if self.table:
            return self.table(values)
        if self.activation.name == "leaky_relu":
            return np.where(values < 0, round_shift(values * self.leak, LEAK_BITS), values)
        return values

    def __call__(self, sums: Ints) -> Ints:
        return self.activate(self.round(sums))

    def saturation_loss(self, values: Floats) -> Floats:
        """How far saturation moves the activation of each real value."""
        lsb = self.rounded_format.lsb
        kept = np.clip(values, self.low * lsb, self.high * lsb)
        return np.abs(self.activation(values) - self.activation(kept))

    def saturations(self, sums: Ints) -> int:
        """How many outputs saturation changes. The flat ends of an activation do not count."""
        loss = self.saturation_loss(self.rounded_format.decode(self.round(sums)))
        return int(np.count_nonzero(loss >= self.output_format.lsb / 2))


def _leak(activation: Activation) -> int:
    return round(activation.leak * (1 << LEAK_BITS))
