"""Every kernel gives the simulator's bits on every case that it accepts, at the cost it states.

A kernel that its family yields is tested here with no more ado.
"""

import ast
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import pytest
from estimates import work_of
from kernel_cases import convolution, depthwise, trials_for
from kernel_harness import Run, best_runs, measure, programs

from fixedbp.codegen import kernels
from fixedbp.codegen.targets import TUNED
from fixedbp.graph import Layer

SERVED = [
    (name, target) for target in TUNED for name in ("reference", "compact", *TUNED[target].families)
]
QUICK = ("cortex-m0plus", "cortex-m4", "rv32imc", "atmega328p")
FAMILIES = list(dict.fromkeys(family for family, _ in SERVED))
FOLDER, KERNELS_A_PROGRAM = Path(kernels.__file__).parent, 30
# The reference's are tested in whole models. The others are parts of kernels.
NOT_CANDIDATES = {
    "reference": {"running_pool", "view", "fill"},
    "no_multiplier": {"add_rows"},
    "avr": {"pool"},
}
WIRING = {"input", "state", "step", "stack", "last"}
GUARDED, LINKED_LATE = (
    "-fstack-protector-all -finstrument-functions",
    "-flto -fno-omit-frame-pointer",
)
BUILDS = {
    "arm": [
        f"gcc -O0 {GUARDED}",
        f"gcc -O3 {LINKED_LATE} -mno-unaligned-access",
        "clang -Os -fstack-protector-all",
    ],
    "riscv": [f"gcc -O0 {GUARDED}", f"gcc -O3 {LINKED_LATE}", "clang -Os -fstack-protector-all"],
    "avr": ["gcc -O0", "gcc -O3 -flto -mrelax -mcall-prologues"],
    "hexagon": ["clang -O0"],
}
OTHER_BUILDS = [
    *((name, build) for name, core in TUNED.items() for build in BUILDS.get(core.architecture, ())),
    ("cortex-m55", "gcc -Os -mfloat-abi=softfp -mpure-code"),
]


@cache
def runs_of(family):
    """By target: each case on each kernel that accepts it, once for each instruction set.

    Targets that get the same code take turns, and so do a kernel's variants.
    """
    targets = [target for each, target in SERVED if each == family]
    runs, turns, last = {target: [] for target in targets}, Counter(), {}
    for index, trial in enumerate(trials_for(family)):
        alike, is_dense = defaultdict(dict), getattr(trial.node.layer, "is_dense", False)
        for target in targets:
            own = variants(family, trial, index, target)
            if index >= len(trials_for("reference")) and not is_dense:
                own = fastest_counted(own)
            for variant, kernel in own.items():
                core = kernel.spec.core
                code = core.instruction_set if kernel.uses_assembly else core.is_avr
                alike[kernel.name, code, is_dense and kernel.traversal][target, variant] = kernel
                last[target, kernel.name] = Run(trial, kernel)
        for own in alike.values():
            turns[turn := min(own, key=turns.__getitem__)] += 1
            runs[turn[0]].append(Run(trial, own[turn]))
    for (target, name), run in last.items():  # for a target that got no turn
        if all(each.kernel.name != name for each in runs[target]):
            runs[target].append(run)
    return runs


def variants(family, trial, index, target):
    """The distinct kernels for both goals, each under a key that is the same from case to case."""
    specs = (trial.spec(1 + index % KERNELS_A_PROGRAM, target, goal) for goal in ("size", "speed"))
    every = [kernel for spec in specs for kernel in kernels.family(family)(spec)]
    made, count = {}, Counter()
    for each in {(k.name, k.code_bytes, *k.definitions): k for k in every}.values():
        count[kind := (each.name, each.traversal, each.spec.for_speed)] += 1
        made[*kind, count[kind]] = each
    return made


def fastest_counted(variants):
    """A family's own windows are sized for the usual variant of each, and not for its matrices."""
    ordered = sorted(variants.items(), key=lambda each: -each[1].cost.mean)
    return dict({own.name: (key, own) for key, own in ordered if not work_of(own)}.values())


def sample(target, wanted=lambda kernel: True, each=1):
    """So many runs of each kernel for speed, from all over its cases."""
    by_name = defaultdict(list)
    for run in (run for family, own in SERVED if own == target for run in runs_of(family)[target]):
        if run.kernel.spec.for_speed and wanted(run.kernel):
            by_name[run.kernel.name].append(run)
    return [
        own[len(own) * (2 * n + 1) // (2 * each)] for own in by_name.values() for n in range(each)
    ]


def measured(target, runs, count=False, **options):
    core = target if TUNED[target].architecture else "rv32imc"
    return [
        result for each in programs(runs) for result in measure(core, each, count=count, **options)
    ]


def names_in(family):
    """Read from its source, as the first text given to a kernel, or beside a class's `method`."""
    names = set()
    for file in (FOLDER / family).glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            match node:
                case ast.Call(ast.Name(called), arguments) if called.lower().endswith("kernel"):
                    names.update([a.value for a in arguments if isinstance(a, ast.Constant)][:1])
                case ast.keyword("name", ast.Constant(name)):
                    names.add(name)
                case ast.Assign(
                    [ast.Tuple([_, ast.Name("method"), *_])], ast.Tuple([ast.Constant(name), *_])
                ):
                    names.add(name)
    return names - NOT_CANDIDATES.get(family, set())


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cases_reach_every_kernel(family):
    reached = {run.kernel.name for runs in runs_of(family).values() for run in runs}
    assert {name.removeprefix(f"{family}_") for name in reached} == names_in(family)


def test_the_reference_takes_every_case_and_they_have_every_kind_of_layer():
    trials = trials_for("reference")
    assert {each.node.layer.kind for each in trials} == set(Layer.KINDS) - WIRING
    for target in TUNED:
        assert all(variants("reference", each, 0, target) for each in trials)


@pytest.mark.parametrize(
    ("family", "target"),
    [pytest.param(*each, marks=[pytest.mark.slow] * (each[1] not in QUICK)) for each in SERVED],
)
def test_exact_and_within_its_arrays_and_stack(family, target):
    runs, is_counted = runs_of(family)[target], family == "helium"
    for each in measured(target, runs, watch=True, count=is_counted):
        assert each.stack <= each.kernel.cost.stack_bytes, str(each)
        if is_counted and each.kernel.fuses:
            assert each.kernel.cost.mean == pytest.approx(each.instructions, rel=0.15, abs=50), str(
                each
            )


@pytest.mark.slow
@pytest.mark.parametrize("target", [name for name in TUNED if TUNED[name].instruction_set])
def test_the_c_fallbacks(target):
    runs = sample(target, lambda kernel: kernel.uses_assembly, 4)
    measured(target, runs, flags=["-DMODEL_PLAIN_C"], level="-O1")


@pytest.mark.parametrize(
    "flags", ["-DMODEL_PLAIN_C", "-fsanitize=alignment -fsanitize-trap=alignment"]
)
def test_hexagons_c_fallbacks_and_alignment(flags):
    """QEMU lets a misaligned access pass, which the real core traps."""
    runs = sample("hexagon", lambda kernel: kernel.name in names_in("hexagon"), 8)
    measured("hexagon", runs, flags=flags.split(), level="-O1")


@pytest.mark.slow
@pytest.mark.parametrize(("target", "build"), OTHER_BUILDS)
def test_other_compilers_and_flags(target, build):
    compiler, level, *flags = build.split()
    measured(target, sample(target), compiler=compiler, level=level, flags=flags)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_dsp_kernels_keep_to_their_stack_even_at_o3(compiler):
    runs = sample("cortex-m4", lambda kernel: kernel.name in names_in("arm_dsp"), 2)
    tempting = [depthwise((2, 6, 57), size=3), convolution((2, 4, 32), 2, size=3)]
    runs += best_runs("cortex-m4", tempting)
    for each in measured("cortex-m4", runs, watch=True, compiler=compiler, level="-O3"):
        assert each.stack <= each.kernel.cost.stack_bytes, str(each)


def test_portable_where_int_has_16_bits():
    """An AVR keeps portable constants in its RAM."""
    for each in programs(sample("portable", lambda kernel: kernel.constant_bytes < 200, 3)):
        measure("atmega2560", each)
