"""What to ask of the emitted C, with the simulator's answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from fixedbp.arith import Ints
from fixedbp.codegen.c_types import CType
from fixedbp.codegen.samples import SelfTest
from fixedbp.datasets import bundled
from fixedbp.files import read_npz
from fixedbp.model import QuantizedModel
from fixedbp.pictures import BlankPictureError, Grey
from fixedbp.qformat import BIT
from fixedbp.simulation.calls import Call, Function
from fixedbp.softmax import Softmax
from fixedbp.units import Conversion, Units

RUN = Function("run")
CLASSIFY = Function("classify", gives_output=False, returns=True)
SUMS = Function("sums")
FEATURES = Function("features")
PROBABILITIES = Function("probabilities")
SELFTEST = Function("selftest", takes_input=False, gives_output=False, returns=True)
PREPARE = Function("prepare", numbers=2, returns=True)

_UNIT_SAMPLES = 64


@dataclass(frozen=True, eq=False)
class Inputs:
    """Named rows of the network's integers."""

    names: list[str]
    codes: Ints

    @classmethod
    def numbered(cls, kind: str, codes: Ints) -> Self:
        return cls([f"{kind} {row}" for row in range(len(codes))], codes)

    def __add__(self, other: "Inputs") -> "Inputs":
        return Inputs(self.names + other.names, np.concatenate([self.codes, other.codes]))

    def __len__(self) -> int:
        return len(self.names)


def own_inputs(model: QuantizedModel, count: int) -> Inputs:
    """The first of the model's test samples; failing those, calibration or random inputs."""
    source = model.source
    if samples := source.test or source.calibration:
        kind = "test sample" if source.test else "calibration sample"
        return Inputs.numbered(kind, model.encode(samples.x[:count]))
    rng = np.random.default_rng(0)
    x = rng.uniform(*model.input_box, (min(count, 100), source.inputs))
    is_bits = model.network.input_format == BIT
    return Inputs.numbered("random sample", model.encode((x > 0.8) * 1.0 if is_bits else x))


def hard_inputs(model: QuantizedModel, random: int, most_neurons: int | None = None) -> Inputs:
    """Uniform inputs, random ones, and those that drive first-layer sums to their bounds."""
    first, rng = model.network.layers[0], np.random.default_rng(1)
    low, high = first.input_range
    shape = (random, first.inputs)
    # Every size of value and every density, so that hidden layers do not only saturate.
    values = rng.integers(low, high + 1, shape) >> rng.integers(
        0, (high - low).bit_length(), (random, 1)
    )
    values *= rng.random(shape) < rng.random((random, 1))
    neurons = np.argsort(-np.abs(first.weights).sum(axis=0), kind="stable")[:most_neurons]
    levels = sorted({low, 0, 1, high})
    return (
        Inputs(
            [f"all inputs {level}" for level in levels],
            np.outer(levels, np.ones(first.inputs, np.int64)),
        )
        + Inputs.numbered("random input", values)
        + Inputs(
            [f"the {end} sum of neuron {n}" for end in ("least", "greatest") for n in neurons],
            first.extreme_inputs(neurons),
        )
    )


def input_dtype(model: QuantizedModel) -> np.dtype[np.integer]:
    return CType.holding(*model.network.layers[0].input_range).dtype


def output_dtype(model: QuantizedModel) -> np.dtype[np.integer]:
    storage = model.network.output_format.storage
    return CType(storage.bits, storage.signed).dtype


def network_calls(model: QuantizedModel, inputs: Inputs, functions: list[Function]) -> list[Call]:
    """Those of the functions that the model has, on every input."""
    network, last = model.network, model.network.layers[-1]
    packed = network.pack(inputs.codes).astype(input_dtype(model))
    if network.input_format == BIT:
        # Bits past the last input may hold anything.
        packed[1::2, -1] |= 0xFF & ~(0xFF >> (-model.source.inputs % 8))
    sums = network.last_sums(inputs.codes)
    outputs = {RUN: last.rule(sums).astype(output_dtype(model))}
    if len(network.layers) > 1 and FEATURES in functions:
        features = network.features(inputs.codes)
        outputs[FEATURES] = features.astype(CType.holding(*last.input_range).dtype)
    calls = []
    if model.source.classes:
        outputs[SUMS] = sums.astype(CType.accumulator(*last.sum_bounds).dtype)
        outputs[PROBABILITIES] = Softmax.of(network)(sums).astype("<u2")
    for function in functions:
        if function in outputs:
            rows = zip(inputs.names, packed, outputs[function], strict=True)
            calls += [Call(function, *row) for row in rows]
        elif function == CLASSIFY and model.source.classes:
            classes = zip(
                inputs.names, packed, network.classify(inputs.codes).tolist(), strict=True
            )
            calls += [Call(function, name, x, result=index) for name, x, index in classes]
    return calls


def selftest_call() -> Call:
    return Call(SELFTEST, "the self-test", result=0, effort=3 * SelfTest.rounds)


def prepare_call(model: QuantizedModel, name: str, grey: Grey) -> Call:
    assert model.source.preparation
    try:
        x, result = model.source.preparation(grey), 0
    except BlankPictureError:
        x, result = np.zeros(model.source.inputs), 1
    expected = model.network.pack(model.encode(x[None]))[0].astype(input_dtype(model))
    return Call(PREPARE, name, grey.ravel(), expected, result, grey.shape[::-1])


def digit_pictures(count: int) -> list[Grey]:
    return list(read_npz(bundled("digits.npz"))["x_test"][:count])


def hard_pictures(count: int, largest: int) -> Iterator[Grey]:
    """Digits at many sizes on shaded, noisy paper with specks; dark and light; and some blanks."""
    rng = np.random.default_rng(2)
    for digit in digit_pictures(count):
        height, width = np.exp(rng.uniform(np.log(largest) / 2, np.log(largest), 2)).astype(int)
        zoom = rng.uniform(1, 3)
        ys, xs = (
            (np.arange(n) / n - rng.uniform(0, 1 - 1 / zoom)) * zoom * 28 for n in (height, width)
        )
        ink = digit[np.ix_(ys.clip(0, 27).astype(int), xs.clip(0, 27).astype(int))] / 255
        ink = np.maximum(
            ink * (rng.random() > 0.1), rng.random(ink.shape) < rng.random() * 4 / ink.size
        )
        paper = np.linspace(rng.uniform(120, 255), rng.uniform(120, 255), width)
        grey = (paper * (1 - 0.85 * ink) + rng.normal(0, rng.uniform(0, 8), ink.shape)).clip(0, 255)
        yield grey.astype(np.uint8) ^ np.uint8(rng.choice([0, 255]))


def units_calls(model: QuantizedModel, kind: Literal["", "_float"] = "") -> list[Call]:
    if not (units := Units.of(model)):
        return []
    rng, network = np.random.default_rng(3), model.network

    def around(conversion: Conversion, margin: int) -> Ints:
        q, shape = conversion.format, (_UNIT_SAMPLES, len(conversion.decimals))
        return rng.integers(q.min * margin, q.max * margin + 1, shape)

    codes = around(units.outputs, 1)
    outputs = codes.astype(output_dtype(model))
    tables = {
        "decode": (outputs, units.outputs(codes).astype("<i4")),
        "decode_float": (outputs, model.decode(codes).astype("<f4")),
    }
    if units.inputs:
        steps = (around(units.inputs, 6) / 4) * network.input_format.lsb
        real = units.inputs.scaling.to_real(steps).astype("<f4")
        whole = np.clip(real * 10.0 ** np.array(units.inputs.decimals), -(2**31), 2**31 - 1)
        readings = whole.astype(np.int64)
        readings[:2] = [[-(2**31)], [2**31 - 1]]
        encoded = network.input_format.encode(units.inputs.scaling.to_network(real))
        tables["encode"] = readings.astype("<i4"), units.inputs(readings).astype(input_dtype(model))
        tables["encode_float"] = real, encoded.astype(input_dtype(model))
    return [
        Call(Function(name), f"conversion {row}", given[row], expected[row])
        for name, (given, expected) in tables.items()
        if name in (f"encode{kind}", f"decode{kind}")
        for row in range(_UNIT_SAMPLES)
    ]
