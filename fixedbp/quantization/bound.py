"""A proven bound on |fixed - float| for every input in a box. docs/error-bound.md has the proof."""

import numpy as np

from fixedbp.arith import Floats
from fixedbp.layers import Dense, FixedDense, Rule
from fixedbp.layers.rule import LEAK_BITS
from fixedbp.model import Box, Model
from fixedbp.network import FixedNetwork
from fixedbp.qformat import BIT
from fixedbp.quantization.intervals import cells, sum_ranges

_MOST_CHECKED_CODES = 1 << 16
_FLOAT_SLACK = 1e-12  # for the rounding of this very calculation, and of the float network


def error_bound(model: Model, fixed: FixedNetwork, box: Box) -> float:
    """For the worst output. The box and the result are in the user's units."""
    network, scaling = model.network, model.output_scaling
    low, high = cells(network, model.input_scaling.box_to_network(box))
    inputs = fixed.input_format
    overshoot = np.maximum(high - inputs.max * inputs.lsb, inputs.min * inputs.lsb - low)
    error = np.maximum(overshoot, 0 if inputs == BIT else inputs.lsb / 2)
    sums = sum_ranges(network, (low, high))
    for layer, fixed_layer, ends in zip(
        network.without_gain().layers, fixed.layers, sums, strict=True
    ):
        error = _through(layer, fixed_layer, (low, high), ends, error)
        low, high = map(layer.activation, ends)
    return float((error * np.abs(scaling.unit) + 2 * np.spacing(np.abs(scaling.offset))).max())


def _through(layer: Dense, fixed: FixedDense, inputs: Box, sums: Box, error: Floats) -> Floats:
    """The outputs' error, from the ranges of the float inputs and sums, and the inputs' error."""
    (low, high), (least, greatest) = inputs, sums
    rule, actual, activation = fixed.rule, fixed.as_float(), layer.activation
    difference = Dense(actual.weights - layer.weights, actual.bias - layer.bias, activation)
    from_constants = np.abs(difference.sum_range(low, high)).max(axis=0)
    from_rounding = np.where(rule.shifts > 0, rule.rounded_format.lsb / 2, 0)
    size = np.maximum(-low, high) @ np.abs(layer.weights) + np.abs(layer.bias)
    sum_error = (
        error @ np.abs(actual.weights) + from_constants + from_rounding + _FLOAT_SLACK * size
    )

    least_fixed, greatest_fixed = least - sum_error, greatest + sum_error
    from_sums = activation.steepest(least_fixed, greatest_fixed) * sum_error
    from_saturation = np.maximum(*map(rule.saturation_loss, (least_fixed, greatest_fixed)))
    from_activation = _table_error(rule, greatest_fixed) if rule.table else 0.0
    if activation.leak:
        slope_error = abs(activation.leak - rule.leak / 2**LEAK_BITS)
        from_activation = rule.output_format.lsb / 2 + slope_error * np.maximum(-least_fixed, 0)
    # Whatever happens, a fixed output stays in its range.
    floor, ceiling = rule.output_format.decode(np.array(rule.output_range))
    at_worst = np.maximum(activation(greatest) - floor, ceiling - activation(least))
    total: Floats = np.minimum(from_sums + from_saturation + from_activation, at_worst)
    return total * (1 + _FLOAT_SLACK)


def _table_error(rule: Rule, greatest: Floats) -> Floats | float:
    """The table's largest error up to these sums. It is 1 LSB only where 1.0 is out of range."""
    if rule.high - rule.low > _MOST_CHECKED_CODES:
        return rule.output_format.lsb
    codes = np.arange(rule.low, rule.high + 1)
    true = rule.activation(rule.rounded_format.decode(codes))
    errors = np.maximum.accumulate(np.abs(rule.output_format.decode(rule.activate(codes)) - true))
    last = np.clip(np.ceil(greatest / rule.rounded_format.lsb), rule.low, rule.high).astype(int)
    return np.asarray(errors[last - rule.low] + _FLOAT_SLACK)
