"""The three training recipes. Each starts its weights and then yields one loss for each epoch."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from fixedbp.graph import Node, Weighted
from fixedbp.models.head import Task
from fixedbp.numeric.activations import NONE, SIGMOID, Activation
from fixedbp.numeric.arithmetic import Floats, Ints
from fixedbp.preprocessing.windows import in_turns
from fixedbp.training.backprop import (
    Dense,
    Loss,
    MomentumDescent,
    add_outer,
    backpropagate,
    binary_cross_entropy,
    cross_entropy,
    flush_tiny,
    squared_error,
)

CLASSIC_GAIN = 0.05
BATCH = 128
WEIGHT_DECAY = 0.02
RARE = 2
"""A class is rare if another has over so many times its samples."""
MOST_WEIGHT = 100


@dataclass(frozen=True)
class TrainingJob:
    """What a recipe trains on, and how hard."""

    inputs: Callable[[Ints], Floats]
    """The network's inputs for these rows, perhaps newly distorted."""
    targets: Floats
    task: Task
    classes: Ints | None
    epochs: int
    rate: float
    momentum: float
    threshold: float
    """Training stops when the loss falls under it."""
    rng: np.random.Generator
    is_balanced: bool = True
    """Whether rare classes count for more."""

    @property
    def weights(self) -> Floats:
        """How much each sample's class, or each of its labels, counts."""
        columns = self.targets.T if self.classes is None else self.classes[None]
        return np.stack([_balancing(each * self.is_balanced) for each in columns], axis=1)


@dataclass(frozen=True)
class Recipe:
    start: Callable[[list[int], Activation, Task, np.random.Generator], list[Dense]]
    run: Callable[[list[Dense], TrainingJob], Iterator[float]]
    """Changes the layers' arrays in place."""
    epochs: Callable[[int], int]
    """The default, for so many samples."""
    rate: float
    sigmoid_rate: float
    """A sigmoid's slope is a quarter at most, so it may take longer steps."""
    threshold: float = 0.0


def _chain(
    sizes: list[int],
    hidden: Activation,
    last: Activation,
    draw: Callable[[int, int], Floats],
    gain: float = 1.0,
) -> list[Dense]:
    activations = [*[hidden] * (len(sizes) - 2), last]
    return [
        Node(Weighted.dense(draw(*shape), np.zeros(shape[1]), gain), (index,), activations[index])
        for index, shape in enumerate(pairwise(sizes))
    ]


def _start_matlab(
    sizes: list[int], hidden: Activation, task: Task, rng: np.random.Generator
) -> list[Dense]:
    last = NONE if task == "regression" else SIGMOID
    return _chain(sizes, hidden, last, lambda *shape: rng.random(shape), CLASSIC_GAIN)


def _run_matlab(layers: list[Dense], job: TrainingJob) -> Iterator[float]:
    """One update for each sample, class by class, with no biases."""
    rows = np.arange(len(job.targets))
    if job.classes is not None:
        rows = np.argsort(job.classes, kind="stable")
    x, targets = job.inputs(rows).astype(np.float64), job.targets[rows]
    for _ in range(job.epochs):
        total = 0.0
        for sample, target in zip(x, targets, strict=True):
            loss, parts = backpropagate(layers, sample, target, squared_error)
            total += loss
            for node, (inputs, deltas) in zip(layers, parts, strict=True):
                add_outer(node.layer.weights, job.rate, inputs, deltas)
        yield total / len(x)


def _start_momentum(
    sizes: list[int], hidden: Activation, task: Task, rng: np.random.Generator
) -> list[Dense]:
    def draw(inputs: int, outputs: int) -> Floats:
        return rng.uniform(-1, 1, (inputs, outputs)) / math.sqrt(inputs)

    return _chain(sizes, hidden, NONE if task == "regression" else SIGMOID, draw)


def _run_momentum(layers: list[Dense], job: TrainingJob) -> Iterator[float]:
    """One update for each sample, the classes interleaved; each move carries part of the last."""
    rows = in_turns(job.classes) if job.classes is not None else None
    rows = job.rng.permutation(len(job.targets)) if rows is None else rows
    x, targets = job.inputs(rows).astype(np.float64), job.targets[rows]
    descent = MomentumDescent(layers, job.rate, job.momentum)
    for _ in range(job.epochs):
        yield descent.learn(x, targets, squared_error)


def _start_default(
    sizes: list[int], hidden: Activation, task: Task, rng: np.random.Generator
) -> list[Dense]:
    def draw(inputs: int, outputs: int) -> Floats:
        return rng.normal(0, math.sqrt(2 / (inputs + outputs)), (inputs, outputs))

    return _chain(sizes, hidden, last_activation(task, sizes[-1]), draw)


def last_activation(task: Task, outputs: int) -> Activation:
    gives_scores = task == "multilabel" or (task == "classification" and outputs == 1)
    return SIGMOID if gives_scores else NONE


def _default_loss(job: TrainingJob) -> Callable[[Ints], Loss]:
    """The loss for a batch of rows."""
    if job.task == "regression":
        return lambda _: squared_error
    loss, weights = binary_cross_entropy if job.classes is None else cross_entropy, job.weights
    return lambda rows: partial(loss, weights=weights[rows])


def _balancing(classes: Floats | Ints) -> Floats:
    """Weights of samples that lift each rare class to the commonest. With none, all are 1."""
    _, places, counts = np.unique(classes, return_inverse=True, return_counts=True)
    ratios = counts.max() / counts
    weights = np.where(ratios > RARE, np.minimum(ratios, MOST_WEIGHT), 1)[places]
    return np.asarray(weights / weights.mean(), np.float32)


def _run_default(nodes: list[Dense], job: TrainingJob) -> Iterator[float]:
    """Minibatches, Adam with weight decay, and a cosine schedule. float32, for speed."""
    layers = [node.layer for node in nodes]
    sizes = [array.size for layer in layers for array in (layer.weights, layer.bias)]
    values, downhill, mean, square = np.zeros((4, sum(sizes)), np.float32)
    edges = np.cumsum(sizes)[:-1]
    views, slopes = np.split(values, edges), np.split(downhill, edges)
    working = []
    for node, weights, bias in zip(nodes, views[::2], views[1::2], strict=True):
        layer = node.layer
        weights[:], bias[:] = layer.gain * layer.weights.ravel(), layer.gain * layer.bias
        working.append(
            replace(node, layer=Weighted.dense(weights.reshape(layer.weights.shape), bias))
        )

    targets = job.targets.astype(np.float32)
    loss_for = _default_loss(job)
    batches = -(-len(targets) // BATCH)
    step, steps = 0, batches * job.epochs
    for _ in range(job.epochs):
        total = 0.0
        for rows in np.array_split(job.rng.permutation(len(targets)), batches):
            x = job.inputs(rows).astype(np.float32, copy=False)
            loss, parts = backpropagate(working, x, targets[rows], loss_for(rows))
            total += loss * len(rows)
            for (inputs, deltas), weights, bias in zip(
                parts, slopes[::2], slopes[1::2], strict=True
            ):
                weights[:], bias[:] = (inputs.T @ deltas).ravel(), deltas.sum(axis=0)
            rate = job.rate * (1 + math.cos(math.pi * step / steps)) / 2
            step += 1
            mean += 0.1 * (downhill - mean)
            square += 0.001 * (downhill * downhill - square)
            values *= 1 - rate * WEIGHT_DECAY
            unbiased = rate * math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            values += unbiased * mean / (np.sqrt(square) + 1e-6)
            if step % 100 == 0:
                for state in (values, mean, square):
                    flush_tiny(state)
        for layer, trained in zip(layers, working, strict=True):
            layer.weights[:], layer.bias[:] = (
                trained.layer.weights / layer.gain,
                trained.layer.bias / layer.gain,
            )
        yield total / len(targets)


def _default_epochs(samples: int) -> int:
    """A small set needs as many steps as a large one, not as many epochs."""
    batches = -(-samples // BATCH)
    return -(-min(max(400 * batches, 8000), 190_000) // batches)


RECIPES = {
    "default": Recipe(_start_default, _run_default, _default_epochs, 0.008, 0.02),
    "matlab": Recipe(_start_matlab, _run_matlab, lambda _: 400, 0.2, 0.2),
    "momentum": Recipe(_start_momentum, _run_momentum, lambda _: 200, 0.1, 0.1, threshold=0.001),
}
