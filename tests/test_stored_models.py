"""Model files of each format version open, and give the bits that they gave."""

import json

import numpy as np
import pytest
from recorded import swings, table, voice, wav, write
from support import SAVED, plain_model

import fixedbp
from fixedbp.models import store


@pytest.mark.parametrize("kind", ["graph", "int8", "recordings"])
def test_model_files_of_version_2_give_the_same_bits(kind):
    model, expected = (
        fixedbp.load(SAVED / f"version2_{kind}.npz"),
        np.load(SAVED / "version2_expected.npz"),
    )
    assert np.array_equal(model.network.run(model.encode(expected[f"{kind}_x"])), expected[kind])
    assert (model.source.front.signal is not None) == (kind == "recordings")


@pytest.mark.parametrize("kind", ["outputs", "state"])
def test_model_files_of_version_3_give_the_same_bits(kind):
    model = fixedbp.load(SAVED / f"version3_{kind}.npz")
    expected = np.load(SAVED / "version3_expected.npz")
    x = expected[f"{kind}_x"]
    assert np.array_equal(model.network.run(model.encode(x)), expected[f"{kind}_raw"])
    assert model.source.run(x) == pytest.approx(expected[f"{kind}_float"])
    assert (model.network.states if kind == "state" else model.network.outputs)[1:]


def test_model_files_of_version_1_give_the_same_bits():
    expected = np.load(SAVED / "version1_expected.npz")
    real, fixed = (fixedbp.load(SAVED / f"version1_{kind}.npz") for kind in ("float", "quantized"))
    assert real.run(expected["x"]) == pytest.approx(expected["outputs"])
    assert np.array_equal(fixed.network.run(fixed.encode(expected["x"])), expected["raw"])
    assert (
        real.classes,
        real.front.columns.features,
        len(real.test),
        len(real.history.losses),
    ) == (
        ("a", "b", "c"),
        ("p", "q", "r", "s"),
        12,
        200,
    )


def test_a_model_file_of_a_later_version_asks_for_an_upgrade(cli, monkeypatch):
    model = plain_model(["none"], W1=[[1.0]])
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", 99)
        fixedbp.save(model, "later.npz")
    assert "upgrade fixedbp" in cli.refuses("inspect", "later.npz")


def heard(model):
    readings = np.vstack([swings(32, 2), swings(32, 7), 5 * swings(16, 19)])
    log = write("log.csv", table(readings, 20 * np.arange(len(readings))))
    results = fixedbp.predict(model, wav(voice()) if model.source.front.signal.is_sound else log)
    return {
        "outputs": [[int(value) for value in each.raw_output] for each in results],
        "unknown": [each.name for each in results if each.unknown],
        "events": [[each.name, each.label] for each in results.events or ()],
    }


@pytest.mark.parametrize("kind", ["unknown", "forecast", "events", "micro", "mel"])
def test_streams_of_version_3_give_the_same_answers(kind):
    expected = json.loads((SAVED / "version3_streams.json").read_text())
    assert heard(fixedbp.load(SAVED / f"version3_{kind}.npz")) == expected[kind]
