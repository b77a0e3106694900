"""--max-ram: layers run in row tiles and over their inputs, exactly and within the limit."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from graphs import ACTIVATIONS, KINDS, Graph
from int8_graphs import int8_model
from support import SANITIZED, STRICT, emulated, needs, network_calls, run, toolchain

import fixedbp
from fixedbp.checking import cases
from fixedbp.checking.calls import differences
from fixedbp.checking.compilers import Compiler
from fixedbp.checking.host import Host
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.targets import EMULATED, TARGETS
from fixedbp.graph import Add, Pool, Window

SEEDS = [0, 1, 2, 6, 35]


@cache
def long_model(seed):
    """A tall picture or a long sequence, through five layers of any kind but a transpose."""
    graph = Graph([(41, 4, 2), (1, 150, 3), (37, 8, 1)][seed % 3], seed)
    graph.weighted(8, "relu", Window.same(graph.shape, (1 + 2 * (graph.shape.height > 1), 3)))
    kinds = [kind for kind in KINDS if kind != "transpose"]
    for index in range(4):
        kind = kinds[(3 * seed + 7 * index) % len(kinds)]
        graph.random_layer(kind, ACTIVATIONS[(4 * seed + index) % 7] if seed % 4 != 1 else "relu")
    if seed % 4 < 3:
        pool = Pool.largest if seed % 4 == 2 else Pool.mean
        graph.then(pool(graph.shape, Window(graph.shape[:2])))
    if seed % 8 < 2:
        graph.dense(3)
    task = "regression" if seed % 8 in (3, 4) else "classification"
    if seed % 4 == 1:
        return int8_model(graph, task)
    return graph.quantized(task, bits=[8, 4, 12][seed // 3 % 3])


@cache
def residual_model():
    graph = Graph((30, 4, 2))
    graph.weighted(8, "relu", Window.same(graph.shape, (3, 3)))
    graph.weighted(8, "relu", Window.same(graph.shape, (3, 3)), groups=8).weighted(8)
    graph.then(Add(graph.shape, factors=(1.0, 1.0)), "relu", 1)
    graph.weighted(12, "relu", Window.same(graph.shape, (3, 3), (2, 1)))
    return graph.then(Pool.mean(graph.shape, Window(graph.shape[:2]))).dense(3).quantized()


@cache
def least_ram(model, target):
    with pytest.raises(fixedbp.CheckError, match="does not fit 1 bytes") as refusal:
        fixedbp.emit_c(model, "refused", target=target, max_ram=1)
    assert not Path("refused").exists()
    return int(re.search(r"--max-ram (\d+)", str(refusal.value))[1])


def test_the_models_reach_every_kind_of_row_tile():
    models = map(long_model, SEEDS)
    plans = [make_plan(m, TARGETS["portable"], max_ram=least_ram(m, "portable")) for m in models]
    tiles = [each for plan in plans for stage in plan.stages for each in stage.functions]
    assert {each.spec.layer.kind for each in tiles} == {"weighted", "pool", "add", "concat"}
    assert {each.spec.layer.method for each in tiles if each.name == "running_pool"} == {
        "max",
        "sum",
    }
    assert any(each.spec.gives_accumulators for each in tiles)
    assert all(plan.stages for plan in plans)


@pytest.mark.parametrize("seed", SEEDS)
def test_at_the_least_limit_under_sanitizers(seed):
    needs("clang++")
    model = long_model(seed)
    fixedbp.emit_c(model, "out", max_ram=least_ram(model, "portable"))
    run("clang++", "-x", "c++", "-std=c++11", *STRICT, "-fsyntax-only", "out/model.c")
    compiler = Compiler((*SANITIZED.split(), *STRICT))
    files, calls = [Path("out/model.c"), Path("out/model.h")], network_calls(model, 2)
    host = Host(compiler, files, "model", Path(), model.network.work)
    assert differences(calls, host.run(calls), "model") == {}


@pytest.mark.slow
@pytest.mark.parametrize("target", EMULATED)
def test_each_core_keeps_the_limit_that_is_named(target):
    model, tools = residual_model(), toolchain(target)
    limit = least_ram(model, target)
    assert limit < 0.75 * make_plan(model, TARGETS["portable"]).ram_bytes
    fixedbp.emit_c(model, "out", target=target, max_ram=limit)
    calls = cases.network_calls(model, cases.sample_inputs(model, 1), [cases.SUMS, cases.FEATURES])
    machine = emulated(model, tools, [Path("out/model.c")], calls)
    assert machine.image.static_ram_bytes + machine.paint(calls[0])[1] <= limit


def test_any_limit_from_the_least_up_is_met():
    model, target = residual_model(), TARGETS["cortex-m4"]
    whole = make_plan(model, target)
    for limit in np.linspace(least_ram(model, target.name), whole.ram_bytes, 5, dtype=int):
        plan = make_plan(model, target, max_ram=limit)
        assert plan.ram_bytes <= limit
    assert not plan.stages


def test_a_deep_network_stays_in_place():
    graph = Graph((20, 64, 8))
    for _ in range(14):
        graph.weighted(8, "relu", Window.same(graph.shape, (3, 3)), groups=8)
    model = int8_model(graph, "regression")
    assert least_ram(model, "portable") < 1.4 * graph.shape.size


def test_with_no_limit_a_large_workspace_is_halved_where_that_is_cheap():
    graph = Graph((64, 32, 3))
    graph.weighted(24, "relu", Window.same(graph.shape, (5, 5)))
    model = int8_model(graph.then(Pool.largest(graph.shape, Window((2, 2), (2, 2)))).dense(2))
    usual, fastest = (make_plan(model, TARGETS["cortex-m4"], max_ram=n) for n in (None, 10**6))
    assert (usual.max_ram, fastest.stages) == (None, [])
    assert 2 * usual.ram_bytes <= fastest.ram_bytes


def test_the_commands(cli):
    toolchain("cortex-m4")
    fixedbp.save(model := residual_model(), "quantized.npz")
    limit = least_ram(model, "cortex-m4")
    options = "--target", "cortex-m4", "--max-ram"
    assert f"--max-ram {limit}." in cli.fails("emit-c", *options, 99)
    cli.refuses("emit-c", *options, 0)
    assert max(layer["bands"] for layer in cli.json("inspect", *options, limit)["layers"]) > 1
    (cost,) = cli.json("bench", *options, limit)["targets"]
    assert cost["ram_bytes"] <= limit
    assert cost["instructions"] <= cost["worst_instructions"] < 2 * cost["instructions"]
    assert sum(cost["layer_shares"]) > 0.85
    cli("emit-c", *options, limit)
    header = Path("firmware_out/model.h")
    header.write_text(header.read_text().replace(f'"max_ram": {limit}', '"max_ram": 99'))
    refusal = " ".join(cli.fails("verify").split())
    assert f"takes {cost['ram_bytes']:,} bytes of RAM, which is past --max-ram 99" in refusal


def test_a_real_keyword_spotter_in_half_of_cmsis_nns_ram(real_data):
    toolchain("cortex-m4")
    model = fixedbp.quantize(real_data / "cnn" / "kws" / "model_int8.tflite")
    whole, cut = (fixedbp.bench(model, ["cortex-m4"], max_ram=n).targets[0] for n in (None, 8318))
    assert (cut.mismatches, cut.ram_bytes <= 8318 < whole.ram_bytes <= 16_636) == (0, True)
    assert cut.instructions <= 1.2 * whole.instructions
    assert cut.constant_bytes <= 1.02 * whole.constant_bytes
