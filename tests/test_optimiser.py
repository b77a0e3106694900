"""Our Muon in float32, against PyTorch's in bfloat16."""

from copy import deepcopy

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("shape", [(48, 16), (16, 48)])
def test_muon_takes_the_steps_of_pytorch(shape):
    torch = pytest.importorskip("torch")
    from fixedbp.training.pytorch.optimiser import Optimiser

    torch.manual_seed(0)
    start = torch.nn.Linear(*shape)
    ours, theirs = deepcopy(start), deepcopy(start)
    optimiser = Optimiser(ours, [ours.weight])
    muon = torch.optim.Muon([theirs.weight], 0.5, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(5, *start.weight.shape):
        ours.weight.grad, theirs.weight.grad = gradient.clone(), gradient.clone()
        optimiser.step(1.0)
        muon.step()
    assert (ours.weight - theirs.weight).norm() < 0.03 * (start.weight - theirs.weight).norm()
