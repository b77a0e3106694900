"""How a model of recordings turns scores into events, and the streams that show how well."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fixedbp.datasets import Dataset, Part, labels
from fixedbp.errors import InputError, about
from fixedbp.models.event_figures import THRESHOLDS, Heard, duration, shown_rate
from fixedbp.models.listener import Listener
from fixedbp.models.model import Model
from fixedbp.models.samples import MOST_KEPT_VALUES, UNKNOWN_CLASS, Streams
from fixedbp.numeric.softmax import ONE
from fixedbp.preprocessing.windows import in_turns, usable


def with_events(model: Model, background: Sequence[str] | None, *, is_cut: bool) -> Model:
    """`is_cut` says that the user has just stated the model's threshold."""
    if not (listener := Listener.of(model)):
        if background:
            raise InputError("--background is for a classifier of recordings")
        return model
    rule, classes = model.head.events, listener.classes
    if rule and is_cut:
        rule = replace(rule, threshold=listener.default_rule.threshold)
    if names := background_among(classes, background):
        rule = replace(rule or listener.rule, background=tuple(sorted(map(classes.index, names))))
    return model.with_head(events=rule)


def background_among(classes: Sequence[str], stated: Sequence[str] | None) -> tuple[str, ...]:
    names = tuple(dict.fromkeys([stated] if isinstance(stated, str) else stated or ()))
    if unknown := [name for name in names if name not in classes]:
        raise InputError(f"--background {unknown[0]}: the classes are {labels.listing(classes)}")
    if len(names) == len(classes):
        raise InputError("--background names every class, which leaves no event")
    return names


def streams_of(
    model: Model, part: Part | None, description: str, *, keep_all: bool = False
) -> Streams | None:
    """None unless the model has a background. That takes in all that is no class of the model's.

    A model file has room for only so many, unless `keep_all`.
    """
    signal, rule = model.front.signal, model.head.events
    if not (part and part.is_recordings and signal and model.classes and rule and rule.background):
        return None
    part, classes = usable(signal, part, []), model.classes
    events = {labels.spelling(c): n for n, c in enumerate(classes) if n not in rule.background}
    names = [""] * len(part) if part.y is None else labels.names(part.y)
    kinds = np.array([events.get(labels.spelling(name), UNKNOWN_CLASS) for name in names])
    room = np.inf if keep_all else MOST_KEPT_VALUES // signal.width * signal.hop
    recordings = []
    for row in (order := in_turns(kinds)):
        if room >= signal.window:
            recordings.append(part.x[row].piece(0, int(min(part.x[row].length, room))))
            room -= max(recordings[-1].length, signal.window)
    rows = [signal.all_rows(each.values) for each in recordings]
    lengths, readings = np.array(
        [(len(r), e.length) for r, e in zip(rows, recordings, strict=True)]
    ).T
    description = "some of " * (room < signal.window) + description
    return Streams(np.concatenate(rows), lengths, kinds[order[: len(rows)]], readings, description)


def with_streams_of(model: Model, dataset: Dataset, *, sets_threshold: bool) -> Model:
    """From the data of `quantize`. Unless that is to set a threshold, a model keeps its own."""
    kept, test = model.data, dataset.test
    with about(dataset.name):
        if test and test.y is not None:
            model = model.with_data(streams=streams_of(model, test, "the test part of --data"))
        elif not kept.streams and dataset.for_testing.y is not None:
            words = "--data, which is not known to be held out"
            model = model.with_data(streams=streams_of(model, dataset.train, words))
        if sets_threshold and dataset.train:
            model = model.with_data(validation=streams_of(model, dataset.train, "--data"))
    return model


def with_false_triggers(model: Model, rate: float | None) -> Model:
    """Sets the lowest threshold from which the validation streams give no more than this an hour.

    Where they are too short to show that rate, it can only raise the threshold.
    """
    if rate is None:
        return model
    if not 0 < rate < np.inf:
        raise InputError("--false-triggers is a number of them an hour, above 0")
    if not (rule := model.head.events) or not rule.background or not model.classes:
        raise InputError("--false-triggers is for a classifier of recordings, with a --background")
    heard = model.data.validation and Heard.of(model, model.data.validation)
    if not heard or not (hours := heard.hours):
        raise InputError(
            "--false-triggers needs recordings of the background, with a clock or a --sample-rate, "
            "that the model was not trained on: give them with quantize --data"
        )
    is_shown, threshold = rate >= shown_rate(hours), ONE
    lowest = 0 if is_shown else rule.threshold
    for tried in sorted({t for t in (*THRESHOLDS, rule.threshold) if t >= lowest}, reverse=True):
        if heard.counts(tried)["false_triggers_an_hour"] > rate:
            break
        threshold = tried
    data = f"{duration(hours)} of background ({heard.streams.description})"
    if threshold == ONE:
        raise InputError(
            f"no threshold keeps {data} to {rate:g} false triggers an hour: check that they hold "
            "no event, or train with more background"
        )
    found = heard.counts(threshold)["false_triggers"]
    note = f"The threshold of events is {threshold / ONE:.4g}, which gives {found:,} on {data}."
    if not is_shown:
        note += (
            f" That is too short to show {rate:g} false triggers an hour, which takes "
            f"{duration(3 / rate)}, so there may be more."
        )
    notes = tuple(each for each in model.history.notes if not each.startswith(note[:26]))
    model = replace(model, history=replace(model.history, notes=notes)).noting(note)
    return model.with_head(events=replace(rule, threshold=threshold))
