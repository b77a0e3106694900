"""Training for events: words or gestures amid a background that is never one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fixedbp import preprocessing
from fixedbp.datasets import Dataset, Part, labels
from fixedbp.errors import InputError
from fixedbp.frontends.front_end import FrontEnd
from fixedbp.frontends.signals import LogMel, Mel, Micro, Signal
from fixedbp.frontends.signals.events import EventRule
from fixedbp.models.head import Task
from fixedbp.models.listener import Listener
from fixedbp.models.model import Model
from fixedbp.numeric.softmax import ONE
from fixedbp.preprocessing import activity, holdout
from fixedbp.training.windows import Windows

SILENCE = "silence"
"""As a background that the data lacks, it is made of the clips' pauses."""

_THRESHOLD = 0.8
_SOUND_THRESHOLDS = (50, 200), (_THRESHOLD, 0.9)
"""For so many events of a class. A model that has heard few voices is less sure of a new one."""
_SOUND_AVERAGED, _SENSOR_AVERAGED = 5, 3
"""Windows, at most."""
_HOPS_TO_A_DECISION = 4
"""The strides of the default layers multiply to this, so windows share their columns."""
_SOUND_MARGIN, _SOUND_SECONDS = 0.22, (0.85, 2.0)
_SENSOR_MARGIN, _SENSOR_READINGS = 1.4, (32, 256)
_SENSOR_DECISIONS = 12
"""In one window's time."""


@dataclass(frozen=True)
class Events:
    background: tuple[str, ...]
    length: float
    """The readings of the usual event."""
    count: float
    """How many a class has, on average."""
    windows: Windows

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        background: Sequence[str] | None,
        false_triggers: float | None,
        task: Task | None,
        init: Model | None,
        asked: Windows,
        notes: list[str],
    ) -> tuple[Dataset, Self | None]:
        """No events, if no background is stated and the windows can be trained as they are."""
        assert dataset.train
        stated, events = [background] if isinstance(background, str) else background or (), None
        if init and init.classes and (rule := init.head.events) and rule.has_pauses:
            stated = stated or [init.classes[index] for index in rule.background]
        is_labelled = dataset.train.is_recordings and dataset.train.y is not None
        if is_labelled and task in (None, "classification"):
            dataset = _with_silence(dataset, stated)
            front = init.front if init else None
            front = front or preprocessing.fronts_for(dataset, asked.window, asked.stride)[0][0]
            assert dataset.train and front.signal
            events = cls._found(dataset.train, stated, front.signal, asked, notes)
        elif stated:
            raise InputError("--background is for a classifier of recordings")
        if false_triggers is not None and not events:
            raise InputError("--false-triggers needs a --background")
        return dataset, events

    @classmethod
    def _found(
        cls, part: Part, stated: Sequence[str], usual: Signal, asked: Windows, notes: list[str]
    ) -> Self | None:
        """`usual` is the front end that the recordings would get without a background."""
        assert part.y is not None
        classes = labels.in_order(np.unique(names := labels.names(part.y)))
        named = tuple(filter(labels.is_background, classes))
        background = preprocessing.background_among(classes, stated) if stated else named
        if len(background) == len(classes):
            return None
        part = part.take(~np.isin(names, background))
        part = replace(part, x=np.array([each.at_rate(usual.rate) for each in part.x]))
        spans = activity.events_of(part)
        if not stated:
            if not (paused := activity.mostly_pause(part, spans, usual.window)):
                return None
            finding = f"recordings of {labels.listing(paused)} are mostly pause"
            if not background:
                raise InputError(
                    f"its {finding}, so a model would take a pause for one: give --background "
                    f"with the class that is no event, or --background {SILENCE} if it has none"
                )
            notes.append(f"Took --background {labels.listing(background)}, as the {finding}.")
        lengths = [span.length for each in spans for span in each]
        median, long = np.quantile(lengths, (0.5, 0.95)).tolist()
        count = len(lengths) / (len(classes) - len(background))
        return cls(background, median, count, _windows(asked, usual, median, long))

    def with_rule(self, model: Model, notes: list[str]) -> Model:
        signal, classes = model.front.signal, model.classes
        assert signal
        if isinstance(signal, Mel | Micro) or model.head.task != "classification" or not classes:
            raise InputError("--background cannot continue this --init model: train one anew")
        if unknown := set(self.background) - set(classes):
            raise InputError(f"--background {unknown.pop()} is no class of the --init model")
        # So many windows in a row hold the whole of the usual event, or lie within it.
        seeing = int(abs(signal.window - self.length) // signal.stride)
        if not seeing and self.length < signal.window:
            notes.append(
                f"An event lasts about {self.length:,.0f} readings, so some will lie whole in "
                "no window: give a longer --window or a shorter --stride."
            )
        background = tuple(sorted({*map(classes.index, self.background)}))
        threshold = np.interp(self.count, *_SOUND_THRESHOLDS) if signal.is_sound else _THRESHOLD
        averaged = min(max(seeing, 1), _SOUND_AVERAGED if signal.is_sound else _SENSOR_AVERAGED)
        hold_off = signal.window // signal.stride // 2
        rule = EventRule(round(threshold * ONE), averaged, max(hold_off, 1), background, True)
        return model.with_head(events=rule, novelty=None)

    def set_aside(self, dataset: Dataset, front: FrontEnd, seed: int) -> tuple[Part, Part | None]:
        """The part to learn from, and some of the background to set a threshold on."""
        part = dataset.train
        assert part and part.y is not None
        is_background = np.isin(labels.names(part.y), self.background)
        if is_background.all() or not is_background.any():
            raise InputError("it has too few recordings to both learn from and test on")
        split = holdout.with_held_out(Dataset(part.take(is_background)), front, True, seed)
        assert split.train
        parts, unseen = [part.take(~is_background), split.train], split.test
        # The background is what a model most lacks, so half of that fifth goes back.
        if unseen and len(unseen) > 1:
            parts.append(unseen.take(np.arange(1, len(unseen), 2)))
            unseen = unseen.take(np.arange(0, len(unseen), 2))
        y = [each.y for each in parts if each.y is not None]
        return Part(np.concatenate([each.x for each in parts]), np.concatenate(y)), unseen


def _windows(asked: Windows, usual: Signal, median: float, long: float) -> Windows:
    """Windows that hold a long event with room to spare, and follow each other closely."""
    if isinstance(usual, LogMel):
        assert usual.rate
        stride = _HOPS_TO_A_DECISION * usual.hop
        seconds = np.clip(long / usual.rate + _SOUND_MARGIN, *_SOUND_SECONDS)
        window = usual.frame + stride * round(seconds * usual.rate / stride)
        return Windows(asked.window or window, asked.stride or stride, asked.features)
    window = int(np.clip(_SENSOR_MARGIN * long, *_SENSOR_READINGS))
    window = asked.window or (window if median < _SENSOR_READINGS[1] else usual.window)
    stride = 1 << max(0, round(math.log2(window / _SENSOR_DECISIONS)))
    return Windows(window, asked.stride or stride, asked.features or "raw")


def with_plain_rule(model: Model) -> Model:
    """For a classifier that was trained with no background. Only a class's name makes it one."""
    if model.head.events or not model.classes:
        return model
    background = tuple(n for n, name in enumerate(model.classes) if labels.is_background(name))
    background *= len(background) < len(model.classes)
    return model.with_head(events=replace(Listener(model).rule, background=background))


def _with_silence(dataset: Dataset, background: Sequence[str]) -> Dataset:
    """Adds the clips' pauses as a class, if the background is a silence that the data lacks."""
    assert dataset.train and dataset.train.y is not None
    if SILENCE not in background or SILENCE in labels.names(dataset.train.y):
        return dataset

    def with_pauses(part: Part) -> Part:
        assert part.y is not None
        if not (pauses := list(activity.pauses(part))):
            raise InputError(f"--background {SILENCE} needs pauses, and its recordings have none")
        y = np.append(labels.names(part.y), [SILENCE] * len(pauses))
        return Part(np.append(part.x, np.array(pauses)), y)

    return dataset.with_parts(with_pauses)
