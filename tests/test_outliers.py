"""Sentinels and glitches shape no model, and stay in its test set. Real extremes stay in both."""

import numpy as np
import photos
import pytest
from support import random_model

import fixedbp
from fixedbp.models.comparison import Comparison
from fixedbp.models.evaluation import score


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("value", [-9999, -99, 65535, 3e7, 1234.5])
@pytest.mark.parametrize(("row", "words"), [(3, "Left out 1"), (5, "count 1 test")])
def test_an_outlier_is_named_and_sets_no_range(rng, value, row, words):
    x = rng.normal(0, 1, (300, 3))
    y = x[:, 0] + x[:, 1] > 0
    x[row, 0] = value
    np.savetxt("data.csv", np.c_[x, y], "%.5g", ",", header="a,b,c,y", comments="")
    model = fixedbp.train("data.csv", hidden=[4], epochs=60)
    assert words in model.history.notes[-1]
    assert f"a = {value:g}" in model.history.notes[-1]
    assert (len(model.test), np.abs(model.data.box).max() < 5) == (60, True)
    assert score(model, model.test) >= 0.94


def test_a_frequent_sentinel_is_found_beside_a_glitch(rng):
    x = rng.normal(0, 1, (300, 3))
    y = x[:, 0] + x[:, 1] > 0
    x[::8, 0], x[1, 0] = -9999, 1e12
    model = fixedbp.train((x, y), test=(x[2:8], y[2:8]), epochs=0)
    assert len(model.calibration) == 300 - len(x[::8]) - 1


def test_a_sentinel_among_the_test_samples_is_counted_but_is_no_loss(rng):
    source, x = random_model(rng, [3, 1], ["none"]), rng.normal(0, 1, (300, 3))
    y = source.run(x)
    x[-1, 0] = -9999
    data = {"x_train": x[:200], "y_train": y[:200], "x_test": x[200:], "y_test": y[200:]}
    fixedbp.save(fixedbp.quantize(source, data=data), "quantized.npz")
    comparison = Comparison.on_model_data(fixedbp.load("quantized.npz"))
    assert (comparison.figures()["samples"], comparison.loss()) == (100, None)
    assert comparison.figures()["float_rmse"] == pytest.approx(
        np.sqrt(np.mean((source.run(x[200:]) - y[200:]) ** 2))
    )


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize(
    ("value", "is_outlier"), [(-9999, True), (1e12, True), (127, False), (3000, False)]
)
def test_calibration_keeps_a_lone_spike(rng, has_labels, value, is_outlier):
    source, x = random_model(rng, [3, 2], ["softmax"]), rng.normal(0, 1, (300, 3))
    y = source.run(x).argmax(axis=1)
    x[5, 0] = value
    data = {"x_train": x, "y_train": y, "x_test": x[-9:], "y_test": y[-9:]} if has_labels else x
    model = fixedbp.quantize(source, bits=24, data=data)
    assert (np.abs(model.input_box).max() < 5) == is_outlier
    assert (f"feature 1 = {value:g}" in " ".join(model.source.history.notes)) == is_outlier


def test_outliers_in_windows_and_in_targets(rng):
    x = rng.normal(20, 1, (200, 10, 2))
    y = x[:, :, 0].mean(axis=1)
    x[7, 3, 1], y[9] = -9999, -9999
    x[11], y[11] = -9999, -9999
    model = fixedbp.train((x, y), test=(x[-9:], y[-9:]), epochs=0)
    assert len(model.calibration) == 197
    assert max(model.front.scaling.unit.max(), model.head.scaling.unit.max()) < 2


def test_rare_extremes_that_mean_something_stay(rng):
    x, rows = rng.random((2000, 2)), np.arange(8)
    spiky, once = x.copy(), x.copy()
    spiky[rows, 0], once[0, 0] = rng.uniform(50, 70, 8), 500
    y = np.arange(200) % 2
    cases = {
        "spikes": (spiky, x[:, 1] > 0.5),
        "a target follows": (once, 10 * once[:, 0] + x[:, 1]),
        "a class follows": (np.where(spiky > 1, 900, x), spiky[:, 0] > 1),
        "a second mode": (np.where(x > 0.8, 500, x), np.arange(2000) % 2),
        "pixels": (rng.normal(250, 1, (200, 784)) - photos.digits(200).reshape(200, -1), y),
        "a heavy tail": (rng.lognormal(0, 2.5, x.shape), x[:, 1] > 0.5),
    }
    for name, data in cases.items():
        model = fixedbp.train(data, test=(data[0][-9:], data[1][-9:]), epochs=0)
        assert len(model.calibration) == len(data[0]), name
