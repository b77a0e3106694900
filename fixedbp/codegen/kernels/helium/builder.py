"""Writing functions for Helium. Shapes are immediates, so each function knows its own cost."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from fixedbp.codegen.asm.builder import braces
from fixedbp.codegen.asm.lines import Line
from fixedbp.codegen.asm.thumb import Thumb
from fixedbp.codegen.shared.c_types import CType
from fixedbp.codegen.shared.drivers import Driver
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.microkernel import Assembled
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Layer

VECTOR_BYTES = 16
VECTORS = tuple(f"q{number}" for number in range(8))
LOOP = "lr"
"""The counter whose loops take no time to go round."""

_MOST_STEP = 127  # elements, that a load or a store can add to its pointer
_MOST_PARTIAL = _ARGUMENT_REGISTERS = 4
_CALL_COST, _FRAME_COST, _FRAME_BYTES = 5, 10, 96  # of the C around a microkernel
_REQUANTIZE_BYTES = 48  # more, where that C requantizes
_SIZES = {8: "b", 16: "h", 32: "w"}


class Helium(Thumb):
    bytes_each = 4

    def __init__(self) -> None:
        super().__init__()
        self._pushed = 0
        self._kept: tuple[int, int] | None = None
        self._partial = range(0)
        """The lines of the last VPST and of the instructions that it governs."""

    @classmethod
    def of(cls, write: Callable[["Helium"], None]) -> Self:
        """A whole function. A draft of its body shows which of the caller's registers to save."""
        write(draft := cls())
        used = set(re.findall(r"\b[qr]\d+\b", " ".join(line.text for line in draft.lines)))
        saved = [name for number in range(4, 12) if (name := f"r{number}") in used]
        last = max(number for number, name in enumerate(VECTORS) if name in used)
        halves = [f"d{number}" for number in range(8, 2 * last + 2)]
        code = cls()
        with code.saving([*saved, LOOP], into=[*saved, "pc"]), code.saving(halves):
            write(code)
        return code

    @contextmanager
    def saving(self, registers: Sequence[str], into: Sequence[str] = ()) -> Iterator[None]:
        """Core registers, or a run of the halves of vectors."""
        if not registers:
            yield
            return
        prefix, size = "", 4 * len(registers)
        if registers[0].startswith("d"):
            prefix, size, registers = "v", 2 * size, [f"{registers[0]}-{registers[-1]}"]
        self(f"{prefix}push {braces(registers)}")
        self._pushed += size
        yield
        self._pushed -= size
        self(f"{prefix}pop {braces(into or registers)}")

    def argument(self, index: int, spare: str, remark: str) -> str:
        """The register that has it. From the fifth on, they come on the stack."""
        if index < _ARGUMENT_REGISTERS:
            return f"r{index}"
        self(f"ldr {spare}, [sp, #{self._pushed + 4 * (index - _ARGUMENT_REGISTERS)}]", remark)
        return spare

    def _go_round(self, counter: str, step: int, label: int) -> None:
        if counter == LOOP:
            self(f"le {LOOP}, {label}b")
        else:
            super()._go_round(counter, step, label)

    def repeat(
        self, count: int, counter: str, unroll: int, body: Callable[[], None], remark: str = ""
    ) -> None:
        """`count` times the body, of which one round of the loop has `unroll` copies."""
        rounds, rest = divmod(count, unroll)
        if rounds:
            with self.loop(rounds, counter, remark + f", {unroll} at a time" * (unroll > 1)):
                for _ in range(unroll):
                    body()
        for _ in range(rest):
            body()

    @contextmanager
    def each_lane(self, count: str, bits: int) -> Iterator[None]:
        """A loop over a register's count of lanes, from 1. Its last round works on fewer."""
        self(f"dlstp.{bits} {LOOP}, {count}")
        self.label(label := self.new_label())
        yield
        self(f"letp {LOOP}, {label}b")

    def keep_lanes(self, count: int, bits: int, spare: str) -> None:
        """Instructions that are `partial` will work on the first `count` lanes. Not in a loop."""
        if self._kept == (count, bits):
            return
        self._kept = count, bits
        self.constant(spare, count)
        self(f"vctp.{bits} {spare}", f"only {count} lane{'s' * (count > 1)}")

    def vector(self, instruction: str, *, partial: bool) -> None:
        """Partial instructions that follow each other share one VPST."""
        if not partial:
            self(instruction)
            return
        start = self._partial.start
        if self._partial.stop == len(self.lines) and 0 < len(self._partial) <= _MOST_PARTIAL:
            self.lines[start] = Line(self.lines[start].text + "t")
        else:
            start = len(self.lines)
            self("vpst")
        self(re.sub(r"^\w+", r"\g<0>t", instruction))
        self._partial = range(start, len(self.lines))


@dataclass(frozen=True)
class VectorPointer:
    """To values of a type, which are widened to lanes of `bits`. That needs one of r0 to r7."""

    register: str
    type: CType
    bits: int

    def load(self, code: Helium, vector: str, step: int, *, partial: bool = False) -> None:
        """It then moves on by `step` values."""
        self._access(code, f"vldr{_SIZES[self.type.bits]}.{self.lanes}", vector, step, partial)

    def store(self, code: Helium, vector: str, step: int, *, partial: bool = False) -> None:
        self._access(code, f"vstr{_SIZES[self.type.bits]}.{self.bits}", vector, step, partial)

    def scatter(self, code: Helium, vector: str, offsets: str, *, partial: bool = False) -> None:
        place = f"[{self.register}, {offsets}]"
        code.vector(f"vstr{_SIZES[self.type.bits]}.{self.bits} {vector}, {place}", partial=partial)

    def gather(self, code: Helium, vector: str, indices: str) -> None:
        place = f"[{self.register}, {indices}{', uxtw #1' * (self.type.bytes == 2)}]"
        code(f"vldr{_SIZES[self.type.bits]}.u{self.bits} {vector}, {place}")

    def advance(self, code: Helium, step: int, remark: str = "") -> None:
        code.add(self.register, self.register, step * self.type.bytes, remark)

    @property
    def lanes(self) -> str:
        return f"{'s' if self.type.signed else 'u'}{self.bits}"

    def _access(self, code: Helium, name: str, vector: str, step: int, partial: bool) -> None:
        is_near = 0 < abs(step) <= _MOST_STEP
        moving = f", #{step * self.type.bytes}" * is_near
        code.vector(f"{name} {vector}, [{self.register}]{moving}", partial=partial)
        if not is_near:
            self.advance(code, step)


@dataclass(frozen=True)
class VectorMicrokernel(Assembled[Helium]):
    @abstractmethod
    def write(self, code: Helium) -> None:
        """Its body, and the legend."""

    def assemble(self) -> Helium:
        return Helium.of(self.write)

    def instructions(self, density: float = 1.0) -> float:
        return super().instructions(density) + _CALL_COST


def vector_kernel(
    spec: LayerSpec[Layer], name: str, method: str, driver: Driver, instructions: float, **more: Any
) -> Kernel:
    frame = _FRAME_BYTES + _REQUANTIZE_BYTES * bool(driver.accumulators)
    return Kernel(
        spec,
        f"helium_{name}",
        method,
        driver,
        lambda _: _FRAME_COST + instructions,
        fuses=not driver.accumulators,
        alignment=4,  # a vector loads faster from a word
        code_bytes=100,
        stack_bytes=frame + max(each.stack_bytes for each in driver.microkernels),
        **more,
    )
