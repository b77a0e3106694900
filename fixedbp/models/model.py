"""A model: a front end, a network and a head, with the data and the history that it keeps."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from fixedbp import summaries
from fixedbp.errors import InputError
from fixedbp.frontends.conversion import Conversion
from fixedbp.frontends.front_end import FrontEnd
from fixedbp.frontends.shapes import as_rows, side_by_side
from fixedbp.graph import FixedNetwork, Network
from fixedbp.graph.layer import Box
from fixedbp.limits import DECIMALS
from fixedbp.models.anomaly import HIGHEST_SCORE, FixedScore
from fixedbp.models.fingerprint import fingerprint
from fixedbp.models.head import Head
from fixedbp.models.novelty import MEAN, Summary, statistics_of
from fixedbp.models.prequantized import Prequantized
from fixedbp.models.samples import KeptData, Samples
from fixedbp.numeric.arithmetic import Floats, Ints, Mask
from fixedbp.numeric.decision import Decision, FixedDecision

Inputs: TypeAlias = Floats | Sequence[Floats]
"""Samples in the user's units: flat, in the model's shape, or as one array for each input."""

_NOTES_SHOWN = 3


@dataclass(frozen=True)
class History:
    losses: tuple[float, ...] = ()
    """The training loss of each epoch."""
    notes: tuple[str, ...] = ()
    """What a user should be told about how the model or its data was read."""
    import_problem: str = ""
    """Why the integers of its file could not be kept, if that is all in integers."""


@dataclass(frozen=True)
class Decimals:
    """The powers of ten in which `model_encode` and `model_decode` count."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    asked_for: tuple[str, ...] = ()
    """Which of "inputs" and "outputs" the user set."""

    def __post_init__(self) -> None:
        DECIMALS.check(max(map(abs, self.inputs + self.outputs)))


@dataclass(frozen=True)
class SourceFile:
    """The file that a float model was loaded from."""

    name: str
    """The file's name, without its folders."""
    sha256: str


@dataclass(frozen=True, eq=False)
class Model:
    """A float model."""

    front: FrontEnd
    network: Network
    head: Head
    data: KeptData = field(default_factory=KeptData)
    history: History = field(default_factory=History, repr=False)
    source_file: SourceFile | None = None
    integers: "QuantizedModel | None" = field(default=None, init=False, repr=False)
    """The integers that this was read from, or trained for. No changed copy has them."""

    def __post_init__(self) -> None:
        if (len(self.front.scaling.unit), self.head.outputs) != (self.inputs, self.outputs):
            raise InputError("the scaling of the inputs or outputs does not fit the network")
        sides = (
            (self.front.ports, self.network.input_sizes),
            (self.head.ports, self.network.output_sizes),
        )
        if any(ports and [port.size for port in ports] != sizes for ports, sizes in sides):
            raise InputError("the shapes of the inputs or outputs do not fit the network")
        signal, novelty = self.front.signal, self.head.novelty
        if novelty and not (signal and len(statistics_of(signal)) == len(novelty.gains)):
            raise InputError("the tables that find unknown windows do not fit the front end")

    def __repr__(self) -> str:
        return summaries.indented(f"Model: float, {_gist(self)}", *_ends(self), *_notes(self))

    @property
    def inputs(self) -> int:
        return sum(self.network.input_sizes)

    @property
    def outputs(self) -> int:
        return sum(self.network.output_sizes)

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self.head.classes

    @property
    def remembers(self) -> bool:
        """Whether an answer depends on the calls before it."""
        return bool(self.network.states) and self.front.reset_every != 1

    @property
    def calibration(self) -> Samples | None:
        return self.data.calibration

    @property
    def test(self) -> Samples | None:
        return self.data.test

    def read_from(self, integers: "QuantizedModel") -> Self:
        model = replace(self)
        object.__setattr__(model, "integers", integers)
        return model

    def with_front(self, **changes: Any) -> Self:
        return replace(self, front=replace(self.front, **changes))

    def with_head(self, **changes: Any) -> Self:
        return replace(self, head=replace(self.head, **changes))

    def with_data(self, **changes: Any) -> Self:
        return replace(self, data=replace(self.data, **changes))

    def noting(self, *notes: str) -> Self:
        notes = tuple(dict.fromkeys((*self.history.notes, *notes)))
        return replace(self, history=replace(self.history, notes=notes))

    def with_fewer_channels(self, network: Network) -> Self:
        """Takes a network that has lost channels that had no effect, and adds a note on that."""
        shapes = zip(self.network.shapes, network.shapes, strict=True)
        if not (dropped := sum(old.channels - new.channels for old, new in shapes)):
            return self
        return replace(self, network=network).noting(
            f"Dropped {dropped:,} hidden {'neurons' if network.is_dense else 'channels'} that have "
            f"no effect, which leaves {network.multiplies:,} of {self.network.multiplies:,} "
            "multiplies."
        )

    def last_accumulators(self, x: Inputs, resets: Mask | None = None) -> Floats:
        rows = self.front.scaling.to_network(_rows(x, self.front))
        return self.network.last_accumulators(rows, resets)

    def outputs_from(self, accumulators: Floats) -> Floats:
        return self.head.scaling.to_real(self.network.activate(accumulators))

    def run(self, x: Inputs, resets: Mask | None = None) -> Floats:
        """Outputs for rows of inputs, both in the user's units. A lone final softmax is left off.

        With state, the rows are calls in order from a reset. `resets` marks any further ones.
        """
        return self.outputs_from(self.last_accumulators(x, resets))

    @cached_property
    def decision(self) -> Decision:
        return self.head.decision(self.network.last.activation)

    def deciding(self, accumulators: Floats) -> Floats:
        """The values that `decision` takes."""
        activate = self.network.activate
        return accumulators if self.decision.of_accumulators else activate(accumulators)

    def classify(self, x: Inputs) -> Ints:
        return self.decision.classes(self.deciding(self.last_accumulators(x)))

    def scores(self, x: Floats) -> Floats:
        """How anomalous each sample is."""
        anomaly = self.head.anomaly
        assert anomaly
        batches = self.network.batches(_rows(x, self.front))
        return np.concatenate([anomaly.scores(some, self.run(some)) for some in batches])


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
    decimals: Decimals
    max_bytes: int | None = None
    prequantized: Prequantized | None = None
    """Set if the integers are an integer file's. The float model is then what they stand for."""
    original: "QuantizedModel | None" = None
    """The integer file's own model, if this is that quantized anew."""

    def __repr__(self) -> str:
        source, formats = self.source, self.network.input_side.formats
        return summaries.indented(
            f"QuantizedModel: {_gist(source)}, {self.constant_bytes:,} bytes of constants",
            *_ends(source),
            summaries.short(f"input format: {'; '.join(each.describe() for each in formats)}"),
            self.options and summaries.short(f"quantized with {self.options}"),
            *_notes(source),
        )

    @property
    def source_file(self) -> SourceFile | None:
        """None if the float model was made in memory, or an older version saved this one."""
        return self.source.source_file

    @property
    def constant_bytes(self) -> int:
        return self.network.constant_bytes

    def encode(self, x: Inputs) -> Ints:
        """Real inputs as rows of the network's integers, one for each feature."""
        x = _rows(x, front := self.source.front)
        if front.signal:
            return front.signal.encode(x, self.coding)
        values = front.scaling.to_network(x)
        if self.network.takes_bits and (wrong := (values != 0) & (values != 1)).any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(
                f"sample {row}, input {column} is {x[row, column]:g}, "
                "but this model takes only 0 and 1"
            )
        return self.network.input_side.encode(values)

    @cached_property
    def coding(self) -> Conversion:
        """How the stream of a model of recordings turns features into the network's integers."""
        front = self.source.front
        assert front.signal
        return front.signal.coding(front.scaling, self.network.input_format)

    def saturated_inputs(self, x: Floats) -> Mask:
        """Which inputs lie more than one LSB outside the input format."""
        front, fixed = self.source.front, self.network.input_side
        values, (low, high) = front.scaling.to_network(_rows(x, front)), fixed.limits
        return (values < low - fixed.scales) | (values > high + fixed.scales)

    def decode(self, outputs: Ints) -> Floats:
        return self.source.head.scaling.to_real(self.network.output_side.decode(outputs))

    def last_accumulators(self, x: Inputs, resets: Mask | None = None) -> Ints:
        return self.network.last_accumulators(self.encode(x), resets)

    def run(self, x: Inputs, resets: Mask | None = None) -> Floats:
        """What the emitted C computes for rows of inputs, in the user's units."""
        return self.decode(self.network.run(self.encode(x), resets))

    @cached_property
    def decision(self) -> FixedDecision:
        return fixed_decision(self.source.decision, self.network)

    def deciding(self, accumulators: Ints) -> Ints:
        """The values that `decision` takes."""
        activate = self.network.activate
        return accumulators if self.decision.of_accumulators else activate(accumulators)

    def classify_codes(self, codes: Ints) -> Ints:
        """What `model_classify` gives."""
        return self.decision.classes(self.deciding(self.network.last_accumulators(codes)))

    @cached_property
    def score(self) -> FixedScore:
        front, head, network = self.source.front, self.source.head, self.network
        assert head.anomaly
        assert head.threshold
        ends = (front.scaling, network.input_format), (head.scaling, network.output_format)
        return FixedScore.of(head.anomaly, head.threshold, *ends)

    def score_codes(self, codes: Ints) -> Ints:
        """What `model_score` gives."""
        batches = self.network.batches(codes)
        return np.concatenate([self.score(some, self.network.run(some)) for some in batches])

    def scores(self, x: Floats) -> Floats:
        return self.score_codes(self.encode(x)) / 10.0**self.score.decimals

    @cached_property
    def anomaly_threshold(self) -> int:
        """The fixed model's own scores set it, so that rounding adds no false alarms."""
        head, normal = self.source.head, self.source.data.normal
        assert head.anomaly
        assert head.threshold
        if not (head.anomaly.false_alarms and normal):
            return math.floor(head.threshold * 10.0**self.score.decimals + 1e-6)
        scores = self.score_codes(self.encode(normal.x))
        return min(int(head.anomaly.threshold(scores)), HIGHEST_SCORE - 1)

    @cached_property
    def fingerprint(self) -> int:
        return fingerprint(self.network, self.decision if self.source.classes else None)


def fixed_decision(real: Decision, network: FixedNetwork) -> FixedDecision:
    last, output = network.last, network.output_format
    if real.of_accumulators:
        units = np.tile(last.requant.accumulator_units, last.output.shape.pixels)
        return FixedDecision.of(real, units, 0, last.accumulator_bounds)
    return FixedDecision.of(real, np.array(output.scale), output.zero, last.output.range)


def float_model(model: Model | QuantizedModel) -> Model:
    return model.source if isinstance(model, QuantizedModel) else model


def with_source_file(model: Model | QuantizedModel, path: Path) -> Model | QuantizedModel:
    """A model that was just loaded from `path`. One that names its source already keeps that."""
    if isinstance(model, QuantizedModel) or model.source_file:
        return model
    with path.open("rb") as stream:
        file = SourceFile(path.name, hashlib.file_digest(stream, "sha256").hexdigest())
    named = replace(model, source_file=file)
    if not (integers := model.integers):
        return named
    return named.read_from(replace(integers, source=replace(integers.source, source_file=file)))


def anomaly_threshold(model: Model | QuantizedModel) -> float:
    """The threshold, in the units of `scores`."""
    if isinstance(model, QuantizedModel):
        return float(model.anomaly_threshold / 10.0**model.score.decimals)
    assert model.head.threshold
    return model.head.threshold


def _gist(model: Model) -> str:
    layers = len(model.network.nodes)
    return f"{layers:,} layer{'s' * (layers > 1)}, {model.network.weights:,} weights"


def _ends(model: Model) -> list[str]:
    shapes = [port.shape for port in model.front.ports] or [model.front.shape]
    takes = " and ".join("x".join(map(str, shape)) for shape in shapes)
    task = model.head.task or "task unknown"
    classes = f" of {', '.join(model.classes)}" if model.classes and model.head.task else ""
    kept = (len(each or ()) for each in (model.calibration, model.test))
    return [
        summaries.short(f"takes {takes}, gives {model.outputs:,}; {task}{classes}"),
        "keeps {:,} calibration inputs and {:,} test samples".format(*kept),
    ]


def _notes(model: Model) -> list[str]:
    notes = [summaries.short(f"note: {note}", 2) for note in model.history.notes[:_NOTES_SHOWN]]
    return summaries.first_of(notes, len(model.history.notes), "notes")


def are_unknown(model: Model | QuantizedModel, x: Floats) -> Mask:
    """Which windows are unlike all that a classifier was taught."""
    novelty = float_model(model).head.novelty
    return novelty.are_unknown(window_statistics(model, x)) if novelty else np.zeros(len(x), bool)


def window_statistics(model: Model | QuantizedModel, x: Floats) -> Ints:
    front, batches = float_model(model).front, model.network.batches(x)
    assert front.signal
    if isinstance(model, QuantizedModel):
        summary, codes = (
            Summary(front.signal, model.network.input_format),
            map(model.encode, batches),
        )
    else:
        summary = Summary(front.signal, MEAN)
        codes = map(MEAN.encode, map(front.scaling.to_network, batches))
    return np.concatenate(list(map(summary, codes)))


def _rows(x: Inputs, front: FrontEnd) -> Floats:
    x = side_by_side(x, front)
    return as_rows(x, front) if x.ndim > 1 else x
