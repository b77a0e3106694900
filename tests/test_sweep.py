"""Odd networks, by target, format, level, compiler and -flto."""

from pathlib import Path

import pytest
from sweep import FIRST_WIRED, Build, odd_model, sweep

DEEP_FRAMES = 1022, 1282, 1092, 1094, 1603, 1697, 2157  # wide windows, and loops that clang unrolls
UNUSED_HELPER = 1135  # a pool of one tap
WIRED = range(FIRST_WIRED, FIRST_WIRED + 12)
SHORT, LONG = range(6), [*range(6, 36), *DEEP_FRAMES, UNUSED_HELPER, *WIRED]


@pytest.mark.parametrize("seed", [*SHORT, *(pytest.param(n, marks=pytest.mark.slow) for n in LONG)])
def test_every_build_is_exact_and_within_its_stack(seed):
    faults = list(sweep(seed))
    assert faults and not any(faults), "".join(faults)


@pytest.mark.parametrize(
    ("seed", "build"),
    [
        (3121, Build("cortex-m55", "cortex-m55", "speed", False, "clang", "-Os", "-flto")),
        (3220, Build("atmega2560", "atmega2560", "size", False, "gcc", "-O3", "-g -fhosted")),
    ],
    ids=["clang vectorizes a requantization wrongly", "gcc 5 turns a loop into memset"],
)
def test_a_build_that_a_compiler_would_break(seed, build):
    assert build.check(odd_model(seed)[0], Path())


def test_a_scans_sequence_lives_for_as_long_as_the_next_scan_reads_it():
    build = Build("portable", "rv32imc", "speed", False, "gcc", "-Og", "")
    assert build.check(odd_model(FIRST_WIRED + 139)[0], Path())


def test_a_classifiers_last_layer_in_row_tiles_gives_all_its_outputs():
    build = Build("portable", "rv32imc", "speed", True, "gcc", "-O2", "")
    assert build.check(odd_model(FIRST_WIRED + 1020)[0], Path())
