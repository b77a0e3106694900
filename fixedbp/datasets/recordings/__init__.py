"""Sensor logs and sound: one file, a file for each class, or a folder for each class."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fixedbp import limits
from fixedbp.datasets import tables, tree
from fixedbp.datasets.dataset import Dataset, Part
from fixedbp.datasets.exports import sensors
from fixedbp.datasets.options import ReadOptions
from fixedbp.datasets.recording import Recording
from fixedbp.datasets.recordings import checks, evidence, logs, roles, sources
from fixedbp.datasets.recordings.logs import Stretch
from fixedbp.datasets.tables.cells import Cells
from fixedbp.datasets.tree import DataFile, Tree
from fixedbp.errors import InputError

_MOST_NOTES = 6


def load_file(file: DataFile, options: ReadOptions) -> Dataset:
    """A sound, or a table: of readings or, if nothing speaks for that, of samples."""
    source = sources.read(file, options, notes := list[str](), [])

    def as_recordings(*more: str) -> Dataset:
        reader = _Reader(options, [*more, *notes], [])
        return reader.dataset(reader.part([file], [source], None), None)

    if isinstance(source, Recording) or options.as_recordings or file.name.endswith(".json"):
        return as_recordings()
    is_open = options.as_recordings is None and not options.target_columns
    if is_open and options.task != "regression" and evidence.may_be_log(source):
        with suppress(InputError):
            log = as_recordings("Took the rows as recordings; --window 1 takes each as a sample.")
            if evidence.is_log(source, log.for_testing, options.task != "anomaly"):
                return log
    return tables.dataset(source, options)


def load(files: Tree, options: ReadOptions, skipped: list[str]) -> Dataset:
    first, reader = next(iter(files)), _Reader(options, [], skipped)
    if len(files) == 1 and not options.as_recordings and first.name.endswith(sources.TABLES):
        raise InputError(f"it holds one table, {first}: give that file itself")
    train, test = tree.split(files, skipped, lambda name: len(name.parts) > 1)
    return reader.dataset(reader.part_of(train), reader.part_of(test) if test else None)


class _Reader:
    """The training logs determine the channels, and the others are matched to them."""

    def __init__(self, options: ReadOptions, notes: list[str], skipped: list[str]) -> None:
        if options.task == "multilabel":
            raise InputError("--task multilabel is not for recordings, which have one label each")
        self.options, self.notes, self.skipped, self.gaps = options, notes, skipped, 0
        self.classes = set[str]()

    def dataset(self, train: Part, test: Part | None) -> Dataset:
        options, notes = self.options, list(dict.fromkeys(self.notes))
        if options.inputs is None and not options.keep_columns:
            parts = [train, test] if test and options.task != "anomaly" else [train]
            checks.check_scales(parts, options.columns)
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES:,} more such notes."]
        if self.gaps:
            places = f"{self.gaps:,} place{'s' * (self.gaps > 1)}"
            notes.append(f"Readings are missing in {places}; no window spans one.")
        dataset = Dataset(train, test, options.columns, grouped_by=options.hold_out_by)
        return replace(dataset, notes=tuple(notes), split=tree.SPLIT if test else None)

    def part_of(self, files: Tree) -> Part:
        if sources.kind_of(next(iter(files.values()))) == "logs":
            files = sensors.takes(files, self.skipped)
        names = tree.in_order(files)
        folders = [name.parts[0] for name in names if len(name.parts) > 1]
        # An app's folder is one recording, and is named as a file would be.
        are_takes = all(isinstance(files[n], sensors.Take) and len(n.parts) == 2 for n in names)
        if is_in_folders := 1 < len(set(folders)) < len(folders) + (not are_takes):
            self.skipped += [files[name].name for name in names if len(name.parts) == 1]
            names = [name for name in names if len(name.parts) > 1]
        found, values = [], 0
        for name in names:
            found.append(each := sources.read(files[name], self.options, self.notes, self.skipped))
            values += (each.numbers if isinstance(each, Cells) else each.values).size
            limits.READINGS.check(values)
        return self.part([files[name] for name in names], found, folders if is_in_folders else None)

    def part(
        self, files: list[DataFile], found: list[Cells | Recording], folders: list[str] | None
    ) -> Part:
        """The class is from a list of labels, a column, the folder, or the file's name."""
        options = self.options
        cells = {
            f.name: each for f, each in zip(files, found, strict=True) if isinstance(each, Cells)
        }
        if cells and not options.task and _is_regression(cells.values(), options):
            options = replace(options, task="regression")
        named = folders or tree.labels_in_names(files, options, self.classes)
        has_labels = bool(folders) or any(file.label or file.spans for file in files)
        needs_labels = options.inputs is None and not has_labels
        needs_labels &= options.task not in ("anomaly", "regression")
        by_file = [[Stretch(each)] for each in found if isinstance(each, Recording)]
        if cells and by_file:
            raise InputError("it holds both sound and sensor logs")
        if cells:
            by_file, columns = logs.read(cells, options, needs_labels, self.notes)
            self.options = replace(options, columns=columns)
        if needs_labels and named[0] and not by_file[0][0].label:
            self.notes.append("Took the classes from the files' names.")
        labelled = map(_labelled, files, by_file, named, [bool(folders)] * len(files))
        stretches = [each for of_file in labelled for each in of_file]
        self.gaps += sum(each.follows_gap for each in stretches)
        x, y, groups = zip(*((s.recording, s.label, s.group) for s in stretches), strict=True)
        self.classes |= set(filter(None, y))
        # Edge Impulse keeps a sample that is no series as a file of one row.
        are_rows = (
            len(cells) > 1 and max(map(len, cells.values())) == 1 and not options.as_recordings
        )
        return Part(
            np.concatenate([each.values for each in x]) if are_rows else np.array(x),
            None if None in y or (cells and options.task == "regression") else np.array(y),
            groups=None if None in groups else np.array(groups),
        )


def _is_regression(tables: Iterable[Cells], options: ReadOptions) -> bool:
    if options.model and options.model.head.task:
        return options.model.head.task == "regression"
    with suppress(InputError):  # Reading the logs then names the one that lacks a column.
        return roles.are_quantities(tables, options)
    return False


def _labelled(
    file: DataFile, stretches: list[Stretch], name: str | None, is_folder: bool
) -> list[Stretch]:
    if file.spans:
        return [
            Stretch(whole.piece(a, b), label)
            for whole in (each.recording for each in stretches)
            for start, stop, label in file.spans
            if (a := max(start - whole.start, 0)) < (b := min(stop - whole.start, whole.length))
        ]
    # A folder's name outranks a column that says the same all through a file.
    is_outranked = is_folder and len({each.label for each in stretches}) == 1
    label = file.label or (name if is_outranked else None)
    return [replace(each, label=label or each.label or name) for each in stretches]
