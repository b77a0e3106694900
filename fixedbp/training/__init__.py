"""Training a model from data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fixedbp import datasets, preprocessing
from fixedbp.chips import chip_named
from fixedbp.datasets import Data, Dataset, Part, ReadOptions, labels
from fixedbp.errors import InputError, about
from fixedbp.files import PathLike
from fixedbp.importers.loading import load
from fixedbp.models.head import Task
from fixedbp.models.model import Model, QuantizedModel, float_model
from fixedbp.models.samples import Samples
from fixedbp.preprocessing import holdout
from fixedbp.preprocessing.inputs import read
from fixedbp.preprocessing.outliers import with_outliers_marked, without_outliers
from fixedbp.preprocessing.signals import Features
from fixedbp.quantization.trained import Trained
from fixedbp.training import strokes, trials
from fixedbp.training.chip_design import for_chip
from fixedbp.training.design import Design
from fixedbp.training.events import Events, scenes, with_plain_rule
from fixedbp.training.fitting import Effort
from fixedbp.training.framing import Frame, Framing
from fixedbp.training.mahalanobis import better_detector, with_novelty
from fixedbp.training.scalings import with_plain_levels, with_typical_misses
from fixedbp.training.starts import checked_task, continuing, new
from fixedbp.training.training_set import TrainingSet, every_sample
from fixedbp.training.windows import Windows


def train(
    data: Data | None = None,
    *,
    test: Data | None = None,
    hold_out_by: str | None = None,
    recipe: str = "default",
    net: str | None = None,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    max_bytes: int | None = None,
    chip: str | None = None,
    pixels: Literal["binary", "grey"] | None = None,
    frame: Frame | None = None,
    window: int | None = None,
    stride: int | None = None,
    features: Features | None = None,
    horizon: int | None = None,
    task: Task | None = None,
    false_alarms: float | None = None,
    background: Sequence[str] | None = None,
    false_triggers: float | None = None,
    epochs: int | None = None,
    rate: float | None = None,
    momentum: float = 0.9,
    threshold: float | None = None,
    seed: int = 0,
    init: Model | QuantizedModel | PathLike | Any = None,
    read_options: ReadOptions | None = None,
    on_epoch: Callable[[int, int, float], None] | None = None,
) -> Model:
    """Train on `data`, by default the bundled digits, with one hidden layer of 64 sigmoids.

    With `max_bytes` the model comes with its `integers`, which `quantize` keeps.
    `chip` shrinks the model to what it has room for, if that is less than its size.
    `background` names the class, or the classes, that are never an event.
    `on_epoch` gets the epoch, the most epochs, and the loss.
    """
    design = Design(recipe, net, hidden, activation, max_bytes)
    framing, windows = Framing(frame, pixels, design), Windows(window, stride, features, horizon)
    effort = Effort(recipe, epochs, rate, momentum, threshold, on_epoch)
    rng = np.random.default_rng(seed)
    device = chip_named(chip) if chip else None
    data = datasets.gather(data)
    initial = None if init is None else float_model(load(init, data=data))
    model = initial and design.checked(preprocessing.with_head(initial, task))
    task = task or (model.head.task if model and model.head.anomaly else None)
    if false_alarms is not None and task != "anomaly":
        raise InputError("--false-alarms is for --task anomaly")
    if horizon and task not in (None, "regression"):
        raise InputError(f"--horizon is for a regression, not --task {task}")
    options = read_options or ReadOptions(classic_split=recipe == "matlab" and test is None)
    targets = options.target_columns
    if horizon:  # A forecast's targets are among its channels.
        task, options = "regression", replace(options, target_columns=())
    options = replace(options, task=task, as_recordings=windows.as_recordings)
    options = replace(options, hold_out_by=hold_out_by or options.hold_out_by)
    if data is None and recipe == "default":
        data = strokes.bundled_and_drawn(seed)
        effort = replace(effort, most_steps=strokes.MOST_STEPS if epochs is None else None)
    data = datasets.bundled("digits.npz") if data is None else data
    dataset = preprocessing.read_for(initial, data, options) if initial else read(data, options)
    notes, is_split_here = [*dataset.notes], test is None and not dataset.test
    if device and dataset.train:
        design = for_chip(design, device, dataset.train, initial.front if initial else None, frame)
        framing, max_bytes = replace(framing, design=design), design.max_bytes
        notes.append(f"Kept the constants within {max_bytes:,} bytes, for the {device.name}.")

    with about(dataset.name):
        windows.check(dataset, initial.front if initial else None)
        windows, dataset = windows.forecasting(dataset, targets)
        task = checked_task(dataset, task, model, windows, is_taught=bool(initial and max_bytes))
        dataset, events = Events.of(
            dataset, background, false_triggers, task, model, windows, notes
        )
        if model:
            start, dataset = continuing(model, dataset, framing, is_split_here, seed)
            starts = [start]
        else:
            split = seed if is_split_here else None
            starts, dataset = new(dataset, task, framing, windows, events, split, rng, notes)
        if events:
            starts = [replace(starts[0], model=events.with_rule(starts[0].model, notes))]
        if dataset.columns.target_places or dataset.columns.feature_decimals:
            starts = [replace(s, model=s.model.with_front(columns=dataset.columns)) for s in starts]
        dataset = _with_numbers(starts[0].model, dataset)
    test_data = dataset if test is None else _test_data(starts[0].model, test, options, notes)

    with about(dataset.name):
        if events:
            start = starts[0]
            part, unseen = events.set_aside(dataset, start.model.front, seed)
            training_set = scenes.training_set(start, part, rng, notes)
        else:
            start, is_augmented = trials.chosen(starts, dataset, effort, seed, notes)
            part, unseen = _for_learning(start.model, dataset, seed, notes)
            training_set = TrainingSet.of(start, part, recipe, rng, notes)
            training_set = training_set.augmented(rng, is_augmented)
    with about(test_data.name):
        test_set = test_data.test and _test_samples(training_set, test_data, initial, notes)
    fitted = effort.fit(start, training_set, rng)

    model = with_typical_misses(with_plain_levels(fitted.model), training_set.samples)
    if task == "anomaly":
        assert unseen
        normal = without_outliers(model, every_sample(model, unseen, []), notes)
        if design.is_open and not initial and epochs != 0:
            odd = _labelled_anomalies(model, dataset)
            model = better_detector(model, training_set.samples, normal, odd, max_bytes)
        model = preprocessing.with_normal(model, normal, false_alarms)
    model = preprocessing.with_calibration(model.with_data(test=test_set), training_set.samples)
    if model.front.signal:
        model = preprocessing.with_excerpt(with_plain_rule(model), test_data.test or part)
        model = _with_streams(model, test_data, unseen if events else None)
        model = model if events else with_novelty(model, training_set.samples, max_bytes)
    model = preprocessing.with_false_triggers(model.noting(*notes, *start.notes), false_triggers)
    if not max_bytes:
        return model
    bits = start.bits if model.history.losses else {}
    request = Trained(
        max_bytes=max_bytes, weight_bits=bits, steps=fitted.steps, is_ceiling=design.is_ceiling
    )
    integers, _ = request.answer(model, None)
    return integers.source.read_from(integers)


def _with_streams(model: Model, dataset: Dataset, validation: Part | None) -> Model:
    kind = "held-out" if model.test and model.test.held_out else "test"
    return model.with_data(
        streams=preprocessing.streams_of(
            model, dataset.test, f"{kind} recordings ({dataset.split})"
        ),
        validation=preprocessing.streams_of(model, validation, "set aside from training"),
    )


def _with_numbers(model: Model, dataset: Dataset) -> Dataset:
    """A table's one-hot columns come as names, but a regression takes their numbers."""
    return dataset if model.head.task != "regression" else preprocessing.matched(model, dataset)[1]


def _test_data(model: Model, test: Data, options: ReadOptions, notes: list[str]) -> Dataset:
    dataset = preprocessing.read_for(model, test, replace(options, classic_split=False))
    notes += dataset.notes
    if model.head.anomaly and dataset.for_testing.y is None:
        notes.append("Took all of --test as normal, as it has no labels to mark anomalies.")
    return holdout.as_test(_with_numbers(model, dataset), "--test")


def _test_samples(
    training_set: TrainingSet, dataset: Dataset, init: Model | None, notes: list[str]
) -> Samples:
    model = training_set.model
    test = holdout.test_samples(model, dataset, notes).at_most(preprocessing.TEST_SAMPLES)
    test = holdout.checked_against_samples(test, training_set.samples, model.front)
    if init:
        test = holdout.checked_against_model(test, init)
    return with_outliers_marked(model, test, training_set.samples, notes)


def _for_learning(
    model: Model, dataset: Dataset, seed: int, notes: list[str]
) -> tuple[Part, Part | None]:
    """The part to learn from, and the one on which an anomaly's threshold is set."""
    assert dataset.train
    if not model.head.anomaly:
        return dataset.train, dataset.train
    normal = Dataset(preprocessing.normal(dataset.train, notes))
    parts = holdout.with_held_out(normal, model.front, False, seed)
    if not (parts.train and parts.test):
        raise InputError("it has too few normal samples to both learn from and set a threshold on")
    return parts.train, parts.test


def _labelled_anomalies(model: Model, dataset: Dataset) -> Samples | None:
    """The windows of those that the training part has."""
    part = dataset.train
    if not (part and part.is_recordings and part.y is not None):
        return None
    is_odd = labels.anomalous(part.y)
    return preprocessing.samples(model, part.take(is_odd), []) if is_odd.any() else None
