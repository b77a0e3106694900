"""The front ends that suit some recordings."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from fixedbp import limits
from fixedbp.datasets import Dataset
from fixedbp.datasets.recording import Recording
from fixedbp.errors import InputError
from fixedbp.frontends.front_end import FrontEnd
from fixedbp.frontends.signals import LogMel, Raw, Signal, Spectrum, Trend, fft, spectra
from fixedbp.frontends.signals.sampled import SAMPLE, SAMPLES_AT_A_TIME
from fixedbp.frontends.signals.windowing import READING
from fixedbp.graph.layer import Box
from fixedbp.numeric.arithmetic import Floats
from fixedbp.numeric.scaling import Scaling

Features: TypeAlias = Literal["raw", "spectrum", "trend"]

_FASTEST_SOUND = 16_000
_FRAME_SECONDS, _HOP_SECONDS = 0.032, 0.02
_HOPS_TO_A_DECISION = 12
_MEL_BANDS = 20
_MOST_BANDS = 16
_WINDOW_SECONDS = 2.5
_DEFAULT_WINDOW, _LONGEST_WINDOW = 128, 256
_FEWEST_WINDOWS = 32
_HEADROOM = 4
"""How many times its largest swing in the data a channel can take."""
_OUTLIER_RANGES = 8
_DIGITS = 5
"""Values that were never rounded get at least 10**_DIGITS steps across their range."""


def fronts_for(
    dataset: Dataset,
    window: int | None = None,
    stride: int | None = None,
    features: Features | None = None,
    *,
    for_regression: bool = False,
) -> tuple[list[FrontEnd], list[str]]:
    """The candidates, with no scaling yet; and notes. They have the same windows."""
    assert dataset.train
    if features not in (None, *get_args(Features)):
        raise InputError(f"--features is raw, spectrum or trend, not {features!r}")
    if any(size is not None and size < 1 for size in (window, stride)):
        raise InputError("--window and --stride count readings, from 1")
    limits.TENSOR.check(max(window or 0, stride or 0))
    rate = common_rate(dataset.train.x)
    if dataset.train.x[0].is_sound:
        if features not in (None, "spectrum"):
            raise InputError(
                f"sound becomes log mel bands, so --features {features} does not apply"
            )
        assert rate
        signals: list[Signal] = [_log_mel(min(rate, _FASTEST_SOUND), window, stride)]
    else:
        recordings = [each.at_rate(rate) for each in dataset.train.x]
        written = max(dataset.columns.feature_decimals)
        kinds = [features] if features else ["trend"] * for_regression + ["raw", "spectrum"]
        signals = _for_sensors(recordings, rate, written, window, stride, kinds)
    first = signals[0]
    time = f" ({first.duration})" if first.rate else ""
    note = f"Chose windows of {first.window:,} readings{time}; --window sets another length."
    return [front_of(signal, dataset) for signal in signals], [] if window else [note]


def front_of(signal: Signal, dataset: Dataset) -> FrontEnd:
    limits.TENSOR.check(size := math.prod(signal.shape))
    scaling = Scaling.identity(size)
    return FrontEnd(
        signal.shape, scaling, columns=dataset.columns, takes_readings=True, signal=signal
    )


def common_rate(recordings: Iterable[Recording]) -> float | None:
    """One fit over the recordings that agree with the rate of most of the recorded time."""
    timed = sorted((each for each in recordings if each.rate), key=lambda each: each.rate or 0)
    if not timed:
        return None
    lengths, rates = np.array([(each.length, each.rate) for each in timed]).T
    seconds = lengths / rates
    median = float(rates[np.searchsorted(np.cumsum(seconds), seconds.sum() / 2)])
    if timed[0].is_sound:
        return median
    agree = [each.has_rate(median) for each in timed]
    rate = lengths[agree].sum() / seconds[agree].sum()
    # A slow logger is set by its period, so that is the round number.
    return float(f"{rate:.4g}") if rate >= 1 else 1 / float(f"{1 / rate:.4g}")


def _log_mel(rate: float, window: int | None, stride: int | None) -> LogMel:
    frame = max(fft.SHORTEST, _power_of_two(_FRAME_SECONDS * rate))
    hop = max(1, round(_HOP_SECONDS * rate))
    window = window or max(frame, round(rate))
    if window < frame:
        raise InputError(f"--window counts samples, and at {rate:g} Hz needs at least {frame}")
    stride = stride or hop * max(1, min(_HOPS_TO_A_DECISION, window // (2 * hop)))
    if not hop / 2 <= (nearest := _divisor(stride, hop)) <= frame:
        raise InputError(f"--stride {stride} cannot be cut into frames: give a multiple of {hop}")
    return LogMel(
        window=window,
        stride=stride,
        frame=frame,
        hop=nearest,
        channels=1,
        decimals=0,
        rate=rate,
        corners=spectra.mel_corners(frame, _MEL_BANDS, rate),
    )


def _for_sensors(
    recordings: list[Recording],
    rate: float | None,
    written: int,
    window: int | None,
    stride: int | None,
    kinds: Sequence[str],
) -> list[Signal]:
    window, is_capture = (window, False) if window else _window(recordings, rate)
    stride = stride or max(1, window // (4 if is_capture else 2))
    low = np.min([each.values.min(axis=0) for each in recordings], axis=0)
    high = np.max([each.values.max(axis=0) for each in recordings], axis=0)
    decimals = reading_decimals(written, low, high)
    shared: dict[str, Any] = {"window": window, "stride": stride, "rate": rate}
    scales = [
        r.piece(n, n + window).scale
        for r in recordings
        for n in range(0, max(r.length - window, 0) + 1, max(window, r.length // 1000))
    ]
    shared |= {"channels": len(low), "decimals": decimals, "scales": (min(scales), max(scales))}
    low, high = _without_glitches(recordings, low, high)
    # No finer than an eighth of a written digit: below that there is only rounding.
    steps = np.maximum(_HEADROOM * (high - low) / 2 / SAMPLE.max, 10.0**-decimals / 8)
    sampled: dict[str, Any] = shared | {
        "middles": tuple(((low + high) / 2).tolist()),
        "steps": tuple(steps.tolist()),
    }
    signals: list[Signal] = []
    if "trend" in kinds and (1 < window <= SAMPLES_AT_A_TIME or len(kinds) == 1):
        signals.append(Trend(frame=window, hop=stride, **sampled))
    if "raw" in kinds:
        signals.append(Raw(**shared))
    if "spectrum" in kinds and window >= fft.SHORTEST:
        frame, hop = _framing(window, stride)
        corners = spectra.low_corners(frame, _MOST_BANDS)
        signals.append(Spectrum(frame=frame, hop=hop, corners=corners, **sampled))
    if not signals:
        raise InputError(f"a spectrum needs a --window of at least {fft.SHORTEST} readings")
    return signals


def _without_glitches(recordings: list[Recording], low: Floats, high: Floats) -> Box:
    """One outlier must not make the steps too coarse for all the other readings."""
    values = np.concatenate([each.values[:: 1 + each.length // 10_000] for each in recordings])
    least, most = np.quantile(values, (0.001, 0.999), axis=0)
    reach = np.where(most > least, _OUTLIER_RANGES * (most - least), np.inf)
    return np.maximum(low, least - reach), np.minimum(high, most + reach)


def _window(recordings: list[Recording], rate: float | None) -> tuple[int, bool]:
    """Its length, and whether that is a whole capture's."""
    lengths = [each.length for each in recordings]
    wanted = _power_of_two(_WINDOW_SECONDS * rate) if rate else _DEFAULT_WINDOW
    wanted = min(max(wanted, fft.SHORTEST), _LONGEST_WINDOW)
    clips = [each.length for each in recordings if each.is_clip]
    if 2 * len(clips) > len(lengths) > 4 and statistics.median_low(clips) <= 2 * wanted:
        return statistics.median_low(clips), True
    # A logger that keeps losing readings is no reason for shorter windows.
    spans = np.bincount(np.cumsum([not each.follows_stall for each in recordings]), lengths)
    most = max(2, min(int(np.quantile(spans[spans > 0], 0.25)), sum(lengths) // _FEWEST_WINDOWS))
    window = min(wanted, 1 << most.bit_length() - 1)
    if 2 * sum(length for length in lengths if length >= window) < sum(lengths):
        raise InputError(
            f"its clock shows lost readings about every {statistics.median_low(lengths):,} rows, "
            f"too often for windows of {window:,}: give a shorter --window or, to let windows span "
            "the gaps, name the clock with --ignore-column and give --sample-rate"
        )
    return window, False


def _framing(window: int, stride: int) -> tuple[int, int]:
    """A frame and a hop that leave few readings out: about half a window, overlapping by half."""

    def cost(choice: tuple[int, int]) -> float:
        frame, hop = choice
        frames = (window - frame) // hop + 1
        unseen = 1 - (frame + (frames - 1) * min(hop, frame)) / window
        return 8 * unseen + abs(math.log(2 * frame / window)) + abs(math.log(2 * hop / frame))

    sizes = (1 << bits for bits in range(window.bit_length()))
    frames = [size for size in sizes if fft.SHORTEST <= size <= fft.LONGEST]
    return min(((frame, hop) for frame in frames for hop in _divisors(stride)), key=cost)


def reading_decimals(written: int, low: Floats, high: Floats) -> int:
    """The data's own decimals, where 32 bits allow them and they are not a float's noise."""
    reach, spreads = max(-low.min(), high.max(), 1e-20), (high - low)[high > low]
    finest = math.floor(math.log10(spreads.min())) if len(spreads) else 0
    wanted = min(written, max(6, _DIGITS - finest))
    decimals = min(wanted, math.floor(math.log10(READING.max / (_HEADROOM * reach))))
    if decimals < min(wanted, 2 - finest):
        raise InputError(
            f"one column reaches {reach:g} and another varies by only {spreads.min():g}, which "
            "32 bits cannot count in one unit: scale one, or leave it out with --ignore-column"
        )
    return decimals


def _power_of_two(near: float) -> int:
    return 1 << max(0, round(math.log2(near)))


def _divisors(number: int) -> list[int]:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return small + [number // n for n in reversed(small)]


def _divisor(number: int, near: int) -> int:
    return min(_divisors(number), key=lambda divisor: abs(math.log(divisor / near)))
