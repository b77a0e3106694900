"""The C that takes one reading at a time."""

import re
from pathlib import Path

import numpy as np
import pytest
from recorded import CASES, case, motion, read, sounds, untrained
from support import SANITIZED, STRICT, assert_c_is_exact, needs, quantize, run, toolchain

import fixedbp
from fixedbp.frontends.signals.events import detections

PUSHER = """
#include <stdio.h>
#include "model_stream.h"
int main(void) {
    static model_stream_t stream;
    static model_input_t input[MODEL_INPUT_LEN];
    int32_t readings[MODEL_CHANNELS];
    model_stream_init(&stream);
    while (fread(readings, sizeof readings, 1, stdin) == 1) {
        if (model_stream_push(&stream, readings, input)) {
            for (int i = 0; i < MODEL_INPUT_LEN; ++i) {
                printf("%ld ", (long)input[i]);
                input[i] = 85; /* the caller may do with it what it likes */
            }
            printf("\\n");
        }
    }
    return 0;
}
"""


@pytest.mark.parametrize("name", CASES)
def test_it_is_exact_and_clean_and_never_overflows(name, monkeypatch):
    needs("clang++")
    monkeypatch.setenv("CC", f"{SANITIZED} -O0")
    model = case(name)
    assert "model_stream_push" in assert_c_is_exact(model).functions
    fixedbp.emit_c(model, "out")
    for compiler in (["gcc", "-std=c99"], ["clang++", "-x", "c++"]):
        run(*compiler, *STRICT, "-fsyntax-only", "out/model_stream.c", "out/main.c", "out/model.c")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("cortex-m0plus", "log mel"),
        ("rv32ec", "means"),
        ("atmega328p", "spectrum"),
        ("atmega2560", "long trend"),
        ("atmega2560", "anomaly"),
    ],
)
def test_it_is_exact_on_its_core(target, name):
    toolchain(target)
    assert len(assert_c_is_exact(case(name), target=target).ran_on) == 2


def test_a_file_read_by_c_gives_what_predict_gives(cli):
    model = untrained(motion(), 64, 16, "spectrum")
    fixedbp.save(quantize(model, bits=8, input_decimals=4), "quantized.npz")
    cli("emit-c")
    header = Path("firmware_out/model_stream.h").read_text()
    assert re.search(r"INPUT_DECIMALS 4\n(?s:.*)SAMPLE_RATE 50 ", header)
    Path("push.c").write_text(PUSHER)
    sources = "firmware_out/model.c", "firmware_out/model_stream.c"
    run("gcc", "-Ifirmware_out", "push.c", *sources, "-o", "push")
    values = np.loadtxt("motion/slow/0.csv", delimiter=",", skiprows=1)[:, 1:]
    (values * 10**4).round().astype(np.int32).tofile("readings")
    with Path("readings").open("rb") as readings:
        pushed = [
            list(map(int, line.split())) for line in run("./push", stdin=readings).splitlines()
        ]
    samples = cli.json("predict", "quantized.npz", "motion/slow/0.csv")["samples"]
    assert pushed == [sample["raw_input"] for sample in samples]
    assert [sample["name"] for sample in samples] == [
        f"motion/slow/0.csv@{start}" for start in range(0, 400 - 63, 16)
    ]
    assert "detected: " in run("make", "-C", "firmware_out", "CFLAGS=-O0")

    fixedbp.save(quantize(model, bits=8), "quantized.npz")
    assert "model_stream_push from 4 to 2" in cli.refuses("emit-c")
    assert "these readings need" in cli.refuses("quantize", "quantized.npz", "--input-decimals", 9)


def test_verify_finds_a_fault_in_the_front_end():
    fixedbp.emit_c(model := case("log mel"), "out")
    source = Path("out/model_stream.c")
    source.write_text(source.read_text().replace("sum.re + 2", "sum.re + 9", 1))
    assert "model_stream_push" in fixedbp.verify(model, "out", data="sounds").differences[0]


def test_bench_gives_the_share_of_the_time():
    toolchain("cortex-m0plus")
    (cost,) = fixedbp.bench(case("log mel"), ["cortex-m0plus"], clock_mhz=10).targets
    own = cost.stream
    assert (cost.mismatches, own.decisions_a_second) == (0, 25)
    assert 2 * own.longest_push_cycles < own.cycles < 3 * own.longest_push_cycles
    assert own.share == pytest.approx(25 * own.cycles / 1e7)
    # The listener takes its samples one at a time, and also weighs the scores.
    assert 1 < own.share_with_network / (25 * (own.cycles + cost.cycles) / 1e7) < 1.3
    assert own.ram_bytes_with_network > cost.ram_bytes + 256 * (2 + 4)


@pytest.mark.slow
def test_helium_takes_at_most_37_instructions_a_sample():
    toolchain("cortex-m55")
    model = quantize(untrained(sounds(), 2176, 960), bits=8)
    (cost,) = fixedbp.bench(model, ["cortex-m55"]).targets
    assert cost.stream.instructions < 37 * 960
    assert_c_is_exact(model, target="cortex-m55")


def test_an_anomaly_detectors_share_includes_its_score():
    toolchain("cortex-m0plus")
    (cost,) = fixedbp.bench(case("anomaly"), ["cortex-m0plus"], clock_mhz=10).targets
    both = cost.stream.cycles + cost.extras["score"].cycles
    assert 1 < cost.stream.share_with_network / (50 / 8 * both / 1e7) < 1.1


def test_a_stream_that_an_uno_cannot_hold_is_refused():
    model = quantize(untrained(motion(), 360, 20), bits=8)
    with pytest.raises(fixedbp.CheckError, match="RAM for its stream"):
        fixedbp.emit_c(model, "out", target="atmega328p")
    assert fixedbp.emit_c(model, "out", format="arduino").target == "atmega2560"


def test_one_event_gives_one_detection():
    answers = [0, 0, 0, 1, 0, 0, 1, 1, 1, 2, 1, 1, 0, 0, 1, 1]
    found = [(at, answer) for at, answer in enumerate(detections(answers, 2)) if answer >= 0]
    assert found == [(1, 0), (7, 1), (13, 0), (15, 1)]


def test_learning_holds_out_stretches_of_recordings(cli):
    fixedbp.save(case("raw"), "quantized.npz")
    assert cli.json("learn", "motion", "--epochs", 1)["steps"] == 4 * len(range(24, 321, 10))


def test_the_report_shows_recordings_and_thresholds():
    fixedbp.save(case("raw"), "quantized.npz")
    page = fixedbp.report("quantized.npz", read("motion"))
    assert "4 recordings, end to end" in page.html
    found = page.figures["thresholds"]
    (chosen,) = (point for point in found["points"] if point["threshold"] == found["chosen"])
    assert chosen["recall"] == page.figures["per_class"][1]["fixed_accuracy"]
