"""Models with state through the commands: sequences, --reset-every and --state."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from support import assert_c_is_exact, quantize, toolchain
from tflite_files import Writer
from wired_graphs import recurrent_model

import fixedbp
from fixedbp.importers import builder
from fixedbp.importers.tying import tied
from fixedbp.models.prequantized import Prequantized
from fixedbp.numeric.activations import Activation
from fixedbp.numeric.formats import Format


def smoother(task="regression", size=2, kept=0.9):
    """Adds a share of its last outputs to its inputs."""
    x = builder.start((size,))
    held = builder.state(x.stage.draft, np.zeros((1, size)))
    y = builder.arithmetic("add", x, builder.dense(held, kept * np.eye(size), np.zeros(size)))
    builder.assign(held, y)
    return builder.finish(y, task)


def signal(count, seed=0):
    return np.random.default_rng(seed).normal(0, 1, (count, 2))


def outputs(*given, **options):
    return np.array([each.outputs for each in fixedbp.predict(*given, **options)])


def test_each_file_is_calls_from_a_reset():
    model, x = quantize(smoother(), data=signal(300)), signal(30, 1)
    for each in (model, model.source):
        whole, halves = each.run(x), np.vstack([each.run(x[:15]), each.run(x[15:])])
        assert np.abs(whole - halves).max() > 0.5
        assert np.array_equal(outputs(each, x), whole)
        assert np.array_equal(outputs(each, x[:15], x[15:]), halves)
        assert np.array_equal(outputs(each, x, reset_every=15), halves)


def test_a_dropped_row_ends_a_sequence():
    model, x = smoother(), signal(9)
    np.savetxt("x.csv", np.insert(x, 4, np.nan, axis=0), delimiter=",")
    given = outputs(model, "x.csv", read_options=fixedbp.ReadOptions(drop_bad_rows=True))
    assert np.allclose(given, np.vstack([model.run(x[:4]), model.run(x[4:])]))


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A"])
def test_a_first_row_with_a_spreadsheets_error_is_no_comment(cell):
    Path("x.csv").write_text(f"ax,ay\n{cell},0.5\n" + "0.25,0.5\n0.1,0.7\n" * 5)
    with pytest.raises(fixedbp.InputError, match="line 2"):
        fixedbp.predict(smoother(), "x.csv")


def test_no_call_is_dropped_or_moved():
    model, x = smoother(), np.repeat(signal(50), 2, axis=0)
    x[7, 0] = -9999
    kept = quantize(model, data=(x, model.run(x)), bits=16).source
    assert np.array_equal(np.vstack([kept.calibration.x, kept.test.x]), x)
    assert np.flatnonzero(kept.test.resets).tolist() == [0]
    assert kept.test.split.startswith("the last fifth of the calls")


def test_whole_sequences_are_held_out_and_kept(cli):
    model, x = smoother(), signal(6000)
    np.savez("data.npz", x=x, y=model.run(x, np.arange(6000) % 30 == 0))
    fixedbp.save(model, "float.npz")
    figures = cli.json("quantize", "float.npz", "--data", "data.npz", "--reset-every", 30)
    assert figures["float_rmse"] < 1e-9
    kept, sequences = fixedbp.load("quantized.npz").source, {s.tobytes() for s in np.split(x, 200)}
    for samples in (kept.test, kept.calibration):
        parts = np.split(samples.x, np.flatnonzero(samples.resets)[1:])
        assert sum(part.tobytes() not in sequences for part in parts) <= 1
    assert len(kept.test) == 1200
    assert not kept.calibration.among(kept.test).any()


def test_labels_show_a_state_that_training_did_not_keep(cli):
    x = signal(200)
    fixedbp.save(model := smoother("classification"), "float.npz")
    np.savez("apart.npz", x=x, y=x.argmax(axis=1))
    np.savez("stream.npz", x=x, y=model.run(x).argmax(axis=1))
    for command in (
        ("quantize", "float.npz", "--data"),
        ("report", "--data"),
        ("predict", "float.npz"),
    ):
        assert re.search(r"but (99|100)\.\d% with a reset", cli(*command, "apart.npz"))
    for command in (("quantize", "float.npz", "--data"), ("predict", "float.npz")):
        assert "Give --reset-every 1" not in cli(*command, "apart.npz", "--reset-every", 1)
        assert "Give --reset-every 1" not in cli(*command, "stream.npz")


def test_the_report_shows_the_error_over_time(cli):
    x = builder.start((1,))
    held = builder.state(x.stage.draft, np.zeros((1, 1)))
    builder.assign(held, total := builder.arithmetic("add", x, held))
    # Each call loses 0.4 of a step of the sum.
    calls = np.full((200, 1), 10.4 / 256)
    fixedbp.save(
        quantize(builder.finish(total, "regression"), q="8.8", data=calls), "quantized.npz"
    )
    figures = cli.json("report")
    first, *_, last = figures["error_over_time"]
    assert (first["calls"], last["calls"], figures["state_bytes"]) == (1, 200, 4)
    assert first["rmse_against_float"] == pytest.approx(0.4 / 256, rel=0.01)
    assert last["rmse_against_float"] == pytest.approx(0.4 * 188 / 256, rel=0.02)
    assert "Error against float over time" in Path("report.html").read_text()
    assert cli.json("report", "--reset-every", 10)["error_over_time"][-1]["calls"] == 10
    assert "State:     1 values, in 4 bytes" in cli("inspect", "quantized.npz")


@pytest.mark.parametrize("seed", [1, 5])
def test_drawn_inputs_serve_without_data(seed):
    model, x, right = recurrent_model(seed)
    fixed = fixedbp.quantize(model, input_range=(-0.6, 1))
    assert np.sqrt(np.mean((fixed.run(x) - right) ** 2)) < 0.03 * right.std()


def passing_state():
    """A GRU of three steps and a delay line. Its states come first and last, in and out."""
    rng = np.random.default_rng(0)
    h, x, line = builder.start_each({"h": (4,), "x": (3, 2), "line": (5, 2)})
    sigmoid, tanh = (
        partial(builder.activate, activation=Activation(n)) for n in ("sigmoid", "tanh")
    )
    gates = builder.Gates.of("gru", 3, rng.normal(0, 1, (2, 12)), rng.normal(0, 1, (4, 12)))
    _, (h,) = builder.scan(x, [h], builder.gru_cell(gates, sigmoid, tanh, reset_after=True))
    line = builder.concatenate([line, x], 1)
    both = builder.concatenate([h, line.reshape((1, 16))], 1)
    y = builder.softmax(
        builder.affine(builder.dense(both, rng.normal(0, 1, (20, 3)), None), 0.5), [1]
    )
    return builder.finish({"line_next": builder.crop(line, np.s_[:, 3:]), "y": y, "h_next": h})


@pytest.mark.parametrize("steps", [1, 5])
def test_each_reading_of_a_recurrent_layer_gets_its_own_unit(steps):
    rng, units = np.random.default_rng(0), np.array([1e-3, 300.0])
    sigmoid, tanh = (
        partial(builder.activate, activation=Activation(n)) for n in ("sigmoid", "tanh")
    )
    kernel = rng.normal(0, 1, (2, 12)) / units[:, None]
    gates = builder.Gates.of("gru", 3, kernel, rng.normal(0, 0.5, (4, 12)))
    cell = builder.gru_cell(gates, sigmoid, tanh, reset_after=True)
    _, (h,) = builder.scan(builder.start((steps, 2)), [np.zeros((1, 4))], cell)
    model, x = builder.finish(h, "regression"), rng.normal(0, 1, (300, steps, 2)) * units
    fixed, right = quantize(model, data=x), model.run(x)
    assert fixed.source.run(x) == pytest.approx(right)
    assert np.sqrt(np.mean((fixed.run(x) - right) ** 2)) < 0.03 * right.std()


def fed_back(model, x, ties):
    """The outputs that are not tied, as a program gets them that feeds the others back."""
    network = model.network
    inputs, rows = [np.zeros((1, size)) for size in network.input_sizes], []
    (free,) = set(network.inputs) - set(ties)
    for row in x:
        inputs[free] = row.reshape(1, -1)
        given = np.split(model.run(np.hstack(inputs)), np.cumsum(network.output_sizes[:-1]), axis=1)
        inputs = [given[ties[n]] if n in ties else None for n in network.inputs]
        rows.append(np.hstack([each for n, each in enumerate(given) if n not in ties.values()]))
    return np.vstack(rows)


def test_a_tied_float_model_equals_feeding_back(cli):
    fixedbp.save(model := passing_state(), "float.npz")
    np.save("x.npy", x := np.random.default_rng(1).normal(0, 1, (60, 3, 2)))
    assert "--state h=h_next --state line=line_next" in cli("inspect", "float.npz")
    ties = "--state", "h=h_next", "--state", "2=0"
    assert "--state" not in cli("quantize", "float.npz", *ties, "--data", "x.npy")
    fixed, right = fixedbp.load("quantized.npz"), fed_back(model, x, {0: 2, 2: 0})
    assert np.allclose(softmax(fixed.source.run(x), axis=1), right)
    given = [
        each["probabilities"] for each in cli.json("predict", "quantized.npz", "x.npy")["samples"]
    ]
    assert np.abs(given - right).max() < 0.03
    assert fixed.options == "--state h=h_next --state line=line_next"
    assert_c_is_exact(fixed)


def test_states_that_come_packed_in_one_tensor_get_formats_of_their_own():
    x, packed = builder.start_each({"x": (2,), "packed": (2, 2)})
    last, total = (builder.crop(packed, np.s_[:, :, n]) for n in (0, 1))
    total = builder.arithmetic("add", total, builder.affine(x, 500))
    y = builder.arithmetic("sub", x, last)
    packed = builder.concatenate([each.reshape((1, 2, 1)) for each in (y, total)], 2)
    model, x = builder.finish({"y": y, "next": packed}), signal(100)
    fixed, right = (
        fixedbp.quantize(model, state="packed=next", data=x, bits=12),
        fed_back(model, x, {1: 1}),
    )
    assert np.allclose(fixed.source.run(x), right)
    assert len({fixed.network.tensors[n].format for n in fixed.network.states}) == 2
    assert np.abs(fixed.run(x) - right).max() < 0.01 * right.std()


def test_one_of_two_states_can_be_tied():
    model = tied(passing_state(), {"line": "line_next"})
    assert [port.name for port in (*model.front.ports, *model.head.ports)] == [
        "h",
        "x",
        "y",
        "h_next",
    ]
    x = np.random.default_rng(1).normal(0, 1, (9, 6))
    assert np.allclose(
        softmax(tied(model, "h=1").run(x), 1), fed_back(passing_state(), x, {0: 2, 2: 0})
    )


@pytest.mark.parametrize(
    ("ties", "message"),
    [
        (["h"], "INPUT=OUTPUT"),
        (["c=h_next"], "inputs are 0 (h), 1 (x), 2 (line)"),
        (["h=3"], "no output '3'"),
        (["h=y"], "4 values, but the output 3"),
        (["h=2", "0=h_next"], "a second time"),
    ],
)
def test_bad_ties_are_refused(cli, ties, message):
    fixedbp.save(passing_state(), "float.npz")
    words = [word for tie in ties for word in ("--state", tie)]
    assert message in cli.refuses("quantize", "float.npz", "--q", "8.8", *words)


@pytest.mark.parametrize("scale", [1 / 64, 1 / 128, 0.0123])
@pytest.mark.parametrize("only_state", [False, True])
def test_integer_states_go_back_through_real_values(scale, only_state):
    rng, byte = np.random.default_rng(0), partial(Format, 8, True, ties="away")
    h, x = builder.start_each({"h": (4,), "x": (4,)})
    h, x = builder.quantized(h, byte(1 / 64, 3)), builder.quantized(x, byte(3 / 256, -5))
    h = builder.quantized(builder.arithmetic("sub", x, h), byte(scale, -9))
    y = builder.quantized(builder.arithmetic("add", x, h), byte(3 / 128, 0))
    ends = {"h_next": h} if only_state else {"h_next": h, "y": y}
    file, _ = builder.finish_prequantized(ends, Prequantized("", takes_floats=False))
    model, x = fixedbp.quantize(file, state={0: 0}), rng.uniform(-1, 1, (300, 4))
    if only_state:
        assert np.array_equal(model.run(x)[1:], file.run([model.run(x)[:-1], x[1:]]))
    else:
        assert np.array_equal(model.run(x), fed_back(file, x, {0: 0}))
    if scale == 1 / 128:
        assert_c_is_exact(model)


@pytest.mark.parametrize(
    "file",
    [
        "keras_gru_state_io/unrolled_int8",
        "keras_gru_state_io/unrolled_16x8",
        "keras_lstm_state_io/unrolled_int8",
    ],
)
def test_real_files_give_tflite_micros_bits(real_data, file):
    path = real_data / "recurrent" / "made" / f"{file}.tflite"
    kept = np.load(path.with_name("expected.npz"))
    (x, *inputs), (y, *ends) = (kept[f"{path.stem}.{k}"] for k in ("inputs_xhc", "outputs_yhc"))
    model = fixedbp.quantize(path, state=dict(zip(inputs, ends, strict=True)))
    results = fixedbp.predict(model, {"input_0": kept[f"{path.stem}.in{x}"]})
    assert np.array_equal([each.raw_output for each in results], kept[f"{path.stem}.out{y}"][:, 0])


def test_bench_calls_a_layer_with_arrays_as_aligned_as_it_gets_them():
    toolchain("cortex-m0plus")
    model = quantize(smoother(size=8), data=signal(200).reshape(-1, 8), bits=8)
    (cost,) = fixedbp.bench(model, ["cortex-m0plus"]).targets
    assert cost.mismatches == 0


def test_drawn_inputs_are_reset_as_often_as_the_user_says():
    once, each = (
        quantize(smoother(), input_range=(0, 1), reset_every=every) for every in (None, 1)
    )
    assert once.network.output_format.limits[1] > 3 * each.network.output_format.limits[1]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_tflite_files_tensors_go_by_their_signature_too(cli, dtype):
    file = Writer((2,), dtype=dtype)
    h = file.another_input(1, 2)
    file.more_outputs.append(file.then("ADD", h))
    file.then("SUB", h)
    file.sign({"h": h, "x": file.input}, {"h_next": file.more_outputs[0], "y": file.last})
    path, x = file.write(), signal(20)
    assert re.search(r"Input 0: +x,.*Output 1: +h_next,", cli("inspect", path), re.S)
    signed, plain = (
        quantize(path, state=tie, data=x) for tie in ("h=h_next", "serving_default_h:0=Call:0")
    )
    assert signed.fingerprint == plain.fingerprint
    for keys in ("x", "h"), ("serving_default_x:0", "serving_default_h:0"):
        results = fixedbp.predict(path, dict(zip(keys, (x, x / 2), strict=True)))
        assert np.allclose(results[0].inputs, [*x[0], *x[0] / 2], atol=0.03)


@pytest.mark.parametrize(("kept", "every"), [(0.99, None), (0.99, 100), (0.5, None)])
def test_a_long_memory_gets_wide_words_whatever_calibration_shows(kept, every):
    model = quantize(smoother(kept=kept), data=signal(400), reset_every=every)
    is_long = any("long memory" in note for note in model.source.history.notes)
    assert is_long == (kept > 0.9 and not every)
    (node,) = (node for node in model.network.nodes if node.weight_format)
    assert node.weight_format.bits >= 12 or not is_long


def test_a_folder_of_logs_is_refused_with_what_to_give():
    Path("logs").mkdir()
    for name in "ab":
        rows = np.c_[20 * np.arange(99), signal(99)]
        np.savetxt(f"logs/{name}.csv", rows, "%g", ",", header="time_ms,u,v", comments="")
    with pytest.raises(fixedbp.InputError, match="--features raw"):
        fixedbp.predict(smoother(), "logs")
    assert len(fixedbp.predict(smoother(), "logs/a.csv")) == 99


def test_the_weights_of_unrolled_integer_steps_count_once(cli):
    file = Writer((16,))
    weights, _ = file.weights((16, 16), bias=False)
    for _ in range(4):
        file.then("FULLY_CONNECTED", weights, None)
        file.then("RELU")
    figures = cli.json("inspect", file.write())
    assert figures["constant_bytes"] < 4 * 16 * 16
    assert figures["float_bytes"] == 4 * (16 * 16 + 4 * 16)
