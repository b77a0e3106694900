"""Training a float model from data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from fixedbp import datasets, feeding
from fixedbp.activations import SIGMOID, Activation
from fixedbp.arith import Floats, Ints
from fixedbp.datasets import Data, Dataset, Part, ReadOptions, labels
from fixedbp.errors import InputError, about
from fixedbp.files import PathLike
from fixedbp.layers import Dense
from fixedbp.loading import load
from fixedbp.model import UNKNOWN_CLASS, Model, QuantizedModel, Samples, Task, float_model
from fixedbp.network import Network, check_sizes
from fixedbp.pictures import Grey, Preparation
from fixedbp.pictures.frame import SIZE, frame
from fixedbp.pictures.preparation import character
from fixedbp.scaling import Scaling
from fixedbp.training.augment import ZOOM, Distorter
from fixedbp.training.recipes import RECIPES, Course

_DIGITS = tuple("0123456789")


def train(
    data: Data | None = None,
    *,
    test: Data | None = None,
    recipe: str = "default",
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    pixels: Literal["binary", "grey"] | None = None,
    task: Task | None = None,
    epochs: int | None = None,
    rate: float | None = None,
    momentum: float = 0.9,
    threshold: float | None = None,
    seed: int = 0,
    init: Model | QuantizedModel | PathLike | None = None,
    read_options: ReadOptions | None = None,
    on_epoch: Callable[[int, int, float], None] | None = None,
) -> Model:
    """Train on `data`, by default the bundled digits, with one hidden layer of 64 sigmoids.

    `on_epoch` gets the epoch, the most epochs, and the loss.
    """
    if recipe not in RECIPES:
        raise InputError(f"the recipe {recipe!r} is not one of {', '.join(RECIPES)}")
    method, rng = RECIPES[recipe], np.random.default_rng(seed)
    options = read_options or ReadOptions(classic_split=recipe == "matlab" and test is None)
    data = datasets.bundled("digits.npz") if data is None else data
    start = float_model(load(init)) if init else None
    if start:
        own = start.network.layers[:-1]
        is_same = hidden is None or list(hidden) == [layer.outputs for layer in own]
        if not is_same or any(activation not in (None, layer.activation.name) for layer in own):
            raise InputError("--hidden and --activation differ from those of the --init model")
    dataset = feeding.read_for(start, data, options) if start else datasets.read(data, options)

    with about(dataset.name):
        if not dataset.train or dataset.train.y is None:
            raise InputError("it has no labelled samples to train on")
        if start:
            model = _continued(feeding.settled(feeding.with_task(start, task), dataset))
        else:
            classes = _classes(dataset.train.y, task, recipe)
            sizes = [
                _inputs(dataset.train),
                *((64,) if hidden is None else hidden),
                _outputs(dataset.train.y, classes, recipe),
            ]
            check_sizes(sizes)
            layers = method.start(
                sizes, Activation(activation or "sigmoid"), classes is not None, rng
            )
            as_given = Scaling.identity(sizes[0]), Scaling.identity(sizes[-1])
            model = Model(Network(tuple(layers)), classes, *as_given)
        if dataset.train.is_pictures and (pixels or not model.preparation):
            kind = model.preparation.kind if model.preparation else None
            kind = kind or ("classic" if recipe == "matlab" else "default")
            model = replace(model, preparation=Preparation(kind, binary=pixels != "grey"))
        if dataset.target_places:
            model = replace(
                model,
                columns=dataset.columns,
                target_columns=dataset.target_columns,
                target_places=dataset.target_places,
            )
        if test is None and not dataset.test:
            strata = labels.names(dataset.train.y) if model.classes else None
            dataset = dataset.with_held_out(strata, seed)

    notes: list[str] = []
    model = _with_test(model, dataset, test, options, notes)
    assert dataset.train
    with about(dataset.name):
        samples, distort = _lessons(model, dataset.train, recipe == "default", rng, notes)
    if not start:
        model = _with_scalings(model, samples)
    x = model.input_scaling.to_network(samples.x)
    has_sigmoids = model.network.layers[0].activation == SIGMOID
    course = Course(
        distort or x.__getitem__,
        _targets(model, samples),
        samples.y if model.classes else None,
        method.epochs(len(samples)) if epochs is None else epochs,
        rate or (method.sigmoid_rate if has_sigmoids else method.rate),
        momentum,
        rng,
    )
    threshold = method.threshold if threshold is None else threshold
    losses = []
    # Threads only slow matrices this small, and their number could change the last bits.
    with threadpool_limits(1), np.errstate(all="ignore"):
        for loss in method.run(list(model.network.layers), course):
            if not math.isfinite(loss):
                raise InputError(f"training diverged: try a --rate below {course.rate:g}")
            losses.append(loss)
            if on_epoch:
                on_epoch(len(losses), course.epochs, loss)
            if loss < threshold:
                break
    if threshold:
        reached = losses and losses[-1] < threshold
        reason = "the loss fell" if reached else "at the epoch limit, before the loss fell"
        notes.append(f"Training stopped {'when ' if reached else ''}{reason} under {threshold:g}.")
    model = feeding.with_calibration(model, samples)
    return replace(model, losses=tuple(losses), notes=tuple(notes))


def _continued(model: Model) -> Model:
    """A copy to train further: recipes change weights in place."""
    layers = [
        Dense(
            np.array(old.weights, float, order="C"),
            old.bias.astype(float),
            old.activation,
            old.gain,
        )
        for old in model.network.layers
    ]
    return replace(model, network=Network(tuple(layers)), guessed=frozenset(), test=None)


def _classes(y: NDArray[Any], task: Task | None, recipe: str) -> tuple[str, ...] | None:
    if task == "regression" or (task is None and not labels.look_like_classes(y)):
        return None
    classes = labels.in_order(np.unique(labels.names(y)))
    if task is None and len(classes) > max(20, len(y) // 2):
        raise InputError(
            f"its {len(y):,} samples have {len(classes):,} different labels "
            f"({labels.listing(classes, 3)}): "
            "write a regression's targets as plain numbers, or insist with --task classification"
        )
    if len(classes) < 2:
        raise InputError(f"every sample is of the class {classes[0]!r}; training needs two")
    return _DIGITS if recipe == "matlab" and set(classes) <= set(_DIGITS) else classes


def _inputs(part: Part) -> int:
    return SIZE * SIZE if part.is_pictures else int(part.x.shape[1])


def _outputs(y: NDArray[Any], classes: tuple[str, ...] | None, recipe: str) -> int:
    if classes is None:
        return int(labels.targets(y).shape[1])
    return 1 if len(classes) == 2 and recipe == "default" else len(classes)


def _with_test(
    model: Model, dataset: Dataset, test: Data | None, options: ReadOptions, notes: list[str]
) -> Model:
    part = dataset.test
    if test is not None:
        dataset = feeding.read_for(model, test, replace(options, classic_split=False))
        part = dataset.for_testing
    if not part:
        return model
    with about(dataset.name):
        return replace(
            model, test=feeding.samples(model, part, notes).at_most(feeding.TEST_SAMPLES)
        )


def _lessons(
    model: Model, part: Part, may_distort: bool, rng: np.random.Generator, notes: list[str]
) -> tuple[Samples, Distorter | None]:
    """The training samples and, for pictures, a source of distorted ones."""
    distort = None
    preparation = model.preparation
    if may_distort and part.is_pictures and preparation and preparation.kind == "default":
        both, inked = feeding.pictures_with_ink(part, _plain_and_zoomed)
        feeding.note_blanks(part, inked, notes)
        plain, zoomed = np.split(both, [SIZE * SIZE], axis=1)
        distort = Distorter(zoomed.reshape(len(both), SIZE * ZOOM, -1), preparation.binary, rng)
        part = Part(preparation.from_levels(plain), part.take(inked).y)
    samples = feeding.samples(model, part, notes)
    if model.classes and samples.y is not None and (samples.y == UNKNOWN_CLASS).any():
        raise InputError(
            f"it has a class that is not the model's ({labels.listing(model.classes)})"
        )
    return samples, distort


def _plain_and_zoomed(grey: Grey) -> Grey:
    ink = character(grey)
    return np.concatenate([frame(ink).ravel(), frame(ink, ZOOM).ravel()])


def _with_scalings(model: Model, samples: Samples) -> Model:
    """Features go in as they are if they already suit a network; otherwise standardised."""
    reach = np.abs(samples.x).max(axis=0)
    is_pixels = samples.x.min() == 0 and reach.max() <= 1 and (samples.x == 0).mean() > 0.25
    spread = samples.x.std(axis=0)[np.ptp(samples.x, axis=0) > 0]
    if not (is_pixels or model.preparation or (reach.max() <= 8 and (spread > 0.1).all())):
        scaling = Scaling.standardising(samples.x)
        if samples.x.min() == 0 and (samples.x == 0).mean() > 0.25 and _share_units(reach):
            # Counts or grey levels: one scale keeps their zeros, which kernels skip.
            scaling = Scaling(
                np.zeros_like(scaling.offset), np.full_like(scaling.unit, reach.max())
            )
        model = replace(model, input_scaling=scaling)
    if model.classes is None:
        assert samples.y is not None
        model = replace(model, output_scaling=Scaling.standardising(samples.y))
    return model


def _share_units(reach: Floats) -> bool:
    return bool(np.mean(reach >= reach.max() / 2) > 0.5 and len(reach) >= 16)


def _targets(model: Model, samples: Samples) -> Floats:
    assert samples.y is not None
    if model.classes is None:
        return model.output_scaling.to_network(samples.y)
    outputs: Ints = np.arange(len(model.classes))[-model.outputs :]
    return np.asarray(samples.y[:, None] == outputs, np.float32)
