"""Open any model."""

import os
from pathlib import Path
from typing import Any

from fixedbp import importers
from fixedbp.datasets import Data
from fixedbp.errors import InputError, about
from fixedbp.files import PathLike, check_file, read_npz
from fixedbp.importers import in_memory, plain
from fixedbp.importers.lengths import Length, Shapes
from fixedbp.models import store
from fixedbp.models.model import Model, QuantizedModel, with_source_file


def load(
    source: PathLike | Any,
    *,
    length: int | None = None,
    data: Data | None = None,
    shape: Shapes | None = None,
) -> Model | QuantizedModel:
    """A model from a file, or from an object of PyTorch, Keras, ONNX or scikit-learn, or bytes.

    If it leaves the length of its sequences open, that is `length`, or that of `data`.
    A PyTorch module's input has the `shape` of one sample, or a list of them; or that of `data`.
    """
    if isinstance(source, Model | QuantizedModel):
        return source
    if not isinstance(source, str | os.PathLike):
        return in_memory.load(source, Length(length, data, shape))
    path = Path(source)
    with about(path):
        check_file(path)
        with path.open("rb") as stream:
            is_zip, suffix = stream.read(2) == b"PK", path.suffix.lower()
        if suffix != ".npz" and (not is_zip or suffix in (".keras", ".pt", ".pth")):
            return with_source_file(importers.load(path, Length(length, data)), path)
        arrays = read_npz(path)
        model = store.restore(arrays) if store.DESCRIPTION in arrays else plain.from_arrays(arrays)
        return with_source_file(model, path)


def save(model: Model | QuantizedModel | PathLike | Any, path: PathLike) -> None:
    """Write a model file. The same model always gives the same bytes."""
    store.save(load(model), path)


def load_exact(source: PathLike | Any, data: Data | None = None) -> Model | QuantizedModel:
    """Loads as `load` does, but an integer file gives its integers."""
    model = load(source, data=data)
    return model.integers or model if isinstance(model, Model) else model


def load_quantized(source: PathLike | Any, data: Data | None = None) -> QuantizedModel:
    model = load_exact(source, data)
    if not isinstance(model, QuantizedModel):
        if not isinstance(source, str | os.PathLike):
            raise InputError("this is a float model: give what fixedbp.quantize makes of it")
        raise InputError(f"{source}: this is a float model: run `fixedbp quantize {source}` first")
    return model
