"""Choices that short trials make, on a part of the training data that is held out for them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fixedbp import preprocessing
from fixedbp.datasets import Dataset, Part
from fixedbp.models.evaluation import score
from fixedbp.preprocessing.holdout import with_held_out
from fixedbp.training.augmentation import augmentation_for
from fixedbp.training.design import Start
from fixedbp.training.fitting import Effort
from fixedbp.training.training_set import TrainingSet

_STEPS = 1200
_MOST_SAMPLES = 5000
_WORTH_A_SPECTRUM = 0.01
_WORTH_NO_AUGMENTATION = 0.05
"""Augmentation pays on people and places that the held-out part lacks too, so it is dropped only
where it clearly blurs the classes."""


def chosen(
    starts: Sequence[Start], dataset: Dataset, effort: Effort, seed: int, notes: list[str]
) -> tuple[Start, bool]:
    """The start to train, of those with different front ends, and whether to augment its data."""
    first = starts[0]
    model, signal = first.model, first.model.front.signal
    may_augment = effort.recipe == "default" and bool(
        model.classes and augmentation_for(model.front)
    )
    may_augment &= bool(signal or first.needs_pytorch)
    assert dataset.train
    can_tell = not model.head.anomaly and effort.epochs != 0
    can_tell &= dataset.train.y is not None or not model.classes
    if not can_tell or (len(starts) == 1 and not may_augment):
        # No labels tell how well anomalies are found, but only a spectrum ignores their phase.
        return starts[-1 if model.head.anomaly else 0], False
    # The split comes first: in a random subset, it could not see which windows overlap.
    parts = with_held_out(replace(dataset, test=None), model.front, bool(model.classes), seed)
    if not (parts.train and parts.test):
        return first, may_augment
    share = _MOST_SAMPLES / len(dataset.train)
    parts = parts.with_parts(lambda part: _some(part, share, seed))
    short = replace(effort, most_steps=_STEPS, on_epoch=None, threshold=0.0)

    def accuracies(start: Start) -> tuple[float, float]:
        """The accuracy with augmentation, and without if that could be better.

        A regression's is its RMSE's negative logarithm, so 0.01 is a hundredth there too.
        """
        assert parts.train and parts.test
        rng = np.random.default_rng(seed)
        training_set = TrainingSet.of(start, parts.train, effort.recipe, rng, [])
        validation = preprocessing.samples(training_set.model, parts.test, [])

        def accuracy(freely: bool) -> float:
            fitted = short.fit(start, training_set.augmented(rng, freely), rng)
            result = score(fitted.model, validation)
            return result if model.classes else -math.log(result + 1e-300)

        augmented = accuracy(True) if may_augment else -np.inf
        return augmented, -np.inf if augmented >= 1 - _WORTH_NO_AUGMENTATION else accuracy(False)

    results = np.array([accuracies(start) for start in starts])
    handicaps = np.add.outer(
        _WORTH_A_SPECTRUM * np.arange(len(starts)), [0, _WORTH_NO_AUGMENTATION]
    )
    place, is_plain = divmod(int(np.argmax(results - handicaps)), 2)
    data = f"validation data from the training part ({parts.split})"
    if len(starts) > 1:
        kinds = list(map(_kind, starts))
        best = results[np.arange(len(starts)), (results - handicaps).argmax(axis=1)]
        figures = [f"{a:.1%}" if model.classes else f"an RMSE of {math.exp(-a):.4g}" for a in best]
        *most, last = map(" ".join, zip(kinds, figures, strict=True))
        scores = f"{', '.join(most)} and {last}"
        notes.append(f"Chose --features {kinds[place]}: on {data}, trials gave {scores}.")
    if may_augment and is_plain:
        notes.append(
            f"Did not augment the samples in training: on {data}, trials gave "
            f"{results[place, 1]:.1%} without augmentation and {results[place, 0]:.1%} with it."
        )
    return starts[place], not is_plain


def _kind(start: Start) -> str:
    assert start.model.front.signal
    return start.model.front.signal.kind + " --hidden none" * (len(start.model.network.nodes) == 1)


def _some(part: Part, share: float, seed: int) -> Part:
    rows = np.random.default_rng(seed).permutation(len(part))
    return part.take(rows[: math.ceil(share * len(part))])
