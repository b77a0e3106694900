"""TFLite files with state give TFLite Micro's bits call after call, and loops become scans."""

import numpy as np
import pytest
from int8_operators import reshaped
from support import SANITIZED, assert_c_is_exact
from tflite_files import Writer, in_floats, in_litert, in_tflite_micro, without_softmax
from tflite_states import delay_line, float_variable, loop, lstm, svdf

import fixedbp

_REAL = """alexa_v1 dtln hey_jarvis micro_speech mnist_lstm okay_nabu svdf_keyword made/svdf
    made/keras_bidirectional made/keras_conv_lstm made/keras_gru made/keras_gru_reset_before
    made/keras_gru_state_io made/keras_lstm made/keras_lstm_state_io made/keras_lstm_stateful
    made/keras_rnn made/keras_sequences made/keras_stacked
"""


def assert_same_bits(writer, calls=60):
    path, x = writer.write(), writer.inputs(calls)
    fixedbp.save(fixedbp.quantize(path), "kept.npz")
    model, theirs = fixedbp.load("kept.npz"), in_tflite_micro(path, x)
    assert len(np.unique(theirs)) > 10
    assert np.array_equal(model.network.run(x), theirs)
    return model


def assert_same_reals(path):
    model = fixedbp.load(path)
    x = np.float32(np.random.default_rng(0).normal(size=(20, model.inputs)))
    assert np.allclose(model.run(x), in_litert(without_softmax(path), x), atol=1e-4)
    return model


def kinds(model):
    return [node.layer.kind for node in model.network.nodes]


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(
    ("steps", "reach", "options"),
    [
        (1, 4, {"cellClip": 10.0}),
        (5, 4, {"cellClip": 0.3, "cell_bits": 15}),
        (4, 90, {"cell_bits": 13}),
        (2, 4, {"units": 33}),
        (3, 30, {"cell_bits": 8, "cellClip": 1000.0}),
    ],
)
def test_an_lstm(dtype, steps, reach, options):
    writer = Writer((steps, 4), steps, dtype, reach=reach)
    lstm(writer, **options)
    assert kinds(assert_same_bits(writer)).count("weighted") == (8 if "units" in options else 2)
    assert_same_reals(in_floats("model.tflite"))


def test_stacked_lstms_with_time_first_keep_no_sequence_for_a_last_step():
    writer = Writer((5, 2))
    reshaped(writer, 5, 1, 2)
    lstm(writer, timeMajor=True)
    x = lstm(writer, 4, timeMajor=True)
    writer.then("GATHER", writer.constant(4), shape=(1, 4), like=x)
    assert kinds(assert_same_bits(writer)).count("stack") == 1


@pytest.mark.parametrize(
    ("place", "words"), [(1, "coupled input"), (9, "peepholes"), (16, "a projection"), (20, "norm")]
)
def test_other_kinds_of_lstm_are_named(cli, place, words):
    writer = Writer((2, 3))
    lstm(writer)
    inputs = writer.graph.operators[0].inputs
    inputs[place] = inputs[2] if inputs[place] < 0 else -1
    assert words in cli.refuses("quantize", writer.write())


@pytest.mark.parametrize(
    ("dtype", "options", "wraps"),
    [
        ("int16", {"largest": 900}, False),
        ("int16", {"state_reach": 0.5, "memory": 30}, True),
        ("int8", {"rank": 1}, False),
        ("int8", {"state_reach": 0.5, "rank": 3}, False),
        ("int8", {"memory": 1}, False),
    ],
)
def test_an_svdf(dtype, options, wraps):
    writer = Writer((6,))
    svdf(writer, dtype, **options)
    assert ("wrapping" in kinds(assert_same_bits(writer))) == wraps
    assert_same_reals(in_floats("model.tflite"))


@pytest.mark.parametrize("has_one_format", [True, False])
def test_a_delay_line(has_one_format):
    writer = Writer((2, 1, 3))
    delay_line(writer, written_as=None if has_one_format else writer.tensor(()))
    model = assert_same_bits(writer)
    assert (kinds(model) == ["state", "concat", "weighted", "copy"]) == has_one_format


def test_a_float_variable_holds_the_integers_that_it_is_given():
    writer = Writer((5,))
    float_variable(writer)
    assert_same_bits(writer)


def test_a_float_variable_that_starts_between_steps_is_read_in_floats():
    writer = Writer((5,))
    float_variable(writer, start=0.3)
    assert not fixedbp.load(writer.write()).integers


def test_state_in_c(monkeypatch):
    writer = Writer((2, 1, 3))
    delay_line(writer)
    reshaped(writer, 1, 2)
    svdf(writer, "int8", state_reach=0.5)
    svdf(writer, "int16", state_reach=0.2, memory=30)
    reshaped(writer, 1, 2, 2)
    lstm(writer, cellClip=2.0)
    monkeypatch.setenv("CC", f"{SANITIZED} -Wall -Wextra -Wconversion -Werror")
    assert_c_is_exact(assert_same_bits(writer))


def test_unrolled_steps_have_the_same_weights():
    writer = Writer((3, 8))
    sequence, constants, steps = writer.last, writer.weights((4, 8), 0, False), []
    for step in range(3):
        at = {"first": sequence, "like": sequence, "options": {"axis": 1}}
        writer.then("GATHER", writer.constant(step), shape=(1, 8), **at)
        steps.append(writer.then("FULLY_CONNECTED", *constants, shape=(1, 4)))
    writer.more_outputs = steps[:-1]
    first, *others = assert_same_bits(writer).network.weighted
    assert [np.array_equal(each.weights, first.weights) for each in others] == [True, True]


@pytest.mark.parametrize("listing", [None, "slices", "update"])
@pytest.mark.parametrize("steps", [1, 4])
def test_a_counted_loop_is_a_scan(listing, steps):
    network = assert_same_reals(loop(listing, steps).write()).network
    assert [scan.steps for scan in network.wiring.scans] == [steps]


@pytest.mark.parametrize(("count", "words"), [(3, "each step"), (2**30, "count to the end")])
def test_another_loop_is_refused(cli, count, words):
    assert words in cli.refuses("quantize", loop(None, count=count).write())


@pytest.mark.slow
@pytest.mark.parametrize("name", _REAL.split())
def test_real_models(real_data, name):
    folder, rng = real_data / "recurrent" / name, np.random.default_rng(0)
    kept, paths = np.load(folder / "expected.npz"), sorted(folder.glob("*.tflite"))
    assert paths
    calls = 100 if name.startswith(("mnist", "made")) else 1000  # those take whole sequences
    for path in (each for each in paths if "preprocessor" not in each.name):
        if not (model := fixedbp.load(path).integers):
            assert_same_reals(path)
            continue
        low, high = (
            model.network.input_side.encode(end) for end in model.network.input_side.limits
        )
        x = rng.integers(low, high, (calls, len(low)), endpoint=True)
        assert np.array_equal(model.network.run(x), in_tflite_micro(without_softmax(path), x))
        stems = [key[:-2] for key in kept if key.endswith(".x")]
        for stem in stems if len(paths) == 1 else {path.stem} & set(stems):
            x, y = (
                kept[f"{stem}.x"],
                kept[f"{stem}.{'logits' if model.source.head.softmax else 'y'}"],
            )
            outputs = model.network.run(x.reshape(len(x), -1).astype(int))
            assert np.array_equal(outputs, y.reshape(len(y), -1))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["okay_nabu/okay_nabu", "mnist_lstm/trained_lstm_int8"])
def test_real_models_in_c(real_data, name):
    assert_c_is_exact(fixedbp.quantize(real_data / "recurrent" / f"{name}.tflite"))
