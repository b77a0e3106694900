"""Choosing a kernel for each layer: the best, unless memory has no room for it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from fixedbp.codegen.kernels import candidates
from fixedbp.codegen.plan.network import Optimize, Plan, Room, check_fit
from fixedbp.codegen.plan.ram_limit import WORTH_HALF_THE_RAM, halved_if_cheap, within_ram
from fixedbp.codegen.plan.spending import allowed, faster_within_limits
from fixedbp.codegen.plan.stack import Callers
from fixedbp.codegen.plan.tiling.candidates import WORD_BYTES
from fixedbp.codegen.plan.views import Address, Views
from fixedbp.codegen.shared.cost import Statistics
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.targets import Target
from fixedbp.errors import DoesNotFitError, InputError
from fixedbp.graph import Concat, FixedNetwork, Layer, Step
from fixedbp.learning.options import Learning
from fixedbp.models.model import QuantizedModel

_DENSITY_SAMPLES, _DENSITY_VALUES = 256, 2_000_000
_SPARE_RAM = 1 / 8


def make_plan(
    model: QuantizedModel,
    target: Target,
    optimize: Optimize = "speed",
    max_ram: int | None = None,
    room: Room | None = None,
    *,
    max_flash: int | None = None,
    prepare: bool = True,
    learn: Learning | None = None,
) -> Plan:
    """The fastest plan that keeps within the chip, the two limits, and the model's own.

    `model_prepare` is left out if `max_ram` has no room for it. The plan is one for size if
    that is the fastest within `max_flash`.
    """
    if optimize not in get_args(Optimize):
        raise InputError(f"--optimize is speed, size or worst-case, not {optimize!r}")
    for option, limit in {"--max-ram": max_ram, "--max-flash": max_flash}.items():
        if limit is not None and limit < 1:
            raise InputError(f"{option} is a number of bytes above zero, not {limit}")
    callers = Callers.of(model, target, prepare, learn)

    def unlimited(goal: Optimize) -> Plan:
        every = tuple(map(candidates, layer_specs(model, target.tuning, goal)))
        best = tuple(each[0] for each in every)
        plan = Plan(model, target, callers, goal, best, goal != "size", every)
        return replace(plan, max_ram=max_ram, max_flash=max_flash, room=room)

    plan = _within_limits(best := unlimited(optimize))
    if (best.past_max_flash or plan.past_max_flash) and optimize != "size":
        # Kernels for size share code, which no exchange of a single kernel would find.
        smallest = replace(
            _within_limits(unlimited("size")), whole_candidates=best.whole_candidates
        )
        plan = min(plan, faster_within_limits(smallest), key=_rank)
    check_fit(target.name, "flash", plan.constant_bytes, target.flash, "for its constants alone")
    check_fit(target.name, "RAM", plan.buffer_bytes, target.ram, "for its buffers alone")
    if plan.past_max_ram and callers.prepare:
        asked = model, target, optimize, max_ram, room
        return make_plan(*asked, max_flash=max_flash, prepare=False, learn=learn)
    if plan.past_max_ram:
        raise DoesNotFitError(
            f"The model does not fit {max_ram:,} bytes of RAM. The least that was found for its "
            f"{'state, ' * bool(callers.state_bytes)}workspace and stack on {target.name} is "
            f"--max-ram {plan.ram_bytes}."
        )
    if plan.past_max_flash:
        raise DoesNotFitError(
            f"The model does not fit {max_flash:,} bytes of flash. Its constants take "
            f"{plan.constant_bytes:,}, and the least that was found with a bound on its code for "
            f"{target.name} is --max-flash {plan.flash_bytes}."
        )
    return plan


def _within_limits(best: Plan) -> Plan:
    """As far as they can be kept."""
    if best.optimize == "size":
        if best.excess_ram:
            return _within_flash(within_ram(best))
        return _within_flash(best if best.max_ram else _no_more_ram_than_for_speed(best))
    if best.excess_ram:
        return min(map(_spent, _starts_within_ram(best)), key=_rank)
    start = best if best.max_ram else halved_if_cheap(best)
    plan = _spent(start)
    if start is best or not best.max_flash:
        return plan
    # Whole layers may gain more from the flash than their row tiles.
    whole = _spent(best)
    is_faster = (1 + WORTH_HALF_THE_RAM) * whole.cost < plan.cost
    return whole if is_faster and whole.excess_flash <= plan.excess_flash else plan


def _starts_within_ram(best: Plan) -> Iterator[Plan]:
    """The search knows no upgrades, so it is also asked to leave room for their scratch space."""
    yield (plan := within_ram(best))
    others = (each for own in best.kernels for each in allowed(best, own))
    if best.max_ram and not plan.excess_ram and any(each.spends_memory for each in others):
        lower = replace(best, max_ram=int(plan.ram_bytes * (1 - _SPARE_RAM)))
        yield replace(within_ram(lower), max_ram=best.max_ram)


def _spent(plan: Plan) -> Plan:
    return faster_within_limits(_within_flash(plan))


def _rank(plan: Plan) -> tuple[int, int, int, float]:
    return plan.past_max_ram, plan.excess_ram, plan.excess_flash, plan.cost


def layer_specs(
    model: QuantizedModel, target: Target, optimize: Optimize
) -> list[LayerSpec[Layer]]:
    network, specs = model.network, []
    # On the slowest inputs, the kernel with the best mean is that with the best worst case.
    is_worst = optimize == "worst-case"
    statistics = list(map(Statistics.worst, network.tensors)) if is_worst else _statistics(model)
    views, outside = Views(network), _callers_tensors(network)
    tied = {index for same in network.ties for index in same}

    def is_aligned(at: Address) -> bool:
        width = views.type_of(at.tensor).bytes
        return at.tensor not in outside and not (at.offset | at.stride) * width % WORD_BYTES

    for number in range(1, len(network.nodes) + 1):
        node, type = views.kernel_node(number), views.type_of(number)
        gives_accumulators = number in network.outputs and model.source.classes is not None
        aligned = tuple(map(is_aligned, views.reads(number))), is_aligned(views.writes(number))
        given = statistics[node.inputs[0]] if node.inputs else Statistics()
        asked = type, gives_accumulators, optimize != "size", given, *aligned
        spec = LayerSpec(number, node, target, *asked, has_code=views.has_code(number))
        summary, repeats = network.nodes[number - 1].layer.summary, network.repeats[number]
        spec = replace(spec, summary=summary, repeats=repeats, is_streamed=bool(network.states))
        specs.append(replace(spec, shares_weights=number - 1 in tied))
    return specs


def _callers_tensors(network: FixedNetwork) -> set[int]:
    """Those that some function of the interface takes from its caller or gives to it."""
    count = len(network.nodes)
    features = count - 1 if network.has_features else 0
    return {*network.inputs, *network.outputs, features, count - network.dense_tail}


def _statistics(model: QuantizedModel) -> list[Statistics]:
    """For each tensor."""
    network = model.network
    if not model.source.calibration:
        return _guessed_statistics(network)
    count = min(_DENSITY_SAMPLES, max(2, _DENSITY_VALUES // network.values))
    x = model.encode(model.source.calibration.at_most(count).x)
    return list(map(Statistics.of, network.trace_of(x), network.tensors))


def _guessed_statistics(network: FixedNetwork) -> list[Statistics]:
    guesses = [Statistics()]
    for node in network.nodes:
        # The input stays what it is when it is joined to earlier frames, or cut into steps.
        if isinstance(node.layer, Concat | Step) and 0 in node.inputs:
            guesses.append(guesses[0])
        else:
            is_rectified = node.requant.activation.name in ("relu", "relu6")
            guesses.append(Statistics.at_random(0.5 if is_rectified else 1.0))
    return guesses


def _no_more_ram_than_for_speed(smallest: Plan) -> Plan:
    """A plan for speed may have fewer bytes in its arena, by row tiling or by working in place."""
    every = tuple(map(candidates, layer_specs(smallest.model, smallest.target.tuning, "speed")))
    fastest = replace(smallest, kernels=tuple(each[0] for each in every), whole_candidates=every)
    more = smallest.workspace.bytes - halved_if_cheap(fastest).workspace.bytes
    if more <= 0:
        return smallest
    lean = within_ram(replace(smallest, max_ram=smallest.ram_bytes - more))
    return replace(lean, max_ram=None) if lean.excess_flash <= smallest.excess_flash else smallest


def _within_flash(plan: Plan) -> Plan:
    """Give up speed, first where that costs least, until the plan fits."""
    if not plan.excess_flash:
        return plan
    plan, fastest = replace(plan, direct_tables=False), plan
    coded = [own for own in plan.kernels if own.spec.has_code]
    others = [each for own in coded for each in plan.candidates(own.number)]

    def loss(kernel: Kernel) -> float:
        slowing = kernel.time / fastest.kernels[kernel.number - 1].time - 1
        return slowing * fastest.cost_of(kernel.number)

    for kernel in sorted(others, key=loss):
        if not plan.excess_flash:
            break
        smaller = plan.with_kernel(kernel)
        if smaller.excess_flash < plan.excess_flash and smaller.fits_ram_as_well_as(plan):
            plan = smaller
    return plan
