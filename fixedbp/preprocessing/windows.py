"""Recordings meet a front end."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from fixedbp import limits
from fixedbp.datasets import Part, labels
from fixedbp.errors import InputError
from fixedbp.frontends.signals import Signal
from fixedbp.frontends.signals.windowing import READING
from fixedbp.models.model import Model
from fixedbp.models.samples import UNKNOWN_CLASS, Excerpt

_FAR = 3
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
    is_used = np.array([each.is_clip or each.length >= signal.window for each in recordings])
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
    brief = [each.name for each in recordings[is_used] if 2 * each.length < signal.window]
    if brief and not signal.is_sound:
        notes.append(
            f"Held the last reading for over half a window, in {labels.listing(brief, 3)}."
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
    y = None if part.y is None else np.repeat(part.y, counts)
    pieces = np.repeat(np.arange(len(part)), counts)
    return Part(x.reshape(len(x), -1), y, titles=np.array(titles), groups=pieces)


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
    # Each class in turn.
    turns = [np.sum(kinds[:row] == kind) for row, kind in enumerate(kinds)]
    room = max(_EXCERPT_VALUES // signal.channels, 2 * signal.window)
    rows = np.argsort(turns, kind="stable")[: min(_EXCERPT_RECORDINGS, room // signal.window)]
    longest = min(room // len(rows), max(_EXCERPT_WINDOWS, 24 // len(rows)) * signal.window)
    pieces = [signal.filled(part.x[row].values[:longest]) for row in rows]
    names = np.array([Path(part.x[row].name).name for row in rows])
    lengths = np.array([len(piece) for piece in pieces])
    return model.with_data(excerpt=Excerpt(np.concatenate(pieces), lengths, kinds[rows], names))
