"""The length of a sequence, or a sample's whole shape, where a model leaves it open."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from fixedbp import datasets, limits
from fixedbp.datasets import Data, ReadOptions
from fixedbp.datasets.data_frames import is_table
from fixedbp.datasets.in_memory import Gathered, gather
from fixedbp.errors import InputError
from fixedbp.files import read_npz

_ARRAYS = (".npy", ".npz")

Shapes: TypeAlias = Sequence[int] | Sequence[Sequence[int]]

TAKEN = "The file leaves the length of its sequences open: took {} for each call."


@dataclass(frozen=True)
class Length:
    stated: int | None = None
    data: Data | None = None
    """Samples for the model. They are read only if the length is asked for."""
    shape: Shapes | None = None

    def of(self, shape: Sequence[int | None], *, passes_state: bool = False) -> int:
        """What belongs at the None in this shape of a sample.

        A model that `passes_state` out and in again can take any sequence step by step.
        """
        if self.stated is not None:
            if self.stated < 1:
                raise InputError(f"a sequence cannot have {self.stated} steps")
            return self.stated
        if passes_state:
            return 1
        wanted, given = [n for n in shape if n != 1], self._shape_of_samples()
        given = given if len(given) == len(wanted) else [n for n in given if n != 1]
        if len(given) == len(wanted) and all(
            n in (None, m) for n, m in zip(wanted, given, strict=True)
        ):
            return given[wanted.index(None)]
        axes = ", ".join(str(n or "steps") for n in shape)
        raise InputError(
            "the length of its input is left open: give --data as a .npy or .npz file shaped "
            f"(samples, {axes}), or export it with a fixed length. In Python, load takes length="
        )

    def shapes(self, inputs: Sequence[str]) -> list[tuple[int, ...]] | None:
        """Of a sample of each of these inputs. Only an array has axes: other data is cut to fit."""
        if self.shape is not None:
            return _stated(self.shape, len(inputs))
        data = gather(self.data, takes_some=True)
        if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() not in _ARRAYS:
            return None
        if data is None or is_table(data[0] if isinstance(data, tuple) and data else data):
            return None
        if len(inputs) > 1:
            return [np.shape(x)[1:] or (1,) for x in _each_input(data, inputs)]
        return [datasets.read(data, ReadOptions(task="regression")).for_testing.x.shape[1:]]

    def _shape_of_samples(self) -> list[int]:
        shapes = self.shapes(["x"])
        return list(shapes[0]) if shapes else []


def _stated(shape: Any, inputs: int) -> list[tuple[int, ...]]:
    shapes = [tuple(np.ravel(each).tolist()) for each in (shape if inputs > 1 else [shape])]
    if len(shapes) != inputs or not all(isinstance(n, int) and n > 0 for s in shapes for n in s):
        wanted = "a sample's" if inputs == 1 else f"a list with one for each of the {inputs} inputs"
        raise InputError(f"shape= is {wanted}, such as (3, 32, 32), and not {shape!r}")
    limits.TENSOR.check(max(map(math.prod, shapes)))
    return shapes


def _each_input(data: Any, names: Sequence[str]) -> Sequence[Any]:
    if isinstance(data, str | os.PathLike):
        data = read_npz(Path(data))
    x = data.joined(ReadOptions()) if isinstance(data, Gathered) else data
    if isinstance(x, tuple) and len(x) == 2 and isinstance(x[0], Mapping | tuple | list):
        x = x[0]
    if isinstance(x, Mapping):
        for keys in names, [f"input_{number}" for number in range(len(names))]:
            if all(key in x for key in keys):
                return [x[key] for key in keys]
    elif isinstance(x, tuple | list) and len(x) - len(names) in (0, 1):
        return x[: len(names)]
    raise InputError(f"the module takes {', '.join(names)}: give an array for each")
