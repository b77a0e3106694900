"""`indirect` in Thumb. Accumulators take the registers, so outer loops count on the stack."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from fixedbp.codegen.asm import thumb
from fixedbp.codegen.asm.builder import braces
from fixedbp.codegen.asm.thumb import Thumb
from fixedbp.codegen.kernels.scalar.indirect_loop import REACH, IndirectLoop
from fixedbp.codegen.shared.c_types import CType

INPUT, WEIGHTS, VALUE, FIRST, SECOND = thumb.LOW[:5]
_MOST_PRODUCTS = 64  # of a turn of the inner loop


def sums(loop: IndirectLoop) -> Thumb:
    is_thumb2 = loop.instruction_set != "thumb1"
    writer = _Dsp if loop.has_dual_multiply else _Thumb2 if is_thumb2 else _Thumb1
    return writer(loop, Thumb(is_thumb2=is_thumb2)).assemble()


@dataclass
class _Writer(ABC):
    tap: ClassVar[str]
    registers: ClassVar[tuple[str, ...]]
    """Of the accumulators."""

    loop: IndirectLoop
    code: Thumb
    ahead: int = 0
    """The weights that have been read past their pointer."""

    def assemble(self) -> Thumb:
        code, loop = self.code, self.loop
        code.legend = {
            f"{INPUT} {WEIGHTS}": "the next inputs and weights",
            f"{VALUE} {FIRST} {SECOND}": "an input, and weights or products",
            self.tap: "the bytes of the list that are left, negated",
            " ".join(self.registers): "accumulators" + ", of two words each" * loop.is_long,
        }
        locals, arguments = ("group", "blocks", "tiles", "turns"), ("taps", "weights", "sums")
        code.adds(INPUT, 4 * loop.taps, FIRST)
        with code.frame(thumb.registers(4, 8), locals, arguments):
            if loop.groups > 1:
                self._set("group", 0)
            for block in loop.blocks:
                with self._repeated("blocks", block.tiles):
                    for tile in loop.tiles_in(block):
                        with self._repeated("tiles", tile.tiles):
                            self._tile(tile.width, loop.outputs if block.width > 1 else tile.width)
                    if loop.groups > 1:
                        code(f"ldr {FIRST}, {code.slot('group')}", "where its inputs start")
                        code.adds(FIRST, block.width * loop.depth * loop.input_type.bytes, SECOND)
                        code(f"str {FIRST}, {code.slot('group')}")
        return code

    def _set(self, slot: str, value: int) -> None:
        self.code.constant(FIRST, value)
        self.code(f"str {FIRST}, {self.code.slot(slot)}")

    @contextmanager
    def _repeated(self, slot: str, times: int) -> Iterator[None]:
        if times > 1:
            self._set(slot, times)
            self.code.label(label := self.code.new_label())
        with self.code.counted(times):
            yield
            if times > 1:
                self.code.count_down(slot, FIRST, label)

    def _tile(self, width: int, sharing: int) -> None:
        """So many channels in a row are `sharing` their inputs."""
        code, loop = self.code, self.loop
        self._clear(self.registers[: width * (1 + loop.is_long)])
        code.constant(self.tap, -4 * loop.taps)
        code.label(label := code.new_label())
        with code.counted(loop.taps):
            code(f"ldr {FIRST}, {code.slot('taps')}", "the end of the list")
            code(f"ldr {INPUT}, [{FIRST}, {self.tap}]")
            if loop.groups > 1:
                code(f"ldr {FIRST}, {code.slot('group')}")
                code(f"add {INPUT}, {FIRST}")
            turn = min(_MOST_PRODUCTS // width, REACH // 2) & ~1
            turns = loop.depth // turn if loop.depth >= 2 * turn and sharing == width else 0
            if turns:
                with self._repeated("turns", turns):
                    self._steps(turn, width, sharing)
                    code(f"adds {INPUT}, #{turn * loop.input_type.bytes}")
            self._steps(loop.depth - turns * turn, width, sharing)
            code(f"adds {self.tap}, #4")
            code(f"bne {label}b")
        code(f"ldr {INPUT}, {code.slot('sums')}")
        self._store(width)
        code(f"str {INPUT}, {code.slot('sums')}")

    def _steps(self, inputs: int, width: int, sharing: int) -> None:
        loop, length = self.loop, self.loop.step_length(width)
        for start in range(0, inputs, loop.lanes):
            if self.ahead + length > REACH and not self.code.is_thumb2:
                self._catch_up()
            groups = [range(first, first + sharing) for first in range(0, width, sharing)]
            self._step(start, min(loop.lanes, inputs - start), groups)
            self.ahead += length
        self._catch_up()

    def _catch_up(self) -> None:
        self.code.adds(WEIGHTS, self.ahead * self.loop.weight_type.bytes, FIRST)
        self.ahead = 0

    def _load(self, register: str, pointer: str, index: int, type: CType) -> None:
        address = f"[{pointer}, #{index * type.bytes}]"
        self.code.load(register, address, type.bits, signed=type.signed)

    def _load_input(self, register: str, group: int, index: int) -> None:
        self._load(register, INPUT, group * self.loop.depth + index, self.loop.input_type)

    def _load_weight(self, register: str, channel: int, lane: int) -> None:
        type = CType(self.loop.weight_type.bits, signed=not self.loop.offset)
        self._load(register, WEIGHTS, self.ahead + self.loop.place(channel, lane), type)

    def _accumulator(self, channel: int) -> tuple[str, ...]:
        words = 1 + self.loop.is_long
        return self.registers[words * channel : words * (channel + 1)]

    def _clear(self, registers: tuple[str, ...]) -> None:
        for register in registers:
            self.code(f"mov {register}, #0")

    def _store(self, width: int) -> None:
        words = self.registers[: width * (1 + self.loop.is_long)]
        self.code(f"stm {INPUT}!, {braces(words)}" if words[1:] else f"str {words[0]}, [r0], #4")

    @abstractmethod
    def _step(self, start: int, lanes: int, groups: list[range]) -> None:
        """From input `start` on, for the channels of each group."""


class _Thumb2(_Writer):
    tap, registers = "lr", tuple(thumb.registers(5, 8))

    def _step(self, start: int, lanes: int, groups: list[range]) -> None:
        for group, channels in enumerate(groups):
            for lane in range(lanes):
                self._load_input(VALUE, group, start + lane)
                for channel in channels:
                    self._load_weight(FIRST, channel, lane)
                    self._multiply("smlal", "mla", channel, FIRST)

    def _multiply(self, long: str, short: str, channel: int, weights: str) -> None:
        sum, factors = ", ".join(self._accumulator(channel)), f"{VALUE}, {weights}"
        is_long = self.loop.is_long
        self.code(f"{long} {sum}, {factors}" if is_long else f"{short} {sum}, {factors}, {sum}")


class _Dsp(_Thumb2):
    def _step(self, start: int, lanes: int, groups: list[range]) -> None:
        width, both = groups[-1].stop, f"{FIRST}, {SECOND}"
        for group, channels in enumerate(groups):
            for channel in channels:
                if channel == channels.start:
                    self._load_inputs(group, start, lanes, SECOND if not channel % 2 else FIRST)
                at = (self.ahead + 2 * channel) * self.loop.weight_type.bytes
                if not channel % 2 and self.loop.interleaved > 1:
                    self.code(f"ldr {SECOND}, [{WEIGHTS}, #{at}]")
                    self.code(f"sxtb16 {FIRST}, {SECOND}")
                    self.code(f"sxtb16 {SECOND}, {SECOND}, ror #8")
                elif not channel % 2:
                    load = f"ldrd {both}" if channel + 1 < width else f"ldr {FIRST}"
                    self.code(f"{load}, [{WEIGHTS}, #{at}]")
                self._multiply("smlald", "smlad", channel, SECOND if channel % 2 else FIRST)

    def _load_inputs(self, group: int, start: int, lanes: int, spare: str) -> None:
        whole = f"ldr {VALUE}, [{INPUT}, #{2 * (group * self.loop.depth + start)}]"
        if lanes == 1 or self.loop.input_type.bits != 16:
            self._load_singly(group, start, lanes, spare)
        elif self.loop.is_aligned:
            self.code(whole)
        else:
            with self.code.only_if("defined(__ARM_FEATURE_UNALIGNED)"):
                self.code(whole)
                self.code.otherwise()
                with self.code.counted(0):
                    self._load_singly(group, start, lanes, spare)

    def _load_singly(self, group: int, start: int, lanes: int, spare: str) -> None:
        self._load_input(VALUE, group, start)
        if lanes == 2:
            self._load_input(spare, group, start + 1)
            self.code(f"pkhbt {VALUE}, {VALUE}, {spare}, lsl #16")


class _Thumb1(_Writer):
    """A long accumulator is the low word of the sum, and the sum of its terms' high halves."""

    tap, registers = thumb.LOW[7], thumb.HIGH
    other, total = thumb.LOW[5:7]

    def _clear(self, registers: tuple[str, ...]) -> None:
        self.code.legend[f"{self.other} {self.total}"] = "a second input, and the sum of all inputs"
        self.code(f"movs {self.total}, #0")
        for register in registers:
            self.code(f"mov {register}, {self.total}")

    def _step(self, start: int, lanes: int, groups: list[range]) -> None:
        code, values = self.code, (VALUE, self.other)[:lanes]
        for group, channels in enumerate(groups):
            for lane, value in enumerate(values):
                self._load_input(value, group, start + lane)
                if self.loop.offset:
                    code(f"add {self.total}, {value}")
            for channel in channels:
                self._load_weights(channel, lanes)
                for value, product in zip(values, (FIRST, SECOND), strict=False):
                    code(f"muls {product}, {value}, {product}")
                if lanes == 2:
                    code(f"adds {FIRST}, {FIRST}, {SECOND}")
                low, *high = self._accumulator(channel)
                code(f"add {low}, {FIRST}")
                if high:
                    code(f"asrs {FIRST}, {FIRST}, #16")
                    code(f"add {high[0]}, {FIRST}")

    def _load_weights(self, channel: int, lanes: int) -> None:
        if lanes == 2 and self.loop.weight_type.bits == 16 and not self.loop.offset:
            self.code(f"ldr {SECOND}, [{WEIGHTS}, #{2 * self.ahead + 4 * channel}]")
            self.code(f"sxth {FIRST}, {SECOND}")
            self.code(f"asrs {SECOND}, {SECOND}, #16")
        else:
            for lane, register in enumerate((FIRST, SECOND)[:lanes]):
                self._load_weight(register, channel, lane)

    def _store(self, width: int) -> None:
        code = self.code
        if self.loop.offset:
            code(f"lsls {self.total}, {self.total}, #{self.loop.weight_type.bits - 1}")
        for channel in range(width):
            words = self._accumulator(channel)
            for to, word in zip((FIRST, SECOND), words, strict=False):
                code(f"mov {to}, {word}")
            if self.loop.offset:
                code(f"subs {FIRST}, {FIRST}, {self.total}", "the weights' offset")
            if self.loop.is_long:
                code(f"lsls {VALUE}, {SECOND}, #16")
                code(f"subs {VALUE}, {FIRST}, {VALUE}", "the sum of the low halves")
                code(f"lsrs {VALUE}, {VALUE}, #16")
                code(f"adds {SECOND}, {SECOND}, {VALUE}")
                code(f"asrs {SECOND}, {SECOND}, #16")
            code(f"stmia {INPUT}!, {braces((FIRST, SECOND)[: len(words)])}")
