"""Formats for convolutions, pools and branches."""

import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from graphs import Graph, gestures, random_graph
from support import quantize

import fixedbp
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.targets import TARGETS
from fixedbp.graph import Add, Pool, Unscaled, Unweighted, Window
from fixedbp.models.loss import rms
from fixedbp.numeric.formats import BIT

SEEDS = range(22)


def separable(channels=12):
    graph = Graph((8, 8, 2))
    graph.weighted(channels, "relu", Window.same(graph.shape, (3, 3)))
    graph.weighted(channels, "relu", Window.same(graph.shape, (3, 3)), groups=channels)
    graph.then(Pool.largest(graph.shape, Window((2, 2), (2, 2))))
    return graph.weighted(6, "relu").dense(4)


def samples(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 128))


def error_of(model, x):
    real = model.source.run(x)
    return rms(model.run(x) - real) / real.std()


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_proven_holds(seed):
    model, rng = random_graph(seed), np.random.default_rng(seed)
    network, (low, high) = model.network, model.input_box
    shares = rng.random((60, len(low)))
    shares[::2] = np.round(shares[::2])
    x = low + (high - low) * (np.round(shares) if network.input_format == BIT else shares)
    assert np.abs(model.run(x) - model.source.run(x)).max() <= model.error_bound

    least, greatest = network.tensors[0].range
    codes = np.where(shares < rng.random((60, 1)), least, greatest)
    for node, trace in zip(network.nodes, network.trace(codes), strict=True):
        assert (
            node.accumulator_bounds[0]
            <= trace.sums.min()
            <= trace.sums.max()
            <= node.accumulator_bounds[1]
        )
        assert node.output.range[0] <= trace.outputs.min()
        assert trace.outputs.max() <= node.output.range[1]


@pytest.mark.parametrize("seed", SEEDS[:11])
def test_a_saved_graph_gives_the_same_bits(seed):
    model = random_graph(seed)
    fixedbp.save(model, "graph.npz")
    loaded, x = fixedbp.load("graph.npz"), model.source.calibration.x
    assert loaded.fingerprint == model.fingerprint
    assert np.array_equal(loaded.run(x), model.run(x))
    assert np.array_equal(loaded.source.run(x), model.source.run(x))


@pytest.mark.parametrize("seed", SEEDS[:11])
def test_more_bits_follow_float_more_closely(seed):
    source = random_graph(seed).source
    errors = [error_of(quantize(source, bits=bits), source.calibration.x) for bits in (8, 14)]
    assert errors[1] < errors[0] / 20 < 0.01


def test_an_add_is_proven_for_the_extremes_of_both_branches():
    graph = Graph((1, 3, 1)).weighted(1)
    graph.then(Add(graph.shape, factors=(1.0, 1.0)), "none", 0)
    add = graph.quantized("regression", q="8.8").network.last
    assert add.accumulator_bounds == (-65536, 65534)


def test_compensated_rounding_beats_plain_rounding():
    source, x = separable().model("regression"), np.cumsum(samples(400), axis=1) / 8
    fitted = quantize(source, bits=3, data=x[:200])
    plain = quantize(source, bits=3, input_range=(x.min(), x.max()))
    assert error_of(fitted, x[200:]) < 0.5 * error_of(plain, x[200:])


def test_quiet_channels_keep_their_precision():
    """As after batch norm, where one channel can be many times as loud as the others."""
    graph, gains = separable(), np.array([12.0, *[1.0] * 11])
    even = graph.model("regression")
    first, second = (node.layer for node in graph.nodes[:2])
    louder = replace(first, weights=first.weights * gains, bias=first.bias * gains)
    graph.nodes[0] = replace(graph.nodes[0], layer=louder)
    graph.nodes[1] = replace(graph.nodes[1], layer=replace(second, weights=second.weights / gains))
    x, new = samples(100), samples(100, 1)
    models = [quantize(each, bits=8, data=x) for each in (even, graph.model("regression"))]
    assert models[1].source.run(new) == pytest.approx(even.run(new))
    assert error_of(models[1], new) < 1.5 * error_of(models[0], new)


def test_dead_channels_are_dropped_through_depthwise_layers_and_pools():
    graph = separable()
    graph.nodes[3].layer.weights[[2, 7]] = 0
    source, new = graph.model("regression"), 5 * samples(20, 1)
    model = quantize(source, bits=8, data=samples(50))
    assert [shape.channels for shape in model.network.shapes] == [2, 10, 10, 10, 6, 4]
    assert model.source.run(new) == pytest.approx(source.run(new))


def test_a_byte_limit_holds_and_more_bytes_give_less_error():
    source, x = separable(24).model(), samples(100)
    models = {limit: quantize(source, max_bytes=limit, data=x) for limit in (800, 1600)}
    assert all(model.constant_bytes <= limit for limit, model in models.items())
    assert error_of(models[1600], x) < 0.5 * error_of(models[800], x)


def test_a_pool_s_table_of_factors_counts_as_constants():
    graph = Graph((5, 4, 2))
    graph.then(Pool.mean(graph.shape, Window.same(graph.shape, (3, 3))))
    model = quantize(graph.dense(3).model(), bits=8, input_range=(-1, 1))
    plan = make_plan(replace(model, max_bytes=model.constant_bytes), TARGETS["portable"])
    assert plan.constant_bytes <= model.constant_bytes
    assert model.run(np.zeros((0, 5, 4, 2))).shape == (0, 3)


def test_the_default_says_what_8_bits_would_cost_when_it_takes_more():
    graph, x = gestures(), np.random.default_rng(0).normal(size=(100, 192)) / 20 + 1
    chosen, narrow = (quantize(graph.model("regression"), data=x, bits=bits) for bits in (None, 8))
    (note,) = chosen.source.history.notes
    sizes = [int(size.replace(",", "")) for size in re.findall(r"([\d,]+) bytes of const", note)]
    assert sizes == [chosen.constant_bytes, narrow.constant_bytes]
    assert error_of(chosen, x) < error_of(narrow, x) / 3


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_grey_levels_go_in_as_they_are(dtype):
    levels = np.random.default_rng(0).integers(3, 250, (30, 128))
    model = quantize(separable().model(), bits=8, data=(levels / 255).astype(dtype))
    assert np.array_equal(model.encode(levels / 255), levels)


def test_a_value_that_recurs_lies_on_the_grid():
    x = np.maximum(samples(50), -1.2345)
    model = quantize(separable().model(), bits=8, data=x)
    decoded = model.network.input_format.decode(model.encode(x))
    assert decoded.min() == pytest.approx(-1.2345)


def test_memory_does_not_grow_with_the_samples():
    graph = Graph((8, 8, 1))
    source = graph.weighted(48, "relu", Window((3, 3), (1, 1))).dense(2).model()
    peaks = []
    for count in (4500, 9000):
        x = np.random.default_rng(0).random((count, 64), np.float32)
        tracemalloc.start()
        quantize(source, q="8.8", data=x)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 4500 * 6 * 6 * 48


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "official"),
    [("kws", 0.248), ("resnet8", 0.419), ("vww", 0.141), ("mnist", 33.9), ("sww", 0.116)],
)
def test_8_bits_are_as_close_to_float_as_the_official_int8_model(real_data, name, official):
    folder = real_data / "cnn" / name
    data, expected = np.load(folder / "data.npz"), np.load(folder / "expected.npz")["float"]
    model = fixedbp.quantize(folder / "model_float.tflite", data=data["x_train"], bits=8)
    assert rms(model.run(data["x_test"][:100]) - expected[:100]) <= official


def test_every_kind_of_layer_states_its_own_accumulator_bounds():
    stated = {"accumulator_bounds", "accumulator_range"}
    assert stated <= Unweighted.__abstractmethods__
    assert stated <= Unscaled.__abstractmethods__
