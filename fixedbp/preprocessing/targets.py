"""A part of a data set as a model's inputs, with its labels as that model's targets."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedbp.datasets import Part, labels
from fixedbp.errors import InputError
from fixedbp.models.model import Model
from fixedbp.models.samples import UNKNOWN_CLASS, Samples
from fixedbp.preprocessing.activity import around_events
from fixedbp.preprocessing.inputs import preprocess
from fixedbp.preprocessing.sequences import resets_of
from fixedbp.preprocessing.windows import latest, usable


def samples(model: Model, part: Part, notes: list[str], *, keep_all: bool = False) -> Samples:
    """What the user should know about them is added to `notes`.

    A picture with no character is left out or, to `keep_all`, is a blank that counts as misread.
    """
    prepared = preprocess(model, _where_labels_hold(model, part))
    x, used = prepared.usable([] if keep_all else notes)
    y, names = prepared.part.y, prepared.part.file_names
    if keep_all:
        notes += prepared.notes
    if keep_all and prepared.faults:
        blanks = labels.listing(np.array(prepared.part.names)[~used], 5)
        notes.append(
            f"{len(prepared.faults)} pictures show no character, so count as misread: {blanks}."
        )
        x = np.zeros((len(used), x.shape[1]), x.dtype)
        x[used] = prepared.x
    rows = slice(None) if keep_all else used
    resets = resets_of(model, prepared.part)
    found = Samples(
        x,
        names=None if names is None else names[rows],
        resets=None if resets is None else resets[rows],
    )
    if y is None:
        return found
    if model.head.anomaly:
        # An autoencoder's data may have its inputs again as targets.
        return replace(found, anomalous=labels.anomalous(y[rows]) if y.size == len(y) else None)
    y = _targets(model, y[rows], notes)
    if part.is_recordings and model.front.signal and not model.classes:
        if not (is_known := ~np.isnan(y).any(axis=1)).any():
            raise InputError("no recording is as long as a window and the --horizon together")
        return replace(found, y=y, latest=latest(model.front.signal, part)).take(is_known)
    return replace(found, y=np.where(used[rows], y, UNKNOWN_CLASS) if y.ndim == 1 else y)


def _where_labels_hold(model: Model, part: Part) -> Part:
    """A label that is of the events in a recording says nothing of its pauses."""
    signal, rule, classes = model.front.signal, model.head.events, model.classes
    if not (part.is_recordings and part.y is not None and classes and rule and rule.has_pauses):
        return part
    assert signal
    part = usable(signal, part, [])
    assert part.y is not None
    is_background = np.isin(labels.indices(part.y, classes, are_guessed=False), rule.background)
    if is_background.all():
        return part
    events = part.take(~is_background)
    rows, pieces = zip(*around_events(events, signal.window), strict=True)
    y = np.append(part.y[~is_background][list(rows)], part.y[is_background])
    return Part(np.append(pieces, part.x[is_background]), y)


def check_classes(model: Model, training: Samples) -> None:
    if model.classes and np.any(training.y == UNKNOWN_CLASS):
        raise InputError(
            f"it has a class that is not the model's ({labels.listing(model.classes)})"
        )


def are_discrete(y: NDArray[Any]) -> bool:
    """Whether labels could be classes: words, flags, or a whole number for each sample."""
    return y.dtype.kind == "U" or labels.are_flags(y) or (y.size == len(y) and not (y % 1).any())


def _targets(model: Model, y: NDArray[Any], notes: list[str]) -> NDArray[Any]:
    if model.classes is None:
        return labels.targets(y, model.outputs)
    if model.head.kind == "scores":
        return labels.flags(y, model.classes)
    indices = labels.indices(y, model.classes, are_guessed=not model.head.is_named)
    if (unknown := indices == UNKNOWN_CLASS).any():
        names = labels.listing(labels.in_order(labels.names(y)[unknown]))
        notes.append(
            f"{unknown.sum()} samples are of a class that the model does not have ({names}); "
            "they count as misread."
        )
    return indices
