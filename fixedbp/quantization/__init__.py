"""From a float model to a fixed-point one."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from fixedbp import feeding
from fixedbp.datasets import Data, ReadOptions
from fixedbp.errors import InputError
from fixedbp.evaluation import Comparison
from fixedbp.files import PathLike
from fixedbp.loading import load
from fixedbp.model import Box, Model, QuantizedModel, Task, float_model
from fixedbp.network import FixedNetwork
from fixedbp.qformat import MAX_BITS, QFormat
from fixedbp.quantization.bound import error_bound
from fixedbp.quantization.builder import Widths
from fixedbp.quantization.calibration import ASSUMED_REACH, Calibration
from fixedbp.quantization.diagnosis import AccuracyLostError, diagnose
from fixedbp.quantization.search import Search
from fixedbp.quantization.stated import quantize_to

__all__ = ["AccuracyLostError", "quantize"]


def quantize(
    model: Model | QuantizedModel | PathLike | Any,
    *,
    q: str | None = None,
    bits: int | None = None,
    max_bytes: int | None = None,
    max_error: float | None = None,
    data: Data | None = None,
    input_range: tuple[ArrayLike, ArrayLike] | None = None,
    task: Task | None = None,
    pixel_scale: float | None = None,
    read_options: ReadOptions | None = None,
) -> QuantizedModel:
    """Quantize a model, a model file or a fitted scikit-learn model.

    Give at most one of `q`, `bits`, `max_bytes` and `max_error`. Raises CheckError if a limit
    cannot be met, and its subclass AccuracyLostError if the result is much worse than float.
    """
    stated = None if q is None else QFormat.parse(q)
    options = _options(stated, bits, max_bytes, max_error)
    source = feeding.with_task(float_model(load(model)), task)
    source = feeding.with_pixel_scale(source, pixel_scale)
    if data is not None:
        source = feeding.with_data(source, feeding.read_for(source, data, read_options))
    calibration = Calibration.of(source, _box(input_range, source.inputs), stated)
    if input_range is not None and not np.ptp(calibration.box, axis=1).any():
        options += f" --input-range {calibration.box[0][0]:g} {calibration.box[1][0]:g}"

    def bound(network: FixedNetwork) -> float:
        return error_bound(source, network, calibration.box)

    range_assumed = calibration.assumed and not stated
    # One thread: the number of threads could change the last bits, and so a rounding.
    with threadpool_limits(1):
        if stated:
            network = quantize_to(source.network, stated, calibration.binary)
        else:
            if max_error and calibration.assumed:
                raise InputError(
                    "--max-error needs the inputs' range: give --data or --input-range"
                )
            source, builder = calibration.builder(source, prove=max_error is not None)
            layers = len(source.network.layers)
            if max_bytes:
                network = Search(builder).within_bytes(max_bytes)
            elif max_error:
                network = Search(builder).within_error(max_error, bound)
            elif bits or range_assumed:
                # An assumed range is wide, and 8 bits of it would leave real inputs nothing.
                network = builder.build(
                    Widths.uniform(layers, bits or 16, 16 if range_assumed else None)
                )
            else:
                network = Search(builder).faithful()
        proven = bound(network)

    if range_assumed:
        note = (
            f"With no data, the network's inputs were assumed to lie within ±{ASSUMED_REACH:g} and "
            "values were given 16 bits. --data or --input-range gives a smaller, faster model."
        )
        source = replace(source, notes=(*source.notes, note))
    result = QuantizedModel(
        source, network, options.strip(), calibration.box, proven, max_bytes, range_assumed
    )
    comparison = Comparison.on_own_data(result)
    if comparison and not max_error and (problem := diagnose(comparison)):
        raise AccuracyLostError(problem, result)
    return result


def _options(
    q: QFormat | None, bits: int | None, max_bytes: int | None, max_error: float | None
) -> str:
    given = {
        "--q": q and str(q)[1:],
        "--bits": bits,
        "--max-bytes": max_bytes,
        "--max-error": max_error,
    }
    options = [f"{name} {value}" for name, value in given.items() if value is not None]
    if len(options) > 1:
        raise InputError(f"choose one of {' and '.join(options)}")
    if bits is not None and not 2 <= bits <= MAX_BITS:
        raise InputError(f"--bits must be from 2 to {MAX_BITS}, not {bits}")
    if any(limit is not None and not 0 < limit < math.inf for limit in (max_bytes, max_error)):
        raise InputError(f"{options[0]}: the limit must be above zero")
    return "".join(options)


def _box(input_range: tuple[ArrayLike, ArrayLike] | None, inputs: int) -> Box | None:
    if input_range is None:
        return None
    low, high = (np.ravel(end).astype(np.float64) for end in input_range)
    if {len(low), len(high)} - {1, inputs}:
        raise InputError(f"--input-range takes one range, or one for each of the {inputs} inputs")
    if not (np.isfinite(high - low) & (low <= high)).all():
        raise InputError("--input-range takes two finite numbers, the lower first")
    return low + np.zeros(inputs), high + np.zeros(inputs)
