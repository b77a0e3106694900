"""From data as it was read to a model's inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedbp import datasets
from fixedbp.datasets import Data, Dataset, Part, ReadOptions, labels
from fixedbp.datasets.recordings.checks import keep_option
from fixedbp.errors import InputError
from fixedbp.frontends.front_end import FrontEnd
from fixedbp.frontends.pictures import (
    Grey,
    NoCharacterError,
    PictureLayout,
    Pixels,
)
from fixedbp.frontends.pictures.polarity import reversed_rows
from fixedbp.frontends.shapes import as_rows, is_one_sample
from fixedbp.models.model import Model, QuantizedModel
from fixedbp.numeric.arithmetic import Floats, Mask
from fixedbp.numeric.formats import Format
from fixedbp.preprocessing.windows import unlike_training, windows

_MOST_REVERSED_SHARE = 0.02

_FOR_SOUND = "--features micro or --features RECIPE.toml"
_FOR_LOGS = "--features raw, and --stride for the readings between windows"


@dataclass(frozen=True, eq=False)
class Prepared:
    """A part's samples as a model's inputs."""

    part: Part
    """Recordings have become their windows."""
    x: NDArray[Any]
    """A row, in the user's units, for each sample that has no fault."""
    faults: dict[int, str] = field(default_factory=dict)
    """Why some pictures get no class, by their place in the part."""
    notes: tuple[str, ...] = ()
    """What the user should be told about the rows that there are."""

    @property
    def used(self) -> Mask:
        return ~np.isin(np.arange(len(self.part)), list(self.faults))

    def usable(self, notes: list[str]) -> tuple[NDArray[Any], Mask]:
        """The rows, and which samples they are. What was done or left out is added to `notes`."""
        causes = dict.fromkeys(self.faults.values())
        if len(self.faults) == len(self.part):
            raise NoCharacterError(", or ".join(causes))
        notes += self.notes
        for cause in causes:
            all_names = self.part.names
            names = [all_names[row] for row, fault in self.faults.items() if fault == cause]
            notes.append(
                f"Left out {len(names)} pictures in which {cause}: {labels.listing(names, 5)}."
            )
        return self.x, self.used


def read(data: Data, options: ReadOptions) -> Dataset:
    dataset = datasets.read(data, options)
    return dataset.with_parts(Part.inverted) if options.invert else dataset


def read_for(
    model: Model,
    data: Data,
    options: ReadOptions | None = None,
    opened: Model | QuantizedModel | None = None,
) -> Dataset:
    """Read data with what the model knows about its columns and its shape.

    `model` is the float model of `opened`, which shows what an integer file's tensors stand for.
    """

    def stacked(part: Part) -> Part:
        if part.is_recordings and not model.front.signal:
            raise InputError(
                "these are recordings, but the model does not say what its features are: give "
                "`fixedbp quantize` " + (_FOR_SOUND if part.x[0].is_sound else _FOR_LOGS)
            )
        if is_checked and (problem := unlike_training(model, part)):
            option = keep_option(model.front.columns)
            raise InputError(f"{problem} or, if those are right, say so with {option}")
        is_one = part.y is None and is_one_sample(part.x, model.front)
        return Part(part.x[None]) if is_one else part

    options = replace(
        options or ReadOptions(),
        as_recordings=model.front.signal is not None,
        inputs=model.inputs,
        columns=model.front.columns,
        model=model,
        file_formats=file_formats(opened),
    )
    is_checked = options.needs_targets and not options.keep_columns
    return read(data, options).with_parts(stacked)


def file_formats(model: Model | QuantizedModel | None) -> tuple[Format, ...]:
    file = (model.original or model) if isinstance(model, QuantizedModel) else None
    if not file or not file.prequantized or not file.source.front.scaling.is_identity:
        return ()
    return tuple(file.network.input_side.formats)


def inputs(model: Model, part: Part, notes: list[str] | None = None) -> tuple[Floats, Mask]:
    """The model's inputs in the user's units, and which samples they are: blanks have none."""
    return preprocess(model, part).usable([] if notes is None else notes)


def preprocess(model: Model, part: Part) -> Prepared:
    front, preparation = model.front, model.front.preparation
    if part.is_recordings:
        part = windows(front.signal, part, notes := list[str]())
        return Prepared(part, part.x, notes=tuple(notes))
    if not are_levels(part, front):
        x = as_rows(part.x, front)
        return Prepared(part, x.astype(np.result_type(x.dtype, np.float32), copy=False))
    if front.ports:
        raise InputError(
            f"these are pictures, but the model has {len(front.ports)} inputs: give an .npz with "
            "an array for each"
        )
    if not preparation:
        raise InputError(
            "these are pictures, and the model does not say how to scale them: state it with "
            "--pixel-scale, such as --pixel-scale 1/255"
        )
    if preparation.keeps_levels:
        levels, resizing = levels_of(part, front)
        prepared = Prepared(part, front.from_levels(levels), notes=resizing)
    else:
        prepared = characters(part, preparation)
    if preparation.kind != "default" and model.calibration:
        _check_polarity(prepared, model.calibration.x)
    return prepared


def characters(part: Part, prepare: Callable[[Grey], NDArray[Any]]) -> Prepared:
    """Prepare each picture that shows one character."""

    def attempt(grey: Grey) -> NDArray[Any] | str:
        try:
            return prepare(grey)
        except NoCharacterError as error:
            return str(error)

    results = part.map_pictures(attempt)
    faults = {row: each for row, each in enumerate(results) if isinstance(each, str)}
    return Prepared(part, np.array([each for each in results if not isinstance(each, str)]), faults)


def are_levels(part: Part, front: FrontEnd) -> bool:
    """Whether the samples are pictures still to prepare, and not the model's inputs already."""
    x, preparation = part.x, front.preparation
    if part.is_files or front.ports:
        return part.is_files
    if preparation and not preparation.keeps_levels:
        return part.is_pictures
    is_whole = x.dtype.kind in "iu"
    if preparation:
        # Tables and loaders give levels as floats too; scaled inputs never reach so far.
        low, high = preparation.limits.min(), preparation.limits.max()
        is_unscaled = (high + 1 if low < 0 else 4 * high) < x.max() <= 255 and x.min() >= 0
        return bool(is_unscaled or x.dtype == np.uint8 or (is_whole and x.ndim > 2))
    if not is_whole or front.takes_readings:
        return False
    layout = part.layout or (front.layout if x.dtype == np.uint8 else None)
    if not layout or (not layout.is_picture and x.dtype != np.uint8):
        return False
    return bool(x.dtype.itemsize == 1 or x.min() >= 0)


def levels_of(part: Part, front: FrontEnd) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Whole pictures as rows of levels in the model's shape, and a note if any were resized."""
    assert front.preparation
    size, layout, other_sizes = len(front.scaling.unit), front.layout, set[str]()
    resize = front.preparation.resize

    def fit(picture: Pixels) -> Pixels:
        actual = PictureLayout(*picture.shape[:2])
        if layout and layout.is_picture:
            other_sizes.update({str(actual)} - {str(layout)})
        elif actual.height * actual.width * (layout.channels if layout else 1) != size:
            shape = "x".join(map(str, front.shape))
            raise InputError(f"it has {actual} pixels, but the model takes {shape} values")
        return (layout or actual).pack(picture, resize)

    if part.is_files or (layout and part.layout and part.x[0].size != size):
        levels = np.array(part.map_pictures(fit, whole=True))
    else:
        levels = as_rows(part.x, front)
    note = f"Resized pictures of {labels.listing(sorted(other_sizes), 3)} to the model's {layout}."
    return levels, (note,) if other_sizes else ()


def _check_polarity(prepared: Prepared, known: Floats) -> None:
    rows, count = reversed_rows(prepared.x, known), len(prepared.x)
    if len(rows) <= _MOST_REVERSED_SHARE * count:
        return
    cause = "dark and light are the other way round than in the model's own data"
    if len(rows) > (1 - _MOST_REVERSED_SHARE) * count:
        raise InputError(f"{cause}: add --invert, or drop it if it is given")
    names = labels.listing(np.array(prepared.part.names)[rows], 3)
    raise InputError(
        f"in {len(rows)} of {count} pictures ({names}), {cause}: give those apart, with --invert"
    )
