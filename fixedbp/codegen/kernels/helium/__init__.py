"""Helium, the vector instructions of the Cortex-M55."""

from collections.abc import Iterator

from fixedbp.codegen.kernels.helium.add import add, mul
from fixedbp.codegen.kernels.helium.pool import pool
from fixedbp.codegen.kernels.helium.weighted import weighted
from fixedbp.codegen.shared.c_types import INT32
from fixedbp.codegen.shared.kernel import Kernel, by_kind
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Layer

_NEGLIGIBLE = 0.02
"""No RAM is spent on so small a share of a layer's time."""

_every = by_kind(weighted=[weighted], pool=[pool], add=[add], mul=[mul])


def kernels(spec: LayerSpec[Layer]) -> Iterator[Kernel]:
    """Each takes less RAM than the one before, or saves the flash of a lookup table."""
    is_narrow = all(each.type.bits <= 16 for each in spec.operands)
    fits = spec.accumulator_type == INT32 or spec.layer.kind == "weighted"
    left = list(_every(spec)) if is_narrow and fits else []
    while left:
        enough = min(each.cost.mean for each in left) * (1 + _NEGLIGIBLE)
        quick = (each for each in left if each.cost.mean <= enough)
        yield (best := min(quick, key=lambda each: (each.scratch_bytes, each.cost.mean)))
        left = [k for k in left if k.scratch_bytes < best.scratch_bytes or k.fuses < best.fuses]
