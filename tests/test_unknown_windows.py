"""Mahalanobis's distance: windows of no known class, and anomalies."""

from pathlib import Path

import numpy as np
import pytest
from recorded import heard_in_c, motion, sounds, swings, table, tone, wav, write
from support import SANITIZED, STRICT, assert_c_is_exact, quantize, run, toolchain

import fixedbp

QUICK = {"net": "dense", "hidden": [8], "epochs": 40, "window": 64, "stride": 32}
STRANGERS = {
    "at rest": np.tile([0, 9.81, -100], (400, 1)),
    "far quicker": swings(400, 19),
    "turned over": swings(400, 2) * [1, -1, 1],
    "much stronger": swings(400, 7) * [4, 1, 1],
}


@pytest.mark.parametrize("features", ["raw", "spectrum"])
def test_motion_of_no_known_class_is_unknown_and_no_event(features, cli):
    trained = fixedbp.train(motion(800, 3), features=features, **QUICK)
    fixedbp.save(model := quantize(trained, bits=8), "quantized.npz")
    known = [swings(400, hertz, seed=9) for hertz in (2, 7)]
    for values, label in zip(
        [*known, *STRANGERS.values()], ["slow", "quick", *[None] * 4], strict=True
    ):
        log = write("log.csv", table(values, 20 * np.arange(400)))
        for each in (trained, model):
            results = fixedbp.predict(each, log)
            assert {result.unknown for result in results} == {label is None}
            assert [event.label for event in results.events] == [label] * bool(label)
    assert cli.json("predict", "quantized.npz", log)["samples"][0]["unknown"]
    assert ": unknown  (nearest " in cli("predict", "quantized.npz", log)
    heard = heard_in_c(model, [(100 * each).round() for each in (*known, *STRANGERS.values())])
    assert list(map(len, heard)) == [1, 1, 0, 0, 0, 0]


def test_silence_is_no_sound_of_a_model_with_no_background():
    model = fixedbp.train(sounds(), test="sounds", **QUICK | {"window": 700, "stride": 160})
    assert not fixedbp.predict(model, wav(np.zeros(4000), rate=8000)).events
    assert [event.label for event in fixedbp.predict(model, "sounds/low/1.wav").events] == ["low"]


@pytest.mark.parametrize(
    ("features", "formats", "budget", "target"),
    [
        ("raw", {"q": "16.16"}, None, "portable"),
        ("spectrum", {"bits": 8}, None, "cortex-m0plus"),
        ("raw", {}, 700, "atmega328p"),  # each channel has a covariance of its own
    ],
)
def test_the_c_is_exact_and_never_overflows(features, formats, budget, target, monkeypatch):
    target == "portable" or toolchain(target)
    monkeypatch.setenv("CC", f"{SANITIZED} -O0")
    options = QUICK | {"hidden": [2], "epochs": 5, "window": 32, "max_bytes": budget}
    model = quantize(fixedbp.train(motion(), features=features, **options), **formats)
    assert (model.source.head.novelty.block == 3) == bool(budget)
    assert_c_is_exact(model, target=target)
    fixedbp.emit_c(model, "out")
    run("gcc", "-std=c99", *STRICT, "-fsyntax-only", "out/model_stream.c")


def hum(seconds, seed, worn=0.0):
    rng, count = np.random.default_rng(seed), 8000 * seconds
    return rng.normal(0, 0.05, count) + tone(300, count) / 4 + worn * tone(1700, count)


def test_validation_chooses_the_distance_for_a_steady_machine():
    Path("pump").mkdir()
    for number in range(10):
        wav(hum(8, number), f"pump/{number}.wav", 8000)
    trained = fixedbp.train("pump", task="anomaly", epochs=10)
    assert "Chose the Mahalanobis distance" in " ".join(trained.history.notes)
    model = fixedbp.quantize(trained)

    def alarms(worn):
        return np.mean(
            [r.anomaly for r in fixedbp.predict(model, wav(hum(10, 99, worn), rate=8000))]
        )

    # A faint new tone, which hides in each single frame; and a loud one, which must not saturate.
    assert alarms(0) < 0.15
    assert alarms(0.032) == alarms(0.5) == 1
    assert_c_is_exact(model)
