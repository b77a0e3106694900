"""Figures that `make bench` does not measure. docs/benchmarks.md says where each is from."""

from collections.abc import Sequence
from typing import NamedTuple

from fixedbp.checking.bench import TargetCost

CORES = {
    "cortex-m0plus": "Cortex-M0+",
    "cortex-m4": "Cortex-M4",
    "rv32imc": "RV32IMC",
    "cortex-m55": "Cortex-M55",
}

DENSE_HEADINGS = ["", *CORES, "atmega328p", "Flash, M4", "RAM, M4"]
DENSE = [
    ["CMSIS-NN s8", 110_959, 36_123, 94_853, 9_629, None, 22_708, 364],
    ["CMSIS-NN s4", 138_448, 87_335, 110_260, None, None, 12_112, 376],
    ["CMSIS-NN s16", 929_413, 46_404, 209_509, None, None, 19_748, 392],
    ["CMSIS 5.9 `q7_opt`", 94_316, 34_295, 60_817, None, None, 18_536, 748],
    ["CMSIS 5.9 `q15_opt`", 117_017, 27_820, 64_557, None, None, 36_120, 272],
    ["NNoM's kernels (patched for AVR)", 94_346, 53_346, 60_851, None, 334_041, 18_464, 232],
    ["TinyMaix's kernel", 168_947, 77_356, 109_728, None, None, 20_152, 240],
    ["BitNetMCU's 4-bit kernel", 140_993, 63_627, 95_744, None, None, 11_060, 408],
]


class Network(NamedTuple):
    instructions: tuple[int, ...]
    """CMSIS-NN's, on each of CORES; and then its bytes on the Cortex-M4."""
    flash_bytes: int
    ram_bytes: int
    st_cycles: str


MLPERF = {
    "kws": Network((29_006_034, 7_106_554, 16_241_562, 1_784_046), 52_228, 16_636, "5.2"),
    "resnet8": Network((97_557_517, 28_487_746, 65_285_403, 4_808_027), 101_032, 50_364, "19.9"),
    "vww": Network((86_850_316, 22_289_748, 48_586_430, 6_423_315), 268_020, 55_932, "10.7"),
}

RECURRENT = {
    "mnist_lstm/trained_lstm_int8": (1_483_842, 516_441, 921_148),
    "dtln/dtln_noise_suppression": (2_430_393, 801_227, 1_967_216),
    "okay_nabu/okay_nabu": (494_340, 143_724, 289_543),
}
"""CMSIS-NN's instructions for one call, on the first of CORES."""
MICROFRONTEND = (180_793, 82_910, 102_964)
"""TFLite Micro's instructions for one frame, likewise."""


def times_fewer(
    costs: dict[str, TargetCost], theirs: Sequence[float], key: str = "instructions"
) -> list[str]:
    """Rounded down."""
    ratios = (peer / getattr(costs[core], key) for core, peer in zip(CORES, theirs, strict=False))
    return [f"{int(100 * ratio) / 100:.2f}" for ratio in ratios]


def mean_and_worst(costs: dict[str, TargetCost], theirs: Sequence[float]) -> list[str]:
    both = (times_fewer(costs, theirs, key) for key in ("instructions", "worst_instructions"))
    return [f"{mean} ({worst})" for mean, worst in zip(*both, strict=True)]
