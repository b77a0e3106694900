"""Dropping hidden neurons that do nothing. Training with ReLU and weight decay leaves many."""

from dataclasses import replace

import numpy as np

from fixedbp.model import Box, Model
from fixedbp.network import Network

_NOTHING = 1e-9  # of the layer's most influential neuron: far below what a float32 resolves


def without_idle_neurons(model: Model, box: Box) -> Model:
    """The same function. A neuron goes only if its weights, not just the data, make it idle."""
    layers, (low, high) = list(model.network.layers), box
    for index in range(len(layers) - 1):
        layer, following = layers[index : index + 2]
        heard = np.abs(following.weights).max(axis=1)
        influences = np.abs(layer.weights).max(axis=0), (high - low) @ np.abs(layer.weights)
        kept = np.any(
            [pull * heard > _NOTHING * (pull * heard).max() for pull in influences], axis=0
        )
        if kept.any() and not kept.all():
            resting = layer((low + high) / 2)[~kept] @ following.weights[~kept]
            layers[index] = replace(layer, weights=layer.weights[:, kept], bias=layer.bias[kept])
            layers[index + 1] = replace(
                following, weights=following.weights[kept], bias=following.bias + resting
            )
        low, high = map(layer.activation, layers[index].sum_range(low, high))
    network = Network(tuple(layers))
    if not (dropped := sum(model.network.sizes) - sum(network.sizes)):
        return model
    shapes = " to ".join("-".join(map(str, each.sizes)) for each in (model.network, network))
    note = f"Dropped {dropped} hidden neurons that have no effect: from {shapes}."
    return replace(model, network=network, notes=(*model.notes, note))
