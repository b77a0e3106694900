"""Recordings meet a front end."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from fixedbp import limits
from fixedbp.datasets import Part, labels
from fixedbp.datasets.recording import Recording
from fixedbp.errors import InputError
from fixedbp.frontends.signals import Signal
from fixedbp.frontends.signals.windowing import READING
from fixedbp.models.model import Model
from fixedbp.models.samples import UNKNOWN_CLASS, Excerpt
from fixedbp.numeric.arithmetic import Floats, Ints

_FAR = 3
_MOST_HELD = 0.1
"""The share of a window for which a log may hold its last reading with no note."""
_FEWEST_STEPS = 16
_EXCERPT_RECORDINGS = 10
_EXCERPT_WINDOWS = 4
_EXCERPT_VALUES = 120_000


def usable(signal: Signal | None, part: Part, notes: list[str]) -> Part:
    """The recordings that give a window, at the front end's rate."""
    assert signal
    if part.x[0].is_sound != signal.is_sound:
        kinds = ["sensor logs", "sound"]
        raise InputError(
            f"it holds {kinds[not signal.is_sound]}, but the model takes {kinds[signal.is_sound]}"
        )
    if (channels := part.x[0].values.shape[1]) != signal.channels:
        raise InputError(
            f"it has {channels} channels, but the model takes {signal.channels}: choose them with "
            "--ignore-column or --keep-column"
        )
    recordings = np.array([each.at_rate(signal.rate) for each in part.x])
    if rates := {old.rate for old, new in zip(part.x, recordings, strict=True) if old is not new}:
        listed = labels.listing((f"{rate:g}" for rate in sorted(rates)), 5)
        notes.append(f"Converted recordings at {listed} Hz to {signal.rate:g} Hz.")
    if signal.rate and (untimed := {each.name: None for each in part.x if not each.rate}):
        notes.append(
            f"Took {labels.listing(untimed, 3)}, with no clock, to be at the model's "
            f"{signal.rate:g} Hz; --sample-rate states the rate."
        )
    is_used = np.array([each.length >= signal.window for each in recordings])
    if not signal.horizon:  # Held readings would hide the trend that a forecast goes by.
        is_used |= [each.is_clip for each in recordings]
    if not is_used.any():
        raise InputError(
            f"a window is {signal.window:,} readings, but no more than "
            f"{max(each.length for each in recordings):,} in a row have one label and no gap"
        )
    if not is_used.all():
        lost = [] if part.y is None else np.setdiff1d(part.y, part.y[is_used]).tolist()
        notes.append(
            f"Left out {np.sum(~is_used):,} of {len(part):,} stretches as shorter than a window"
            + f", and with them all of {labels.listing(lost)}" * bool(lost)
            + "."
        )
    shortest = (1 - _MOST_HELD) * signal.window
    brief = [each.name for each in recordings[is_used] if each.length < shortest]
    if brief and not signal.is_sound:
        notes.append(
            f"Held the last reading for over a tenth of a window, in {labels.listing(brief, 3)}."
        )
    return Part(recordings, part.y).take(is_used)


def unlike_training(model: Model, part: Part) -> str | None:
    """A message, if some logs are far larger or smaller than all of training's. To a detector of
    anomalies, those are its job."""
    signal = model.front.signal
    if not (signal and signal.scales and part.is_recordings) or model.head.anomaly:
        return None
    low, high = signal.scales
    in_range = {r.name for r in part.x if r.is_sound or low / _FAR <= r.scale <= high * _FAR}
    if not (odd := {each.name: each.scale for each in part.x if each.name not in in_range}):
        return None
    return (
        f"the readings of {labels.listing(odd)} are unlike all of training's: about "
        f"{np.median(list(odd.values())):.3g} in size, against {low:.3g} to {high:.3g}; check "
        "their units"
    )


def windows(signal: Signal | None, part: Part, notes: list[str]) -> Part:
    """The model's inputs, flat, for each window of each recording in order."""
    part = usable(signal, part, notes)
    assert signal
    counts = [signal.count(each.length) for each in part.x]
    limits.WINDOW_VALUES.check(sum(counts) * signal.frames * signal.width)
    x = np.concatenate([signal.windows(each.values) for each in part.x])
    titles = [
        f"{each.name}@{each.start + number * signal.stride}"
        for each, count in zip(part.x, counts, strict=True)
        for number in range(count)
    ]
    y = _ahead(signal, part, signal.horizon) if part.y is None else np.repeat(part.y, counts)
    pieces = np.repeat(np.arange(len(part)), counts)
    return Part(x.reshape(len(x), -1), y, titles=np.array(titles), groups=pieces)


def targets_of(signal: Signal, recording: Recording) -> Floats | None:
    """A regression's, for each reading."""
    return recording.values[:, signal.forecast] if signal.forecast else recording.targets


def latest(signal: Signal, part: Part) -> Floats | None:
    """For each window of a forecast, what it would be if nothing changed."""
    return _ahead(signal, usable(signal, part, []), 0) if signal.horizon else None


def _ahead(signal: Signal, part: Part, horizon: int) -> Floats | None:
    """The targets so many readings after each window; NaN where the recording ends before."""
    found = []
    for each in part.x:
        if (targets := targets_of(signal, each)) is None:
            return None
        ends = min(signal.window, each.length) + signal.stride * np.arange(
            signal.count(each.length)
        )
        rows = ends - 1 + horizon
        found.append(
            np.where(rows[:, None] < each.length, targets.take(rows, 0, mode="clip"), np.nan)
        )
    return np.concatenate(found)


def in_turns(kinds: Ints) -> Ints:
    """The rows of the first of each kind, then those of the second, and so on."""
    order = np.argsort(kinds, kind="stable")
    turns = np.arange(len(kinds)) - np.searchsorted(kinds[order], kinds[order])
    return order[np.argsort(turns, kind="stable")]


def with_decimals(model: Model, decimals: int | None) -> Model:
    """Say in which decimals the device counts the readings of a stream."""
    if decimals is None or not (signal := model.front.signal) or decimals == signal.decimals:
        return model
    if signal.is_sound:
        raise InputError("sound counts in 16-bit samples, so --input-decimals does not apply")
    if not model.data.excerpt:
        return model.with_front(signal=replace(signal, decimals=decimals))
    reach = max(np.abs(model.data.excerpt.values).max(), 1e-20) * signal.frame ** (
        signal.kind == "raw"
    )
    least, most = (math.ceil(math.log10(end / reach)) for end in (_FEWEST_STEPS, READING.max / 20))
    if not min(least, signal.decimals) <= decimals <= max(most, signal.decimals):
        raise InputError(f"--input-decimals {decimals}: these readings need {least} to {most}")
    return model.with_front(signal=replace(signal, decimals=decimals))


def with_excerpt(model: Model, part: Part) -> Model:
    """Keep the starts of a few recordings, end to end: for the report, and to check the C on."""
    part = usable(signal := model.front.signal, part, [])
    assert signal
    kinds = np.full(len(part), UNKNOWN_CLASS)
    if part.y is not None and model.classes:
        kinds = labels.indices(part.y, model.classes, are_guessed=False)
    elif part.y is not None:
        kinds = labels.anomalous(part.y).astype(int)
    room = max(_EXCERPT_VALUES // signal.channels, 2 * signal.window)
    rows = in_turns(kinds)[: min(_EXCERPT_RECORDINGS, room // signal.window)]
    longest = min(room // len(rows), max(_EXCERPT_WINDOWS, 24 // len(rows)) * signal.window)
    pieces = [signal.filled(part.x[row].values[:longest]) for row in rows]
    names = np.array([Path(part.x[row].name).name for row in rows])
    lengths = np.array([len(piece) for piece in pieces])
    targets = [targets_of(signal, part.x[row]) for row in rows]
    kept = [signal.filled(each[:longest]) for each in targets if each is not None]
    wanted = np.concatenate(kept) if len(kept) == len(rows) else None
    excerpt = Excerpt(np.concatenate(pieces), lengths, kinds[rows], names, wanted)
    return model.with_data(excerpt=excerpt)
