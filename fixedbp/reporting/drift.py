"""For a model with state: whether its error against float grows from call to call."""

from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from fixedbp.models.comparison import Comparison
from fixedbp.models.loss import rms
from fixedbp.models.samples import calls_since_reset
from fixedbp.reporting.charts import FIXED, Chart, drawing, scale_for

_MOST_SPANS = 40


def over_time(comparison: Comparison) -> dict[str, Any]:
    """The error in spans of calls since a reset. Later spans are longer."""
    samples = comparison.samples
    if not comparison.model.network.states:
        return {}
    calls = calls_since_reset(len(samples), samples.resets) + 1
    errors = comparison.fixed_outputs - comparison.float_outputs
    ends = np.unique(np.geomspace(1, calls.max(), _MOST_SPANS).round().astype(int))
    spans, spread = np.searchsorted(ends, calls), rms(comparison.spreads)
    each = (rms(errors[spans == n]) for n in range(len(ends)))
    points = [
        {"calls": int(end), "rmse_against_float": error, "share_of_spread": error / spread}
        for end, error in zip(ends, each, strict=True)
    ]
    return {"sequences": int(np.sum(calls == 1)), "error_over_time": points}


def charts(figures: dict[str, Any]) -> list[Chart]:
    if len(points := figures.get("error_over_time", ())) < 2:
        return []
    chart, calls = Chart("Error against float over time"), [point["calls"] for point in points]
    with drawing(chart, "calls since a reset", "RMS error over the outputs' spread") as axes:
        axes.plot(calls, [point["share_of_spread"] for point in points], ".-", color=FIXED)
        axes.set_xscale(scale_for(calls[0], calls[-1]))
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return [chart]
