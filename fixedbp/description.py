"""A model in plain figures: what `inspect`, `quantize` and the report say about it."""

from typing import Any

from fixedbp.arith import signed_bits
from fixedbp.evaluation import Comparison, bound_statement
from fixedbp.model import Model, QuantizedModel, float_model


def describe(model: Model | QuantizedModel) -> dict[str, Any]:
    source = float_model(model)
    layers: list[dict[str, Any]] = [
        {
            "inputs": layer.inputs,
            "outputs": layer.outputs,
            "activation": layer.activation.name,
            "gain": layer.gain,
            "weight_range": [float(layer.weights.min()), float(layer.weights.max())],
        }
        for layer in source.network.layers
    ]
    description: dict[str, Any] = {
        "kind": "float",
        "task": "classification" if source.classes else "regression",
        "sizes": source.network.sizes,
        "classes": source.classes,
        "preparation": source.preparation and source.preparation.describe(),
        "weights": sum(layer.weights.size for layer in source.network.layers),
        "float_bytes": sum(
            4 * (layer.weights.size + layer.outputs) for layer in source.network.layers
        ),
        "layers": layers,
        "notes": list(source.notes),
    }
    for name, samples in (("calibration", source.calibration), ("test", source.test)):
        description[f"{name}_samples"] = len(samples) if samples else 0
    if source.test and source.test.drawn_from:
        description["notes"].append(
            f"The model keeps a sample of its test set: "
            f"{len(source.test):,} of {source.test.drawn_from:,}."
        )
    if isinstance(model, Model):
        return description

    for entry, fixed in zip(layers, model.network.layers, strict=True):
        entry |= {
            "input_format": str(fixed.input_format),
            "weight_format": fixed.weight_format,
            "weight_bits": fixed.weight_bits,
            "output_format": str(fixed.rule.output_format),
            "output_range": [fixed.rule.output_format.lsb * end for end in fixed.rule.output_range],
            "sum_bounds": list(fixed.sum_bounds),
            "sum_bits": signed_bits(*fixed.sum_bounds),
            "constant_bytes": fixed.constant_bytes,
        }
    return description | {
        "kind": "quantized",
        "options": model.options,
        "input_format": model.network.input_format.describe(),
        "output_format": model.network.output_format.describe(),
        "constant_bytes": model.constant_bytes,
        "error_bound": model.error_bound,
        "error_bound_statement": bound_statement(model),
        "fingerprint": f"{model.fingerprint:08X}",
    }


def with_comparison(description: dict[str, Any], comparison: Comparison | None) -> dict[str, Any]:
    if not comparison:
        return description
    notes = [*description["notes"], *filter(None, [comparison.doubt()])]
    return description | comparison.figures() | {"notes": notes}
