"""The families of kernels. Each is a folder with one function, from a layer to its kernels."""

from importlib import import_module

from fixedbp.codegen.kernels.reference.moves import view
from fixedbp.codegen.kernels.reference.unweighted import running_pool as running_pool
from fixedbp.codegen.shared.kernel import Family, Kernel
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Layer


def family(name: str) -> Family:
    kernels: Family = import_module(f"{__name__}.{name}").kernels
    return kernels


def candidates(spec: LayerSpec[Layer]) -> list[Kernel]:
    """The best kernel for a layer; then the others from the fastest, for when that does not fit."""
    if not spec.has_code:
        return [view(spec)]
    names = "reference", *spec.core.families, "compact"
    every = [kernel for name in names for kernel in family(name)(spec)]
    best = min(every, key=lambda kernel: kernel.price)
    return [best, *sorted((each for each in every if each is not best), key=lambda k: k.time)]
