"""Data augmentation for each step, which imitates other people, places and sensors.

Each takes and gives flat rows in the user's units.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.transform import Rotation

from fixedbp.frontends.front_end import FrontEnd
from fixedbp.frontends.signals import LogMel, Spectrum, Trend
from fixedbp.frontends.signals.spectra import DECIBELS
from fixedbp.graph import Shape
from fixedbp.numeric.arithmetic import Floats
from fixedbp.training.blueprint import input_shape

Augmentation: TypeAlias = Callable[[Floats, np.random.Generator], Floats]


def augmentation_for(front: FrontEnd, *, freely: bool = True) -> Augmentation | None:
    """Unless `freely`, the augmentation can change no sample's class."""
    shape = input_shape(front)
    if isinstance(front.signal, LogMel):
        return _Sounds(shape, changes_voice=freely)
    if len(front.shape) == 1 or front.channels_first or not freely:
        return None
    if front.preparation:
        return _Pictures(shape)
    if shape.height > 1:
        return None
    spreads = front.scaling.unit[: shape.channels]
    if isinstance(front.signal, Trend):
        return None
    if isinstance(front.signal, Spectrum):
        return _Spectra(shape, front.signal.channels, spreads)
    return of_readings(shape.width, spreads, front.columns.features)


def of_readings(length: int, spreads: Floats, names: tuple[str, ...]) -> Augmentation:
    axes = _axes(names) if len(names) == len(spreads) else []
    return _Readings(Shape(1, length, len(spreads)), spreads, axes)


def ripples(rng: np.random.Generator, sizes: Sequence[float], count: int, bands: int) -> Floats:
    """Smooth curves over the bands, in decibels: cosines, from the flat one on, of these sizes."""
    cosines = np.cos(np.outer(np.arange(len(sizes)), np.linspace(0, np.pi, bands)))
    return np.asarray(rng.normal(0, sizes, (count, 1, len(sizes))) @ cosines)


@dataclass(frozen=True)
class _Pictures:
    """Mirrored, moved by up to an eighth, and lit differently."""

    shape: Shape

    def __call__(self, x: Floats, rng: np.random.Generator) -> Floats:
        count, (height, width, _) = len(x), self.shape
        down, across = height // 8, width // 8
        pixels = x.reshape(count, *self.shape)
        pixels = np.where(rng.random((count, 1, 1, 1)) < 0.5, pixels, pixels[:, :, ::-1])
        padded = np.pad(pixels, ((0, 0), (down, down), (across, across), (0, 0)), "edge")
        top, left = (rng.integers(2 * reach + 1, size=count) for reach in (down, across))
        moved = sliding_window_view(padded, self.shape, (1, 2, 3))[np.arange(count), top, left]
        return moved.reshape(count, -1) * _gains(rng, 0.1, count, 1)


@dataclass(frozen=True, eq=False)
class _Readings:
    """Faster or slower, stronger or weaker, and from a sensor that is worn at another angle."""

    shape: Shape
    spreads: Floats
    axes: list[list[int]]

    def __call__(self, x: Floats, rng: np.random.Generator) -> Floats:
        count, channels = len(x), self.shape.channels
        last = self.shape.width - 1
        times = (np.arange(last + 1) - last / 2) * np.exp(rng.uniform(-0.2, 0.2, (count, 1)))
        mirrored = last - np.abs(last - np.abs(times + last / 2))
        readings = _read_at(x.reshape(count, -1, channels), mirrored)
        if self.axes:
            mixing = np.tile(np.eye(channels, dtype=np.float32), (count, 1, 1))
            turn = Rotation.from_rotvec(rng.normal(0, 0.15, (count, 3))).as_matrix()
            for axes in self.axes:
                mixing[:, np.c_[axes], axes] = turn
            readings = readings @ mixing
        # The steady part, such as gravity, does not grow with the movement.
        steady = readings.mean(axis=1, keepdims=True)
        gains = _gains(rng, 0.2, count, 1, 1) * _gains(rng, 0.1, count, 1, channels)
        offsets = self.spreads * rng.normal(0, 0.03, steady.shape)
        moved = (steady + offsets).astype(np.float32)
        return np.reshape((readings - steady) * gains + moved, x.shape)


@dataclass(frozen=True, eq=False)
class _Spectra:
    """Stronger or weaker, about another mean."""

    shape: Shape
    channels: int
    spreads: Floats

    def __call__(self, x: Floats, rng: np.random.Generator) -> Floats:
        count = len(x)
        rows = x.reshape(count, self.shape.width, self.channels, -1).copy()
        decibels = rng.normal(0, 1.7, (count, 1, 1)) + rng.normal(0, 0.9, (count, 1, self.channels))
        rows[..., 1:] = _louder(rows[..., 1:], decibels[..., None])
        spreads = self.spreads.reshape(self.channels, -1)[:, 0]
        rows[..., 0] += spreads * rng.normal(0, 0.1, (count, 1, self.channels))
        return rows.reshape(x.shape)


@dataclass(frozen=True)
class _Sounds:
    """Earlier or later, and in noise. Another voice has its own speed, pitch, level and tone."""

    shape: Shape
    changes_voice: bool

    def __call__(self, x: Floats, rng: np.random.Generator) -> Floats:
        count, (_, frames, bands) = len(x), self.shape
        levels = x.reshape(count, frames, bands)
        # A short clip has silence after it. In a stream, some of that would come before it.
        silent = levels[:, ::-1].any(axis=2).argmax(axis=1)[:, None]
        speeds = _gains(rng, 0.12 * self.changes_voice, count, 1)
        spare = frames - (frames - silent) / speeds
        starts = spare * rng.random((count, 1)) + rng.uniform(-0.04, 0.04, (count, 1)) * frames
        levels = np.concatenate([levels[:, :1] * (silent == 0)[..., None], levels], axis=1)
        levels = _read_at(levels, 1 + (np.arange(frames) - starts) * speeds)
        if self.changes_voice:
            pitches = np.arange(bands) * _gains(rng, 0.04, count, 1) + rng.normal(
                0, 0.3, (count, 1)
            )
            levels = _read_at(levels.swapaxes(1, 2), pitches).swapaxes(1, 2)
            levels = _louder(levels, ripples(rng, (6, 3, 2, 2), count, bands))
        peaks = levels.max(axis=(1, 2), keepdims=True)
        floors = peaks - rng.uniform(25, 100, peaks.shape).astype(np.float32) / DECIBELS
        noise = floors + 2 / DECIBELS * rng.standard_normal(levels.shape, np.float32)
        return np.reshape(np.maximum(levels, noise), x.shape)


def _louder(levels: Floats, decibels: Floats) -> Floats:
    """Silence stays silent."""
    return np.maximum(levels + (levels > 0) * (decibels / DECIBELS).astype(np.float32), 0)


def _axes(names: tuple[str, ...]) -> list[list[int]]:
    """The channels of each sensor with three axes: names that differ only in an x, a y and a z."""
    lower = [name.lower() for name in names]
    triples = (
        [name[:place] + axis + name[place + 1 :] for axis in "xyz"]
        for name in lower
        for place, letter in enumerate(name)
        if letter == "x"
    )
    return [list(map(lower.index, triple)) for triple in triples if set(triple) <= set(lower)]


def _gains(rng: np.random.Generator, spread: float, *shape: int) -> Floats:
    return np.exp(rng.normal(0, spread, shape), dtype=np.float32)


def _read_at(x: Floats, places: Floats) -> Floats:
    """(samples, steps, channels), interpolated at each sample's places. The ends go on for ever."""
    count, length, channels = x.shape
    shares, before = np.modf(np.clip(places, 0, length - 1))
    firsts, rows = length * np.arange(count)[:, None], x.reshape(-1, channels)
    early, late = (
        rows.take(firsts + np.minimum(before + step, length - 1).astype(np.intp), axis=0)
        for step in (0, 1)
    )
    return np.asarray(early + (late - early) * shares[..., None].astype(np.float32))
