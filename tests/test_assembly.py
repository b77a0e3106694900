"""Assembly is safe under old compilers, reaches its labels, and can be unwound."""

import re
import subprocess
from functools import cache
from pathlib import Path

import pytest
import unicorn
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile
from graphs import Graph
from int8_graphs import int8_model
from support import HOOKS, STRICT, emulated, needs, network_calls, run, toolchain, with_flags

import fixedbp
from fixedbp.checking import cases
from fixedbp.checking.calls import Function, Invocation
from fixedbp.codegen.asm.builder import Builder
from fixedbp.codegen.asm.text import c_lines
from fixedbp.codegen.targets import TARGETS
from fixedbp.graph import Window

MODEL_C = [Path("out/model.c")]


@cache
def convolutions(rounding="once"):
    graph = Graph((5, 6, 3))
    graph.weighted(8, "relu", Window((2, 2)))
    graph.weighted(8, "none", Window.same(graph.shape, (3, 3)), groups=8)
    graph.weighted(17, "relu").weighted(20, "relu", Window((2, 1))).dense(5)
    return int8_model(graph) if rounding == "twice" else graph.quantized()


@pytest.mark.parametrize("target", ["cortex-m0plus", "portable"])
@pytest.mark.parametrize("name", ["m0_os", "m0_os_bits8"])
def test_the_m0_at_arduinos_level(real_data, name, target):
    model = fixedbp.load(real_data.parent / "cases" / "builds" / f"{name}.npz")
    fixedbp.emit_c(model, "out", target=target)
    emulated(model, toolchain("cortex-m0plus"), MODEL_C, network_calls(model, 4), "-Os -fhosted")


@pytest.mark.parametrize("target", ["cortex-m0plus", "cortex-m3", "cortex-m4"])
def test_under_a_gcc_that_takes_naked_functions_to_keep_their_registers(target):
    """As gcc 7 does, which has neither the pragmas nor the later attributes."""
    model = convolutions()
    fixedbp.emit_c(model, "out", target=target)
    old = "-O2 -fipa-ra -fno-ipa-modref -Dnaked=noclone -U__GNUC__ -D__GNUC__=7"
    core = toolchain("cortex-m3" if target == "cortex-m0plus" else target)
    emulated(model, core, MODEL_C, network_calls(model, 1), old)


def test_every_pragma_is_popped(digits8):
    fixedbp.emit_c(digits8, "out", target="rv32imc", learn=fixedbp.Learning(rehearse=0))
    for source in Path("out").glob("model*.c"):
        text = source.read_text()
        assert text.count("push_options") == text.count("pop_options") == text.count('"no-ipa-ra"')
        assert text.count("diagnostic push") == text.count("diagnostic pop")
        assert ("optimize(" in text) == ("push_options" in text)


@pytest.mark.parametrize("window", [(7, 7), (1, 13), (1, 40)], ids=str)
@pytest.mark.parametrize("target", ["cortex-m0plus", "cortex-m3", "rv32imc"])
def test_wide_depthwise_windows(target, window):
    graph = Graph((window[0] + 2 * (window[0] > 1), window[1] + 4, 2))
    model = graph.weighted(2, "relu", Window.same(graph.shape, window), groups=2).quantized(
        "regression"
    )
    fixedbp.emit_c(model, "out", target=target)
    emulated(model, toolchain(target), MODEL_C, network_calls(model, 1))


# Three rounds, of which one branches over the counting. So the result is twice its length.
FAR = {
    "cortex-m0plus": (
        ".syntax unified;movs r1, #3;movs r0, #0;1:;cmp r1, #2;beq 2f",
        "adds r0, #1",
        "2:;subs r1, #1;bne 1b;bx lr",
    ),
    "cortex-m3": (
        "movs r1, #3;movs r0, #0;1:;subs r2, r1, #2;cbz r2, 2f",
        "add r0, r0, #1",
        "2:;subs r1, #1;bne 1b;bx lr",
    ),
    "cortex-m55": (
        "push {lr};mov lr, #3;movs r0, #0;1:;cmp lr, #2;beq 2f",
        "add r0, r0, #1",
        "2:;le lr, 1b;pop {pc}",
    ),
    "rv32imc": (
        "li a1, 3;li a0, 0;li a2, 2;1:;beq a1, a2, 2f",
        "addi a0, a0, 1",
        "2:;addi a1, a1, -1;bnez a1, 1b;ret",
    ),
    "atmega2560": (
        "ldi r18, 3;clr r24;clr r25;1:;cpi r18, 2;breq 2f",
        "adiw r24, 1",
        "2:;dec r18;brne 1b;ret",
    ),
}


@pytest.mark.parametrize("length", [61, 130, 5000])
@pytest.mark.parametrize("target", FAR)
def test_branches_reach_any_distance(target, length):
    (start, count, end), code = FAR[target], Builder()
    for text in [*start.split(";"), *[count] * length, *end.split(";")]:
        code(text)
    body = "\n".join(c_lines(code, TARGETS[target].instruction_set, "M"))
    Path("far.c").write_text(
        "#define M_CFI_DEPTH(n)\n#define M_CFI_SAVED(r, n)\n"
        f"__attribute__((naked)) int model_far(void) {{ __asm__(\n{body}\n); }}\n"
    )
    call = Invocation(Function("far", takes_input=False, gives_output=False, returns=True), "far")
    machine = toolchain(target).start([Path("far.c")], "model", [call.function], "-O2", Path(), 1)
    assert machine.run([call])[0].result == 2 * length


@pytest.mark.parametrize(("target", "rounding"), [("cortex-m3", "once"), ("cortex-m4", "twice")])
def test_clang_14_assembles_additions_with_carry(target, rounding):
    needs("clang")
    fixedbp.emit_c(convolutions(rounding), "out", target=target)
    assert re.search(r"adcs? (lr|r10)", MODEL_C[0].read_text())
    flags = [*TARGETS[target].gcc_flags, *STRICT, "-ffreestanding", "-O2", "-g"]
    run("clang", "--target=arm-none-eabi", *flags, "-c", *MODEL_C)


def test_unoptimised_with_a_stack_protector_it_needs_no_library():
    model = Graph((1, 1, 9)).dense(7, "relu").dense(3).quantized(q="16.16")
    fixedbp.emit_c(model, "out", target="cortex-m0plus")
    assert "saturate64" in MODEL_C[0].read_text()
    Path("hooks.c").write_text(HOOKS)
    files, calls = [*MODEL_C, Path("hooks.c")], network_calls(model, 1)
    emulated(model, toolchain("cortex-m0plus"), files, calls, "-O0 -fstack-protector-all")


@pytest.mark.parametrize(
    ("target", "flags", "warns"),
    [
        ("cortex-m55", "-mcpu=cortex-m55 -mfloat-abi=soft", True),
        ("cortex-m33", "-mcpu=cortex-m33+nodsp", True),
        ("cortex-m4", "-mcpu=cortex-m4 -fpic", True),
        ("cortex-m33", "-mcpu=cortex-m33+nodsp -DMODEL_PLAIN_C", False),
        ("cortex-m33", "-mcpu=cortex-m33", False),
    ],
)
def test_a_build_that_loses_its_assembly_says_so(target, flags, warns):
    needs("arm-none-eabi-gcc")
    fixedbp.emit_c(convolutions(), "out", target=target)
    command = ["arm-none-eabi-gcc", "-mthumb", *flags.split(), "-fsyntax-only", *MODEL_C]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert ("MODEL_PLAIN_C" in printed, bool(printed)) == (warns, warns)


@pytest.mark.parametrize("target", ["cortex-m0plus", "cortex-m4", "rv32imc"])
def test_a_debugger_finds_the_callers_frame_from_every_instruction(target):
    model, tools = convolutions(), toolchain(target)
    fixedbp.emit_c(model, "out", target=target)
    calls = cases.network_calls(model, cases.sample_inputs(model, 1), [cases.RUN])
    machine = emulated(model, with_flags(tools, "-g"), MODEL_C, calls)
    with Path("firmware.elf").open("rb") as stream:
        entries = ELFFile(stream).get_dwarf_info().CFI_entries()
        tables = {
            e["initial_location"]: e.get_decoded().table for e in entries if isinstance(e, FDE)
        }
    names = re.findall(r"MODEL_NAKED\nstatic void (\w+)", MODEL_C[0].read_text())
    emulator, registers = machine._new_emulator("run"), machine._family
    machine._emulators["run"], link, checked = emulator, 14 if "cortex" in target else 1, []

    def unwind(_, address, __, state):
        if address == state["start"]:
            state["caller"] = emulator.reg_read(registers.stack), emulator.reg_read(registers.link)
        row = [row for row in tables[state["start"]] if row["pc"] <= address][-1]
        frame = emulator.reg_read(registers.stack) + row["cfa"].offset
        returns = emulator.reg_read(registers.link)
        if link in row and row[link].type == "OFFSET":
            returns = int.from_bytes(emulator.mem_read(frame + row[link].arg, 4), "little")
        checked.append((frame, returns) == state["caller"])

    for symbol in (machine.image.functions[name] for name in names):
        span = symbol.address, symbol.address + symbol.size - 1
        emulator.hook_add(unicorn.UC_HOOK_CODE, unwind, {"start": symbol.address}, *span)
    machine.run(calls)
    assert len(checked) > 5000 and all(checked)
