"""Single layers of the kinds and formats that are easiest to leave slow, and `model_encode`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from kernel_cases import convolution, dense, depthwise
from kernel_harness import best_runs
from kernel_harness import measure as measure_layers
from single_layers import Case
from support import quantize, random_model
from tables import WORK, Table, measure

CORES = ["cortex-m0plus", "cortex-m4", "rv32imc", "cortex-m55"]
PICTURE = (12, 12, 16)
PLAIN = convolution(PICTURE, 16, size=3)
FOR_SIZE = "3x3, `--optimize size`"
BY_MULTIPLY = {
    "Depthwise 3x3, `--bits 12`": depthwise(PICTURE, size=3, bits=12),
    "Depthwise 3x3, 16x8 file": depthwise(PICTURE, size=3, rounding="16x8"),
    "Depthwise 7x7": depthwise(PICTURE, size=7),
    "3x3, `--bits 16`": replace(PLAIN, bits=16),
    "Dense 256 to 64, `--bits 16`": dense(256, 64, bits=16),
    "3x3 in 2 groups": replace(PLAIN, groups=2),
    "3x3 in 8 groups": replace(PLAIN, groups=8),
    "3x3 on full-range values": replace(PLAIN, given="tanh", density=1),
    FOR_SIZE: PLAIN,
}
BY_OUTPUT = {
    "2x2 max pool, `--bits 12`": Case("max", PICTURE, size=2, stride=2, bits=12, activation="none"),
    "Add, 16x8 file": Case("add", PICTURE, rounding="16x8"),
    "Multiply": Case("mul", PICTURE),
    "Concatenation of two branches": Case("branches", PICTURE),
    "Concatenation that changes formats": Case("concat", PICTURE, activation="none"),
    "Transpose": Case("transpose", PICTURE, activation="none"),
}
# For 256 values: the end of each one's range, and the decimals of their data.
READINGS = {
    "`model_encode`, 10-bit readings": (np.full(256, 1023.0), 0),
    "`model_encode`, millionths": (np.ones(256), 6),
    "`model_encode`, a scale for each value": (np.linspace(300, 1023, 256), 0),
}


def _layer(title: str, case: Case) -> Iterator[float]:
    for core in CORES:
        runs = best_runs(core, [case], optimize="size" if title == FOR_SIZE else "speed")
        (result,) = measure_layers(core, runs, hard=False)
        each_output = result.instructions / result.kernel.spec.shape.size
        yield result.instructions_a_term if title in BY_MULTIPLY else each_output


def _encoding(ends: np.ndarray, decimals: int) -> Iterator[float]:
    rng, count = np.random.default_rng(0), len(ends)
    own = {"task": "regression", "input_offset": 0 * ends, "input_gain": 2 / ends, "input_ymin": -1}
    source = random_model(rng, [count, 2], ["none"], path=WORK / "readings.npz", **own)
    model = quantize(source, bits=8, data=rng.uniform(0, ends, (64, count)).round(decimals))
    return (cost.extras["encode"].instructions / count for cost in measure(model, CORES).values())


def tables() -> Iterator[Table]:
    def table(name: str, heading: str, rates: dict[str, Iterator[float]]) -> Table:
        rows = [[title, *(f"{rate:.2f}" for rate in own)] for title, own in rates.items()]
        return Table(name, [heading, *CORES], rows)

    rates = {title: _layer(title, case) for title, case in BY_MULTIPLY.items()}
    yield table("corners-multiplies", "For each multiply", rates)
    rates = {title: _layer(title, case) for title, case in BY_OUTPUT.items()}
    rates |= {title: _encoding(*each) for title, each in READINGS.items()}
    yield table("corners-outputs", "For each output", rates)
