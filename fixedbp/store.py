"""fixedbp's own model files: an .npz of plain arrays, with one JSON description."""

import io
import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fixedbp.activations import Activation
from fixedbp.errors import InputError, parsing
from fixedbp.files import Arrays, PathLike, real_numbers, write_files
from fixedbp.layers import Dense, FixedDense, Rule
from fixedbp.model import Model, QuantizedModel, Samples, float_model
from fixedbp.network import FixedNetwork, Network
from fixedbp.pictures import Preparation
from fixedbp.qformat import QFormat
from fixedbp.scaling import Scaling
from fixedbp.tables import Table

FORMAT_VERSION = 1
DESCRIPTION = "fixedbp"

_Json = dict[str, Any]


def save(model: Model | QuantizedModel, path: PathLike) -> None:
    """Write a model file. The same model always gives the same bytes."""
    arrays: Arrays = {}
    description = {"version": FORMAT_VERSION, "float": _put_float(float_model(model), arrays)}
    if isinstance(model, QuantizedModel):
        description["fixed"] = _put_fixed(model, arrays)
    content = io.BytesIO()
    text = np.array(json.dumps(description))
    np.savez_compressed(content, allow_pickle=False, **{DESCRIPTION: text}, **arrays)
    write_files({Path(path): content.getvalue()})


def is_model_file(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return f"{DESCRIPTION}.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def restore(arrays: Arrays) -> Model | QuantizedModel:
    with parsing("fixedbp model"):
        description = json.loads(str(arrays[DESCRIPTION]))
        if description["version"] > FORMAT_VERSION:
            raise InputError(
                f"format version {description['version']} is newer than this fixedbp reads "
                f"({FORMAT_VERSION}): upgrade fixedbp"
            )
        arrays = {name: real_numbers(a, name) for name, a in arrays.items() if name != DESCRIPTION}
        model = _get_float(description["float"], arrays)
        return _get_fixed(model, description["fixed"], arrays) if "fixed" in description else model


def _put_float(model: Model, arrays: Arrays) -> _Json:
    for number, layer in enumerate(model.network.layers, 1):
        arrays |= {f"W{number}": layer.weights, f"b{number}": layer.bias}
    for name, scaling in (("input", model.input_scaling), ("output", model.output_scaling)):
        arrays |= {f"{name}_offset": scaling.offset, f"{name}_unit": scaling.unit}
    if model.input_box:
        arrays["input_box"] = np.array(model.input_box)
    drawn_from = {}
    for name, samples in (("calibration", model.calibration), ("test", model.test)):
        if samples:
            drawn_from[name] = samples.drawn_from
            arrays[f"x_{name}"] = samples.x
            if samples.y is not None:
                arrays[f"y_{name}"] = samples.y
    arrays["losses"] = np.array(model.losses)
    return {
        "layers": [
            {"kind": "dense", "activation": asdict(layer.activation), "gain": layer.gain}
            for layer in model.network.layers
        ],
        "classes": model.classes,
        "guessed": sorted(model.guessed),
        "preparation": model.preparation and asdict(model.preparation),
        "columns": model.columns,
        "target_columns": model.target_columns,
        "target_places": model.target_places,
        "drawn_from": drawn_from,
        "notes": model.notes,
    }


def _get_float(entry: _Json, arrays: Arrays) -> Model:
    layers = [
        Dense(arrays[f"W{n}"], arrays[f"b{n}"], Activation(**layer["activation"]), layer["gain"])
        for n, layer in enumerate(entry["layers"], 1)
    ]
    samples = {
        name: Samples(arrays[f"x_{name}"], arrays.get(f"y_{name}"), count)
        for name, count in entry["drawn_from"].items()
    }
    box = arrays.get("input_box")
    return Model(
        Network(tuple(layers)),
        entry["classes"] and tuple(entry["classes"]),
        Scaling(arrays["input_offset"], arrays["input_unit"]),
        Scaling(arrays["output_offset"], arrays["output_unit"]),
        guessed=frozenset(entry["guessed"]),
        preparation=entry["preparation"] and Preparation(**entry["preparation"]),
        columns=tuple(entry["columns"]),
        target_columns=tuple(entry["target_columns"]),
        target_places=tuple(entry["target_places"]),
        input_box=None if box is None else (box[0], box[1]),
        calibration=samples.get("calibration"),
        test=samples.get("test"),
        losses=tuple(arrays["losses"].tolist()),
        notes=tuple(entry["notes"]),
    )


def _put_fixed(model: QuantizedModel, arrays: Arrays) -> _Json:
    layers = []
    for number, layer in enumerate(model.network.layers, 1):
        rule, table = layer.rule, layer.rule.table
        arrays |= {
            f"fixed_W{number}": layer.weights.astype(np.int32),
            f"fixed_b{number}": layer.bias,
            f"fixed_fracs{number}": layer.weight_fracs,
            f"fixed_shifts{number}": rule.shifts,
        }
        # The table is stored, not rebuilt, so that no maths library can change a model's bits.
        if table:
            arrays[f"fixed_table{number}"] = table.knots
        layers.append(
            {
                "weight_bits": layer.weight_bits,
                "multiplier": rule.multiplier,
                "rounded_format": asdict(rule.rounded_format),
                "saturation": [rule.low, rule.high],
                "table": table and [table.first, table.step_bits, table.guard_bits],
                "output_format": asdict(rule.output_format),
            }
        )
    arrays["fixed_input_box"] = np.array(model.input_box)
    return {
        "input_format": asdict(model.network.input_format),
        "layers": layers,
        "options": model.options,
        "error_bound": model.error_bound,
        "max_bytes": model.max_bytes,
        "range_assumed": model.range_assumed,
    }


def _get_fixed(source: Model, entry: _Json, arrays: Arrays) -> QuantizedModel:
    layers: list[FixedDense] = []
    input_format = QFormat(**entry["input_format"])
    input_range = input_format.storage.min, input_format.storage.max
    pairs = zip(entry["layers"], source.network.layers, strict=True)
    for number, (layer, original) in enumerate(pairs, 1):
        table = None
        if layer["table"]:
            first, step_bits, guard_bits = layer["table"]
            table = Table(first, step_bits, guard_bits, arrays[f"fixed_table{number}"])
        low, high = layer["saturation"]
        rule = Rule(
            original.activation,
            layer["multiplier"],
            arrays[f"fixed_shifts{number}"],
            QFormat(**layer["rounded_format"]),
            low,
            high,
            table,
            QFormat(**layer["output_format"]),
        )
        layers.append(
            FixedDense(
                arrays[f"fixed_W{number}"].astype(np.int64).reshape(original.weights.shape),
                arrays[f"fixed_b{number}"].reshape(original.outputs),
                layer["weight_bits"],
                arrays[f"fixed_fracs{number}"],
                input_format,
                input_range,
                rule,
            )
        )
        input_format, input_range = rule.output_format, rule.output_range
    low, high = arrays["fixed_input_box"]
    return QuantizedModel(
        source,
        FixedNetwork(tuple(layers)),
        entry["options"],
        (low, high),
        entry["error_bound"],
        entry["max_bytes"],
        entry["range_assumed"],
    )
