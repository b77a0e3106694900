"""The detectors of docs/accuracy.md, each in fixed point and through its C."""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import soundfile
from training import CORE, unpacked

import fixedbp
from fixedbp import datasets
from fixedbp.numeric.arithmetic import Floats
from fixedbp.preprocessing.activity import events_of

RATE = 16_000
VOICES, BABBLE_DECIBELS = 5, 10
MAIN = """
#include <stdio.h>
#include "model_stream.h"
%s
int main(void) {
    int32_t readings[MODEL_CHANNELS];
    START;
    while (fread(readings, sizeof readings, 1, stdin) == 1) { STEP; }
    return 0;
}
"""
EVENTS = """
static model_listener_t listener;
#define START model_listener_init(&listener)
#define STEP int event = model_listen(&listener, readings); if (event >= 0) printf("%d\\n", event)
"""
WINDOWS = """
static model_stream_t stream;
static model_input_t input[MODEL_INPUT_LEN];
#define START model_stream_init(&stream)
#define STEP if (model_stream_push(&stream, readings, input)) printf("%ld\\n", answer())
"""
KNOWN = WINDOWS + "static long answer(void) { return !model_is_unknown(input); }"
VALUES = (
    WINDOWS + "static long answer(void) { model_output_t y[1]; model_run(input, y); return *y; }"
)


def in_c(model: fixedbp.QuantizedModel, work: Path, code: str) -> Callable[[Floats], list[int]]:
    """From a recording to the numbers that this program prints for it."""
    fixedbp.emit_c(model, work / "c", force=True)
    (work / "main.c").write_text(MAIN % code)
    sources = work / "main.c", work / "c/model.c", work / "c/model_stream.c"
    subprocess.run(["gcc", "-O2", f"-I{work}/c", *sources, "-o", work / "main"], check=True)
    signal = model.source.front.signal
    assert signal

    def printed(values: Floats) -> list[int]:
        readings = signal.counted(values).astype(np.int32).tobytes()
        done = subprocess.run([work / "main"], input=readings, capture_output=True, check=True)
        return list(map(int, done.stdout.split()))

    return printed


def rms(x: Floats) -> float:
    return float(np.sqrt(np.square(x).mean()))


def wake(data: Path, work: Path, seed: int) -> None:
    folder, rng = unpacked(data, "wake", str(work)), np.random.default_rng(0)
    started, spent = time.perf_counter(), time.process_time()
    trained = fixedbp.train(folder / "train", background="other", max_bytes=24_000, seed=seed)
    seconds, spent = time.perf_counter() - started, time.process_time() - spent
    print(f"Training: {seconds:.0f} s, and {spent:.0f} s of CPU")
    heard = in_c(model := fixedbp.quantize(trained), work, EVENTS)
    paths = sorted(folder.glob("test/other/*"))
    others = {path.name: 32768 * soundfile.read(path)[0] for path in paths}
    stream = np.concatenate(list(others.values()))
    print(f"False triggers: {len(heard(stream))} in {len(stream) / RATE / 60:.0f} minutes")
    speech = np.concatenate([x for name, x in others.items() if name.startswith("reader")])
    print(f"In the readers alone: {len(heard(speech))} in {len(speech) / RATE / 60:.0f} minutes")

    def voice(length: int) -> Floats:
        piece = speech[(start := rng.integers(len(speech) - length)) : start + length]
        return piece / rms(piece)

    def babble(length: int) -> Floats:
        return (voices := sum(voice(length) for _ in range(VOICES))) / rms(voices)

    words, missed = datasets.read(folder / "test/computer", fixedbp.ReadOptions()).train, 0
    for recording, (span,) in zip(words.x, events_of(words), strict=True):
        clip, word = np.pad(recording.values[:, 0], RATE), recording.values[slice(*span), 0]
        scenes = (
            clip,
            clip + babble(len(clip)) * rms(word) / 10 ** (BABBLE_DECIBELS / 20),
            np.concatenate([voice(2 * RATE) * rms(word), word, voice(2 * RATE) * rms(word)]),
        )
        missed += np.array([not heard(scene) for scene in scenes])
    print(f"Missed, of {len(words)}, in quiet, in babble and between speech: {missed}")
    (cost,) = fixedbp.bench(model, [CORE]).targets
    assert cost.stream and not cost.mismatches
    print(f"Constants: {model.constant_bytes:,}; a whole window: {cost.instructions:,.0f}")
    print(cost.stream)


def unknown(data: Path, work: Path, seed: int) -> None:
    folder = unpacked(data, "exercises", str(work))
    model = fixedbp.quantize(fixedbp.train(folder, window=128, stride=64, seed=seed))
    known, rate = in_c(model, work, KNOWN), model.source.front.signal.rate

    def say(name: str, recordings: Iterable[Floats]) -> None:
        answers = np.concatenate(list(map(known, recordings)))
        print(f"{name}: {answers.sum():,.0f} of {len(answers):,} windows get a class")

    say("Exercises", (each.values for each in datasets.read(folder, fixedbp.ReadOptions()).test.x))
    part = datasets.read(unpacked(data, "motion", str(work)) / "test", fixedbp.ReadOptions()).train
    moving = part.x[np.isin(part.y, ("walking", "upstairs", "downstairs"))]
    say("Walking and stairs", (9.80665 * each.at_rate(rate).values[:, :3] for each in moving))


def engines(data: Path, work: Path, seed: int) -> None:
    folder, options = unpacked(data, "engines", str(work)), fixedbp.ReadOptions(("life",))
    trained = fixedbp.train(folder / "train", window=30, stride=1, read_options=options, seed=seed)
    outputs = in_c(model := fixedbp.quantize(trained), work, VALUES)
    logs = [np.loadtxt(path, delimiter=",", skiprows=1) for path in folder.glob("test/*")]
    lives = model.decode(np.array([outputs(log[:, :-1])[-1:] for log in logs]))
    miss = rms(lives.ravel() - [log[-1, -1] for log in logs])
    print(f"The last windows: an RMSE of {miss:.2f}, in {model.constant_bytes:,} bytes")


def main() -> None:
    jobs = {job.__name__: job for job in (wake, unknown, engines)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not (data := os.environ.get("FIXEDBP_REAL_DATA")):
        parser.error("set FIXEDBP_REAL_DATA to the folder that holds signals/")
    with tempfile.TemporaryDirectory() as work:
        jobs[arguments.job](Path(data), Path(work), arguments.seed)


if __name__ == "__main__":
    main()
