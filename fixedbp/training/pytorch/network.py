"""A network as a PyTorch module, with batch normalisation that is folded away afterwards."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fixedbp.graph import Layer, Network, Node, Weighted
from fixedbp.numeric.arithmetic import Floats
from fixedbp.training.pytorch.layers import activate, products, rows, unweighted_accumulators

STEPS = {4: 0.36, 2: 0.9}
"""For weights of so few bits, their step as a share of their RMS."""
_EPSILON = 1e-5


class TorchWeighted(nn.Module):
    """A layer with weights. Its parameters are all near 1 in size, so one rate suits any model."""

    size: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, layer: Weighted, is_last: bool) -> None:
        super().__init__()
        self.layer, self.is_last, self.bits = layer, is_last, 8
        lengths = np.linalg.norm(layer.weights, axis=0)
        size = np.maximum(0 * lengths + lengths.mean() if is_last else lengths, 1e-12)
        self.weights = nn.Parameter(as_tensor(layer.weights / size))
        self.log_gain = nn.Parameter(torch.zeros(len(size)), requires_grad=not is_last)
        self.shift = nn.Parameter(as_tensor(layer.bias / size))
        for name, values in (("size", size), ("mean", 0 * size), ("variance", 0 * size + 1)):
            self.register_buffer(name, as_tensor(values))

    @torch.no_grad()
    def absorb(self, x: Tensor) -> None:
        """Normalise for these inputs, without changing what the layer computes."""
        linear = products(self.layer, self.weights, x)
        self.mean = linear.mean((0, 2, 3))
        self.variance = linear.var((0, 2, 3), correction=0)
        spread = (self.variance + _EPSILON).sqrt()
        self.shift.copy_((self.shift + self.mean) / spread)
        self.size = self.size * spread

    def forward(self, x: Tensor) -> Tensor:
        linear = products(self.layer, self._rounded(), x)
        if self.is_last:
            return rows((linear + self.shift[:, None, None]) * self.size[0])
        gain, shift = self.size * self.log_gain.exp(), self.size * self.shift
        is_learning = self.training and len(x) > 1
        return rows(
            functional.batch_norm(linear, self.mean, self.variance, gain, shift, is_learning)
        )

    @property
    def steps(self) -> Tensor:
        """A classifier's last accumulators are compared as they are, so they share one step."""
        squares = self.weights.detach().square().mean(0)
        squares = squares.mean().expand_as(squares) if self.is_last else squares
        return STEPS[self.bits] * squares.sqrt().clamp(min=1e-12)

    def _rounded(self) -> Tensor:
        """The gradient passes through the rounding as if it were not there."""
        if self.bits not in STEPS:
            return self.weights
        steps, limit = self.steps, 1 << self.bits - 1
        codes = (self.weights.detach() / steps).round().clamp(-limit, limit - 1)
        return self.weights + (codes * steps - self.weights.detach())

    @torch.no_grad()
    def folded(self) -> tuple[Weighted, Floats | None]:
        """The plain layer and, if its weights were rounded, their steps."""
        gain = self.size * self.log_gain.exp()
        gain = gain if self.is_last else gain / (self.variance + _EPSILON).sqrt()
        bias = self.size * self.shift - gain * self.mean
        layer = replace(self.layer, weights=as_array(self._rounded() * gain), bias=as_array(bias))
        return layer, as_array(self.steps * gain) if self.bits in STEPS else None


class TorchLayers(nn.Module):
    """The layers with weights, by their indices."""

    def __init__(self, layers: dict[int, TorchWeighted]) -> None:
        super().__init__()
        self._layers = layers
        self.trainable = nn.ModuleList(layers.values())

    @property
    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights of the hidden layers that mix all their channels."""
        layers = self._layers.values()
        return [each.weights for each in layers if each.layer.groups == 1 and not each.is_last]

    def round_to(self, bits: Mapping[int, int]) -> None:
        """From now on, round the weights of the nodes with these indices."""
        for index, count in bits.items():
            self._layers[index].bits = count


class TorchNetwork(TorchLayers):
    """Gives the last accumulators. Until it has absorbed some inputs, only the directions of the
    hidden layers' weights count, which suits a random start."""

    def __init__(self, network: Network) -> None:
        network = network.without_gain()
        layers = network.weighted_at.items()
        super().__init__({i: TorchWeighted(each, each is network.last.layer) for i, each in layers})
        self._network = network

    def forward(self, x: Tensor, absorbing: bool = False) -> Tensor:
        def step(number: int, node: Node[Layer], inputs: list[Tensor]) -> Tensor:
            if (layer := self._layers.get(number - 1)) and absorbing and not layer.is_last:
                layer.absorb(*inputs)
            linear: Tensor = (
                layer(*inputs) if layer else unweighted_accumulators(node.layer, inputs)
            )
            return linear if node is self._network.last else activate(node.activation, linear)

        return self._network.result([x], step)

    @torch.no_grad()
    def absorb(self, x: Tensor) -> None:
        """Compute what the network did, with normalisation fitted to these inputs."""
        self.eval()(x, absorbing=True)

    def folded(self) -> tuple[Network, dict[int, Floats]]:
        """The network as trained, and the steps of each node whose weights were rounded."""
        layers, steps = {}, {}
        for index, trained in self._layers.items():
            layers[index], steps[index] = trained.folded()
        rounded = {index: each for index, each in steps.items() if each is not None}
        return self._network.with_layers(layers), rounded


def as_tensor(values: Floats) -> Tensor:
    return torch.tensor(np.ascontiguousarray(values), dtype=torch.float32)


def as_array(values: Tensor) -> Floats:
    return values.detach().cpu().double().numpy()
