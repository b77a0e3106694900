"""Where the emitted C puts its arrays, what its layers share, and what its header states."""

import re
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from graphs import Graph, gestures
from int8_graphs import int8_model
from replay import MODELS, model_named
from support import STRICT, assert_c_is_exact, emulated, network_calls, run, toolchain, with_flags

import fixedbp
from fixedbp.checking import cases
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.targets import TUNED
from fixedbp.graph import Window


def built(model, target, *flags, calls=None, level="-O2", **options):
    """The machine that has given the simulator's bits."""
    fixedbp.emit_c(model, "out", target=target, force=True, **options)
    tools = with_flags(
        toolchain(target if TUNED[target].architecture else "rv32imc"), *STRICT, *flags
    )
    return emulated(model, tools, [Path("out/model.c")], calls or network_calls(model, 2), level)


def header():
    return " ".join(Path("out/model.h").read_text().replace(" * ", " ").split())


def objects_by_section():
    """Their names and sizes, in the firmware that was linked last."""
    with Path("firmware.elf").open("rb") as file:
        elf, found = ELFFile(file), {}
        for each in elf.get_section_by_name(".symtab").iter_symbols():
            if each["st_info"]["type"] == "STT_OBJECT":
                found.setdefault(elf.get_section(each["st_shndx"]).name, {})[each.name] = each[
                    "st_size"
                ]
    return found


@pytest.mark.parametrize("target", ["portable", "cortex-m0plus", "cortex-m4", "rv32ec"])
def test_macros_put_the_constants_and_the_workspace_in_sections(target):
    model = model_named("picture, 4 bits")  # it has a lookup table too
    built(model, target, '-DMODEL_WEIGHTS_SECTION=".weights"', '-DMODEL_WORKSPACE_SECTION=".arena"')
    sections, plan = objects_by_section(), make_plan(model, TUNED[target])
    assert sections.pop(".arena") == {"workspace": plan.workspace.bytes}
    assert (
        0.9 * plan.constant_bytes <= sum(sections.pop(".weights").values()) <= plan.constant_bytes
    )
    assert not [name for own in sections.values() for name in own if name.startswith("layer")]


@pytest.mark.parametrize("macro", ["MODEL_WEIGHTS_SECTION", "MODEL_WORKSPACE_SECTION"])
def test_an_avr_refuses_sections(macro):
    with pytest.raises(fixedbp.CheckError, match="#error"):
        built(gestures().quantized(), "atmega328p", f'-D{macro}=".mine"')


def equal_layers(kind):
    """Four, between a first and a last layer. Each has numbers of its own for every channel."""
    graph = Graph((1, 1, 24) if kind == "dense" else (5, 6, 8))
    channels, window = graph.shape.channels, Window.same(graph.shape, (3, 3))
    graph.weighted(channels, "relu")
    for _ in range(4):
        graph.weighted(channels, "relu", *[window, channels] * (kind == "depthwise"))
        node = graph.nodes[-1]  # layers share no function if their biases' types differ
        graph.nodes[-1] = replace(node, layer=replace(node.layer, bias=node.layer.bias / 8))
    return int8_model(graph.weighted(3), "regression")


@pytest.mark.parametrize("target", ["portable", "cortex-m4"])
@pytest.mark.parametrize("kind", ["dense", "pointwise", "depthwise"])
def test_equal_layers_share_one_function_and_keep_their_own_constants(kind, target):
    model = equal_layers(kind)
    nodes = model.network.nodes[1:-1]
    for numbers in zip(
        *((n.layer.bias, n.requant.multipliers, n.requant.shifts) for n in nodes), strict=True
    ):
        assert len({each.tobytes() for each in numbers}) > 1
    built(model, target)
    # With no optimising, each function of the source is one of the firmware.
    functions = built(model, target, level="-O0").image.functions
    assert [name for name in functions if re.match(r"layer[345]_(?!requantize$)", name)] == []
    if kind == "dense":  # a matrix that only one layer has would stand in that layer's function
        assert all(functions[f"layer{number}"].size < 100 for number in range(2, 6))


def test_the_header_names_the_source_file_its_hash_and_the_version():
    fixedbp.save(gestures().model(), "net.npz")
    fixedbp.emit_c(fixedbp.quantize("net.npz", q="8.8"), "out")
    assert f"Made by fixedbp {fixedbp.__version__} fixedbp quantize net.npz --q 8.8" in header()
    assert f"SHA-256 {sha256(Path('net.npz').read_bytes()).hexdigest()}" in header()


def test_a_hostile_file_name_stays_text():
    """No file system allows all of this, but a model file can state it."""
    fixedbp.save(gestures().model(), "net.npz")
    model = fixedbp.quantize("net.npz", q="8.8")
    text = "a*/\n#error injected\n/* é ??/\\"
    source = replace(model.source, source_file=replace(model.source_file, name=text, sha256=text))
    fixedbp.emit_c(model := replace(model, source=source), "out")
    assert header().count("#error injected") == 2
    run("gcc", "-std=c99", *STRICT, "-c", "out/model.c")
    assert_c_is_exact(model)


def two_layers(density):
    graph = Graph((1, 1, 200)).dense(16, "tanh").dense(3)
    x = graph.rng.uniform(0.2, 1, (24, 200)) * (graph.rng.random((24, 200)) < density)
    return fixedbp.quantize(graph.model("regression"), data=x, bits=8)


@pytest.mark.parametrize("optimize", ["speed", "size"])
@pytest.mark.parametrize("target", ["portable", "cortex-m4", "rv32ec", "atmega2560"])
def test_the_header_says_truly_whether_time_depends_on_the_input(target, optimize):
    varied = []
    for model in (two_layers(0.1), two_layers(1), wide_inputs()):
        inputs, (low, high) = cases.sample_inputs(model, 2), model.network.tensors[0].range
        ends = np.outer([max(low, 0), high], np.ones(model.source.inputs, int))
        calls = cases.network_calls(model, replace(inputs, codes=ends), [cases.RUN])
        machine = built(model, target, calls=calls, optimize=optimize)
        zeros, full = (sum(machine.measure(call)[1].instructions) for call in calls)
        varies = abs(full / zeros - 1) > 0.15
        (claim,) = re.findall("Time depends|Time can depend|No layer skips work", header())
        if TUNED[target].multiplies:
            assert claim == ("Time depends" if varies else "No layer skips work"), (zeros, full)
        else:
            assert claim == "Time can depend"
        varied.append(varies)
    assert any(varied)


def wide_inputs():
    return Graph((1, 1, 200)).dense(4).quantized("regression", q="16.16")


@pytest.mark.slow
@pytest.mark.parametrize("target", TUNED)
def test_optimizing_for_size_takes_no_more_workspace(target):
    core, graph = replace(TUNED[target], flash=None, ram=None), Graph((64, 64, 3))
    graph.weighted(8, "relu", Window.same(graph.shape, (3, 3), (2, 2)))
    graph.weighted(8, "relu", Window.same(graph.shape, (3, 3)), groups=8).weighted(32, "relu")
    graph.weighted(32, "relu", Window.same(graph.shape, (3, 3), (2, 2)), groups=32).weighted(4)
    tiled = [graph.dense(2).quantized()] if target in ("cortex-m4", "cortex-m0plus") else []
    for model in [*map(model_named, MODELS), *tiled]:
        size, speed = (make_plan(model, core, goal).workspace.bytes for goal in ("size", "speed"))
        assert size <= speed
