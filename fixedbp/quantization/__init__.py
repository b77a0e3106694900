"""From a float model to a fixed-point one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fixedbp import preprocessing
from fixedbp.chips import chip_named
from fixedbp.datasets import Data, ReadOptions, gather
from fixedbp.errors import InputError
from fixedbp.files import PathLike
from fixedbp.frontends.pictures import Resize
from fixedbp.graph.layer import Box
from fixedbp.importers import tying
from fixedbp.importers.exact.reals import with_clamps
from fixedbp.importers.loading import load, load_exact
from fixedbp.models.comparison import Comparison
from fixedbp.models.decimals import choose_decimals, stated_decimals
from fixedbp.models.head import Task
from fixedbp.models.model import Model, QuantizedModel, float_model
from fixedbp.models.samples import KeptData
from fixedbp.numeric.formats import Format
from fixedbp.quantization.bound import error_bound
from fixedbp.quantization.budgets import budget_beside, past_budget
from fixedbp.quantization.calibration import known_box
from fixedbp.quantization.diagnosis import AccuracyLostError, diagnose
from fixedbp.quantization.request import Request

_MOST_RECORDED_RANGES = 8


def quantize(
    model: Model | QuantizedModel | PathLike | Any,
    *,
    q: str | None = None,
    bits: int | None = None,
    max_bytes: int | None = None,
    max_error: float | None = None,
    chip: str | None = None,
    data: Data | None = None,
    input_range: tuple[ArrayLike, ArrayLike] | None = None,
    task: Task | None = None,
    classes: Sequence[str] | None = None,
    decision_threshold: float | None = None,
    false_alarms: float | None = None,
    input_decimals: int | None = None,
    output_decimals: int | None = None,
    pixel_scale: float | None = None,
    pixel_mean: ArrayLike | None = None,
    pixel_std: ArrayLike | None = None,
    bgr: bool | None = None,
    resize: Resize | None = None,
    state: tying.Ties | None = None,
    reset_every: int | None = None,
    features: PathLike | None = None,
    stride: int | None = None,
    background: Sequence[str] | None = None,
    false_triggers: float | None = None,
    read_options: ReadOptions | None = None,
) -> QuantizedModel:
    """Quantize a model, or whatever `load` takes.

    Give at most one of `q`, `bits`, `max_bytes` and `max_error`. With none, an integer file
    keeps its integers, and so does a model trained with `max_bytes`.
    If the constants are then too large for `chip`, its budget is taken as `max_bytes`.
    `state` ties each input that holds a state to the output that gives its next value.
    `features` is "raw", "micro" or a recipe: the front end that makes the inputs from recordings.
    Raises CheckError if a limit cannot be met, and its subclass
    AccuracyLostError if the result is much worse than float.
    """
    request = Request(None if q is None else Format.parse(q), bits, max_bytes, max_error)
    device = chip_named(chip) if chip else None
    data = gather(data, takes_some=True)
    loaded = load_exact(opened := load(model, data=data))
    if state and (front := float_model(loaded).front).ports and not front.scaling.is_identity:
        raise InputError("--state cannot tie inputs that have units: quantize the original file")
    ties = tying.as_options(float_model(loaded), state) if state else ""
    loaded = tying.tied(loaded, state) if state else loaded
    source = preprocessing.with_pixel_options(
        float_model(loaded), pixel_scale, pixel_mean, pixel_std, bgr, resize
    )
    source = preprocessing.with_head(preprocessing.with_resets(source, reset_every), task, classes)
    source, data = preprocessing.with_features(source, loaded, features, stride, data, read_options)
    dataset = None if data is None else preprocessing.read_for(source, data, read_options, loaded)
    preprocessing.check_pixel_scaling(source, dataset, loaded)
    if recordings := dataset:
        source, dataset = preprocessing.with_labels_of(source, recordings)
        source = preprocessing.with_data(
            source, dataset, has_threshold=decision_threshold is not None
        )
        if dataset.for_testing.is_recordings and not source.data.excerpt:
            source = preprocessing.with_excerpt(source, dataset.for_testing)
    if decision_threshold is not None and false_alarms is not None:
        raise InputError("choose one of --decision-threshold and --false-alarms")
    if decision_threshold is not None and false_triggers is not None:
        raise InputError("choose one of --decision-threshold and --false-triggers")
    source = preprocessing.with_threshold(source, decision_threshold)
    source = preprocessing.with_false_alarms(source, false_alarms)
    source = preprocessing.with_decimals(source, input_decimals)
    source = preprocessing.with_events(source, background, is_cut=decision_threshold is not None)
    if recordings:
        sets_threshold = false_triggers is not None
        source = preprocessing.with_streams_of(source, recordings, sets_threshold=sets_threshold)
    source = preprocessing.with_false_triggers(source, false_triggers)
    box = None if input_range is None else _box(input_range, source)
    if (
        isinstance(loaded, QuantizedModel)
        and request == Request()
        and (loaded.prequantized or loaded is not opened)
    ):
        result, comparisons = _as_it_is(loaded, source, box), list[Comparison]()
    else:
        result, comparisons = _answer(request, loaded, source, box)
    if device and result.constant_bytes > (limit := budget_beside(device, source.front)):
        if request == Request(max_bytes=max_bytes):
            taken = f"in place of {result.constant_bytes:,} bytes"
            note = f"Took --max-bytes {limit} for the {device.name}, {taken}."
            request = Request(max_bytes=limit)
            result, comparisons = _answer(request, loaded, source.noting(note), box)
        else:
            result = replace(
                result, source=result.source.noting(past_budget(result, device, limit))
            )
    ranges = _as_options(box, source.network.input_sizes) if box else ""
    result = replace(
        result,
        options=" ".join(filter(None, [str(request), ranges, ties])),
        decimals=stated_decimals(result, input_decimals, output_decimals),
    )
    for comparison in [] if max_error else comparisons:
        if problem := diagnose(replace(comparison, model=result)):
            raise AccuracyLostError(problem, result)
    return result


def _as_it_is(loaded: QuantizedModel, source: Model, stated: Box | None) -> QuantizedModel:
    """The integers of a file, or of training, with the user's data and options."""
    box, network = stated or source.data.box or loaded.input_box, loaded.network
    if not loaded.prequantized:
        box = stated or known_box(source) or box
        loaded = replace(loaded, error_bound=error_bound(source, network, box))
    return replace(
        loaded, source=source, input_box=box, decimals=choose_decimals(source, network, box)
    )


def _answer(
    request: Request, loaded: Model | QuantizedModel, source: Model, box: Box | None
) -> tuple[QuantizedModel, list[Comparison]]:
    """`source` is the float model of `loaded`, with the user's data and options."""
    if request == Request() and source.history.import_problem:
        raise InputError(
            f"the file's integers cannot be kept, since {source.history.import_problem}: "
            "give --bits 8, or another format, to quantize it anew"
        )
    if any(node.activation.is_lookup for node in source.network.nodes):
        raise InputError(
            "it has a function, such as RSQRT, that only its file's integers define: "
            "keep them by giving no format, or quantize the float model"
        )
    original = loaded.original if isinstance(loaded, QuantizedModel) else None
    if isinstance(loaded, QuantizedModel) and loaded.prequantized:
        inputs = box or source.data.box or loaded.input_box
        original = replace(loaded, source=replace(source, data=KeptData()))
        source = with_clamps(loaded, source, inputs)
    result, comparisons = request.answer(source, box)
    return replace(result, original=original), comparisons


def _box(input_range: tuple[ArrayLike, ArrayLike], model: Model) -> Box:
    """One range for all; or for each feature, channel of a picture or window, or input tensor."""
    front = model.front
    channels = front.shape[0 if front.channels_first else -1]

    def for_each_input(end: ArrayLike) -> Any:
        values = np.ravel(end).astype(np.float64)
        if len(values) == len(front.ports):
            return np.repeat(values, model.network.input_sizes)
        if front.ports and len(values) not in (1, model.inputs):
            each = f"{len(front.ports)} inputs or their {model.inputs} values"
            raise InputError(f"--input-range takes one range, or one for each of the {each}")
        if len(values) not in (1, channels, model.inputs):
            each = f"{model.inputs} inputs" + f" or {channels} channels" * (
                channels != model.inputs
            )
            raise InputError(f"--input-range takes one range, or one for each of the {each}")
        return (np.repeat if front.channels_first else np.tile)(values, model.inputs // len(values))

    low, high = map(for_each_input, input_range)
    if not (np.isfinite(low) & np.isfinite(high) & (low <= high)).all():
        raise InputError("--input-range takes two finite numbers, the lower first")
    return low, high


def _as_options(box: Box, sizes: list[int]) -> str:
    ranges = [f"--input-range {low:g} {high:g}" for low, high in zip(*box, strict=True)]
    if len(set(ranges)) == 1:
        return ranges[0]
    if np.array_equal(
        box, np.repeat(firsts := np.array(box)[:, np.cumsum(sizes) - 1], sizes, axis=1)
    ):
        ranges = [f"--input-range {low:g} {high:g}" for low, high in firsts.T]
    return " ".join(ranges) if len(ranges) <= _MOST_RECORDED_RANGES else f"{ranges[0]} ..."
