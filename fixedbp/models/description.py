"""A model in plain figures: what `inspect`, `quantize` and the report say about it."""

import math
import shlex
from dataclasses import replace
from typing import Any

import numpy as np

from fixedbp.graph import FixedNode, Layer, Node, Port, Side, Weighted
from fixedbp.models.comparison import Comparison
from fixedbp.models.evaluation import bound_statement
from fixedbp.models.listener import Listener
from fixedbp.models.model import Model, QuantizedModel, anomaly_threshold, float_model
from fixedbp.models.objects import Detector
from fixedbp.models.outputs import has_plain_output, outputs_of
from fixedbp.numeric.arithmetic import signed_bits


def describe(model: Model | QuantizedModel) -> dict[str, Any]:
    source = float_model(model)
    head = source.head
    if head.anomaly and head.threshold:  # a quantized model has its own
        head = replace(head, threshold=anomaly_threshold(model) or head.threshold)
    layers = [_layer(node) for node in source.network.nodes]
    network, outputs = source.network, outputs_of(source)
    for entry, repeats in zip(layers, network.repeats[1:], strict=True):
        entry["steps"] = repeats
    description: dict[str, Any] = {
        "kind": "float",
        "task": source.head.task or "unknown",
        "answer": _answer(source) or head.describe(network.last.activation),
        "is_dense": source.network.is_dense,
        "input_shape": source.front.shape,
        "input_tensors": list(
            map(_port, source.front.ports or [Port("input", source.front.shape)])
        ),
        "output_tensors": [
            _port(each.port) | {"holds": each.summary, "classes": each.classes} for each in outputs
        ],
        "has_plain_ends": has_plain_output(source) and not source.front.ports,
        "state_values": sum(network.shapes[number].size for number in network.states),
        "sizes": source.network.sizes,
        "classes": source.classes,
        "positive_class": head.positive_class,
        "preparation": source.front.preparation and source.front.preparation.describe(),
        "front_end": source.front.signal and source.front.signal.describe(),
        "event_rule": (listener := Listener.of(source)) and listener.describe(),
        "weights": source.network.weights,
        "multiplies": source.network.multiplies,
        "float_bytes": sum(
            4 * (layer.weights.size + layer.bias.size) for layer in source.network.weighted
        ),
        "layers": layers,
        "notes": [*source.history.notes, *_on_untied_states(source)],
    }
    for name, samples in (("calibration", source.calibration), ("test", source.test)):
        description[f"{name}_samples"] = len(samples) if samples else 0
    description["split"] = source.test.split_in_words if source.test else None
    if source.test and source.test.drawn_from:
        description["notes"].append(
            f"The model keeps a sample of its test set: "
            f"{len(source.test):,} of {source.test.drawn_from:,}."
        )
    if isinstance(model, Model):
        return description

    for entry, node, fixed in zip(layers, source.network.nodes, model.network.nodes, strict=True):
        entry |= _fixed_layer(node, fixed)
        if model.prequantized:
            # Its format is the clamp, and a table may do the work of the float layer's factor.
            entry |= {"kind": fixed.layer.summary, "activation": str(fixed.requant.activation)}
    sides = {"input": model.network.input_side, "output": model.network.output_side}
    for (name, side), scaling in zip(
        sides.items(), (source.front.scaling, source.head.scaling), strict=True
    ):
        parts = description[f"{name}_tensors"], side.formats, scaling.split(side.sizes)
        for entry, format, own in zip(*parts, strict=True):
            entry["has_units"] = not own.is_identity
            entry |= {"format": format.describe(), "scale": format.scale, "zero_point": format.zero}
    if source.head.anomaly:
        description["anomaly_threshold"] = model.anomaly_threshold
        description["score_decimals"] = model.score.decimals
    for _, *others in model.network.ties:  # A float model would share those weights too.
        repeated = (model.network.weighted_at[index].weights.size for index in others)
        description["float_bytes"] -= 4 * sum(repeated)
    return description | {
        "kind": "quantized",
        "options": model.options,
        "input_format": _formats(model.network.input_side),
        "output_format": _formats(model.network.output_side),
        "inputs_have_units": not source.front.scaling.is_identity,
        "outputs_have_units": not source.head.scaling.is_identity,
        "constant_bytes": model.constant_bytes,
        "keeps_integers": bool(model.prequantized),
        "original_constant_bytes": model.original and model.original.constant_bytes,
        "error_bound": model.error_bound if math.isfinite(model.error_bound) else None,
        "error_bound_statement": bound_statement(model),
        "fingerprint": f"{model.fingerprint:08X}",
    }


def _answer(model: Model) -> str | None:
    """None where the head says it all."""
    if detector := Detector.of(model):
        count = len(detector.output.classes) - 1
        return (
            f"objects of {count:,} {'class' if count == 1 else 'classes'}, where a cell's "
            f"probability is {detector.threshold:g} or more"
        )
    first, *others = outputs_of(model)
    if has_plain_output(model):
        return None
    return f"{1 + len(others)} outputs" if others else first.summary


def _on_untied_states(model: Model) -> list[str]:
    """A note, if an input beside others has the shape of an output."""

    def alike(ports: tuple[Port, ...], port: Port) -> list[str]:
        lengths = [[n for n in each.shape if n != 1] for each in (port, *ports)]
        return [p.name for p, own in zip(ports, lengths[1:], strict=True) if own == lengths[0]]

    inputs, outputs = model.front.ports, model.head.ports
    if not (matched := [port for port in inputs if alike(outputs, port)]):
        return []
    opening = "Some inputs have the shape of an output. If those are states that the model passes"
    is_clear = all(len(alike(inputs, port) + alike(outputs, port)) == 2 for port in matched)
    if is_clear and len(matched) < len(inputs):
        ties = (shlex.quote(f"{port.name}={alike(outputs, port)[0]}") for port in matched)
        return [f"{opening} out and in again, quantize with --state {' --state '.join(ties)}."]
    return [f"{opening} out and in again, quantize with --state INPUT=OUTPUT for each."]


def _port(port: Port) -> dict[str, Any]:
    return {"name": port.name, "shape": port.shape}


def _formats(side: Side) -> str:
    return "; ".join(format.describe() for format in side.formats)


def _layer(node: Node[Layer]) -> dict[str, Any]:
    layer = node.layer
    entry: dict[str, Any] = {
        "kind": layer.summary,
        "reads": list(node.inputs),
        "inputs": sum(shape.size for shape in layer.input_shapes),
        "outputs": layer.output_shape.size,
        "shape": str(layer.output_shape),
        "multiplies": layer.multiplies,
        "activation": str(node.activation),
    }
    if isinstance(layer, Weighted):
        ends = [float(layer.weights.min()), float(layer.weights.max())]
        entry |= {"gain": layer.gain, "weight_range": ends}
    return entry


def _fixed_layer(node: Node[Layer], fixed: FixedNode[Layer]) -> dict[str, Any]:
    output = fixed.output.format
    entry: dict[str, Any] = {
        "input_format": str((fixed.input_tensors or [fixed.output])[0].format),
        "weight_format": fixed.weight_format and str(fixed.weight_format),
        "weight_bits": fixed.weight_format and fixed.weight_format.bits,
        "output_format": str(output),
        "output_scale": output.scale,
        "output_zero": output.zero,
        "output_range": output.decode(np.array(fixed.requant.output_range)).tolist(),
        "sum_bounds": list(fixed.accumulator_bounds),
        "sum_bits": signed_bits(*fixed.accumulator_bounds),
        "constant_bytes": fixed.constant_bytes,
    }
    if isinstance(node.layer, Weighted) and isinstance(fixed.layer, Weighted):
        lost = (fixed.layer.weights == 0) & (node.layer.weights != 0)
        entry["rounded_to_zero"] = float(lost.mean())
    return entry


def with_comparison(description: dict[str, Any], comparison: Comparison | None) -> dict[str, Any]:
    if not comparison:
        return description
    doubt = comparison.doubt()
    notes = [*description["notes"], *filter(None, [doubt])]
    figures = comparison.figures() | comparison.against_original()
    if comparison.by_tensor:
        pairs = zip(description["output_tensors"], comparison.by_tensor, strict=True)
        figures["output_tensors"] = [entry | each.figures() for entry, each in pairs]
    return description | figures | {"doubt": doubt, "notes": notes}
