"""How a window slides along one line of a depthwise convolution's output."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product

import numpy as np

from fixedbp.codegen.kernels.scalar.loops import Load, Step
from fixedbp.codegen.shared.window import Geometry

_MOST_ACCS = 7
"""That any core's registers hold. Under a wider window, each output loads its own inputs."""


@dataclass(frozen=True)
class RowOfSteps:
    geometry: Geometry
    rows: Sequence[int]
    """Those of the window that are no padding."""
    depth: int
    """The channels of the input that one of the output reads."""

    @property
    def accs(self) -> int:
        """How many outputs one input can go into."""
        across = self.geometry.across
        count = -(-across.span // across.stride)
        return min(count, across.outputs) if count <= _MOST_ACCS else 1

    def _columns(self, output: int) -> dict[int, int]:
        """Of the input, under an output's window, and the tap of each."""
        across = self.geometry.across
        taps = np.flatnonzero(across.on_input[output]).tolist()
        return {across.position(output, tap): tap for tap in taps}

    @cached_property
    def _loads(self) -> list[list[Load]]:
        """For each output, with offsets from the start of the window's first row."""
        geometry, across, count = self.geometry, self.geometry.across, self.accs
        windows, steps, loaded = list(map(self._columns, range(across.outputs))), [], set[int]()
        for output, own in enumerate(windows):
            loads, under_way = [], list(enumerate(windows[output : output + count]))
            for column in sorted(own.keys() - loaded):
                users = [(sum, taps[column]) for sum, taps in under_way if column in taps]
                for row, c in product(self.rows, range(self.depth)):
                    offset = row * geometry.tap_steps[0] + column * geometry.shape.channels + c
                    terms = ((s, (row * across.size + t) * self.depth + c) for s, t in users)
                    loads.append(Load(offset, tuple(terms)))
            if count > 1:
                loaded |= own.keys()
            steps.append(loads)
        return steps

    @cached_property
    def start(self) -> int:
        """The offset of its first load."""
        return next(loads[0].offset for loads in self._loads if loads)

    @cached_property
    def steps(self) -> tuple[tuple[Step, int], ...]:
        """Equal neighbours are one, with their number."""
        following = self.start + self.geometry.steps[0]
        steps, count = [], self.accs
        for after, loads in enumerate(reversed(self._loads)):
            first = loads[0].offset if loads else following
            own = tuple(Load(load.offset - first, load.taps) for load in loads)
            steps.append(Step(own, min(count, after + 1), following - first))
            following = first
        rolled = []
        for step, equal in groupby(reversed(steps)):
            repeats = len(list(equal))
            rolled += [(step, repeats)] if step.advance else [(step, 1)] * repeats
        return tuple(rolled)
