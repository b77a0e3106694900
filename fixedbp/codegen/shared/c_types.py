"""C's integer types, structs and constant arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fixedbp.numeric.arithmetic import Ints, signed_bits, storage_bits, trailing_zeros

_LINE_WIDTH = 96


@dataclass(frozen=True)
class CType:
    bits: int
    signed: bool

    @classmethod
    def holding(cls, low: int, high: int) -> Self:
        if low < 0:
            return cls(storage_bits(signed_bits(low, high)), True)
        return cls(storage_bits(max(high, 1).bit_length()), False)

    @classmethod
    def accumulator(cls, low: int, high: int) -> Self:
        return cls(storage_bits(signed_bits(low, high), 32), True)

    @property
    def bytes(self) -> int:
        return self.bits // 8

    @property
    def dtype(self) -> np.dtype[np.integer]:
        return np.dtype(f"<{'i' if self.signed else 'u'}{self.bytes}")

    @property
    def limits(self) -> tuple[int, int]:
        least = -self.signed << self.bits - 1
        return least, least + (1 << self.bits) - 1

    def __str__(self) -> str:
        # Some DSPs have no 8-bit type, and some no 16-bit one.
        return f"{'' if self.signed else 'u'}int{'_least' if self.bits < 32 else ''}{self.bits}_t"


UINT8, INT8 = CType(8, signed=False), CType(8, signed=True)
UINT16, INT16 = CType(16, signed=False), CType(16, signed=True)
UINT32, INT32 = CType(32, signed=False), CType(32, signed=True)
INT64 = CType(64, signed=True)


class Member(NamedTuple):
    name: str
    type: CType | str
    length: int = 0
    """0 if it is no array."""
    remark: str = ""


@dataclass(frozen=True)
class Struct:
    """Equal ones are one typedef."""

    template: ClassVar[str] = "drivers/struct"
    needs: ClassVar[tuple[()]] = ()
    constants: ClassVar[None] = None

    name: str
    summary: str
    members: tuple[Member, ...]

    @property
    def length(self) -> int:
        """How many numbers it holds."""
        return sum(member.length or 1 for member in self.members)


@dataclass(frozen=True, eq=False)
class Array:
    name: str
    type: CType
    source: Ints | Callable[[], Ints]
    """A function, where packing is too slow to do for every kernel that is only considered."""
    packed: bool = False
    """Whether its elements are bit patterns, not numbers. They are taken modulo its type."""
    alignment: int = 1
    """In bytes, where assembly needs more than its type has."""
    struct: Struct | None = None
    """If its numbers are the members of an array of structs."""

    @classmethod
    def of(cls, name: str, values: Ints) -> Self:
        return cls(name, CType.holding(int(values.min()), int(values.max())), values)

    @cached_property
    def values(self) -> Ints:
        return np.ravel(self.source() if callable(self.source) else self.source)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self.values) // (self.struct.length if self.struct else 1)

    @property
    def bytes(self) -> int:
        return len(self.values) * self.type.bytes

    @cached_property
    def contents(self) -> object:
        """Equal for arrays that can stand for each other."""
        return self.type, self.alignment, self.struct, self.values.astype(self.type.dtype).tobytes()

    @property
    def lines(self) -> list[str]:
        """The initialiser, in even columns."""
        values = self.values.astype(self.type.dtype).tolist()
        suffix = "U" * (self.type.bits >= 32 and not self.type.signed)
        if self.packed:
            texts = [f"0x{value:0{self.type.bits // 4}X}{suffix}" for value in values]
        else:
            width = max(len(str(min(values))), len(str(max(values))))
            texts = [f"{value:{width}}{suffix}" for value in values]
        return list(_structs(texts, self.struct) if self.struct else _rows(texts))


def _rows(texts: list[str], margin: str = "") -> Iterator[str]:
    count = 1 << ((_LINE_WIDTH + 1 - len(margin)) // (len(texts[0]) + 2)).bit_length() - 1
    for start in range(0, len(texts), count):
        yield f"{margin}{', '.join(texts[start : start + count])},"


def _structs(texts: list[str], struct: Struct) -> Iterator[str]:
    numbers = iter(texts)
    for _ in range(len(texts) // struct.length):
        own = [[next(numbers) for _ in range(each.length or 1)] for each in struct.members]
        pairs = zip(own, struct.members, strict=True)
        members = [f"{{{', '.join(row)}}}" if each.length else row[0] for row, each in pairs]
        if len(line := f"{{{', '.join(members)}}},") <= _LINE_WIDTH:
            yield line
            continue
        yield "{"
        for row, text in zip(own, members, strict=True):
            is_short = len(text) < _LINE_WIDTH - 4
            yield from [f"    {text},"] if is_short else ["    {", *_rows(row, " " * 8), "    },"]
        yield "},"


@dataclass(frozen=True)
class Biases:
    """A layer's biases, without the low bits that are zero in all of them if that saves bytes."""

    array: Array | None
    """None if all are zero."""
    scale: int

    @classmethod
    def of(cls, layer: str, values: Ints) -> Self:
        zeros, name = trailing_zeros(values), f"{layer}_bias"
        whole, short = Array.of(name, values), Array.of(name, values >> zeros)
        if short.bytes < whole.bytes:
            return cls(short, 1 << zeros)
        return cls(whole if values.any() else None, 1)

    @property
    def arrays(self) -> list[Array]:
        return [self.array] if self.array else []
