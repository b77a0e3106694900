"""From word lengths to a fixed network: choose each binary point, and round."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from fixedbp.arith import Floats, Ints, round_half_up, round_shift, signed_bits
from fixedbp.errors import InputError
from fixedbp.layers import Dense, FixedDense, Rule
from fixedbp.network import FixedNetwork, Network
from fixedbp.qformat import BIT, MAX_BITS, QFormat
from fixedbp.quantization.ranges import Ranges
from fixedbp.quantization.rounding import Rounded, coupling, round_compensated, round_to_nearest

_SHORT_BIAS_BITS = 16


@dataclass(frozen=True)
class Widths:
    """Word lengths: of each layer's weights, and of the input and each layer's outputs."""

    weights: tuple[int, ...]
    values: tuple[int, ...]
    per_neuron: bool = True
    """Whether neurons may have binary points of their own, at a byte each."""

    @classmethod
    def uniform(cls, layers: int, bits: int, values: int | None = None) -> Self:
        return cls((bits,) * layers, (values or (8 if bits <= 8 else 16),) * (layers + 1))

    def changed(self, kind: str, index: int, bits: int) -> Self:
        old = getattr(self, kind)
        new = (*old[:index], bits, *old[index + 1 :])
        return replace(self, weights=new) if kind == "weights" else replace(self, values=new)


class Builder:
    """Builds many fixed forms of one float network, sharing the layers that they have in common."""

    def __init__(
        self, values: list[Floats], ranges: Ranges, *, classifies: bool, fit: bool, prove: bool
    ) -> None:
        """`values` is the float trace of the calibration inputs. `fit` rounds to suit them;
        `prove` keeps every value in the input box from saturating."""
        self.network, self.values, self.ranges = ranges.network, values, ranges
        self.classifies = classifies
        self.fit, self._prove = fit, prove
        self._first_layers = lru_cache(maxsize=32)(self._build_first_layers)

    def build(self, widths: Widths) -> FixedNetwork:
        return FixedNetwork(self._first_layers(widths))

    def rounded(self, index: int, bits: int, finest: int, x: Floats, per_neuron: bool) -> Rounded:
        weights = self.network.layers[index].weights
        if self.fit:
            # With more bits, there is too little error left to be worth sharing between neurons.
            shared = self._coupling(index) if bits < 8 else None
            return round_compensated(
                weights, bits, finest, x, self.values[index], per_neuron, shared
            )
        return round_to_nearest(weights, bits, finest)

    def _coupling(self, index: int) -> Floats | None:
        if not (later := self.network.layers[index + 1 :]):
            return None
        outputs = self.values[index + 1]
        return coupling(
            Network(later), self.network.layers[index].activation.slope(outputs), outputs
        )

    def _build_first_layers(self, widths: Widths) -> tuple[FixedDense, ...]:
        index = len(widths.weights) - 1
        input_format = self.ranges.input_format(widths.values[0])
        input_range = input_format.storage.min, input_format.storage.max
        codes = input_format.encode(self.values[0])
        before: tuple[FixedDense, ...] = ()
        if index:
            shorter = Widths(widths.weights[:-1], widths.values[:-1], widths.per_neuron)
            before = self._first_layers(shorter)
            codes = FixedNetwork(before).run(codes)
            input_format, input_range = before[-1].rule.output_format, before[-1].rule.output_range
        return (*before, self._layer(index, widths, input_format, input_range, codes))

    def _layer(
        self, index: int, widths: Widths, inputs: QFormat, input_range: tuple[int, int], codes: Ints
    ) -> FixedDense:
        layer, bits = self.network.layers[index], widths.weights[index]
        output = self.ranges.output_format(index, widths.values[index + 1], must_prove=self._prove)
        # A sigmoid's slope is at most 1/4, so its input can do with two bits fewer.
        wanted_frac = output.frac - (2 if layer.activation.name == "sigmoid" else 0)
        # Past this, finer weights could not move an output, and would only lengthen the sums.
        useful_shift = inputs.bits + layer.inputs.bit_length() + (8 if inputs == BIT else 2)
        # Sums can be compared, to give a class, only if they share their binary point.
        is_last = index == len(self.network.layers) - 1
        per_neuron = widths.per_neuron and not (is_last and self.classifies)
        x = inputs.decode(codes)
        rounded = self.rounded(index, bits, wanted_frac + useful_shift - inputs.frac, x, per_neuron)

        multiplier, denominator = rounded.gain.as_integer_ratio()
        sum_fracs = rounded.fracs + inputs.frac + denominator.bit_length() - 1
        rounded_frac = min(wanted_frac, int(sum_fracs.max()))
        if not layer.activation.is_curve:
            rounded_frac = (
                wanted_frac if layer.activation.leak else max(rounded_frac, min(0, wanted_frac))
            )
            output = replace(output, frac=rounded_frac)
        rounded_format = QFormat(MAX_BITS, rounded_frac)
        rule = Rule.between(sum_fracs, layer.activation, rounded_format, output, multiplier)
        bias = layer.bias
        if self.fit:
            bias = (
                bias
                + self.values[index].mean(axis=0) @ layer.weights
                - x.mean(axis=0) @ rounded.real
            )
        fixed_bias = _bias(
            layer, bias / rule.sum_units, int(rule.shifts.min()) - (multiplier - 1).bit_length()
        )
        return FixedDense(
            rounded.weights, fixed_bias, bits, rounded.fracs, inputs, input_range, rule
        )


def _bias(layer: Dense, real: Floats, shift: int) -> Ints:
    """In the units of the sum; with fewer bits where no output can tell."""
    if np.abs(real).max() >= 2**62:
        raise InputError(f"a bias of {np.abs(layer.bias).max():g} is too large for any accumulator")
    bias = round_half_up(real).astype(np.int64)
    spare = signed_bits(int(bias.min()), int(bias.max()) + (1 << max(shift, 0))) - _SHORT_BIAS_BITS
    return round_shift(bias, spare) << spare if 0 < spare <= shift - 3 else bias
