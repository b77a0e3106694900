"""Layers in a chain: the float network, and the bit-accurate simulator of the fixed one."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedbp import limits
from fixedbp.arith import Floats, Ints, signed_bits
from fixedbp.errors import InputError
from fixedbp.layers import Dense, FixedDense
from fixedbp.qformat import BIT, QFormat
from fixedbp.tables import Table

_BATCH = 2048  # samples at a time, so that memory does not grow with their number


def decide(sums: NDArray[Any]) -> Ints:
    """The class: the largest exact sum, and the first of equals. One output is class 1 above 0."""
    if sums.shape[1] == 1:
        return (sums[:, 0] > 0).astype(np.int64)
    return np.asarray(sums.argmax(axis=1), np.int64)


def _batches(x: NDArray[Any]) -> list[NDArray[Any]]:
    return np.split(x, range(_BATCH, len(x), _BATCH))


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Dense, ...]

    def __post_init__(self) -> None:
        if not self.layers:
            raise InputError("the network has no dense layer")
        for number, (before, layer) in enumerate(pairwise(self.layers), 2):
            if layer.inputs != before.outputs:
                raise InputError(
                    f"layer {number} takes {layer.inputs} inputs, but layer {number - 1} gives "
                    f"{before.outputs}: weights are shaped (inputs, outputs); are they transposed?"
                )
        check_sizes(self.sizes)

    @property
    def sizes(self) -> list[int]:
        return [self.layers[0].inputs, *(layer.outputs for layer in self.layers)]

    def without_gain(self) -> "Network":
        return Network(tuple(layer.without_gain() for layer in self.layers))

    def trace(self, x: Floats) -> list[Floats]:
        """The input, then each layer's outputs."""
        values: list[Floats] = [np.asarray(x, np.float64)]
        for layer in self.layers:
            values.append(layer(values[-1]))
        return values

    def last_sums(self, x: Floats) -> Floats:
        return np.concatenate([self.layers[-1].sums(self.trace(part)[-2]) for part in _batches(x)])

    def run(self, x: Floats) -> Floats:
        return self.layers[-1].activation(self.last_sums(x))


def check_sizes(sizes: list[int]) -> None:
    if min(sizes) < 1:
        raise InputError("every layer needs at least one input and one output")
    limits.LAYERS.check(len(sizes) - 1)
    limits.WIDTH.check(max(sizes))
    limits.WEIGHTS.check(sum(inputs * outputs for inputs, outputs in pairwise(sizes)))


@dataclass(frozen=True, eq=False)
class LayerTrace:
    sums: Ints
    outputs: Ints
    saturations: int


@dataclass(frozen=True, eq=False)
class FixedNetwork:
    layers: tuple[FixedDense, ...]

    def __post_init__(self) -> None:
        for number, layer in enumerate(self.layers, 1):
            if (bits := signed_bits(*layer.scaled_bounds)) > 64:
                raise InputError(
                    f"layer {number} would need a {bits}-bit accumulator to rule out overflow, "
                    "and C has 64: use a shorter format"
                )

    @property
    def input_format(self) -> QFormat:
        return self.layers[0].input_format

    @property
    def output_format(self) -> QFormat:
        return self.layers[-1].rule.output_format

    @property
    def weights(self) -> int:
        return sum(layer.weights.size for layer in self.layers)

    @property
    def tables(self) -> list[Table | None]:
        """Each layer's table. Layers whose rules agree share one object."""
        shared: dict[object, Table | None] = {}
        return [
            shared.setdefault(
                (rule.activation, rule.rounded_format, rule.output_format), rule.table
            )
            for rule in (layer.rule for layer in self.layers)
        ]

    @property
    def constant_bytes(self) -> int:
        tables = sum(table.bytes for table in set(self.tables) if table)
        return tables + sum(layer.constant_bytes for layer in self.layers)

    def trace(self, x: Ints) -> list[LayerTrace]:
        traces = []
        for layer in self.layers:
            sums = layer.sums(x)
            x = layer.rule(sums)
            traces.append(LayerTrace(sums, x, layer.rule.saturations(sums)))
        return traces

    def features(self, x: Ints) -> Ints:
        """What the last layer is given."""
        for layer in self.layers[:-1]:
            x = layer.rule(layer.sums(x))
        return x

    def last_sums(self, x: Ints) -> Ints:
        return np.concatenate([self.layers[-1].sums(self.features(part)) for part in _batches(x)])

    def run(self, x: Ints) -> Ints:
        """What `model_run` gives, for inputs of one integer each."""
        return self.layers[-1].rule(self.last_sums(x))

    def classify(self, x: Ints) -> Ints:
        return decide(self.last_sums(x))

    def pack(self, x: Ints) -> Ints:
        """The arrays that C takes: 0/1 inputs go eight to an element, lowest bit first."""
        if self.input_format != BIT:
            return x
        return np.packbits(x.astype(np.uint8), axis=1, bitorder="little").astype(np.int64)
