"""Winograd's products: at each position, a small matrix of weights times one of inputs."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, TypeVar

from fixedbp.codegen.asm.builder import Builder
from fixedbp.codegen.asm.thumb import Thumb, registers
from fixedbp.codegen.shared.c_types import CType
from fixedbp.codegen.shared.microkernel import Assembled

TILES = 4

B = TypeVar("B", bound=Builder)


class Turns(NamedTuple):
    """A position's steps: the first, then a loop, and then the rest."""

    turns: int
    each: int
    rest: int


@dataclass(frozen=True)
class Products(Assembled[B]):
    """Its arrays are weights[position][step][channel][lane], inputs[position][step][tile][lane]
    and sums[position][tile][channel]. Weights are int16."""

    template = "winograd/products"
    channels: ClassVar[int]
    lanes: ClassVar[Literal[1, 2]] = 1
    """The input channels that a step takes."""
    input_type: ClassVar[CType]
    unroll: ClassVar[int]
    """The most steps in a turn of its loop."""

    positions: int
    steps: int
    weights_are_constant: bool
    """Otherwise they are in scratch space, which C has as bytes."""

    @property
    def name(self) -> str:
        return f"multiply_{self.positions}x{self.steps * self.lanes}"

    @property
    def tiles(self) -> int:
        return TILES

    @property
    def sum_bytes(self) -> int:
        return 4 * self.positions * TILES * self.channels

    @property
    def turns(self) -> Turns:
        """The first step and the last stay out of the loop."""
        if (inner := self.steps - 2) <= self.unroll:
            return Turns(0, 0, self.steps - 1)
        each = min(range(self.unroll, self.unroll // 2, -1), key=lambda each: inner % each)
        return Turns(inner // each, each, 1 + inner % each)


@dataclass(frozen=True)
class ThumbProducts(Products[Thumb]):
    """r0 and r1 point at the next weights and inputs. r2 and r3 are free between steps."""

    is_thumb2: ClassVar[bool] = True

    @abstractmethod
    def step(self, code: Thumb, *, is_first: bool = False, is_last: bool = False) -> None: ...

    def enter(self, code: Thumb) -> None:
        code.legend |= {"r2 r3": "two channels' weights", "r12 lr": "two tiles' inputs"}
        code.legend["r4-r11"] = "the sums of four tiles"

    def assemble(self) -> Thumb:
        code = Thumb({"r0 r1": "the next weights and inputs"}, is_thumb2=self.is_thumb2)
        turns, each, rest = self.turns
        with code.frame(registers(4, 8), ["sums", "end", *["turns"] * bool(turns)]):
            code(f"str r2, {code.slot('sums')}")
            code.constant("r3", self.sum_bytes)
            code("adds r3, r3, r2")
            code(f"str r3, {code.slot('end')}")
            self.enter(code)
            code.label(1)
            with code.counted(self.positions):
                self.step(code, is_first=True, is_last=not rest)
                if turns:
                    code.constant("r2", turns)
                    code(f"str r2, {code.slot('turns')}")
                    code.label(2)
                    with code.counted(turns):
                        for _ in range(each):
                            self.step(code)
                        code.count_down("turns", "r2", 2)
                for left in reversed(range(rest)):
                    self.step(code, is_last=not left)
                self._store(code)
        return code

    def _store(self, code: Thumb) -> None:
        """The sums are in r4 and up."""
        sums = f"{{r4-r{3 + TILES * self.channels}}}"
        code("ldrd r2, r3, [sp]" if self.is_thumb2 else "ldr r2, [sp]", "where the sums go")
        code(f"stmia r2!, {sums}")
        code("str r2, [sp]")
        if not self.is_thumb2:
            code(f"ldr r4, {code.slot('end')}")
        code(f"cmp r2, {'r3' if self.is_thumb2 else 'r4'}")
        code("bne 1b")
