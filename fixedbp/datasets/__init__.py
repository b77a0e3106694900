"""Reading data. Each format is one module with a `load(path, options)`."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedbp import files, limits
from fixedbp.datasets import arrays, data_frames, folders, idx, labels, recordings, splits, tree
from fixedbp.datasets.dataset import Dataset, Part
from fixedbp.datasets.exports import edge_impulse, sensors, ucr
from fixedbp.datasets.in_memory import Gathered, gather
from fixedbp.datasets.options import ReadOptions
from fixedbp.datasets.recordings import sources
from fixedbp.datasets.tree import DataFile, Tree
from fixedbp.errors import InputError, about
from fixedbp.files import PathLike, check_file
from fixedbp.frontends.pictures.decode import SUFFIXES

Data: TypeAlias = (
    PathLike | Dataset | Gathered | NDArray[Any] | Iterable[Any] | Callable[[], Iterable[Any]]
)
"""A path, an `x`, a pair `(x, y)`, a mapping with a data .npz's keys, a data frame or a loader.

An `x` is an array or tensor of samples, or a list or mapping with such an array for each input.
"""

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


def bundled(name: str) -> Path:
    return files.bundled("data") / name


def read(data: Data, options: ReadOptions) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if not isinstance(data, str | os.PathLike):
        return _checked(_of_objects(gather(data), options), options)
    path = Path(data)
    with about(path):
        return _checked(replace(_load(path, options), name=str(path)), options)


def _of_objects(data: Any, options: ReadOptions) -> Dataset:
    if isinstance(data, Gathered):
        dataset = _of_objects(data.joined(options), options)
        return replace(dataset, notes=(*data.notes, *dataset.notes))
    if isinstance(data, Mapping):
        return arrays.from_mapping(data, options)
    x, y = data if isinstance(data, tuple | list) and _is_pair(data, options) else (data, None)
    return (data_frames.load if data_frames.is_table(x) else arrays.from_pair)(x, y, options)


def _is_pair(data: tuple[Any, ...] | list[Any], options: ReadOptions) -> bool:
    """Whether it is `(x, y)`, and not an array for each input."""
    ports = options.model.front.ports if options.model else ()
    if isinstance(data, list):  # as a DataLoader's batch is; samples would be shaped alike
        x, y = (getattr(each, "shape", ()) for each in data) if len(data) == 2 else ((), ())
        return not ports and x != y and x[:1] == y[:1]
    if len(data) != 2 or not ports or not isinstance(data[0], np.ndarray):
        return len(data) == 2
    return bool(data[0].shape[-1:] == (options.inputs,))


def _checked(dataset: Dataset, options: ReadOptions) -> Dataset:
    """What the labels leave open for a new model."""
    train = dataset.train
    if options.inputs is not None or not train:
        return dataset
    if options.hold_out_by:
        _check_groups(train, options)
    if train.y is None:
        return dataset
    if options.task == "anomaly" and len(np.unique(train.y)) == 1:
        # Whatever the one label is called, it is what the user takes as normal.
        return replace(dataset, train=replace(train, y=None))
    if not options.task and labels.may_be_counts(train.y) and not _are_pictures(train):
        raise InputError(
            f"its targets are {len(np.unique(train.y)):,} whole numbers, which may be classes or "
            "amounts: say which with --task classification or --task regression"
        )
    return dataset


def _are_pictures(part: Part) -> bool:
    """Windows of readings are seldom square, or bytes."""
    if not (layout := part.layout) or not layout.is_picture:
        return False
    return part.x.dtype == np.uint8 or layout.height == layout.width


def _check_groups(part: Part, options: ReadOptions) -> None:
    if part.groups is None:
        raise InputError("--hold-out-by names a column, so is for tables and logs")
    y, strata = part.y, np.zeros(len(part))
    if y is not None and options.task in (None, "classification") and labels.look_like_classes(y):
        strata = labels.strata(y)
    if not splits.by_group(part.groups, strata, np.ones(len(part)), 0).any():
        raise InputError(
            f"--hold-out-by {options.hold_out_by}: to hold out any of its "
            f"{len(np.unique(part.groups)):,} values would leave a class with nothing to train on"
        )


def _load(path: Path, options: ReadOptions) -> Dataset:
    if path.is_dir():
        return (idx.load if idx.image_files(path) else _many_files)(path, options)
    check_file(path)
    name, file = path.name.lower(), DataFile(str(path), path)
    if name.endswith((".npz", ".npy")):
        return arrays.load(path, options)
    if name.endswith(_ARCHIVES):
        return _many_files(path, options)
    if name.endswith(tuple(SUFFIXES)):
        return folders.load_file(path)
    if ucr.is_series(file, options):
        return ucr.load([file], options, [])
    if idx.NAME.fullmatch(name):
        return idx.load(path, options)
    return recordings.load_file(file, options)


def _many_files(path: Path, options: ReadOptions) -> Dataset:
    """The commonest kind of file is the data. A note names the files that are not read."""
    skipped: list[str] = []
    files = edge_impulse.labelled(sensors.unzipped(tree.members(path)), skipped)
    kinds = {"pictures": Tree(), "sounds": Tree(), "logs": Tree(), "series": Tree()}
    for name, file in files.items():
        kind = "series" if ucr.is_series(file, options) else sources.kind_of(file)
        if kind := "pictures" if name.suffix.lower() in SUFFIXES else kind:
            kinds[kind][name] = file
    # Logs may come with a plot, and pictures or sounds with a list or a caption each.
    weights = {"pictures": 2 * (not options.as_recordings), "sounds": 2, "logs": 1, "series": 1000}
    if options.inputs is not None and not options.as_recordings:
        weights["pictures"] = limits.PICTURES.most
    kind = max(kinds, key=lambda each: weights[each] * len(kinds[each]))
    if not weights[kind] * len(data := kinds[kind]):
        others = f", only {labels.listing((file.name for file in files.values()), 3)}" * bool(files)
        raise InputError(f"there are no pictures or recordings in it{others}")
    skipped += [file.name for name, file in files.items() if name not in data]
    if kind == "series":
        dataset = ucr.load(list(data.values()), options, skipped)
    else:
        dataset = (folders if kind == "pictures" else recordings).load(data, options, skipped)
    return replace(dataset, notes=(*tree.passed_over(skipped), *dataset.notes))
