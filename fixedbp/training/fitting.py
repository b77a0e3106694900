"""Running a recipe on a training set."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import threadpool_limits

from fixedbp.errors import InputError, needs_extra
from fixedbp.graph import Network
from fixedbp.models.model import History, Model
from fixedbp.numeric.activations import SIGMOID
from fixedbp.numeric.arithmetic import Floats
from fixedbp.training import least_squares
from fixedbp.training.backprop import dense_chain, trainable
from fixedbp.training.design import Start
from fixedbp.training.recipes import BATCH, RECIPES, TrainingJob
from fixedbp.training.training_set import TrainingSet

_LARGE_SET = 20_000
_EPOCHS, _EPOCHS_FOR_WORDS = 100, 200
_FEWEST_STEPS = 1000
_STEPS_FOR_RECORDINGS = 5000
_MOST_MULTIPLIES = 3e12
"""The budget for all forward passes: about ten minutes of one core."""
_RATE, _RATE_TO_CONTINUE = 0.01, 0.003


@dataclass(frozen=True)
class Fitted:
    model: Model
    steps: Mapping[int, Floats] = field(default_factory=dict)
    """The steps to which the weights of some nodes were rounded."""


@dataclass(frozen=True)
class Effort:
    """How long and how hard to train. None is the recipe's choice."""

    recipe: str
    epochs: int | None
    rate: float | None
    momentum: float
    threshold: float | None
    on_epoch: Callable[[int, int, float], None] | None
    most_steps: int | None = None

    def fit(self, start: Start, data: TrainingSet, rng: np.random.Generator) -> Fitted:
        return (self._in_pytorch if start.needs_pytorch else self._in_numpy)(start, data, rng)

    def _in_numpy(self, start: Start, data: TrainingSet, rng: np.random.Generator) -> Fitted:
        method, model = RECIPES[self.recipe], data.model
        network = replace(model.network, nodes=tuple(map(trainable, model.network.nodes)))
        rate = method.sigmoid_rate if network.nodes[0].activation == SIGMOID else method.rate
        epochs = method.epochs(count := len(data))
        if model.front.signal:
            epochs = min(epochs, _epochs(_STEPS_FOR_RECORDINGS, count, BATCH))
        run, is_open = method.run, self.recipe == "default" and not (self.rate or start.is_trained)
        affordable = least_squares.affordable_epochs(network, count)
        if is_open and model.head.kind == "values" and affordable:
            run, epochs = least_squares.run, affordable
        job = self._job(data, epochs, BATCH, rate, rng)
        # Threads only slow matrices this small, and their number could change the last bits.
        with threadpool_limits(1):
            history = self._history(run(dense_chain(network), job), job, data, lambda: network)
        return Fitted(replace(model, network=network, history=history))

    def _in_pytorch(self, start: Start, data: TrainingSet, rng: np.random.Generator) -> Fitted:
        with needs_extra("train", "Training anything but --net dense"):
            from fixedbp.training.pytorch import Trainer
        model, count = data.model, len(data)
        signal = model.front.signal
        are_words = signal and signal.is_sound and data.drawn is not None
        batch = BATCH if are_words or (count > _LARGE_SET and not signal) else BATCH // 2
        most = _MOST_MULTIPLIES / (batch * model.network.multiplies)
        if signal and data.drawn is None:
            most = min(most, _STEPS_FOR_RECORDINGS)
        steps = (_EPOCHS_FOR_WORDS if are_words else _EPOCHS) * count / batch
        fewest = _STEPS_FOR_RECORDINGS if are_words else _FEWEST_STEPS
        epochs = _epochs(min(max(steps, fewest), most), count, batch)
        job = self._job(data, epochs, batch, _RATE_TO_CONTINUE if start.is_trained else _RATE, rng)
        trainer = Trainer(
            model.network, start.bits, batch, start.is_trained, start.teacher, start.chain
        )
        folded = trainer.module.folded
        run = trainer.run(job, with_muon=bool(are_words) and not start.is_trained)
        # NumPy only prepares the batches, and its idle threads would spin on PyTorch's cores.
        with threadpool_limits(1, "blas"):
            history = self._history(run, job, data, lambda: folded()[0])
        if not history.losses:
            return Fitted(model)
        network, rounding = folded()
        return Fitted(replace(model, network=network, history=history), rounding)

    def _job(
        self,
        data: TrainingSet,
        epochs: int,
        batch: int,
        rate: float,
        rng: np.random.Generator,
    ) -> TrainingJob:
        epochs = epochs if self.epochs is None else self.epochs
        if self.most_steps:
            epochs = min(epochs, _epochs(self.most_steps, len(data), batch))
        task = data.model.head.task
        assert task
        return TrainingJob(
            data.inputs,
            data.targets,
            "regression" if task == "anomaly" else task,
            data.y if task == "classification" else None,
            epochs,
            self.rate or rate,
            self.momentum,
            RECIPES[self.recipe].threshold if self.threshold is None else self.threshold,
            rng,
            is_balanced=data.drawn is None,
        )

    @np.errstate(all="ignore")
    def _history(
        self,
        epochs: Iterator[float],
        job: TrainingJob,
        data: TrainingSet,
        trained: Callable[[], Network],
    ) -> History:
        losses = []
        for loss in epochs:
            if not math.isfinite(loss):
                raise InputError(f"training diverged: try a --rate below {job.rate:g}")
            losses.append(loss)
            if data.review:
                data.review(trained())
            if self.on_epoch:
                self.on_epoch(len(losses), job.epochs, loss)
            if loss < job.threshold:
                note = f"Training stopped when the loss fell under {job.threshold:g}."
                return History(tuple(losses), (note,))
        note = f"Training stopped at the epoch limit, before the loss fell under {job.threshold:g}."
        return History(tuple(losses), (note,) * bool(job.threshold))


def _epochs(steps: float, samples: int, batch: int) -> int:
    return max(1, round(steps / -(-samples // batch)))
