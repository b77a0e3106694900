"""What is known about a model's inputs, from data, from the user, or at worst by assumption."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fixedbp.arith import Floats
from fixedbp.errors import InputError
from fixedbp.model import Box, Model
from fixedbp.qformat import QFormat
from fixedbp.quantization.builder import Builder
from fixedbp.quantization.conditioning import conditioned
from fixedbp.quantization.pruning import without_idle_neurons
from fixedbp.quantization.ranges import Ranges

ASSUMED_REACH = 8.0
_LARGEST = 1e30
_SYNTHETIC_VALUES = 500_000


@dataclass(frozen=True, eq=False)
class Calibration:
    """Inputs and their box, in the user's units."""

    x: Floats
    box: Box
    from_data: bool
    box_is_stated: bool
    binary: bool
    assumed: bool

    @classmethod
    def of(cls, model: Model, stated: Box | None = None, q: QFormat | None = None) -> Self:
        preparation, scaling = model.preparation, model.input_scaling
        if stated is None and preparation and preparation.kind != "scaled":
            top = 255 / 256 if preparation.kind == "default" and not preparation.binary else 1.0
            stated = np.zeros(model.inputs), np.full(model.inputs, top)
        elif stated is None and preparation:
            stated = np.zeros(model.inputs), np.full(model.inputs, 255 * preparation.pixel_scale)
        box = stated or model.input_box
        assumed = box is None
        if box is None:
            ends = (q.min * q.lsb, q.max * q.lsb) if q else (-ASSUMED_REACH, ASSUMED_REACH)
            low, high = np.sort(
                [scaling.to_real(np.full(model.inputs, end)) for end in ends], axis=0
            )
            box = low, high
        constants = [
            array for layer in model.network.layers for array in (layer.weights, layer.bias)
        ]
        if max(np.abs(array).max() for array in (*box, *constants)) > _LARGEST:
            raise InputError(f"the inputs, weights or biases pass {_LARGEST:g}")
        binary = bool(preparation and preparation.binary)
        if model.calibration:
            # A sample outside a stated range would saturate, and rounding would chase its error.
            x = np.clip(model.calibration.x, *box)
            in_unit_box = box[0].min() >= 0 and box[1].max() <= 1
            binary |= (
                not preparation and in_unit_box and bool(np.isin(model.calibration.x, (0, 1)).all())
            )
        else:
            x = _synthetic(box, binary)
        binary &= scaling.is_identity
        if binary:
            box = np.zeros(model.inputs), np.ones(model.inputs)
        from_data = model.calibration is not None
        return cls(x, box, from_data, stated is not None or not from_data, binary, assumed)

    def _outputs(self, model: Model) -> Floats:
        """What the output format must hold: a regression's targets too, for later learning."""
        outputs = model.network.run(model.input_scaling.to_network(self.x))
        if model.classes or not model.calibration or model.calibration.y is None:
            return outputs
        return np.vstack([outputs, model.output_scaling.to_network(model.calibration.y)])

    def builder(self, model: Model, *, prove: bool = False) -> tuple[Model, Builder]:
        """The model, conditioned for fixed point, and the builder of its fixed forms."""
        model = without_idle_neurons(model, model.input_scaling.box_to_network(self.box))
        if not self.assumed:
            x = model.input_scaling.to_network(self.x)
            outputs = self._outputs(model)
            keep = self.binary or model.preparation is not None
            model = conditioned(
                model,
                x,
                outputs,
                model.input_scaling.box_to_network(self.box),
                inputs_are_fixed=keep,
            )
        network = model.network.without_gain()
        values = network.trace(model.input_scaling.to_network(self.x))
        if not all(np.isfinite(v).all() and np.abs(v).max() <= _LARGEST for v in values):
            raise InputError(
                f"the network's values pass {_LARGEST:g} on its inputs: are they scaled?"
            )
        ranges = Ranges.measure(
            network,
            [*values[:-1], self._outputs(model)],
            model.input_scaling.box_to_network(self.box),
            box_is_stated=self.box_is_stated,
            binary=self.binary,
        )
        classifies, fit = model.classes is not None, self.from_data and not prove
        return model, Builder(values, ranges, classifies=classifies, fit=fit, prove=prove)


def _synthetic(box: Box, binary: bool) -> Floats:
    """Points of the box in place of data: its corners, its inside, and near zero."""
    low, high = box
    rng = np.random.default_rng(0)
    count = int(np.clip(_SYNTHETIC_VALUES // len(low), 64, 1024))
    shares = rng.random((count, len(low)))
    if binary:
        return (shares < rng.uniform(0.05, 0.4, (count, 1))).astype(np.float64)
    shares[::4] = np.round(shares[::4])
    shares[:2] = [[0], [1]]
    x, rest = low + shares * (high - low), np.clip(0, low, high)
    x[3::4] = rest + (x[3::4] - rest) / 8
    return x
