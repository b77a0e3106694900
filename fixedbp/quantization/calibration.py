"""What is known about a model's inputs, from data or from the user. Nothing is assumed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fixedbp.errors import InputError
from fixedbp.graph.layer import Box
from fixedbp.models.evaluation import affordable
from fixedbp.models.model import Model
from fixedbp.models.samples import Samples
from fixedbp.numeric.activations import NONE
from fixedbp.numeric.arithmetic import Floats, Mask
from fixedbp.quantization import probes
from fixedbp.quantization.balancing import balanced, with_balanced_concats
from fixedbp.quantization.builder import NetworkBuilder
from fixedbp.quantization.conditioning import with_filled_inputs, with_filled_outputs
from fixedbp.quantization.pruning import without_idle_channels
from fixedbp.quantization.ranges import Ranges, headroom

_LARGEST = 1e30
_ANOMALY_REACH = 4
_MOST_TRACED_VALUES = 16_000_000
_FEWEST_TO_SHOW_RANGES = 20


def known_box(model: Model) -> Box | None:
    """What a preparation can give; or else what the data or the model's file showed."""
    box = model.data.box
    if box and model.head.anomaly:
        # An anomaly that saturated at the edge of what is normal would look normal.
        box = box[0] - (box[1] - box[0]) / 2, box[1] + (box[1] - box[0]) / 2
    return model.front.pixel_box or box


def _with_anomalies(model: Model, x: Floats) -> Floats:
    """A linear detector's score would saturate with its layers, just past what is normal."""
    if (
        not model.head.anomaly
        or model.network.is_dense
        or any(node.activation != NONE for node in model.network.nodes)
    ):
        return x
    some, middle = x[::_ANOMALY_REACH], x.mean(axis=0)
    return np.concatenate([x, middle + _ANOMALY_REACH * (some - middle)])


@dataclass(frozen=True, eq=False)
class Calibration:
    """Inputs and their box, in the user's units."""

    x: Floats
    box: Box
    from_data: bool
    box_is_stated: bool
    binary: bool
    other_draws: list[Floats]
    """More inputs, if there is no data. They are drawn before conditioning moves the zeros."""
    resets: Mask | None = None

    @classmethod
    def of(cls, model: Model, stated: Box | None = None) -> Self:
        preparation = model.front.preparation
        if not (box := stated or known_box(model)):
            raise InputError(
                "formats cannot be chosen without knowing the inputs: give typical ones with "
                "--data, or their range with --input-range LOW HIGH, or state a format with --q"
            )
        if max(np.abs(array).max() for array in (*box, model.network.constant_range)) > _LARGEST:
            raise InputError(f"the inputs, weights or biases pass {_LARGEST:g}")
        binary = bool(preparation and preparation.binary)
        if model.calibration and not preparation and box[0].min() >= 0 and box[1].max() <= 1:
            binary = bool(np.isin(model.calibration.x, (0, 1)).all())
        # Only a dense layer reads packed bits.
        binary &= model.front.scaling.is_identity and model.network.is_dense
        binary &= not (model.front.signal or model.head.anomaly)
        if binary:
            box = np.zeros(model.inputs), np.ones(model.inputs)
        if model.calibration:
            # A sample outside a stated range would saturate, and rounding would chase its error.
            x = np.clip(_with_anomalies(model, model.calibration.x), *box)
        else:
            x = np.concatenate(_drawn(model, box, binary, seed=0))
        from_data = model.calibration is not None
        others = [] if from_data else _drawn(model, box, binary, seed=1)
        is_stated = bool(stated or preparation) or not from_data
        resets = model.calibration.resets if model.calibration else _resets(model, len(x))
        return cls(x, box, from_data, is_stated, binary, others, resets)

    def checks(self, model: Model) -> list[Samples]:
        """Inputs to check on beside the model's own test samples, in which a class may be rare.

        Where there is no data, other draws from the range than those that chose the formats.
        """
        if model.calibration:
            return [model.calibration.at_most(affordable(model.network))] if model.test else []
        return [Samples(x, resets=_resets(model, len(x))) for x in self.other_draws]

    def builder(
        self, model: Model, *, prove: bool = False, steps: Mapping[int, Floats] | None = None
    ) -> tuple[Model, NetworkBuilder]:
        """The model, conditioned for fixed point, and the builder of its fixed forms.

        Weights that training has rounded to `steps` must stay on them, so only the first layer of
        such a network may change.
        """
        if not steps:
            model = without_idle_channels(model, model.front.scaling.box_to_network(self.box))
        margin = headroom(len(self.x))
        count = max(2, _MOST_TRACED_VALUES // model.network.values)
        traced = Samples(self.x, resets=self.resets)
        is_sampled = count >= 100 or self.resets is not None
        traced = (
            traced.at_most(count) if is_sampled else Samples(self.x[:: -(-len(self.x) // count)])
        )
        some = traced.x
        distinct = len(Samples(self.x).distinct()) * self.from_data
        if not (self.binary or model.front.preparation or model.front.signal):
            scaling = model.front.scaling
            x, box = scaling.to_network(some), scaling.box_to_network(self.box)
            model = with_filled_inputs(model, x, box, margin, 0 if self.box_is_stated else distinct)
        seen, resets = self.x, self.resets
        if len(seen) < _FEWEST_TO_SHOW_RANGES:
            seen = np.concatenate([seen, *_drawn(model, self.box, self.binary, seed=0)])
            resets = None if resets is None else np.resize(resets, len(seen))
        outputs = self._outputs(model, seen, resets)
        if not steps:
            box = model.head.scaling.box_to_network(outputs)
            model = with_filled_outputs(model, box, margin, distinct)

        scaling = model.front.scaling
        if not steps:
            model = with_balanced_concats(model, scaling.to_network(seen), resets)
        if self.from_data and not steps:
            model = replace(model, network=balanced(model.network, scaling.to_network(some)))
        network = model.network.without_gain()
        ranges = Ranges.measure(
            network,
            scaling.to_network(seen),
            scaling.box_to_network(self.box),
            model.head.scaling.box_to_network(outputs),
            resets,
            box_is_stated=self.box_is_stated,
            binary=self.binary,
        )
        _check_size(np.array(ranges.likely))
        values = network.trace(scaling.to_network(some), traced.resets)
        fit = self.from_data and not prove
        classifies = bool(model.classes)
        return model, NetworkBuilder(
            values, traced.resets, ranges, steps or {}, classifies=classifies, fit=fit, prove=prove
        )

    def _outputs(self, model: Model, x: Floats, resets: Mask | None) -> Box:
        """What the output must hold: a regression's targets too, for later learning."""
        _check_size(outputs := model.run(x, resets))
        if model.head.kind == "values" and model.calibration and model.calibration.y is not None:
            outputs = np.vstack([outputs, model.calibration.y])
        return outputs.min(axis=0), outputs.max(axis=0)


def _drawn(model: Model, box: Box, binary: bool, seed: int) -> list[Floats]:
    scaling = model.front.scaling
    families = probes.drawn(model.network, scaling.box_to_network(box), binary, seed)
    return [np.clip(scaling.to_real(x), *box) for x in families]


def _resets(model: Model, count: int) -> Mask | None:
    """Drawn inputs are one sequence, unless the user has said how long one is."""
    every = model.front.reset_every
    return np.arange(count) % every == 0 if every else None


def _check_size(values: Floats) -> None:
    if not (np.abs(values) <= _LARGEST).all():
        raise InputError(f"the network's values pass {_LARGEST:g} on its inputs: are they scaled?")
