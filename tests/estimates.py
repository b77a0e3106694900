"""The kernels whose steps are priced, measured on seeded layers of many shapes.

python tests/estimates.py [CORE...] [--only PATTERN]     fits shared/prices.csv to them again

That takes a few minutes. With a regular expression, it fits only those steps, to the short layers.
"""

import argparse
import csv
import re
from dataclasses import replace
from itertools import chain

import numpy as np
from kernel_harness import Run, measure, programs
from scipy.optimize import nnls
from single_layers import Case, trial

from fixedbp.codegen.kernels import candidates
from fixedbp.codegen.shared.cost import TABLE, Work
from fixedbp.codegen.targets import EMULATED, TARGETS

CORES = list(dict.fromkeys(TARGETS[name].prices for name in EMULATED))
FITTED_CASES, SHORT_CASES, _KERNELS_A_PROGRAM = 300, 150, 60


def random_case(seed):
    """Of ten seeds in a row, five are dense layers."""
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    case = Case(
        ["dense"] * 5 + ["convolution", "convolution", "depthwise", "add", one_of("max", "mean")],
        (one_of(1, 4, 6), one_of(5, 8), one_of(1, 3, 8, 13)),
        bits=one_of(8, 8, 8, 4, 4, 2, 12),
        activation=one_of("relu", "relu", "none", "sigmoid", "leaky_relu"),
        given=one_of("relu", "relu", "none", "input"),
        density=one_of(0.15, 0.3, 0.5, 0.8, 1.0),
        seed=seed,
    )
    case = replace(case, kind=case.kind[seed % 10])
    if case.bits == 8 and rng.random() < 0.3:
        case = replace(
            case, rounding="twice", activation="relu", simplifies_add=one_of(True, False)
        )
    if seed % 30 in (0, 5, 7, 8, 9):  # which tells requantization's cost from the loops'
        case = replace(case, gives="accumulators")
    if case.kind == "dense":
        is_bits = case.rounding == "once" and rng.random() < 0.25
        return replace(
            case,
            shape=(1, 1, int(np.exp(rng.uniform(2.5, 5.8)))),
            channels=int(np.exp(rng.uniform(1, 4))),
            given="bits" if is_bits else case.given,
            density=case.density / (1 + is_bits),
            gives="output" if is_bits and case.gives == "hidden" else case.gives,
        )
    size = (min(case.shape[0], one_of(2, 3, 3)), one_of(2, 3, 3, 5))
    case = replace(case, size=size, stride=one_of(1, 1, 2), padding=one_of("same", "valid"))
    if case.kind == "convolution":
        case = replace(case, channels=one_of(3, 8, 12, 16), size=one_of(size, size, 1))
    return case


def short_case(seed):
    """A layer with few terms to an output, whose loops and requantization therefore tell."""
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    kinds = "max", "mean", "add", "mul", "concat", "transpose", "activation", "max", "mean", "dense"
    formats = {}, {}, {"rounding": "twice"}, {"bits": 12}, {"rounding": "16x8"}
    case = Case(
        kinds[seed % 10],
        (one_of(3, 6, 7), one_of(6, 9), one_of(3, 8, 13, 16)),
        size=one_of(2, 2, 2, 3, (1, 2), (2, 6)),
        stride=one_of(1, 2, 2),
        padding=one_of("same", "valid"),
        simplifies_add=one_of(True, False),
        activation=one_of("none", "none", "relu"),
        given=one_of("relu", "none"),
        seed=seed,
        **formats[seed // 10 % 5],
    )
    return (
        replace(case, shape=(1, 1, 12), channels=40, bits=16, rounding="once")
        if case.kind == "dense"
        else case
    )


def measured(core, seeds, most=None, case=random_case):
    """For each seed, a Result for each priced kernel that takes it, or for the `most` best."""
    results, runs = {trial(case(seed)): [] for seed in seeds}, []
    for index, each in enumerate(results):
        every = candidates(each.spec(1 + index % _KERNELS_A_PROGRAM, core))
        runs += [Run(each, kernel) for kernel in filter(work_of, every)][:most]
    flags = ["-fno-ipa-icf"] * (core != "hexagon")  # gcc would make equal layers one function
    for result in chain(
        *(measure(core, program, hard=False, flags=flags) for program in programs(runs))
    ):
        results[result.trial].append(result)
    return list(results.values())


def work_of(kernel):
    """All its steps, or None if its instructions are counted."""
    work = kernel.estimate(kernel.spec.statistics)
    if not isinstance(work, Work):
        return None
    return work + Work(layer=1) + kernel.spec.requantize_work * (not kernel.fuses)


def fitted(results, kept):
    """Prices, none negative. Reweighting keeps layers that gcc unrolls whole from setting them."""
    works = [work_of(result.kernel) for result in results]
    steps = sorted({step for work in works for step in work})
    counts = np.array([[work.get(step, 0) for step in steps] for work in works])
    shares = counts / np.array([[result.instructions] for result in results])
    is_kept, prices = np.isin(steps, list(kept)), np.array([kept.get(step, 0) for step in steps])
    known, weights = shares @ prices, np.ones(len(shares))
    for _ in range(12):
        free = shares * ~is_kept * weights[:, None]
        solution = nnls(free, (1 - known) * weights, maxiter=10_000)[0] + prices
        ratios = np.maximum(shares @ solution, 0.1)
        weights = (ratios * np.maximum(np.abs(np.log(ratios)), 0.05)) ** -0.5
    return kept | dict(zip(steps, solution, strict=True))


def write_table(columns):
    with TABLE.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["step", *columns])
        for step in sorted({step for column in columns.values() for step in column}):
            writer.writerow([step, *(f"{each.get(step, 0):.3g}" for each in columns.values())])


if __name__ == "__main__":
    with TABLE.open() as old:
        rows = list(csv.DictReader(old))
    table = {core: {row["step"]: float(row[core]) for row in rows} for core in CORES}
    parser = argparse.ArgumentParser()
    parser.add_argument("cores", nargs="*", default=CORES)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    for core in options.cores:
        results = measured(core, range(SHORT_CASES), case=short_case)
        results += [] if options.only else measured(core, range(FITTED_CASES))
        kept = {
            step: price
            for step, price in table[core].items()
            if step.endswith("_instruction") or not re.match(options.only, step)
        }
        table[core] = fitted(list(chain(*results)), kept)
    write_table(table)
