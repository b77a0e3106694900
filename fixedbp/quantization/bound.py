"""A proven bound on |fixed - float| for every input in a box. docs/error-bound.md has the proof."""

import numpy as np

from fixedbp.arith import Floats
from fixedbp.layers import Dense, FixedDense
from fixedbp.layers.rule import LEAK_BITS
from fixedbp.model import Box
from fixedbp.network import FixedNetwork, Network
from fixedbp.qformat import BIT
from fixedbp.quantization.ranges import cells

_FLOAT_SLACK = 1e-12  # for the rounding of this very calculation, and of the float network


def error_bounds(network: Network, fixed: FixedNetwork, box: Box) -> Floats:
    """The bound for each output. The box and the result are in the network's units."""
    low, high = cells(network, box)
    inputs = fixed.input_format
    overshoot = np.maximum(high - inputs.max * inputs.lsb, inputs.min * inputs.lsb - low)
    error = np.maximum(overshoot, 0 if inputs == BIT else inputs.lsb / 2)
    for layer, fixed_layer in zip(network.layers, fixed.layers, strict=True):
        error = _through(layer.without_gain(), fixed_layer, low, high, error)
        low, high = map(layer.activation, layer.sum_range(low, high))
    return np.asarray(error.max(axis=0))


def _through(layer: Dense, fixed: FixedDense, low: Floats, high: Floats, error: Floats) -> Floats:
    """The outputs' error, when float inputs lie in low..high and fixed ones within `error`."""
    rule, actual, activation = fixed.rule, fixed.as_float(), layer.activation
    difference = Dense(actual.weights - layer.weights, actual.bias - layer.bias, activation)
    from_constants = np.abs(difference.sum_range(low, high)).max(axis=0)
    from_rounding = np.where(rule.shifts > 0, rule.rounded_format.lsb / 2, 0)
    size = np.maximum(-low, high) @ np.abs(layer.weights) + np.abs(layer.bias)
    sum_error = (
        error @ np.abs(actual.weights) + from_constants + from_rounding + _FLOAT_SLACK * size
    )

    least, greatest = layer.sum_range(low, high)
    least_fixed, greatest_fixed = least - sum_error, greatest + sum_error
    from_sums = activation.steepest(least_fixed, greatest_fixed) * sum_error
    from_saturation = np.maximum(*map(rule.saturation_loss, (least_fixed, greatest_fixed)))
    from_activation = rule.output_format.lsb if rule.table else 0.0
    if activation.leak:
        slope_error = abs(activation.leak - rule.leak / 2**LEAK_BITS)
        from_activation = rule.output_format.lsb / 2 + slope_error * np.maximum(-least_fixed, 0)
    # Whatever happens, a fixed output stays in its range.
    floor, ceiling = rule.output_format.decode(np.array(rule.output_range))
    at_worst = np.maximum(activation(greatest) - floor, ceiling - activation(least))
    total: Floats = np.minimum(from_sums + from_saturation + from_activation, at_worst)
    return total * (1 + _FLOAT_SLACK)
