"""Emitted C passes a firmware review: strict compilers, C++, small ints, cppcheck and MISRA."""

import re
import subprocess
from pathlib import Path

import pytest
from graphs import Graph, random_graph
from int8_graphs import int8_model
from recorded import case, imported, voice, wav
from support import (
    ROOT,
    SANITIZED,
    STRICT,
    assert_c_is_exact,
    needs,
    quantize,
    run,
    toolchain,
)
from variants import VARIANTS, variant_model

import fixedbp
from fixedbp.codegen.targets import EMULATED, TUNED
from fixedbp.graph import Add, Pool, Window

COMPILERS = {
    "gcc": ["gcc", "-std=c99", "-Wcast-align=strict", "-O2"],
    "clang": ["clang", "-std=c99", "-Wcast-align"],
    "g++": ["g++", "-x", "c++", "-std=c++11"],
    "clang++": ["clang++", "-x", "c++", "-std=c++11"],
}


def emit_variant(variant, target, **options):
    learn = VARIANTS[variant][-1]
    fixedbp.emit_c(variant_model(variant), "out", target=target, learn=learn, **options)
    return sorted(Path("out").resolve().glob("*.c"))


def library(files):
    return [file for file in files if file.name != "main.c"]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("target", TUNED)
def test_no_warnings_on_this_computer(target, variant):
    needs("g++", "clang")
    files = emit_variant(variant, target)
    commands = list(COMPILERS.values())
    if target != "portable":  # Its variants take turns at C and C++.
        files = [file for file in files if file.stem in ("model", "model_learn")]
        commands = commands[2:] if list(VARIANTS).index(variant) % 2 else commands[:2]
    for command in commands:
        run(*command, *STRICT, "-c", *files)


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("target", EMULATED)
def test_no_warnings_on_its_core(target, variant):
    compiler = toolchain(target).compiler
    files = library(emit_variant(variant, target))
    run(
        *compiler.command,
        *compiler.flags,
        "-std=c99",
        "-ffreestanding",
        "-O2",
        "-Wcast-align",
        *STRICT,
        "-c",
        *files,
    )


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_warnings_when_optimized_for_size(variant):
    needs("clang")
    emit_variant(variant, "portable", optimize="size")
    for name in ("gcc", "clang"):
        run(*COMPILERS[name], *STRICT, "-c", "out/model.c")


@pytest.mark.slow
@pytest.mark.parametrize("pixels", ["binary", "grey"])
def test_the_digit_recogniser_is_clean_everywhere(digits, pixels, monkeypatch):
    needs("g++", "clang")
    source = digits if pixels == "binary" else fixedbp.train(pixels="grey", epochs=1)
    model = fixedbp.quantize(source, q="8.8")
    fixedbp.emit_c(model, "out", learn=fixedbp.Learning())
    files = sorted(Path("out").glob("*.c"))
    for command in COMPILERS.values():
        run(*command, *STRICT, "-c", *files)
    run("clang", "--target=msp430", "-ffreestanding", "-std=c99", *STRICT, "-c", *library(files))
    monkeypatch.setenv("CC", SANITIZED)
    assert_c_is_exact(model)


@pytest.mark.parametrize("variant", VARIANTS)
def test_portable_compiles_for_the_16_bit_msp430(variant):
    needs("clang")
    run(
        "clang",
        "--target=msp430",
        "-ffreestanding",
        "-std=c99",
        *STRICT,
        "-c",
        *library(emit_variant(variant, "portable")),
    )


def test_no_array_is_too_large_for_a_16_bit_int(digits):
    compiler = toolchain("atmega2560").compiler
    fixedbp.emit_c(fixedbp.quantize(digits, q="8.8"), "out")
    run(*compiler.command, *compiler.flags, "-std=c99", *STRICT, "-c", "out/model.c")


@pytest.mark.parametrize("variant", VARIANTS)
def test_portable_needs_no_8_bit_type(variant):
    """As on a C28x, whose shortest integer has 16 bits."""
    Path("stdint.h").write_text(
        "typedef short int_least8_t, int_least16_t;\n"
        "typedef unsigned short uint_least8_t, uint_least16_t;\n"
        "typedef int int32_t; typedef unsigned uint32_t;\n"
        "typedef long long int64_t; typedef unsigned long long uint64_t;\n"
        "#define INT32_MAX 2147483647\n#define INT32_MIN (-INT32_MAX - 1)\n"
    )
    run(
        "gcc",
        "-std=c99",
        "-funsigned-char",
        "-I.",
        *emit_variant(variant, "portable"),
        "-o",
        "example",
    )
    assert "self-test passed" in run("./example")


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_library_float_division_or_writable_static(digits8, variant):
    compiler = toolchain("cortex-m0plus").compiler
    files = [
        file for file in library(emit_variant(variant, "portable")) if "float" not in file.name
    ]
    fixedbp.emit_c(digits8, "digits")
    for file in [*files, Path("digits/model_prepare.c")]:
        run(*compiler.command, *compiler.flags, "-O2", "-c", file, "-o", "part.o")
        symbols = [line.split()[-2:] for line in run("arm-none-eabi-nm", "part.o").splitlines()]
        assert not [name for kind, name in symbols if kind in "bBdDC"]
        allowed = "model_.*|__aeabi_(lmul|l[al]s[lr])" + "|__aeabi_u?[il]div(mod)?" * (
            "prepare" in file.name
        )
        assert not [
            name for kind, name in symbols if kind == "U" and not re.fullmatch(allowed, name)
        ]


def convolutional_sources():
    """Of a small network: with int8 rounding for speed and for size, and in row tiles."""
    graph = Graph((12, 4, 3))
    graph.weighted(12, "none", Window.same(graph.shape, (2, 2), (2, 1)))
    graph.weighted(12, "relu", Window.same(graph.shape, (3, 1)), groups=12)
    graph.weighted(12, "relu", Window.same(graph.shape, (2, 2)))
    graph.then(Add(graph.shape, factors=(1.0, 1.0)), "relu", 2).weighted(9, "relu")
    graph.then(Pool.largest(graph.shape, Window((2, 2), (2, 2))))
    graph.then(Pool.mean(graph.shape, Window(graph.shape[:2]))).dense(2)
    int8, rounded_once = int8_model(graph), graph.quantized()
    with pytest.raises(fixedbp.CheckError) as refusal:
        fixedbp.emit_c(rounded_once, "tiled", max_ram=1)
    fixedbp.emit_c(rounded_once, "tiled", max_ram=int(str(refusal.value).split()[-1].rstrip(".")))
    for goal in ("speed", "size"):
        fixedbp.emit_c(int8, goal, optimize=goal)
    sources = {name: [Path(name, "model.c")] for name in ("speed", "size", "tiled")}
    text = "".join(file.read_text() for (file,) in sources.values())
    kernels = {"pairs", "runs", "sliding", "flat_add", "strip_pool", "compact", "add", "pool"}
    assert kernels <= set(re.findall(r"Kernel (\w+):", text)) and "for a row tile" in text
    return sources


@pytest.mark.slow
def test_cppcheck_finds_only_the_documented_deviations(digits8):
    needs("cppcheck")
    fixedbp.emit_c(digits8, "digits", learn=fixedbp.Learning())
    fixedbp.emit_c(random_graph(6), "graph")
    findings = set()
    others = {"digits": Path("digits").glob("*.c"), "graph": [Path("graph/model.c")]}
    fixedbp.emit_c(case("spectrum"), "stream")
    others |= {"stream": [Path("stream/model_stream.c")], **convolutional_sources()}
    for kind, shape in (("micro:10", (4, 40)), ("kws", (6, 10))):
        fixedbp.emit_c(
            quantize(imported(shape), bits=8, data=wav(voice()), features=kind), kind[:3]
        )
        others[kind] = [Path(kind[:3], "model_stream.c")]
    pictures = Graph((8, 40, 3)).dense(2).model().with_front(shape=(8, 40, 3))
    fixedbp.emit_c(quantize(pictures, bits=8, pixel_scale=1 / 255), "camera")
    others["camera"] = [Path("camera/model_prepare.c")]
    for variant in [*others, *VARIANTS]:
        files = library(others.get(variant) or emit_variant(variant, "portable"))
        command = [
            "cppcheck",
            "--quiet",
            "--std=c99",
            "--platform=unix32",
            "--addon=misra",
            "--template={id}",
        ]
        command += ["--enable=warning,style,portability,performance", "-U__GNUC__", *files]
        findings |= set(
            subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
        )
    page = (ROOT / "docs" / "misra.md").read_text()
    documented = re.findall(r"^\| ([0-9]+\.[0-9]+) ", page, re.MULTILINE)
    assert {each.removeprefix("misra-c2012-") for each in findings} == set(documented)


@pytest.mark.parametrize(("core", "file"), [("rv32imc", "prepare"), ("atmega328p", "stream")])
def test_gcc_has_no_false_warning_at_o3(digits8, core, file):
    compiler = toolchain(core).compiler
    fixedbp.emit_c(digits8 if file == "prepare" else case("short spectrum"), ".")
    flags = [*compiler.flags, "-std=c99", "-ffreestanding", "-O3", *STRICT]
    run(*compiler.command, *flags, "-c", f"model_{file}.c")
