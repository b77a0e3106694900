"""The control-flow graph of a compiled function and of all that it calls."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import networkx as nx

from fixedbp.checking.emulators.image import Symbol
from fixedbp.checking.emulators.machine import Machine
from fixedbp.checking.worst_case.decoders import DECODERS, Flow

EXIT = -1


class Edge(NamedTuple):
    """Between the first addresses of two basic blocks."""

    source: int
    target: int
    is_call: bool


class Loop(NamedTuple):
    header: int
    """A block that every turn runs."""
    before: int
    """The last block that every way to the header must pass, outside earlier loops; or EXIT."""
    instructions: int


@dataclass
class ControlFlow:
    """It leaves out the layers that the function calls, whose time is their own."""

    machine: Machine
    function: Symbol
    assembled: Container[str] = ()
    """The names of the functions that are written in assembly."""

    @cached_property
    def flows(self) -> dict[int, Flow]:
        """For each instruction that can be reached, by its address."""
        start, code = self.machine.image.code
        decode = DECODERS[self.machine.target.architecture](code)
        found, waiting = dict[int, Flow](), [self.function.address]
        while waiting:
            if (at := waiting.pop()) not in found:
                flow = decode(at - start)
                jumps, calls = ([start + each for each in own] for own in (flow.jumps, flow.calls))
                found[at] = flow = self._resolved(at, flow, jumps, calls)
                waiting += [*flow.jumps, *flow.calls, *[at + flow.size] * flow.goes_on]
        return found

    def _resolved(self, at: int, flow: Flow, jumps: list[int], calls: list[int]) -> Flow:
        if not jumps and not calls:
            return flow
        home = self.machine.image.function_at(at)
        # A compiler calls into its own function only to jump far, or to move the stack.
        is_compiled = home and home.name not in self.assembled and not home.is_library
        if home and is_compiled and any(each in home.addresses for each in calls):
            return Flow(flow.size, tuple(calls), False)
        own = [tuple(filter(self._is_own, each)) for each in (jumps, calls)]
        return Flow(
            flow.size, own[0], flow.goes_on, own[1], flow.returns or len(own[0]) < len(jumps)
        )

    def _is_own(self, address: int) -> bool:
        home = self.machine.image.function_at(address)
        return not home or self.machine.owner_of(home) in (
            None,
            self.machine.owner_of(self.function),
        )

    @cached_property
    def blocks(self) -> dict[int, list[int]]:
        """The addresses of each basic block's instructions, by the first."""
        flows, firsts = self.flows, {self.function.address}
        for at, flow in flows.items():
            firsts.update(flow.jumps, flow.calls, [at + flow.size] * (not flow.is_plain))
        blocks = {first: [first] for first in firsts & flows.keys()}
        for block in blocks.values():
            while (following := block[-1] + flows[block[-1]].size) not in firsts:
                block.append(following)
        return blocks

    def end_of(self, block: int) -> int:
        return (last := self.blocks[block][-1]) + self.flows[last].size

    @cached_property
    def edges(self) -> list[Edge]:
        made = []
        for first, block in self.blocks.items():
            flow = self.flows[block[-1]]
            targets = {*flow.jumps, *[self.end_of(first)] * flow.goes_on, *[EXIT] * flow.returns}
            made += [Edge(first, each, False) for each in targets]
            made += [Edge(first, each, True) for each in flow.calls]
        return made

    @cached_property
    def loops(self) -> list[Loop]:
        graph = nx.DiGraph([(EXIT, self.function.address)])
        graph.add_edges_from(edge[:2] for edge in self.edges if edge.target != EXIT)
        finished = {block: n for n, block in enumerate(nx.dfs_postorder_nodes(graph, EXIT))}
        dominators = nx.immediate_dominators(graph, EXIT)

        def body(header: int) -> set[int]:
            within = nx.restricted_view(graph, [dominators[header]], [])
            return {header, *nx.descendants(within, header) & nx.ancestors(within, header)}

        bodies = {b: body(b) for b in {b for a, b in graph.edges if finished[b] >= finished[a]}}

        def loop(header: int) -> Loop:
            others = set[int]().union(*(each for each in bodies.values() if header not in each))
            before = dominators[header]
            while before in others:
                before = dominators[before]
            return Loop(header, before, sum(len(self.blocks[each]) for each in bodies[header]))

        return list(map(loop, bodies))

    @property
    def subroutines(self) -> set[int]:
        """Those within a function in assembly."""
        called = {edge.target for edge in self.edges if edge.is_call}
        homes = {each: self.machine.image.function_at(each) for each in called}
        return {
            n for n, of in homes.items() if of and of.name in self.assembled and n != of.address
        }
