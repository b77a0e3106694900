"""Loads, stores, sums and loops that are written once for Thumb-1, Thumb-2 and RISC-V."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from fixedbp.codegen.asm import riscv, thumb
from fixedbp.codegen.asm.riscv import Riscv
from fixedbp.codegen.asm.sums import Step, Sums
from fixedbp.codegen.asm.thumb import Thumb

B = TypeVar("B", Thumb, Riscv)


class Common(ABC, Generic[B]):
    """A function whose arguments wait on the stack, above an array of words and named locals."""

    code: B
    registers: list[str]
    """Those that any instruction can take."""
    end: str
    """A further one, for where a loop's pointer ends."""
    is_thumb2 = False

    @abstractmethod
    def frame(
        self, array: int, locals: Sequence[str], arguments: Sequence[str], saved: Sequence[str]
    ) -> AbstractContextManager[None]: ...

    @abstractmethod
    def slot(self, name: str) -> str: ...

    @abstractmethod
    def address(self, pointer: str, offset: int) -> str: ...

    @abstractmethod
    def reach(self, bits: int) -> range:
        """The offsets that an address can have."""

    @abstractmethod
    def load(
        self, register: str, address: str, bits: int = 32, *, signed: bool = False
    ) -> None: ...

    @abstractmethod
    def store(self, register: str, address: str, bits: int = 32) -> None: ...

    @abstractmethod
    def constant(self, register: str, value: int) -> None: ...

    @abstractmethod
    def add(self, to: str, source: str, amount: int, spare: str) -> None: ...

    @abstractmethod
    def compute(self, step: Step, *, in_halves: bool = False) -> None:
        """Its names are registers."""

    @abstractmethod
    def until_end(self, pointer: str, label: int) -> None: ...

    @abstractmethod
    def count_down(self, slot: str, spare: str, label: int) -> None: ...

    def expect_step(self, amount: int, spare: str) -> None:
        """Says that pointers will often move so far."""
        return

    def sums(
        self,
        sums: Sums,
        held: dict[str, str],
        free: list[str],
        load: Callable[[int, str], None],
        store: Callable[[int, str], None],
        *,
        in_halves: bool = False,
    ) -> None:
        """Inputs that are not `held` in registers are loaded as they are needed, by their numbers.

        Registers are taken from `free`, and given back.
        """
        if in_halves:
            sums = sums.without_shifts()
        elif not self.is_thumb2:
            sums = sums.with_separate_shifts()
        order = list(sums.in_order())
        reads = [
            each.operands if isinstance(each, Step) else [sums.outputs[each]] for each in order
        ]
        for index, each in enumerate(order):
            for name in reads[index]:
                if name not in held:
                    held[name] = free.pop(0)
                    load(sums.inputs.index(name), held[name])
            if not isinstance(each, Step):
                store(each, held[sums.outputs[each]])
            spent = [n for n in reads[index] if all(n not in later for later in reads[index + 1 :])]
            free[:0] = (held[name] for name in dict.fromkeys(spent))
            if isinstance(each, Step):
                held[each.name] = free.pop(0)
                left = each.left and each.left._replace(name=held[each.left.name])
                right = each.right._replace(name=held[each.right.name])
                self.compute(Step(held[each.name], left, each.sign, right), in_halves=in_halves)


@dataclass
class Walk:
    """A pointer in a loop, which moves only when it must, and by `step` in all."""

    core: "Common[Thumb] | Common[Riscv]"
    register: str
    step: int
    at: int = 0

    def address(self, offset: int, bits: int, spare: str) -> str:
        if self.core.is_thumb2 and offset == self.at == 0 < self.step <= 0xFF:
            self.at = self.step
            return f"[{self.register}], #{self.step}"
        if offset - self.at not in self.core.reach(bits):
            self.move(offset, spare)
        return self.core.address(self.register, offset - self.at)

    def move(self, offset: int, spare: str) -> None:
        self.core.add(self.register, self.register, offset - self.at, spare)
        self.at = offset


class OnThumb(Common[Thumb]):
    def __init__(self, *, is_thumb2: bool) -> None:
        self.code, self.is_thumb2 = Thumb(is_thumb2=is_thumb2), is_thumb2
        self.registers = thumb.registers(0, 13 if is_thumb2 else 8)
        self.end, self._expected = "lr", 0

    def frame(
        self, array: int, locals: Sequence[str], arguments: Sequence[str], saved: Sequence[str]
    ) -> AbstractContextManager[None]:
        used = [*self.registers[4:12], *saved]
        return self.code.frame(used, [*[""] * array, *locals], arguments)

    def slot(self, name: str) -> str:
        return self.code.slot(name)

    def address(self, pointer: str, offset: int) -> str:
        return f"[{pointer}, #{offset}]" if offset else f"[{pointer}]"

    def reach(self, bits: int) -> range:
        return range(-255, 4096) if self.is_thumb2 else range(4 * bits)

    def load(self, register: str, address: str, bits: int = 32, *, signed: bool = False) -> None:
        if bits == 8:
            self.code.load_byte(register, address, signed=signed)
        else:
            self.code(f"{thumb.load(bits, signed=signed)} {register}, {address}")

    def store(self, register: str, address: str, bits: int = 32) -> None:
        self.code(f"{thumb.LOAD[bits].replace('ldr', 'str')} {register}, {address}")

    def constant(self, register: str, value: int) -> None:
        self.code.constant(register, value)

    def add(self, to: str, source: str, amount: int, spare: str) -> None:
        if self.is_thumb2:
            self.code.add(to, source, amount)
        elif source == "sp":
            self.code(f"add {spare if to == self.end else to}, sp, #{amount}")
            if to == self.end:
                self.code(f"mov {to}, {spare}")
        elif to != source:
            self.code.constant(to, amount)
            self.code(f"adds {to}, {to}, {source}")
        elif amount == self._expected != 0:
            self.code(f"add {to}, r12")
        else:
            self.code.adds(to, amount, spare)

    def expect_step(self, amount: int, spare: str) -> None:
        if not self.is_thumb2 and amount > 0xFF:
            self.code.legend["r12"], self._expected = "the step between results", amount
            self.code.constant(spare, amount)
            self.code(f"mov r12, {spare}")

    def compute(self, step: Step, *, in_halves: bool = False) -> None:
        to, left, sign, right = step
        operation = "add" if sign == "+" else "sub"
        if not left:
            self.code(f"lsls {to}, {right.name}, #{right.shift}")
        elif in_halves:
            self.code(f"s{operation}16 {to}, {left.name}, {right.name}")
        elif left.shift:
            operation = operation.replace("sub", "rsb")
            self.code(f"{operation} {to}, {right.name}, {left.name}, lsl #{left.shift}")
        else:
            shift = f", lsl #{right.shift}" * bool(right.shift)
            self.code(f"{operation}s {to}, {left.name}, {right.name}{shift}")

    def until_end(self, pointer: str, label: int) -> None:
        self.code(f"cmp {pointer}, {self.end}")
        self.code(f"bne {label}b")

    def count_down(self, slot: str, spare: str, label: int) -> None:
        self.code.count_down(slot, spare, label)


class OnRiscv(Common[Riscv]):
    def __init__(self) -> None:
        self.code, self._slots = Riscv(), list[str]()
        *self.registers, self.end = *(f"a{number}" for number in range(8)), *riscv.FREE[:7]

    @contextmanager
    def frame(
        self, array: int, locals: Sequence[str], arguments: Sequence[str], saved: Sequence[str]
    ) -> Iterator[None]:
        self._slots = [*[""] * array, *locals, *arguments]
        with self.code.frame(saved, len(self._slots)):
            for name, register in zip(arguments, self.registers, strict=False):
                self.store(register, self.slot(name))
            yield

    def slot(self, name: str) -> str:
        return self.address("sp", 4 * self._slots.index(name))

    def address(self, pointer: str, offset: int) -> str:
        return f"{offset}({pointer})"

    def reach(self, bits: int) -> range:
        return range(-riscv.REACH, riscv.REACH + 1)

    def load(self, register: str, address: str, bits: int = 32, *, signed: bool = False) -> None:
        self.code(f"{riscv.LOAD[bits].removesuffix('u' * signed)} {register}, {address}")

    def store(self, register: str, address: str, bits: int = 32) -> None:
        self.code(f"s{riscv.LOAD[bits][1]} {register}, {address}")

    def constant(self, register: str, value: int) -> None:
        self.code(f"li {register}, {value}")

    def add(self, to: str, source: str, amount: int, spare: str) -> None:
        self.code.add(to, source, amount, spare)

    def compute(self, step: Step, *, in_halves: bool = False) -> None:
        to, left, sign, right = step
        if left:
            self.code(f"{'add' if sign == '+' else 'sub'} {to}, {left.name}, {right.name}")
        else:
            self.code(f"slli {to}, {right.name}, {right.shift}")

    def until_end(self, pointer: str, label: int) -> None:
        self.code(f"bne {pointer}, {self.end}, {label}b")

    def count_down(self, slot: str, spare: str, label: int) -> None:
        self.load(spare, self.slot(slot))
        self.add(spare, spare, -1, spare)
        self.store(spare, self.slot(slot))
        self.code(f"bnez {spare}, {label}b")


def common_for(instruction_set: str | None) -> OnThumb | OnRiscv:
    return (
        OnRiscv() if instruction_set == "riscv" else OnThumb(is_thumb2=instruction_set != "thumb1")
    )
