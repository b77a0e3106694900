"""The tuned kernels give the simulator's bits under the flags that firmware is built with."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from graphs import Graph
from support import HOOKS, STRICT, emulated, needs, network_calls, run, toolchain, with_flags

import fixedbp
from fixedbp.graph import Window

CORTEX = ["cortex-m0plus", "cortex-m4"]


@cache
def tuned_model(inputs="signed", **formats):
    """Its patches start at odd addresses, and its last layer lists its inputs."""
    graph = Graph((1, 9, 3)).weighted(9, "relu", Window((1, 3))).dense(17)
    return graph.quantized(inputs=inputs, **formats)


def assembly_of(*command):
    return run(*command, "-ffreestanding", "-O2", "-S", "-o", "-", "out/model.c")


@pytest.mark.parametrize(
    "flags",
    [
        "-fstack-protector-all",
        "-finstrument-functions",
        "-flto -fno-omit-frame-pointer",
        "-DMODEL_PLAIN_C",
    ],
)
@pytest.mark.parametrize("target", [*CORTEX, "atmega328p"])
def test_under_flags_that_add_code(target, flags):
    model = tuned_model()
    fixedbp.emit_c(model, "out", target=target)
    Path("out/hooks.c").write_text(HOOKS)
    files = [Path("out/model.c"), Path("out/hooks.c")]
    emulated(model, with_flags(toolchain(target), *flags.split()), files, network_calls(model, 2))


@pytest.mark.parametrize(
    ("flag", "hook"), [("-pg", "mcount"), ("-fstack-protector-all", "__stack_chk_fail")]
)
@pytest.mark.parametrize("target", CORTEX)
def test_the_compiler_puts_no_call_into_the_assembly(target, flag, hook):
    compiler = toolchain(target).compiler
    fixedbp.emit_c(tuned_model(q="8.8"), "out", target=target)
    text = assembly_of(*compiler.command, *compiler.flags, flag)
    names = re.findall(r"(?m)^MODEL_NAKED\n[^(]* (\w+)\(", Path("out/model.c").read_text())
    kernels = re.findall(rf"(?ms)^(?:{'|'.join(names)}):.*?\.size", text)
    assert kernels and hook in text and hook not in "".join(kernels)


@pytest.mark.parametrize(
    "flags", ["-ffixed-r9 -DMODEL_FIXED_R9", "-fpic -msingle-pic-base -mpic-register=r9"]
)
@pytest.mark.parametrize("target", CORTEX)
def test_a_reserved_r9_is_left_alone(target, flags):
    compiler, writes_r9 = toolchain(target).compiler, r"(?m)^\s*(?!cmp|str)[a-z.]+\s+r9,"
    fixedbp.emit_c(tuned_model(q="8.8"), "out", target=target)
    assert re.search(writes_r9, assembly_of(*compiler.command, *compiler.flags))
    assert not re.search(writes_r9, assembly_of(*compiler.command, *compiler.flags, *flags.split()))


@pytest.mark.parametrize("formats", [{"bits": 8}, {"q": "4.4"}, {"q": "8.8"}], ids=str)
def test_where_unaligned_loads_may_trap_the_m4_keeps_its_kernels(formats):
    model, tools = tuned_model(**formats), toolchain("cortex-m4")
    fixedbp.emit_c(model, "out", target="cortex-m4")
    files, calls = [Path("out/model.c")], network_calls(model, 2)
    usual, aligned = (
        sum(emulated(model, each, files, calls).measure(calls[0])[1].instructions)
        for each in (tools, with_flags(tools, "-mno-unaligned-access"))
    )
    assert usual < aligned < 1.1 * usual


@pytest.mark.parametrize("target", CORTEX)
def test_this_computers_clang_builds_the_tuned_kernels(target):
    needs("clang")
    model, tools = tuned_model(), toolchain(target)
    fixedbp.emit_c(model, "out", target=target)
    clang = ["clang", "--target=arm-none-eabi", *tools.compiler.flags, "-fstack-protector-all"]
    uses_r9 = r"(?s)@APP(?:(?!@NO_APP).)*\br9\b"
    assert re.search(uses_r9, assembly_of(*clang))
    assert not re.search(uses_r9, assembly_of(*clang, "-frwpi"))
    run(*clang, *STRICT, "-ffreestanding", "-O2", "-c", "out/model.c", "-o", "model.o")
    Path("hooks.c").write_text(HOOKS)
    tools = with_flags(tools, Path("model.o"), "-Wl,--no-enum-size-warning")
    emulated(model, tools, [Path("hooks.c")], network_calls(model, 2))


def test_the_atmega2560_library_runs_on_a_328p():
    model = tuned_model()
    fixedbp.emit_c(model, "out", target="atmega2560")
    emulated(model, toolchain("atmega328p"), [Path("out/model.c")], network_calls(model, 2))


def test_a_class_may_be_named_like_anything_in_the_templates():
    needs("gcc")
    names = ("/* helpers */", "xorshift(", "\0")
    source = Graph((1, 1, 4)).dense(3).model().with_head(classes=names)
    fixedbp.emit_c(fixedbp.quantize(source, q="8.8", data=np.eye(4)), "out")
    run("gcc", "-std=c99", *STRICT, *Path("out").glob("*.c"), "-o", "example")
