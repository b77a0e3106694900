"""From a cut of the tape to the model's inputs, with the background mixed under it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fixedbp.frontends.signals import LogMel, Signal
from fixedbp.frontends.signals.spectra import DECIBELS
from fixedbp.numeric.arithmetic import Floats
from fixedbp.training.augmentation import Augmentation, ripples
from fixedbp.training.events.tape import Tape

Mixer: TypeAlias = Callable[[Floats, Generator], Floats]

_LOG_OF_A_DECIBEL = math.log(10) / 10
_LOG_OF_A_STEP = np.float32(DECIBELS * _LOG_OF_A_DECIBEL)
_LOUD = 0.92
"""The quantile of a recording's frames that stands for its loudness."""
_BABBLE = (5, 0.5, 0), (1, 0.17, 5)
"""Voices; the share of windows that get so many; and the fewest decibels that they lie under."""
_ECHOING, _DULL = 0.3, 0.15
_MASKED_BANDS, _MASKED_FRAMES = 7, 6
"""At most."""


@dataclass(frozen=True, eq=False)
class SoundMixer:
    """Works on the bands, as the powers of unrelated sounds add up."""

    tape: Tape
    signal: LogMel

    def __call__(self, places: Floats, rng: Generator) -> Floats:
        count, bands = len(places), self.signal.bands
        owners = self.tape.owners.take(places.astype(np.intp), mode="clip")
        main = owners[:, [self.tape.length // 2]]
        # Each piece of a window comes to about the same loudness, which is 1.
        louder = (owners != main) * rng.normal(0, 5 * _LOG_OF_A_DECIBEL, (count, 1))
        logs = self.tape.read(places) * _LOG_OF_A_STEP
        logs += (louder - self._loudness[owners]).astype(np.float32)[..., None]
        powers = np.exp(logs @ _pitches(count, bands, rng))
        rows = np.flatnonzero(rng.random(count) < _ECHOING)
        powers[rows] += _echoes(len(rows), self.tape.length, rng) @ powers[rows]
        for voices, share, least in _BABBLE:
            rows = np.flatnonzero(rng.random(count) < share)
            babble = sum(self._pieces(self._voices, len(rows), rng) for _ in range(voices))
            powers[rows] += babble * _gains(-rng.uniform(least, 22, (len(rows), 1, 1))) / voices
        colours = ripples(rng, (1, 10, 5, 3, 2, 2), count, bands)
        floors = _gains(colours - rng.uniform(27, 85, (count, 1, 1)))
        powers += self._pieces(self._hiss, count, rng) * floors
        tones = ripples(rng, (0, 4, 3, 2, 1.5, 1.5), count, bands)
        tones += rng.uniform(-20, 10, (count, 1, 1))
        # Some microphones, and all recordings at a lower rate, lack the highest bands.
        cutoffs = np.where(rng.random((count, 1, 1)) < _DULL, rng.uniform(0.7, 1, (count, 1, 1)), 1)
        tones -= np.clip(8 * (np.arange(bands) - cutoffs * bands), 0, 40)
        gains = (self._loudness[main, None] + tones * _LOG_OF_A_DECIBEL).astype(np.float32)
        levels = np.maximum((np.log(powers) + gains) / _LOG_OF_A_STEP, 0)
        # As in SpecAugment, so that no one band or moment decides.
        is_masked = _masks(count, bands, _MASKED_BANDS, rng)[:, None]
        is_masked = is_masked | _masks(count, self.tape.length, _MASKED_FRAMES, rng)[..., None]
        np.copyto(levels, levels.mean(axis=1, keepdims=True), where=is_masked)
        return np.reshape(levels.round(), (count, -1))

    @cached_property
    def _powers(self) -> Floats:
        return np.asarray(np.exp(self.tape.rows * _LOG_OF_A_STEP))

    @cached_property
    def _loudness(self) -> Floats:
        """The logarithm of each recording's power, or of that of its events."""
        tape, powers = self.tape, self._powers.sum(axis=1)
        pieces = np.split(powers, np.flatnonzero(np.diff(tape.owners)) + 1)
        loudness = np.array([np.quantile(piece, _LOUD) for piece in pieces])
        for start, stop in tape.events.astype(np.intp):
            loudness[tape.owners[start]] = np.quantile(powers[start : stop + 1], 0.8)
        return np.asarray(np.log(loudness))

    @cached_property
    def _voices(self) -> Floats:
        """The background, with each recording at a loudness of 1."""
        count = self.tape.background
        gains = np.exp(-self._loudness[self.tape.owners[:count], None], dtype=np.float32)
        return self._powers[:count] * gains

    @cached_property
    def _hiss(self) -> Floats:
        """Noise with a power of 1 in each band."""
        noise = np.random.default_rng(0).normal(0, 1000, (500 * self.signal.hop, 1))
        powers = np.exp(self.signal.rows(noise) * _LOG_OF_A_STEP)
        return np.asarray(powers / powers.mean(axis=0))

    def _pieces(self, rows: Floats, count: int, rng: Generator) -> Floats:
        places = rng.integers(len(rows), size=(count, 1)) + np.arange(self.tape.length)
        return rows.take(places, 0, mode="wrap")


@dataclass(frozen=True, eq=False)
class SensorMixer:
    """Works on the readings. Half the windows get some of the background's movement."""

    tape: Tape
    signal: Signal
    augment: Augmentation

    def __call__(self, places: Floats, rng: Generator) -> Floats:
        count, readings = len(places), self.tape.read(places)
        under = self.tape.read(self.tape.of_background(count, rng))
        under -= under.mean(axis=1, keepdims=True)
        readings += under * np.maximum(rng.uniform(-0.4, 0.4, (count, 1, 1)), 0).astype(np.float32)
        readings = self.augment(readings.reshape(count, -1), rng).reshape(readings.shape)
        return self.signal.rows(readings).reshape(count, -1)


def _gains(decibels: Floats) -> Floats:
    return np.asarray(np.exp(decibels * _LOG_OF_A_DECIBEL, dtype=np.float32))


def _masks(count: int, length: int, longest: int, rng: Generator) -> NDArray[np.bool_]:
    """One run of places in each row, but none in a third of them."""
    middle, size = rng.uniform((0, -longest / 2), (length, longest), (count, 2)).T[..., None]
    return np.asarray(2 * np.abs(np.arange(length) - middle) < size)


def _pitches(count: int, bands: int, rng: Generator) -> Floats:
    """Matrices that move the bands, as a higher or lower voice does."""
    places = np.arange(bands) * np.exp(rng.normal(0, 0.05, (count, 1, 1)))
    places = np.clip(places + rng.normal(0, 0.4, (count, 1, 1)), 0, bands - 1)
    return np.asarray(np.maximum(1 - np.abs(np.arange(bands)[:, None] - places), 0), np.float32)


def _echoes(count: int, frames: int, rng: Generator) -> Floats:
    """Matrices that give what a room returns of each frame, in those that follow."""
    lags = np.subtract.outer(*[np.arange(frames, dtype=np.float32)] * 2)
    decay, strength = rng.uniform((0.7, 0.02), (3, 0.5), (count, 2)).T[..., None, None]
    fading = np.exp(-np.clip(lags / decay.astype(np.float32), 0, 30))
    return np.asarray((lags > 0) * fading * strength.astype(np.float32))
