"""Models with several inputs or outputs, and with maps, through the commands that users call."""

import base64
import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax
from support import quantize
from wired_graphs import Pair, Wired, wired_model

import fixedbp
from fixedbp.importers import builder
from fixedbp.models.comparison import Comparison
from fixedbp.models.samples import Samples
from fixedbp.numeric.activations import Activation
from fixedbp.numeric.formats import Format

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def two_inputs():
    model, x, _ = wired_model(1)
    arrays = [x[:, :36].reshape(-1, 1, 9, 4), x[:, 36:].reshape(-1, 1, 1, 4)]
    return fixedbp.quantize(model, data=arrays), x, arrays


def raw(model, *data):
    return [(each.raw_input, each.raw_output) for each in fixedbp.predict(model, *data)]


def test_every_form_of_several_inputs_gives_the_same(two_inputs):
    model, x, (a, b) = two_inputs
    codes = model.encode(x)
    right = list(zip(codes.tolist(), model.network.run(codes).tolist(), strict=True))
    forms = [x, list(x), [a, b], (a, b), ([a, b], None), {"x_test": [a, b]}]
    for keys in (("in0", "in1"), ("input_0", "input_1"), ("X0", "X1"), ("in0_test", "in1_test")):
        np.savez(keys[0], output_0=x, **dict(zip(keys[::-1], (b, a[:, None]), strict=True)))
        forms += [f"{keys[0]}.npz", dict(zip(keys, (a, b), strict=True))]
    assert all(raw(model, form) == right for form in forms)
    assert raw(model, [a[0], b[0]]) == right[:1]


def test_inputs_that_do_not_fit_are_refused_by_name(two_inputs, cli):
    model, _, (a, b) = two_inputs
    fixedbp.save(model, "model.npz")
    Image.new("L", (9, 9)).save("picture.png")
    for arrays, message in (
        ({"in0": a}, "no array for in1"),
        ({"arr_0": a, "arr_1": b}, "inputs (in0, in1)"),
        ({"input_1": a, "input_2": b}, "the model takes input_0, input_1"),
        ({"x0": b, "x1": a}, "the input in0"),
        ({"x0": a, "x1": b[1:]}, "different numbers of samples"),
        ({"x": a}, "in0 (1x9x4), in1 (1x1x4) side by side"),
    ):
        np.savez("data.npz", **arrays)
        assert message in cli.refuses("predict", "model.npz", "data.npz")
    assert "has 2 inputs" in cli.refuses("predict", "model.npz", "picture.png")
    assert "one input" in cli.refuses("predict", "model.npz", "picture.png", "--pixel-scale", 1)


def test_a_segmenter_of_logits_with_masks_or_class_names():
    logits = builder.dense(builder.start((6, 6, 3)), RNG.normal(size=(3, 4)))
    model, x = builder.finish(logits), RNG.normal(size=(60, 6, 6, 3))
    with pytest.raises(fixedbp.InputError, match="softmax or an arg-max"):
        fixedbp.quantize(model, data=x, classes=list("abcd"))
    result = fixedbp.quantize(model, data=(x, RNG.integers(4, size=(60, 6, 6))))
    assert "one for each cell" in " ".join(result.source.history.notes)


def test_a_class_token_and_positions_take_one_scaling():
    weights, token, positions = (RNG.normal(size=s) for s in ((3, 4), (1, 1, 4), (1, 6, 4)))
    tokens = builder.concatenate([token, builder.dense(builder.start((5, 3)), weights)], 1)
    tokens = builder.affine(tokens, shift=positions)
    model = builder.finish(builder.add(tokens, builder.softmax(tokens, [2])))
    assert [node.layer.summary for node in model.network.nodes].count("depthwise 1x1") == 1
    x = RNG.normal(size=(1, 5, 3))
    right = np.concatenate([token, x @ weights], 1) + positions
    assert model.run(x).ravel() == pytest.approx((right + softmax(right, 2)).ravel())


def test_each_input_can_have_a_range():
    model = quantize(wired_model(1)[0], input_range=([-1, 0], [1, 30]))
    assert model.options == "--input-range -1 1 --input-range 0 30"
    assert [round(each.limits[1]) // 16 for each in model.network.input_side.formats] == [0, 2]


def test_arrays_in_a_files_own_type_are_its_integers():
    file = Path(__file__).parent / "exported" / "int8.tflite"
    model = fixedbp.quantize(file)
    codes = RNG.integers(-128, 128, (5, model.source.inputs), np.int8)
    anew = quantize(file, bits=12, data={"input_0": codes})
    assert np.allclose(anew.source.calibration.x, model.network.input_format.decode(1.0 * codes))
    for data in ({"input_0": codes[:, None]}, codes):
        assert [given for given, _ in raw(file, data)] == codes.tolist()
    assert fixedbp.report(anew, {"input_0": codes}).figures["saturated_inputs"] == 0
    # Rows that can be real values still are.
    zeros = np.zeros_like(codes)
    assert raw(file, zeros) == raw(file, 1.0 * zeros)


def heads():
    """A picture in; a map of each kind, a class, an index and three values out."""
    graph = Wired(0, (16, 16, 3))
    hidden = graph.dense(graph.inputs[0], 6, "relu")
    mean = Pair(builder.reduce(hidden.value, "mean", (1, 2), False), hidden.right.mean((1, 2)))
    cells, whole = graph.dense(hidden, 3), graph.dense(mean, 4)
    outputs = {
        "cells": builder.softmax(builder.affine(cells.value, 4), [3]).move_axis(3, 1),
        "mask": builder.argmax(cells.value, 3, False),
        "boxes": graph.dense(hidden, 4).value.reshape((1, 256, 4)),
        "heat": graph.dense(hidden, 2, "sigmoid").value,
        "kind": builder.softmax(whole.value, [1]),
        "index": builder.argmax(whole.value, 1, False),
        "values": graph.dense(mean, 3).value,
    }
    return builder.finish(outputs), graph.inputs[0].right, cells.right, whole.right


def test_each_output_has_its_own_head(cli):
    model, x, cells, whole = heads()
    fixedbp.save(model, "float.npz")
    np.save("x.npy", x)
    sample = cli.json("predict", "float.npz", "x.npy")["samples"][0]
    by_name = {each["name"]: each for each in sample["tensors"]}
    counts = {str(n): int(count) for n, count in enumerate(np.bincount(cells[0].argmax(2).ravel()))}
    assert by_name["cells"]["cells"] == by_name["mask"]["cells"] == counts
    assert by_name["kind"]["index"] == by_name["index"]["index"] == whole[0].argmax()
    assert by_name["kind"]["probability"] == pytest.approx(softmax(whole[0]).max())

    summary = cli("quantize", "float.npz", "--data", "x.npy", "--classes", "a,b,c,d")
    assert re.search(
        r"Output 0: +cells, 3x16x16, a softmax of 3 classes for each cell, \S", summary
    )
    assert "Output 6:  values, 3, values" in cli("inspect", "quantized.npz")
    lines = cli("predict", "quantized.npz", "x.npy").splitlines()
    assert (len(lines), max(map(len, lines)) < 100) == (8 * len(x), True)
    assert lines[6] == f"  index: class {'abcd'[whole[0].argmax()]}"
    assert "needs 3 or 4 names" in cli.refuses("quantize", "float.npz", "--classes", "a,b")


def test_pictures_and_their_maps_in_the_report(cli):
    model, x, *_ = heads()
    fixedbp.save(model, "float.npz")
    for number, levels in enumerate(np.clip(255 * x[:6], 0, 255).astype(np.uint8)):
        Path(f"pictures/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(levels).save(f"pictures/{number % 2}/{number}.png")
    cli("quantize", "float.npz", "--data", "pictures", "--pixel-scale", "1/255", "--bits", 12)
    outputs = {each["name"]: each for each in cli.json("report")["per_output"]}
    assert outputs["mask"]["agreement"] > 0.95
    assert 0 < outputs["boxes"]["share_of_spread"] < 0.02
    page = Path("report.html").read_text()
    assert re.findall("Map of (\\w+)", page) == ["cells", "mask", "heat"]

    def drawn(name):
        found = re.search(f'Map of {name}.*?base64,([^"]+)" alt="(\\S+)', page, re.DOTALL)
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(found[1])))), found[2]

    picture, name = drawn("mask")
    (result,) = fixedbp.predict("float.npz", f"pictures/{name}", pixel_scale=1 / 255)
    is_coloured = np.ptp(picture[6::12, 6::12], axis=2) > 0
    assert np.array_equal(is_coloured.ravel(), np.array(result.outputs[768:1024]) > 0)


def test_a_table_for_several_outputs(cli):
    graph = Wired(0, (3,))
    model, x, y = graph.finish([graph.dense(graph.inputs[0], n) for n in (2, 1)])
    fixedbp.save(model, "float.npz")
    np.savetxt("table.csv", np.hstack([x, y]), delimiter=",", header="a,b,c,p,q,r", comments="")
    assert cli.json("quantize", "float.npz", "--data", "table.csv")["fixed_rmse"] < 0.02
    outputs = [each["outputs"] for each in cli.json("predict", "float.npz", "table.csv")["samples"]]
    assert np.allclose(outputs, y)


def test_a_deep_network_is_summed_up(cli):
    graph = Wired(0, (4,))
    x = graph.inputs[0]
    for _ in range(45):
        x = Pair(builder.arithmetic("add", x.value, graph.dense(x, 4, "relu").value), x.right)
        x = Pair(builder.affine(x.value, 0.8), x.right)
    fixedbp.save(graph.finish([x])[0], "float.npz")
    assert len(cli("quantize", "float.npz", "--q", "16.16").splitlines()) < 30
    assert len(re.findall(r"\n  \d+ ", cli("inspect", "quantized.npz"))) >= 2 * 90


def finding(finish, logits, change):
    """Of the loss check, if the fixed model gave these changes of the float one's outputs."""
    model = builder.finish(finish(builder.start(logits.shape[1:])))
    x = logits.reshape(len(logits), -1)
    comparison = Comparison.of(quantize(model, q="16.16"), Samples(x))
    assert comparison.loss() is None
    return replace(comparison, fixed_outputs=change(comparison.float_outputs)).loss()


def rare_objects():
    logits = RNG.normal(0, 1, (12, 20, 20, 3)) - [0, 9, 9]
    logits[:, 3, 4, 2] = 5
    return logits


def in_bytes(values):
    return Format.spanning(values.min(), values.max(), 8).nearest(values)


def without_last_channel(values):
    return values * np.resize([1, 1, 0], values.shape[1])


def test_probabilities_near_zero_are_not_lost_but_rare_objects_can_be():
    def per_cell(x):
        return builder.softmax(x, [3])

    def scores(x):
        return builder.activate(x, Activation("sigmoid"))

    logits = np.tile(rare_objects(), (1, 2, 2, 1))
    logits[:, 20:], logits[:, :, 20:] = [0, -9, -9], [0, -9, -9]
    assert finding(per_cell, logits, in_bytes) is None
    assert finding(scores, logits, in_bytes) is None
    assert "0 of the 12 cells" in finding(per_cell, logits, without_last_channel)
    assert "high score in channel 2" in finding(scores, logits, without_last_channel)


def test_an_argmax_may_change_at_near_ties_only():
    def mask(x):
        return builder.argmax(x, 3, False)

    logits = RNG.normal(0, 1, (4, 10, 10, 1)) + RNG.normal(0, 0.01, (4, 10, 10, 2))
    assert finding(mask, logits, lambda values: 1 - values) is None
    assert "0.0% of the cells" not in finding(mask, rare_objects(), np.zeros_like)
    assert "agrees with float on only" in finding(mask, logits * [1, -1], lambda v: 1 - v)


def test_a_map_is_judged_channel_by_channel():
    def values(x):
        return builder.affine(x, 2)

    x = RNG.normal(0, 1, (12, 10, 10, 3))
    x[:, :8] = x[0, :8]
    assert finding(values, x, in_bytes) is None
    assert "channel 2" in finding(values, x * [100, 100, 0.1], in_bytes)
    pattern = x[0] + 0.2 * RNG.normal(0, 1, x.shape)
    assert finding(values, pattern, in_bytes) is None
    assert finding(values, pattern, lambda real: 0 * real + real.mean(axis=0))


def test_a_small_output_beside_a_large_map_is_still_caught():
    def both(x):
        return {"map": builder.affine(x, 50), "mean": builder.reduce(x, "mean", (1, 2), False)}

    assert "in output 1 (mean)" in finding(both, RNG.normal(0, 1, (12, 10, 10, 3)), in_bytes)
