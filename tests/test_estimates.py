"""The priced estimates hold on the emulators, on layers that they were not fitted to.

A tiny layer, which gcc unrolls whole, can take far less than its estimate. So can a sum whose
factors gcc multiplies by, where it usually shifts and adds.
"""

import numpy as np
import pytest
from estimates import CORES, FITTED_CASES, measured

pytestmark = pytest.mark.slow

SEEDS = range(FITTED_CASES, FITTED_CASES + 12)


@pytest.mark.parametrize("core", CORES)
def test_estimates_are_near_and_choose_well(core):
    # A packet has up to four instructions, and how well clang fills it is harder to foresee.
    least, worst = (250, 2.5) if core == "hexagon" else (1000, 2)
    layers = [each for each in measured(core, SEEDS, 3) if each[0].instructions > least]
    assert len(layers) >= 7
    ratios = [result.ratio for results in layers for result in results]
    errors = np.abs(np.log(ratios))
    assert np.median(errors) < np.log(1.08)
    assert np.quantile(errors, 0.8) < np.log(1.25)
    assert 1 / worst < min(ratios) and max(ratios) < 2.5
    for results in layers:
        chosen = min(results, key=lambda result: result.kernel.cost.mean)
        assert chosen.instructions <= 1.15 * min(result.instructions for result in results)
