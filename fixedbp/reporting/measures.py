"""The report's measurements, as plain data."""

from typing import Any

import numpy as np

from fixedbp.models.comparison import Comparison
from fixedbp.models.loss import rms
from fixedbp.models.samples import UNKNOWN_CLASS
from fixedbp.quantization.alternatives import alternatives

_MOST_CONFUSED_CLASSES = 100
_WEAK_RECALL = 0.6
_FEWEST_TO_BE_WEAK = 5


def by_class(comparison: Comparison) -> dict[str, Any]:
    """A class's accuracy is its recall: the share of its samples that were found."""
    classes, y = comparison.model.source.classes, comparison.samples.y
    if not classes or y is None:
        return {}
    predicted = {"float": comparison.float_answers, "fixed": comparison.fixed_answers}
    truth = comparison.model.source.head.flags(y)
    rows = [
        {"label": name, "samples": size}
        for name, size in zip(classes, truth.sum(axis=0).tolist(), strict=True)
    ]
    for kind, answers in predicted.items():
        found = comparison.model.source.head.flags(answers)
        counts = (found & truth).sum(axis=0).tolist(), (found & ~truth).sum(axis=0).tolist()
        for row, hits, others in zip(rows, *counts, strict=True):
            row |= {
                f"{kind}_accuracy": hits / max(row["samples"], 1),
                f"{kind}_false_alarms": others,
            }
    result: dict[str, Any] = {"per_class": [row for row in rows if row["samples"]]}
    if y.ndim == 1 and (size := len(classes)) <= _MOST_CONFUSED_CLASSES:
        result["confusion"] = {
            kind: np.bincount((y * size + answers)[y != UNKNOWN_CLASS], minlength=size * size)
            .reshape(size, size)
            .tolist()
            for kind, answers in predicted.items()
        }
    return result


def by_output(comparison: Comparison) -> dict[str, Any]:
    head, names = comparison.model.source.head, comparison.output_names
    if not head.keeps_values or (head.anomaly and comparison.model.source.front.signal):
        return {}
    if comparison.by_tensor:
        return {
            "per_output": [{"name": t.output.port.name} | t.figures() for t in comparison.by_tensor]
        }
    y = None if head.classes else comparison.samples.y
    rows = []
    for index, (fixed, real) in enumerate(
        zip(comparison.fixed_outputs.T, comparison.float_outputs.T, strict=True)
    ):
        row = {
            "name": names[index] if names else str(index + 1),
            "rmse_against_float": rms(fixed - real),
            "largest_error": float(np.abs(fixed - real).max()),
            "share_of_spread": rms(fixed - real) / float(comparison.spreads[index]),
        }
        if y is not None:
            row |= {"float_rmse": rms(real - y[:, index]), "fixed_rmse": rms(fixed - y[:, index])}
        rows.append(row)
    return {"per_output": rows}


def sweep(comparison: Comparison) -> list[dict[str, Any]]:
    """Each alternative is made from calibration inputs, and only then measured here."""
    return [
        {"weight_bits": list(bits), "constant_bytes": other.constant_bytes}
        | comparison.with_other(other).figures()
        for bits, other in alternatives(comparison.model)
    ]


def verdict(figures: dict[str, Any], problem: str | None) -> str:
    if problem:
        return problem
    if "samples" not in figures:
        return "Not measured: this model has no data with it. Give some with --data."
    closeness = figures.get("events_in_words"), _closeness(figures), _closeness_to_original(figures)
    return " ".join(filter(None, [*closeness, figures["doubt"] or _weakest(figures)]))


def _closeness_to_original(figures: dict[str, Any]) -> str | None:
    if "rmse_against_original" not in figures:
        return None
    if "agreement_with_original" not in figures or figures["task"] == "unknown":
        return f"Its RMS error against the int8 original is {figures['rmse_against_original']:.3g}."
    same = f"{figures['agreement_with_original']:.1%} of its answers are the int8 original's"
    if "original_accuracy" in figures:
        return f"{same}, which scores {figures['original_accuracy']:.1%}."
    return f"{same}."


def _closeness(figures: dict[str, Any]) -> str:
    samples = f"{figures['samples']:,} {figures['samples_are']} samples"
    samples += f" ({figures['split']})" * (figures["samples_are"] == "test")
    within = (
        f"On {samples}, fixed point is within {figures['largest_error']:.3g} of float, "
        f"with an RMS error of {figures['rmse_against_float']:.3g}"
    )
    if figures["task"] == "anomaly":
        kinds = {"anomalies_found": "the anomalies", "false_alarms": "the normal ones"}
        shares = (
            f"{figures[f'fixed_{key}']:.1%} of {words} (float {figures[f'float_{key}']:.1%})"
            for key, words in kinds.items()
            if f"fixed_{key}" in figures
        )
        return f"On {samples}, fixed point raises an alarm for {' and for '.join(shares)}."
    if "fixed_rmse" in figures:
        baseline = figures.get("no_change_rmse")
        unchanged = "" if baseline is None else f', against {baseline:.3g} for "no change"'
        return (
            f"{within}. It misses the true values by up to {figures['fixed_largest_miss']:.3g}, "
            f"with an RMSE of {figures['fixed_rmse']:.3g}{unchanged}."
        )
    if errors := [
        t["share_of_spread"] for t in figures["output_tensors"] if "share_of_spread" in t
    ]:
        which = "the worst output's" if figures["output_tensors"][1:] else "its"
        return f"{within}, and {max(errors):.1%} of {which} spread."
    if "agreement" in (tensor := figures["output_tensors"][0]):
        return f"On {samples}, {tensor['agreement']:.1%} of fixed point's classes are float's."
    if "agreement" not in figures:
        return f"{within}."
    if figures["task"] == "unknown":
        return f"{within}; taken as classes, {figures['agreement']:.1%} are the same."
    same = f"gives float's class for {figures['agreement']:.1%} of {samples}"
    if figures["task"] == "multilabel":
        same = f"gives {figures['agreement']:.1%} of the labels of {samples} as float does"
    if "fixed_accuracy" not in figures:
        return f"Fixed point {same}."
    return (
        f"Fixed point scores {figures['fixed_accuracy']:.1%} against float's "
        f"{figures['float_accuracy']:.1%}, and {same}."
    )


def _weakest(figures: dict[str, Any]) -> str | None:
    """A good accuracy can hide a rare class that is seldom found."""
    rows = [row for row in figures.get("per_class", ()) if row["samples"] >= _FEWEST_TO_BE_WEAK]
    row = min(rows, key=lambda row: row["fixed_accuracy"], default=None)
    if not row or row["fixed_accuracy"] >= _WEAK_RECALL * figures["fixed_accuracy"]:
        return None
    return (
        f"But it finds only {row['fixed_accuracy']:.0%} of the {row['samples']:,} samples of "
        f"{row['label']}, and float {row['float_accuracy']:.0%}."
    )
