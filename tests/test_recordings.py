"""Reading logs and sound, and splitting them honestly."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from recorded import motion, read, sounds, swings, table, tone, untrained, write

import fixedbp
from fixedbp import preprocessing


def runs(dataset):
    part = dataset.train
    labels = [None] * len(part) if part.y is None else part.y.tolist()
    return [(label, each.length) for label, each in zip(labels, part.x, strict=True)]


def captures(count=5, length=8):
    lines = table(swings(count * length, 3)).splitlines(keepends=True)
    return lines[0] + "\n".join(
        "".join(lines[at : at + length]) for at in range(1, len(lines), length)
    )


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
def test_a_folder_for_each_class(archive):
    write(f"{motion()}/README.txt", "Recorded on a Tuesday.")
    write("motion/slow/.hidden.csv", "?")
    dataset = read(shutil.make_archive("all", archive, ".", "motion") if archive else "motion")
    assert runs(dataset) == [("quick", 400)] * 2 + [("slow", 400)] * 2
    assert (dataset.columns.used, dataset.train.x[0].rate) == (("ax", "ay", "az"), 50)
    assert np.array_equal(dataset.train.x[2].values, swings(400, 2))


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        ("rest shake", "rest shake"),
        ("rest_1 rest_2 shake.a7 shake(3)", "rest rest shake shake"),
        ("class1 class2", "class1 class2"),
        ("up_2024-03-04_10-09-00 up_2024-03-05_11-00-00 2024.03.04-down", "down up up"),
    ],
)
def test_files_of_captures_are_named_for_their_class(names, classes):
    for name in names.split():
        write(f"gestures/{name}.csv", captures())
    dataset = read("gestures")
    assert sorted(runs(dataset)) == [(name, 8) for name in classes.split() for _ in range(5)]
    fronts, (note,) = preprocessing.fronts_for(dataset)
    assert ([front.shape for front in fronts], "windows of 8" in note) == ([(8, 3)], True)


def test_a_long_log_breaks_at_labels_gaps_restarts_and_bad_rows():
    clock, labels = 20 * np.arange(1000), ["walk"] * 600 + ["run"] * 400
    clock[200:] += 20  # one reading lost
    clock[300] += 15  # one stamped late
    clock[800:] -= 16_000
    lines = table(swings(1000, 2), clock, labels).splitlines()
    lines[451] = "9020,0.1,,0.3,walk"
    write("log.csv", "\n".join(lines))
    dataset = read("log.csv", drop_bad_rows=True)
    assert runs(dataset) == [
        ("walk", 200),
        ("walk", 250),
        ("walk", 149),
        ("run", 200),
        ("run", 200),
    ]
    with pytest.raises(fixedbp.InputError, match="line 452"):
        read("log.csv", as_recordings=True)
    for options in ({"as_recordings": False}, {"target_columns": ("label",)}):
        assert len(read("log.csv", drop_bad_rows=True, **options).train) == 999


def test_a_stray_empty_row_makes_no_window_of_its_own():
    header, first, *rest = table(swings(65, 2)).splitlines()
    write("log.csv", "\n".join([header, first, " ", *rest]))
    found = fixedbp.predict(untrained(motion(), 32, 32), "log.csv")
    assert [each.name for each in found] == ["log.csv@1", "log.csv@33"]
    assert "Left out 1 of 2 stretches as shorter than a window." in found.notes


def test_rows_that_do_not_flow_stay_samples():
    values = np.random.default_rng(0).normal(np.repeat([[0], [3]], 200, axis=0), 1, (400, 3))
    text = table(values, 20 * np.arange(400), ["a"] * 200 + ["b"] * 200)
    assert read(write("log.csv", text)).train.x.shape == (400, 3)


@pytest.mark.parametrize(
    ("name", "stamp", "rate"),
    [
        ("millis", lambda t: round(1000 * t), 119),
        ("Time (s)", lambda t: f"{t:.4f}", 119),
        ("t_us", lambda t: round(1e6 * t), 119),
        ("timestamp", lambda t: round(1000 * (1.7e9 + t)), 119),
        ("time", lambda t: f"2024-03-01 12:00:{t:06.3f}", 119),
        ("time", lambda t: round(1000 * t), 119),
        ("index", lambda t: round(119 * t), None),
    ],
)
def test_the_rate_comes_from_the_clock(name, stamp, rate):
    clock = [stamp(n / 119) for n in range(540) if not 300 <= n < 340]
    dataset = read(
        write("log.csv", table(swings(500, 2), clock, clock_name=name)), as_recordings=True
    )
    assert runs(dataset) == [(None, 300), (None, 200)]
    assert dataset.train.x[0].rate == (rate and pytest.approx(rate, rel=0.002))
    assert read("log.csv", as_recordings=True, sample_rate=60).train.x[0].rate == 60


def test_later_logs_are_matched_by_name_and_converted_to_the_models_rate():
    model, time = untrained(motion(), 32, 32), np.arange(400)[:, None]
    smooth = np.sin(time / 20) * [1, 0.2, 30] + [0, 9.81, -100]
    write("quick.csv", table(smooth[:, ::-1], 10 * time[:, 0], header="az,ay,ax"))
    found = fixedbp.predict(model, "quick.csv")
    assert np.concatenate([each.inputs for each in found]) == pytest.approx(
        smooth[:384:2].ravel(), rel=0.005, abs=0.02
    )
    assert "Converted recordings at 100 Hz to 50 Hz." in found.notes


def test_what_a_bare_log_is_taken_for_is_said():
    model = untrained(motion(), 32, 32)
    np.savetxt("bare.csv", np.random.default_rng(0).normal(size=(64, 3)), delimiter=",")
    notes = " ".join(fixedbp.predict(model, "bare.csv").notes)
    assert "bare.csv, with no clock, to be at the model's 50 Hz" in notes
    assert "bare.csv, with no header, to be in the order ax, ay, az" in notes
    assert "with no" not in " ".join(fixedbp.predict(model, "motion").notes)


def test_one_class_folder_by_itself_has_its_label():
    part = preprocessing.read_for(untrained(motion(), 32, 32), "motion/slow").train
    assert part.y.tolist() == ["slow"] * 2
    with pytest.raises(fixedbp.InputError, match="one label each"):
        read("motion", task="multilabel")


def test_sound_is_made_mono_and_converted():
    model = untrained(sounds(), 2000, 2000)
    soundfile.write("plain.wav", tone(1000, 2000), 8000)
    soundfile.write("other.FLAC", np.outer(tone(1000, 11025, 44100), [1.5, 0.5]), 44100, "PCM_24")
    plain, other = fixedbp.predict(model, "plain.wav", "other.FLAC")
    loud = plain.inputs > 300
    assert loud.any()
    assert other.inputs[loud] == pytest.approx(plain.inputs[loud], abs=2)


def test_what_a_model_cannot_take_is_refused(cli, digits):
    fixedbp.save(untrained(motion(), 32, 8), "motion.npz")
    write("cut.wav", "RIFF")
    write("two.csv", table(swings(50, 2)[:, :2], header="ax,ay"))
    write("bare.csv", "1.5,2.5\n" * 50)
    write("broken.csv", table(swings(50, 2), np.arange(50) * 20 + np.arange(50) // 20 * 500))
    for data, words in {
        sounds(): "holds sound, but the model takes sensor logs",
        "cut.wav": "cut.wav: not a readable sound file",
        "two.csv": "it lacks the model's column az",
        "bare.csv": "2 columns of readings, where 3",
        "broken.csv": "no more than 20 in a row",
    }.items():
        assert words in cli.refuses("predict", "motion.npz", data)
    with pytest.raises(fixedbp.InputError, match="--features micro"):
        fixedbp.predict(digits, "sounds")


def test_folders_named_train_and_test_are_the_split():
    Path("all").mkdir()
    shutil.copytree(motion(50), "all/train")
    write("all/test/slow.csv", captures(2))
    write("all/test/quick.csv", captures(2))
    dataset = read("all")
    assert (len(dataset.train), dataset.test.y.tolist()) == (4, ["quick"] * 2 + ["slow"] * 2)
