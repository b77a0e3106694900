"""The families of kernels. Each is a folder with one function, from a layer to its kernels."""

from importlib import import_module

from fixedbp.codegen.kernels.reference.moves import view
from fixedbp.codegen.kernels.reference.unweighted import running_pool as running_pool
from fixedbp.codegen.shared.kernel import Family, Kernel
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Layer

# How many times slower than the fastest a plan for size may be, beyond so many instructions.
# Only vector units make such a difference. A core that is slow anyway has less time to spare.
_MOST_SLOWING, _MOST_ON_THUMB1, _NEGLIGIBLE = 7, 1.25, 10_000


def family(name: str) -> Family:
    kernels: Family = import_module(f"{__name__}.{name}").kernels
    return kernels


def _every(spec: LayerSpec[Layer]) -> list[Kernel]:
    names = "reference", *spec.core.families, "compact"
    return [kernel for name in names for kernel in family(name)(spec)]


def upgrades(spec: LayerSpec[Layer]) -> list[Kernel]:
    """The kernels that are no candidates, as they spend memory. The fastest is first."""
    every = [kernel for kernel in _every(spec) if kernel.spends_memory] if spec.has_code else []
    return sorted(every, key=lambda kernel: kernel.cost.mean)


def candidates(spec: LayerSpec[Layer]) -> list[Kernel]:
    """The best kernel for a layer; then the others from the fastest, for when that does not fit."""
    if not spec.has_code:
        return [view(spec)]
    every = [kernel for kernel in _every(spec) if not kernel.spends_memory]
    slowing = _MOST_ON_THUMB1 if spec.is_slow_when_small else _MOST_SLOWING
    slowest = slowing * min(kernel.cost.mean for kernel in every) + _NEGLIGIBLE
    best = min(every, key=lambda k: (not spec.for_speed and k.cost.mean > slowest, k.price))
    return [best, *sorted((each for each in every if each is not best), key=lambda k: k.time)]
