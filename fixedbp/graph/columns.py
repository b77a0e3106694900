"""A network of overlapping windows, in a form that computes only each window's new columns."""

from dataclasses import replace

import numpy as np

from fixedbp.graph.concat import Concat
from fixedbp.graph.copy import Copy
from fixedbp.graph.layer import Layer
from fixedbp.graph.network import FixedNetwork
from fixedbp.graph.node import FixedNode
from fixedbp.graph.pool import Pool
from fixedbp.graph.sources import State
from fixedbp.graph.tensor import Shape
from fixedbp.graph.weighted import Weighted
from fixedbp.graph.window import NO_PADDING
from fixedbp.graph.wiring import Wiring
from fixedbp.numeric.activations import NONE
from fixedbp.numeric.formats import MAX_BITS, Format
from fixedbp.numeric.requantization import Requantization


def by_columns(network: FixedNetwork, count: int) -> FixedNetwork | None:
    """A network with state, whose call takes `count` new columns of a sequence. Once it has had a
    whole window, it gives what this chain gives for that. None if no layer allows it."""
    is_chain = all(node.inputs == (number,) for number, node in enumerate(network.nodes))
    nodes, updates = list[FixedNode[Layer]](), list[tuple[int, int]]()
    source, rest = 0, list(network.nodes)

    def add(layer: Layer, format: Format, *inputs: int) -> int:
        centred = Format(MAX_BITS, signed=True, scale=format.scale)
        same = Requantization.of(1, np.zeros(1, np.int64), NONE, centred, format)
        nodes.append(FixedNode(layer, inputs, (), same))
        return len(nodes)

    def preceded(source: int, format: Format, old: int, new: int) -> int:
        """The `new` values of this tensor, after the `old` ones that came before them."""
        if not old:
            return source
        kept, whole = Shape(1, 1, old), Shape(1, 1, old + new)
        state = add(State(kept, initial=(0,)), format)
        both = add(Concat((kept, Shape(1, 1, new)), factors=(1, 1)), format, state, source)
        latest = replace(Copy.of(whole, new + np.arange(old), kept), factors=(1,))
        updates.append((state, add(latest, format, both)))
        return both

    while is_chain and len(rest) > 1 and (old := _reach_back(rest[0].layer, count)) is not None:
        node = rest.pop(0)
        (given,), layer = node.input_tensors, node.layer
        assert isinstance(layer, Weighted | Pool)
        channels = layer.shape.channels
        source = preceded(source, given.format, old * channels, count * channels)
        narrow = replace(layer, shape=Shape(1, old + count, channels))
        nodes.append(replace(node, layer=narrow, inputs=(source,)))
        source, count = len(nodes), narrow.output_shape.width
    if not nodes:
        return None
    (given,), new = rest[0].input_tensors, nodes[-1].layer.output_shape.size
    source = preceded(source, given.format, given.shape.size - new, new)
    for node in rest:
        nodes.append(replace(node, inputs=(source,)))
        source = len(nodes)
    return FixedNetwork.linked(nodes, network.input_format, Wiring(updates=tuple(updates)))


def _reach_back(layer: Layer, count: int) -> int | None:
    """How many older columns it needs beside `count` new ones, to give its last outputs. None if
    its other outputs are not those of the window before."""
    if not isinstance(layer, Weighted | Pool) or layer.shape.height > 1:
        return None
    window, outputs = layer.window, layer.output_shape.width
    steps, left = divmod(count, window.stride[1])
    old = layer.shape.width - outputs * window.stride[1]
    return (
        old if window.padding == NO_PADDING and not left and steps < outputs and old >= 0 else None
    )
