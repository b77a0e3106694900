"""From each window's answer to one detection for each event.

templates/output/stream/listen.c.j2 and detect.c.j2 do the same in C.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fixedbp.errors import InputError
from fixedbp.frontends.signals.windowing import Windowing
from fixedbp.numeric.arithmetic import Ints
from fixedbp.numeric.softmax import ONE

NOTHING_NEW = -1
LONGEST_HOLD_OFF = 30_000
_MOST_WINDOWS = 100


@dataclass(frozen=True)
class EventRule:
    """How `model_listen` decides. A score is a class's probability, in 32768ths."""

    threshold: int
    """A class is an event when its mean score is above this."""
    windows: int
    """The mean is of so many."""
    hold_off: int
    """After its event, a class must score under the threshold in so many windows."""
    background: tuple[int, ...] = ()
    """The classes that are never an event."""
    has_pauses: bool = False
    """Whether a recording's class is that of the events in it, and not of each of its windows."""

    def __post_init__(self) -> None:
        """A model file may have been edited."""
        if not (0 <= self.threshold <= ONE and 0 <= self.hold_off <= LONGEST_HOLD_OFF):
            raise InputError("the threshold or the hold-off of its events is out of range")
        if not 1 <= self.windows <= _MOST_WINDOWS:
            raise InputError(f"scores are averaged over 1 to {_MOST_WINDOWS} windows")

    def events(self, scores: Ints, *, has_state: bool) -> Ints:
        """For each window of a stream, its event. The highest mean wins, and the first of equals.

        The first means are of the windows so far. But a network with state has then heard
        little, so it gets scores of 0 for those before the start.
        """
        totals = np.pad(scores, ((self.windows, 0), (0, 0))).cumsum(axis=0)
        sums = totals[self.windows :] - totals[: -self.windows]
        counts = np.minimum(
            np.arange(len(scores)) + (self.windows if has_state else 1), self.windows
        )
        sums *= sums > self.threshold * counts[:, None]
        sums[:, list(self.background)] = 0
        # Before each window, how many scored under the threshold; and how many a class waits for.
        lows = np.pad(scores < self.threshold, ((1, 0), (0, 0))).cumsum(axis=0)
        events, awaited = np.full(len(scores), NOTHING_NEW), 0 * lows[0]
        for number in np.flatnonzero(sums.any(axis=1)):
            if (ready := sums[number] * (lows[number] >= awaited)).any():
                events[number] = best = ready.argmax()
                awaited[best] = lows[number + 1, best] + self.hold_off
        return events


def patience(signal: Windowing) -> int:
    """How many windows in a row must agree: half of those that see one moment, and two if any
    overlap."""
    if signal.stride >= signal.window:
        return 1
    return min(max(2, signal.window // signal.stride // 2), _MOST_WINDOWS)


def detections(answers: Iterable[int], needed: int) -> Iterator[int]:
    """For each window: its class, if that has just lasted long enough and is not the one that was
    detected last."""
    detected, candidate, streak = NOTHING_NEW, NOTHING_NEW, 0
    for answer in answers:
        candidate, streak = answer, streak + 1 if answer == candidate else 1
        is_new = streak >= needed and answer != detected
        detected = answer if is_new else detected
        yield answer if is_new else NOTHING_NEW
