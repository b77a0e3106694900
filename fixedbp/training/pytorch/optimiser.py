"""How gradients change the parameters."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_WEIGHT_DECAY = 0.05
_MOMENTUM = 0.95
_MUON_RATE = 0.5
"""As a share of AdamW's."""
_ADAM_RMS = 0.2
"""Of a usual step at a rate of 1. Muon's steps are scaled to match it."""
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
"""As Keller Jordan published them for Muon."""


class Optimiser:
    """Muon for some `matrices` of the module, and AdamW for all else.

    PyTorch's own Muon works in bfloat16, which is slow on a CPU that lacks it.
    """

    def __init__(self, module: nn.Module, matrices: Sequence[nn.Parameter]) -> None:
        self._module = module
        self._momenta = {matrix: torch.zeros_like(matrix) for matrix in matrices}
        rest = [p for p in module.parameters() if p.requires_grad and p not in self._momenta]
        groups = [
            {"params": [p for p in rest if p.ndim == axes], "weight_decay": decay}
            for axes, decay in ((2, _WEIGHT_DECAY), (1, 0.0))
        ]
        self._adam = torch.optim.AdamW(groups, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Uses up the gradients."""
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.step()
        for matrix, momentum in self._momenta.items():
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            direction = _orthogonalised(matrix.grad.lerp(momentum, _MOMENTUM))
            direction *= _ADAM_RMS * max(matrix.shape) ** 0.5
            matrix.sub_(direction + _WEIGHT_DECAY * matrix, alpha=_MUON_RATE * rate)
        self._module.zero_grad()


def _orthogonalised(matrix: Tensor) -> Tensor:
    """With all its singular values near 1, so that a step learns rare features as fast as common
    ones."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.square().sum().sqrt() + 1e-9)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix
