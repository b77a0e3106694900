"""The recipe for networks of any shape. Only this package imports PyTorch."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from fixedbp.graph import Network
from fixedbp.numeric.arithmetic import Floats, Ints
from fixedbp.training.pytorch.losses import Labels, Teacher
from fixedbp.training.pytorch.network import TorchNetwork
from fixedbp.training.pytorch.optimiser import Optimiser
from fixedbp.training.pytorch.recurrent import TorchChain
from fixedbp.training.recipes import TrainingJob
from fixedbp.training.recurrent import Chain

# As shares of all steps:
_WARMED_UP = 0.15
_ROUNDING_STARTS = 0.5
_NORMALISATION_FREEZES = 0.95

_LONGEST_GRADIENT = 1.0
"""Through the steps of a recurrent layer, a gradient can explode."""
_ABSORBED_SAMPLES = 256
_WORTH_THREADS = 200_000_000
"""Multiplies in a batch. With fewer, threads mostly wait for each other."""


class Trainer:
    def __init__(
        self,
        network: Network,
        bits: Mapping[int, int],
        batch: int,
        is_trained: bool,
        teacher: Network | None,
        chain: Chain,
    ) -> None:
        """`bits` are those of each node's weights, by its index. Unless it `is_trained`, the
        network is a random start. A `teacher` is one whose answers it is to keep.
        `chain` has its layers, if some are recurrent."""
        self._is_trained = is_trained
        self._device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self._network, self._bits, self._batch = network, bits, batch
        self.module = TorchChain(chain) if chain else TorchNetwork(network)
        self.module.to(self._device)
        self._teacher = teacher

    def run(self, job: TrainingJob, *, with_muon: bool) -> Iterator[float]:
        """The rate rises and then falls as a cosine. Yields each epoch's loss."""
        optimiser = Optimiser(self.module, self.module.hidden_matrices if with_muon else ())
        is_small = self._batch * self._network.multiplies < _WORTH_THREADS
        with _threads(1 if is_small else torch.get_num_threads()):
            yield from self._epochs(job, self._loss(job), optimiser)

    def _loss(self, job: TrainingJob) -> Callable[[Tensor, Ints], Tensor]:
        """The loss, as a function of a batch's inputs and rows."""
        module, accumulators = self.module, None
        x = self._tensor(job.inputs(job.rng.permutation(len(job.targets))[:_ABSORBED_SAMPLES]))
        if self._is_trained:
            assert isinstance(module, TorchNetwork)
            module.absorb(x)
            with torch.no_grad():
                accumulators = module(x)
        labels = Labels(self._network, job, accumulators, like=x) if job.targets.size else None
        if self._teacher:
            teacher = Teacher(self._teacher, x, job.rng)
            return lambda x, rows: teacher(module, x, labels, rows)
        assert labels
        return lambda x, rows: labels(module(x), rows)

    def _epochs(
        self, job: TrainingJob, loss_of: Callable[[Tensor, Ints], Tensor], optimiser: Optimiser
    ) -> Iterator[float]:
        module, count = self.module, len(job.targets)
        batches = -(-count // self._batch)
        for epoch in range(job.epochs):
            total = self._tensor(np.zeros(()))
            for step, rows in enumerate(np.array_split(job.rng.permutation(count), batches)):
                done = (epoch * batches + step + 0.5) / (job.epochs * batches)
                if self._is_trained or done >= _ROUNDING_STARTS:
                    module.round_to(self._bits)
                module.train(done < _NORMALISATION_FREEZES and not self._teacher)
                loss = loss_of(self._tensor(job.inputs(rows)), rows)
                torch.autograd.backward(loss)
                if isinstance(module, TorchChain):
                    clip_grad_norm_(module.parameters(), _LONGEST_GRADIENT)
                optimiser.step(job.rate * _share_of_rate(done))
                total += loss.detach() * len(rows)
            yield float(total) / count

    def _tensor(self, values: Floats) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)


def _share_of_rate(done: float) -> float:
    if done < _WARMED_UP:
        return done / _WARMED_UP
    return (1 + math.cos(math.pi * (done - _WARMED_UP) / (1 - _WARMED_UP))) / 2


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
