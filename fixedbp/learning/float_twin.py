"""The device's learning steps in float, to show what fixed point loses."""

import numpy as np

from fixedbp.arith import Floats
from fixedbp.layers import Dense
from fixedbp.learning.design import Design
from fixedbp.network import Network
from fixedbp.training.backprop import backpropagate, cross_entropy, squared_error


class FloatTwin:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._frozen = design.model.source.network.layers[: len(design.frozen)]
        self._layers: list[Dense] = [each.layer.as_float() for each in design.layers]
        self._moves = [(0 * layer.weights, 0 * layer.bias) for layer in self._layers]

    @property
    def network(self) -> Network:
        return Network((*self._frozen, *self._layers))

    def learn(self, x: Floats, targets: Floats) -> None:
        """One step for each row, in the network's units. A classifier's targets are one-hot."""
        options = self._design.options
        assert options.rate
        loss = cross_entropy if self._design.model.source.classes else squared_error
        features = Network(self._frozen).run(x) if self._frozen else x
        for sample, target in zip(features[:, None], targets[:, None], strict=True):
            _, parts = backpropagate(self._layers, sample, target, loss)
            for layer, moves, (inputs, deltas) in zip(
                self._layers, self._moves, parts, strict=True
            ):
                slopes = np.outer(inputs, deltas), deltas[0]
                for values, move, slope in zip(
                    (layer.weights, layer.bias), moves, slopes, strict=True
                ):
                    move *= options.momentum
                    move += options.rate * slope + _KEEP_NORMAL
                    values += move


_KEEP_NORMAL = 1e-300  # a move that only decays would turn subnormal, and slow
