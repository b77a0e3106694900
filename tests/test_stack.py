"""The stack that the header states is true, and arrays leave a stack that is too small for them."""

import re
from functools import cache
from pathlib import Path

import pytest
from graphs import Graph
from recorded import case
from support import assert_c_is_exact, emulated, needs, run, toolchain

import fixedbp
from fixedbp.checking import cases, head_cases
from fixedbp.checking.calls import Function, Invocation


def stated(folder="out"):
    header = next(Path(folder).rglob("model.h")).read_text()
    return int(re.search(r"#define MODEL_STACK_BYTES (\d+)", header)[1])


@cache
def wide_model():
    """Its workspace is about 3,000 bytes."""
    return Graph((1, 250, 2)).weighted(12, "relu").dense(3).quantized()


@pytest.mark.parametrize(
    ("options", "sdk_stack"),
    [
        ({"chip": "rp2040"}, 2048),
        ({"chip": "esp32"}, 3584),
        ({"chip": "esp8266"}, 4096),
        ({"format": "zephyr", "target": "cortex-m4"}, 1024),
    ],
    ids=str,
)
def test_the_workspace_leaves_an_sdks_small_stack(options, sdk_stack):
    notes = fixedbp.emit_c(wide_model(), "out", **options).notes
    assert (stated() < 0.75 * sdk_stack, notes) == (True, [])
    assert "static model_workspace_t workspace;" in Path("out/model.c").read_text()


def test_with_no_sdk_it_stays_on_the_stack():
    fixedbp.emit_c(wide_model(), "out", target="cortex-m4")
    assert stated() > 3000


def test_a_function_that_needs_more_than_the_sdk_gives_is_noted(digits8):
    assert "only 1,024" in fixedbp.emit_c(digits8, "out", format="zephyr").notes[0]


def test_an_fft_leaves_a_small_stack_for_its_stream():
    toolchain("cortex-m0plus")
    assert_c_is_exact(case("log mel"), chip="rp2040")
    fixedbp.emit_c(case("log mel"), "out", chip="rp2040")
    assert stated() < 1024


def test_verify_holds_each_function_to_the_stated_stack(cli):
    toolchain("cortex-m4")
    fixedbp.save(wide_model(), "quantized.npz")
    cli("emit-c", "--target", "cortex-m4")
    header = Path("firmware_out/model.h")
    header.write_text(re.sub(r'"stack_bytes": \d+', '"stack_bytes": 3000', header.read_text()))
    assert "past MODEL_STACK_BYTES, 3,000" in " ".join(cli.fails("verify").split())


@pytest.mark.full_verify
def test_verify_builds_for_size_too(cli):
    needs("gcc")
    fixedbp.save(wide_model(), "quantized.npz")
    cli("emit-c")
    source = Path("firmware_out/model.c")
    fault = "\n#ifdef __OPTIMIZE_SIZE__\nbest = 7;\n#endif\n    return best;"
    source.write_text(source.read_text().replace("    return best;", fault))
    assert "at -Os" in " ".join(cli.fails("verify").split())


def least_ram(model, **options):
    with pytest.raises(fixedbp.CheckError) as refusal:
        fixedbp.emit_c(model, "out", max_ram=1, **options)
    return int(re.search(r"--max-ram (\d+)", str(refusal.value))[1])


@pytest.mark.parametrize("task", ["classification", "multilabel", "anomaly"])
@pytest.mark.parametrize("level", ["-O2", "-Os"])
def test_the_limit_on_ram_covers_every_function(task, level):
    graph = Graph((1, 1, 200)).dense(16, "relu").dense(200)
    x = graph.rng.uniform(-1, 1, (300, 200))
    model = fixedbp.quantize(graph.model(None), data=x, bits=12, task=task)
    limit = least_ram(model, target="cortex-m4")
    fixedbp.emit_c(model, "out", target="cortex-m4", max_ram=limit)
    inputs = cases.sample_inputs(model, 1)
    calls = cases.network_calls(model, inputs, [*cases.NETWORK, cases.PROBABILITIES])
    calls += head_cases.head_calls(model, inputs)
    if task == "anomaly":
        calls.append(Invocation(Function("score", gives_output=False), "score", calls[0].input))
    files = [*Path("out").glob("model.c"), *Path("out").glob("model_softmax.c")]
    machine = emulated(model, toolchain("cortex-m4"), files, calls, level)
    deepest = max(machine.paint(call)[1] for call in calls)
    assert limit / 2 < machine.image.static_ram_bytes + deepest <= limit
    assert deepest <= stated() <= limit


def test_the_preparation_is_left_out_of_a_limit_that_it_would_pass(digits8):
    notes = fixedbp.emit_c(digits8, "out", max_ram=1200).notes
    assert "Left out model_prepare" in notes[0]
    assert stated() <= 1200
    run("make", "-C", "out")
    assert not fixedbp.emit_c(digits8, "out", max_ram=2000).notes
    assert Path("out/model_prepare.c").exists()


def test_on_an_avr_a_named_limit_works_and_a_chip_that_is_too_small_is_the_cause():
    fitting = Graph((1, 300, 3)).weighted(2, "relu").weighted(3).quantized("regression")
    limit = least_ram(fitting, target="atmega2560")
    assert fixedbp.emit_c(fitting, "out", target="atmega2560", max_ram=limit).written
    large = Graph((1, 400, 3)).weighted(2, "relu").weighted(3).quantized("regression")
    with pytest.raises(fixedbp.CheckError, match="for its buffers alone"):
        fixedbp.emit_c(large, "out", target="atmega328p", max_ram=1)
