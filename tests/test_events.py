"""Words and gestures amid a background: training, figures by event, and the listener in C."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from recorded import chirp, chirps, heard_in_c, sounds, table, wav, write
from support import assert_c_is_exact, quantize

import fixedbp
from fixedbp.datasets import Part
from fixedbp.datasets.recording import Recording
from fixedbp.frontends.signals.events import EventRule
from fixedbp.preprocessing.activity import events_of

QUICK = {"net": "dense", "hidden": [32], "activation": "relu", "epochs": 60}


@pytest.fixture(scope="module")
def whistles(tmp_path_factory):
    """No background is stated: the pauses and the name `other` show it."""
    data = chirps("up", "down", "other", folder=tmp_path_factory.mktemp("chirps"), count=15)
    return fixedbp.train(data, **QUICK)


def test_each_event_is_heard_once_in_python_and_in_c(whistles):
    assert "Took --background other" in " ".join(whistles.history.notes)
    rng, kinds = np.random.default_rng(9), ["quiet", "up", "other", "down", "down", "quiet", "up"]
    stream = np.concatenate([np.zeros(16000, np.int16), *(chirp(kind, rng) for kind in kinds)])
    model = quantize(whistles, bits=8)
    events = fixedbp.predict(model, wav(stream, rate=8000)).events
    assert [event.label for event in events] == ["up", "down", "down", "up"]
    assert [(event.seconds - 2) // 3 for event in events] == [1, 3, 4, 6]
    assert list(heard_in_c(model, [stream])) == [[(e.index, e.seconds) for e in events]]


def test_predict_lists_only_events_and_names_a_recording_that_ends_too_soon(whistles, cli):
    whistle = chirp("up", np.random.default_rng(9))
    fixedbp.save(whistles, "result.npz")
    whole = cli("predict", "result.npz", wav(whistle, "whole.wav", 8000))
    assert whole.count("whole.wav") == 1
    (event,) = fixedbp.predict(whistles, "whole.wav").events
    cut = fixedbp.predict(whistles, wav(whistle[: round(8000 * event.seconds) - 1], "a.wav", 8000))
    assert not cut.events
    assert "about to come at the end of a.wav" in " ".join(cut.notes)


@pytest.mark.parametrize("window", [256, 400, 600])
def test_a_window_may_be_far_shorter_than_a_tightly_cut_event(window):
    model = fixedbp.train(sounds(), background="low", window=window, **QUICK | {"epochs": 2})
    assert model.front.signal.window <= window


def test_figures_count_the_events_that_predict_lists(whistles, cli):
    data = chirps("up", "down", "other", count=4, seed=5)
    # One whistle among the background, and a recording that lacks its whistle.
    Path("chirps/up/0.wav").replace("chirps/other/whistle.wav")
    wav(chirp("quiet", np.random.default_rng(0)), "chirps/up/0.wav", 8000)
    fixedbp.save(whistles, "result.npz")
    assert "it missed the event in 0 of 6 recordings" in cli("quantize", "result.npz")
    figures = cli.json("report", "--data", data)
    assert (figures["missed"], figures["event_recordings"], figures["false_triggers"]) == (1, 8, 1)
    assert figures["false_triggers_an_hour"] == pytest.approx(3600 / 15)
    assert figures["verdict"].startswith("On the recordings of --data, it missed the event in 1 of")
    assert figures["event_curve"][-1]["missed"] >= 1 <= figures["event_curve"][0]["false_triggers"]
    assert "Misses against false triggers" in Path("report.html").read_text()
    events = cli.json("predict", "quantized.npz", "chirps/other")["events"]
    assert [(e["name"].partition("@")[0][-11:], e["label"]) for e in events] == [
        ("whistle.wav", "up")
    ]


def test_false_triggers_set_the_threshold_as_far_as_the_data_can_show_them(whistles):
    def threshold(rate, **options):
        model = fixedbp.quantize(whistles, bits=8, false_triggers=rate, **options)
        return model.source.head.events.threshold, " ".join(model.source.history.notes)

    usual = whistles.head.events.threshold
    rare, note = threshold(0.5)
    assert rare == usual
    assert "too short to show 0.5 false triggers an hour, which takes 6 hours" in note
    common, note = threshold(5000)
    assert common < usual
    assert "too short" not in note
    # The background that the user gives has whistles in it, which only a higher threshold stops.
    with pytest.raises(fixedbp.InputError, match="check that they hold no event"):
        sure = whistles.network.with_layers({1: _times(whistles.network.weighted[1], 50)})
        fixedbp.quantize(replace(whistles, network=sure), data=_as_other(), false_triggers=1)


def _times(layer, factor):
    return replace(layer, weights=factor * layer.weights, bias=factor * layer.bias)


def _as_other():
    Path(chirps("up", count=3), "up").rename("chirps/other")
    return chirps("down", count=3)


def test_clips_that_are_mostly_pause_need_a_background():
    data = chirps("up", "down", count=6)
    with pytest.raises(
        fixedbp.InputError, match=r"down, up are mostly pause.*--background silence"
    ):
        fixedbp.train(data)
    model = fixedbp.train(data, background="silence", **QUICK | {"epochs": 20})
    assert model.classes == ("down", "silence", "up")
    assert not fixedbp.predict(model, wav(np.zeros(30000, np.int16), rate=8000)).events


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"background": "hum"}, "the classes are high, low"),
        ({"background": ["high", "low"]}, "leaves no event"),
        ({"background": "low", "task": "anomaly"}, "for a classifier of recordings"),
        ({"false_triggers": 1}, "needs a --background"),
    ],
)
def test_what_cannot_be_a_background_is_refused(options, message):
    with pytest.raises(fixedbp.InputError, match=message):
        fixedbp.train(sounds(), **options)


def test_the_threshold_is_that_of_the_class_that_is_no_background():
    # The word is the commoner class, and the first by name.
    chirps("down", count=8), chirps("other", count=3)
    model = fixedbp.train("chirps", **QUICK | {"epochs": 1})
    head = fixedbp.quantize(model, bits=16, decision_threshold=0.9).source.head
    assert head.positive_class == "down"
    assert head.events.threshold == round(0.9 * 32768)


def test_a_word_that_was_heard_more_often_needs_a_higher_score(whistles):
    chirps("up", count=125), chirps("other", count=3)
    often = fixedbp.train("chirps", **QUICK | {"epochs": 0})
    thresholds = [model.head.events.threshold / 32768 for model in (whistles, often)]
    assert thresholds == pytest.approx([0.8, 0.85], abs=1e-4)


def test_a_seed_gives_one_model_though_a_thread_draws_the_windows():
    data = chirps("up", "other", count=3)
    first, second = (fixedbp.train(data, **QUICK | {"epochs": 7}) for _ in range(2))
    assert first.history.losses == second.history.losses


def test_an_event_is_found_beside_a_click_and_across_a_short_pause():
    rng, clips = np.random.default_rng(0), np.random.default_rng(1).normal(0, 20, (4, 24000, 1))
    clips[:, 8000:10000] += rng.normal(0, 3000, (2000, 1))
    clips[:, 11600:14000] += rng.normal(0, 1000, (2400, 1))
    clips[0, 20000:20040] += 20000
    clips[1, :8000] = 0
    part = Part(np.array([Recording("", x, 8000, is_sound=True) for x in clips]), np.zeros(4))
    assert np.array(events_of(part)) == pytest.approx(np.tile([8000, 14000], (4, 1, 1)), abs=400)


def flicks(rng, kinds):
    """A sensor at rest, with a gesture or a sway every four seconds."""
    readings, turn = rng.normal([0, 0, 9.8], 0.03, (200 * len(kinds), 3)), np.linspace(0, 1, 30)
    for start, kind in zip(range(80, len(readings), 200), kinds, strict=True):
        if kind == "sway":
            times = np.arange(200)[:, None] * rng.uniform(0.05, 0.15, 3)
            readings[start - 80 : start + 120] += rng.uniform(0, 1, 3) * np.sin(times)
        else:
            readings[start : start + 30, "xy".index(kind)] += rng.uniform(4, 6) * np.sin(6.3 * turn)
    return readings


def test_gestures_are_learnt_from_logs_with_several_each():
    rng = np.random.default_rng(0)
    for kind in ("x", "y", "sway"):
        for number in range(4):
            write(f"logs/{kind}/{number}.csv", table(flicks(rng, [kind] * 4), 20 * np.arange(800)))
    model = quantize(fixedbp.train("logs", background="sway", **QUICK | {"epochs": 25}), bits=8)
    write("day.csv", table(flicks(rng, ["sway", "y", "x", "x", "sway"]), 20 * np.arange(1000)))
    assert [event.label for event in fixedbp.predict(model, "day.csv").events] == ["y", "x", "x"]
    assert "model_listen" in assert_c_is_exact(model).functions


def test_logs_ask_for_a_background_though_most_windows_hold_a_gesture():
    rng = np.random.default_rng(0)
    for kind in ("x", "y", "sway"):
        for number in range(4):
            readings = flicks(rng, [kind] * 8).reshape(8, 200, 3)[:, 20:180].reshape(-1, 3)
            write(f"logs/{kind}/{number}.csv", table(readings, 20 * np.arange(1280)))
    with pytest.raises(fixedbp.InputError, match="x, y are mostly pause"):
        fixedbp.train("logs", **QUICK)


def test_a_class_is_held_off_until_it_has_scored_low():
    high, low = [0, 30000], [30000, 0]
    scores = np.array([high, high, low, high, low, high, high, low, low, high])
    events = EventRule(16384, 1, 2, (0,)).events(scores, has_state=False)
    assert np.flatnonzero(events == 1).tolist() == [0, 5, 9]
