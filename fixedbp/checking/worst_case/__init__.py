"""A bound on the time of an inference: the longest paths through its compiled code."""

from collections.abc import Iterator, Sequence

import numpy as np

from fixedbp.checking.calls import Function, Invocation
from fixedbp.checking.emulators.machine import Machine
from fixedbp.checking.worst_case.control_flow import ControlFlow
from fixedbp.checking.worst_case.longest_path import LongestPath, Time, UnknownPathError
from fixedbp.codegen.plan.network import Plan
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.spec import Operand
from fixedbp.graph import Weighted

_MOST_POWERS = 0b10101011  # no byte is the sum and difference of more powers of two
_CYCLES_AN_INSTRUCTION = 3  # at most, on average, in a kernel that has a guard


def worst_case(plan: Plan, machine: Machine, calls: Sequence[Invocation]) -> Time | None:
    """Of the function that `calls` call. None if its code has jumps that cannot be followed.

    No input of the network may give a later layer its slowest, so each is called by itself.
    """
    function = machine.image.functions[f"{machine.name}_{calls[0].function.name}"]
    trials = [machine.measure(call)[1] for call in calls]
    try:
        total = np.array(LongestPath(ControlFlow(machine, function)).bound(trials))
        for number in range(1, len(plan.kernels) + 1):
            for kernel, times in plan.calls_of(number).items():
                if times and kernel.spec.has_code:
                    total += times * np.array(kernel_worst_case(plan, machine, kernel))
    except UnknownPathError:
        return None
    return Time(*total.tolist())


def kernel_worst_case(plan: Plan, machine: Machine, kernel: Kernel) -> Time:
    trials = [machine.measure(call_of(kernel, x), kernel.function)[1] for x in _slow_inputs(kernel)]
    assembled = {plan.symbols.name(each) for each in kernel.microkernels if each.assembly}
    code = ControlFlow(machine, machine.image.functions[kernel.function], assembled)
    found = LongestPath(code, skips=not kernel.is_constant_time).bound(trials)
    excess = round(kernel.excess)
    return Time(found.instructions + excess, found.cycles + _CYCLES_AN_INSTRUCTION * excess)


def call_of(kernel: Kernel, inputs: Sequence[np.ndarray]) -> Invocation:
    spec, function = kernel.spec, Function(kernel.function, takes_workspace=kernel.takes_workspace)
    given = tuple(x.astype(own.type.dtype) for x, own in zip(inputs, spec.operands, strict=True))
    at_words = (*(spec.aligned_inputs or [False] * len(given)), spec.aligned_output)
    output = np.zeros(spec.shape.size, spec.result_type.dtype)
    return Invocation(function, "the worst case", given, output, at_words=at_words)


def input_range(operand: Operand) -> tuple[int, int]:
    return (0, 0xFF) if operand.packed else operand.tensor.range


def _slow_inputs(kernel: Kernel) -> list[tuple[np.ndarray, ...]]:
    """Among them, each loop whose length depends on the input is at its longest."""
    return list(zip(*(_patterns(kernel, x) for x in kernel.spec.operands), strict=True)) or [()]


def _patterns(kernel: Kernel, operand: Operand) -> Iterator[np.ndarray]:
    (low, high), length = input_range(operand), operand.length
    yield np.random.default_rng(0).integers(low, high, length, endpoint=True)
    levels = [-1 if low < 0 else (1 << (high + 1).bit_length() - 1) - 1]  # every bit is set
    if not kernel.is_constant_time:
        levels += [low, high, operand.zero + (1 if operand.zero < high else -1)]
        levels += [low + _MOST_POWERS] * (not kernel.spec.core.multiplies)
    yield from (np.full(length, min(level, high)) for level in dict.fromkeys(levels))
    if not isinstance(kernel.spec.layer, Weighted):
        # A sum or a variance that is normalized by shifts is then at its least, and its greatest.
        for period in (operand.shape.channels, 2):
            yield np.where(np.arange(length) % period, low, high)
        # A softmax multiplies the most where its inputs lie close together.
        yield high - np.arange(length) * 7 % ((high - low) // 16 + 1)
