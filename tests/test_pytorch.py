"""PyTorch's modules, tensors and loaders."""

import re

import numpy as np
import pytest
from support import ROOT

import fixedbp

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def assert_same(model, module, *inputs):
    expected = module(*inputs).detach().numpy().reshape(len(inputs[0]), -1)
    found = [each.outputs for each in fixedbp.predict(model, list(inputs))]
    assert np.array(found) == pytest.approx(expected, abs=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_module_takes_its_shape_from_a_loader_and_stays_as_it_was(torch, capfd):
    nn, utils = torch.nn, torch.utils.data
    convolution = nn.utils.weight_norm(nn.Conv2d(3, 4, 3))
    layers = nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten(), nn.Linear(4 * 6 * 7, 3)
    module = nn.Sequential(convolution, *layers).double()
    module[2].eval()
    x, y = torch.randn(40, 3, 8, 9), torch.randint(3, (40,))
    before = {name: value.clone() for name, value in module.state_dict().items()}
    random = torch.get_rng_state()
    fixed = fixedbp.quantize(module, data=utils.DataLoader(utils.TensorDataset(x, y), 16))
    assert capfd.readouterr() == ("", "")
    assert [each.training for each in module] == [True, True, False, True, True, True]
    for name, value in module.state_dict().items():
        assert value.dtype == before[name].dtype and torch.equal(value, before[name])
    assert torch.equal(torch.get_rng_state(), random)
    assert fixed.source.front.shape == (3, 8, 9)
    assert_same(fixed.source, module.float().eval(), x)

    expected = fixed.run(x.numpy())
    for data in (
        x.clone().requires_grad_(),
        list(x),
        (x, y),
        [x, y],
        list(utils.DataLoader(utils.TensorDataset(x), 7)),
        utils.TensorDataset(x, y),
        utils.DataLoader(x, 7, sampler=range(40)),
        list(utils.DataLoader(utils.TensorDataset(x, y), 7)),
    ):
        assert np.array_equal([each.outputs for each in fixedbp.predict(fixed, data)], expected)
    assert len(fixedbp.predict(fixed, x.bfloat16())) == 40


def test_the_module_tells_a_generators_samples_from_batches(torch):
    module, x = torch.nn.Conv2d(1, 2, 3), torch.randn(6, 1, 4, 5)
    for items in x, x.split(1):
        assert fixedbp.load(module, data=iter(items)).front.shape == (1, 4, 5)


def test_a_module_with_two_inputs_and_a_recurrent_layer(torch):
    class Two(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.out = torch.nn.LSTM(2, 4, batch_first=True), torch.nn.Linear(7, 2)

        def forward(self, steps, more, gain=2):
            return gain * self.out(torch.cat([self.lstm(steps)[0][:, -1], more], 1))

    inputs, utils = (torch.randn(30, 5, 2), torch.randn(30, 3)), torch.utils.data
    loader = utils.DataLoader(utils.TensorDataset(*inputs, torch.randint(2, (30,))), 8, True)
    model = fixedbp.quantize(module := Two(), data=iter(loader)).source
    assert [(port.name, port.shape) for port in model.front.ports] == [
        ("steps", (5, 2)),
        ("more", (3,)),
    ]
    assert_same(model, module, *inputs)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_table_a_stated_shape_and_torchscript(torch):
    pandas = pytest.importorskip("pandas")
    module, x = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Tanh()), torch.randn(20, 3)
    frame = pandas.DataFrame(x.numpy(), columns=["a", "b", "c"])
    assert_same(fixedbp.quantize(module, data=frame).source, module, x)
    assert_same(fixedbp.load(torch.jit.script(module), shape=[3]), module, x)


def test_what_cannot_be_followed_is_refused(torch):
    class Counting(torch.nn.Linear):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return super().forward(x) * self.calls

    class Branching(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) if x.sum() > 0 else -x

    x, plain = torch.randn(4, 2), torch.nn.Linear(3, 2)
    for module, data, cause in (
        (plain, None, "does not say the shape of its input"),
        (plain, x, r"samples are shaped \(2,\) \(mat1"),
        (counting := Counting(2, 2), x, "answers differently"),
        (Branching(2, 2), x, "cannot export"),
        (torch.nn.GRU(2, 3), torch.randn(4, 5, 2), "batch_first=True"),
    ):
        with pytest.raises(fixedbp.InputError, match=cause):
            fixedbp.quantize(module, data=data)
    assert counting.calls == 0


def test_the_manuals_export_line_works(torch):
    line = re.search(r"`(torch\.onnx\.export.*?)`", (ROOT / "docs/import/onnx.md").read_text())[1]
    network, example = torch.nn.Linear(3, 2), torch.randn(1, 3)
    eval(line, {"torch": torch, "network": network, "example": example})
    assert_same(fixedbp.load("net.onnx"), network, torch.randn(5, 3))
