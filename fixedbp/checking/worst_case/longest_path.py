"""The longest path through a function, as a linear program over how often each edge is taken.

This is implicit path enumeration. The loops' bounds come from trial runs, on inputs that make them
long. Every other branch may go either way, every time.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from fixedbp.checking.emulators.machine import MeasuredCost
from fixedbp.checking.worst_case.control_flow import EXIT, ControlFlow, Edge

_SHORT_LOOP = 12  # instructions. Such a loop may lie on one side of a test of the data.


class Time(NamedTuple):
    instructions: int
    cycles: int


class Limit(NamedTuple):
    """A block runs at most so many times for each run of another."""

    block: int
    times: float
    per: int


class UnknownPathError(Exception):
    """A run went where the code does not say, as by a jump through a register."""


class LongestPath:
    def __init__(self, code: ControlFlow, *, skips: bool = False) -> None:
        """`skips` says that the length of loops over the input can depend on its values."""
        self._code, self._machine, self._skips = code, code.machine, skips
        self._rows = {block: row for row, block in enumerate([*code.blocks, EXIT])}
        edges = [Edge(EXIT, code.function.address, False), *code.edges]
        sources, targets, calls = zip(*edges, strict=True)
        is_call = np.array(calls, float)
        self._runs = self._incidence(sources, 1 - is_call)
        """For each block, the edges whose sum is how often it runs. EXIT runs once."""
        once = np.arange(len(self._rows)) == self._rows[EXIT]
        entering = self._incidence(targets, np.not_equal(targets, EXIT))
        callers = self._runs[[self._rows[each] for each in sources]]
        self._structure = [
            LinearConstraint(self._runs - entering, once, once),
            LinearConstraint(sparse.diags(is_call) @ (sparse.eye(len(edges)) - callers), ub=0),
        ]
        self._prices = np.array([(0, 0), *map(self._price, code.edges)], float).T

    def _incidence(self, blocks: Sequence[int], values: NDArray[np.generic]) -> sparse.csr_array:
        places = [self._rows[each] for each in blocks], range(len(blocks))
        return sparse.csr_array((values.astype(float), places), (len(self._rows), len(blocks)))

    def _price(self, edge: Edge) -> Time:
        """A block is paid for as it is left."""
        block, end = self._code.blocks[edge.source], self._code.end_of(edge.source)
        if edge.is_call:
            return Time(0, self._machine.jump_cycles(edge.target) + self._machine.jump_cycles(end))
        price = self._machine.price(block, end)
        is_free = edge.target in (EXIT, end, *price.free_successors)
        return Time(
            len(block), price.cycles + (0 if is_free else self._machine.jump_cycles(edge.target))
        )

    def bound(self, trials: Sequence[MeasuredCost]) -> Time:
        owner = self._machine.layer_at(self._code.function.address)
        visits = [trial.visits() + Counter([EXIT]) for trial in trials]
        if any(each.keys() - {EXIT, *self._code.flows} for each in visits):
            raise UnknownPathError
        longest: dict[object, list[float]] = {}
        worst = np.zeros(2)
        for trial, own in zip(trials, visits, strict=True):
            if (limits := tuple(self._limits(own, visits))) not in longest:
                allowed = self._constraints(limits)
                longest[limits] = [-self._least(-prices, allowed) for prices in self._prices]
            instructions, cycles = longest[limits]
            # The emulator also knows stalls between blocks, and which reads wait for the flash.
            counts = np.array([own[block] for block in self._rows])
            modelled = self._least(self._prices[1], [LinearConstraint(self._runs, counts, counts)])
            worst = np.maximum(worst, [instructions, trial.cycles[owner] + cycles - modelled])
        return Time(*(math.ceil(round(each, 2)) for each in worst))

    def _limits(self, own: Counter[int], every: Sequence[Counter[int]]) -> Iterator[Limit]:
        yield from (Limit(each, own[each], EXIT) for each in self._code.subroutines)
        for header, before, instructions in self._code.loops:
            turns = {each[header] / each[before] for each in every if each[header]}
            is_short, bits = instructions <= _SHORT_LOOP, self._most_turns(header)
            is_fixed = all(each[header] == own[header] for each in every)
            if turns and is_fixed and not is_short:  # the shapes alone set it
                yield Limit(header, own[header], EXIT)
            if bits and (len(turns) > 1 or (is_short and not turns)):
                yield Limit(header, max([bits, *turns]), before)
            elif turns and (len(turns) > 1 or not is_short):
                yield Limit(header, own[header] / max(own[before], 1), before)
            else:
                yield Limit(header, max(turns, default=1), before)

    def _most_turns(self, address: int) -> int:
        """Of a loop here that shifts or multiplies bit by bit; 0 if it may be one that skips."""
        home = self._machine.image.function_at(address)
        if home and not home.is_library:  # some of a library's routines have no symbol
            return 0 if self._skips else 32
        if self._machine.target.multiplies:
            return 8  # its shifts and divisions go by bytes, and then by bits
        return 64 if not home or "di" in home.name[-4:] else 32

    def _constraints(self, limits: Sequence[Limit]) -> list[LinearConstraint]:
        if not limits:
            return []
        blocks, times, others = zip(*limits, strict=True)
        runs, per = (self._runs[[self._rows[each] for each in own]] for own in (blocks, others))
        return [LinearConstraint(runs - sparse.diags(np.array(times, float)) @ per, ub=0)]

    def _least(self, prices: NDArray[np.float64], constraints: list[LinearConstraint]) -> float:
        found = milp(prices, constraints=[*self._structure, *constraints])
        if not found.success:
            raise UnknownPathError
        return float(found.fun)
