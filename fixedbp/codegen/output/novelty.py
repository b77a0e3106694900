"""The test for unknown windows as C will have it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fixedbp.codegen.output.units import ConversionPlan
from fixedbp.codegen.shared.c_types import Array
from fixedbp.models.novelty import FARTHEST, GAIN_BITS, LEAST_CHANGE, WEIGHT_BITS, Novelty, Summary


@dataclass(frozen=True, eq=False)
class NoveltyPlan:
    novelty: Novelty
    summary: Summary
    farthest, least_change, gain_bits, weight_bits = FARTHEST, LEAST_CHANGE, GAIN_BITS, WEIGHT_BITS

    @property
    def count(self) -> int:
        return len(self.novelty.gains)

    @property
    def block(self) -> int:
        return self.novelty.block

    @property
    def entries(self) -> int:
        """Of each class's matrix."""
        return len(self.novelty.whitening[0])

    @cached_property
    def averaging(self) -> ConversionPlan:
        return ConversionPlan("average", self.summary.averaging, ())

    @cached_property
    def arrays(self) -> dict[str, Array]:
        firsts, columns, lags = np.array(self.summary.statistics).T
        tables = {"firsts": firsts, "columns": columns} | ({"lags": lags} if lags.any() else {})
        tables |= {name: x for name, x in vars(self.novelty).items() if name != "block"}
        return {name: Array.of(f"novelty_{name}", x.ravel()) for name, x in tables.items()}
