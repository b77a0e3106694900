"""Counting from the log of QEMU, which lists each block once and has a line for each run."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fixedbp.checking.emulators.machine import INHERIT, MeasuredCost, Price, hung


def log_options(traced: range, end: int) -> list[str]:
    return ["-d", "op,exec,nochain", "-dfilter", f"{traced.start:#x}+{len(traced):#x},{end:#x}+2"]


@dataclass(frozen=True, eq=False)
class _BasicBlock:
    address: int
    owner: int
    addresses: list[int]
    price: Price


@dataclass
class BlockLog:
    start: int
    owners: NDArray[np.uint16]
    """The layer of each two bytes of code from `start` on."""
    layers: int
    end: int
    """What runs when a call is over."""
    price: Callable[[list[int]], Price]
    """Prices a block from the addresses of a block's instructions."""
    branch_cycles: int = 0
    _blocks: dict[bytes, _BasicBlock] = field(default_factory=dict)

    def follow(self, lines: Iterable[bytes], entry: int, limit: int) -> MeasuredCost:
        visits: Counter[tuple[int, _BasicBlock]] = Counter()
        cost = MeasuredCost([0] * (self.layers + 1), [0] * (self.layers + 1))
        owner, left = 0, limit
        places: list[int] = []
        free: tuple[int, ...] = (entry,)
        for line in lines:
            if line.startswith(b"Trace"):
                if places:
                    self._blocks[line], places = self._block(line, places), []
                block = self._blocks[line]
                if block.address not in free:
                    cost.cycles[owner] += self.branch_cycles
                if block.address == self.end:
                    break
                owner = owner if block.owner == INHERIT else block.owner
                visits[owner, block] += 1
                free, left = block.price.free_successors, left - len(block.addresses)
                if left < 0:
                    raise hung(limit)
            elif line.startswith(b" ---- "):
                places.append(int(line.split()[1], 16))
        for (owner, block), times in visits.items():
            cost.instructions[owner] += times * len(block.addresses)
            cost.cycles[owner] += times * block.price.cycles
        first = next(iter(visits))[0]
        return cost._replace(
            blocks=[(b.addresses, n) for (of, b), n in visits.items() if of == first]
        )

    def _block(self, line: bytes, places: list[int]) -> _BasicBlock:
        """Some releases of QEMU list the instructions by their places in a page."""
        addresses = [int(line.split(b"/")[1], 16) + place - places[0] for place in places]
        if addresses[0] == self.end:
            return _BasicBlock(self.end, 0, [], Price(0))
        owner = int(self.owners[(addresses[0] - self.start) // 2])
        return _BasicBlock(addresses[0], owner, addresses, self.price(addresses))
