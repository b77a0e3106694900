"""Any graph of graphs.py in the arithmetic that an int8 TFLite file keeps."""

from dataclasses import replace

import numpy as np

from fixedbp.graph import Add, FixedNetwork, FixedNode, Mul, Pool, Tensor, Weighted
from fixedbp.importers.exact.add import rescaling_add, simplified
from fixedbp.importers.tflite.steps import with_short_multipliers
from fixedbp.models.decimals import choose_decimals
from fixedbp.models.model import QuantizedModel
from fixedbp.numeric.arithmetic import full_multiplier
from fixedbp.numeric.formats import Format, WeightFormat
from fixedbp.numeric.requantization import Requantization
from fixedbp.quantization.stated import unweighted_node


def int8_model(graph, task="classification", simplify_adds=True, bits=8):
    """Signed bytes with a zero point at both ends, unsigned ones inside, and rounding twice.

    With 16 `bits` it is a 16x8 file, whose values are all signed and have no zero point.
    """
    source = graph.model(task)
    values = source.network.trace(graph.rng.uniform(-0.6, 1, (24, source.inputs)))
    tensors = [Tensor.from_caller(graph.shapes[0], _signed(_spanning(-0.6, 1, bits)))]
    nodes = []
    for node, seen in zip(graph.nodes, values[1:], strict=True):
        given, output = node.reading(tensors), _spanning(seen.min(), seen.max(), bits)
        if _keeps_format(node) and bits == 16:
            output = given[0].format
        elif _keeps_format(node):
            output = replace(given[0].format, signed=False, zero=_file_zero(given[0]) + 128)
        fixed = _node(node, given, _signed(output) if node is graph.nodes[-1] else output)
        nodes.append(simplified(fixed) if simplify_adds else fixed)
        tensors.append(nodes[-1].output)
    network, box = FixedNetwork(tuple(nodes)), (values[0].min(axis=0), values[0].max(axis=0))
    return QuantizedModel(source, network, "", box, np.inf, choose_decimals(source, network, box))


def _spanning(low, high, bits):
    short = Format(16, True, max(-low, high) / 32767)
    return Format.spanning(low, high, 8) if bits == 8 else short


def _signed(format):
    return format if format.signed else replace(format, signed=True, zero=format.zero - 128)


def _file_zero(tensor):
    return tensor.format.as_signed(tensor.format.zero)


def _is_mean(layer):
    return isinstance(layer, Pool) and layer.method == "sum" and layer.output_shape.pixels == 1


def _keeps_format(node):
    is_local_pool = isinstance(node.layer, Pool) and not _is_mean(node.layer)
    return node.activation.is_clip and (is_local_pool or node.layer.keeps_values)


def _node(node, given, output):
    layer, channels = node.layer, node.layer.output_shape.channels
    rounded, scales = Format(32, True, output.scale), [tensor.format.scale for tensor in given]

    def once(multipliers, shifts):
        return Requantization.of(multipliers, shifts, node.activation, rounded, output)

    def twice(units):
        pairs = [full_multiplier(unit / output.scale) for unit in np.broadcast_to(units, channels)]
        return replace(once(*np.array(pairs).T), rounding="twice")

    if isinstance(layer, Weighted):
        steps = np.abs(layer.weights).max(axis=0) / 127
        weights, bias = np.round(layer.weights / steps), np.round(layer.bias / steps / scales[0])
        layer = replace(layer, weights=weights.astype(np.int64), bias=bias.astype(np.int64))
        requant = twice(steps * scales[0])
        requant = with_short_multipliers(requant) if output.bits == 16 else requant
        return FixedNode(layer, node.inputs, given, requant, WeightFormat(8))
    if isinstance(layer, Mul):
        return FixedNode(layer, node.inputs, given, twice(scales[0] * scales[1]))
    if isinstance(layer, Add) and layer.terms == 2:
        steps = np.multiply(scales, layer.factors).tolist()
        layer, unit = rescaling_add(layer.shape, steps, output.bits)
        return FixedNode(layer, node.inputs, given, twice(unit))
    if _is_mean(layer):
        requant = twice(scales[0] * layer.factors[0])
        return FixedNode(replace(layer, factors=(1,)), node.inputs, given, requant)
    if _keeps_format(node) and not layer.keeps_values:
        layer, shift = layer.rounding_about(-_file_zero(given[0]), 1 << output.bits - 1)
        return FixedNode(layer, node.inputs, given, once(1, np.full(channels, shift)))
    return unweighted_node(node, given, rounded, once)
