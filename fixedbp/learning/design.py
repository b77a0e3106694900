"""The formats and constants of learning on the device, worked out once for Python and for C."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from fixedbp.arith import Ints
from fixedbp.errors import InputError, about
from fixedbp.layers import Dense, FixedDense, Rule
from fixedbp.layers.rule import LEAK_BITS
from fixedbp.model import QuantizedModel
from fixedbp.network import FixedNetwork
from fixedbp.qformat import MAX_BITS, QFormat
from fixedbp.softmax import Softmax

DELTA = QFormat(16, 14)
MOVE = QFormat(16, 0)
MOVE_EXTRA_BITS = 4
"""A remembered move is this much finer than a weight."""
MOMENTUM_BITS = 8
LOSS_FRAC, LOSS_MEMORY_BITS, MOST_STEP_LOSS = 22, 6, 1 << 24
GOLDEN = 0x9E3779B9
"""Steps of this size spread evenly over 32 bits: one random number dithers a whole layer."""
SEED = 2463534242

_MOST_DITHER_BITS = 20
_RATE_SAMPLES = 500


@dataclass(frozen=True)
class Learning:
    """What the user chooses."""

    layers: Literal["last", "all"] = "last"
    rate: float | None = None
    """By default, one that suits the size of the learning layers' inputs."""
    momentum: float = 0.0
    q: str | None = None
    """The format of the weights that learn. By default 16 bits, with room to grow."""

    def as_options(self) -> str:
        """As `emit-c` takes them."""
        text = f"--learn {self.layers} --rate {self.rate} --momentum {self.momentum}"
        return f"{text} --learn-q {self.q.strip()}" if self.q else text


class _AnyWeights(FixedDense):
    """A layer whose bounds hold for any weights that their format holds."""

    @cached_property
    def sum_bounds(self) -> tuple[int, int]:
        reach = (self.inputs * _reach(self.input_range) + _one(self.input_format)) << (
            self.weight_bits - 1
        )
        return -reach, reach


@dataclass(frozen=True, eq=False)
class LearningLayer:
    number: int
    layer: FixedDense
    weight_format: QFormat
    start: Ints
    """The first weights. One more row, whose input is always `one`, holds the biases."""
    rate_multiplier: int
    rate_shift: int
    dither_bits: int
    """A move is input * round_shift(delta * rate_multiplier, rate_shift) / 2**dither_bits."""

    @property
    def one(self) -> int:
        return _one(self.layer.input_format)

    @property
    def slope_bits(self) -> int:
        """The fraction bits of `slope`."""
        rule = self.layer.rule
        return 2 * rule.output_format.frac if rule.table else LEAK_BITS if rule.leak else 0

    def slope(self, outputs: Ints) -> Ints:
        """The activation's derivative, from its outputs."""
        rule = self.layer.rule
        match rule.activation.name:
            case "sigmoid":
                return outputs * ((1 << rule.output_format.frac) - outputs)
            case "tanh":
                return (1 << self.slope_bits) - outputs * outputs
            case "relu6":
                return ((outputs > 0) & (outputs < rule.high)).astype(np.int64)
            case "none":
                return np.ones_like(outputs)
        return np.where(outputs > 0, 1 << self.slope_bits, rule.leak)

    def with_weights(self, weights: Ints) -> FixedDense:
        """An ordinary layer that computes what this one does with these weights."""
        old = self.layer
        return FixedDense(
            weights[:-1].copy(),
            weights[-1] * self.one,
            old.weight_bits,
            old.weight_fracs,
            old.input_format,
            old.input_range,
            old.rule,
        )


@dataclass(frozen=True, eq=False)
class Design:
    model: QuantizedModel
    options: Learning
    """With the rate filled in."""
    layers: tuple[LearningLayer, ...]

    @classmethod
    def of(cls, model: QuantizedModel, options: Learning) -> Self:
        if options.layers not in ("last", "all"):
            raise InputError(f"the layers that learn are last or all, not {options.layers!r}")
        if not 0 <= options.momentum <= 0.99 or not 0 < (options.rate or 1) < math.inf:
            raise InputError("--momentum must be from 0 to 0.99, and --rate above 0")
        old = model.network.layers
        first = 0 if options.layers == "all" else len(old) - 1
        rate = options.rate or _usual_rate(model, first, options.momentum)
        layers: list[LearningLayer] = []
        for index in range(first, len(old)):
            layer = old[index]
            real = layer.as_float()
            if layers:
                before = layers[-1].layer.rule
                layer = replace(
                    layer, input_format=before.output_format, input_range=before.output_range
                )
            keeps_outputs = index == len(old) - 1 and model.source.classes is None
            with about(f"layer {index + 1}"):
                layers.append(_design_layer(index + 1, layer, real, keeps_outputs, rate, options.q))
        design = cls(model, replace(options, rate=rate), tuple(layers))
        FixedNetwork(tuple(each.layer for each in layers))  # refuses sums past 64 bits
        return design

    @property
    def frozen(self) -> tuple[FixedDense, ...]:
        return self.model.network.layers[: -len(self.layers)]

    @property
    def momentum(self) -> int:
        """With MOMENTUM_BITS fraction bits."""
        return round(self.options.momentum * (1 << MOMENTUM_BITS))

    @cached_property
    def softmax(self) -> Softmax:
        return Softmax.of(FixedNetwork((self.layers[-1].layer,)))

    @property
    def error_scale(self) -> tuple[int, int]:
        """The multiplier and shift from a regression's output format to DELTA."""
        gap = DELTA.frac - self.model.network.output_format.frac
        return 1 << min(max(gap, 0), 16), min(max(-gap, 0), 40)

    @property
    def ram_bytes(self) -> int:
        """Of `model_learner_t`, less any padding."""
        each = (
            layer.start.size * (layer.weight_format.storage.bits // 8 + 2 * bool(self.momentum))
            for layer in self.layers
        )
        return 8 + sum(each)


def _one(inputs: QFormat) -> int:
    """The input that a bias multiplies: 1.0, or the nearest power of two that 16 bits hold."""
    return 1 << min(max(inputs.frac, 0), 15)


def _reach(ends: tuple[int, int]) -> int:
    return max(-ends[0], ends[1])


def _usual_rate(model: QuantizedModel, first: int, momentum: float) -> float:
    """Descent is stable while the rate times the inputs' squared length stays small."""
    source = model.source
    box = np.array(model.input_box)
    x = source.calibration.at_most(_RATE_SAMPLES).x if source.calibration else box
    inputs = source.network.trace(source.input_scaling.to_network(x))[first:-1]
    length = 1 + max(float(np.mean(np.sum(values**2, axis=1))) for values in inputs)
    return float(f"{(2 if source.classes else 0.25) * (1 - momentum) / length:.2g}")


def _design_layer(
    number: int, old: FixedDense, real: Dense, keeps_outputs: bool, rate: float, q: str | None
) -> LearningLayer:
    inputs, one = old.input_format, _one(old.input_format)
    if _reach(old.input_range) > 1 << 15:
        raise InputError(f"learning takes inputs of up to 16 bits, not {inputs}")
    rows = np.vstack([real.weights, real.bias / (one * inputs.lsb)])
    # Room to double, and to move a sum by 8 with one input.
    room = max(2 * float(np.abs(rows).max()), 7.9 / max(1, inputs.max * inputs.lsb))
    weights = QFormat.parse(q) if q else QFormat.holding(-room, room, 16)
    if weights.bits > 16 or weights.frac < 0 or not weights.holds(rows.min(), rows.max()):
        raise InputError(
            f"weights that learn have up to 16 bits, and must hold {rows.min():.4g} to "
            f"{rows.max():.4g}: {weights.describe()} does not"
        )

    fracs = np.full(old.outputs, weights.frac)
    rule = _rule(old.rule, fracs + inputs.frac, keeps_outputs)
    start = weights.encode(rows)
    layer = _AnyWeights(
        start[:-1], start[-1] * one, weights.bits, fracs, inputs, old.input_range, rule
    )

    rate_frac = 14 - math.frexp(rate)[1]
    total_shift = rate_frac + inputs.frac + DELTA.frac - weights.frac
    # The scaled delta keeps as many bits as leave its product with any input within 30.
    rate_shift = max(
        max(_reach(old.input_range), one).bit_length() - 1, total_shift - _MOST_DITHER_BITS
    )
    if rate_shift > 29 or total_shift - rate_shift <= MOVE_EXTRA_BITS:
        raise InputError(f"a rate of {rate:g} is out of reach of weights in {weights}")
    return LearningLayer(
        number,
        layer,
        weights,
        start,
        round(math.ldexp(rate, rate_frac)),
        rate_shift,
        total_shift - rate_shift,
    )


def _rule(old: Rule, sum_fracs: Ints, keeps_outputs: bool) -> Rule:
    """Values will outgrow the ranges that calibration saw, so those that can get 16 bits."""
    activation, output = old.activation, old.output_format
    if activation.is_curve and not keeps_outputs and output.bits > 8:
        output = QFormat(12, 11)
    elif not activation.is_curve and not keeps_outputs:
        reach = max(31.0, 2 * output.max * output.lsb)
        output = QFormat.holding(-reach, reach, 16)
    frac = output.frac - (2 if activation.name == "sigmoid" else 0)
    return Rule.between(sum_fracs, activation, QFormat(MAX_BITS, frac), output)
