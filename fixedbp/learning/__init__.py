"""Learning in fixed point: the device's steps in the simulator, beside the same steps in float."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fixedbp import preprocessing, summaries
from fixedbp.datasets import Data, ReadOptions
from fixedbp.errors import InputError, about
from fixedbp.files import PathLike, check_file
from fixedbp.importers.loading import load_quantized
from fixedbp.learning import state
from fixedbp.learning.constants import LOSS_FRAC
from fixedbp.learning.float_reference import FloatReference
from fixedbp.learning.learner import Learner
from fixedbp.learning.options import Learning
from fixedbp.learning.spec import LearnerSpec
from fixedbp.models.evaluation import score
from fixedbp.models.model import History, QuantizedModel
from fixedbp.models.samples import Samples
from fixedbp.preprocessing import holdout


@dataclass(frozen=True, eq=False)
class Learned:
    """Scores are accuracies for a classifier, and RMSEs for a regression."""

    model: QuantizedModel
    options: Learning
    formats: list[str]
    state: bytes
    """The bytes that `model_learner_save` would write."""
    steps: int
    test_samples: int
    held_out: bool
    split: str
    """How the test samples were set aside, in a few words."""
    fixed_curve: list[float]
    """The score on the test samples, before learning and after each epoch."""
    float_curve: list[float]
    running_losses: list[float]
    kept: tuple[float, float] | None
    """The score on the model's own test set, before and after."""
    original_split: str | None
    """How that set was set aside."""

    def __repr__(self) -> str:
        scores = f"the score went from {self.fixed_curve[0]:.4g} to {self.fixed_curve[-1]:.4g}"
        return summaries.indented(
            f"Learned: in {self.steps:,} steps, {scores}; in float, to {self.float_curve[-1]:.4g}",
            summaries.short(f"on {self.test_samples:,} test samples: {self.split}", 2),
        )


def learn(
    model: QuantizedModel | PathLike | bytes,
    data: Data,
    options: Learning | None = None,
    *,
    test: Data | None = None,
    epochs: int = 5,
    threshold: float = 0.0,
    seed: int = 0,
    read_options: ReadOptions | None = None,
    on_epoch: Callable[[int, int, float], None] | None = None,
) -> Learned:
    """Give the samples in a new order each epoch, until the running loss is under `threshold`."""
    model = load_quantized(model)
    spec, source = LearnerSpec.of(model, options or Learning()), model.source
    train_set, test_set, notes = _samples(model, data, test, read_options, seed)
    assert train_set.y is not None
    codes, x = model.encode(train_set.x), source.front.scaling.to_network(train_set.x)
    if source.classes:
        answers = train_set.y
        targets = 1.0 * source.head.flags(answers)[:, -source.outputs :]
    else:
        targets = source.head.scaling.to_network(train_set.y)
        answers = model.network.output_format.encode(targets)

    learner, reference, rng = Learner(spec), FloatReference(spec), np.random.default_rng(seed)
    fixed_curve, float_curve, losses = [], [], [learner.loss / 2**LOSS_FRAC]
    with threadpool_limits(1), np.errstate(all="ignore"):
        for epoch in range(epochs + 1):
            if epoch:
                order = rng.permutation(len(train_set))
                replays = learner.learn(codes[order], answers[order])
                reference.learn(x[order], targets[order], replays)
                losses.append(learner.loss / 2**LOSS_FRAC)
                if on_epoch:
                    on_epoch(epoch, epochs, losses[-1])
            fixed_curve.append(score(replace(model, network=learner.network), test_set))
            float_curve.append(score(replace(source, network=reference.network), test_set))
            if losses[-1] < threshold and epoch:
                break
    if not np.isfinite(float_curve).all():
        raise InputError(f"learning diverged: try a --rate below {spec.options.rate:g}")

    kept, old_test = None, source.test
    old_test = old_test and holdout.checked_against_samples(old_test, train_set, source.front)
    if old_test and old_test.y is not None:
        kept = score(model, old_test), score(replace(model, network=learner.network), old_test)
    learned = state.as_model(learner)
    is_split = test_set is not train_set
    new_test = test_set.at_most(preprocessing.TEST_SAMPLES) if is_split else old_test
    new_source = replace(
        learned.source.with_data(test=new_test), history=History(notes=tuple(notes))
    )
    return Learned(
        replace(learned, source=new_source),
        spec.options,
        [str(layer.weight_format) for layer in spec.layers],
        state.save(learner),
        len(train_set) * (len(losses) - 1),
        len(test_set),
        test_set.held_out,
        test_set.split_in_words if is_split else "not set aside: it learned from them",
        fixed_curve,
        float_curve,
        losses,
        kept,
        old_test.split_in_words if old_test else None,
    )


def restore(model: QuantizedModel | PathLike, saved: bytes | PathLike) -> QuantizedModel:
    """What a device has learned, from `model_learner_save`'s bytes, as a model to emit again."""
    model = load_quantized(model)
    if isinstance(saved, bytes):
        return state.as_model(state.restore(model, saved))
    with about(saved):
        check_file(Path(saved))
        return restore(model, Path(saved).read_bytes())


def _samples(
    model: QuantizedModel, data: Data, test: Data | None, options: ReadOptions | None, seed: int
) -> tuple[Samples, Samples, list[str]]:
    """Returns the training set, the test set, and notes on them for the user."""
    source = model.source
    dataset = preprocessing.read_for(source, data, options)
    notes = [*dataset.notes]
    with about(dataset.name):
        if not dataset.train or dataset.train.y is None:
            raise InputError("it has no labelled samples to learn from")
        if test is None and not dataset.test:
            dataset = holdout.with_held_out(dataset, source.front, bool(source.classes), seed)
        assert dataset.train
        train_set = preprocessing.samples(source, dataset.train, notes)
        preprocessing.check_classes(source, train_set)
        model.encode(train_set.x)
    if test is not None:
        dataset = holdout.as_test(preprocessing.read_for(source, test, options), "--test")
        notes += dataset.notes
    if not dataset.test:
        return train_set, train_set, notes
    with about(dataset.name):
        test_set = holdout.test_samples(source, dataset, notes)
        if test_set.y is None:
            raise InputError("its test samples have no labels")
    for seen in (source.calibration, train_set):
        test_set = holdout.checked_against_samples(test_set, seen, source.front)
    return train_set, test_set, notes
