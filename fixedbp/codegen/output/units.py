"""The conversions of units as C will have them: tables in which equal columns share a row."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np

from fixedbp.codegen.shared.c_types import Array, CType
from fixedbp.frontends.conversion import Conversion, LinearMap, Ramp
from fixedbp.models.model import QuantizedModel
from fixedbp.units import Units


@dataclass(frozen=True, eq=False)
class Sharing:
    """Value i has the place i / run % places. That is its row, unless an index gives the row."""

    rows: list[Any]
    run: int
    places: int
    index: Array | None

    @classmethod
    def of(cls, name: str, items: Sequence[Hashable]) -> Self:
        numbers = {item: number for number, item in enumerate(dict.fromkeys(items))}
        run, pattern = repetition([numbers[item] for item in items])
        distinct = list(numbers)
        if len(distinct) > 0.75 * len(pattern):
            return cls([distinct[number] for number in pattern], run, len(pattern), None)
        return cls(distinct, run, len(pattern), Array.of(f"{name}_rows", np.array(pattern)))

    def arrays(self, name: str) -> dict[str, Array]:
        """Those of the rows' fields that differ between them."""
        return {
            field: Array.of(f"{name}_{field}", values)
            for field, values in zip(self.rows[0]._fields, np.array(self.rows).T, strict=True)
            if values.min() != values.max()
        }


def repetition(numbers: Sequence[int]) -> tuple[int, list[int]]:
    """The run and the shortest pattern for which number i is pattern[i / run % len(pattern)]."""
    values = np.array(numbers)
    run = int(np.gcd.reduce([*np.flatnonzero(np.diff(values)) + 1, len(values)]))
    values = values[::run]
    lengths = (length for length in range(1, len(values) + 1) if len(values) % length == 0)
    length = next(n for n in lengths if (values.reshape(-1, n) == values[:n]).all())
    return run, values[:length].tolist()


@dataclass(frozen=True, eq=False)
class ConversionPlan:
    name: str
    conversion: Conversion
    names: tuple[str, ...]
    """Of the values, if they have any."""
    line_type = CType(64, signed=True)

    @cached_property
    def _split(self) -> tuple[int, Sequence[LinearMap | Ramp]]:
        """The bits of the ramps' fractions that take the fewest multiplies, and the ramps so."""
        lines, bits = self.conversion.lines, max(self.conversion.format.bits, 8)
        if not (ramps := [line for line in lines if isinstance(line, Ramp)]):
            return 16, lines
        simple = {ramp: ramp.without_fraction() for ramp in set(ramps)}
        if len(whole := [own for ramp in ramps if (own := simple[ramp])]) == len(ramps):
            return 8, whole
        if 1 << 16 <= max(ramp.span for ramp in ramps) < 1 << 32 - bits:
            return bits, [ramp.split_at(bits) for ramp in ramps]
        return 16, ramps

    @property
    def fraction_bits(self) -> int:
        return self._split[0]

    @cached_property
    def sharing(self) -> Sharing:
        return Sharing.of(self.name, self._split[1])

    def has(self, field: str) -> bool:
        return any(getattr(row, field, 0) for row in self.sharing.rows)

    @cached_property
    def float_sharing(self) -> Sharing:
        return Sharing.of(self.name, [column[:2] for column in self.conversion.columns])

    @cached_property
    def arrays(self) -> dict[str, Array]:
        return self.sharing.arrays(self.name)

    @property
    def has_short_spans(self) -> bool:
        """Whether 16 bits hold a reading's distance from the start of its ramp."""
        return all(ramp.span < 1 << 16 for ramp in self.sharing.rows)

    @property
    def has_short_products(self) -> bool:
        """Whether 32 bits hold that distance times the fraction."""
        return all(ramp.span < 1 << 32 - self.fraction_bits for ramp in self.sharing.rows)

    @property
    def has_short_slopes(self) -> bool:
        return all(ramp.whole < 1 << 16 for ramp in self.sharing.rows)

    @property
    def numbers_decimals(self) -> list[int]:
        """Of the values that are not words."""
        words = self.conversion.is_word
        each = np.array(self.conversion.decimals)
        return list((each if words is None else each[~words]).tolist())

    @property
    def decimals(self) -> int | None:
        """The one number that serves all the values, if there is one."""
        first, *others = set(self.numbers_decimals) or {0}
        return None if others else first

    @property
    def each_decimals(self) -> Array:
        return Array.of("decimals", np.array(self.conversion.decimals))

    @property
    def listing(self) -> list[tuple[str, float, float, int, str | None]]:
        """Rows for people: which values, their offset, unit and decimals, and a name."""
        columns = self.conversion.columns
        if len(self.names) == len(columns):
            return [(str(n), *columns[n], name) for n, name in enumerate(self.names)]
        numbers = {column: number for number, column in enumerate(dict.fromkeys(columns))}
        run, pattern = repetition([numbers[column] for column in columns])
        rows, first = [], 0
        for column, members in groupby(columns[: run * len(pattern)]):
            last = first + len(list(members)) - 1
            which = f"{first}-{last}" if last > first else str(first)
            repeats = f", +{run * len(pattern)}.." * (run * len(pattern) < len(columns))
            rows.append((which + repeats, *column, None))
            first = last + 1
        return list(rows)

    @property
    def constant_bytes(self) -> int:
        return sum(array.bytes for array in (*self.arrays.values(), self.sharing.index) if array)


@dataclass(frozen=True)
class UnitsPlan:
    encoders: dict[str, ConversionPlan]
    """As in `Units`."""
    outputs: ConversionPlan | None

    @classmethod
    def of(cls, model: QuantizedModel) -> Self | None:
        if not (units := Units.of(model)):
            return None
        columns = model.source.front.columns
        targets = () if model.source.classes else columns.targets
        return cls(
            {
                number: ConversionPlan(f"encode{number}", each, () if number else columns.features)
                for number, each in units.encoders.items()
            },
            ConversionPlan("decode", units.outputs, targets) if units.outputs else None,
        )

    @property
    def ends(self) -> dict[str, ConversionPlan]:
        """By the names of their arrays in C."""
        inputs = {f"input{number}": plan for number, plan in self.encoders.items()}
        return inputs | ({"output": self.outputs} if self.outputs else {})

    @property
    def constant_bytes(self) -> int:
        return sum(plan.constant_bytes for plan in self.ends.values())
