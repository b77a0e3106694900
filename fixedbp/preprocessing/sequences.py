"""For a model with state, the rows of each file are calls in order, from a reset."""

from dataclasses import replace

import numpy as np

from fixedbp.datasets import Dataset, Part, splits
from fixedbp.errors import InputError
from fixedbp.models.model import Model
from fixedbp.models.samples import Samples
from fixedbp.numeric.arithmetic import Mask

_FEWEST_TO_KEEP_WHOLE = 5


def with_resets(model: Model, every: int | None) -> Model:
    """Sets how the data that follows is cut into sequences, and cuts the kept samples so too."""
    if every is not None and (every < 1 or every % 1):
        raise InputError(f"--reset-every takes a whole number of calls from 1, not {every}")
    if not model.network.states:
        return model.noting(
            *["The model keeps no state, so --reset-every does nothing."] * bool(every)
        )

    def cut(kept: Samples | None) -> Samples | None:
        if not kept or not every or kept.resets is None:
            return kept
        return replace(kept, resets=_every(kept.resets, np.arange(len(kept)), every))

    model = model.with_data(calibration=cut(model.calibration), test=cut(model.test))
    # A stream's C resets its state itself, so there the choice stays with the model.
    kept = model.front.reset_every if model.front.signal else None
    return model.with_front(reset_every=every or kept)


def resets_of(model: Model, part: Part) -> Mask | None:
    """A sequence also ends with its person or session, and where a table's row was dropped."""
    if not model.network.states:
        return None
    rows, every = np.arange(len(part)) if part.rows is None else part.rows, model.front.reset_every
    starts = np.full(len(part), part.is_files and not every)
    starts[0] = True
    if part.groups is not None:
        starts[1:] |= part.groups[1:] != part.groups[:-1]
    resets = _every(starts, rows, every) if every else starts
    return np.asarray(resets | (np.diff(rows, prepend=rows[0]) > 1))


def _every(starts: Mask, rows: np.ndarray, every: int) -> Mask:
    return np.asarray((rows - rows[starts][np.cumsum(starts) - 1]) % every == 0)


def are_sequences(model: Model, part: Part) -> bool:
    """Whether some rows depend on those before them."""
    resets = None if part.is_recordings else resets_of(model, part)
    return resets is not None and not resets.all()


def some_sequences(model: Model, part: Part, count: int) -> Part:
    """Whole ones, but for the end of one."""
    rows = Samples(np.arange(len(part))[:, None] + 0.0, resets=resets_of(model, part))
    return _numbered(model, part).take(rows.at_most(count).x[:, 0].astype(np.intp))


def with_sequences_held_out(model: Model, dataset: Dataset) -> Dataset:
    """A fifth of the sequences; or the last of a few; or the end of the only one."""
    assert dataset.train
    part, groups = _numbered(model, dataset.train), dataset.train.groups
    assert part.groups is not None
    rows, count = np.arange(len(part)), part.groups[-1]
    if groups is not None and len(np.unique(groups)) > 1:
        held_out = splits.by_group(groups, 0 * rows, 0 * rows + 1, 0)
        split = f"by {dataset.grouped_by}"
    elif count >= _FEWEST_TO_KEEP_WHOLE:
        held_out = splits.at_random(np.zeros(count), 0)[part.groups - 1]
        split = "a random fifth of the sequences"
    elif count > 1:
        held_out, split = part.groups == count, "the last sequence"
    else:
        held_out, split = splits.by_time(rows, 0 * rows)[0], "the last fifth of the calls"
    return replace(dataset, train=part.take(~held_out), test=part.take(held_out), split=split)


def _numbered(model: Model, part: Part) -> Part:
    """With each sequence as a group, so that it keeps its reset wherever it is taken."""
    resets = resets_of(model, part)
    assert resets is not None
    return replace(part, groups=np.cumsum(resets))
