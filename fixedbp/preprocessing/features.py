"""A front end for a model that was trained elsewhere."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fixedbp import limits
from fixedbp.datasets import Data, Dataset, ReadOptions, labels
from fixedbp.errors import InputError, about
from fixedbp.files import PathLike
from fixedbp.frontends.columns import Columns
from fixedbp.frontends.signals import Mel, Micro, Raw, Signal, micro, recipes
from fixedbp.models.model import Model, QuantizedModel
from fixedbp.preprocessing import signals
from fixedbp.preprocessing.inputs import file_formats, read
from fixedbp.preprocessing.task_inference import with_inferred_head
from fixedbp.preprocessing.windows import windows

_MICRO_STEPS = {f"micro:{step}": step for step in range(1, 31)}
_USUAL_MICRO_STEPS = {(49, False): 20, (3, True): 10}
"""Milliseconds, by frames and state: those of micro_speech, and of microWakeWord's version 2."""
_DECISION_SECONDS = 0.24
_FINEST_DECIMALS = 9


def with_features(
    model: Model,
    opened: Model | QuantizedModel,
    features: PathLike | None,
    stride: int | None,
    data: Data | None,
    options: ReadOptions | None,
) -> tuple[Model, Data | None]:
    """The model with that front end; and the data, which logs are read for only once."""
    if features is None and stride is None:
        return model, data
    if stride is not None and (stride < 1 or stride % 1):
        raise InputError("--stride counts readings, from 1")
    limits.TENSOR.check(stride or 0)
    name, signal = str(features), model.front.signal
    if signal:
        if features is not None and name != signal.kind:
            raise InputError(f"the model has a front end already: {signal.describe()}")
        stride = _stride(model, signal.frames, signal.hop, stride, signal.stride)
        return model.with_front(signal=replace(signal, stride=stride)), data
    if features is None or name == "raw":
        options = replace(options or ReadOptions(), as_recordings=True, inputs=model.inputs)
        found = None if data is None else read(data, options)
        logs = found if found and (found.train or found.for_testing).is_recordings else None
        signal = _raw(model, opened, stride, logs, options, is_stated=bool(features))
        model, data = model.with_front(columns=logs.columns if logs else Columns()), logs or data
    elif name == "micro" or name in _MICRO_STEPS:
        signal = _micro(model, opened, _MICRO_STEPS.get(name), stride)
    elif (path := recipes.shipped().get(name, Path(features))).suffix.lower() == ".toml":
        with about(features):
            signal = _mel(model, recipes.read(path), stride)
    else:
        known = ", ".join(["raw", "micro", "micro:MILLISECONDS", *recipes.shipped()])
        raise InputError(f"--features is {known} or a RECIPE.toml, not {name!r}")
    return replace(model, front=model.front.with_signal(signal)), data


def _stride(model: Model, frames: int, hop: int, stride: int | None, default: int) -> int:
    """A network with state must get each frame once."""
    if model.remembers and stride not in (None, frames * hop):
        raise InputError(
            f"the model keeps state, so each call takes the next {frames * hop:,} readings: "
            "leave out --stride or, if each window starts afresh, give --reset-every 1"
        )
    if stride and stride % hop:
        raise InputError(f"--stride {stride} cannot be cut into frames: give a multiple of {hop}")
    return frames * hop if model.remembers else stride or default


def _sound_stride(model: Model, frames: int, hop: int, rate: float, stride: int | None) -> int:
    hops = max(1, min(round(_DECISION_SECONDS * rate / hop), frames // 2))
    return _stride(model, frames, hop, stride, hops * hop)


def _raw(
    model: Model,
    opened: Model | QuantizedModel,
    stride: int | None,
    logs: Dataset | None,
    options: ReadOptions,
    *,
    is_stated: bool,
) -> Signal:
    front, rate, written = model.front, options.sample_rate, _FINEST_DECIMALS
    axes = [length for length in front.shape if length > 1]
    if logs:
        recordings = (logs.train or logs.for_testing).x
        if recordings[0].is_sound:
            raise InputError(
                "these are sounds, and the model does not say what its features are: give "
                "--features micro or --features RECIPE.toml"
            )
        rate, channels = signals.common_rate(recordings), recordings[0].values.shape[1]
        ends, written = (
            np.vstack([r.values for r in recordings]),
            max(logs.columns.feature_decimals),
        )
    elif is_stated and (len(axes) == 2 or model.network.states) and (box := _box(model, opened)):
        ends, channels = np.array(box), front.shape[0 if front.channels_first else -1]
    else:
        raise InputError("a stream of readings needs some of its logs: give them with --data")
    try:
        frames, is_transposed = front.frames_of(channels, is_transposed=front.channels_first)
    except InputError as error:
        names = f" ({labels.listing(logs.columns.features)})" if logs and logs.columns.used else ""
        raise InputError(
            f"{error} channels{names}: choose them with --ignore-column or --keep-column"
        ) from error
    if not is_stated and len(axes) < 2 and 1 < channels < model.inputs:
        raise InputError(
            f"the model takes {model.inputs} values: if they are {frames} readings of {channels} "
            "channels, reading by reading, give --features raw"
        )
    return Raw(
        window=frames,
        stride=_stride(model, frames, 1, stride, max(1, frames // 2)),
        channels=channels,
        decimals=signals.reading_decimals(written, ends.min(axis=0), ends.max(axis=0)),
        rate=rate,
        is_transposed=is_transposed,
    )


def _box(model: Model, opened: Model | QuantizedModel) -> Any:
    return opened.input_box if isinstance(opened, QuantizedModel) else model.data.box


def _micro(
    model: Model, opened: Model | QuantizedModel, step: int | None, stride: int | None
) -> Signal:
    frames, is_transposed = model.front.frames_of(micro.BANDS)
    if not step and model.remembers and stride and not stride % frames:
        hop = stride // frames
    elif step := step or _USUAL_MICRO_STEPS.get((frames, model.remembers)):
        hop = step * micro.RATE // 1000
    else:
        raise InputError(
            "the model does not say how many milliseconds lie between its frames: give "
            "--features micro:10 or micro:20, or quantize its manifest"
        )
    stride = _sound_stride(model, frames, hop, micro.RATE, stride)
    format = next(iter(file_formats(opened)), None)
    return Micro.of(frames, hop, stride, format, is_transposed=is_transposed)


def _mel(model: Model, settings: dict[str, Any], stride: int | None) -> Signal:
    width, hop = settings["mfccs"] or settings["bands"], settings["hop"]
    is_librosa = settings["library"] == "librosa"
    frames, is_transposed = model.front.frames_of(width, is_transposed=is_librosa)
    return Mel(
        window=settings["start"] + settings["frame"] + (frames - 1) * hop,
        stride=_sound_stride(model, frames, hop, settings["rate"], stride),
        is_transposed=is_transposed,
        **settings,
    )


def with_labels_of(model: Model, dataset: Dataset) -> tuple[Model, Dataset]:
    """Lets the labels of recordings name an imported model's classes, as other labels do.

    They say nothing of plain values, nor of each call of a network that listens for a word.
    """
    signal, head = model.front.signal, model.head
    if not signal or not dataset.for_testing.is_recordings or head.anomaly:
        return model, dataset
    if not head.classes or (signal.is_sound and model.remembers):
        return model, dataset.with_parts(lambda part: replace(part, y=None))
    if head.is_named:
        return model, dataset
    with about(dataset.name):
        rows = dataset.with_parts(lambda part: windows(signal, part, []))
        inferred = with_inferred_head(model.with_front(signal=None), rows)
    return inferred.with_front(signal=signal), dataset
