"""A listener that computes only each window's new columns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from recorded import motion, untrained
from support import SANITIZED, STRICT, assert_c_is_exact, needs, quantize, run, toolchain

import fixedbp
from fixedbp.graph.columns import by_columns
from fixedbp.numeric.activations import Activation
from fixedbp.training.blueprint import Blueprint, with_random_weights
from fixedbp.training.goal import Goal
from fixedbp.training.recurrent import assembled

WORDS = "conv16k5s2,depthwisek5,conv24k1,depthwisek3s2,conv24k1"


def convolutional(net, window, stride, activation="relu", **formats):
    model, goal = untrained(motion(), window, stride, "raw"), Goal("classification", ("a", "b"), 2)
    chain = Blueprint.parse(net).chain(model.front, goal, Activation(activation))
    network = assembled(with_random_weights(chain, np.random.default_rng(0)))
    return quantize(replace(model, network=network), **formats or {"bits": 8})


@pytest.mark.parametrize(
    ("net", "window", "stride", "formats"),
    [
        (WORDS, 65, 4, {"bits": 8}),
        (WORDS, 62, 8, {"bits": 12}),  # the last readings are unread
        ("conv6k1,pool2,conv4k4,mean", 40, 6, {"q": "8.8"}),
        ("conv6k3s2,conv4k3s2,dense5", 41, 2, {"bits": 4}),  # the second stride is too long
        ("conv6k2,conv4k3p", 20, 1, {"bits": 8}),
    ],
)
def test_it_gives_the_sums_of_the_whole_window(net, window, stride, formats):
    model = convolutional(net, window, stride, **formats)
    network, limits = model.network, model.network.input_format
    stepping, lead = by_columns(network, stride), -window % stride
    codes = np.random.default_rng(1).integers(
        limits.min, limits.max, (lead + window + 9 * stride, 3)
    )
    windows = np.array([codes[lead + n * stride :][:window].ravel() for n in range(10)])
    sums = stepping.last_accumulators(codes.reshape(-1, 3 * stride))
    assert np.array_equal(sums[-10:], network.last_accumulators(windows))
    assert stepping.multiplies < network.multiplies


@pytest.mark.parametrize(("net", "stride"), [("conv4k3p", 2), ("conv4k3s2", 3), ("dense4", 1)])
def test_some_networks_do_not_allow_it(net, stride):
    assert by_columns(convolutional(net, 20, stride).network, stride) is None


def test_its_c_is_exact_and_clean(monkeypatch):
    needs("clang++")
    monkeypatch.setenv("CC", f"{SANITIZED} -O0")
    model = convolutional(WORDS, 65, 4, "tanh")
    assert_c_is_exact(model)
    fixedbp.emit_c(model, "out")
    assert "step_columns" in Path("out/model_stream.c").read_text()
    for compiler in (["gcc", "-std=c99"], ["clang++", "-x", "c++"]):
        run(*compiler, *STRICT, "-fsyntax-only", "out/model_stream.c", "out/main.c")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m0plus", "cortex-m4", "cortex-m55", "rv32imc"])
def test_a_stride_costs_far_less_than_a_window(target):
    toolchain(target)
    (cost,) = fixedbp.bench(convolutional(WORDS, 129, 4), [target]).targets
    assert not cost.mismatches
    stream = cost.stream
    assert stream.instructions_with_network - stream.instructions < cost.instructions / 3
