"""Test samples steer nothing, none is dropped, and each figure says how they were set aside."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import photos
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from recorded import motion
from support import SAVED, plain_model, quantize, random_model

import fixedbp
from fixedbp.models.comparison import Comparison
from fixedbp.training import trials

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
SIDE, PLACE, AMOUNT = 1 * (X[:, 0] > -0.5), X[:, :3].argmax(axis=1), X[:, 0] * X[:, 1]
QUICK = {"hidden": [4], "epochs": 3}


def imported(activations, **arrays):
    return lambda data, **options: quantize(
        plain_model(activations, **arrays), data=data, **options
    )


def trained(data, **options):
    return quantize(fixedbp.train(data, **QUICK | options))


def fitted_to_0_and_1():
    return plain_model(["tanh", "none"], W1=4 * np.eye(4, 1), b1=[2.0], W2=[[0.5]], b2=[0.5])


WAYS_TO_A_MODEL = {
    "classes": (PLACE, trained),
    "values": (AMOUNT, trained),
    "a size": (PLACE, lambda data: trained(data, max_bytes=300)),
    "an early stop": (SIDE, lambda data: trained(data, recipe="momentum", threshold=0.2)),
    "a threshold": (SIDE, lambda d: quantize(fixedbp.train(d, **QUICK), decision_threshold=0.9)),
    "anomalies": (1 - SIDE, lambda data: trained(data, task="anomaly", false_alarms=0.1)),
    "from a model": (SIDE, lambda data: trained(data, init=fitted_to_0_and_1(), hidden=None)),
    "a cut": (SIDE, lambda data: quantize(fitted_to_0_and_1(), data=data, max_bytes=200)),
    "an order": (np.array(list("aBc"))[PLACE], imported(["softmax"], W1=np.eye(4, 3))),
    "ranges": (X[:, :2], imported(["relu", "none"], W1=np.eye(4), W2=np.eye(4, 2))),
    "false alarms": (1 - SIDE, lambda d: imported(["tanh"], W1=np.eye(4))(d, task="anomaly")),
    "learning": (PLACE, lambda d: fixedbp.learn(trained((-X, PLACE)), d, epochs=1).model),
}


def without_test(model):
    """The model's whole file, but for its test samples and the notes that name them."""
    source = model.source.with_data(test=None)
    source = replace(source, history=replace(source.history, notes=()), source_file=None)
    fixedbp.save(replace(model, source=source), "without_test.npz")
    return Path("without_test.npz").read_bytes()


@pytest.mark.parametrize("is_split_here", [True, False])
@pytest.mark.parametrize("way", WAYS_TO_A_MODEL)
def test_other_test_samples_give_the_same_model(way, is_split_here):
    y, make = WAYS_TO_A_MODEL[way]

    def model_of(x, y_test):
        parts = {"x_train": x[:240], "y_train": y[:240], "x_test": x[240:], "y_test": y_test}
        return make((x, y) if is_split_here else parts)

    first = model_of(X, y[240:])
    is_test = np.isin(X[:, 0], first.source.test.x[:, 0])
    x = np.where(is_test[:, None], -3 * X, X)
    x[np.flatnonzero(is_test)[:3], :3] = np.diag([-9999, 1e12, 40])
    y_test = y[:60].copy()
    y_test[:20] = 7  # a label that the training part lacks
    second = model_of(x, y_test)
    assert len(first.source.test) == len(second.source.test) == is_test.sum() >= 59
    assert without_test(first) == without_test(second)


def test_test_labels_alone_fit_no_cut_and_no_order():
    data = {"x_train": X[:100], "x_test": X[100:], "y_test": SIDE[100:]}
    with pytest.raises(fixedbp.InputError, match=r"cut at 0\.5.*--decision-threshold"):
        fixedbp.quantize(fitted_to_0_and_1(), data=data)
    model = fixedbp.quantize(fitted_to_0_and_1(), data=data, decision_threshold=0.5)
    assert (
        model.source.head.even,
        Comparison.on_model_data(model).figures()["float_accuracy"],
    ) == (
        0,
        1,
    )
    model = fixedbp.quantize(plain_model(["softmax"], W1=np.eye(4, 3)), data=X)
    assert fixedbp.report(model, (X, np.array(list("abc"))[PLACE])).figures["float_accuracy"] == 1
    with pytest.raises(fixedbp.InputError, match="--classes k10,k2,k3"):
        fixedbp.report(model, (X, np.array(["k10", "k2", "k3"])[PLACE]))


def test_a_test_picture_with_no_character_counts_as_misread(digits):
    x = photos.digits(20)
    y = np.array([each.index for each in fixedbp.predict(digits, x)])
    x[:5] = 0
    model = fixedbp.quantize(digits, q="8.8", data={"x_test": x, "y_test": y})
    figures = Comparison.on_model_data(model).figures()
    assert (figures["samples"], figures["float_accuracy"]) == (20, 0.75)


def test_a_models_own_test_samples_are_never_calibrated_on():
    model = fixedbp.train((X, PLACE), **QUICK)
    for x in (X, model.test.x):
        assert not model.test.among(quantize(model, data=x).source.calibration).any()
    folder = motion(1003, 1)
    model = fixedbp.train(folder, net="dense", features="raw", window=32, **QUICK)
    calibration = quantize(model, data=folder).source.calibration
    tested, used = ({*map(tuple, each.x.reshape(-1, 3))} for each in (model.test, calibration))
    assert (tested & used, len(used) > 1400) == (set(), True)


def windows(length):
    return sliding_window_view(RNG.normal(size=(length, 2)), 16, axis=0).swapaxes(1, 2)


def test_trials_validate_on_windows_that_they_do_not_train_on(monkeypatch):
    x, parts = windows(1000), []

    def scored(model, exam):
        parts.append(exam.x)
        return 1

    def fit(effort, start, training_set, rng):
        parts.append(training_set.samples.x)
        return start

    monkeypatch.setattr(trials, "_MOST_SAMPLES", 60)
    monkeypatch.setattr(trials, "augmentation_for", lambda front: True)
    monkeypatch.setattr(trials, "score", scored)
    monkeypatch.setattr(trials.Effort, "fit", fit)
    model = plain_model(["sigmoid"], W1=np.ones((32, 1))).with_front(shape=(16, 2))
    model = fixedbp.preprocessing.with_head(model, "classification")
    dataset = fixedbp.datasets.read((x, np.arange(len(x)) % 2), fixedbp.ReadOptions())
    effort = trials.Effort("default", None, None, 0.9, None, None)
    trials.chosen([trials.Start(model, needs_pytorch=True)], dataset, effort, 0, [])
    training, validation = parts
    assert (len(validation) > 9, np.isin(validation, training).any()) == (True, False)


def test_an_anomalys_threshold_is_set_on_other_people(cli):
    person = np.arange(len(X)) % 10
    rows = np.c_[person[:, None] + 0.1 * np.tanh(X), person]
    np.savetxt("people.csv", rows, "%.4g", ",", header="a,b,c,d,person", comments="")
    options = "--task", "anomaly", "--hold-out-by", "person", "--epochs", 1
    assert cli.json("train", "people.csv", *options)["split"] == "by person"
    data = fixedbp.load("result.npz").data
    people = [set(each.x[:, 0].round()) for each in (data.calibration, data.normal, data.test)]
    assert sorted(each for part in people for each in part) == list(range(10))


def test_windows_that_the_user_split_at_random_are_not_called_held_out():
    x = windows(400)
    y, is_test = x[:, 0, 0], RNG.random(len(x)) < 0.2
    test = fixedbp.train((x[~is_test], y[~is_test]), test=(x[is_test], y[is_test]), epochs=0).test
    assert not test.held_out
    assert test.split == "all of --test; 100% of them repeat or overlap training samples"
    assert fixedbp.train((x[:300], y[:300]), test=(x[320:], y[320:]), epochs=0).test.held_out


def test_every_figure_says_how_its_samples_were_set_aside(cli):
    np.savez("data.npz", x=X, y=PLACE)
    np.savez("more.npz", x=-X, y=PLACE)
    words = "a random fifth of the samples"
    for command in (
        ("train", "data.npz", "--epochs", 1, "--hidden", 4),
        ("quantize", "result.npz", "--bits", 12),
        ("inspect",),
        ("report",),
        ("learn", "more.npz", "--epochs", 1),
    ):
        assert words in cli(*command), command
        assert cli.json(*command)["split"] == words, command
    assert f"60 held-out samples ({words})" in Path("report.html").read_text()
    assert cli.json("report", "--data", "more.npz")["split"] == (
        "all of --data; the model may have been trained on them"
    )
    assert "may have been trained" in cli("report", "--data", "data.npz").splitlines()[0]
    for more in (("data.npz",), ("more.npz", "--test", "more.npz")):
        figures = cli.json("learn", *more, "--epochs", 0, "--seed", 1)
        assert (figures["held_out"], "repeat" in figures["split"]) == (False, True)
    model = fixedbp.quantize(plain_model(["none"], W1=np.eye(4)), data=X)
    assert "not set aside" in Comparison.on_model_data(model).figures()["split"]


@pytest.mark.parametrize("name", ["version1_quantized", "version2_recordings"])
def test_an_older_file_does_not_know_its_split(cli, name):
    assert cli.json("inspect", SAVED / f"{name}.npz")["split"] == "their split was not recorded"


def test_held_out_is_said_only_where_it_is_known(cli):
    rng = np.random.default_rng(0)
    x, y = rng.normal(0, 1, (100, 3)), np.arange(100) % 2
    np.savez("data.npz", x=x, y=y)
    np.savez("more.npz", x=x + 1, y=y)
    random_model(rng, [3, 2], ["softmax"])
    cli("train", "data.npz", "--epochs", 1, "--out", "own.npz")
    for words, is_known in {
        (): True,
        ("--test", "more.npz"): True,
        ("--test", "data.npz"): False,
        ("--init", "own.npz"): True,
        ("--init", "own.npz", "--seed", 1): False,
        ("--init", "model.npz"): False,
    }.items():
        assert ("held-out" in cli("train", "data.npz", "--epochs", 1, *words)) == is_known, words
