"""What every emulated core offers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedbp.checking.calls import Answer, Invocation
from fixedbp.checking.emulators.image import Image, Origins, Symbol
from fixedbp.codegen.targets import Target
from fixedbp.errors import CheckError

_LEAST_INSTRUCTIONS = 3_000_000
_INSTRUCTIONS_A_MULTIPLY = 2000  # unoptimised, 64 bits on an 8-bit core take many hundreds
INHERIT = 0xFFFF

Mode = Literal["run", "count", "paint", "watch"]


class MeasuredCost(NamedTuple):
    """The cost of one call. Index 0 is what lies outside the layers; index n is layer n."""

    instructions: list[int]
    cycles: list[int]
    blocks: Sequence[tuple[Sequence[int], int]] = ()
    """Runs of instructions whose time is that of the called function's layer, and their counts."""

    def visits(self) -> Counter[int]:
        """How often the instruction at each of those addresses ran."""
        visits = Counter[int]()
        for addresses, times in self.blocks:
            visits.update(dict.fromkeys(addresses, times))
        return visits


class Price(NamedTuple):
    """The cost of a block."""

    cycles: int
    free_successors: tuple[int, ...] = ()
    """The addresses at which execution can go on with no cycles for a branch."""


Measurement = tuple[Answer, MeasuredCost, int]
"""The answer; the cost in the mode "count"; the stack's depth in "paint" and "watch"."""


class FaultError(Exception):
    """The firmware did what the real core would not survive. The text says what."""


class Machine(ABC):
    origins = Origins()
    """The addresses at which the firmware is linked."""
    flags: tuple[str, ...] = ()
    """What the compiler is told, beside the target's own flags."""

    def __init__(self, target: Target, image: Image, name: str, multiplies: int) -> None:
        """`multiplies`, of one inference, sets how long a call may run."""
        self.target, self.image, self.name, self._multiplies = target, image, name, multiplies
        self.layers = max(symbol.owner or 0 for symbol in image.functions.values())

    @staticmethod
    @abstractmethod
    def require(target: Target) -> object:
        """Raises MissingToolError if the emulator is not installed."""

    @property
    def cycles_are(self) -> str:
        return f"modelled on {self.target.tuning.cpu}"

    def price(self, addresses: Sequence[int], end: int = 0) -> Price:
        """Of straight-line code, whose last instruction ends at `end`."""
        return Price(len(addresses))

    def jump_cycles(self, target: int) -> int:
        """What a change of flow to this address adds."""
        return 0

    def owner_of(self, function: Symbol) -> int | None:
        return 0 if function.name.startswith(f"{self.name}_") else function.owner

    def layer_at(self, entry: int) -> int:
        function = self.image.function_at(entry)
        return (function and self.owner_of(function)) or 0

    def owners(self, start: int, end: int) -> NDArray[np.uint16]:
        """For each two bytes of code, the layer whose time it is, unless that is its caller's."""
        owners = np.full((end - start) // 2, INHERIT, np.uint16)
        for symbol in self.image.functions.values():
            if (owner := self.owner_of(symbol)) is not None:
                first = (symbol.address - start) // 2
                owners[first : first + symbol.size // 2] = owner
        return owners

    def run(self, calls: Sequence[Invocation]) -> list[Answer]:
        """Runs the calls as fast as the emulator goes."""
        return [self._guarded(call, None, "run")[0] for call in calls]

    def measure(self, call: Invocation, symbol: str | None = None) -> tuple[Answer, MeasuredCost]:
        answer, cost, _ = self._guarded(call, symbol, "count")
        return answer, cost

    def watch(self, call: Invocation) -> tuple[Answer, int]:
        """Runs a call with every memory access checked. Also gives the stack's high-water mark."""
        answer, _, stack = self._guarded(call, None, "watch")
        return answer, stack

    def paint(self, call: Invocation) -> tuple[Answer, int]:
        """Far faster than `watch`. Gives how deep the stack was written."""
        answer, _, stack = self._guarded(call, None, "paint")
        return answer, stack

    def _guarded(self, call: Invocation, symbol: str | None, mode: Mode) -> Measurement:
        symbol = symbol or f"{self.name}_{call.function.name}"
        if symbol not in self.image.functions:
            raise CheckError(f"the firmware has no function {symbol}")
        work = call.effort * self._multiplies + sum(each.size for each in call.inputs) * 10
        limit = _LEAST_INSTRUCTIONS + _INSTRUCTIONS_A_MULTIPLY * work
        try:
            return self._call(self.image.functions[symbol].address, call, mode, limit)
        except FaultError as fault:
            raise CheckError(f"{call.sample}: {symbol} {fault}") from fault

    @abstractmethod
    def _call(self, entry: int, call: Invocation, mode: Mode, limit: int) -> Measurement:
        """Runs the function at `entry`, for at most `limit` instructions."""


def hung(limit: int) -> FaultError:
    return FaultError(f"hung: it was stopped after {limit:,} instructions")
