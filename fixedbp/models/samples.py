"""The data that a model keeps with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedbp.graph.layer import Box
from fixedbp.numeric.arithmetic import Floats, Ints, Mask

UNKNOWN_CLASS = -1
MOST_KEPT_VALUES = 8_000_000
_FEWEST_KEPT = 32
_ENOUGH_OF_A_CLASS = 50


@dataclass(frozen=True, eq=False)
class Samples:
    """Prepared inputs in the user's units."""

    x: Floats
    y: NDArray[Any] | None = None
    """Class indices; or rows of labels, as whole 0s and 1s; or rows of real targets."""
    names: NDArray[np.str_] | None = None
    """The names of the files that they came from."""
    drawn_from: int = 0
    """How many there were, if these are a sample of more."""
    held_out: bool = False
    """Whether it is known that the model was not trained on them."""
    anomalous: Mask | None = None
    """The labels of an anomaly detector's samples, which have no `y`."""
    split: str | None = None
    """How test samples were set aside, in a few words. Older files do not say."""
    outliers: Mask | None = None
    """Which test samples have a value that calibration would leave out."""
    resets: Mask | None = None
    """For a model with state the samples are calls in order, and these each start a sequence."""
    latest: Floats | None = None
    """For a forecast, the targets' values at the end of each window."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def split_in_words(self) -> str:
        return self.split or "their split was not recorded"

    def take(self, rows: NDArray[Any]) -> "Samples":
        taken = {key: array[rows] for key, array in self._columns.items() if array is not None}
        return replace(self, **taken)

    def batches(self, size: int) -> Iterator[tuple[Floats, Mask | None]]:
        """The inputs and their resets, about so many at a time. No sequence is cut."""
        starts = np.arange(len(self)) if self.resets is None else np.flatnonzero(self.resets)
        cuts = starts[1:][np.diff(starts // size) > 0].tolist()
        for rows in map(slice, [0, *cuts], [*cuts, None]):
            yield self.x[rows], None if self.resets is None else self.resets[rows]

    def joined(self, other: "Samples") -> "Samples":
        theirs = other._columns
        both: dict[str, Any] = {
            key: None
            if ours is None or theirs[key] is None
            else np.concatenate([ours, theirs[key]])
            for key, ours in self._columns.items()
        }
        return replace(self, **both)

    @property
    def _columns(self) -> dict[str, Any]:
        keys = "x", "y", "names", "anomalous", "outliers", "resets", "latest"
        return {key: getattr(self, key) for key in keys}

    def among(self, other: "Samples") -> Mask:
        """Which of these inputs the other samples also have."""
        return np.isin(self._hashes(), other._hashes())

    def distinct(self) -> "Samples":
        """The first sample with each input, in order."""
        firsts = np.sort(np.unique(self._hashes(), return_index=True)[1])
        return self if len(firsts) == len(self) else self.take(firsts)

    def _hashes(self) -> list[int]:
        return [hash(row.astype(np.float32).tobytes()) for row in self.x]

    def room(self, count: int) -> int:
        """How many of `count` such samples a model file has room for."""
        return min(count, max(_FEWEST_KEPT, MOST_KEPT_VALUES // self.x.shape[1]))

    def at_most(self, count: int, wanted: NDArray[np.intp] | None = None) -> "Samples":
        """A fixed random sample, in order, with the `wanted` rows and some of each rare class.

        Sequences are kept whole, but for the end of one. Those with a wanted row go first.
        """
        if len(self) <= (count := self.room(count)):
            return self
        if self.resets is not None and not self.resets.all():
            sequences = np.cumsum(self.resets)
            ranks = np.random.default_rng(0).permutation(sequences[-1] + 1)
            ranks[sequences[[] if wanted is None else wanted]] -= len(ranks)
            kept = self.take(np.sort(np.argsort(ranks[sequences], kind="stable")[:count]))
            return replace(kept, drawn_from=self.drawn_from or len(self))
        drawn = np.random.default_rng(0).choice(len(self), count, replace=False)
        rows = np.concatenate([[] if wanted is None else wanted, *self._rare(drawn), drawn])
        firsts = np.sort(np.unique(rows, return_index=True)[1])[:count]
        kept = self.take(np.sort(rows[firsts]).astype(np.intp))
        return replace(kept, drawn_from=self.drawn_from or len(self))

    def _rare(self, drawn: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
        """Rows of each class or label that the draw has too few of."""
        if self.y is None or self.y.dtype.kind == "f":
            return
        columns = np.unique(self.y) if self.y.ndim == 1 else np.arange(self.y.shape[1])
        enough = min(_ENOUGH_OF_A_CLASS, len(drawn) // (4 * len(columns)))
        for column in columns if enough else ():
            members = self.y == column if self.y.ndim == 1 else self.y[:, column] > 0
            if members[drawn].sum() < enough:
                yield np.random.default_rng(0).permutation(np.flatnonzero(members))[:enough]


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A few recordings, end to end."""

    values: Floats
    """A row for each reading, in the user's units."""
    lengths: Ints
    kinds: Ints
    """Each recording's class; for anomalies, whether it is one."""
    names: NDArray[np.str_]
    targets: Floats | None = None
    """A regression's, for each reading."""


@dataclass(frozen=True, eq=False)
class Streams:
    """Recordings end to end, as the rows of their front end."""

    rows: Floats
    lengths: Ints
    classes: Ints
    """Each recording's, or UNKNOWN_CLASS for one of the background."""
    readings: Ints
    description: str
    """Which they are, in words that can follow "on"."""


@dataclass(frozen=True, eq=False)
class KeptData:
    calibration: Samples | None = None
    test: Samples | None = None
    box: Box | None = None
    """The least and greatest value of each feature, where that is known."""
    excerpt: Excerpt | None = None
    normal: Samples | None = None
    """The samples on which an anomaly's threshold is set."""
    streams: Streams | None = None
    """Those on which events are counted."""
    validation: Streams | None = None
    """The background on which the threshold of events is set."""


def calls_since_reset(count: int, resets: Mask | None) -> Ints:
    """For each of so many calls in order, how many came before it in its sequence."""
    rows = np.arange(count)
    return rows if resets is None else rows - np.maximum.accumulate(rows * resets)
