import tarfile
from pathlib import Path

import numpy as np
import pytest
from support import plain_model, random_model

import fixedbp
from fixedbp.models.evaluation import score


def blobs(classes=3, count=90, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(count) % classes
    return np.eye(classes, 5)[y] * 2 + rng.normal(0, 0.3, (count, 5)), y


@pytest.fixture(scope="module")
def classic_folders(chars74k, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classic")
    with tarfile.open(chars74k) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            name = Path(member.name).name
            digit, sample = int(name[3:6]) - 1, int(name[7:10])
            if digit and sample <= 40:
                path = folder / ("train_picture" if sample <= 30 else "test_picture") / name
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
    return folder / "train_picture", folder / "test_picture"


def test_the_default_recipe_on_the_classic_split(cli, classic_folders):
    cli("train", classic_folders[0], "--test", classic_folders[1])
    figures = cli.json("quantize", "result.npz", "--q", "8.8")
    assert figures["samples"] == 90
    assert round(figures["fixed_accuracy"] * 90) >= 86


@pytest.mark.slow
def test_the_digit_model_reads_another_data_set(digits, chars74k):
    figures = fixedbp.report(fixedbp.quantize(digits, q="8.8"), chars74k).figures
    assert figures["samples"] == 550
    assert figures["fixed_accuracy"] >= 0.965


def test_the_matlab_recipe_matches_octave_step_for_step(cli, real_data):
    expected = np.load(real_data / "matlab_run" / "expected.npz")
    np.savez("start.npz", V=expected["V0"], W=expected["W0"], yita1=0.05)
    vectors = real_data / "matlab_run" / "vectors.npz"
    cli("train", vectors, "--recipe", "matlab", "--init", "start.npz", "--epochs", 5)
    model = fixedbp.load("result.npz")
    for layer, name in zip(model.network.weighted, ("V_epoch5", "W_epoch5"), strict=True):
        assert np.abs(layer.weights - expected[name]).max() < 1e-9
        assert not layer.bias.any()
    assert model.history.losses == pytest.approx(expected["loss"], abs=1e-9)


def test_the_matlab_recipe_splits_and_prepares_the_archive_as_the_classic_does(chars74k, real_data):
    model = fixedbp.train(chars74k, recipe="matlab", epochs=0)
    vectors = np.load(real_data / "matlab_run" / "vectors.npz")
    assert model.network.sizes == [256, 64, 10]
    assert np.array_equal(model.test.y, vectors["y_test"])
    assert (model.test.x != vectors["x_test"]).sum() + (
        model.calibration.x != vectors["x_train"]
    ).sum() <= 3


@pytest.mark.parametrize("file", ["result.mat", "result_v6.mat", "result_octave_text"])
def test_octaves_result_in_q8_8_gives_its_decisions(cli, real_data, file):
    run = real_data / "matlab_run"
    cli("quantize", run / file, "--q", "8.8")
    samples = cli.json("predict", "quantized.npz", run / "vectors.npz")["samples"]
    expected = np.load(run / "expected.npz")
    assert [sample["index"] for sample in samples] == expected["test_predictions"].tolist()
    assert (
        np.abs([sample["outputs"] for sample in samples] - expected["test_outputs"]).max()
        <= 3 / 256
    )
    cli("emit-c")
    assert cli.json("verify")["mismatches"] == 0


def test_the_momentum_recipe_stops_at_its_threshold_and_says_so():
    model = fixedbp.train(blobs(), recipe="momentum", hidden=[8])
    assert model.history.losses[-1] < 0.001 <= model.history.losses[-2]
    assert "when the loss fell under 0.001" in model.history.notes[-1]
    assert "epoch limit" in fixedbp.train(blobs(), recipe="momentum", epochs=2).history.notes[-1]


def test_the_momentum_step_follows_the_numerical_gradient():
    start = random_model(np.random.default_rng(0), [3, 4, 3, 2], ["tanh", "relu", "sigmoid"])
    x, target = np.array([[0.5, -1, 0.3]]), np.array([0, 1])

    def after(steps):
        data = {"x_train": x, "y_train": [1], "x_test": x, "y_test": [1]}
        return fixedbp.train(
            data, recipe="momentum", init=start, epochs=steps, rate=0.1, momentum=0.5
        )

    def arrays(model):
        return [array for layer in model.network.weighted for array in (layer.weights, layer.bias)]

    def gradient(model, array):
        slopes = np.zeros_like(array)
        for index in np.ndindex(array.shape):
            for step in (1e-6, -2e-6):
                array[index] += step
                slopes[index] += np.sign(step) * ((model.run(x) - target) ** 2).sum() / 2 / 2e-6
            array[index] += 1e-6
        return slopes

    zero, one, two = map(after, range(3))
    for before, middle, end in zip(arrays(zero), arrays(one), arrays(two), strict=True):
        assert middle - before == pytest.approx(-0.1 * gradient(zero, before), abs=1e-8)
        assert end - middle == pytest.approx(
            0.5 * (middle - before) - 0.1 * gradient(one, middle), abs=1e-8
        )


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
@pytest.mark.parametrize("hidden", [[], [8], [8, 6, 5]])
def test_any_layers_learn(hidden, activation):
    model = fixedbp.train(blobs(), hidden=hidden, activation=activation, epochs=400)
    assert model.network.sizes == [5, *hidden, 3]
    assert score(model, model.test) == 1


def test_two_classes_take_one_output():
    x, y = blobs(classes=2)
    model = fixedbp.train((x, np.array(["no", "yes"])[y]), epochs=100)
    assert (model.outputs, model.classes, score(model, model.test)) == (1, ("no", "yes"), 1)


def test_a_regression_works_in_the_users_units():
    x = np.random.default_rng(0).uniform([0, 2000], [0.002, 6000], (300, 2))
    y = np.c_[300 + 1000 * x[:, 0], np.sin(x[:, 1] / 2000)]
    model = fixedbp.quantize(fixedbp.train((x, y), hidden=[8], activation="tanh", epochs=600))
    assert model.source.classes is None
    assert np.abs(model.run(x) - y).mean() < 0.02


def test_the_same_seed_gives_the_same_bytes(cli):
    x, y = blobs()
    np.savez("data.npz", x_train=x, y_train=y)
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli("train", "data.npz", "--epochs", 3, "--seed", seed)
        cli("quantize", "result.npz", "--bits", 16, "--out", f"q{name}.npz")
        Path("result.npz").rename(f"{name}.npz")
    for prefix in ("", "q"):
        a, b, c = (Path(f"{prefix}{name}.npz").read_bytes() for name in "abc")
        assert a == b != c


def test_the_held_out_set_is_stratified_and_apart():
    x, _ = blobs(count=100)
    model = fixedbp.train((x, np.repeat([0, 1, 2], [80, 15, 5])), epochs=0)
    assert np.bincount(model.test.y).tolist() == [16, 3, 1]
    assert not {row.tobytes() for row in model.test.x} & {
        row.tobytes() for row in model.calibration.x
    }


def test_test_samples_do_not_steer_training():
    x, y = blobs()
    one, other = (fixedbp.train((x, y), test=(x * scale, y), epochs=5) for scale in (1, 50))
    assert np.array_equal(one.run(x), other.run(x))


def test_divergence_is_a_message():
    start = plain_model(["none"], W1=[[1.0]], task="regression")
    with pytest.raises(fixedbp.InputError, match="diverged"):
        fixedbp.train(
            (np.arange(9.0)[:, None], np.zeros(9)), recipe="momentum", init=start, rate=50
        )
