"""The samples that training learns from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fixedbp import preprocessing
from fixedbp.datasets import Part
from fixedbp.frontends.pictures import Grey
from fixedbp.frontends.pictures.frame import SIZE, frame
from fixedbp.frontends.pictures.preparation import character
from fixedbp.graph import Network
from fixedbp.models.evaluation import answers_to
from fixedbp.models.model import Model
from fixedbp.models.samples import Samples
from fixedbp.numeric.arithmetic import Floats, Ints
from fixedbp.preprocessing.inputs import characters
from fixedbp.preprocessing.outliers import without_outliers
from fixedbp.training.augmentation import augmentation_for
from fixedbp.training.design import Start
from fixedbp.training.distortion import ZOOM, Distorter
from fixedbp.training.scalings import with_scalings
from fixedbp.training.windows import with_more_windows


@dataclass(frozen=True, eq=False)
class TrainingSet:
    model: Model
    """The model has the scalings that suit the samples."""
    samples: Samples
    inputs: Callable[[Ints], Floats]
    """The network's inputs for these rows of an epoch."""
    drawn: Ints | None = None
    """The class of each row, if inputs are drawn anew. Otherwise the rows are the samples'."""
    review: Callable[[Network], None] | None = None
    """It gets the network after each epoch."""

    def __len__(self) -> int:
        return len(self.samples if self.drawn is None else self.drawn)

    @property
    def y(self) -> NDArray[Any] | None:
        return self.samples.y if self.drawn is None else self.drawn

    @classmethod
    def of(
        cls, start: Start, part: Part, recipe: str, rng: np.random.Generator, notes: list[str]
    ) -> Self:
        """The default recipe gets its characters newly distorted at each step."""
        model, distort, preparation = start.model, None, start.model.front.preparation
        is_character = part.is_pictures and preparation and preparation.kind == "default"
        if preparation and is_character and recipe == "default" and not model.head.anomaly:
            both, used = characters(part, _plain_and_zoomed).usable(notes)
            plain, zoomed = np.split(both, [SIZE * SIZE], axis=1)
            distort = Distorter(zoomed.reshape(len(both), SIZE * ZOOM, -1), preparation.binary, rng)
            part = Part(preparation.from_levels(plain), part.take(used).y)
        samples = every_sample(model, part, notes)
        preprocessing.check_classes(model, samples)
        samples = without_outliers(model, samples, notes)
        if not start.is_trained:
            model = with_scalings(model, samples, start.needs_pytorch)
        scale, x = model.front.scaling.to_network, samples.x
        return cls(model, samples, distort or (lambda rows: scale(x[rows])))

    def augmented(self, rng: np.random.Generator, freely: bool) -> Self:
        front, x = self.model.front, self.samples.x
        if not self.model.classes or not (augment := augmentation_for(front, freely=freely)):
            return self
        return replace(self, inputs=lambda rows: front.scaling.to_network(augment(x[rows], rng)))

    @property
    def targets(self) -> Floats:
        """The array has no columns if the samples have no labels."""
        model, y = self.model, self.y
        if model.head.anomaly:
            return model.head.scaling.to_network(self.samples.x).astype(np.float32)
        if y is None:
            return np.empty((len(self.samples), 0))
        if model.classes is None:
            return model.head.scaling.to_network(y)
        return model.head.flags(y)[:, -model.outputs :].astype(np.float32)


def every_sample(model: Model, part: Part, notes: list[str]) -> Samples:
    """Recordings give more windows here than the model's stride does."""
    return preprocessing.samples(
        replace(model, front=with_more_windows(model.front, part)), part, notes
    )


def _plain_and_zoomed(grey: Grey) -> Grey:
    ink = character(grey)
    return np.concatenate([frame(ink).ravel(), frame(ink, ZOOM).ravel()])


def recalls(model: Model, samples: Samples) -> dict[str, tuple[int, int]]:
    """For each class or label that these samples have: how many of them it is found in, of all."""
    assert model.classes
    assert samples.y is not None
    found, true = map(model.head.flags, (answers_to(model.integers or model, samples.x), samples.y))
    counts = zip(model.classes, (found * true).sum(axis=0), true.sum(axis=0), strict=True)
    return {name: (int(hits), int(total)) for name, hits, total in counts if total}
