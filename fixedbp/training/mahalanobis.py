"""Mahalanobis's distance, fitted to windows: to know unknown ones, and to find anomalies."""

import math
from dataclasses import replace

import numpy as np
from scipy.stats import mannwhitneyu

from fixedbp.frontends.signals import LogMel, Spectrum
from fixedbp.frontends.signals.spectra import DECIBELS
from fixedbp.graph import Add, Copy, Network, Node, Pool, Shape, Weighted, Window
from fixedbp.models.model import History, Model, window_statistics
from fixedbp.models.novelty import (
    GAIN_BITS,
    MOST_STATISTICS,
    WEIGHT_BITS,
    Novelty,
    statistics_of,
)
from fixedbp.models.samples import Samples
from fixedbp.numeric.arithmetic import Floats

_SHRINKAGE = 0.1
_REACH, _QUANTILE = 3, 0.99
"""A class reaches so many times as far, squared, as this share of its training windows."""
_SPREAD = 32
"""Of a statistic within a class, once it has its gain."""
_LEAST_SPREAD = 16
"""In the steps of a statistic. Another format of the inputs may move it by about so much."""
_TABLE_BYTES, _SHARE_OF_A_BUDGET = 4096, 8
_MISS = 0.25
"""The size of a normal window's misses, in the network's units."""
_BRIEF = 0.5
"""Among normal windows, the frames' part of the score varies so much beside the means'."""
_MOST_COMPARED = 2000


def whitening(rows: Floats, variance: float, block: int | None = None) -> Floats:
    """The lower triangle that gives these rows a variance of 1 along every axis.

    Their covariance is first shrunk toward `variance`, as few rows understate its least axes.
    """
    count, offsets = rows.shape[1], rows - rows.mean(axis=0)
    kept = Novelty.triangles(count, block or count)
    covariance = offsets.T @ offsets / len(rows) * (kept | kept.T)
    shrunk = (1 - _SHRINKAGE) * covariance + _SHRINKAGE * variance * np.eye(count)
    return np.asarray(np.linalg.inv(np.linalg.cholesky(shrunk)))


def with_novelty(model: Model, samples: Samples, max_bytes: int | None) -> Model:
    """Where whole covariances would take much flash, each is of one channel, or one band."""
    signal, y = model.front.signal, samples.y
    if not signal or signal.is_transposed or model.head.task != "classification" or y is None:
        return model
    if (count := len(statistics_of(signal))) > MOST_STATISTICS:
        note = "No window is ever unknown, as there are too many channels."
        return model.with_head(novelty=None).noting(note)
    found = window_statistics(model, samples.x)
    groups = [found[y == index] for index in np.unique(y)]
    spreads = np.sqrt(np.mean([each.var(axis=0) for each in groups], axis=0) + _LEAST_SPREAD**2)
    gains = np.ceil((_SPREAD << GAIN_BITS) / spreads).astype(np.int64)
    room = min(_TABLE_BYTES, (max_bytes or math.inf) / _SHARE_OF_A_BUDGET)
    block = 1 if signal.is_sound else count // signal.channels
    block = count if len(groups) * count * (count + 1) // 2 <= room else block
    scaled = [each * gains >> GAIN_BITS for each in groups]
    kept = Novelty.triangles(count, block)
    matrices = np.array([whitening(each, _SPREAD**2, block)[kept] for each in scaled])
    units = 127 / np.abs(matrices).max(axis=1)
    middles = np.array([each.mean(axis=0) for each in scaled])
    centres, entries = (
        np.round(each).astype(np.int64) for each in (middles, matrices * units[:, None])
    )
    novelty = Novelty(gains, centres, entries, block, np.zeros(len(groups), np.int64))
    reaches = [
        np.quantile(novelty.distances(each)[:, n], _QUANTILE) for n, each in enumerate(groups)
    ]
    # Windows that are all alike still reach as far as those of a Gaussian do on average.
    limits = _REACH * np.maximum(reaches, count * (units / (1 << WEIGHT_BITS)) ** 2)
    limits = np.minimum(limits, (1 << 31) - 1).astype(np.int64)
    return model.with_head(novelty=replace(novelty, limits=limits))


def better_detector(
    model: Model, training: Samples, normal: Samples, odd: Samples | None, max_bytes: int | None
) -> Model:
    """The autoencoder, or the distance of the bands' means: whichever tells anomalies better from
    `normal` windows, on which neither was trained. With no `odd` ones, some are made up."""
    signal = model.front.signal
    if not isinstance(signal, Spectrum | LogMel):
        return model
    if max_bytes and signal.width * (signal.width + 16) > max_bytes:
        return model
    normal = normal.at_most(_MOST_COMPARED)
    anomalies = odd.at_most(_MOST_COMPARED).x if odd else _made_up(signal, normal.x)
    rival = _as_distance(model, training.x)
    pairs = len(anomalies) * len(normal)
    own, other = (
        mannwhitneyu(each.scores(anomalies), each.scores(normal.x)).statistic / pairs
        for each in (model, rival)
    )
    return (rival if other > own else model).noting(
        f"Chose {'the Mahalanobis distance' if other > own else 'the autoencoder'}: on validation "
        f"data with {'its own' if odd else 'made-up'} anomalies, the AUC is {other:.3f} for the "
        f"distance of the bands' means and {own:.3f} for the autoencoder."
    )


def _as_distance(model: Model, x: Floats) -> Model:
    """A linear autoencoder. It misses each frame by the window's whitened mean, and by a share
    of the frame's own offset from that mean, as a knock hardly moves it."""
    signal = model.front.signal
    assert signal
    shape, row = Shape(1, signal.frames, signal.width), Shape(1, 1, signal.width)
    frames = signal.by_frame(model.front.scaling.to_network(x))
    means = frames.mean(axis=1, dtype=np.float64)
    middle, spreads = means.mean(axis=0), np.maximum(means.std(axis=0), 1e-2)
    matrix = _MISS * (whitening(means / spreads, 1) / spreads).T
    steady, brief = (
        np.square((means - middle) @ matrix).mean(axis=1),
        frames.var(axis=1).mean(axis=1),
    )
    share = min(math.sqrt(_BRIEF * steady.std() / max(brief.std(), 1e-9)), 1)
    weights = matrix - share * np.eye(signal.width)
    network = Network(
        (
            Node(Pool.mean(shape, Window((1, signal.frames))), (0,)),
            Node(Weighted.dense(weights, -middle @ matrix), (1,)),
            Node(Copy.of(row, np.arange(shape.size) % signal.width, shape), (2,)),
            Node(Add(shape, factors=(1 + share, 1.0)), (0, 3)),
        )
    )
    rival = replace(model, network=network)
    return replace(rival, history=History((float(rival.scores(x[:_MOST_COMPARED]).mean()),)))


def _made_up(signal: Spectrum | LogMel, x: Floats) -> Floats:
    """Half have a few bands changed throughout, as by wear. The rest have a knock in one frame."""
    rng, count = np.random.default_rng(0), len(x)
    windows = signal.by_frame(x).reshape(count, signal.frames, signal.channels, -1).copy()
    bands = np.abs(np.arange(signal.bands) - rng.uniform(0, signal.bands, (count, 1, 1, 1)))
    wear = (bands < rng.uniform(0.5, 2.5, (count, 1, 1, 1))) * rng.uniform(-4, 8, (count, 1, 1, 1))
    frames = np.arange(signal.frames)[:, None, None] == rng.integers(
        signal.frames, size=(count, 1, 1, 1)
    )
    knock = frames * rng.uniform(3, 20, (count, 1, 1, 1))
    decibels = np.where(np.arange(count)[:, None, None, None] % 2, wear, knock)
    levels = windows[..., -signal.bands :]
    levels[:] = np.maximum(levels + decibels / DECIBELS, 0)
    return windows.reshape(x.shape)
