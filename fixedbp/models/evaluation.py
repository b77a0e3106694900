"""A model's answers and how good they are, and its proven bound in words."""

import math
from dataclasses import replace
from decimal import ROUND_UP, Context
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedbp.graph import Network
from fixedbp.models.loss import rms
from fixedbp.models.model import Model, QuantizedModel, anomaly_threshold, float_model
from fixedbp.models.samples import Samples
from fixedbp.numeric.arithmetic import Floats

_QUICK_VALUES = 10_000_000
_QUICK_WORK = 2_000_000_000
_MOST_CALLS = 2000
_MOST_MISSES_LEFT = 0.8


def affordable(network: Network) -> int:
    """How many samples a quick check can put through a network."""
    return max(4, min(_QUICK_VALUES // network.values, _QUICK_WORK // network.work))


def answers(model: Model | QuantizedModel, accumulators: NDArray[Any]) -> NDArray[Any]:
    """Each sample's class, from the last accumulators; or which independent labels are set."""
    if not float_model(model).classes:
        return np.zeros(len(accumulators), np.int64)
    decision, values = model.decision, model.deciding(accumulators)
    is_multilabel = float_model(model).head.kind == "scores"
    return decision.labels(values) if is_multilabel else decision.classes(values)


def last_accumulators(model: Model | QuantizedModel, samples: Samples) -> NDArray[Any]:
    """Batch by batch, so that not even the scaled inputs take much memory."""
    if model.network.states:
        return model.last_accumulators(samples.x, samples.resets)
    return np.concatenate([model.last_accumulators(x) for x in model.network.batches(samples.x)])


def answers_to(model: Model | QuantizedModel, x: Floats) -> NDArray[Any]:
    """`answers`, for inputs in the user's units. With state, each is a first call."""
    return answers(model, model.last_accumulators(x, np.ones(len(x), bool)))


def score(model: Model | QuantizedModel, samples: Samples) -> float:
    """The share of the classes or labels that are right, or a regression's RMSE."""
    assert samples.y is not None
    if float_model(model).classes:
        return float(np.mean(answers(model, last_accumulators(model, samples)) == samples.y))
    return rms(model.run(samples.x, samples.resets) - samples.y)


def needless_state(model: Model | QuantizedModel, *sets: Samples | None) -> str | None:
    """The finding in words, if labels show that the model does better without its state."""
    labelled = [each.at_most(_MOST_CALLS) for each in sets if each and each.y is not None]
    if all(each.resets is None or each.resets.all() for each in labelled):
        return None
    samples = reduce(Samples.joined, labelled)
    kept, reset = (
        score(model, each)
        for each in (samples, replace(samples, resets=np.ones(len(samples), bool)))
    )
    if float_model(model).classes:
        is_better, scores = 1 - reset < _MOST_MISSES_LEFT * (1 - kept), f"{kept:.1%} right"
        scores += f" with its state kept from call to call, but {reset:.1%}"
    else:
        is_better, scores = reset < _MOST_MISSES_LEFT * kept, f"an RMSE of {kept:.3g}"
        scores += f" with its state kept from call to call, but {reset:.3g}"
    if not is_better:
        return None
    return (
        f"On {len(samples):,} labelled samples the model gets {scores} with a reset before each, "
        "so it seems to have been trained without that state. Give --reset-every 1, and in C call "
        "model_reset before each model_step."
    )


def alarms(model: Model | QuantizedModel, samples: Samples) -> dict[str, float]:
    """The shares of the normal samples, and of the anomalies, that pass the threshold."""
    is_raised = model.scores(samples.x) > anomaly_threshold(model)
    is_odd = np.zeros(len(samples), bool) if samples.anomalous is None else samples.anomalous
    kinds = {"false_alarms": ~is_odd, "anomalies_found": is_odd}
    return {name: float(is_raised[rows].mean()) for name, rows in kinds.items() if rows.any()}


def bound_statement(model: QuantizedModel) -> str:
    """The proven bound in words, and whether it is tight enough to be of use."""
    if model.prequantized:
        return model.prequantized.promise
    if not math.isfinite(model.error_bound):
        layer = model.network.nonlinear_layer
        cause = (
            f"has a layer that is not piecewise linear ({layer.summary})" if layer else "is deep"
        )
        cause = "has state" if model.network.updates else cause
        return f"No bound on the error is proven, as the network {cause}: rely on the measured one."
    low, high = model.input_box
    box = "within the recorded range of each feature"
    if model.network.takes_bits:
        box = "of 0 or 1"
    elif not np.ptp(low) and not np.ptp(high):
        box = f"from {low[0]:.6g} to {high[0]:.6g}"
    # Rounded up: a bound must stay a bound when it is printed.
    bound = float(Context(prec=3, rounding=ROUND_UP).create_decimal(model.error_bound))
    statement = f"Proven: for all inputs {box}, no output is further than {bound:g} from float."
    source = model.source
    side = model.network.output_side
    ranges = [model.network.nodes[n - 1].requant.output_range for n in model.network.outputs]
    ends = model.decode(side.for_each_value(ranges))
    if source.calibration:
        ends = source.run(source.calibration.at_most(min(500, affordable(source.network))).x)
    if bound > np.ptp(ends) / 10:
        tighter = ", or use --max-error" * model.network.is_dense
        statement += f" That is too loose to help: rely on the measured error{tighter}."
    return statement
