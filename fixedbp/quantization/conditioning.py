"""An offset and a scale for each feature, where one shared binary point would lose too much."""

from dataclasses import replace

import numpy as np

from fixedbp.activations import NONE
from fixedbp.arith import Floats
from fixedbp.layers import Dense
from fixedbp.model import Box, Model
from fixedbp.network import Network
from fixedbp.quantization.ranges import headroom
from fixedbp.scaling import Scaling

_NEGLIGIBLE_ERROR = 0.02
_WORTHWHILE_GAIN = 3
_NO_RANGE = 1e-60
_STEP_NOISE = 1 / (256 * 12**0.5)  # RMS error of 8-bit rounding, as a share of the format's span


def conditioned(
    model: Model, x: Floats, outputs: Floats, box: Box, *, inputs_are_fixed: bool
) -> Model:
    """The same function, with inputs and outputs that fill their formats. The arrays are in
    the network's units."""
    layers = list(model.network.without_gain().layers)
    scalings = model.input_scaling, model.output_scaling
    margin = headroom(len(x))
    if not inputs_are_fixed and (inner := _for_inputs(layers[0], x, box, margin)):
        first = layers[0]
        bias = first.bias + inner.offset @ first.weights
        layers[0] = Dense(inner.unit[:, None] * first.weights, bias, first.activation)
        model = replace(model, input_scaling=model.input_scaling.then(inner))
    last = layers[-1]
    if (
        model.classes is None
        and last.activation == NONE
        and (inner := _for_outputs(outputs, margin))
    ):
        layers[-1] = Dense(last.weights / inner.unit, (last.bias - inner.offset) / inner.unit, NONE)
        model = replace(model, output_scaling=model.output_scaling.then(inner))
    unchanged = (model.input_scaling, model.output_scaling) == scalings
    return model if unchanged else replace(model, network=Network(tuple(layers)))


def _filling(low: Floats, high: Floats, margin: float) -> Scaling:
    """Maps low..high into -1..1, less the headroom that its format will be given."""
    return Scaling((low + high) / 2, (high - low) / 2 * margin * 1.02)


def _shared_span(low: Floats, high: Floats) -> float:
    return float(np.abs([low, high]).max() * (2 if low.min() < 0 else 1))


def _for_inputs(layer: Dense, x: Floats, box: Box, margin: float) -> Scaling | None:
    own = _filling(*box, margin)
    pull, variance = np.abs(layer.weights).max(axis=1), x.var(axis=0)
    if (greatest := (own.unit * pull).max()) <= _NO_RANGE:
        return None
    # A feature that never varied gets as wide a range as costs the others nothing.
    unit = np.where(own.unit > _NO_RANGE, own.unit, greatest / np.where(pull > 0, pull, greatest))
    power = np.mean(layer.weights**2, axis=1)

    def noise(spans: Floats | float, units: Floats | float) -> float:
        from_inputs = np.sum(spans**2 * power)
        from_weights = (2 * np.max(units * pull)) ** 2 * np.sum(variance / units**2)
        return float(_STEP_NOISE * np.sqrt(from_inputs + from_weights))

    shared = noise(_shared_span(*box) * margin, 1.0)
    signal = np.sqrt((x @ layer.weights).var(axis=0).mean())
    pays = shared > max(_NEGLIGIBLE_ERROR * signal, _WORTHWHILE_GAIN * noise(2 * unit, unit))
    return Scaling(own.offset, unit) if pays else None


def _for_outputs(outputs: Floats, margin: float) -> Scaling | None:
    low, high = outputs.min(axis=0), outputs.max(axis=0)
    own = _filling(low, high, margin)
    if not (own.unit > _NO_RANGE).all() or len(outputs) < 20:
        return None
    waste = np.sqrt(np.mean((_shared_span(low, high) * margin / (2 * own.unit)) ** 2))
    return own if waste > _WORTHWHILE_GAIN else None
