"""Spending memory on speed: the kernels that gain most for each byte first, while there is room."""

import math
from typing import NamedTuple

from fixedbp.codegen.plan.network import Plan
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.targets import Target

LARGE_RAM = 32 * 1024
"""All that many chips have."""

_LEAST_GAIN = 0.03  # of a layer's time: estimates are no better
_SAME_FLASH = 1.125  # a last group of channels or inputs may be filled up
_MORE_RAM, _MORE_FLASH = 0.25, 0.2


class _Option(NamedTuple):
    kernel: Kernel
    time: float
    constant_bytes: int
    bytes: int


def faster_within_limits(plan: Plan) -> Plan:
    """With no limit on flash none is spent, and with no limit at all only a little RAM."""
    start, options, taken = plan, list[_Option](), dict[int, _Option]()
    for own in plan.kernels:
        if others := allowed(plan, own):
            taken[own.number] = _option(plan, own)
            options += (_option(plan, each) for each in others)

    def gain(option: _Option) -> float:
        old = taken[option.kernel.number]
        is_faster = option.time < (1 - _LEAST_GAIN) * old.time
        return is_faster * (old.time - option.time) / max(option.bytes - old.bytes, 1)

    while options and gain(best := max(options, key=gain)):
        options.remove(best)
        if _has_room(faster := plan.with_kernel(best.kernel), start):
            plan, taken[best.kernel.number] = faster, best
    return plan


def allowed(plan: Plan, own: Kernel) -> list[Kernel]:
    """What may take a kernel's place."""
    upgrades = plan.upgrades(own.number)
    if plan.max_flash:
        return upgrades + plan.candidates(own.number) * own.spec.has_code
    most = _SAME_FLASH * _option(plan, own).constant_bytes if upgrades else 0
    free = [each for each in upgrades if each.constant_bytes <= most]
    if free and plan.max_ram and plan.tilings:  # there is no RAM for what they would transform
        return upgrades
    return [each for each in free if _option(plan, each).constant_bytes <= most]


def _option(plan: Plan, kernel: Kernel) -> _Option:
    calls = plan.with_kernel(kernel).calls_of(kernel.number)
    time = sum(times * _time(each, plan.target) for each, times in calls.items())
    constants = sum({a.contents: a.bytes for each in calls for a in each.arrays}.values())
    shared = {microkernel for each in calls for microkernel in each.microkernels}
    code = sum(each.code_bytes for each in calls) + sum(each.code_bytes for each in shared)
    return _Option(kernel, time, constants, constants + code)


def _time(kernel: Kernel, target: Target) -> float:
    """Instructions; or on a chip, cycles, with those that its flash adds."""
    if not (chip := target.chip):
        return kernel.time
    lines, line_bytes = chip.cache or (0, 4)
    passes = kernel.driver.passes(kernel.spec) * (kernel.constant_bytes > lines * line_bytes)
    waits = chip.wait_states(target.clock_mhz) * math.ceil(kernel.constant_bytes / line_bytes)
    return kernel.time * kernel.cycles_each + passes * waits


def _has_room(plan: Plan, start: Plan) -> bool:
    if plan.excess_flash > start.excess_flash or not plan.fits_ram_as_well_as(start):
        return False
    if plan.max_flash:
        return True
    if plan.max_ram:
        return plan.constant_bytes <= (1 + _MORE_FLASH) * start.constant_bytes
    ram = start.network_ram_bytes
    stays_reentrant = plan.stack.has_static_workspace == start.stack.has_static_workspace
    most = max((1 + _MORE_RAM) * ram, min(2 * ram, LARGE_RAM))
    return stays_reentrant and plan.network_ram_bytes <= most
