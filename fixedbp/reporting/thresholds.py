"""What another threshold would do: for two classes, and for anomalies."""

from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from fixedbp.models.comparison import Comparison
from fixedbp.models.evaluation import last_accumulators
from fixedbp.models.model import anomaly_threshold
from fixedbp.numeric.arithmetic import Mask
from fixedbp.preprocessing import with_positive_class
from fixedbp.reporting.charts import FIXED, FLOAT, MARK, Chart, as_text, drawing, scale_for

_POINTS = 60


def by_threshold(comparison: Comparison) -> dict[str, Any]:
    """The fixed model's figures. A share is None where there is nothing to take it of."""
    model, samples = comparison.model, comparison.samples
    head = model.source.head
    if head.anomaly:
        scores, what, chosen = model.scores(samples.x), "score", anomaly_threshold(model)
        is_true = np.zeros(len(samples), bool) if samples.anomalous is None else samples.anomalous
    elif head.positive_class and samples.y is not None:
        head = with_positive_class(model.source, model.source.calibration).head
        is_true = samples.y == (head.positive != 0)
        activation = model.source.network.last.activation
        if head.kind == "classes":
            values = model.deciding(last_accumulators(model, samples))
            scores = model.decision.probabilities(values)[:, 1]
            what, chosen = "probability", head.threshold or 0.5
        else:
            scores, what, chosen = comparison.fixed_outputs[:, 0], "score", head.cut(activation)
        # In the terms of --decision-threshold.
        scores = head.for_positive(scores, activation)
        chosen = head.for_positive(chosen, activation)
        what = f"{what} of {head.positive_class}"
    else:
        return {}
    ranked = np.quantile(scores, np.linspace(0, 1, _POINTS), method="lower")
    spaced = np.linspace(scores.min(), scores.max(), 0 if head.anomaly else _POINTS // 2)
    points = [
        {
            "threshold": threshold,
            "precision": _share(is_true[scores > threshold]) if is_true.any() else None,
            "recall": _share(scores[is_true] > threshold),
            "false_alarms": _share(scores[~is_true] > threshold),
        }
        for threshold in np.unique([*ranked, *spaced, chosen]).tolist()
    ]
    found = {"of": what, "positive": head.positive_class, "chosen": chosen, "points": points}
    return {"thresholds": found}


def _share(flags: Mask) -> float | None:
    return float(flags.mean()) if len(flags) else None


def charts(figures: dict[str, Any]) -> list[Chart]:
    if not (found := figures.get("thresholds")):
        return []
    chart, points = Chart("Against the threshold"), found["points"]
    thresholds = [point["threshold"] for point in points]
    with drawing(chart, f"threshold on the {as_text(found['of'])}", "") as axes:
        for key, colour in (("precision", FIXED), ("recall", MARK), ("false_alarms", FLOAT)):
            if not np.isnan(shares := np.array([point[key] for point in points], float)).all():
                axes.plot(thresholds, shares, color=colour, label=key.replace("_", " "))
        axes.axvline(found["chosen"], color="black", linewidth=0.8, linestyle="--", label="chosen")
        if found["of"] == "score":
            axes.set_xscale(scale_for(*axes.dataLim.intervalx))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    return [chart]
