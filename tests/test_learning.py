"""Backpropagation in fixed point."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import (
    ACTIVATIONS,
    SANITIZED,
    SAVED,
    assert_c_is_exact,
    emulated,
    quantize,
    random_inputs,
    random_model,
    run,
    toolchain,
)

import fixedbp
from fixedbp import Learning, datasets
from fixedbp.checking.learning_check import LearningCheck
from fixedbp.learning import state
from fixedbp.learning.learner import Learner
from fixedbp.learning.spec import LearnerSpec

DRIVER = """#include <stdio.h>
#include <string.h>
#include "out/model_learn.h"
static model_learner_t learner, before;
static uint_least8_t bytes[MODEL_LEARNER_STATE_BYTES + 1];
int main(void)
{
    model_input_t input[MODEL_INPUT_LEN] = {1};
    int label;
    model_learner_init(&learner);
    %s
    return 0;
}
"""


def in_c(code, given):
    Path("driver.c").write_text(DRIVER % code)
    Path("given").write_bytes(given)
    run(*SANITIZED.split(), "driver.c", "out/model.c", "out/model_learn.c", "-o", "driver")
    with Path("given").open() as stream:
        return run("./driver", stdin=stream).split()


def small(
    task="classification",
    sizes=(9, 6, 3),
    activations=("sigmoid", "none"),
    kind="dense",
    seed=0,
    **options,
):
    rng = np.random.default_rng(seed)
    source = random_model(rng, sizes, activations, task=task)
    return quantize(source, data=random_inputs(rng, kind, sizes[0]), **(options or {"bits": 8}))


def test_the_digit_model_learns_semeion_and_keeps_its_own_digits(digits8, real_data):
    part = datasets.read(real_data / "semeion" / "semeion.data.gz", fixedbp.ReadOptions()).train
    own = digits8.source.test
    packed = digits8.network.pack(digits8.encode(np.r_[part.x, own.x]))
    order = np.random.default_rng(1).permutation(len(part))
    rows = np.c_[packed, np.r_[part.y.argmax(axis=1), own.y]]
    rows = rows[np.r_[np.tile(order[:500], 5), order[500:], len(part) : len(rows)]]
    code = """for (int n = 0; fread(input, 1, 32, stdin) && (label = getchar()) >= 0; ++n)
        if (n < 2500) model_learn(&learner, input, label);
        else printf("%d ", model_learner_classify(&learner, input) == label);"""
    fixedbp.emit_c(digits8, "out", learn=Learning())
    right = list(map(int, in_c(code, rows.astype(np.uint8).tobytes())))
    assert len(right) == 1093 + 1000
    assert np.mean(right[:1093]) >= 0.92
    assert np.mean(right[1093:]) >= 0.95


def test_its_cost(digits8):
    targets = ["cortex-m0plus", "atmega328p"]
    for target in targets:
        toolchain(target)
    arm, avr = fixedbp.bench(digits8, targets, learn=Learning()).targets
    assert (arm.mismatches, avr.mismatches) == (0, 0)
    assert arm.cycles < arm.extras["learn"].cycles <= 3 * arm.cycles
    assert arm.extras["learn"].instructions <= 3 * arm.instructions
    assert 1300 < avr.extras["learn"].ram_bytes <= 2048


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_from_random_weights_it_ends_where_float_does(cli, real_data, momentum):
    data = real_data.parent / "bench" / "binary_data.npz"
    cli("train", data, "--epochs", 0)
    cli("quantize", "result.npz", "--bits", 8)
    figures = cli.json("learn", data, "--layers", "all", "--epochs", 10, "--momentum", momentum)
    assert figures["fixed_curve"][0] < 0.2
    assert figures["float_accuracy"] > 0.8
    assert abs(figures["fixed_accuracy"] - figures["float_accuracy"]) <= 0.01


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_regression_learns_from_random_weights(activation):
    x = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    y = 20 + 5 * np.sin(2 * x[:, :1]) + x[:, 1:]
    model = quantize(fixedbp.train((x, y), hidden=[12], activation=activation, epochs=0))
    result = fixedbp.learn(model, (x, y), Learning("all"), epochs=20)
    assert result.fixed_curve[-1] < 0.15 * result.fixed_curve[0]
    assert result.fixed_curve[-1] < 1.3 * result.float_curve[-1]
    assert (
        len(fixedbp.learn(model, (x, y), Learning("all"), epochs=20, threshold=0.1).fixed_curve)
        < 10
    )


def test_updates_far_below_one_lsb_still_add_up():
    model = small(sizes=(4, 2), activations=["none"], q="4.4")
    learner = Learner(LearnerSpec.of(model, Learning(rate=0.001, q="4.4")))
    learner.learn(np.full((2000, 4), 16), np.ones(2000, int))
    moved = (learner.weights[0] - learner.spec.layers[0].initial_weights) / 16
    assert 0.1 < moved[:, 1].mean() < 1
    assert -1 < moved[:, 0].mean() < -0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [Learning(rehearse=9), Learning("all", momentum=0.9, rehearse=9)]
)
@pytest.mark.parametrize("target", ["cortex-m0plus", "cortex-m4", "rv32imc", "atmega328p"])
def test_the_state_after_10_000_steps(target, options):
    model = small(kind="bits" if options.momentum else "dense")
    fixedbp.emit_c(model, "out", target=target, learn=options)
    check = LearningCheck.of(LearnerSpec.of(model, options), hard=True)
    files = [Path("out/model.c"), Path("out/model_learn.c"), check.write("model", Path())]
    emulated(
        model,
        toolchain(target),
        files,
        [check.state_call(500 if target == "atmega328p" else 10_000)],
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_labels_and_extreme_inputs_under_the_sanitizers(seed, monkeypatch):
    monkeypatch.setenv("CC", SANITIZED)
    task = ["classification", "regression"][seed // 2 % 2]
    formats = [{"bits": 8}, {"q": "8.8"}, {"bits": 16}][seed % 3]
    sizes, activations = (
        (7, 5, [1, 3][seed % 2]),
        (ACTIVATIONS[seed % 6], ACTIVATIONS[(seed + 1 + seed // 6) % 6]),
    )
    model = small(task, sizes, activations, ["dense", "bits", "sparse"][seed // 4], seed, **formats)
    options = Learning(
        "all" if seed % 4 else "last",
        rate=[None, 0.5][seed % 2],
        momentum=[0, 0.9][seed // 6],
        q="4.4" if seed == 5 else None,
        rehearse=5 if seed % 5 else None,
    )
    assert "model_check_learning" in assert_c_is_exact(model, learn=options).functions


@pytest.mark.full_verify
def test_verify_finds_a_wrong_step(cli):
    fixedbp.save(small(), "quantized.npz")
    cli("emit-c", "--out", "plain")
    cli("emit-c", "--learn", "all")
    assert Path("plain/model.c").read_text() == Path("firmware_out/model.c").read_text()
    source = Path("firmware_out/model_learn.c")
    source.write_text(source.read_text().replace("0x9E3779B9U", "0x9E3779B7U + 0x1000000U"))
    assert "the state after 10,000 learning steps" in cli.fails("verify")


def learned_state(model, options):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (100, model.source.inputs))
    return fixedbp.learn(model, (x, rng.integers(0, 3, 100)), options, epochs=1).state


def test_a_label_out_of_range_changes_nothing():
    fixedbp.emit_c(small(), "out", learn=Learning("all", momentum=0.5))
    code = """memcpy(&before, &learner, sizeof learner);
        for (int n = 0; scanf("%d", &label) == 1; ++n) {
            model_learn(&learner, input, label);
            printf("%d ", memcmp(&before, &learner, sizeof learner) != 0); }"""
    assert in_c(code, b"-1 3 2147483647 -2147483648 2") == ["0", "0", "0", "0", "1"]


def test_damaged_and_foreign_states_are_refused_and_change_nothing():
    model = small()
    good = learned_state(model, Learning())
    flipped = [
        good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :]
        for at in (0, 2, 12, len(good) - 5, len(good) - 1)
    ]
    newer = b"\2" + good[1:-4]
    bad = [
        *flipped,
        good[:-1],
        good + b"\0",
        learned_state(small(seed=1), Learning()),
        newer + zlib.crc32(newer).to_bytes(4, "little"),
    ]
    for saved in bad:
        with pytest.raises(fixedbp.InputError):
            fixedbp.restore(model, saved)
    fixedbp.emit_c(model, "out", learn=Learning())
    code = """memcpy(&before, &learner, sizeof learner);
        while ((label = getchar()) > 0 && fread(bytes, 1, (size_t)label, stdin)) {
            const int refused = model_learner_restore(&learner, bytes, (size_t)label);
            printf("%d%d ", refused, memcmp(&before, &learner, sizeof learner) != 0); }"""
    assert in_c(code, b"".join(bytes([len(saved)]) + saved for saved in [*bad, good])) == [
        "10"
    ] * len(bad) + ["01"]


@pytest.mark.parametrize(
    "options", [Learning(), Learning("all", momentum=0.5), Learning("all", q="6.6")]
)
def test_a_state_becomes_a_model_that_can_be_emitted(cli, options):
    fixedbp.save(model := small(), "quantized.npz")
    Path("state.bin").write_bytes(saved := learned_state(model, options))
    cli("restore", "state.bin")
    restored, learner = fixedbp.load("learned.npz"), state.restore(model, saved)
    assert state.save(learner) == saved
    x = model.source.calibration.x
    assert np.array_equal(
        restored.network.last_accumulators(restored.encode(x)),
        learner.network.last_accumulators(model.encode(x)),
    )
    assert restored.fingerprint != model.fingerprint
    assert np.abs(restored.run(x) - restored.source.run(x)).max() <= restored.error_bound
    assert_c_is_exact(restored)


def test_a_saved_state_of_version_1_opens():
    restored = fixedbp.restore(SAVED / "version1_quantized.npz", SAVED / "version1_state.bin")
    expected = np.load(SAVED / "version1_expected.npz")
    assert np.array_equal(restored.network.run(restored.encode(expected["x"])), expected["learned"])


def test_the_c_takes_a_saved_state_of_version_1_and_gives_it_back():
    saved = (SAVED / "version1_state.bin").read_bytes()
    model = fixedbp.load(SAVED / "version1_quantized.npz")
    options = replace(state.restore(model, saved).spec.options, rate=None, rehearse=5)
    fixedbp.emit_c(model, "out", learn=options)
    code = """label = (int)fread(bytes, 1, sizeof bytes, stdin);
        printf("%d ", model_learner_restore(&learner, bytes, (size_t)label));
        memset(bytes, 0, sizeof bytes);
        model_learner_save(&learner, bytes);
        for (int n = 0; n < label; ++n) printf("%d ", bytes[n]);
        (void)input;"""
    assert list(map(int, in_c(code, saved))) == [0, *saved]


def test_what_does_not_fit_the_chip_is_refused(digits8):
    with pytest.raises(fixedbp.CheckError, match="bytes of RAM with what learns"):
        fixedbp.emit_c(digits8, "out", target="atmega328p", learn=replace(Learning(), momentum=0.5))


def test_an_anomaly_detector_is_refused_but_its_saved_state_opens(cli):
    x = np.random.default_rng(0).normal(size=(100, 4))
    np.savez("data.npz", x=x)
    model = quantize(fixedbp.train("data.npz", task="anomaly", hidden=[2], epochs=5), bits=12)
    fixedbp.save(model, "quantized.npz")
    for words in (["emit-c", "--learn", "last"], ["learn", "data.npz"]):
        assert "an anomaly detector cannot learn" in cli.refuses(*words)
    saved = state.save(Learner(LearnerSpec.without_replay(model, Learning())))
    assert fixedbp.restore(model, saved).run(x) == pytest.approx(model.run(x), abs=0.02)
