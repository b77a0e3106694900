"""Thumb-1 and Thumb-2: frames, constants, loops and pointers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from fixedbp.codegen.asm.builder import Builder, braces
from fixedbp.codegen.asm.lines import Line

LOW = tuple(f"r{number}" for number in range(8))
HIGH = ("r12", "lr", "r8", "r9", "r10", "r11")
"""The first two need no saving."""
LOAD = {8: "ldrb", 16: "ldrh", 32: "ldr"}
STORE = {8: "strb", 16: "strh", 32: "str"}

_IN_ORDER = (*(f"r{number}" for number in range(13)), "lr")
_MOST_STACK_STEP = 127  # words
# What a Thumb-2 load or store can add to its pointer: either way for good, or forwards once.
_STEP, _REACH = 255, 4095


def registers(first: int, count: int) -> list[str]:
    """In the order in which LDM fills them."""
    return list(_IN_ORDER[first : first + count])


def load(bits: int, *, signed: bool) -> str:
    """Thumb-2's."""
    return LOAD[bits].replace("ldr", "ldrs") if signed and bits < 32 else LOAD[bits]


class Thumb(Builder):
    bytes_each = 3.8  # most of the instructions that are counted have only a 32-bit form

    def __init__(self, legend: dict[str, str] | None = None, *, is_thumb2: bool = True) -> None:
        super().__init__(legend)
        self.is_thumb2 = is_thumb2
        self._slots: list[str] = []
        self._popped = 0
        if not is_thumb2:
            self.lines.append(Line(".syntax unified"))

    @contextmanager
    def frame(
        self, used: Sequence[str], locals: Sequence[str] = (), arguments: Sequence[str] = ()
    ) -> Iterator[None]:
        """Pushes the registers of `used` but `lr`, makes room for `locals`, and returns afterwards.

        `arguments` names the first of r0 to r3, which are pushed too.
        """
        pushed = [each for each in _IN_ORDER[:-1] if each in (*LOW[: len(arguments)], *used)]
        self._slots, self._popped = [*locals, *arguments, *pushed[len(arguments) :]], 0
        # Thumb-1 pushes a high register by way of a low one.
        through = dict(zip(LOW[4:], (each for each in HIGH[2:] if each in used), strict=False))
        spilled = [each for each in pushed if each in LOW[:4]]
        if self.is_thumb2:
            self(f"push {braces([*pushed, 'lr'])}")
        else:
            self("push {r4-r7, lr}")
            for low, high in through.items():
                self(f"mov {low}, {high}")
            if spilled or through:
                self(f"push {braces([*spilled, *through])}")
        self._move_stack("sub", len(locals))
        yield
        if self.is_thumb2 and not locals:
            self(f"pop {braces([*pushed[self._popped :], 'pc'])}")
            return
        self._move_stack("add", len(locals) + len(spilled) - self._popped)
        if self.is_thumb2:
            self(f"pop {braces([*pushed[len(spilled) :], 'pc'])}")
            return
        if through:
            self(f"pop {braces(through)}")
        for low, high in through.items():
            self(f"mov {high}, {low}")
        self("pop {r4-r7, pc}")

    def pop(self, register: str) -> None:
        """The top word of the frame, before that ends."""
        self(f"pop {braces([register])}")
        self._popped += 1

    def _move_stack(self, operation: str, words: int) -> None:
        for left in range(words, 0, -_MOST_STACK_STEP):
            self(f"{operation} sp, #{4 * min(left, _MOST_STACK_STEP)}")

    def slot(self, name: str, pushed: int = 0) -> str:
        """Where the frame has a local, an argument or a register, after so many more pushes."""
        offset = 4 * (self._slots.index(name) + pushed)
        return f"[sp, #{offset}]" if offset else "[sp]"

    def constant(self, register: str, value: int, remark: str = "") -> None:
        """With no literal pool, which could lie out of reach."""
        if not self.is_thumb2:
            self._constant_by_bytes(register, value, remark)
        elif -256 <= value < 0:
            self(f"mov {register}, #{value}", remark)
        else:
            self(f"movw {register}, #{value & 0xFFFF}", remark)
            if upper := value >> 16 & 0xFFFF:
                self(f"movt {register}, #{upper}")

    def _constant_by_bytes(self, register: str, value: int, remark: str) -> None:
        size, steps = abs(value), []
        while size > 0xFF:
            if size & 0xFF and (size >> _zeros(size)) > 0xFF:
                steps.append(f"adds {register}, #{size & 0xFF}")
                size &= ~0xFF
            shift = min(_zeros(size), size.bit_length() - 8)
            steps.append(f"lsls {register}, {register}, #{shift}")
            size >>= shift
        self(f"movs {register}, #{size}", remark)
        for step in reversed(steps):
            self(step)
        if value < 0:
            self(f"negs {register}, {register}")

    def add(self, to: str, source: str, amount: int, remark: str = "") -> None:
        """Thumb-2: of any size, in as many parts as immediates need. The flags stay."""
        operation, size = "add" if amount >= 0 else "sub", abs(amount)
        for part in filter(None, [size & _REACH, size & 0xFF000, size & 0xFF00000]):
            self(f"{operation} {to}, {source}, #{part}", remark)
            source, remark = to, ""
        if source != to:
            self(f"mov {to}, {source}", remark)

    def adds(self, register: str, value: int, spare: str) -> None:
        """To a low register. Unless the value is 0, the flags are set."""
        if abs(value) > 0xFF:
            self.constant(spare, value)
            self(f"adds {register}, {register}, {spare}")
        elif value:
            self(f"{'adds' if value > 0 else 'subs'} {register}, #{abs(value)}")

    def shifted(self, operation: str, to: str, other: str, shift: int, spare: str) -> None:
        """With `other << shift`. Only Thumb-1 needs the spare register."""
        if self.is_thumb2:
            self(f"{operation} {to}, {to}, {other}, lsl #{shift}")
        else:
            self(f"lsls {spare}, {other}, #{shift}")
            self(f"{operation}s {to}, {to}, {spare}")

    def load_byte(self, register: str, address: str, *, signed: bool, less: int = 0) -> None:
        self.load(register, address, 8, signed=signed, less=less)

    def load(self, register: str, address: str, bits: int, *, signed: bool, less: int = 0) -> None:
        """`less` has at most 8 bits."""
        self(f"{load(bits, signed=signed and self.is_thumb2)} {register}, {address}")
        if signed and not self.is_thumb2:
            self(f"sxt{LOAD[bits][-1]} {register}, {register}")
        self.adds(register, -less, register)

    def skip_if_zero(self, register: str, label: int, *, has_flags: bool) -> None:
        if not (has_flags or self.is_thumb2):
            self(f"cmp {register}, #0")
        self(f"cbz {register}, {label}f" if self.is_thumb2 else f"beq {label}f")

    def count_down(self, slot: str, spare: str, label: int) -> None:
        """Goes back to the label until this word of the frame reaches zero."""
        self(f"ldr {spare}, {self.slot(slot)}", f"the {slot} that are left")
        self(f"subs {spare}, #1")
        self(f"str {spare}, {self.slot(slot)}")
        self(f"bne {label}b")

    @contextmanager
    def loop(self, count: int, counter: str, remark: str = "", step: int = 1) -> Iterator[None]:
        """Runs its body for each `step` of `count`, while the counter says how much is left."""
        if (rounds := -(-count // step)) == 1:
            yield
            return
        self.constant(counter, count, remark)
        self.label(label := self.new_label())
        with self.counted(rounds):
            yield
            self._go_round(counter, step, label)

    def _go_round(self, counter: str, step: int, label: int) -> None:
        self(f"subs {counter}, #{step}")
        self(f"bgt {label}b")


def _zeros(value: int) -> int:
    return (value & -value).bit_length() - 1


@dataclass
class Pointer:
    """A Thumb-2 register that moves only when it must. Offsets count bytes from its first value."""

    code: Thumb
    register: str
    at: int = 0

    def move(self, offset: int, remark: str = "") -> None:
        self.code.add(self.register, self.register, offset - self.at, remark)
        self.at = offset

    def access(self, instruction: str, offset: int, then: int | None = None) -> None:
        """A load or a store. Afterwards it moves on to `then`, if that is free."""
        if not -_STEP <= offset - self.at <= _REACH:
            self.move(offset)
        ahead = offset - self.at
        if then is not None and not ahead and 0 < abs(then - offset) <= _STEP:
            self.code(f"{instruction}, [{self.register}], #{then - offset}")
            self.at = then
        else:
            self.code(f"{instruction}, [{self.register}{f', #{ahead}' if ahead else ''}]")

    def load_multiple(self, into: list[str]) -> None:
        self.code(f"ldm {self.register}!, {braces(into)}")
        self.at += 4 * len(into)
