"""No input takes longer than the worst case that `bench` or the header states."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from graphs import Graph, gestures
from kernel_cases import convolution, trials_for
from kernel_harness import best_runs, measure, programs
from support import toolchain
from test_emulators import CALL, machine_for
from test_kernels import SERVED, runs_of
from wired_graphs import quantized, recurrent_model

import fixedbp
from fixedbp.checking.worst_case import ControlFlow, LongestPath, UnknownPathError
from fixedbp.codegen.plan.deadline import kernel_bound
from fixedbp.codegen.targets import EMULATED
from fixedbp.graph import Window

# Each has ten turns, and in each a branch that skips three instructions on an input of zero.
THUMB = "movs r2, #10; 1: ldrb r3, [r0]; cmp r3, #0; beq 2f; {} 2: subs r2, #1; bne 1b; bx lr"
THUMB_2 = "movs r2, #10; 1: ldrb r3, [r0]; cbz r3, 2f; {} 2: subs r2, #1; it eq; bxeq lr; b.w 1b"
RISCV = "li a2, 10; 1: lbu a3, 0(a0); beqz a3, 2f; {} 2: addi a2, a2, -1; bnez a2, 1b; ret"
AVR = "movw r30, r24; ldi r18, 10; 1: ld r0, Z; sbrs r0, 0; rjmp 2f; {} 2: dec r18; brne 1b; ret"
HEXAGON = (
    "loop0(1f, #10); 1: r2 = memub(r0 + #0); p0 = cmp.eq(r2, #0); if (p0) jump 2f; {} "
    "2: {{ nop; nop }}:endloop0; jumpr r31"
)


def longest_path(machine):
    code = ControlFlow(machine, machine.image.functions["model_run"])
    return LongestPath(code).bound([machine.measure(CALL)[1]])


@pytest.mark.parametrize(
    ("target", "code", "skipped"),
    [
        ("cortex-m0plus", THUMB, "ldr r3, [r1];"),
        ("cortex-m4", THUMB_2, "mul r3, r3, r3;"),
        ("cortex-m55", THUMB_2, "mul r3, r3, r3;"),
        ("rv32imc", RISCV, "mul a3, a3, a3;"),
        ("atmega328p", AVR, "lpm r0, Z;"),
        ("hexagon", HEXAGON, "r3 = mpyi(r3, r3);"),
    ],
    ids=lambda each: each[:13],
)
def test_a_branch_that_no_trial_took_is_counted(target, code, skipped):
    machine = machine_for(target, code.format(3 * skipped))
    slow = machine.measure(replace(CALL, input=CALL.input + 1))[1]
    assert sum(machine.measure(CALL)[1].instructions) < sum(slow.instructions)
    assert longest_path(machine) == (sum(slow.instructions), sum(slow.cycles))


def test_a_jump_that_cannot_be_followed_gives_no_bound():
    with pytest.raises(UnknownPathError):
        longest_path(machine_for("rv32imc", "la a2, 1f; jr a2; 1: nop; ret"))


def assert_bounded(results):
    for each in results:
        assert all(np.less_equal(each.slowest, each.bound)), str(each)
        assert each.bound.instructions <= kernel_bound(each.kernel), str(each)


@pytest.mark.slow
@pytest.mark.parametrize("target", [*EMULATED, "xtensa"])
def test_no_searched_input_passes_a_kernels_worst_case(target):
    """The cheapest case of each kernel that is not tiny."""
    tuned, chosen = "portable" if target == "xtensa" else target, {}
    runs = [run for family, own in SERVED if own == tuned for run in runs_of(family)[tuned]]
    for run in sorted(runs, key=lambda run: -abs(np.log(run.kernel.cost.worst / 3000))):
        chosen[run.kernel.name, run.kernel.traversal] = run
    every = programs(chosen.values())
    results = [each for own in every for each in measure(target, own, hard=False, search=4)]
    assert_bounded(results)
    assert np.median([e.bound.instructions / e.slowest.instructions for e in results]) < 1.3


@pytest.mark.slow
def test_products_in_software_keep_to_their_worst_case():
    """Their time depends on values that the layer itself computes, or on 64-bit sums."""
    wanted = "softmax, 4x5x5", "matrix product, 3x4x3"
    cases = [each for each in trials_for("reference") if any(w in each.name for w in wanted)]
    assert len(cases) >= len(wanted)
    assert_bounded(measure("rv32ec", best_runs("rv32ec", cases), hard=False, search=1))


@pytest.mark.parametrize("target", ["cortex-m0plus", "rv32imc"])
def test_a_guard_halves_the_worst_case_and_adds_little_to_the_mean(target):
    case = convolution((9, 9, 16), 32, size=2, reach=40)
    runs = [best_runs(target, [case], [name])[0] for name in ("runs", "guarded_runs")]
    (plain,), (guarded,) = (measure(target, [run], search=3) for run in runs)
    assert_bounded([plain, guarded])
    assert guarded.instructions < 1.03 * plain.instructions
    assert guarded.bound.instructions < 0.55 * plain.bound.instructions
    assert best_runs(target, [case])[0].kernel.name == "guarded_runs"


def test_planning_for_the_worst_case_gives_up_some_of_the_mean():
    toolchain("cortex-m0plus")
    graph = Graph((7, 7, 3)).weighted(48, "relu", Window((1, 1)))
    model = graph.weighted(32, "relu", Window((3, 3))).dense(3).quantized()
    usual, steady = (
        fixedbp.bench(model, ["cortex-m0plus"], optimize=goal).targets[0]
        for goal in ("speed", "worst-case")
    )
    assert usual.instructions < steady.instructions < steady.worst_instructions
    assert steady.worst_instructions < min(1.05 * steady.instructions, usual.worst_instructions)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: gestures().quantized(), {"target": "cortex-m4", "optimize": "size"}),
        (lambda: quantized(recurrent_model, 1), {"target": "rv32imc"}),
    ],
)
def test_the_header_states_a_worst_case_above_that_of_bench(make, options):
    model = make()
    fixedbp.emit_c(model, "out", **options)
    stated = int(re.search(r"WORST_INSTRUCTIONS (\d+)", Path("out/model.h").read_text())[1])
    toolchain(target := options["target"])
    (cost,) = fixedbp.bench(model, [target], optimize=options.get("optimize", "speed")).targets
    assert cost.instructions <= cost.worst_instructions <= stated < 8 * cost.worst_instructions
