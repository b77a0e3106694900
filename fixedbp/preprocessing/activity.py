"""Where the events lie in recordings that also have pauses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_closing, find_objects, label, uniform_filter1d

from fixedbp.datasets import Part, labels
from fixedbp.datasets.recording import Recording
from fixedbp.numeric.arithmetic import Floats

_SOUND_BLOCK_SECONDS, _SENSOR_BLOCK_SECONDS = 0.025, 0.05
_LONGEST_GAP = 12
"""Blocks of pause within one event."""
_LEAST_CONTRAST = 12
"""Decibels. A recording with less has no pause."""
_REACH = 27
"""An event takes in all that is within so many decibels of its peak."""
_WEAKEST, _SHORTEST = 0.05, 0.4
"""Of the strongest event's energy and length. What has less is a click or a breath."""
_PRE_EMPHASIS = 0.9
_MOST_EMPTY = 0.1


class Span(NamedTuple):
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


def events_of(part: Part) -> list[list[Span]]:
    """The events of each labelled recording. If most of a class have one, all of them do."""
    found = list(map(_strongest_first, part.x))
    counts = np.array(list(map(len, found)))
    assert part.y is not None
    has_one = {name: np.median(counts[part.y == name]) < 2 for name in np.unique(part.y)}
    return [sorted(each[:1] if has_one[y] else each) for each, y in zip(found, part.y, strict=True)]


def mostly_pause(part: Part, spans: Sequence[Sequence[Span]], window: int) -> list[str]:
    """The classes of whose windows many would hold little of any event.

    A sensor that lies still also has the odd jolt, so there most classes must be like that.
    """
    assert part.y is not None
    shares = np.array([_empty_share(*each, window) for each in zip(part.x, spans, strict=True)])
    names = labels.names(part.y)
    classes = labels.in_order(np.unique(names))
    found = [name for name in classes if np.median(shares[names == name]) > _MOST_EMPTY]
    return found if part.x[0].is_sound or 2 * len(found) > len(classes) else []


def around_events(part: Part, window: int) -> Iterator[tuple[int, Recording]]:
    """For each event: its recording's row, and the piece whose windows hold it or lie within it."""
    for row, (recording, spans) in enumerate(zip(part.x, events_of(part), strict=True)):
        for start, stop in spans:
            first, last = min(start, stop - window), max(stop, start + window)
            piece = recording.piece(max(first, 0), min(last, recording.length))
            yield row, replace(piece, is_clip=True)


def pauses(part: Part) -> Iterator[Recording]:
    """What lies between the events, but not near one."""
    for recording in part.x:
        spans, margin = sorted(_strongest_first(recording)), _LONGEST_GAP * _block(recording) // 2
        edges = [-margin, *chain.from_iterable(spans), recording.length + margin]
        for start, stop in zip(edges[::2], edges[1::2], strict=True):
            if stop - start > 4 * margin:
                yield replace(recording.piece(start + margin, stop - margin), is_clip=True)


def _empty_share(recording: Recording, spans: Sequence[Span], window: int) -> float:
    """The share of its windows that have under half of an event, and are under half full."""
    starts = np.linspace(0, max(recording.length - window, 0), 200)[:, None]
    first, last = np.array(spans).T
    held = np.minimum(starts + window, last) - np.maximum(starts, first)
    return float(np.mean((2 * held < np.minimum(last - first, window)).all(axis=1)))


def _block(recording: Recording) -> int:
    seconds = _SOUND_BLOCK_SECONDS if recording.is_sound else _SENSOR_BLOCK_SECONDS
    return max(2, round(seconds * (recording.rate or 0)))


def _strongest_first(recording: Recording) -> list[Span]:
    if recording.length < 4 * (block := _block(recording)):
        return [Span(0, recording.length)]
    powers = _powers(recording, block)
    decibels = 10 * np.log10(powers)
    floor, peak = np.quantile(decibels, 0.1), decibels.max()
    if peak - floor < _LEAST_CONTRAST:
        return [Span(0, recording.length)]
    is_active = np.pad(decibels > max(peak - _REACH, (2 * floor + peak) / 3), _LONGEST_GAP)
    is_active = binary_closing(is_active, np.ones(_LONGEST_GAP + 1))[_LONGEST_GAP:-_LONGEST_GAP]
    runs = [run for (run,) in find_objects(label(is_active)[0])]
    runs.sort(key=lambda run: -np.sqrt(powers[run]).sum())
    return [
        Span(run.start * block, recording.length if run.stop == len(powers) else run.stop * block)
        for run in runs
        if powers[run].sum() >= _WEAKEST * powers[runs[0]].sum()
        and len(powers[run]) >= _SHORTEST * len(powers[runs[0]])
    ]


def _powers(recording: Recording, block: int) -> Floats:
    """The variance around each block. Each channel's counts against its own quietest."""
    values = recording.values.astype(np.float64)
    if recording.is_sound:  # A hiss is part of a word, and a rumble is not.
        values[1:] -= _PRE_EMPHASIS * values[:-1]
    values -= values.mean(axis=0)
    blocks = values[: len(values) // block * block].reshape(-1, block, values.shape[1])
    means, squares = (uniform_filter1d(x.mean(axis=1), 3, axis=0) for x in (blocks, blocks**2))
    variances = np.maximum(squares - means**2, 0) + 1e-6 * squares.max(axis=0) + 1e-30
    return np.asarray((variances / np.quantile(variances, 0.1, axis=0)).mean(axis=1))
