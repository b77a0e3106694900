"""A pandas data frame, which is read as its CSV file would be."""

from dataclasses import replace
from typing import Any

import numpy as np

from fixedbp.datasets import recordings
from fixedbp.datasets.dataset import Dataset
from fixedbp.datasets.options import ReadOptions
from fixedbp.datasets.tree import DataFile
from fixedbp.errors import InputError, about

_NAME = "the data frame"


def is_table(x: Any) -> bool:
    """One whose columns only have numbers for names is a plain array."""
    return hasattr(x, "to_csv") and any(isinstance(name, str) for name in getattr(x, "columns", ()))


def load(frame: Any, y: Any, options: ReadOptions) -> Dataset:
    """With a `y`, all of the frame's columns are features."""
    has_clock = frame.index.dtype.kind == "M"
    if y is not None:
        if len(targets := np.asarray(y)) != len(frame):
            raise InputError(f"there are {len(frame):,} samples, but {len(targets):,} labels")
        targets = targets.reshape(len(frame), -1)
        names = list(map(str, getattr(y, "columns", ()))) or _target_names(
            targets.shape[1], options
        )
        numeric = () if options.model else tuple(map(str, frame.select_dtypes("number").columns))
        options = replace(options, target_columns=tuple(names), keep_columns=numeric)
        frame = frame.copy(deep=False)
        for name, column in zip(names, targets.T, strict=True):
            if name in frame.columns:
                raise InputError(f"{_NAME} has a column {name!r}, which is also the name of y")
            frame[name] = column
    content = frame.to_csv(
        index=has_clock, index_label=frame.index.name or "time" if has_clock else None
    )
    with about(_NAME):
        file = DataFile(_NAME, content.encode(errors="replace"))
        return recordings.load_file(file, replace(options, header=True, decimal="."))


def _target_names(count: int, options: ReadOptions) -> list[str]:
    if len(known := options.columns.targets) == count:
        return list(known)
    return ["target"] if count == 1 else [f"target {number}" for number in range(count)]
