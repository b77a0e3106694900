"""Data meets a model: prepare its inputs, and match its labels to the model's classes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedbp import datasets
from fixedbp.arith import Floats
from fixedbp.datasets import Data, Dataset, Part, ReadOptions, labels
from fixedbp.errors import InputError, about
from fixedbp.model import UNKNOWN_CLASS, Box, Model, Samples, Task
from fixedbp.pictures import BlankPictureError, Grey, Preparation

CALIBRATION_SAMPLES = 4000
TEST_SAMPLES = 10_000
_FEWEST_TO_SPLIT = 50


def read_for(model: Model, data: Data, options: ReadOptions | None = None) -> Dataset:
    """Read data with what the model knows about its columns."""
    options = replace(
        options or ReadOptions(),
        inputs=model.inputs,
        model_columns=model.columns,
        model_targets=model.target_columns,
        target_places=model.target_places,
        takes_pictures=model.preparation is not None,
    )
    return datasets.read(data, options)


def pictures_with_ink(
    part: Part, prepare: Callable[[Grey], NDArray[Any]]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The prepared pictures that are not blank, and which those are."""

    def unless_blank(grey: Grey) -> NDArray[Any] | None:
        try:
            return prepare(grey)
        except BlankPictureError:
            return None

    prepared = part.map_pictures(unless_blank)
    inked = np.array([picture is not None for picture in prepared])
    if not inked.any() and part.x.ndim == 3 and len(part) > 1:
        raise InputError(
            "it has three axes, so is taken as pictures, but none has any ink: flatten other data"
        )
    if not inked.any():
        raise BlankPictureError
    return np.array([picture for picture in prepared if picture is not None]), inked


def inputs(model: Model, part: Part) -> tuple[Floats, NDArray[np.bool_]]:
    """The model's inputs in the user's units, and which samples they are: blanks have none."""

    def check_size(size: int, what: str) -> None:
        if size != model.inputs:
            raise InputError(f"it has {size} {what} a sample, but the model takes {model.inputs}")

    def prepare(grey: Grey) -> Floats:
        assert model.preparation
        check_size(len(x := model.preparation(grey)), "pixels")
        return x

    # For a model made elsewhere, a stack of floats is already scaled as that model expects.
    is_scaled = part.x.dtype.kind == "f" and not model.preparation
    if not part.is_pictures or is_scaled:
        x = part.x.reshape(len(part), -1)
        check_size(x.shape[1], "features")
        return x.astype(np.result_type(x.dtype, np.float32), copy=False), np.ones(len(x), bool)
    if part.x.dtype.kind in "iu" and model.preparation and model.preparation.kind == "scaled":
        return inputs(model, Part(part.x.reshape(len(part), -1) * model.preparation.pixel_scale))
    if not model.preparation:
        raise InputError(
            "these are pictures, and the model does not say how to scale them: state it with "
            "--pixel-scale, such as --pixel-scale 1/255"
        )
    return pictures_with_ink(part, prepare)


def samples(model: Model, part: Part, notes: list[str]) -> Samples:
    """Inputs and answers. What the user should know about them is added to `notes`."""
    x, inked = inputs(model, part)
    note_blanks(part, inked, notes)
    if part.y is None:
        return Samples(x)
    if model.classes is None:
        return Samples(x, labels.targets(part.y[inked], model.outputs))
    y = labels.indices(part.y[inked], model.classes, are_guessed="classes" in model.guessed)
    if (unknown := y == UNKNOWN_CLASS).any():
        names = labels.listing(labels.in_order(labels.names(part.y[inked])[unknown]))
        notes.append(
            f"{unknown.sum()} samples are of a class that the model does not have ({names}); "
            "they count as misread."
        )
    return Samples(x, y)


def note_blanks(part: Part, inked: NDArray[np.bool_], notes: list[str]) -> None:
    if not inked.all():
        names = labels.listing(np.array(part.names)[~inked], 5)
        notes.append(f"Left out {(~inked).sum()} pictures with no ink: {names}.")


def with_pixel_scale(model: Model, scale: float | None) -> Model:
    """Say how a model made elsewhere wants its pictures: each grey level times `scale`."""
    if scale is None:
        return model
    if model.preparation and model.preparation.kind != "scaled":
        raise InputError("this model prepares its own pictures, so --pixel-scale does not apply")
    return replace(model, preparation=Preparation("scaled", binary=False, pixel_scale=scale))


def with_task(model: Model, task: Task | None) -> Model:
    if task is None:
        return model
    numbered = tuple(map(str, range(max(2, model.outputs))))
    classes = None if task == "regression" else model.classes or numbered
    return replace(model, classes=classes, guessed=model.guessed - {"task"})


def settled(model: Model, dataset: Dataset) -> Model:
    """Let labels settle what the model's file left open: its task and its class names."""
    ys = [part.y for part in (dataset.train, dataset.test) if part and part.y is not None]
    if not ys or not model.guessed:
        return model
    if "task" in model.guessed:
        model = with_task(model, "classification" if _are_classes(model, ys) else "regression")
    if model.classes is None or "classes" not in model.guessed:
        return model
    found = labels.in_order(name for y in ys for name in np.unique(labels.names(y)))
    notes, numbered = model.notes, model.classes
    if len(found) == len(numbered) and found != numbered:
        # Training tools sort labels, and text sorts by character: "10" comes before "2".
        found = tuple(sorted(found)) if ys[0].dtype.kind == "U" else found
        notes += (f"The model has no class names; took {labels.listing(found)} in this order.",)
        model = replace(model, classes=found)
    elif len(found) < len(numbered):
        notes += ("The model has no class names, so label 0 is taken as its first output.",)
    return replace(model, guessed=frozenset(), notes=notes)


def _are_classes(model: Model, ys: list[NDArray[Any]]) -> bool:
    if all(y.dtype.kind == "U" or labels.is_one_hot(y) for y in ys):
        return True
    if any(y.size != len(y) for y in ys):
        return False
    values = set(np.unique(np.concatenate([y.ravel() for y in ys])).tolist())
    return model.outputs > 1 or values <= {0, 1} or (model.classes is not None and len(values) == 2)


def with_data(model: Model, dataset: Dataset) -> Model:
    """The model with this data's calibration inputs and test samples in place of its own."""
    notes: list[str] = []
    with about(dataset.name):
        model = settled(model, dataset)
        train = dataset.train
        needs_test = not dataset.test and not model.test
        if needs_test and train and train.y is not None and len(train) >= _FEWEST_TO_SPLIT:
            dataset = dataset.with_held_out(labels.names(train.y) if model.classes else None)
        if dataset.test:
            model = replace(model, test=samples(model, dataset.test, notes).at_most(TEST_SAMPLES))
        if dataset.train:
            calibration = samples(model, dataset.train, notes)
            if model.test and not dataset.test:
                calibration = _without(calibration, model.test)
            model = with_calibration(model, calibration)
    return replace(model, notes=(*model.notes, *notes))


def with_calibration(model: Model, calibration: Samples) -> Model:
    box: Box = calibration.x.min(axis=0).astype(float), calibration.x.max(axis=0).astype(float)
    return replace(model, calibration=calibration.at_most(CALIBRATION_SAMPLES), input_box=box)


def _without(calibration: Samples, test: Samples) -> Samples:
    """A file that a model was trained from also holds the samples that it was tested on."""
    held_out = {row.tobytes() for row in test.x.astype(np.float32)}
    fresh = np.array([row.tobytes() not in held_out for row in calibration.x.astype(np.float32)])
    return calibration.take(fresh) if fresh.any() else calibration
