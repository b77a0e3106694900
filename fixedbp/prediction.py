"""Run a float or quantized model on pictures, folders or data sets."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedbp import preprocessing, summaries
from fixedbp.datasets import Data, Dataset, Part, ReadOptions, gather, labels
from fixedbp.errors import InputError, about
from fixedbp.files import PathLike
from fixedbp.frontends.pictures import Resize
from fixedbp.importers.loading import load_exact
from fixedbp.models.evaluation import answers, needless_state
from fixedbp.models.listener import Listener
from fixedbp.models.loss import column_rms
from fixedbp.models.model import Model, QuantizedModel, anomaly_threshold, are_unknown, float_model
from fixedbp.models.objects import Detector, Object
from fixedbp.models.outputs import Output, has_plain_output, outputs_of
from fixedbp.numeric.arithmetic import Floats, Ints, Mask
from fixedbp.preprocessing.sequences import resets_of

MOST_CHANGED_BY_SATURATION = 0.05
_TYPICAL_ERRORS = 4
_MOST_TYPICAL_ERROR = 0.02


@dataclass(frozen=True, eq=False)
class Prediction:
    """One sample's result. A picture that gets no class has only its name and the cause."""

    name: str
    inputs: Floats | None = None
    """What the network was given, in the user's units."""
    outputs: list[float] | None = None
    index: int | None = None
    label: str | None = None
    unknown: bool | None = None
    """Whether a window of a recording is unlike all that the classifier was taught."""
    labels: list[str] | None = None
    """The labels that are set, for a multilabel model."""
    raw_input: list[int] | None = None
    raw_output: list[int] | None = None
    probabilities: list[float] | None = None
    """Set if the outputs are known to give them. A quantized model's are `model_probabilities`'."""
    score: float | None = None
    raw_score: int | None = None
    """What `model_score` gives."""
    anomaly: bool | None = None
    saturated_inputs: int | None = None
    """How many inputs lay outside the range of the input format."""
    changed_by_saturation: bool | None = None
    """Whether that changed the answer."""
    cause: str | None = None
    tensors: list[dict[str, Any]] | None = None
    """The gist of each output, for a model with several, or with a map."""
    objects: list[dict[str, Any]] | None = None
    """What `model_objects` lists, for a grid of class probabilities."""

    def __repr__(self) -> str:
        return summaries.summary(self, "inputs", "raw_input", "raw_output")

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if value is not None}
        return fields | {"blank": True} if fields.pop("inputs", None) is None else fields


@dataclass(frozen=True)
class Event:
    """What `model_listen` detects."""

    name: str
    """That of the window which ends in it."""
    index: int
    label: str
    seconds: float | None
    """When that window ends, from the start of its file, if the rate is known."""


class Predictions(list[Prediction]):
    events: list[Event] | None = None
    """Set for recordings, each of which is heard from its start."""
    notes: tuple[str, ...] = ()
    """What the user should be told about how the data was read."""
    has_task: bool = True
    """False if an index is only the largest output's place, which may mean nothing."""
    unlike_training: str | None = None

    def __repr__(self) -> str:
        shown = summaries.first_of(list(map(repr, self[:3])), len(self), "samples")
        notes = (summaries.short(f"note: {note}", 2) for note in self.notes[:3])
        return summaries.indented(f"Predictions: {len(self):,}", *shown, self.problem, *notes)

    @property
    def problem(self) -> str | None:
        """A message, if the readings are unlike training's, or saturation changed many answers."""
        if self.unlike_training:
            return f"These answers cannot be trusted: {self.unlike_training}."
        changed = sum(bool(each.changed_by_saturation) for each in self)
        count = sum(each.inputs is not None for each in self)
        if changed <= MOST_CHANGED_BY_SATURATION * count:
            return None
        return (
            f"Inputs outside the model's range changed {changed:,} of the {count:,} answers. Check "
            "their units, or quantize with a --data or --input-range that covers them, and no --q."
        )


def predict(
    model: Model | QuantizedModel | PathLike | Any,
    *data: Data,
    pixel_scale: float | None = None,
    pixel_mean: ArrayLike | None = None,
    pixel_std: ArrayLike | None = None,
    bgr: bool | None = None,
    resize: Resize | None = None,
    reset_every: int | None = None,
    read_options: ReadOptions | None = None,
) -> Predictions:
    """The result for each sample, in order; of the test part, if the data has one.

    With state, each of `data` is a sequence of calls from a reset.
    """
    data = tuple(map(gather, data))
    model = load_exact(model, *data[:1])
    source = preprocessing.with_pixel_options(
        float_model(model), pixel_scale, pixel_mean, pixel_std, bgr, resize
    )
    stated = preprocessing.with_resets(source, reset_every)
    notes = list(stated.history.notes[len(source.history.notes) :])
    if (every := source.front.reset_every) and not stated.front.reset_every:
        notes.append(
            f"Each file is one sequence, though the model was quantized with --reset-every {every}."
        )
    source, options = stated, replace(read_options or ReadOptions(), needs_targets=False)
    datasets = [preprocessing.read_for(source, each, options, model) for each in data]
    for dataset in datasets:
        preprocessing.check_pixel_scaling(source, dataset, model)
    notes += [note for dataset in datasets for note in dataset.notes]
    if isinstance(model, Model) or model.prequantized:
        for dataset in datasets:
            source = _with_inferred_head(source, dataset, notes)
        model = source if isinstance(model, Model) else replace(model, source=source)
    results = Predictions()
    for dataset in datasets:
        found, events = _of_dataset(model, source, dataset, notes)
        results += found
        if events is not None:
            results.events = [*(results.events or ()), *events]
    if results and all(result.inputs is None for result in results):
        raise InputError(labels.listing(f"{result.name}: {result.cause}" for result in results))
    results.notes, results.has_task = tuple(dict.fromkeys(notes)), source.head.task is not None
    problems = (preprocessing.unlike_training(source, each.for_testing) for each in datasets)
    results.unlike_training = "; ".join(filter(None, problems)) or None
    return results


def _with_inferred_head(model: Model, dataset: Dataset, notes: list[str]) -> Model:
    """Infers the task as `quantize` does. But the outputs need no labels, so those cannot fail
    it."""
    try:
        inferred = preprocessing.with_inferred_head(model, dataset)
    except InputError:
        notes.append(f"The labels of {dataset.name} do not show what the outputs mean.")
        return model
    notes += inferred.history.notes[len(model.history.notes) :]
    return inferred


def _of_dataset(
    model: Model | QuantizedModel, source: Model, dataset: Dataset, notes: list[str]
) -> tuple[list[Prediction], list[Event] | None]:
    columns, events = {}, None
    with about(dataset.name):
        prepared = preprocessing.preprocess(source, dataset.for_testing)
        if len(x := prepared.x):
            resets = resets_of(source, prepared.part)
            accumulators = model.last_accumulators(x, resets)
            columns = (
                _fixed(model, x, accumulators, resets)
                if isinstance(model, QuantizedModel)
                else _float(model, x, accumulators)
            )
            columns |= _anomalies(model, x) if source.head.anomaly else {}
            if dataset.for_testing.is_recordings and (listener := Listener.of(model)):
                events = _events(listener, listener.scores(x, accumulators), prepared.part, notes)
            if source.front.signal and source.classes:
                columns["unknown"] = are_unknown(model, x).tolist()
    notes += [*prepared.notes, *_on_state(model, source, dataset), *_on_forecasts(source, dataset)]
    results = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return [
        Prediction(name, cause=prepared.faults[row])
        if row in prepared.faults
        else Prediction(name, **next(results))
        for row, name in enumerate(prepared.part.names)
    ], events


def _events(listener: Listener, scores: Ints, windows: Part, notes: list[str]) -> list[Event]:
    signal, rule = float_model(listener.model).front.signal, listener.rule
    assert signal
    assert windows.groups is not None
    events, cut_short, ends = [], [], np.flatnonzero(np.diff(windows.groups)) + 1
    for stream, names in zip(np.split(scores, ends), np.split(windows.names, ends), strict=True):
        # The last window is repeated, to see whether an event was about to come.
        heard = listener.events(np.pad(stream, ((0, rule.windows), (0, 0)), "edge"))
        for name, index in zip(map(str, names), heard, strict=False):
            if index >= 0:
                end = int(name.rpartition("@")[2]) + signal.window
                seconds = signal.rate and end / signal.rate
                events.append(Event(name, index, listener.classes[index], seconds))
        if rule.has_pauses and max(heard[len(stream) :]) >= 0:
            cut_short.append(names[-1].rpartition("@")[0])
    if cut_short:
        notes.append(
            f"An event may have been about to come at the end of {labels.listing(cut_short)}: "
            "a device decides a little after it, so record a pause too."
        )
    return events


def _on_forecasts(model: Model, dataset: Dataset) -> list[str]:
    """A note, if the last forecast of a log is not from its newest readings."""
    signal, part = model.front.signal, dataset.for_testing
    if not (signal and signal.horizon and part.is_recordings):
        return []
    last = part.x[-1].at_rate(signal.rate)
    if not (unused := max(last.length - signal.window, 0) % signal.stride):
        return []
    return [
        f"The last forecast is from {unused:,} readings before the end of {last.name}, as windows "
        f"come every {signal.stride:,}: train with --stride 1 for one at each reading."
    ]


def _on_state(model: Model | QuantizedModel, source: Model, dataset: Dataset) -> list[str]:
    """A note, if labels show that the state does harm. Labels that do not fit show nothing."""
    if not source.network.states or dataset.for_testing.y is None:
        return []
    with suppress(InputError):
        source, dataset = preprocessing.matched(source, dataset)
        samples = preprocessing.samples(source, dataset.for_testing, [])
        model = source if isinstance(model, Model) else replace(model, source=source)
        return list(filter(None, [needless_state(model, samples)]))
    return []


def _float(model: Model, x: Floats, accumulators: NDArray[Any]) -> dict[str, Any]:
    outputs = model.outputs_from(accumulators)
    meaning = _meaning(model, accumulators) | _tensors(model, outputs) | _objects(model, outputs)
    return {"inputs": x, "outputs": outputs.tolist()} | meaning


def _fixed(
    model: QuantizedModel, x: Floats, accumulators: NDArray[Any], resets: Mask | None
) -> dict[str, Any]:
    network, codes = model.network, model.encode(x)
    outputs, saturated = network.activate(accumulators), model.saturated_inputs(x).sum(axis=1)
    changed = saturated > 0
    if changed.any() and resets is not None:
        # A call can change those that follow it, up to the next reset.
        sequences, so_far = np.cumsum(resets) - 1, np.cumsum(changed)
        changed = so_far > (so_far - changed)[resets][sequences]
        changed &= _changed_by_saturation(model, x, accumulators, resets)
    elif changed.any():
        changed[saturated > 0] = _changed_by_saturation(model, x[changed], accumulators[changed])
    values = model.decode(outputs)
    return (
        _meaning(model, accumulators)
        | _tensors(model.source, values)
        | _objects(model, outputs)
        | {
            "inputs": x,
            "outputs": values.tolist(),
            "raw_input": network.pack(codes).tolist(),
            "raw_output": outputs.tolist(),
            "saturated_inputs": saturated.tolist(),
            "changed_by_saturation": changed.tolist(),
        }
    )


def _anomalies(model: Model | QuantizedModel, x: Floats) -> dict[str, Any]:
    scores = model.scores(x)
    is_anomaly = scores > anomaly_threshold(model)
    columns = {"score": scores.tolist(), "anomaly": is_anomaly.tolist()}
    if isinstance(model, QuantizedModel):
        real = model.source.scores(x) > anomaly_threshold(model.source)
        changed = real & ~is_anomaly & model.saturated_inputs(x).any(axis=1)
        raw = np.round(scores * 10.0**model.score.decimals).astype(int)
        columns |= {"raw_score": raw.tolist(), "changed_by_saturation": changed.tolist()}
    return columns


def _meaning(model: Model | QuantizedModel, accumulators: NDArray[Any]) -> dict[str, Any]:
    source = float_model(model)
    if not (classes := source.classes):
        return {}
    predicted = answers(model, accumulators).tolist()
    columns: dict[str, Any] = (
        {"labels": [list(compress(classes, row)) for row in predicted]}
        if source.head.kind == "scores"
        else {"index": predicted, "label": [classes[index] for index in predicted]}
    )
    if source.head.states_probabilities(source.network.last.activation):
        values = model.deciding(accumulators)
        columns["probabilities"] = model.decision.probabilities(values).tolist()
    return columns


def _tensors(model: Model, rows: Floats) -> dict[str, Any]:
    if has_plain_output(model):
        return {}
    outputs = outputs_of(model)
    return {"tensors": [[_gist(each, row[each.columns]) for each in outputs] for row in rows]}


def _gist(output: Output, values: Floats) -> dict[str, Any]:
    gist = {"name": output.port.name, "shape": output.port.shape, "start": output.columns.start}
    if output.kind == "values":
        place = np.unravel_index(values.argmax(), output.port.shape)
        ends = [float(values.min()), float(values.max())]
        return gist | {"range": ends, "largest_at": list(map(int, place))}
    classes = output.answers(values[None])[0]
    if output.is_map:
        counts = np.bincount(classes).tolist()
        return gist | {"cells": {output.classes[n]: each for n, each in enumerate(counts) if each}}
    gist |= {"index": int(classes[0]), "label": output.classes[classes[0]]}
    return gist | {"probability": float(values.max())} if output.kind == "softmax" else gist


def _objects(model: Model | QuantizedModel, rows: NDArray[Any]) -> dict[str, Any]:
    """`rows` are a quantized model's integers."""
    if not (detector := Detector.of(model)):
        return {}

    def named(found: Object) -> dict[str, Any]:
        fields = {"label": detector.output.classes[found.class_index]} | found._asdict()
        if isinstance(model, Model):
            return fields
        score = model.network.output_format.decode(np.array(found.score))
        return fields | {"score": float(score), "raw_score": found.score}

    return {"objects": [list(map(named, detector.objects(row))) for row in rows]}


def _changed_by_saturation(
    model: QuantizedModel, x: Floats, accumulators: NDArray[Any], resets: Mask | None = None
) -> NDArray[Any]:
    """`x` has samples with saturated inputs, and `accumulators` their fixed results."""
    source, network = model.source, model.network
    real, changed = source.last_accumulators(x, resets), np.zeros(len(x), bool)
    if source.classes:
        differs = answers(source, real) != answers(model, accumulators)
        changed |= differs.reshape(len(x), -1).any(axis=1)
    if source.head.task in (None, "regression"):
        inside = np.clip(source.front.scaling.to_network(x), *network.input_side.limits)
        clipped = source.outputs_from(source.network.last_accumulators(inside, resets))
        # The usual error is what the fixed model makes of the inputs as they reach it.
        errors = np.abs(model.decode(network.activate(accumulators)) - clipped)
        typical = np.minimum(np.median(errors, axis=0), _MOST_TYPICAL_ERROR * column_rms(clipped))
        step = network.output_side.scales * np.abs(source.head.scaling.unit)
        allowed = _TYPICAL_ERRORS * np.maximum(typical, step)
        changed |= (np.abs(source.outputs_from(real) - clipped) > allowed).any(axis=1)
    return changed
