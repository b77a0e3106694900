"""A model: a network with all that is needed to feed it, read it and judge it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedbp.arith import Floats, Ints
from fixedbp.errors import InputError
from fixedbp.network import FixedNetwork, Network
from fixedbp.pictures import Preparation
from fixedbp.qformat import BIT
from fixedbp.scaling import Scaling

Task: TypeAlias = Literal["classification", "regression"]
Box: TypeAlias = tuple[Floats, Floats]

UNKNOWN_CLASS = -1


@dataclass(frozen=True, eq=False)
class Samples:
    """Prepared inputs in the user's units, with class indices, real targets or neither."""

    x: Floats
    y: NDArray[Any] | None = None
    drawn_from: int = 0
    """How many there were, if these are a sample of more."""

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: NDArray[Any]) -> "Samples":
        return Samples(self.x[rows], None if self.y is None else self.y[rows])

    def at_most(self, count: int) -> "Samples":
        """A fixed random sample, in order, so that a model file stays small."""
        count = min(count, max(100, 8_000_000 // self.x.shape[1]))
        if len(self) <= count:
            return self
        chosen = self.take(
            np.sort(np.random.default_rng(0).choice(len(self), count, replace=False))
        )
        return Samples(chosen.x, chosen.y, len(self))


@dataclass(frozen=True, eq=False)
class Model:
    """A float model."""

    network: Network
    classes: tuple[str, ...] | None
    """None for a regression."""
    input_scaling: Scaling
    output_scaling: Scaling
    guessed: frozenset[str] = frozenset()
    """Which of "task" and "classes" the source file left open, for labelled data to settle."""
    preparation: Preparation | None = None
    columns: tuple[str, ...] = ()
    """The names of the features, where a table gave them."""
    target_columns: tuple[str, ...] = ()
    target_places: tuple[int, ...] = ()
    """Where the targets stood in that table, for later ones that have no header."""
    input_box: Box | None = None
    """The least and greatest value of each feature, where that is known."""
    calibration: Samples | None = None
    test: Samples | None = None
    losses: tuple[float, ...] = ()
    """The training loss of each epoch."""
    notes: tuple[str, ...] = field(default=(), repr=False)
    """What a user should be told about how the model or its data was read."""

    def __post_init__(self) -> None:
        inputs, *_, outputs = self.network.sizes
        if self.classes is not None and len(self.classes) != max(outputs, 2):
            raise InputError(f"there are {len(self.classes)} class names for {outputs} outputs")
        if (len(self.input_scaling.unit), len(self.output_scaling.unit)) != (inputs, outputs):
            raise InputError("the scaling of the inputs or outputs does not fit the network")

    @property
    def inputs(self) -> int:
        return self.network.sizes[0]

    @property
    def outputs(self) -> int:
        return self.network.sizes[-1]

    def last_sums(self, x: Floats) -> Floats:
        return self.network.last_sums(self.input_scaling.to_network(x))

    def run(self, x: Floats) -> Floats:
        """Outputs for rows of inputs, both in the user's units. A softmax is left off."""
        return self.output_scaling.to_real(self.network.run(self.input_scaling.to_network(x)))


@dataclass(frozen=True, eq=False)
class QuantizedModel:
    """A fixed-point model, with the float model that it came from."""

    source: Model
    network: FixedNetwork
    options: str
    """The options of `fixedbp quantize` that chose its formats."""
    input_box: Box
    """The inputs, in the user's units, for which `error_bound` holds."""
    error_bound: float
    max_bytes: int | None = None
    range_assumed: bool = False
    """Whether its formats rest on a guess at the inputs' range."""

    @property
    def constant_bytes(self) -> int:
        return self.network.constant_bytes

    def encode(self, x: Floats) -> Ints:
        """Rows of real inputs as the network's integers, one for each feature."""
        values = self.source.input_scaling.to_network(x)
        if self.network.input_format == BIT:
            _refuse(x, (values != 0) & (values != 1), "but this model takes only 0 and 1")
        elif self.range_assumed:
            low, high = self.input_box
            _refuse(
                x,
                (x < low) | (x > high),
                f"outside the range {low.min():g} to {high.max():g} that was assumed for want of "
                "data: quantize again with --data or --input-range",
            )
        return self.network.input_format.encode(values)

    def saturated_inputs(self, x: Floats) -> NDArray[np.bool_]:
        """Which inputs lie more than one LSB outside the input format."""
        fixed = self.network.input_format
        codes = self.source.input_scaling.to_network(x) / fixed.lsb
        return (codes < fixed.min - 1) | (codes > fixed.max + 1)

    def decode(self, outputs: Ints) -> Floats:
        return self.source.output_scaling.to_real(self.network.output_format.decode(outputs))

    def run(self, x: Floats) -> Floats:
        """What the emitted C computes for rows of inputs, in the user's units."""
        return self.decode(self.network.run(self.encode(x)))

    @cached_property
    def fingerprint(self) -> int:
        """32 bits that differ between models that compute different things."""
        digest = hashlib.sha256(str(self.network.input_format).encode())
        for layer in self.network.layers:
            rule = layer.rule
            digest.update(f"{rule.activation.name} {rule.output_format}".encode())
            numbers = [*layer.weights.shape, rule.multiplier, rule.low, rule.high, rule.leak]
            for part in (numbers, layer.weights, layer.bias, rule.shifts):
                digest.update(np.asarray(part, "<i8").tobytes())
        return int.from_bytes(digest.digest()[:4], "little")


def float_model(model: Model | QuantizedModel) -> Model:
    return model.source if isinstance(model, QuantizedModel) else model


def _refuse(x: Floats, wrong: NDArray[np.bool_], reason: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(f"sample {row}, input {column} is {x[row, column]:g}, {reason}")
