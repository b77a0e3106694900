"""A row of a depthwise layer, one channel after the other, straight from the input.

Two inputs, one above the other, go into a register and meet two weights in one SMLAD.
In a small group, each channel of the input counts as another row of the window.
Columns of padding are known when the code is written, and cost nothing if they hold 0.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import NamedTuple

import numpy as np

from fixedbp.codegen.asm.thumb import Pointer, Thumb, load, registers
from fixedbp.codegen.kernels.arm_dsp import requantize
from fixedbp.codegen.shared.c_types import UINT32, CType, Member, Struct
from fixedbp.codegen.shared.microkernel import Assembled
from fixedbp.codegen.shared.packing import pack_in_order
from fixedbp.codegen.shared.requantize.high_word import HighWord
from fixedbp.codegen.shared.window import Axis
from fixedbp.graph import FixedNode, Weighted
from fixedbp.numeric.arithmetic import Ints

ROW_INPUT, ROW_OUTPUT, RECORD = registers(0, 3)  # the arguments
_STOP, SAVED_OUTPUT, SAVED_RECORD, END_OF_RECORDS = "[sp]", "[sp, #4]", "[sp, #8]", "[sp, #12]"


class Tap(NamedTuple):
    """One weight, or two that lie above each other."""

    rows: tuple[int, ...]
    column: int
    half: int
    """Its index among a channel's int16 weights."""


@dataclass(frozen=True)
class DepthwiseRow(Assembled[Thumb]):
    """Weights are int16: those of an odd last row, and then those of each pair of rows."""

    template = "kernels/arm_dsp/row"

    across: Axis
    height: int
    """Of the window, times the depth."""
    depth: int
    """The inputs of a group."""
    channels: int
    """One of each group."""
    copies: int
    """The outputs of a group. A call makes one of them."""
    row_step: int
    type: CType
    zero: int
    requantization: HighWord

    @property
    def name(self) -> str:
        return f"depthwise_row_{self.across.outputs}x{self.channels}"

    @property
    def hop(self) -> int:
        """Weights lie in steps of so many taps, so that neighbours meet the same columns."""
        stride, size = self.across.stride, self.across.size
        return stride if stride < size and gcd(stride, size) == 1 else 1

    @property
    def column_step(self) -> int:
        return self.channels * self.depth

    def row_start(self, row: int) -> int:
        return row // self.depth * self.row_step + row % self.depth

    @property
    def has_shift(self) -> bool:
        return self.requantization.words > 1

    @property
    def first_pair(self) -> int:
        """The index at which the pairs of rows start."""
        singles = self.has_shift + self.height % 2 * self.across.size
        return singles + singles % 2

    @cached_property
    def taps(self) -> list[Tap]:
        size, last = self.across.size, self.height - 1
        columns = [(n, n * self.hop % size) for n in range(size)]
        singles = [Tap((last,), column, self.has_shift + n) for n, column in columns]
        return singles * (self.height % 2) + [
            Tap((row, row + 1), column, self.first_pair + row * size + 2 * n)
            for row in range(0, last, 2)
            for n, column in columns
        ]

    @property
    def half_words(self) -> int:
        return self.taps[-1].half // 2 + 1

    @property
    def record_words(self) -> int:
        return 1 + self.half_words + bool(self.requantization.words)

    @property
    def struct(self) -> Struct:
        weights = Member("weights", UINT32, self.half_words, "the shift, first" * self.has_shift)
        members = Member("bias", UINT32), weights, *self.requantization.members(0)[:1]
        name = f"depthwise_{self.height}x{self.across.size}_t"
        return Struct(name, "One channel of a depthwise convolution.", members)

    @property
    def needs(self) -> tuple[Struct]:
        return (self.struct,)

    def table(self, node: FixedNode[Weighted], scale: int) -> Ints:
        """Weights and biases, and so the accumulators, get this many low zero bits."""
        weights, bias = (each << scale for each in self.requantization.weights_and_bias(node))
        constants = self.requantization.per_channel(node.requant, scale)
        halves = np.zeros((2 * self.half_words, len(bias)), np.int64)
        if self.has_shift:
            halves[0] = constants[1]
        for tap in self.taps:
            for half, row in enumerate(tap.rows, tap.half):
                down, c = divmod(row, self.depth)
                halves[half] = weights[(down * self.across.size + tap.column) * self.depth + c]
        records = np.vstack([bias, pack_in_order(halves.T, 16, 32).T, *constants[:1]]).T
        return records.reshape(self.channels, self.copies, -1).swapaxes(0, 1)

    def assemble(self) -> Thumb:
        code = Thumb()
        saved = registers(0, 12) + requantize.keep_table(code, self.requantization)
        code.add("r3", RECORD, 4 * self.record_words * self.channels, "its end")
        with code.frame(saved):
            code.label(1)
            with code.counted(self.channels):
                self._channel(RowWriter(self, code))
                code("bne 1b")
        return code

    @abstractmethod
    def _channel(self, writer: "RowWriter") -> None:
        """Leaves the pointers at the next channel, and has compared the table's with its end."""


class RowWriter:
    """The code of one channel, as it is written."""

    def __init__(self, row: DepthwiseRow, code: Thumb) -> None:
        self.row, self.code = row, code
        self.input, self.output = Pointer(code, ROW_INPUT), Pointer(code, ROW_OUTPUT)
        self.begun: set[str] = set()
        """The registers that hold part of a sum."""
        self._travels = False
        self._column_bytes = row.column_step * row.type.bytes
        self._group_bytes = row.depth * row.type.bytes

    def along(self, steady: range, turn: int, write: Callable[[range], None], spare: str) -> None:
        """All outputs. Those that are `steady` have the same code each `turn`, and share a loop."""
        code, across = self.code, self.row.across
        turns, first = len(steady) // turn, steady.start
        self._travels = turns > 1
        if self._travels:
            write(range(first))
            self.output.move(self._output_place(first))
            start, step = self.input.at, turn * across.stride * self._column_bytes
            code.add(spare, ROW_INPUT, turns * step)
            code(f"str {spare}, {_STOP}", "where this loop ends")
            code.label(2)
            with code.counted(turns):
                write(range(first, first + turn))
                self.output.move(self._output_place(first + turn))
                self.input.move(start + step)
                self._end_turn(spare)
            first += turns * turn
            self.input.at, self.output.at = start + turns * step, self._output_place(first)
        write(range(first * self._travels, across.outputs))
        self.input.move(self._group_bytes)
        self.output.move(self.row.copies * self.row.requantization.type.bytes)

    def _end_turn(self, spare: str) -> None:
        self.code(f"ldr {spare}, {_STOP}")
        self.code(f"cmp {ROW_INPUT}, {spare}")
        self.code("bne 2b")

    def _output_place(self, output: int) -> int:
        return output * self.row.channels * self.row.copies * self.row.requantization.type.bytes

    def load(
        self, column: int, lanes: Sequence[tuple[int, ...]], spares: Sequence[str]
    ) -> dict[tuple[int, ...], str]:
        """The registers for these rows and pairs of rows; none where the column adds nothing."""
        row, code = self.row, self.code
        if not 0 <= column < row.across.inputs:
            if row.zero:
                zeros = (row.zero & 0xFFFF) * 0x10001
                move = f"mov {spares[0]}, #0x{zeros:08X}"
                code(
                    move if row.zero > 0 else f"mvn {spares[0]}, #0x{zeros ^ 0xFFFFFFFF:08X}",
                    "padding",
                )
            return dict.fromkeys(lanes if row.zero else (), spares[0])
        # Upper halves take the last registers, which are then free again.
        order = [lane[0] for lane in lanes] + [lane[1] for lane in lanes if len(lane) > 1]
        held = dict(zip(order, spares, strict=False))
        for number in sorted(held, reverse=True):
            place = column * self._column_bytes + row.row_start(number) * row.type.bytes
            next_group = None if place else self._group_bytes
            then = place + self._column_bytes if self._travels else next_group
            instruction = load(row.type.bits, signed=row.type.signed)
            self.input.access(f"{instruction} {held[number]}", place, then)
        for lower, upper in (lane for lane in lanes if len(lane) > 1):
            code(f"pkhbt {held[lower]}, {held[lower]}, {held[upper]}, lsl #16")
        return {lane: held[lane[0]] for lane in lanes}

    def multiply(self, sum: str, inputs: str, tap: Tap, weights: str, bias: str) -> None:
        operation = "smlad" if len(tap.rows) > 1 else "smlabt" if tap.half % 2 else "smlabb"
        self.code(f"{operation} {sum}, {inputs}, {weights}, {sum if sum in self.begun else bias}")
        self.begun.add(sum)

    def begin(self, sum: str, bias: str) -> None:
        if sum != bias and sum not in self.begun:
            self.code(f"mov {sum}, {bias}")
        self.begun.add(sum)

    def store(self, output: int, sum: str, constants: list[str], spare: str) -> None:
        row, place = self.row, self._output_place(output)
        requantize.apply(self.code, row.requantization, sum, constants, spare)
        next_channel = None if place else row.copies * row.requantization.type.bytes
        then = self._output_place(output + 1) if self._travels else next_channel
        self.output.access(f"{requantize.store(row.requantization)} {sum}", place, then)
        self.begun.remove(sum)
