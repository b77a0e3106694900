"""numpy's .npz and .npy files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fixedbp.datasets import tensors
from fixedbp.datasets.dataset import Dataset, Part
from fixedbp.datasets.labels import listing
from fixedbp.datasets.options import ReadOptions
from fixedbp.errors import InputError, about
from fixedbp.files import read_npy, read_npz, real_numbers


def load(path: Path, options: ReadOptions) -> Dataset:
    if path.suffix.lower() == ".npy":
        return from_pair(read_npy(path), None, options)
    arrays = read_npz(path)
    if "W1" in arrays and "x_train" not in arrays:
        raise InputError("this is a model, not data")
    return from_mapping(arrays, options)


def from_mapping(arrays: Mapping[str, Any], options: ReadOptions) -> Dataset:
    found = {name.lower(): array for name, array in arrays.items()}
    notes: list[str] = []

    def named(end: str) -> Part | None:
        x = tensors.named(found, options, end) or found.get(f"x{end}")
        return None if x is None else part(x, found.get(f"y{end}"), options, notes, end)

    train, test, unsplit = map(named, ("_train", "_test", ""))
    if not (train or test or unsplit):
        ports = options.model.front.ports if options.model else ()
        names = f" ({listing(port.name for port in ports)})" if ports else ""
        raise InputError(
            "a data file holds x_train, y_train, x_test and y_test, "
            + f"or input_0 and so on for the model's inputs{names}, " * bool(options.model)
            + f"but this has {listing(arrays)}"
        )
    split = "the file's x_test" if test else None
    return Dataset(train or unsplit, test, notes=tuple(dict.fromkeys(notes)), split=split)


def from_pair(x: Any, y: Any, options: ReadOptions) -> Dataset:
    notes: list[str] = []
    return Dataset(part(x, y, options, notes), notes=tuple(dict.fromkeys(notes)))


def part(x: Any, y: Any, options: ReadOptions, notes: list[str], end: str = "") -> Part:
    """What the user should know about how it was read is added to `notes`."""
    if isinstance(x, Mapping):
        names = listing(x)
        if not (x := tensors.named({name.lower(): each for name, each in x.items()}, options)):
            raise InputError(f"{names} are not the names of the model's inputs")
    if (features := options.columns.features) and {*features} <= {*getattr(x, "columns", ())}:
        x = x[list(features)]  # a data frame's columns go by their names
    is_each = tensors.are_inputs(x, options)
    x = tensors.rows(x, options, notes) if is_each else real_numbers(x, f"x{end}")
    if x.ndim == 0:
        raise InputError(f"x{end} is one number, not an array of samples")
    x = tensors.in_real_values(x, options, notes)
    if x.ndim == 1:
        x = x.reshape(1, -1) if len(x) == options.inputs else x.reshape(-1, 1)
    if y is not None:
        y = np.atleast_1d(y)
        y = y.T if y.ndim == 2 and len(y) == 1 < len(x) else y
        y = np.char.decode(y, "utf-8", "replace") if y.dtype.kind == "S" else y
        y = y.astype(str) if y.dtype.kind in "UO" else real_numbers(y, f"y{end}")
    with about(f"x{end}"):
        return Part(x, y)
