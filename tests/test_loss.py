"""What fixed point loses is noticed, in each output and each class; and nothing else is."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import plain_model, random_model

import fixedbp
from fixedbp.models.comparison import Comparison
from fixedbp.models.samples import Samples

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (400, 3))


def loss(source, x=X, y=None, **options):
    try:
        data = x if y is None else {"x_train": x, "x_test": x, "y_test": y}
        fixedbp.quantize(source, data=data, **({"q": "8.8"} | options))
    except fixedbp.AccuracyLostError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("task", [None, "regression"])
@pytest.mark.parametrize("count", [5, 400])
def test_a_small_output_that_is_lost_is_named(task, count):
    source = plain_model(["none"], W1=np.diag([50, 0.001, 5]))
    assert "output 2 " in loss(source, X[:count], task=task)
    assert not loss(source, task=task, q=None)


@pytest.mark.parametrize(("weight", "bias"), [(1e-5, 5.001), (1e-9, 0), (0, 0)])
def test_an_output_that_hardly_varies_is_not_lost(weight, bias):
    source = plain_model(["none"], W1=np.diag([3, weight, 1]), b1=[0, bias, 0])
    assert not loss(source, task="regression")


def test_a_quiet_one_of_many_outputs_is_not_lost_but_a_broken_one_is():
    weights = RNG.uniform(-1, 1, (3, 640))
    weights[:, 7] *= 1e-3
    assert not loss(plain_model(["none"], W1=weights), task="regression")
    weights[:, 7], bias = 10, 127.0 * (np.arange(640) == 7)
    assert "output 8 " in loss(plain_model(["none"], W1=weights, b1=bias), task="regression")


def fixed_with_errors(source, errors):
    """How it compares with a fixed model whose outputs are off by these."""
    exact = Comparison.of(fixedbp.quantize(source, data=X, bits=16, task="regression"), Samples(X))
    return replace(exact, fixed_outputs=exact.float_outputs + errors)


def test_a_spectrum_that_hardly_moves_is_lost_only_with_its_movement():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(3, 640))
    source = plain_model(["none"], W1=weights, b1=np.linspace(-45, -10, 640))
    moves = X @ weights
    assert not fixed_with_errors(source, 0.5 * moves).loss()
    assert fixed_with_errors(source, -moves).loss()
    stuck = np.arange(640) == moves.std(axis=0).argmax()
    assert f"output {stuck.argmax() + 1} " in fixed_with_errors(source, -moves * stuck).loss()


@pytest.mark.parametrize(("other", "is_lost"), [(25, False), (1000, True)])
def test_a_steady_output_need_be_no_finer_than_others_of_its_size(other, is_lost):
    source = plain_model(["none"], W1=np.diag([5, 0.2, 5]), b1=[other, 20, other])
    noise = np.random.default_rng(0).normal(0, 0.1, X.shape)
    assert bool(fixed_with_errors(source, noise).loss()) == is_lost


@pytest.mark.parametrize("name", ["ad01_fp32.tflite", "ad01.h5"])
def test_the_anomaly_detector_at_8_bits_has_not_lost_much(real_data, name):
    folder = real_data / "models" / "ad01"
    x = np.load(folder / "inputs.npy")
    model = fixedbp.quantize(folder / name, bits=8, data={"x_train": x[98:], "x_test": x[:98]})
    assert Comparison.on_model_data(model).figures()["rmse_against_float"] < 0.4


def test_a_score_that_stays_near_zero_is_not_lost():
    assert not loss(plain_model(["sigmoid"], W1=3 * np.eye(3), b1=[0, -12, 0]))


def test_which_of_two_like_outputs_is_larger_counts_only_for_a_classifier():
    source = plain_model(["none"], W1=[[2, 2], [0, 0.001], [0, 0]])
    assert not loss(source)
    assert "agrees with float on only" in loss(source, task="classification")


def test_outputs_of_unknown_meaning_are_also_checked_as_classes():
    # Saturation levels the sums' inputs, while the sigmoids hide how far that moves them.
    source = plain_model(["relu", "sigmoid"], W1=[[100, 90], [0, 20], [0, 0]], W2=np.eye(2))
    assert "to which float gives class 1" in loss(source, X * 3 + [6, 0, 0])


def rare(last="softmax"):
    """The second answer comes from a feature that Q8.8 cannot see, in 1% of the samples."""
    x = np.column_stack([X[:, :2], 0.0015 * (np.arange(len(X)) % 100 == 0)])
    source = plain_model([last], W1=[[0, 0], [0, 0], [0, 100]], b1=[0.07, -0.07])
    return source, x, 1 * (x[:, 2] > 0)


def test_a_rare_class_that_is_lost_is_named():
    source, x, y = rare()
    assert "finds 0 of the 4 samples of class 1, where float finds 4" in loss(source, x, y)
    assert "keeps only 0 of the 4 samples to which float gives class 1" in loss(source, x)
    assert not loss(source, x, y, q=None, bits=16)


def test_a_rare_label_that_is_lost_is_named():
    source, x, y = rare("sigmoid")
    message = loss(source, x, np.column_stack([y * 0 + 1, y]), classes=["on", "fault"])
    assert "0 of the 4 samples of label fault" in message


def test_one_changed_sample_of_few_is_not_much():
    source, x, y = rare()
    assert not loss(source, x[:8], y[:8])


@pytest.mark.parametrize("seed", range(6))
def test_sound_models_raise_no_alarm(seed):
    rng = np.random.default_rng(seed)
    source = random_model(rng, [6, 12, 2 + 5 * seed], ["tanh", ("none", "sigmoid")[seed % 2]], 3)
    for count in (3, 30, 300):
        for task in (None, "classification", "multilabel"):
            assert not loss(source, rng.normal(size=(count, 6)), task=task, q=None, bits=8)


def test_the_verdict_says_when_float_itself_never_finds_a_class():
    source, x, y = rare()
    y = np.array(["ok", "fault"])[y]
    data = {"x_train": X * [1, 1, 0], "x_test": x * [1, 1, 0], "y_test": y}
    report = fixedbp.report(fixedbp.quantize(source, data=data, classes=["ok", "fault"], q="8.8"))
    assert report.figures["fixed_accuracy"] == 0.99
    assert "never finds class fault (0 of 4)" in report.figures["verdict"]
    assert 'class="good"' not in report.html


@pytest.mark.parametrize("task", [None, "classification", "regression"])
@pytest.mark.parametrize(("wild", "status"), [(5, 0), (6, 1)])
def test_predict_marks_the_answers_that_saturation_changes(cli, task, wild, status):
    source = plain_model(["none"], W1=np.eye(3, 2) / 4)
    fixedbp.save(fixedbp.quantize(source, q="8.8", task=task), "quantized.npz")
    x = 50 * X[:100]
    x[:wild], x[-1] = [200, 250, 0], [3, 1, 900]  # the last saturates where nothing listens
    np.save("x.npy", x)
    result = cli.run("predict", "quantized.npz", "x.npy", "--json")
    samples = json.loads(result.stdout)["samples"]
    assert [each["changed_by_saturation"] for each in samples] == [n < wild for n in range(100)]
    assert (result.exit_code, samples[-1]["saturated_inputs"]) == (status, 1)
    assert cli.run("predict", "quantized.npz", "x.npy").stdout.count("CHANGES THE ANSWER") == wild


def test_saturation_that_leaves_the_class_alone_changes_no_answer():
    model = fixedbp.quantize(plain_model(["softmax"], W1=np.eye(2) / 4), q="8.8")
    results = fixedbp.predict(model, np.array([[900.0, 1.0]]))
    assert (results[0].saturated_inputs, results.problem) == (1, None)


@pytest.mark.parametrize("low", [0, -20_000])
def test_one_range_for_features_in_unlike_units_is_a_loss(low):
    units, centres = np.array([1e-3, 1, 50, 3e4]), np.array([0, 20, 1000, 1e5])
    weights = np.random.default_rng(0).normal(size=(4, 3)) / units[:, None]
    source = plain_model(["none"], W1=weights, b1=-centres @ weights)
    with pytest.raises(fixedbp.AccuracyLostError, match="each feature its own --input-range"):
        fixedbp.quantize(source, input_range=(low, 220_000))
    fixedbp.quantize(source, input_range=(centres - 4 * units, centres + 4 * units))
