"""The dense layer: every output sums every input."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedbp.activations import Activation
from fixedbp.arith import Floats, Ints, signed_bits, storage_bits, trailing_zeros
from fixedbp.layers.rule import Rule
from fixedbp.qformat import QFormat


@dataclass(frozen=True, eq=False)
class Dense:
    """activation(gain * (x @ weights + bias)), with weights shaped (inputs, outputs)."""

    weights: Floats
    bias: Floats
    activation: Activation
    gain: float = 1.0

    @property
    def inputs(self) -> int:
        return int(self.weights.shape[0])

    @property
    def outputs(self) -> int:
        return int(self.weights.shape[1])

    def sums(self, x: Floats) -> Floats:
        sums: Floats = x.dot(self.weights) + self.bias
        return sums if self.gain == 1 else self.gain * sums

    def __call__(self, x: Floats) -> Floats:
        return self.activation(self.sums(x))

    def without_gain(self) -> "Dense":
        return Dense(self.weights * self.gain, self.bias * self.gain, self.activation)

    def sum_range(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The least and greatest sums for inputs in the box low..high."""
        middle = self.sums((low + high) / 2)
        radius = (high - low) / 2 @ np.abs(self.gain * self.weights)
        return middle - radius, middle + radius


@dataclass(frozen=True, eq=False)
class FixedDense:
    """A dense layer in integers. The bias is in the units of the sum."""

    weights: Ints
    bias: Ints
    weight_bits: int
    weight_fracs: Ints
    input_format: QFormat
    input_range: tuple[int, int]
    """Every integer that can arrive, whatever the network is given."""
    rule: Rule

    @property
    def inputs(self) -> int:
        return int(self.weights.shape[0])

    @property
    def outputs(self) -> int:
        return int(self.weights.shape[1])

    @property
    def weight_format(self) -> str:
        fracs = sorted({int(self.weight_fracs.min()), int(self.weight_fracs.max())})
        formats = " to ".join(str(QFormat(self.weight_bits, frac)) for frac in reversed(fracs))
        gain = np.ldexp(self.rule.sum_units[0], self.weight_fracs[0] + self.input_format.frac)
        return formats if gain == 1 else f"{formats} x {gain:.4g}"

    @cached_property
    def stored_weight_bits(self) -> int:
        return storage_bits(signed_bits(int(self.weights.min()), int(self.weights.max())), 2)

    @property
    def constant_bytes(self) -> int:
        """Weights, biases and shifts at their most compact; each neuron starts on a byte."""
        weights = self.outputs * -(-self.inputs * self.stored_weight_bits // 8)
        bias = self.bias >> trailing_zeros(self.bias)
        bias_bits = storage_bits(signed_bits(int(bias.min()), int(bias.max())))
        return (
            weights
            + (self.outputs * bias_bits // 8 if bias.any() else 0)
            + self.rule.constant_bytes
        )

    @property
    def padding_bytes(self) -> int:
        """What fast kernels may add to `constant_bytes`, by starting each input on a word."""
        bits = self.stored_weight_bits
        padded = self.inputs * 4 * -(-self.outputs * bits // 32)
        return max(0, padded - self.weights.size * bits // 8)

    @cached_property
    def sum_bounds(self) -> tuple[int, int]:
        """Bounds on every partial sum, in any order, for every input. Python integers: no wrap."""
        low, high = min(self.input_range[0], 0), max(self.input_range[1], 0)
        rising = np.maximum(self.weights, 0).sum(axis=0).astype(object)
        falling = np.minimum(self.weights, 0).sum(axis=0).astype(object)
        least = rising * low + falling * high + np.minimum(self.bias, 0).astype(object)
        greatest = rising * high + falling * low + np.maximum(self.bias, 0).astype(object)
        return int(least.min()), int(greatest.max())

    @property
    def scaled_bounds(self) -> tuple[int, int]:
        """`sum_bounds` after the rule's multiplier, with its rounding offset."""
        low, high = self.sum_bounds
        offset = (1 << int(self.rule.shifts.max())) >> 1
        return low * self.rule.multiplier, high * self.rule.multiplier + offset

    def extreme_inputs(self, neurons: Ints) -> Ints:
        """The inputs that drive each of these neurons to its least and its greatest sum."""
        low, high = self.input_range
        rising = self.weights[:, neurons].T > 0
        return np.concatenate([np.where(rising, low, high), np.where(rising, high, low)])

    def sums(self, x: Ints) -> Ints:
        weights = self._matmul_weights
        products: Ints = (x.astype(weights.dtype) @ weights).astype(np.int64)
        return products + self.bias

    @cached_property
    def _matmul_weights(self) -> NDArray[Any]:
        # BLAS is far faster than an integer product, and exact while every partial sum fits
        # the mantissa.
        bits = signed_bits(*self.sum_bounds)
        return self.weights.astype(np.float32 if bits <= 24 else float if bits <= 53 else np.int64)

    def as_float(self) -> Dense:
        """The real weights that the integers stand for, with the multiplier taken in."""
        units = self.rule.sum_units
        weights = self.weights * units / self.input_format.lsb
        return Dense(weights, self.bias * units, self.rule.activation)
