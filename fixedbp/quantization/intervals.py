"""Proven ranges of a float network's sums, for every input in a box."""

from collections.abc import Iterator

import numpy as np

from fixedbp.arith import Floats
from fixedbp.model import Box
from fixedbp.network import Network

_MOST_CELLS = 4096
_MOST_PRODUCTS = 4_000_000
_MOST_TRACKED_INPUTS = 16


def cells(network: Network, box: Box) -> Box:
    """The box, cut into as many cells as is quick. Smaller cells give tighter ranges."""
    low, high = box[0][None], box[1][None]
    pull = np.abs(network.layers[0].weights).sum(axis=1)
    budget = min(_MOST_CELLS, _MOST_PRODUCTS // sum(layer.weights.size for layer in network.layers))
    while 2 * len(low) <= budget:
        axis = np.argmax((high[0] - low[0]) * pull)
        upper_low, lower_high = low.copy(), high.copy()
        upper_low[:, axis] = lower_high[:, axis] = (low[:, axis] + high[:, axis]) / 2
        low, high = np.concatenate([low, upper_low]), np.concatenate([lower_high, high])
    return low, high


def sum_ranges(network: Network, cells: Box) -> Iterator[Box]:
    """For each layer, the least and greatest sums in each cell.

    Intervals forget that neurons move together. With few inputs, each value is also kept as
    `middle + lines . t ± slack`, where t is the place in the cell, from -1 to 1 on each axis.
    """
    low, high = cells
    middle: Floats = (low + high) / 2
    radius = (high - low) / 2
    tracked = low.shape[1] if low.shape[1] <= _MOST_TRACKED_INPUTS else 0
    lines = radius[:, None, :] * np.eye(tracked, low.shape[1])
    slack = 0 * radius if tracked else radius
    for layer in network.without_gain().layers:
        middle, lines = layer.sums(middle), lines @ layer.weights
        slack = slack @ np.abs(layer.weights)
        reach = np.abs(lines).sum(axis=1) + slack
        least, greatest = layer.sum_range(low, high)
        least, greatest = np.maximum(least, middle - reach), np.minimum(greatest, middle + reach)
        yield least, greatest

        # By the mean value theorem, with the slopes that the activation has on this range.
        activation = layer.activation
        flattest, steepest = (
            activation.flattest(least, greatest),
            activation.steepest(least, greatest),
        )
        slope, doubt = (steepest + flattest) / 2, (steepest - flattest) / 2
        middle, lines = activation(middle), lines * slope[:, None, :]
        slack = slope * slack + np.abs(doubt) * reach
        low, high = activation(least), activation(greatest)
