"""Single layers, each with the inputs on which a kernel is tried."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from graphs import Graph
from int8_graphs import int8_model

from fixedbp.checking import cases
from fixedbp.codegen.plan.choosing import layer_specs
from fixedbp.codegen.shared.c_types import CType
from fixedbp.codegen.shared.cost import Statistics
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.targets import TARGETS
from fixedbp.graph import Add, Concat, FixedNode, Mul, Pool, Shape, Weighted, Window
from fixedbp.graph.window import NO_PADDING

INPUTS = {"input": "signed", "unsigned input": "sparse", "bits": "bits"}


@dataclass(frozen=True)
class Case:
    """A layer, made by the real quantizer or in an int8 file's arithmetic."""

    kind: str
    """convolution, depthwise, dense, add, mul, max, mean, concat, transpose or activation;
    gate, a product with one channel; or branches, the concatenation of layers that only it reads"""
    shape: tuple
    """Of the input: height, width, channels."""
    channels: int = 0
    """Of the output, if not the input's."""
    size: int | tuple = 1
    stride: int | tuple = 1
    dilation: int | tuple = 1
    padding: str | tuple = "same"
    """Or "valid", or ((top, bottom), (left, right))."""
    groups: int = 1
    bits: int = 8
    q: str = ""
    """A format for all. `bits` then limits only the weights."""
    rounding: str = "once"
    """Or "twice", as in an int8 file; or "16x8", as in a file of that kind."""
    simplifies_add: bool = True
    """Whether an int8 add becomes a plain one, where that gives the same bits."""
    activation: str = "relu"
    given: str = "relu"
    """The activation before it; "none" gives a zero point. Or the caller's: one of INPUTS."""
    gives: str = "hidden"
    """Or "output", or a classifier's "accumulators"."""
    weights: str = "random"
    """Or "extreme": channels in turn are all greatest, all least, and a mix of both."""
    density: float = 0.5
    """The share of the counted input that is not the zero point."""
    reach: int = 1 << 16
    """How far from the zero point its other values go, at most."""
    seed: int = 0

    def __repr__(self):
        own = {name: value for name, value in vars(self).items() if name not in ("kind", "shape")}
        changed = (f"{k}={v}" for k, v in own.items() if v != getattr(Case, k))
        return " ".join([self.kind, str(Shape(*self.shape)), *changed])

    @property
    def window(self):
        size, stride, dilation = (
            (n, n) if isinstance(n, int) else n for n in (self.size, self.stride, self.dilation)
        )
        if self.padding == "same":
            return Window.same(Shape(*self.shape), size, stride, dilation)
        padding = NO_PADDING if self.padding == "valid" else self.padding
        return Window(size, stride, padding, dilation)

    def grow(self, graph):
        shape, channels = graph.shape, self.channels or graph.shape.channels
        match self.kind:
            case "convolution" | "depthwise":
                groups = shape.channels if self.kind == "depthwise" else self.groups
                graph.weighted(channels, self.activation, self.window, groups)
            case "dense":
                graph.dense(channels, self.activation)
            case "add":
                graph.weighted(shape.channels)
                graph.then(Add(shape, factors=(1.0, 1.0)), self.activation, len(graph.nodes) - 1)
            case "mul":
                graph.weighted(shape.channels)
                graph.then(Mul((shape, shape)), self.activation, len(graph.nodes) - 1)
            case "gate":
                graph.weighted(1, "sigmoid")
                graph.then(Mul((graph.shape, shape)), self.activation, len(graph.nodes) - 1)
            case "activation":
                graph.then(Add(shape, factors=(1.0,)), self.activation)
            case "branches":
                source = len(graph.nodes)
                graph.weighted(channels, self.activation)
                graph.weighted(shape.channels, self.activation, shape=shape)
                graph.nodes[-1] = replace(graph.nodes[-1], inputs=(source,))
                shapes = graph.shape, graph.shapes[-2]
                graph.then(Concat(shapes, factors=(1.0, 1.0)), "none", source + 1)
            case "concat" | "transpose":
                graph.random_layer(self.kind, self.activation)
            case _:
                pool = {"max": Pool.largest, "mean": Pool.mean}[self.kind]
                graph.then(pool(shape, self.window), self.activation)


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    node: FixedNode
    counted: list
    """The flat inputs on which its instructions are counted."""
    aligned_inputs: tuple
    aligned_output: bool
    gives_accumulators: bool = False
    is_streamed: bool = False

    def spec(self, number, target, optimize="speed"):
        type = CType.holding(*self.node.output.range)
        asked = self.gives_accumulators, optimize == "speed", self._statistics
        aligned = self.aligned_inputs, self.aligned_output
        spec = LayerSpec(number, self.node, TARGETS[target].tuning, type, *asked, *aligned)
        return replace(spec, is_streamed=self.is_streamed)

    @cached_property
    def _statistics(self):
        return Statistics.of(self.counted[0], self.node.input_tensors[0])

    def changed(self, how, layer=(), requant=()):
        """With other fields of its layer and its requantization than a quantizer would give."""
        layer, requant = (
            replace(self.node.layer, **dict(layer)),
            replace(self.node.requant, **dict(requant)),
        )
        node = replace(self.node, layer=layer, requant=requant)
        return replace(self, name=f"{self.name}, {how}", node=node)

    @cached_property
    def inputs(self):
        """The counted ones; then the ends, any values, and those of the largest accumulators."""
        rng, layer, rows = np.random.default_rng(0), self.node.layer, []
        for counted, tensor in zip(self.counted, self.node.input_tensors, strict=True):
            (low, high), size = tensor.range, tensor.shape.size
            own = [counted, np.full(size, low), np.full(size, high), rng.choice([low, high], size)]
            own.append(rng.integers(low, high + 1, size))
            if isinstance(layer, Weighted):
                strongest = np.abs(layer.weights).sum(axis=0).argmax(keepdims=True)
                own += list(layer.extreme_inputs(strongest, low, high))
            rows.append(np.array(own))
        return rows

    @cached_property
    def results(self):
        """The simulator's, for each of the inputs."""
        accumulators = self.node.accumulate(*self.inputs)
        return accumulators if self.gives_accumulators else self.node.activate(accumulators)


@cache
def trial(case):
    if isinstance(case, Trial):
        return case
    graph = Graph(case.shape, case.seed)
    if case.given not in INPUTS:
        graph.then(Add(graph.shape, factors=(1.0,)), case.given)
    case.grow(graph)
    if case.gives == "hidden":
        graph.then(Add(graph.shape, factors=(1.0,)))
    if case.rounding != "once":
        bits = 16 if case.rounding == "16x8" else 8
        model = int8_model(graph, "regression", case.simplifies_add, bits)
    else:
        formats = {"q": case.q} if case.q else {"bits": case.bits}
        model = graph.quantized("regression", INPUTS.get(case.given, "signed"), **formats)
    node = model.network.nodes[-1 - (case.gives == "hidden")]
    if isinstance(node.layer, Weighted):
        node = _with_weights(node, case, graph.rng)
    counted = []
    for tensor in node.input_tensors:
        (low, high), size, zero = tensor.range, tensor.shape.size, tensor.format.zero
        low, high = max(low, zero - case.reach), min(high, zero + case.reach)
        values = graph.rng.integers(low, high, size)
        counted.append(
            np.where(graph.rng.random(size) < case.density, values + (values >= zero), zero)
        )
    aligned = tuple(number > 0 for number in node.inputs), case.gives != "output"
    return Trial(repr(case), node, counted, *aligned, case.gives == "accumulators")


def _with_weights(node, case, rng):
    weights, top = node.layer.weights, (1 << case.bits - 1) - 1
    if case.weights == "extreme":
        weights = rng.choice([-top - 1, top], weights.shape)
        weights[:, 0::3], weights[:, 1::3] = top, -top - 1
    return replace(node, layer=replace(node.layer, weights=np.clip(weights, -top - 1, top)))


def trials_of(model):
    """Each layer that computes from others, with what it gets from the first test sample."""
    x = cases.sample_inputs(model, 1).codes
    values = [x[0], *(trace.outputs[0] for trace in model.network.trace(x))]
    return [
        Trial(
            f"{spec.number}. {spec.layer.summary}, {spec.input.shape} to {spec.shape}",
            spec.node,
            [
                values[n][: each.shape.size]
                for n, each in zip(spec.node.inputs, spec.operands, strict=True)
            ],
            spec.aligned_inputs,
            spec.aligned_output,
            spec.gives_accumulators,
        )
        for spec in layer_specs(model, TARGETS["portable"], "speed")
        if spec.has_code and spec.operands
    ]
