"""fixedbp's own model files: an .npz of plain arrays, with one JSON description."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import cattrs
import numpy as np

from fixedbp.errors import InputError, parsing
from fixedbp.files import Arrays, PathLike, read_npz, real_numbers, write_files
from fixedbp.frontends.front_end import FrontEnd
from fixedbp.graph import FixedNetwork, FixedNode, Layer, Network, Node, Wiring
from fixedbp.graph.graph import Graph
from fixedbp.graph.layer import Box
from fixedbp.graph.wiring import PLAIN
from fixedbp.models.head import Head
from fixedbp.models.migration import MIGRATIONS, Json
from fixedbp.models.model import Decimals, History, Model, QuantizedModel, SourceFile, float_model
from fixedbp.models.prequantized import Prequantized
from fixedbp.models.samples import KeptData
from fixedbp.numeric.activations import Activation
from fixedbp.numeric.formats import Format, WeightFormat
from fixedbp.numeric.requantization import Requantization

FORMAT_VERSION = 3
DESCRIPTION = "fixedbp"

T = TypeVar("T")

_KIND = "fixedbp model"
_ARRAY = "array"
"""The description has {"array": NAME} in the place of each array."""
_SHORT_NAMES = {"weights": "W", "bias": "b"}


@dataclass
class _NodeEntry:
    kind: str
    layer: Json
    inputs: tuple[int, ...]


@dataclass
class _FloatNodeEntry(_NodeEntry):
    activation: Activation


@dataclass
class _FixedNodeEntry(_NodeEntry):
    requantization: Requantization
    weight_format: WeightFormat | None

    def __post_init__(self) -> None:
        # This fails if a lookup table does not cover its inputs.
        _ = self.requantization.output_range


@dataclass
class _FloatEntry:
    front: FrontEnd
    nodes: list[_FloatNodeEntry]
    head: Head
    data: KeptData
    history: History
    source_file: SourceFile | None = None
    wiring: Wiring = PLAIN


@dataclass
class _FixedEntry:
    input_format: Format
    nodes: list[_FixedNodeEntry]
    options: str
    input_box: Box
    error_bound: float
    decimals: Decimals
    max_bytes: int | None
    prequantized: Prequantized | None = None
    original: Json | None = None
    wiring: Wiring = PLAIN


@dataclass
class _ModelEntry:
    """A file's description. cattrs checks it against these records before anything reads it."""

    float: _FloatEntry
    fixed: _FixedEntry | None = None
    integers: Json | None = None


def save(model: Model | QuantizedModel, path: PathLike) -> None:
    """Write a model file. The same model always gives the same bytes."""
    arrays: Arrays = {}
    description = {"version": FORMAT_VERSION} | _put_model(model, arrays)
    content = io.BytesIO()
    text = np.array(json.dumps(description))
    np.savez_compressed(content, allow_pickle=False, **{DESCRIPTION: text}, **arrays)
    write_files({Path(path): content.getvalue()})


def stored_kind(path: Path) -> str | None:
    """ "float" or "quantized"; None if it is not a model file of fixedbp's."""
    try:
        with zipfile.ZipFile(path) as archive:
            if f"{DESCRIPTION}.npy" not in archive.namelist():
                return None
        text = str(read_npz(path, only=DESCRIPTION)[DESCRIPTION])
        return "quantized" if "fixed" in json.loads(text) else "float"
    except (zipfile.BadZipFile, InputError, ValueError):
        return None


def restore(arrays: Arrays) -> Model | QuantizedModel:
    with parsing(_KIND):
        description = dict(json.loads(str(arrays[DESCRIPTION])))
        version = int(description.pop("version"))
    if version > FORMAT_VERSION:
        raise InputError(
            f"format version {version} is newer than this fixedbp reads ({FORMAT_VERSION}): "
            "upgrade fixedbp"
        )
    for name, array in arrays.items():
        if array.dtype.kind != "U":
            real_numbers(array, name)
    description = _with_arrays(description, arrays)
    try:
        for older in range(version, FORMAT_VERSION):
            description = MIGRATIONS[older](description, arrays)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        # A migration only looks up and copies the file's entries.
        raise InputError(f"it does not have the entries of version {version} ({error})") from error
    return _get_model(description)


def _put_model(model: Model | QuantizedModel, arrays: Arrays) -> Json:
    entry = {"float": _put_float(float_model(model), arrays)}
    if isinstance(model, Model) and model.integers:
        entry["integers"] = _put_second(model.integers, arrays)
    return (
        entry | {"fixed": _put_fixed(model, arrays)} if isinstance(model, QuantizedModel) else entry
    )


def _put_second(model: QuantizedModel, arrays: Arrays) -> Json:
    """A second model in the file. Its arrays get names of their own."""
    unnamed: Arrays = {}
    entry: Json = _put(
        _with_arrays(_put_model(model, unnamed), unnamed), arrays, "second_{}", nested=True
    )
    return entry


def _get_model(description: Json) -> Model | QuantizedModel:
    entry = _get(description, _ModelEntry)
    model = _get_float(entry.float)
    if entry.integers:
        return model.read_from(_get_second(entry.integers))
    return _get_fixed(model, entry.fixed) if entry.fixed else model


def _get_second(description: Json) -> QuantizedModel:
    if not isinstance(model := _get_model(description), QuantizedModel):
        raise InputError("the second model in it has no integers")
    return model


def _put_float(model: Model, arrays: Arrays) -> Json:
    return {
        "front": _put(model.front, arrays, "input_{}"),
        "nodes": [
            _put_place(node, arrays, f"{{}}{number}") | {"activation": _plain(node.activation)}
            for number, node in enumerate(model.network.nodes, 1)
        ],
        "wiring": _plain(model.network.wiring),
        "head": _put(model.head, arrays, "output_{}"),
        "data": {
            "calibration": _put(model.calibration, arrays, "{}_calibration"),
            "test": _put(model.test, arrays, "{}_test"),
            "box": _put(model.data.box, arrays, "input_box{}"),
            "excerpt": _put(model.data.excerpt, arrays, "{}_excerpt"),
            "normal": _put(model.data.normal, arrays, "{}_normal"),
            "streams": _put(model.data.streams, arrays, "{}_streams"),
            "validation": _put(model.data.validation, arrays, "{}_validation"),
        },
        "history": _plain(model.history),
        "source_file": _plain(model.source_file),
    }


def _get_float(entry: _FloatEntry) -> Model:
    nodes = tuple(Node(_get_layer(n), n.inputs, n.activation) for n in entry.nodes)
    network = Network(nodes, entry.wiring)
    return Model(entry.front, network, entry.head, entry.data, entry.history, entry.source_file)


def _put_fixed(model: QuantizedModel, arrays: Arrays) -> Json:
    nodes = []
    for number, node in enumerate(model.network.nodes, 1):
        names = f"fixed_{{}}{number}"
        # A table is stored, not rebuilt, so that no maths library can change a model's bits.
        requant, weights = _put(node.requant, arrays, names), _plain(node.weight_format)
        nodes.append(
            _put_place(node, arrays, names) | {"requantization": requant, "weight_format": weights}
        )
    return {
        "input_format": _plain(model.network.tensors[0].format),
        "nodes": nodes,
        "wiring": _plain(model.network.wiring),
        "options": model.options,
        "input_box": _put(model.input_box, arrays, "fixed_input_box{}"),
        "error_bound": model.error_bound,
        "decimals": _plain(model.decimals),
        "max_bytes": model.max_bytes,
        "prequantized": _put(model.prequantized, arrays, "softmax_{}"),
        "original": model.original and _put_second(model.original, arrays),
    }


def _get_fixed(source: Model, entry: _FixedEntry) -> QuantizedModel:
    nodes = [
        FixedNode(_get_layer(n), n.inputs, (), n.requantization, n.weight_format)
        for n in entry.nodes
    ]
    Graph(tuple(nodes), entry.wiring)  # This refuses nodes that cannot be linked.
    return QuantizedModel(
        source,
        FixedNetwork.linked(nodes, entry.input_format, entry.wiring),
        entry.options,
        entry.input_box,
        entry.error_bound,
        entry.decimals,
        entry.max_bytes,
        entry.prequantized,
        _get_second(entry.original) if entry.original else None,
    )


def _put_place(node: Node[Layer] | FixedNode[Layer], arrays: Arrays, names: str) -> Json:
    return {
        "kind": node.layer.kind,
        "layer": _put(node.layer, arrays, names),
        "inputs": node.inputs,
    }


def _get_layer(node: _NodeEntry) -> Layer:
    if node.kind not in Layer.KINDS:
        raise InputError(f"it has a layer of the unknown kind {node.kind!r:.60}")
    if node.layer.get("factors") == []:
        raise InputError(f"its {node.kind} layer has no factors")
    return _get(node.layer, Layer.KINDS[node.kind])


def _is_array(kind: Any) -> bool:
    return getattr(kind, "__origin__", kind) is np.ndarray


# Without its detailed validation, cattrs cannot build a layer that has keyword-only fields.
_converter = cattrs.Converter(forbid_extra_keys=True)
_converter.register_structure_hook_func(_is_array, lambda array, _: array.view())
_converter.register_structure_hook(int | float, lambda number, _: number.real)
_converter.register_unstructure_hook_func(_is_array, lambda array: array)


def _plain(record: object) -> Any:
    return _converter.unstructure(record)


def _get(entry: Any, kind: type[T]) -> T:
    with parsing(_KIND):
        try:
            return _converter.structure(entry, kind)
        except cattrs.BaseValidationError as group:
            cause: BaseException = group
            while isinstance(cause, ExceptionGroup):
                cause = cause.exceptions[0]
            raise cause from group


def _put(record: object, arrays: Arrays, names: str, *, nested: bool = False) -> Any:
    """A record as JSON. Its arrays go into `arrays`, as `names` filled with their fields'.

    Where fields repeat, `nested` names each by its whole path.
    """

    def visit(value: Any, field: str) -> Any:
        if isinstance(value, np.ndarray):
            name = names.format(_SHORT_NAMES.get(field, field))
            assert name not in arrays
            arrays[name] = value
            return {_ARRAY: name}
        if isinstance(value, dict):
            return {
                key: visit(item, f"{field}/{key}" if nested else key) for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [visit(item, f"{field}_{index}") for index, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    return visit(_plain(record), "")


def _with_arrays(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, dict):
        if set(value) == {_ARRAY}:
            if (name := str(value[_ARRAY])) not in arrays:
                raise InputError(f"its array {name:.60} is missing")
            return arrays[name]
        return {key: _with_arrays(item, arrays) for key, item in value.items()}
    return [_with_arrays(item, arrays) for item in value] if isinstance(value, list) else value
