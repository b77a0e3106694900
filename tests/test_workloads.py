"""Instruction counts repeat exactly, so the benchmark's figures can be held."""

import pytest
from support import toolchain

import fixedbp
from fixedbp.models.comparison import Comparison

CORES = ["cortex-m0plus", "cortex-m4", "rv32imc"]
AT_8_BITS = {
    "binary": [9269, 4534, 6606, 32_060],
    "grey": [27_479, 11_484, 22_843, 81_454],
    "dense": [60_622, 19_469, 47_245, 192_143],
}
CMSIS_Q15 = [117_017, 27_820, 64_557]


def costs(model, targets, **options):
    for target in targets:
        toolchain(target)
    results = fixedbp.bench(model, targets, **options).targets
    assert [cost.mismatches for cost in results] == [0] * len(targets)
    return results


@pytest.mark.slow
@pytest.mark.parametrize("name", AT_8_BITS)
def test_8_and_4_bit_weights(workload, name):
    model = workload(name, bits=8)
    assert Comparison.on_model_data(model).figures()["agreement"] >= 0.995
    *cores, avr = costs(model, [*CORES, "atmega328p"])
    for cost, most in zip(
        [*(core.instructions for core in cores), avr.cycles], AT_8_BITS[name], strict=True
    ):
        assert round(cost) <= most
    assert cores[1].flash_bytes <= 21_000
    assert cores[1].ram_bytes <= 768
    for narrow, wide in zip(costs(workload(name, bits=4), CORES), cores, strict=True):
        assert narrow.instructions <= 1.25 * wide.instructions


@pytest.mark.parametrize("name", AT_8_BITS)
def test_q8_8(workload, name):
    for cost, peer in zip(costs(workload(name, q="8.8"), CORES), CMSIS_Q15, strict=True):
        assert cost.instructions < peer


@pytest.mark.parametrize("name", AT_8_BITS)
def test_optimized_for_size(workload, name):
    (cost,) = costs(workload(name, bits=8), ["cortex-m4"], optimize="size")
    assert cost.flash_bytes <= 18_180
    assert cost.ram_bytes <= 200


def test_5600_bytes_of_constants_fit_8000_of_flash(workload):
    assert costs(workload("grey", max_bytes=5600), ["cortex-m0plus"])[0].flash_bytes <= 8000
