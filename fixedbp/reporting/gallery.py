"""The samples that were misread or that changed class."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedbp.frontends.pictures.preview import as_picture, png
from fixedbp.models.comparison import Comparison
from fixedbp.models.samples import UNKNOWN_CLASS
from fixedbp.reporting.charts import data_uri

MOST_SHOWN = 60
_LONGEST_SIDE = 64


@dataclass(frozen=True)
class Case:
    name: str
    truth: str | None
    float_label: str
    fixed_label: str
    picture: str | None


def gallery(comparison: Comparison) -> dict[str, tuple[int, list[Case]]]:
    """For "changed" and "misread": how many there are, and the first of them."""
    model, samples, y = comparison.model.source, comparison.samples, comparison.samples.y
    if not (classes := model.classes):
        return {}

    def in_words(answer: Any) -> str:
        if np.ndim(answer):
            return ", ".join(compress(classes, answer)) or "no label"
        return "unknown" if answer == UNKNOWN_CLASS else str(classes[answer])

    def case(index: int) -> Case:
        if picture := as_picture(samples.x[index], model.front):
            picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        return Case(
            f"sample {index}" if samples.names is None else str(samples.names[index]),
            None if y is None else in_words(y[index]),
            in_words(comparison.float_answers[index]),
            in_words(comparison.fixed_answers[index]),
            data_uri("image/png", png(picture)) if picture else None,
        )

    def unlike(answers: NDArray[Any]) -> tuple[int, list[Case]]:
        differs = (comparison.fixed_answers != answers).reshape(len(answers), -1).any(axis=1)
        return int(differs.sum()), [case(index) for index in np.flatnonzero(differs)[:MOST_SHOWN]]

    groups = {"changed": comparison.float_answers, "misread": y}
    return {name: unlike(answers) for name, answers in groups.items() if answers is not None}
