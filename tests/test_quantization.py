"""Formats chosen for the user."""

import re

import numpy as np
import pytest
from support import plain_model, quantize, random_model

import fixedbp
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.targets import TUNED
from fixedbp.models.comparison import Comparison
from fixedbp.models.loss import rms


def correlated(rng, count, inputs=40):
    return rng.normal(size=(count, 6)) @ np.random.default_rng(1).normal(
        size=(6, inputs)
    ) / 3 + rng.normal(0, 0.05, (count, inputs))


def error_of(model, x):
    return rms(model.run(x) - model.source.run(x))


@pytest.mark.parametrize("bits", [2, 4])
def test_rounding_from_data_beats_plain_rounding_on_new_inputs(bits):
    rng = np.random.default_rng(0)
    source, x, new = (
        random_model(rng, [40, 24, 5], ["tanh", "none"]),
        correlated(rng, 500),
        correlated(rng, 500),
    )
    fitted, plain = (
        quantize(source, bits=bits, data=x),
        quantize(source, bits=bits, input_range=(x.min(), x.max())),
    )
    assert error_of(fitted, new) < 0.5 * error_of(plain, new)


def test_a_stated_format_rounds_to_nearest_whatever_the_data():
    rng = np.random.default_rng(0)
    source = random_model(rng, [40, 24, 5], ["tanh", "none"])
    model = quantize(source, q="4.4", data=correlated(rng, 100))
    for layer, fixed in zip(source.network.nodes, model.network.nodes, strict=True):
        assert np.array_equal(fixed.layer.weights, np.floor(layer.layer.weights * 16 + 0.5))
        assert np.array_equal(fixed.layer.bias, np.floor(layer.layer.bias * 16 + 0.5) * 16)


@pytest.mark.parametrize("count", [1, 2, 10])
def test_few_samples_dead_neurons_and_constant_inputs(count):
    rng = np.random.default_rng(count)
    w1 = rng.normal(0, 0.3, (12, 9))
    w1[:, 0] = 0
    source = plain_model(
        ["relu", "none"], W1=w1, b1=[0, -50, *[0.1] * 7], W2=rng.normal(0, 0.3, (9, 3))
    )
    x = rng.uniform(-1, 1, (count + 200, 12))
    x[:, :3] = [0, 0, 0.7]
    model = quantize(source, bits=8, data=x[:count], input_range=(-1, 1))
    assert error_of(model, x) < 0.05 * source.run(x).std()


def test_neurons_get_their_own_binary_point_only_where_it_pays():
    rng = np.random.default_rng(0)
    even, x = rng.uniform(-1, 1, (30, 8)), rng.normal(size=(200, 30))
    for weights, expected in ((even, False), (even * 3.0 ** -np.arange(8), True)):
        model = quantize(
            plain_model(["tanh"], W1=weights, task="regression"), bits=5 if expected else 8, data=x
        )
        assert ("shifts" in model.network.nodes[0].requant.varying) == expected


@pytest.mark.parametrize("bits", [2, 4, 8, 16])
@pytest.mark.parametrize("target", sorted(TUNED.keys() - {"atmega328p"}))
def test_weights_are_really_packed(digits, target, bits):
    model = quantize(digits.with_data(calibration=None, test=None), bits=bits)
    tables = 7000 if bits == 16 else 2000
    assert (
        17_024 * bits // 8
        < make_plan(model, TUNED[target]).constant_bytes
        < 17_024 * bits // 8 + tables
    )


def test_idle_neurons_are_dropped_without_changing_the_function():
    rng = np.random.default_rng(0)
    w1, w2, x = rng.normal(size=(6, 9)), rng.normal(size=(9, 3)), rng.normal(size=(50, 6))
    w1[:, 2], w2[5] = 0, 0
    source = plain_model(["sigmoid", "none"], W1=w1, b1=np.ones(9), W2=w2)
    model = fixedbp.quantize(source, data=x)
    assert model.source.network.sizes == [6, 7, 3]
    assert model.source.run(100 * x) == pytest.approx(source.run(100 * x))


def test_the_default_stays_at_8_bits_where_that_is_faithful(digits):
    assert [layer.weight_format.bits for layer in fixedbp.quantize(digits).network.nodes] == [8, 8]


def test_the_default_widens_only_what_needs_it():
    """The last layer takes the difference of nearly equal neurons, which magnifies their errors."""
    rng = np.random.default_rng(0)
    twins = np.repeat(rng.normal(0, 0.2, (20, 4)), 2, axis=1) + rng.normal(0, 0.01, (20, 8))
    source = plain_model(["tanh", "none"], W1=twins, W2=np.tile([[8.0], [-8.0]], (4, 1)))
    x = rng.normal(size=(400, 20))
    chosen, narrow = fixedbp.quantize(source, data=x), quantize(source, bits=8, data=x)
    assert [layer.weight_format.bits > 8 for layer in chosen.network.nodes] == [True, False]
    assert error_of(chosen, x) <= 0.011 * source.run(x).std() < error_of(narrow, x)


def test_more_bytes_give_less_error_and_every_target_keeps_within_them():
    rng = np.random.default_rng(0)
    source, x = random_model(rng, [40, 21, 13, 5], ["tanh", "relu", "none"]), correlated(rng, 300)
    models = {limit: quantize(source, max_bytes=limit, data=x) for limit in (620, 1100, 1700, 5000)}
    errors = [error_of(model, x) for model in models.values()]
    assert errors == sorted(set(errors), reverse=True)
    for limit, model in models.items():
        assert model.constant_bytes <= limit
        assert all(make_plan(model, target).constant_bytes <= limit for target in TUNED.values())


def test_a_byte_limit_that_cannot_be_met_says_what_can(cli):
    rng = np.random.default_rng(0)
    random_model(rng, [40, 9, 3], ["relu", "none"])
    command = "quantize", "model.npz", "--input-range", -1, 1, "--max-bytes"
    least = int(re.search(r"--max-bytes (\d+)", cli.fails(*command, 50))[1])
    cli.run(*command, least)
    assert fixedbp.load("quantized.npz").constant_bytes == least


@pytest.mark.parametrize("options", [{}, {"bits": 4}, {"max_bytes": 700}, {"max_error": 0.1}])
def test_no_choice_sees_the_test_samples(options):
    rng = np.random.default_rng(0)
    source, x = random_model(rng, [40, 12, 5], ["relu", "none"]), correlated(rng, 200)
    tests = [correlated(rng, 50), 100 * rng.normal(size=(80, 40))]
    one, other = (
        quantize(source, data={"x_train": x, "x_test": test}, **options) for test in tests
    )
    assert (one.fingerprint, one.error_bound) == (other.fingerprint, other.error_bound)
    assert quantize(source, data=4 * x, **options).fingerprint != one.fingerprint


def test_formats_leave_headroom_over_the_data():
    x = np.linspace(-1.98, 1.98, 300)[:, None]
    model = fixedbp.quantize(
        plain_model(["relu", "none"], W1=[[2.0, -2.0]], W2=[[1.0], [-1.0]]), bits=8, data=x
    )
    assert model.run(np.array([[2.3], [-2.3]])).ravel() == pytest.approx([4.6, -4.6], abs=0.1)


@pytest.mark.parametrize(
    ("weights", "options", "layer"),
    [((60.0, 1.0), ["--q", "8.8"], 1), ((1.0, 0.01), ["--q", "8.4"], 2)],
)
def test_a_model_that_lost_much_fails_and_names_the_layer_and_the_mend(
    cli, weights, options, layer
):
    plain_model(["relu", "none"], W1=[[weights[0]]], W2=[[weights[1]]])
    np.save("x.npy", np.linspace(0, 6, 50)[:, None])
    message = cli.fails("quantize", "model.npz", "--data", "x.npy", *options)
    assert f"Most is lost in layer {layer}" in message
    assert "lost much" in cli.fails("report")
    cli(
        "quantize",
        "model.npz",
        "--data",
        "x.npy",
        *re.search(r"use (--\w+) ([0-9.]*[0-9])", message).groups(),
    )


def test_the_grey_workload_in_5600_bytes(workload):
    model = workload("grey", max_bytes=5600)
    assert model.constant_bytes <= 5600
    assert Comparison.on_model_data(model).figures()["fixed_accuracy"] >= 0.929


def test_a_sample_outside_the_stated_range_does_not_spoil_the_rest():
    x = np.r_[np.linspace(0, 1, 99), 50][:, None]
    model = quantize(plain_model(["none"], W1=[[1.0]]), bits=16, data=x, input_range=(0, 1))
    assert model.run(x[:99]) == pytest.approx(x[:99], abs=1e-4)


@pytest.mark.parametrize("weight", [5e-324, 1e-300, 1e-29, 1e29, 1e300])
@pytest.mark.parametrize("reach", [1e-200, 1, 1e200])
@pytest.mark.parametrize("options", [{"bits": 8}, {"bits": 32}, {}])
def test_extreme_magnitudes_work_or_are_refused(weight, reach, options):
    source, x = plain_model(["none"], W1=[[weight]]), np.linspace(-reach, reach, 20)[:, None]
    try:
        model = quantize(source, data=x, **options)
    except fixedbp.InputError as error:
        assert re.search("pass 1e|accumulator", str(error))
    else:
        assert fixedbp.emit_c(model, "out").written
