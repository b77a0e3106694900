"""The fastest plan that keeps within a limit on RAM.

The network is split into steps: whole layers, and stages that run in row tiles. What a step needs
is estimated by itself, so the best split is a shortest path. The memory plan has the last word.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from fixedbp.codegen.plan.arena import Overlap
from fixedbp.codegen.plan.buffers import overlaps
from fixedbp.codegen.plan.network import Plan
from fixedbp.codegen.plan.spending import LARGE_RAM
from fixedbp.codegen.plan.tiling.candidates import TileCandidates
from fixedbp.codegen.plan.tiling.rows import LayerRows
from fixedbp.codegen.plan.tiling.schedule import Schedule
from fixedbp.codegen.plan.tiling.stage import Tiling
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.graph import Pool

WORTH_HALF_THE_RAM = 0.02  # of the instructions

# These only bound the time that the search takes.
_MOST_STAGE_LAYERS = 24
_LONGEST_RETREAT = 1 / 32  # of the budget, after a plan that did not fit


@dataclass(frozen=True, eq=False)
class _Step:
    kernels: tuple[Kernel, ...]
    tiling: Tiling | None
    bytes: int
    cost: float


@dataclass(frozen=True, eq=False)
class _Outline:
    """A stage, with the bytes that it needs whatever its kernels."""

    tiling: Tiling
    shared_bytes: int
    line_bytes: dict[int, int]
    """In use while each layer runs."""

    @cached_property
    def least_bytes(self) -> int:
        return self.shared_bytes + max(self.line_bytes.values())

    def fastest(self, budget: int) -> _Step | None:
        chosen = []
        for number, lines in self.line_bytes.items():
            room = budget - self.shared_bytes - lines
            fitting = (
                each for each in self.tiling.main_candidates(number) if _own_bytes(each) <= room
            )
            if not (kernel := next(fitting, None)):
                return None
            chosen.append(kernel)
        most = max(self.line_bytes[each.number] + _own_bytes(each) for each in chosen)
        cost = self.tiling.copying_cost + sum(each.time * self._tiles(each) for each in chosen)
        return _Step(tuple(chosen), self.tiling, self.shared_bytes + most, cost)

    def _tiles(self, main: Kernel) -> float:
        """How many like this one have as much work as all the layer's row tiles."""
        candidates = self.tiling.candidates[main.number]
        if candidates.rows.is_running:
            return candidates.whole.input.shape.size / main.spec.input.shape.size
        return candidates.whole.shape.size / main.spec.shape.size


def within_ram(fastest: Plan) -> Plan:
    """If no plan fits, the one that takes least RAM, which is the same for any limit."""
    tilings = _tilings(fastest)
    # Each output that overlaps its input starts a lead lower. That may happen once, or all the way.
    searches = [_Search(fastest, tilings, leads) for leads in (1, len(fastest.kernels))]
    found = [plan for search in searches for plan in search.fitting()]
    if not found:
        tried = [fastest, *(search.smallest() for search in searches)]
        least = min(*tried, *map(_lean, tried), key=lambda plan: plan.ram_bytes)
        if least.past_max_ram:
            return least
        found = [least]
    found += map(_evenly_faster, found[:])
    return min(map(_given_speed_back, dict.fromkeys(found)), key=lambda plan: plan.cost)


def halved_if_cheap(fastest: Plan) -> Plan:
    """With no limit: a large workspace is worth halving for a little time."""
    if fastest.network_ram_bytes <= LARGE_RAM:
        return fastest
    half = within_ram(replace(fastest, max_ram=fastest.ram_bytes // 2))
    fits = not half.excess_ram and half.excess_flash <= fastest.excess_flash
    is_cheap = half.cost <= (1 + WORTH_HALF_THE_RAM) * fastest.cost
    return replace(half, max_ram=None) if fits and is_cheap else fastest


def _tilings(plan: Plan) -> list[Tiling]:
    """Every stage that could be made."""
    candidates = {
        each.number: TileCandidates(each.spec, rows)
        for each in plan.kernels
        if (rows := LayerRows.of(each.spec.node)) and not _has_uneven_accumulators(each)
    }
    tilings = []
    for last in candidates:
        for first in range(last, max(0, last - _MOST_STAGE_LAYERS), -1):
            is_read_within = first < plan.model.network.last_readers[first] <= last
            if first not in candidates or not (first == last or is_read_within):
                break
            stage = {number: candidates[number].rows for number in range(first, last + 1)}
            schedules = (Schedule.of(stage, step) for step in _steps(stage[last].outputs))
            tilings += [Tiling(schedule, candidates) for schedule in schedules if schedule]
    return tilings


class _Search:
    def __init__(self, fastest: Plan, tilings: list[Tiling], leads: int) -> None:
        self._fastest, self._leads = fastest, leads
        self._wholes = {
            best.number: [
                _Step((each,), None, self._whole_bytes(each), each.time)
                for each in fastest.candidates(best.number)
            ]
            for best in fastest.kernels
        }
        self._outlines: dict[int, list[_Outline]] = {number: [] for number in self._wholes}
        for tiling in tilings:
            self._outlines[tiling.schedule.last].append(self._outline(tiling))

    def fitting(self) -> Iterator[Plan]:
        """As the budget falls: the first plan that fits when made lean, and the first as it is."""
        budget, has_lean = self._fastest.ram_bytes - self._fastest.excess_ram, False
        while steps := self._shortest(budget):
            plan = self._plan_of(steps)
            if not plan.excess_ram:
                yield plan
                return
            if not has_lean and (has_lean := not (lean := _lean(plan)).excess_ram):
                yield lean
            retreat = min(plan.excess_ram, int(budget * _LONGEST_RETREAT))
            budget = min(budget - retreat, max(step.bytes for step in steps) - 1)

    def smallest(self) -> Plan:
        low, high = 0, max(steps[0].bytes for steps in self._wholes.values())
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if self._shortest(middle) else (middle + 1, high)
        return self._plan_of(self._shortest(low))

    def _plan_of(self, steps: list[_Step]) -> Plan:
        chosen = tuple(kernel for step in steps for kernel in step.kernels)
        return replace(
            self._fastest, kernels=chosen, tilings=tuple(s.tiling for s in steps if s.tiling)
        )

    def _shortest(self, budget: int) -> list[_Step]:
        """The cheapest steps that each fit, from the first layer to the last; or none."""
        paths: dict[int, tuple[float, list[_Step]]] = {0: (0, [])}
        crowded = 0  # the last layer whose best kernel does not fit
        for last, wholes in self._wholes.items():
            crowded = last if wholes[0].bytes > budget else crowded
            steps = [step for step in wholes if step.bytes <= budget][:1]
            for outline in self._outlines[last]:
                first = outline.tiling.schedule.first
                if first <= crowded and first - 1 in paths and outline.least_bytes <= budget:
                    steps += filter(None, [outline.fastest(budget)])
            for step in steps:
                if (before := last - len(step.kernels)) in paths:
                    cost, path = paths[before]
                    if last not in paths or cost + step.cost < paths[last][0]:
                        paths[last] = cost + step.cost, [*path, step]
        return paths.get(len(self._wholes), (0, []))[1]

    def _outline(self, tiling: Tiling) -> _Outline:
        first, last, lines = (
            tiling.schedule.first,
            tiling.schedule.last,
            tiling.row_buffers.values(),
        )
        kept = sum(each.kept.bytes for each in lines if each.kept)
        in_use = {
            number: sum(e.rows.bytes for e in lines if e.rows.first <= number <= e.rows.last)
            for number in tiling.schedule.tracks
        }
        return _Outline(tiling, self._tensor_bytes(first, last, tiling.overlaps) + kept, in_use)

    def _whole_bytes(self, kernel: Kernel) -> int:
        return self._tensor_bytes(kernel.number, kernel.number, overlaps(kernel)) + _own_bytes(
            kernel
        )

    def _tensor_bytes(self, first: int, last: int, allowed: dict[int, Overlap]) -> int:
        """Of the whole tensors that are in the workspace while these layers run."""
        tensors = self._fastest.tensors
        live = {
            n: each for n, each in tensors.items() if each.first < first <= each.last or n == last
        }
        saved = (
            replace(overlap, lead=overlap.lead * self._leads).saved_bytes(live[last], live[n])
            for n, overlap in allowed.items()
            if n in live and last in live and live[n].last <= last
        )
        return sum(each.bytes for each in live.values()) - max(saved, default=0)


def _own_bytes(kernel: Kernel) -> int:
    return kernel.scratch_bytes + kernel.cost.stack_bytes


def _has_uneven_accumulators(kernel: Kernel) -> bool:
    """Whether its row tiles might write accumulators of different types."""
    pool = kernel.spec.layer
    return kernel.spec.gives_accumulators and isinstance(pool, Pool) and len(pool.factors) > 1


def _steps(rows: int) -> Iterator[int]:
    """The rows of a round: every small number, and then about a fifth more each time."""
    step = 1
    while step < rows:
        yield step
        step += 1 + step // 6


def _lean(plan: Plan) -> Plan:
    """Arrays of different widths share no memory, so any layer's scratch can add to the peak."""
    numbers = (kernel.number for kernel in plan.kernels)
    return replace(plan, kernels=tuple(min(plan.candidates(n), key=_own_bytes) for n in numbers))


def _evenly_faster(plan: Plan) -> Plan:
    """Each layer gets its leanest faster kernel, before any takes all the RAM that is left."""
    for kernel in sorted(plan.kernels, key=lambda kernel: -plan.cost_of(kernel.number)):
        candidates = plan.candidates(kernel.number)
        if better := candidates[: candidates.index(kernel)]:
            faster = plan.with_kernel(min(better, key=_own_bytes))
            plan = faster if faster.fits_ram_as_well_as(plan) else plan
    return plan


def _given_speed_back(plan: Plan) -> Plan:
    """RAM is set by a few layers, so the others can have better kernels."""
    for kernel in sorted(plan.kernels, key=lambda kernel: -plan.cost_of(kernel.number)):
        candidates = plan.candidates(kernel.number)
        better = map(plan.with_kernel, candidates[: candidates.index(kernel)])
        plan = next((each for each in better if each.fits_ram_as_well_as(plan)), plan)
    return plan
