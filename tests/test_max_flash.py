"""--max-flash bounds what model.c links, and is room that is spent on speed."""

import re
from functools import cache

import pytest
import sweep
from graphs import Graph
from int8_graphs import int8_model
from support import toolchain

import fixedbp
from fixedbp.checking.emulators.image import Image, Origins
from fixedbp.chips import chip_named
from fixedbp.codegen.output.chip import plan_for_chip
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.targets import TARGETS
from fixedbp.errors import DoesNotFitError, InputError
from fixedbp.graph import Pool, Window

M4 = TARGETS["cortex-m4"]


@cache
def network(side=14, is_int8=False):
    graph = Graph((side, side, 3))
    for channels in (16, 16, 32):
        graph.weighted(channels, "relu", Window.same(graph.shape, (3, 3)))
    graph.then(Pool.largest(graph.shape, Window((2, 2), (2, 2)))).weighted(64, "relu")
    graph.then(Pool.mean(graph.shape, Window(graph.shape[:2]))).dense(4)
    return int8_model(graph) if is_int8 else graph.quantized()


def spenders(plan):
    return {kernel.number: kernel for kernel in plan.kernels if kernel.spends_memory}


def least(model, folder, **options):
    with pytest.raises(DoesNotFitError, match="The model does not fit 1 bytes of flash") as refusal:
        fixedbp.emit_c(model, folder, max_flash=1, **options)
    return int(re.search(r"--max-flash (\d+)", str(refusal.value))[1])


def linked(folder, target, compiler, level):
    """With every function of model.c."""
    source, tools = folder / "model.c", toolchain(target, compiler)
    entries = re.findall(r"^(?:void|int|int32_t) (model_\w+)\(", source.read_text(), re.MULTILINE)
    built = [source], entries, level, folder / "all.elf", Origins()
    return Image.link(tools.compiler, tools.target, *built).flash_bytes


@pytest.mark.parametrize(
    ("target", "is_int8"),
    [("cortex-m4", True), pytest.param("cortex-m0plus", False, marks=pytest.mark.slow)],
)
def test_room_buys_speed(target, is_int8):
    model = network(is_int8=is_int8)
    usual, roomy = (fixedbp.bench(model, [target], max_flash=n).targets[0] for n in (None, 90_000))
    assert roomy.mismatches == 0
    assert roomy.kernels[1:3] == ["winograd", "winograd"]
    assert usual.flash_bytes < roomy.flash_bytes <= 90_000
    assert roomy.instructions < 0.95 * usual.instructions


def test_more_room_is_faster():
    plans = [
        make_plan(network(), M4, max_flash=n) for n in (18_000, 24_000, 40_000, 60_000, 99_000)
    ]
    costs = [plan.cost for plan in plans]
    assert all(plan.flash_bytes <= plan.max_flash for plan in plans)
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < costs[0] / 2
    assert spenders(plans[-1])[5].name == "smlal_tiles"


def test_the_least_that_a_refusal_names_is_taken_and_holds(tmp_path):
    limit = least(network(), tmp_path, target="cortex-m4")
    emitted = fixedbp.emit_c(network(), tmp_path, target="cortex-m4", max_flash=limit)
    assert f"Took --optimize size, to fit --max-flash {limit}: build it with -Os." in emitted.notes
    assert f"--max-flash {limit}" in (tmp_path / "model.h").read_text()
    assert limit * 0.6 < linked(tmp_path, "cortex-m4", "gcc", "-O2") <= limit
    with pytest.raises(DoesNotFitError):
        make_plan(network(), M4, max_flash=limit - 1)
    with pytest.raises(InputError, match="--max-flash is a number of bytes above zero"):
        make_plan(network(), M4, max_flash=0)


def test_bench_refuses_a_build_that_passes_the_limit():
    limit = make_plan(network(), M4, max_flash=24_000).flash_bytes
    with pytest.raises(DoesNotFitError, match=f"past --max-flash {limit}"):
        fixedbp.bench(
            network(),
            ["cortex-m4"],
            max_flash=limit,
            level="-O0 -DMODEL_PLAIN_C -fno-inline -falign-labels=64",
        )


def test_with_no_limit_weights_are_transformed_at_run_time_if_that_takes_little_ram():
    plan = make_plan(network(32), M4)
    assert spenders(plan)
    assert all(
        each.constant_bytes < 1.2 * each.spec.layer.weights.size for each in spenders(plan).values()
    )
    assert not spenders(make_plan(network(8), M4))


def test_both_limits_hold_together():
    limit = make_plan(network(24), M4).ram_bytes * 2 // 5
    plan = make_plan(network(24), M4, max_ram=limit, max_flash=60_000)
    assert plan.ram_bytes <= limit
    assert plan.flash_bytes <= 60_000
    assert any(plan.is_tiled(number) for number in spenders(plan))


def test_slow_flash_keeps_the_weights_short():
    def kernel(chip):
        asked = "speed", None, None, False
        return plan_for_chip(network(), chip_named(chip), *asked, max_flash=99_000).kernels[4].name

    assert (kernel("nrf52840"), kernel("stm32l476rg")) == ("smlal_tiles", "smlad_tiles")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 7))
def test_the_bound_holds_on_odd_models(seed, tmp_path):
    target = ["cortex-m4", "cortex-m0plus", "rv32imc", "rv32ec", "cortex-m55"][seed % 5]
    model, _ = sweep.odd_model(seed + sweep.FIRST_WIRED * (seed % 3 == 0))
    optimize = "size" if seed % 4 == 0 else "speed"
    limit = make_plan(model, TARGETS[target], optimize, max_flash=10**7).flash_bytes
    fixedbp.emit_c(model, tmp_path, target=target, optimize=optimize, max_flash=limit)
    level = "-Os" if optimize == "size" else "-O2"
    assert linked(tmp_path, target, "gcc", "-O2") <= limit
    assert linked(tmp_path, target, "clang", level) <= limit
