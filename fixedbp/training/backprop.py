"""Backpropagation: the one core under every recipe."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from fixedbp.arith import Floats
from fixedbp.layers import Dense

Loss: TypeAlias = Callable[[Dense, Floats, Floats], tuple[float, Floats]]
"""From the last layer, its sums and the targets: the loss, and each sum's delta."""


def backpropagate(
    layers: Sequence[Dense], x: Floats, targets: Floats, loss: Loss
) -> tuple[float, list[tuple[Floats, Floats]]]:
    """The loss, and each layer's inputs and deltas. `inputs.T @ deltas` points downhill.

    As in the classic recipe, a layer's gain is left out of the derivative.
    """
    inputs = [x]
    for layer in layers[:-1]:
        inputs.append(layer(inputs[-1]))
    value, delta = loss(layers[-1], layers[-1].sums(inputs[-1]), targets)
    deltas = [delta]
    for index in range(len(layers) - 1, 0, -1):
        slope = layers[index - 1].activation.slope(inputs[index])
        deltas.append(deltas[-1].dot(layers[index].weights.T) * slope)
    return value, list(zip(inputs, reversed(deltas), strict=True))


def squared_error(layer: Dense, sums: Floats, targets: Floats) -> tuple[float, Floats]:
    outputs = layer.activation(sums)
    errors = targets - outputs
    return float(np.vdot(errors, errors)) / errors.size, errors * layer.activation.slope(outputs)


def cross_entropy(layer: Dense, sums: Floats, targets: Floats) -> tuple[float, Floats]:
    """Of a softmax over the sums; a single sum is the logit of class 1."""
    if sums.shape[1] == 1:
        value = np.logaddexp(0, sums) - targets * sums
        return float(value.mean()), targets - 0.5 - 0.5 * np.tanh(0.5 * sums)
    # The floor keeps the exponentials out of the subnormal range, where arithmetic is slow.
    shifted = np.maximum(sums - sums.max(axis=1, keepdims=True), -30)
    logs = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -float(np.vdot(targets, logs)) / len(sums), targets - np.exp(logs)
