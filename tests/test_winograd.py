"""Kernels that spend memory: Winograd on each core, and SMLAL on the Cortex-M4."""

from dataclasses import replace

import numpy as np
import pytest
from kernel_cases import ACCUMULATORS, EXTREME, LINEAR, OUTSIDE, TWICE, convolution, narrowed
from kernel_harness import Run, measure, programs
from single_layers import trial
from test_worst_case import assert_bounded

from fixedbp.codegen.kernels import upgrades
from fixedbp.codegen.shared.winograd import numbers

CORES = ("cortex-m4", "cortex-m0plus", "cortex-m3", "rv32imc")
WINOGRAD = [
    convolution((9, 10, 8), 5, size=3),  # no tile divides it, and one is clear of the padding
    convolution((4, 4, 3), 4, size=3, **LINEAR, **TWICE, **EXTREME),
    convolution((7, 11, 5), 6, size=3, padding="valid", activation="none", **OUTSIDE, **TWICE),
    convolution((1, 23, 36), 4, size=(1, 3), **TWICE),
    convolution((18, 1, 6), 7, size=(7, 1), activation="tanh", given="none"),
    convolution((5, 14, 2), 4, size=(5, 4), padding=((0, 4), (3, 1)), **ACCUMULATORS),
    convolution((8, 5, 67), 4, size=(2, 3), activation="leaky_relu", bits=4),
    convolution((4, 5, 2), 300, size=3, activation="prelu", given="input"),
]
SMLAL = [
    convolution((2, 4, 24), 4, **EXTREME),
    convolution((1, 7, 67), 7, **LINEAR, **TWICE),
    convolution((4, 5, 9), 6, size=3, stride=2, activation="none", **OUTSIDE, **EXTREME),
    convolution((1, 5, 96), 5, activation="tanh", **TWICE, **EXTREME),
    convolution((3, 3, 8), 8, size=3, groups=2, activation="prelu"),
    convolution((1, 3, 130), 9, **ACCUMULATORS),
    narrowed(convolution((1, 4, 30), 4, activation="none"), -20, 30),
]


def named(name, case, target, number=1):
    return [each for each in upgrades(trial(case).spec(number, target)) if each.name == name]


def runs_of(name, cases, target, most=None, first=1):
    """Every variant of each case, or so many that take turns."""
    runs = []
    for turn, case in enumerate(cases, CORES.index(target)):
        count = len(named(name, case, target))
        assert count, case
        for index in range(most or count):
            every = named(name, case, target, first + len(runs))
            runs.append(Run(trial(case), every[(turn * (most or 0) + index) % count]))
    return runs


def check(target, runs):
    for program in programs(runs):
        for each in measure(target, program, watch=True):
            assert each.stack <= each.kernel.cost.stack_bytes, str(each)
            if each.kernel.fuses:
                assert each.ratio == pytest.approx(1, abs=0.1), str(each)


@pytest.mark.parametrize("target", CORES)
def test_winograd_is_exact_at_the_cost_that_it_states(target):
    first = CORES.index(target) % 2
    check(target, runs_of("winograd", WINOGRAD[first:-1:2], target, 1))


def test_smlal_is_exact_at_the_cost_that_it_states():
    check("cortex-m4", runs_of("smlal_tiles", SMLAL, "cortex-m4"))


@pytest.mark.slow
@pytest.mark.parametrize("target", CORES)
def test_more_variants_of_winograd(target):
    check(target, runs_of("winograd", WINOGRAD, target, 2))


def few_runs(target):
    """One kernel of each sort, for the smallest cases."""
    runs = runs_of("winograd", WINOGRAD[1:5], target, 1)
    if target == "cortex-m4":
        runs += runs_of("smlal_tiles", SMLAL[1:4], target, first=len(runs) + 1)
    return runs


@pytest.mark.slow
@pytest.mark.parametrize("target", CORES)
def test_no_searched_input_passes_the_worst_case(target):
    assert_bounded(measure(target, few_runs(target), hard=False, search=3))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m0plus"])
@pytest.mark.parametrize("options", [{"compiler": "clang"}, {"flags": ["-DMODEL_PLAIN_C"]}])
def test_with_clang_and_in_c(target, options):
    measure(target, few_runs(target), count=False, **options)


def test_the_transforms_give_a_convolution():
    rng = np.random.default_rng(0)
    inputs, taps = rng.integers(-128, 256, (6, 50)), rng.integers(-128, 128, (3, 50))
    products = np.array(numbers.INPUT(inputs)) * numbers.WEIGHTS(taps)
    expected = [24 * (inputs[first : first + 3] * taps).sum(axis=0) for first in range(4)]
    assert np.array_equal(numbers.OUTPUT(products * numbers.FACTORS[:, None]), expected)
    assert np.array_equal(numbers.OUTPUT_WITH_FACTORS(products), expected)


def with_weights_of(case, total):
    """Each channel's add up to this, and all are positive."""
    layer = trial(case).node.layer
    column = np.diff(np.linspace(0, total, layer.terms + 1).astype(np.int64))
    weights = np.repeat(column[:, None], len(layer.bias), axis=1)
    return trial(case).changed(f"total {total}", {"weights": weights, "bias": 0 * layer.bias})


@pytest.mark.parametrize("target", ["cortex-m4", "rv32imc"])
def test_both_axes_are_transformed_up_to_the_last_sum_that_fits(target):
    case, most = convolution((4, 4, 120), 4, size=3, **ACCUMULATORS), (2**25 - 1) // 255
    fitting, past = with_weights_of(case, most), with_weights_of(case, most + 1)
    assert not any("4x4" in each.method for each in named("winograd", past, target))
    stored = "F(4x4, 3x3), 4 tiles at a time, with weights transformed beforehand"
    (kernel,) = (each for each in named("winograd", fitting, target) if each.method == stored)
    measure(target, [Run(fitting, kernel)], count=False)


def test_a_lane_is_used_up_to_the_last_sum_that_fits():
    case, most = convolution((1, 3, 67), 4, **ACCUMULATORS), (2**21 - 1) // 255
    assert not named("smlal_tiles", with_weights_of(case, most + 1), "cortex-m4")
    check("cortex-m4", runs_of("smlal_tiles", [with_weights_of(case, most)], "cortex-m4"))


@pytest.mark.parametrize(
    "change", [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"bits": 12}, {"shape": (8, 3, 8)}]
)
def test_what_winograd_does_not_take(change):
    assert not named("winograd", replace(WINOGRAD[0], channels=8, **change), "cortex-m4")
