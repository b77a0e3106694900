"""`--q`: one stated format for everything, and plain rounding that can be redone by hand."""

import math

import numpy as np

from fixedbp.arith import Floats, trailing_zeros
from fixedbp.errors import InputError, about
from fixedbp.layers import Dense, FixedDense, Rule
from fixedbp.network import FixedNetwork, Network
from fixedbp.qformat import BIT, MAX_BITS, QFormat

GAIN_BITS = 15


def quantize_to(network: Network, q: QFormat, binary_inputs: bool) -> FixedNetwork:
    layers: list[FixedDense] = []
    input_format = BIT if binary_inputs else q
    input_range = input_format.storage.min, input_format.storage.max
    for number, layer in enumerate(network.layers, 1):
        with about(f"layer {number}"):
            _check_fit(layer.weights, "weight", q, network)
            _check_fit(layer.bias, "bias", q, network)
            layers.append(_layer(layer, q, input_format, input_range))
        input_format, input_range = q, layers[-1].rule.output_range
    return FixedNetwork(tuple(layers))


def _layer(layer: Dense, q: QFormat, inputs: QFormat, input_range: tuple[int, int]) -> FixedDense:
    # The gain multiplies the whole sum: folded into the weights it would cost them their bits.
    gain_frac = max(GAIN_BITS, q.frac + 4) - math.frexp(layer.gain)[1]
    multiplier = round(math.ldexp(layer.gain, gain_frac))
    zeros = trailing_zeros(np.array(multiplier))
    fracs = np.full(layer.outputs, q.frac)
    sum_fracs = fracs + inputs.frac + gain_frac - zeros
    return FixedDense(
        q.encode_constants(layer.weights),
        q.encode_constants(layer.bias) << inputs.frac,
        q.bits,
        fracs,
        inputs,
        input_range,
        Rule.between(sum_fracs, layer.activation, q, q, multiplier >> zeros),
    )


def _check_fit(values: Floats, what: str, q: QFormat, network: Network) -> None:
    low, high = float(values.min()), float(values.max())
    if q.holds(low, high):
        return
    constants = [array for layer in network.layers for array in (layer.weights, layer.bias)]
    ends = float(min(map(np.min, constants))), float(max(map(np.max, constants)))
    worst = high if not q.holds(0, high) else low
    raise InputError(f"a {what} of {worst:.6g} does not fit {q.describe()}: {advice(q, *ends)}")


def advice(q: QFormat, low: float, high: float) -> str:
    """The option for the nearest format that holds low..high."""
    for bits in (q.bits, MAX_BITS):
        fitting = QFormat.holding(low, high, bits)
        if fitting.frac >= (1 if bits < MAX_BITS else 0):
            frac = min(fitting.frac, q.frac)
            return f"use --q {bits - fitting.frac}.{frac}, or --bits {q.bits} to place each point"
    return f"no Q format holds it; use --bits {q.bits}"
