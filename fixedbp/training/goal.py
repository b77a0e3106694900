"""What a new model is to learn: its task and its classes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fixedbp.datasets import labels
from fixedbp.errors import InputError
from fixedbp.models.head import Task, check_task, numbered

_DIGITS = numbered(10)


@dataclass(frozen=True)
class Goal:
    """What a new model's outputs are to mean."""

    task: Task
    classes: tuple[str, ...] | None
    outputs: int
    """0 for as many as the inputs."""
    has_events: bool = False

    @classmethod
    def of(
        cls, y: NDArray[Any] | None, columns: tuple[str, ...], stated: Task | None, recipe: str
    ) -> Self:
        check_task(stated)
        if stated == "anomaly":
            return cls("anomaly", None, 0)
        assert y is not None
        # A table's one-hot columns come as the name of the one that is set.
        are_named = y.dtype.kind == "U" and len(columns) > 1
        are_labels = labels.are_flags(y) and not labels.is_one_hot(y)
        if stated == "multilabel" or (not stated and are_labels):
            names = columns if are_named else _label_names(y, columns)
            return cls("multilabel", names, len(names))
        if stated == "regression" or (not stated and not labels.look_like_classes(y)):
            return cls(
                "regression", None, len(columns) if are_named else labels.targets(y).shape[1]
            )
        classes = _class_names(y, is_guess=not stated)
        if recipe == "matlab" and set(classes) <= set(_DIGITS):
            classes = _DIGITS
        is_one_output = len(classes) == 2 and recipe == "default"
        return cls("classification", classes, 1 if is_one_output else len(classes))


def _label_names(y: NDArray[Any], columns: tuple[str, ...]) -> tuple[str, ...]:
    if y.dtype.kind == "U" or not np.isin(y, (0, 1)).all():
        raise InputError(
            "--task multilabel needs a column of 0s and 1s for each label; "
            "in a table, name them with --target-column"
        )
    return columns or numbered(y[0].size)


def _class_names(y: NDArray[Any], *, is_guess: bool) -> tuple[str, ...]:
    classes = labels.in_order(np.unique(labels.names(y)))
    if is_guess and len(classes) > max(20, len(y) // 2):
        raise InputError(
            f"its {len(y):,} samples have {len(classes):,} different labels "
            f"({labels.listing(classes, 3)}): "
            "write a regression's targets as plain numbers, or insist with --task classification"
        )
    if len(classes) < 2:
        raise InputError(f"every sample is of the class {classes[0]!r}; training needs two")
    return classes
