"""What to ask of a model's stream and of its score, with the simulator's answers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedbp.checking import cases
from fixedbp.checking.calls import Function, Invocation
from fixedbp.checking.firmware import Firmware
from fixedbp.codegen.output.render import render
from fixedbp.frontends.signals import Raw, Signal, events
from fixedbp.frontends.signals.sampled import SAMPLE, Sampled
from fixedbp.frontends.signals.windowing import READING
from fixedbp.models.listener import Listener
from fixedbp.models.model import QuantizedModel
from fixedbp.numeric.arithmetic import Floats, Ints
from fixedbp.numeric.softmax import ONE

_stateful = partial(Function, is_repeatable=False)
_bare = partial(Function, takes_input=False, gives_output=False)
RESTART = _bare("stream_restart", stands_for="stream_init", is_repeatable=False)
FEED = _stateful(
    "stream_push_each", numbers=1, gives_output=False, returns=True, stands_for="stream_push"
)
BLOCK = _stateful(
    "stream_push_some", numbers=1, gives_output=False, returns=True, stands_for="stream_push_block"
)
WINDOW = Function("stream_input", takes_input=False, stands_for="stream_push")
SILENCE = _bare("stream_silence", stands_for="stream_push")
DETECT = Function("detect_each", numbers=1, stands_for="detect")
WAKE = _bare("listener_restart", stands_for="listener_init", is_repeatable=False)
LISTEN = _stateful("listen_each", numbers=1, returns=True, stands_for="listen")
LISTEN_BLOCK = _stateful("listen_some", numbers=1, returns=True, stands_for="listen_block")
DECIDE = _stateful("decide_one", gives_output=False, returns=True, stands_for="listener_decide")
LISTEN_TO_SILENCE = _bare("listen_to_silence", stands_for="listen")
SCORE = Function("score_and_threshold", stands_for="score")

Recordings: TypeAlias = dict[str, Floats]
"""Each recording's values in the user's units, by its name."""

_VALUES_A_CALL = 2001  # odd, so that blocks end anywhere in a frame
_ANSWERS = 60
_WORK_A_VALUE = 1000


def harness(model: QuantizedModel, firmware: Firmware, work: Path) -> list[Path]:
    """The C that these calls need beside the model's."""
    parts = {"has_stream": firmware.files("_stream.c"), "has_score": model.source.head.anomaly}
    files = [work / f"fixedbp-stream{end}" for end in (".h", ".c") if any(parts.values())]
    more = {"name": firmware.name, "has_listener": parts["has_stream"] and Listener.of(model)}
    for file in files:
        file.write_text(render(f"check/stream{file.suffix}", **parts, **more))
    return files


def score_calls(model: QuantizedModel, inputs: cases.Inputs) -> list[Invocation]:
    if not model.source.head.anomaly:
        return []
    codes, scores = inputs.codes.astype(cases.input_dtype(model)), model.score_codes(inputs.codes)
    return [
        Invocation(SCORE, name, x, np.array([score, model.anomaly_threshold], "<i4"))
        for name, x, score in zip(inputs.names, codes, scores, strict=True)
    ]


def sample_recordings(model: QuantizedModel) -> Recordings:
    excerpt = model.source.data.excerpt
    return {"the kept recordings": excerpt.values} if excerpt else {}


def stream_calls(model: QuantizedModel, recordings: Recordings, values: int) -> list[Invocation]:
    """Calls on about so many values of the recordings, and then on the hardest readings."""
    signal = signal_of(model)
    longest = max(
        signal.window + signal.stride, values // signal.channels // max(len(recordings), 1)
    )
    every = {name: each[:longest] for name, each in recordings.items()}
    every["silence, full scale and beyond"] = _hard(model, values) / 10.0**signal.decimals
    calls = [call for name, each in every.items() for call in recording_calls(model, name, each)]
    # Blocks and the listener get the start of the first recording, and the end of the last.
    count = cases.affordable(
        model, values // signal.channels // signal.stride, values * _WORK_A_VALUE
    )
    length = signal.window + min(count, _ANSWERS) * signal.stride
    (name, first), *_ = every.items()
    for title, each in ((name, first[:length]), ("loud readings", [*every.values()][-1][-length:])):
        short = np.clip(signal.counted(each), SAMPLE.min, SAMPLE.max) / 10.0**signal.decimals
        calls += block_calls(model, f"{title}, in blocks", short)
        calls += listener_calls(model, f"{title}, heard", each, LISTEN)
        calls += listener_calls(model, f"{title}, heard in blocks", short, LISTEN_BLOCK)
    calls += [*_decision_calls(model), *silence_calls(model)]
    rng, needed = np.random.default_rng(0), events.patience(signal)
    answers = np.repeat(rng.integers(0, 3, _ANSWERS), rng.integers(1, needed + 2, _ANSWERS))
    found = np.array(list(events.detections(answers.tolist(), needed)), "<i2")
    return [
        *calls,
        Invocation(DETECT, "a run of answers", answers.astype("<i2"), found, None, (len(found),)),
    ]


def recording_calls(model: QuantizedModel, name: str, values: Floats) -> Iterator[Invocation]:
    """Calls that push a recording from its start. A window's last reading gets a call to itself."""
    readings, codes = _pushed(model, values)
    yield Invocation(RESTART, f"{name}@0")
    for (sample, pieces), window in zip(_pieces(model, name, len(codes)), codes, strict=True):
        start, end = pieces.pop()
        for first, last in [*pieces, *[(start, end - 1)] * (start < end - 1), (end - 1, end)]:
            yield _call(model, FEED, sample, readings[first:last], int(last == end))
        yield Invocation(WINDOW, sample, output=window)


def block_calls(model: QuantizedModel, name: str, values: Floats) -> Iterator[Invocation]:
    """The same, by blocks of 16-bit readings. A window's last block runs on past its end."""
    readings, codes = _pushed(model, values)
    yield Invocation(RESTART, f"{name}@0")
    for (sample, pieces), window in zip(_pieces(model, name, len(codes)), codes, strict=True):
        for first, last in pieces:
            ends = (first, last) == pieces[-1]
            some = readings[first : last + 3 * ends].astype("<i2")
            yield _call(model, BLOCK, sample, some, (last - first) * ends)
        yield Invocation(WINDOW, sample, output=window)


def listener_calls(
    model: QuantizedModel, name: str, values: Floats, function: Function
) -> Iterator[Invocation]:
    """Each gives the last scores, and returns its event plus 1."""
    if not (listener := Listener.of(model)):
        return
    readings, codes = _pushed(model, values)
    readings = readings.astype("<i4" if function == LISTEN else "<i2")
    scores = listener.scores(signal_of(model).windows(values))
    events, heard = listener.events(scores), np.vstack([0 * scores[0], scores]).astype("<u2")
    yield Invocation(WAKE, f"{name}@0")
    for number, (sample, pieces) in enumerate(_pieces(model, name, len(codes))):
        for first, last in pieces:
            ends = (first, last) == pieces[-1]
            call = _call(model, function, sample, readings[first:last], (events[number] + 1) * ends)
            yield replace(call, output=heard[number + ends], effort=call.effort + 1)


def silence_calls(model: QuantizedModel) -> list[Invocation]:
    """Each starts afresh and goes as deep as any, so gauges the stack."""
    signal = signal_of(model)
    effort = 2 + effort_of(model, signal.window + signal.stride)
    functions = [SILENCE, *[LISTEN_TO_SILENCE] * bool(Listener.of(model))]
    return [Invocation(function, "silence", effort=effort) for function in functions]


def _decision_calls(model: QuantizedModel) -> Iterator[Invocation]:
    """Runs of scores on either side of the threshold, and on it, which no recording need give."""
    if not (listener := Listener.of(model)):
        return
    rule, rng = listener.rule, np.random.default_rng(0)
    levels = np.clip([0, ONE, *(rule.threshold + step for step in (-1, 0, 1))], 0, ONE)
    lengths = rng.integers(1, 2 * rule.windows + min(rule.hold_off, _ANSWERS) // 2 + 1, _ANSWERS)
    scores = np.repeat(rng.choice(levels, (_ANSWERS, listener.count)), lengths, axis=0)
    scores = scores[: 5 * _ANSWERS]
    yield Invocation(WAKE, "a run of scores")
    for row, event in zip(scores.astype("<u2"), listener.events(scores), strict=True):
        yield Invocation(DECIDE, "a run of scores", row, result=event + 1)


def _pushed(model: QuantizedModel, values: Floats) -> tuple[NDArray[Any], NDArray[Any]]:
    """A recording's readings, and its windows, in C's types."""
    signal = signal_of(model)
    readings = signal.counted(values := signal.filled(values)).astype("<i4")
    windows = signal.windows(values)
    return readings, model.encode(windows.reshape(len(windows), -1)).astype(
        cases.input_dtype(model)
    )


def _pieces(
    model: QuantizedModel, name: str, windows: int
) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """Each window's name, and its new readings in ranges that fit a call."""
    signal = signal_of(model)
    ends = [0, *(signal.window + number * signal.stride for number in range(windows))]
    for start, end in pairwise(ends):
        steps = range(start, end, max(1, _VALUES_A_CALL // signal.channels))
        yield f"{name}@{end - signal.window}", list(pairwise([*steps, end]))


def _call(
    model: QuantizedModel, function: Function, sample: str, readings: NDArray[Any], result: int
) -> Invocation:
    effort, numbers = effort_of(model, len(readings) + signal_of(model).frame), (len(readings),)
    return Invocation(function, sample, readings.ravel(), (), result, numbers, effort)


def effort_of(model: QuantizedModel, readings: int) -> int:
    """An upper bound on the work for so many readings, counted in inferences."""
    signal = signal_of(model)
    values = (readings // signal.hop + 1) * max(
        signal.frame, signal.fft_bytes // 4
    ) * signal.channels + model.source.inputs
    return 1 + 10 * values // model.network.work


def signal_of(model: QuantizedModel) -> Signal:
    assert model.source.front.signal
    return model.source.front.signal


def _hard(model: QuantizedModel, values: int) -> Ints:
    """Stretches that each fill a frame or two, at every size up to full scale and past it."""
    signal, rng = signal_of(model), np.random.default_rng(2)
    low, high = _full_scale(model)
    length = signal.frame + signal.hop + 3
    time, shape = np.arange(length)[:, None], (length, signal.channels)
    periods = (2, 4, signal.frame, signal.frame / 3, 8)
    squares = [1.0 * (time % period < period / 2) for period in periods]
    shares = [0 * time, 0 * time + 1, *squares, 1.0 * (time % length == signal.frame // 2)]
    stretches = [np.zeros(shape), *(low + (high - low) * share for share in shares)]
    stretches += [np.full(shape, end) for end in (READING.min, READING.max)]
    stretches += [rng.choice([READING.min, READING.max], shape)]
    needed = max(signal.window + 2 * signal.stride, values // signal.channels)
    for number in range(max(4, needed // length)):
        wave = np.sin(time * rng.uniform(0, np.pi, signal.channels)) + rng.uniform(-1, 1, shape) / 8
        size = 0.5 ** (number % (4 if isinstance(signal, Raw) else SAMPLE.bits))
        stretches.append((low + high) / 2 + (high - low) / 2 * size * wave)
    # A whole window of silence comes first, and the last stretch must still be in a window.
    whole = np.concatenate([np.zeros((signal.window, signal.channels)), *stretches])
    whole = np.concatenate([whole, whole[-signal.stride :]])
    return np.asarray(np.clip(whole.round(), READING.min, READING.max), np.int64)


def _full_scale(model: QuantizedModel) -> Floats:
    """The least reading of each channel that does not saturate, and the greatest."""
    signal = signal_of(model)
    if signal.is_sound:
        return np.array([[SAMPLE.min], [SAMPLE.max]], float)
    conversion = signal.sampling if isinstance(signal, Sampled) else model.coding
    ends = conversion.scaling.to_real(np.outer(conversion.format.limits, [1] * signal.channels))
    return np.asarray(
        ends * 10.0**signal.decimals / (signal.frame if isinstance(signal, Raw) else 1)
    )
