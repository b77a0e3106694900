"""What a model's outputs mean, as the user says: the task, the classes and the threshold."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fixedbp.datasets import labels
from fixedbp.errors import InputError
from fixedbp.models.anomaly import Anomaly
from fixedbp.models.head import Head, Task, check_task
from fixedbp.models.model import Model
from fixedbp.models.objects import Detector
from fixedbp.models.outputs import has_plain_output, outputs_of
from fixedbp.models.samples import UNKNOWN_CLASS, Samples
from fixedbp.numeric.activations import NONE, Activation

_RARER = 0.9
"""Classes whose counts are closer than this ratio are as common as each other."""


def with_head(model: Model, task: Task | None, classes: Sequence[str] | None = None) -> Model:
    """Applies what the user says that the outputs mean."""
    head = model.head
    check_task(task)
    if not has_plain_output(model) and (counts := _class_counts(model)):
        return _with_output_classes(model, counts, task, classes)
    if task == "anomaly" and (model.network.states or model.front.ports):
        raise InputError("--task anomaly is for a model with one input, and no state")
    if task == "multilabel" and head.softmax:
        raise InputError("--task multilabel needs independent outputs, but these end in a softmax")
    if task == "anomaly" and not head.anomaly:
        if model.inputs != model.outputs or head.softmax:
            raise InputError(
                "--task anomaly needs an autoencoder, which gives back its inputs, but this model "
                f"has {model.inputs:,} inputs and {model.outputs:,} outputs"
                + ", in a softmax"
                * head.softmax
            )
        # Each miss counts as the network sees it.
        anomaly = Anomaly(np.abs(model.front.scaling.unit))
        model = _with_head_and_labels(model, head := replace(head.for_task(task), anomaly=anomaly))
    if classes is None:
        return _with_head_and_labels(model, head.for_task(task)) if task else model
    # Several sigmoids can be classes or independent labels, and their names do not say which.
    task = task or head.task or (None if model.decision.independent else "classification")
    names = _checked(classes, head.for_task(task or "multilabel"))
    named = head.for_task(task, names) if task else replace(head, classes=names, is_named=True)
    return _with_head_and_labels(model, named)


def _class_counts(model: Model) -> list[int]:
    return sorted({len(each.classes) for each in outputs_of(model) if each.classes})


def _with_output_classes(
    model: Model, counts: list[int], task: Task | None, classes: Sequence[str] | None
) -> Model:
    """For a model whose own last layers give classes: a softmax for each cell, or an arg-max."""
    if task not in (None, "regression"):
        raise InputError("the model's last layers show what its outputs mean: leave out --task")
    if classes is None:
        return model
    names, is_detector = tuple(map(str, classes)), Detector.of(model) is not None
    if is_detector and len(names) + 1 in counts and "background" not in names:
        names = "background", *names
    if len(names) not in counts:
        raise InputError(
            f"--classes needs {' or '.join(map(str, counts))} names for this model, "
            + "of which the first, the background, may be left out, " * is_detector
            + f"not {len(names)} ({labels.listing(names)})"
        )
    return model.with_head(output_classes=_distinct(names))


def _checked(classes: Sequence[str], head: Head) -> tuple[str, ...]:
    names = tuple(map(str, classes))
    if head.classes is None:
        raise InputError("a regression has no classes: drop --classes, or give another --task")
    if len(names) != len(head.classes):
        if any(len(names) in port.shape and port.size > len(names) for port in head.ports):
            raise InputError(
                "--classes names the classes of a softmax or an arg-max, but this model gives a "
                "map of plain values: export it with one of those at its end, or drop --classes"
            )
        outputs = f"{head.outputs} outputs" if head.outputs > 1 else "one output"
        raise InputError(
            f"--classes needs {len(head.classes)} names for this model's {outputs}, "
            f"not {len(names)} ({labels.listing(names)})"
        )
    return _distinct(names)


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if not all(name.strip() for name in names):
        raise InputError("--classes has an empty name")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"--classes has {repeated[0]!r} more than once")
    return names


def _with_head_and_labels(model: Model, head: Head) -> Model:
    """Sets the head. Kept labels follow their names, and go if they are of another task."""
    old, new = model.classes or (), head.classes or ()

    def relabelled(kept: Samples | None) -> Samples | None:
        if not kept or kept.y is None:
            return kept
        if head.task != model.head.task:
            return replace(kept, y=None, anomalous=None)
        if old == new or set(old) != set(new):
            return kept
        if head.kind == "scores":
            return replace(kept, y=kept.y[:, list(map(old.index, new))])
        return replace(kept, y=np.array([*map(new.index, old), UNKNOWN_CLASS])[kept.y])

    calibration, test = relabelled(model.calibration), relabelled(model.test)
    if (head.task, head.classes) != (model.head.task, model.classes):
        head = replace(head, positive=None)
    return replace(model, head=head).with_data(calibration=calibration, test=test)


def with_positive_class(model: Model, training: Samples | None) -> Model:
    """Of two classes, the one to detect is not the background, or else is the rarer in training.
    Once chosen, it stays."""
    head, y = model.head, training.y if training else None
    is_binary = head.task == "classification" and len(head.classes or ()) == 2
    if not is_binary or head.positive is not None or y is None:
        return model
    assert head.classes
    first, second = (int(np.sum(y == index)) for index in (0, 1))
    name = head.classes[1]
    if head.events and len(head.events.background) == 1:
        is_first = head.events.background == (1,)
    elif min(first, second) >= _RARER * max(first, second):
        is_first = labels.is_normal(name) or labels.is_background(name)
    else:
        is_first = 0 < first < second
    # A threshold that is set already, or is on a fitted value, keeps its meaning.
    activation = model.network.last.activation
    is_symmetric = head.outputs == 2 or activation.is_squashing or activation == NONE
    may_turn = is_symmetric and not head.even and head.threshold is None
    return model.with_head(positive=0 if is_first and may_turn else 1)


def with_threshold(model: Model, threshold: float | None) -> Model:
    """For two classes, `threshold` is the positive class's."""
    if threshold is None:
        return model
    if Detector.of(model):
        if not 0 < threshold < 1:
            raise InputError("--decision-threshold is a cell's probability, between 0 and 1")
        return model.with_head(object_threshold=float(threshold))
    if model.head.kind == "unknown" and model.outputs == 1:
        model = with_head(model, "classification")
    model = with_positive_class(model, model.calibration)
    head, activation = model.head, model.network.last.activation
    if head.anomaly:
        if not 0 < threshold < math.inf:
            raise InputError("--decision-threshold must be above 0, as a score is a mean square")
        anomaly = replace(head.anomaly, false_alarms=None)
        return model.with_head(anomaly=anomaly, threshold=float(threshold))
    _check_threshold(head, activation, threshold)
    if head.kind != "classes" and activation == NONE and not head.even and 0 < threshold < 1:
        model = model.noting(
            "The threshold is compared with the output itself. If that is a logit, a probability "
            f"of {threshold:g} is --decision-threshold {math.log(threshold / (1 - threshold)):.4g}."
        )
    return model.with_head(threshold=float(head.for_positive(threshold, activation)))


def _check_threshold(head: Head, activation: Activation, threshold: float) -> None:
    if head.kind == "unknown":
        raise InputError(
            "--decision-threshold needs to know what the outputs mean: give --task multilabel "
            "for independent labels, or --task classification for two classes"
        )
    if head.kind == "values" or (head.kind == "classes" and head.outputs > 2):
        what = f"{head.outputs} classes, of which the largest wins"
        raise InputError(
            "--decision-threshold is for two classes or for --task multilabel, "
            f"but this model gives {what if head.classes else 'plain values'}"
        )
    lows, highs = head.limits(activation)
    low, high = (0, 1) if head.kind == "classes" else (lows.max(), highs.min())
    is_reached = head.kind != "classes" and not activation.is_squashing and threshold == low
    if not math.isfinite(threshold) or not (low < threshold < high or is_reached):
        what = "a probability" if head.kind == "classes" else "the output"
        raise InputError(
            f"--decision-threshold {threshold:g} would give every sample the same answer: "
            f"{what} lies between {low:g} and {high:g}"
        )
