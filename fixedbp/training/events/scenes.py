"""A training set that is new in each epoch, and keeps the background that fools the model."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from fixedbp.datasets import Part, labels
from fixedbp.frontends.signals import LogMel
from fixedbp.graph import Network
from fixedbp.models.listener import Listener
from fixedbp.models.model import Model
from fixedbp.models.samples import Samples
from fixedbp.numeric.arithmetic import Floats, Ints
from fixedbp.preprocessing import check_classes, usable
from fixedbp.preprocessing.activity import events_of
from fixedbp.training.augmentation import of_readings
from fixedbp.training.design import Start
from fixedbp.training.events.mixing import Mixer, SensorMixer, SoundMixer
from fixedbp.training.events.tape import Clip, Tape
from fixedbp.training.scalings import with_scalings
from fixedbp.training.training_set import TrainingSet

_WINDOWS_AN_EVENT, _FEWEST_WINDOWS, _MOST_WINDOWS = 32, 1024, 6400
"""Of an epoch."""
_CUTS = {
    Tape.of_background: (0.22, 0.34),
    Tape.lone_background: (0.07, 0.1),
    Tape.parts_of_events: (0.11, 0.2),
    Tape.altered_events: (0.12, 0),
    Tape.backward_events: (0.04, 0),
    Tape.shuffled_events: (0.12, 0),
}
"""Their shares of the windows with no event, for sound and for sensors. A gesture may well be
another one backward. The rest are hard negatives."""
_EPOCHS_TO_A_SEARCH = 4
_HARD = 8
"""A search keeps one window in so many."""
_KEPT_SAMPLES = 1024
_AT_ONCE = 256


def training_set(
    start: Start, part: Part, rng: np.random.Generator, notes: list[str]
) -> TrainingSet:
    model = start.model
    tape, mix = _tape_and_mixer(model, usable(model.front.signal, part, notes))
    windows = int(np.clip(_WINDOWS_AN_EVENT * len(tape.events), _FEWEST_WINDOWS, _MOST_WINDOWS))
    # A quarter are events, or half if there are many classes of them.
    classes = np.unique(tape.classes)
    events = np.resize(classes, int(windows * min(0.25 * len(classes) ** 0.5, 0.5)))
    y = rng.permutation(np.append(events, [_background(model)[0]] * (windows - len(events))))
    scenes = _Scenes(tape, mix, rng.spawn(1)[0], tape.of_background(windows // _HARD, rng))
    samples = Samples(scenes.draw(y[:_KEPT_SAMPLES]), y[:_KEPT_SAMPLES])
    if not start.is_trained:
        model = with_scalings(model, samples, start.needs_pytorch)
    epochs = _Epochs(scenes, model, y)
    return TrainingSet(model, samples, epochs.inputs, y, epochs.advance)


@dataclass
class _Scenes:
    tape: Tape
    mix: Mixer
    rng: np.random.Generator
    hard: Floats
    """The cuts of the background that scored highest."""

    def draw(self, classes: Ints) -> Floats:
        tape, rng = self.tape, self.rng
        is_event = np.isin(classes, tape.classes)
        shares = [each[not isinstance(self.mix, SoundMixer)] for each in _CUTS.values()]
        *counts, hard = rng.multinomial(np.sum(~is_event), [*shares, 0])
        others = (cut(tape, number, rng) for cut, number in zip(_CUTS, counts, strict=True))
        places = np.empty((len(classes), tape.length))
        places[is_event] = tape.whole_events(classes[is_event], rng)
        places[~is_event] = np.concatenate([*others, rng.choice(self.hard, hard)])
        return self.mix(places, rng)

    def search(self, model: Model) -> None:
        tape, rng, count = self.tape, self.rng, len(self.hard)
        fresh = tape.lone_background(count, rng), tape.of_background((_HARD - 2) * count, rng)
        places, risks = np.concatenate([self.hard, *fresh]), []
        for some in np.array_split(places, _HARD * 4):
            values = model.deciding(model.last_accumulators(self.mix(some, self.rng)))
            risks.append(model.decision.probabilities(values)[:, np.unique(self.tape.classes)])
        self.hard = places[np.argsort(-np.concatenate(risks).sum(axis=1))[: len(self.hard)]]


class _Epochs:
    """While the network learns one epoch's windows, a thread draws the next."""

    def __init__(self, scenes: _Scenes, model: Model, classes: Ints) -> None:
        self._scenes, self._model, self._classes = scenes, model, classes
        self._thread, self._numbers = ThreadPoolExecutor(1), count(1)
        self._now, self._next = (self._thread.submit(self._draw) for _ in range(2))

    def inputs(self, rows: Ints) -> Floats:
        return self._now.result()[rows]

    def advance(self, network: Network) -> None:
        is_due = not next(self._numbers) % _EPOCHS_TO_A_SEARCH
        # Dense layers are trained in place.
        fooled = replace(self._model, network=deepcopy(network)) if is_due else None
        self._now, self._next = self._next, self._thread.submit(self._draw, fooled)

    def _draw(self, fooled: Model | None = None) -> Floats:
        if fooled:
            self._scenes.search(fooled)
        front, classes = self._model.front, self._classes
        x = np.empty((len(classes), self._model.inputs), np.float32)
        for start in range(0, len(x), _AT_ONCE):
            rows = slice(start, start + _AT_ONCE)
            x[rows] = front.scaling.to_network(self._scenes.draw(classes[rows]))
        return x


def _background(model: Model) -> tuple[int, ...]:
    return Listener(model).rule.background


def _tape_and_mixer(model: Model, part: Part) -> tuple[Tape, Mixer]:
    assert model.classes and part.y is not None
    classes = labels.indices(part.y, model.classes, are_guessed=False)
    check_classes(model, Samples(part.x, classes))
    is_background, signal = np.isin(classes, _background(model)), model.front.signal
    assert signal
    hop, middle = signal.hop, signal.lead + (signal.frame - signal.hop) / 2
    if not isinstance(signal, LogMel):
        hop, middle = 1, 0

    def rows(values: Floats) -> Floats:
        values = signal.filled(values)
        return signal.rows(values) if isinstance(signal, LogMel) else values

    events = part.take(~is_background)
    clips = [
        Clip(rows(recording.values), (np.array(spans) - middle) / hop, index)
        for recording, spans, index in zip(
            events.x, events_of(events), classes[~is_background], strict=True
        )
    ]
    background = [rows(each.values) for each in part.x[is_background]]
    if isinstance(signal, LogMel):
        tape = Tape.of(background, clips, signal.frames, is_sound=True)
        return tape, SoundMixer(tape, signal)
    tape = Tape.of(background, clips, signal.window, is_sound=False)
    augment = of_readings(signal.window, tape.rows.std(axis=0), model.front.columns.features)
    return tape, SensorMixer(tape, signal, augment)
