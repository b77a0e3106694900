"""What a model's outputs mean: as the file, the user or the labels say, and never by a guess."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from support import plain_model, predicted, random_model

import fixedbp
from fixedbp.models.comparison import Comparison

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
ANSWERS = X[:, :3].argmax(axis=1)
SIDE = 1 * (X[:, 0] > 0)
FLAGS = 1 * (X[:, :3] > 0.5)


def three_classes(last="softmax"):
    return plain_model([last], W1=3 * np.eye(4, 3))


def three_labels():
    return plain_model(["sigmoid"], W1=4 * np.eye(4, 3), b1=[-2.0] * 3)


def fitted(source, y, x=X, **options):
    """The quantized model, and its figures."""
    model = fixedbp.quantize(source, data={"x": x, "y": y}, bits=12, **options)
    return model, Comparison.on_model_data(model).figures()


def write_table(y, header="label", x=X):
    rows = (",".join(map(str, [*row, *np.ravel(labels)])) for row, labels in zip(x, y, strict=True))
    Path("data.csv").write_text("\n".join([f"a,b,c,d,{header}", *rows]))
    return "data.csv"


def test_until_the_task_is_known_every_output_keeps_its_precision(cli):
    plain_model(["none"], W1=[[1000.0, 0], [0, 0.5]])
    np.save("x.npy", RNG.random((300, 2)))
    np.save("one.npy", [[0.5, 0.8]])
    assert "until --task" in cli("quantize", "model.npz", "--data", "x.npy")
    for name in ("model.npz", "quantized.npz"):
        (sample,) = cli.json("predict", name, "one.npy")["samples"]
        assert sample["outputs"] == pytest.approx([500, 0.4], rel=0.01)
        assert (sample["index"], "probabilities" in sample) == (0, False)
        assert "%" not in cli("predict", name, "one.npy")


def test_sigmoids_are_independent_scores():
    (result,) = predicted(plain_model(["sigmoid"], W1=np.eye(2) * 5), [[1, 1]])
    assert result.probabilities == pytest.approx([0.993, 0.993], abs=1e-3)


def test_columns_of_labels_make_a_multilabel_model(cli):
    three_labels()
    data = [write_table(FLAGS, "hot,wet,loud"), "--target-column", "5-7"]
    figures = cli.json("quantize", "model.npz", "--data", *data)
    assert (figures["task"], figures["classes"]) == ("multilabel", ["hot", "wet", "loud"])
    assert figures["float_accuracy"] == 1
    both, neither = predicted("quantized.npz", [[1, 0, 1.5, 0], [0, 0, 0, 0]])
    assert (both.labels, both.index, neither.labels) == (["hot", "loud"], None, [])
    assert both.probabilities == pytest.approx(expit([2, -2, 4]), abs=0.01)
    data[0] = write_table(FLAGS[:, ::-1], "loud,wet,hot")
    assert cli.json("report", "--data", *data)["float_accuracy"] == 1


def test_names_alone_do_not_say_whether_sigmoids_are_classes_or_labels():
    model, _ = fitted(three_labels(), FLAGS, classes=["a", "b", "c"], decision_threshold=0.9)
    assert predicted(model, [[1, 0, 1.5, 0]])[0].labels == ["c"]


@pytest.mark.parametrize(
    ("labels", "ends"),
    [
        ((0, 1), (0, 1)),
        ((-1, 1), (-1, 1)),
        ((1, 2), (1, 2)),
        ((2, 4), (2, 4)),
        ((1, 2), (0, 1)),
        (("no", "yes"), (0, 1)),
        ((0, 1), (-1, 1)),
        ((0, 1), (-6, 6)),
        ((1, 2), (-3, 3)),
    ],
)
@pytest.mark.parametrize("task", [None, "classification"])
def test_a_linear_output_is_cut_midway_between_what_it_was_fitted_to(labels, ends, task):
    middle, half = np.mean(ends), np.ptp(ends) / 2
    source = plain_model(["tanh", "none"], W1=2 * np.eye(4, 1), W2=[[half]], b2=[middle])
    model, figures = fitted(source, np.array(labels)[SIDE], task=task)
    assert (model.source.head.even, figures["float_accuracy"]) == (middle, 1)
    assert [each.label for each in predicted(model, [[-0.1] * 4, [0.1] * 4])] == list(
        map(str, labels)
    )


def test_one_label_for_all_samples_shows_no_task():
    assert fitted(plain_model(["none"], W1=np.eye(4, 1)), 0 * SIDE)[0].source.head.task is None


def test_a_tanh_fitted_to_0_and_1_is_cut_at_a_half():
    source = plain_model(["tanh", "tanh"], W1=9 * np.eye(4, 1), W2=[[0.55]], b2=[0.55])
    assert fitted(source, SIDE)[1]["fixed_accuracy"] == 1


def test_a_scaling_after_the_sigmoid_decides_too():
    source = plain_model(["sigmoid"], W1=np.eye(4, 1), output_gain=-1, output_offset=1)
    assert fitted(source, 1 - SIDE)[1]["fixed_accuracy"] == 1


@pytest.mark.parametrize(
    "names",
    [("a", "b", "c"), ("B", "C", "a"), ("k10", "k2", "k3"), (1, 2, 3), (-1, 0, 1), (3, 5, 8)],
)
@pytest.mark.parametrize("last", ["softmax", "none"])
def test_a_usual_order_of_the_labels_is_taken_where_it_fits(names, last):
    model, figures = fitted(three_classes(last), np.array(names)[ANSWERS])
    assert (model.source.classes, figures["float_accuracy"]) == (tuple(map(str, names)), 1)


def test_another_order_is_refused_with_the_option_that_states_it(cli):
    three_classes()
    words = [
        "quantize",
        "model.npz",
        "--data",
        write_table(np.array(["idle", "walk", "run"])[ANSWERS]),
    ]
    assert "--classes idle,walk,run gets 100%" in cli.refuses(*words)
    assert cli.json(*words, "--classes", "idle,walk,run")["float_accuracy"] == 1
    assert "another order: --classes idle,walk,run" in cli(*words, "--classes", "run,idle,walk")


@pytest.mark.parametrize(
    ("y", "advice"),
    [
        (np.array(["a", "b", "c"])[RNG.integers(3, size=300)], "--classes A,B"),
        (np.array(["a", "c", "c"])[ANSWERS], "fewer than its 3"),
        (np.array([1, 2, 0])[ANSWERS], "--classes 1,2,0"),
        (np.array(list("abcd"))[X.argmax(axis=1)], "4 labels"),
    ],
)
def test_labels_that_prove_no_order_are_refused(y, advice):
    with pytest.raises(fixedbp.InputError, match=advice):
        fitted(three_classes(), y)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("lacking", [0, 1, 2])
def test_data_that_lacks_a_class_shows_where_the_numbers_start(first, lacking):
    kept = lacking != ANSWERS
    model, figures = fitted(three_classes(), ANSWERS[kept] + first, X[kept])
    assert (model.source.classes[0], figures["float_accuracy"]) == (str(first), 1)


@pytest.mark.parametrize(
    "y", [ANSWERS, ANSWERS + 1, np.eye(3)[ANSWERS], 0.1 + 0.7 * np.eye(3)[ANSWERS]]
)
def test_numbered_labels_meet_named_classes(y):
    model, figures = fitted(three_classes(), y, classes=["idle", "walk", "run"])
    assert (predicted(model, [[0, 1, 0, 0]])[0].label, figures["float_accuracy"]) == ("walk", 1)


def test_numbered_labels_in_another_order_than_the_names_are_refused():
    with pytest.raises(fixedbp.InputError, match="do not fit the order"):
        fitted(three_classes(), 2 - ANSWERS, classes=["idle", "walk", "run"])


@pytest.mark.parametrize("label", [0, 1])
def test_a_sigmoid_needs_no_proof_of_its_one_label(label):
    model, _ = fitted(plain_model(["sigmoid"], W1=np.eye(4, 1)), [label] * 3, X[:3])
    assert (model.source.classes, model.source.calibration.y[0]) == (("0", "1"), label)


def test_the_training_labels_settle_the_head_and_not_the_test_labels():
    source = plain_model(["tanh", "none"], W1=2 * np.eye(4, 1), W2=[[0.5]], b2=[0.5])
    data = {"x_train": X[:100], "y_train": SIDE[:100], "x_test": X, "y_test": 1 - SIDE}
    head = fixedbp.quantize(source, data=data).source.head
    assert (head.even, head.classes) == (0.5, ("0", "1"))


def test_one_hot_targets_can_be_values():
    x = np.eye(4)[X.argmax(axis=1)]
    model, figures = fitted(plain_model(["none"], W1=np.eye(4)), x, x)
    assert (model.source.classes, figures["float_rmse"]) == (None, 0)
    y = np.eye(3, dtype=int)[ANSWERS]
    options = fixedbp.ReadOptions(("5-7",))
    source, data = three_classes("none"), write_table(y, "p,q,r")
    model = fixedbp.quantize(source, data=data, task="regression", read_options=options)
    assert model.source.test.y.sum(axis=1).tolist() == [1] * len(model.source.test)


@pytest.mark.parametrize("y", [SIDE, np.eye(3)[ANSWERS], np.array(["ok", "fault"])[SIDE]])
def test_an_autoencoder_takes_no_classes_from_labels(y):
    model, _ = fitted(plain_model(["none"], W1=0.9 * np.eye(4)), y)
    assert model.source.head.task == "regression"
    assert "labels were left out" in " ".join(model.source.history.notes)


def test_a_regression_takes_no_classes_from_labels_that_it_does_not_find():
    with pytest.raises(fixedbp.InputError, match="--task regression"):
        fitted(random_model(RNG, [4, 5], ["none"]), RNG.integers(2, size=300))


@pytest.mark.parametrize(
    ("outputs", "last", "options", "message"),
    [
        (3, "softmax", "--classes a,b", "needs 3 names"),
        (1, "sigmoid", "--classes a", "needs 2 names"),
        (3, "softmax", "--classes a,b,a", "'a' more than once"),
        (3, "softmax", "--classes a,b,", "empty name"),
        (3, "none", "--classes a,b,c --task regression", "no classes"),
        (3, "softmax", "--task multilabel", "softmax"),
        (3, "softmax", "--decision-threshold 0.7", "largest wins"),
        (2, "sigmoid", "--decision-threshold 0.7", "--task multilabel"),
        (1, "none", "--decision-threshold 0.7 --task regression", "plain values"),
        (1, "sigmoid", "--decision-threshold 70", "between 0 and 1"),
        (1, "tanh", "--decision-threshold -1", "between -1 and 1"),
        (2, "softmax", "--decision-threshold 1", "between 0 and 1"),
    ],
)
def test_options_that_do_not_fit_the_head_are_refused(cli, outputs, last, options, message):
    plain_model([last], W1=np.eye(4, outputs))
    assert message in cli.refuses("quantize", "model.npz", "--q", "8.8", *options.split())


@pytest.mark.parametrize(
    ("last", "weights", "threshold", "cut"),
    [
        ("sigmoid", [[1.0]], 0.8, np.log(4)),
        ("softmax", [[0, 1.0]], 0.2, -np.log(4)),
        ("tanh", [[1.0]], 0.5, np.arctanh(0.5)),
        ("none", [[2.0]], 3, 1.5),
    ],
)
def test_a_threshold_moves_the_cut(last, weights, threshold, cut):
    model = fixedbp.quantize(plain_model([last], W1=weights), q="8.8", decision_threshold=threshold)
    assert [each.index for each in predicted(model, [[cut - 0.01], [cut + 0.01]])] == [0, 1]


@pytest.mark.parametrize(
    ("last", "weights", "threshold"),
    [("sigmoid", [[1.0]], 0.9), ("softmax", [[0, 1.0]], 0.9), ("none", [[1.0]], np.log(9))],
)
@pytest.mark.parametrize(
    ("names", "cut", "positive"),
    [("ab", -0.8, 0), ("ab", 0.8, 1), ("ab", 0, 1), (("alexa", "other"), 0, 0)],
)
def test_a_threshold_is_for_the_rarer_class(last, weights, threshold, names, cut, positive):
    x = np.linspace(-2, 2, 200)[:, None]
    source = plain_model([last], W1=3 * np.array(weights), b1=-3 * cut * np.array(weights[0]))
    data = x, np.array(list(names))[1 * (x[:, 0] > cut)]
    fixedbp.save(fixedbp.quantize(source, data=data, bits=16, classes=list(names)), "first.npz")
    model = fixedbp.quantize("first.npz", data=x, bits=16, decision_threshold=threshold)
    sure = cut + (2 * positive - 1) * np.log(9) / 3 * np.array([[0.95], [1.05]])
    assert [each.index == positive for each in predicted(model, sure)] == [False, True]
    answer = model.source.head.describe(model.source.network.last.activation)
    assert answer.startswith(f"class {names[positive]} if")
    assert f"above {threshold:g}" in answer


def test_the_report_names_the_positive_class():
    y = np.array(["alarm", "calm"])[1 * (X[:, 0] > -1)]
    source = plain_model(["sigmoid"], W1=4 * np.eye(4, 1), b1=[4.0])
    report = fixedbp.report(fitted(source, y, decision_threshold=0.9)[0])
    found = report.figures["thresholds"]
    assert (report.figures["positive_class"], found["of"]) == ("alarm", "score of alarm")
    (point,) = (each for each in found["points"] if each["threshold"] == found["chosen"] == 0.9)
    recall = report.figures["per_class"][0]["fixed_accuracy"]
    assert (point["recall"], point["false_alarms"]) == (recall, 0)
    assert "Precision and recall of alarm" in report.html


def test_kept_labels_follow_their_names_and_go_with_their_task():
    model, _ = fitted(three_classes("none"), np.array(["a", "b", "c"])[ANSWERS])
    renamed = fixedbp.quantize(model, classes=["c", "b", "a"])
    assert (renamed.source.test.y == 2 - model.source.test.y).all()
    assert fixedbp.quantize(model, task="regression").source.test.y is None


def test_only_what_training_set_aside_is_called_held_out(cli, digits):
    three_classes()
    np.savez("data.npz", x=X, y=ANSWERS)
    assert "test samples" in cli("quantize", "model.npz", "--data", "data.npz")
    assert not cli.json("report", "--data", "data.npz")["held_out"]
    for x, is_held_out in ((digits.test.x[:50], True), (digits.calibration.x[:50], False)):
        model = fixedbp.quantize(digits, q="8.8", data={"x_test": x})
        assert model.source.test.held_out == is_held_out


@pytest.mark.parametrize("labelled", [False, True])
def test_ranges_hold_the_extremes_of_all_the_data(labelled):
    x = np.random.default_rng(1).random((20_000, 20))
    spikes = np.arange(20) * 997
    x[spikes, np.arange(20)] = 7 * 1.2 ** np.arange(20)
    source = plain_model(["relu", "none"], W1=np.eye(20), W2=np.eye(20))
    parts = {"x_train": x, "y_train": source.run(x), "x_test": x[1:9], "y_test": x[1:9]}
    data = parts if labelled else x
    model = fixedbp.quantize(source, data=data, bits=16, task="regression")
    assert (len(model.source.calibration), len(model.source.test or ())) == (4000, 8 * labelled)
    assert (model.source.calibration.x.max(axis=0) == x.max(axis=0)).all()
    assert model.run(x[spikes]) == pytest.approx(source.run(x[spikes]), abs=0.05)


def test_a_rare_class_is_among_the_kept_samples():
    x = np.random.default_rng(2).random((40_000, 4))
    y = 1 * (np.arange(len(x)) % 4000 == 7)
    model = fixedbp.quantize(plain_model(["sigmoid"], W1=np.eye(4, 1)), data={"x": x, "y": y})
    assert model.source.calibration.y.sum() + model.source.test.y.sum() == 10
