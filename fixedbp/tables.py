"""Sigmoid and tanh in integers: evenly spaced knots, with straight lines between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fixedbp.arith import Floats, Ints, round_half_up, round_shift, signed_bits, storage_bits
from fixedbp.errors import InputError
from fixedbp.qformat import QFormat

# In output LSBs, a table errs by 1/2 in its last rounding, 1/16 in a knot's and
# LINE_ERROR between knots: under 1 in all.
GUARD_BITS = 3
LINE_ERROR = 0.25
MAX_KNOTS = 8000
_GREATEST_BEND = {"sigmoid": 0.0963, "tanh": 0.7699}  # the largest second derivative


@dataclass(frozen=True, eq=False)
class Table:
    """Knot k is the function at `first + k * 2**step_bits`, with `guard_bits` extra bits."""

    first: int
    step_bits: int
    guard_bits: int
    knots: Ints

    def __call__(self, values: Ints) -> Ints:
        place = values - self.first
        if self.step_bits == 0:
            return self.knots[place]
        index, rest = place >> self.step_bits, place & ((1 << self.step_bits) - 1)
        rise = self.knots[index + 1] - self.knots[index]
        line = (self.knots[index] << self.step_bits) + rise * rest
        return round_shift(line, self.step_bits + self.guard_bits)

    def direct(self, low: int, high: int) -> "Table":
        """The same function with one entry for each input: larger, and faster."""
        return Table(low, 0, 0, self(np.arange(low, high + 1)))

    @property
    def bytes(self) -> int:
        low, high = int(self.knots[0]), int(self.knots[-1])
        bits = signed_bits(low, high) if low < 0 else max(high, 1).bit_length()
        return len(self.knots) * storage_bits(bits) // 8


def tabulate(
    name: str, curve: Callable[[Floats], Floats], sums: QFormat, output: QFormat
) -> tuple[Table, int, int]:
    """The smallest table within 1 LSB of the curve, and the inputs past which it is flat."""
    if name == "sigmoid" and output.frac < 1:
        raise InputError(f"{output} has no fraction bit for a sigmoid's values")
    # Both curves near their limits like an exponential; past `reach` they are within 1/4 LSB.
    reach = math.log(4 / output.lsb) if name == "sigmoid" else math.log(8 / output.lsb) / 2
    end = math.ceil(reach / sums.lsb)
    low, high = max(-end, sums.min), min(end, sums.max)

    def sample(step_bits: int, guard_bits: int) -> Table:
        indices = np.arange(low >> step_bits, (high >> step_bits) + 1 + (step_bits > 0))
        exact = curve(sums.decode(indices << step_bits)) / output.lsb * 2**guard_bits
        # The highest knot that still rounds into the format, so that no result needs a clamp.
        top = (output.max << guard_bits) + ((1 << guard_bits) - 1) // 2
        knots = np.clip(round_half_up(exact).astype(np.int64), output.min << guard_bits, top)
        return Table(int(indices[0]) << step_bits, step_bits, guard_bits, knots)

    widest_step = math.sqrt(8 * LINE_ERROR * output.lsb / _GREATEST_BEND[name])
    step_bits = max(0, math.floor(math.log2(widest_step / sums.lsb)))
    if (high - low) >> step_bits > MAX_KNOTS:
        raise InputError(
            f"a {name} table within 1 LSB of {output} needs more than {MAX_KNOTS:,} entries: "
            "use at most 19 fraction bits"
        )
    candidates = [sample(0, 0)] if high - low <= MAX_KNOTS else []
    if step_bits:
        candidates.append(sample(step_bits, GUARD_BITS))
    return min(candidates, key=lambda table: table.bytes), low, high
