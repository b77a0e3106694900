"""A listener's misses and false triggers on streams, and the threshold that they call for."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from fixedbp.models.listener import Listener
from fixedbp.models.model import Model, QuantizedModel, float_model
from fixedbp.models.samples import UNKNOWN_CLASS, Streams
from fixedbp.numeric.arithmetic import Ints
from fixedbp.numeric.softmax import ONE

THRESHOLDS: list[int] = np.round(ONE * expit(np.arange(-4, 8.1, 0.25))).astype(int).tolist()
"""Evenly spaced in their odds."""


@dataclass(frozen=True, eq=False)
class Heard:
    """Each recording is heard from its start, as `predict` hears it."""

    listener: Listener
    streams: Streams
    scores: list[Ints]

    @classmethod
    def of(cls, model: Model | QuantizedModel, streams: Streams) -> Self:
        listener, signal = Listener(model), float_model(model).front.signal
        assert signal
        pieces = np.split(streams.rows, np.cumsum(streams.lengths)[:-1])
        return cls(listener, streams, [listener.scores(signal.windows_of(p)) for p in pieces])

    @property
    def hours(self) -> float | None:
        """Of the background. None if there is none, or it had no clock."""
        signal, streams = float_model(self.listener.model).front.signal, self.streams
        readings = int(streams.readings[streams.classes == UNKNOWN_CLASS].sum())
        return readings / signal.rate / 3600 if signal and signal.rate and readings else None

    def counts(self, threshold: int | None = None) -> dict[str, Any]:
        """A recording is missed if its class is never an event in it."""
        rule, has_state = self.listener.rule, float_model(self.listener.model).remembers
        rule = replace(rule, threshold=rule.threshold if threshold is None else threshold)
        missed = false_triggers = wrong = 0
        for scores, index in zip(self.scores, self.streams.classes, strict=True):
            events = rule.events(scores, has_state=has_state)
            events = events[events >= 0]
            if index == UNKNOWN_CLASS:
                false_triggers += len(events)
            else:
                missed, wrong = missed + (index not in events), wrong + int(np.sum(events != index))
        return {
            "missed": missed,
            "wrong_events": wrong,
            "false_triggers": false_triggers,
            "false_triggers_an_hour": self.hours and false_triggers / self.hours,
        }

    def curve(self) -> list[dict[str, Any]]:
        thresholds = sorted({*THRESHOLDS, self.listener.rule.threshold})
        return [{"threshold": each / ONE} | self.counts(each) for each in thresholds]

    def figures(self) -> dict[str, Any]:
        return self.counts() | {
            "event_recordings": int(np.sum(self.streams.classes != UNKNOWN_CLASS)),
            "background_hours": self.hours,
            "event_threshold": self.listener.rule.threshold / ONE,
            "events_in_words": self._in_words(),
        }

    def _in_words(self) -> str:
        counts, hours, classes = self.counts(), self.hours, self.streams.classes
        parts = []
        if events := np.sum(classes != UNKNOWN_CLASS):
            wrong = f" ({counts['wrong_events']:,} of a wrong class)" * bool(counts["wrong_events"])
            parts.append(
                f"missed the event in {counts['missed']:,} of {events:,} recordings{wrong}"
            )
        if events < len(classes):
            found = counts["false_triggers"]
            triggers = f"gave {found:,} false trigger{'s' * (found != 1)} in "
            if not hours:
                parts.append(f"{triggers}{len(classes) - events:,} recordings of background")
            else:
                rate = f"{found / hours:.3g}"
                rate = rate if found else f"so the true rate may be up to {shown_rate(hours):,}"
                parts.append(f"{triggers}{duration(hours)} of background, {rate} an hour")
        return f"On {self.streams.description}, it {', and '.join(parts)}."


def shown_rate(hours: float) -> int:
    """At this rate, so long a time would have no false trigger only once in twenty tries."""
    return math.ceil(3 / hours)


def duration(hours: float) -> str:
    if hours < 1 / 30:
        return f"{3600 * hours:.3g} seconds"
    return f"{60 * hours:.3g} minutes" if hours < 2 else f"{hours:,.0f} hours"


def by_event(model: Model | QuantizedModel, *, with_curve: bool = False) -> dict[str, Any]:
    """Empty unless the model keeps streams to be tested on."""
    if not (streams := float_model(model).data.streams) or not Listener.of(model):
        return {}
    heard = Heard.of(model, streams)
    return heard.figures() | ({"event_curve": heard.curve()} if with_curve else {})
