"""Training on recordings, and on normal data alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import recorded
import soundfile

import fixedbp
from fixedbp.models.comparison import Comparison
from fixedbp.models.evaluation import alarms, answers_to


def logs(**classes):
    for name, make in classes.items():
        for seed in range(5):
            values = make(np.random.default_rng(seed))
            recorded.write(
                f"logs/{name}/{seed}.csv", recorded.table(values, 20 * np.arange(len(values)))
            )
    return "logs"


@pytest.mark.slow
def test_motion_from_logs_to_fixed_point(cli):
    figures = cli.json(
        "train", recorded.motion(files=5), "--window", 32, "--stride", 16, "--epochs", 8
    )
    assert not figures["is_dense"]
    assert (figures["test_samples"], figures["test_accuracy"]) == (2 * 24, 1)
    assert cli.json("quantize", "result.npz", "--bits", 8)["fixed_accuracy"] == 1
    refusal = cli.refuses("train", "motion", "--init", "result.npz", "--window", 64)
    assert "--window 64 differs from the --init model's" in refusal
    assert "no labels" in cli.refuses("train", "motion/slow/0.csv", "--window", 32)


def test_the_features_that_show_the_class_are_chosen():
    def kind(**classes):
        model = fixedbp.train(logs(**classes), window=32, net="dense", epochs=20)
        return model.front.signal.kind

    def ramps(rng):
        return np.arange(320)[:, None] % 8 + rng.normal(0, 0.3, (320, 3))

    def hum(rng):
        return rng.normal(0, 1, (320, 3))

    # A sawtooth and its reverse have one spectrum; two noises have no shape.
    assert kind(one=ramps, other=lambda rng: ramps(rng)[::-1]) == "raw"
    assert kind(one=hum, other=lambda rng: np.diff(hum(rng), axis=0) / 2**0.5) == "spectrum"


def test_a_small_budget_takes_means_of_readings():
    options = {"window": 128, "features": "raw", "epochs": 0}
    signal = fixedbp.train(recorded.motion(), max_bytes=2000, **options).front.signal
    assert (signal.window, signal.shape) == (128, (64, 3))


def test_a_short_sound_is_found_anywhere_in_its_window():
    rng = np.random.default_rng(0)
    for name, hertz in (("low", 400), ("high", 1500)):
        Path("clips", name).mkdir(parents=True)
        for number in range(10):
            soundfile.write(
                f"clips/{name}/{number}.wav",
                recorded.tone(hertz * rng.uniform(0.9, 1.1), 800),
                8000,
            )
        late = np.r_[np.zeros(3100), recorded.tone(hertz, 800), np.zeros(100)]
        soundfile.write(f"{name}.wav", late + rng.normal(0, 0.002, 4000), 8000)
    model = fixedbp.train("clips", window=4000, epochs=120)
    assert [each.label for each in fixedbp.predict(model, "low.wav")] == ["low"]
    assert [each.label for each in fixedbp.predict(model, "high.wav")] == ["high"]


def test_a_machine_that_changes_its_note_is_an_anomaly(cli):
    for name, hertz, count in (("normal", 5, 6000), ("later", 5, 2000), ("worn", 9, 400)):
        recorded.write(
            f"{name}.csv",
            recorded.table(recorded.swings(count, hertz, seed=count), 20 * np.arange(count)),
        )
    words = "--task", "anomaly", "--window", 32, "--epochs", 20
    assert cli.json("train", "normal.csv", *words)["test_false_alarms"] < 0.1
    cli("quantize", "result.npz", "--bits", 8)
    for name, (least, most) in {"later": (0, 0.1), "worn": (1, 1)}.items():
        assert (
            least
            <= np.mean([each.anomaly for each in fixedbp.predict("quantized.npz", f"{name}.csv")])
            <= most
        )


def test_a_table_gets_the_stated_false_alarms():
    rng = np.random.default_rng(0)

    def rows(count, slope=3):
        load = rng.uniform(1, 2, count)
        return np.c_[load, 100 * slope * load, load**2] + rng.normal(0, [0.01, 3, 0.03], (count, 3))

    model = fixedbp.train(rows(3000), task="anomaly", false_alarms=0.05, epochs=40)
    assert 0.02 < alarms(model, model.test)["false_alarms"] < 0.09
    assert np.mean(model.scores(rows(200, slope=2.5)) > model.head.threshold) > 0.95


def test_a_drifting_channel_is_left_out_and_never_blamed_on_the_order_of_classes(cli):
    names = np.repeat(["idle", "walk", "shake"] * 3, 200)
    values = np.concatenate([recorded.swings(200, n % 3 * 3, seed=n) for n in range(9)])
    values = np.c_[values, np.linspace(24, 27, len(values)) + values[:, 0] / 50]
    recorded.write("log.csv", recorded.table(values, label=names, header="ax,ay,az,temp"))
    words = "train", "log.csv", "--window", 16, "--net", "dense", "--features", "raw", "--epochs", 1
    assert "temp (drifts with time)" in cli(*words)
    assert "from ax, ay, az, temp" in cli(*words, "--keep-column", "temp")

    # What such a channel does: the held-out recordings get each other's classes.
    model = fixedbp.load("result.npz")
    wrong = replace(model.test, y=(answers_to(model, model.test.x) + 1) % 3)
    doubt = Comparison.of(fixedbp.quantize(model, bits=8), wrong).doubt()
    assert "Train it for longer" in doubt

    recorded.write("brief.csv", recorded.table(values[:5], header="ax,ay,az,temp"))
    assert "Held the last reading" in cli("predict", "result.npz", "brief.csv")


def test_a_copy_of_a_training_recording_is_not_held_out():
    for number in range(32):
        noise = np.random.default_rng(number // 2).normal(size=(20, 3))
        recorded.write(f"logs/{'ab'[number // 16]}/{number}.csv", recorded.table(noise))
    model = fixedbp.train("logs", net="dense", features="raw", epochs=0)
    assert not model.test.among(model.calibration).any()
