"""Which samples `verify` tries: the more work a network is, the fewer."""

from dataclasses import replace

import numpy as np

from fixedbp import preprocessing
from fixedbp.checking import cases
from fixedbp.checking.picture_cases import Pictures
from fixedbp.checking.stream_cases import Recordings, sample_recordings
from fixedbp.codegen.plan.stack import has_prepare, reads_characters
from fixedbp.datasets import Data, ReadOptions
from fixedbp.errors import about
from fixedbp.models.model import QuantizedModel
from fixedbp.numeric.arithmetic import Ints
from fixedbp.preprocessing.sequences import are_sequences, resets_of

# The work over all samples that keeps each kind of run to some seconds.
HOST_WORK = 300_000_000
EMULATED_WORK = 20_000_000
_USER_DATA_WORK = 1_000_000_000
_MOST_VALUES = 8_000_000
_MOST_PICTURES = 40
_LARGEST_PICTURE = 1 << 22


def affordable(model: QuantizedModel, most: int, work: int) -> int:
    """How many samples, up to `most`, take about so much work and little memory."""
    values = model.source.inputs + 4 * model.source.outputs
    return max(2, min(cases.affordable(model, most, work), _MOST_VALUES // values))


def spread(inputs: cases.Inputs, count: int) -> cases.Inputs:
    return inputs.take(_rows(len(inputs), count))


def _rows(length: int, count: int) -> Ints:
    return np.linspace(0, length - 1, min(count, length)).astype(np.int64)


def typical_inputs(
    model: QuantizedModel, data: Data | None, options: ReadOptions | None, notes: list[str]
) -> tuple[cases.Inputs, Pictures, Recordings]:
    """The model's own samples or the user's data; and a few of its pictures or recordings."""
    recordings = sample_recordings(model)
    if data is None:
        count = affordable(model, preprocessing.TEST_SAMPLES, HOST_WORK)
        return cases.sample_inputs(model, count), [], recordings
    dataset = preprocessing.read_for(
        model.source, data, replace(options or ReadOptions(), needs_targets=False), model
    )
    part, pictures = dataset.for_testing, []
    notes += dataset.notes
    if part.is_recordings:
        with about(dataset.name):
            part = preprocessing.usable(model.source.front.signal, part, notes)
            rows = _rows(len(part), _MOST_PICTURES)
            recordings = {f"{each.name}+{each.start}": each.values for each in part.x[rows]}
            part = preprocessing.preprocess(model.source, part).part
    if (count := affordable(model, len(part), _USER_DATA_WORK)) < len(part):
        in_order = are_sequences(model.source, part)
        which = "the first" if in_order else "evenly spread"
        notes.append(f"Took {count:,} of the {len(part):,} samples, {which}, to save time.")
        part = part.take(np.arange(count) if in_order else _rows(len(part), count))
    with about(dataset.name):
        x, inked = preprocessing.inputs(model.source, part)
        if part.is_pictures and has_prepare(model):
            some = part.take(np.arange(min(len(part), _MOST_PICTURES)))
            small = some.map_pictures(
                lambda each: each if each.size <= _LARGEST_PICTURE else None,
                whole=not reads_characters(model),
            )
            named = zip(some.names, small, strict=True)
            pictures = [(name, each) for name, each in named if each is not None]
        names, resets = np.array(part.names)[inked].tolist(), resets_of(model.source, part)
        resets = None if resets is None else resets[inked]
        return cases.Inputs.in_order(model, names, model.encode(x), resets), pictures, recordings
