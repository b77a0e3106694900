"""Made-up recordings, and untrained models that take them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from support import quantize, random_model, run

import fixedbp
from fixedbp import datasets, preprocessing
from fixedbp.numeric.scaling import Scaling

LISTENER = """
#include <stdio.h>
#include "model_stream.h"
int main(void) {
    static model_listener_t listener;
    int16_t reading[MODEL_CHANNELS];
    model_listener_init(&listener);
    for (long end = 1; fread(reading, sizeof reading, 1, stdin) == 1; ++end) {
        const int event = model_listen_block(&listener, reading, 1);
        if (event >= 0) printf("%d %ld\\n", event, end);
    }
    return 0;
}
"""


def swings(count, hertz, rate=50, seed=0):
    """Three axes in different units, with an offset each."""
    rng, time = np.random.default_rng(seed), np.arange(count)[:, None] / rate
    waves = np.sin(2 * np.pi * hertz * time + [0, 1, 2]) + rng.normal(0, 0.1, (count, 3))
    return (waves * [1, 0.2, 30] + [0, 9.81, -100]).round(2)


def table(values, clock=None, label=None, header="ax,ay,az", clock_name="time_ms"):
    columns = [[f"{value:.2f}" for value in column] for column in values.T]
    if clock is not None:
        columns, header = [clock, *columns], f"{clock_name},{header}"
    if label is not None:
        columns, header = [*columns, label], f"{header},label"
    return (
        "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))]) + "\n"
    )


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def motion(count=400, files=2):
    for seed in range(files):
        for name, hertz in (("slow", 2), ("quick", 7)):
            text = table(swings(count, hertz, seed=seed), 20 * np.arange(count))
            write(f"motion/{name}/{seed}.csv", text)
    return "motion"


def tone(hertz, count, rate=8000):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(count) / rate)


def sounds():
    for name, hertz in (("low", 300), ("high", 2000)):
        Path("sounds", name).mkdir(parents=True, exist_ok=True)
        for number, count in enumerate((700, 3000)):
            hiss = np.random.default_rng(number).normal(0, 0.01, count)
            soundfile.write(f"sounds/{name}/{number}.wav", tone(hertz, count) + hiss, 8000)
    return "sounds"


def chirp(kind, rng, seconds=3, rate=8000):
    """A rising or falling whistle somewhere in a hiss; or, as "other", steady tones."""
    sound = rng.normal(0, 10 ** rng.uniform(1, 2), round(seconds * rate))
    for _ in range(3 if kind == "other" else kind != "quiet"):
        length, low = round(rng.uniform(0.35, 0.45) * rate), rng.uniform(600, 800)
        ends = {"up": (low, 3 * low), "down": (3 * low, low)}.get(
            kind, [rng.uniform(500, 2500)] * 2
        )
        wave = np.sin(2 * np.pi * np.cumsum(np.geomspace(*ends, length)) / rate)
        start = rng.integers(rate // 2, len(sound) - length - rate // 2)
        sound[start : start + length] += rng.uniform(2000, 8000) * wave * np.hanning(length) ** 0.3
    return sound.astype(np.int16)


def chirps(*kinds, folder="chirps", count=10, seed=0):
    rng = np.random.default_rng(seed)
    for kind in kinds:
        Path(folder, kind).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            wav(chirp(kind, rng), f"{folder}/{kind}/{number}.wav", 8000)
    return str(folder)


def read(data, **options):
    return datasets.read(data, fixedbp.ReadOptions(**options))


def untrained(data, window, stride, features=None, average=1, task="classification"):
    dataset = read(data, as_recordings=True)
    (front, *_), _ = preprocessing.fronts_for(dataset, window, stride, features)
    if average > 1:
        front = preprocessing.front_of(front.signal.averaging(average), dataset)
    inputs, classes = len(front.scaling.unit), tuple(np.unique(dataset.train.y).tolist())
    sizes = [inputs, 4, inputs if task == "anomaly" else len(classes)]
    model = replace(random_model(np.random.default_rng(0), sizes, ["relu", "none"]), front=front)
    rows = Scaling.standardising(front.per_channel(preprocessing.inputs(model, dataset.train)[0]))
    scaling = Scaling(*(np.tile(each, front.shape[0]) for each in (rows.offset, rows.unit)))
    model = model.with_front(scaling=scaling)
    if task == "anomaly":
        model = preprocessing.with_head(model.with_head(scaling=scaling), task)
        dataset = replace(dataset, train=replace(dataset.train, y=None))
    else:
        model = preprocessing.with_head(model, task, classes)
    return preprocessing.with_excerpt(preprocessing.with_data(model, dataset), dataset.train)


def imported(shape, outputs=3, task="classification", **front):
    """A model from elsewhere, which knows only the shape of its input."""
    sizes = [int(np.prod(shape)), 4, outputs]
    model = random_model(np.random.default_rng(0), sizes, ["relu", "none"])
    model = model.with_front(shape=shape, **front).with_data(calibration=None, test=None, box=None)
    return preprocessing.with_head(model, task)


def recipe(library, **keys):
    lines = [f"{key} = {json.dumps(value)}" for key, value in {"library": library, **keys}.items()]
    return write("recipe.toml", "\n".join(lines) + "\n")


def voice(count=6000, seed=0, rate=16000):
    """Harmonics that swell and fade, over a hiss, after some silence."""
    rng, time = np.random.default_rng(seed), np.arange(count) / rate
    pitch = 2 * np.pi * (120 * time + 100 * time**2)
    wave = sum(np.sin(n * pitch) / n**1.5 for n in range(1, 30)) * np.sin(9 * time) ** 2
    return ((6000 * wave + rng.normal(0, 10, count)) * (time > 0.04)).astype(np.int16)


def wav(samples, name="voice.wav", rate=16000):
    soundfile.write(name, samples, rate)
    return name


def heard_in_c(model, recordings):
    """For each one's 16-bit readings, the class and the time of each event."""
    fixedbp.emit_c(model, "out", force=True)
    run("gcc", "-Iout", write("listen.c", LISTENER), "out/model.c", "out/model_stream.c")
    for readings in recordings:
        readings.astype(np.int16).tofile("readings")
        with Path("readings").open("rb") as given:
            lines = map(str.split, run("./a.out", stdin=given).splitlines())
        yield [(int(index), int(end) / model.source.front.signal.rate) for index, end in lines]


CASES = {
    "raw": (motion, {"window": 24, "stride": 10}, 8),
    "raw with pauses": (motion, {"window": 7, "stride": 20}, 16),
    "means": (motion, {"window": 35, "stride": 9, "average": 3}, 8),
    "spectrum": (motion, {"window": 70, "stride": 16, "features": "spectrum"}, 8),
    "short spectrum": (motion, {"window": 16, "stride": 37, "features": "spectrum"}, 12),
    "trend": (motion, {"window": 30, "stride": 4, "features": "trend"}, 12),
    "long trend": (motion, {"window": 300, "stride": 310, "features": "trend"}, 8),
    "log mel": (sounds, {"window": 700, "stride": 320}, 8),
    "anomaly": (motion, {"window": 16, "stride": 8, "task": "anomaly"}, 8),
}


def case(name):
    data, options, bits = CASES[name]
    return quantize(untrained(data(), **options), bits=bits)
