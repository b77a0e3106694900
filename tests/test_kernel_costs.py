"""On usual layers of sizes that nobody tuned for, kernels are fast and cost what they state."""

from dataclasses import replace

import numpy as np
import pytest
from estimates import work_of
from kernel_cases import TWICE, convolution, dense, depthwise
from kernel_harness import Run, best_runs, measure
from single_layers import Case, trial

from fixedbp.codegen.kernels import family

WEIGHTED = [
    convolution((3, 5, 20), 28, reach=100),
    convolution((3, 3, 28), 36, density=1),
    convolution((5, 3, 36), 20, size=3, padding="valid", reach=100),
    convolution((3, 5, 12), 20, size=3, bits=4, reach=100, **TWICE),
    depthwise((7, 9, 20), size=5),
    depthwise((9, 7, 7), size=5, stride=2, given="none", density=1),
]
LARGE = [
    convolution((7, 9, 20), 28, size=3),
    convolution((7, 9, 28), 36),
    convolution((7, 9, 36), 20, bits=4),
    convolution((13, 11, 3), 20, size=3, stride=2),
    depthwise((9, 11, 20), size=5),
    depthwise((17, 23, 7), size=5),
    depthwise((13, 11, 7), size=5, stride=2),
    Case("mean", (8, 8, 20), size=2, stride=2),
]
OTHERS = [
    convolution((7, 9, 3), 8, size=3, stride=2, given="input", density=1),
    convolution((4, 5, 8), 12, size=3, padding="valid", bits=4),
    depthwise((7, 9, 6), size=3, **TWICE),
    dense(43, 9, given="bits", gives="output"),
    Case("add", (5, 7, 9)),
    Case("max", (6, 6, 12), size=2, stride=2, activation="none"),
    Case("mean", (5, 7, 16), size=(5, 7), padding="valid"),
]


def best_counted(name, target, cases):
    """The family's best kernel for each case that it takes. test_estimates.py has priced ones."""
    runs, goal = [], "size" if name == "compact" else "speed"
    for number, each in enumerate(map(trial, cases), 1):
        counted = [k for k in family(name)(each.spec(number, target, goal)) if not work_of(k)]
        runs += [Run(each, kernel) for kernel in sorted(counted, key=lambda k: k.price)[:1]]
    return runs


@pytest.mark.parametrize(
    ("name", "target", "weighted", "error", "most_a_multiply"),
    [
        ("arm_dsp", "cortex-m4", LARGE, 1.25, 1.4),
        ("helium", "cortex-m55", LARGE, 1.15, 0.6),
        ("scalar", "cortex-m0plus", WEIGHTED, 1.25, 3.8),
        ("scalar", "cortex-m3", WEIGHTED, 1.25, 3.2),
        ("scalar", "rv32imc", WEIGHTED, 1.25, 3.2),
        ("avr", "atmega2560", WEIGHTED, 1.4, None),
        ("no_multiplier", "rv32ec", WEIGHTED, 1.45, None),
        *(
            ("compact", core, WEIGHTED, 1.8, None)
            for core in ("cortex-m0plus", "cortex-m4", "rv32ec", "atmega2560")
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_estimates_hold_and_kernels_are_fast(name, target, weighted, error, most_a_multiply):
    results = measure(target, best_counted(name, target, weighted + OTHERS), hard=False)
    for each in results:
        assert 1 / error < each.ratio < error, str(each)
    if most_a_multiply:
        for each, case in zip(results, weighted, strict=False):
            assert each.trial is trial(case)
            assert case.kind == "mean" or each.instructions_a_term <= most_a_multiply, str(each)


def test_narrow_weights_take_an_avr_few_cycles():
    (each,) = measure("atmega328p", best_counted("avr", "atmega328p", OTHERS[1:2]), hard=False)
    assert each.cycles < 7 * each.kernel.spec.layer.multiplies


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_heliums_estimates_of_time_and_code_hold_with_either_compiler(compiler):
    runs = best_counted("helium", "cortex-m55", WEIGHTED + OTHERS)
    results = measure("cortex-m55", runs, hard=False, compiler=compiler)
    counted = sum(each.instructions for each in results)
    assert counted == pytest.approx(sum(run.kernel.cost.mean for run in runs), rel=0.1)
    microkernels = {each for run in runs for each in run.kernel.microkernels}
    code = sum(each.code_bytes for each in (*microkernels, *(run.kernel for run in runs)))
    assert code == pytest.approx(results[0].program_code_bytes, rel=0.3)


def without_zeros(case):
    """The calibration has zeros, and what is counted has only the largest value."""
    made = trial(case)
    return made, replace(made, counted=[np.full_like(made.counted[0], made.inputs[0].max())])


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("reference", "rv32imc"),
        ("scalar", "cortex-m0plus"),
        ("arm_dsp", "cortex-m4"),
        ("no_multiplier", "rv32ec"),
        ("avr", "atmega2560"),
    ],
)
def test_the_worst_case_is_near_the_count_on_an_input_with_no_zeros(name, target):
    sparse = [dense(100, 24), dense(100, 24, given="bits"), *WEIGHTED[:2], WEIGHTED[4]]
    runs = []
    for number, case in enumerate(sparse, 1):
        usual, full = without_zeros(replace(case, density=0.15))
        kernels = sorted(family(name)(usual.spec(number, target)), key=lambda k: k.price)
        runs += [Run(full, kernel) for kernel in kernels[:1]]
    assert any(run.kernel.cost.worst > 2 * run.kernel.cost.mean for run in runs)
    for each in measure(target, runs, hard=False):
        assert each.kernel.cost.worst == pytest.approx(each.instructions, rel=0.25), str(each)


@pytest.mark.parametrize("bits", [8, 12])
def test_branches_take_their_concatenations_format_and_are_only_copied(bits):
    case = Case("branches", (6, 6, 8), 16, bits=bits)
    (result,) = measure("rv32imc", best_runs("rv32imc", [case]))
    assert result.instructions < result.kernel.spec.shape.size * -(-bits // 8)


@pytest.mark.parametrize(("target", "most"), [("cortex-m0plus", 3), ("cortex-m55", 0.2)])
def test_a_plan_for_size_does_not_take_a_far_slower_convolution(target, most):
    case = Case("convolution", (8, 8, 16), 16, size=3)
    (result,) = measure(target, best_runs(target, [case], optimize="size"))
    assert result.instructions_a_term < most
    assert result.program_code_bytes < 2000
