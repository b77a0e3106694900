"""The worst case that the header states. With no compiler to ask, it allows for what one may do.

Each allowance is a factor on an estimate, above the most that gcc and clang were found to need.
"""

import math

from fixedbp.codegen.plan.network import Plan
from fixedbp.codegen.shared.kernel import Kernel

_ASSEMBLY, _AVR_ASSEMBLY, _C, _RARER_C = 1.5, 2.0, 3.0, 6.0
_BIT_BY_BIT = 4  # on top, where loops multiply or shift
_CALL, _CLASS = 250, 60  # instructions: for any function, and to compare a class's result


def most_instructions(plan: Plan) -> int:
    """Of one inference, with its choice of class."""
    calls = (plan.calls_of(kernel.number).items() for kernel in plan.kernels)
    layers = sum(times * kernel_bound(each) for own in calls for each, times in own)
    rest, last = float(sum(tiling.copying_cost for tiling in plan.tilings)), plan.last.spec
    if last.gives_accumulators:
        rest += plan.model.source.outputs * (_CLASS + last.requantize.work.instructions(last.core))
    return math.ceil(layers + _C * rest + _CALL)


def kernel_bound(kernel: Kernel) -> float:
    spec, worst = kernel.spec, kernel.cost.worst
    if not spec.has_code:
        return 0
    requantizing = kernel.requantize_instructions
    factor = _C if spec.layer.kind in ("weighted", "add", "pool") else _RARER_C
    if kernel.uses_assembly:
        factor = _AVR_ASSEMBLY if spec.core.is_avr else _ASSEMBLY
    bound = factor * (worst - requantizing) + _RARER_C * requantizing
    is_slow = not spec.core.multiplies and kernel.is_constant_time
    is_slow |= factor == _RARER_C and (spec.core.is_avr or not spec.core.multiplies)
    return _CALL + bound * (_BIT_BY_BIT if is_slow else 1)
