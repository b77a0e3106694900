"""RV32IM: frames, constants and loops."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fixedbp.codegen.asm.builder import Builder

FREE = (*(f"t{number}" for number in range(7)), *(f"s{number}" for number in range(12)), "ra")
"""Beside a0 to a7. Those that need saving come last."""
LOAD = {8: "lbu", 16: "lhu", 32: "lw"}
STORE = {8: "sb", 16: "sh", 32: "sw"}
REACH = 2047
"""Of an offset."""


class Riscv(Builder):
    bytes_each = 3.3

    @contextmanager
    def frame(self, used: Sequence[str], local_words: int) -> Iterator[None]:
        """Saves what it must of `used`, above the locals, and returns afterwards."""
        saved = dict(enumerate((each for each in used if each[0] != "t"), local_words))
        frame_bytes = -(-(local_words + len(saved)) // 4) * 16
        self.add("sp", "sp", -frame_bytes, "")
        for word, register in saved.items():
            self(f"sw {register}, {4 * word}(sp)")
        yield
        for word, register in saved.items():
            self(f"lw {register}, {4 * word}(sp)")
        self.add("sp", "sp", frame_bytes, "")
        self("ret")

    def add(self, to: str, source: str, value: int, spare: str) -> None:
        if abs(value) > REACH:
            self(f"li {spare}, {value}")
            self(f"add {to}, {source}, {spare}")
        elif value or to != source:
            self(f"addi {to}, {source}, {value}")

    def load_byte(self, register: str, address: str, *, signed: bool, less: int = 0) -> None:
        self.load(register, address, 8, signed=signed, less=less)

    def load(self, register: str, address: str, bits: int, *, signed: bool, less: int = 0) -> None:
        self(f"{LOAD[bits].removesuffix('u' * signed)} {register}, {address}")
        self.add(register, register, -less, register)

    def count_down(self, counter: str, label: int) -> None:
        self(f"addi {counter}, {counter}, -1")
        self(f"bnez {counter}, {label}b")
