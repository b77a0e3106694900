"""Where each instruction can send the flow of control, from its instruction set's encodings.

Code starts at offset 0. A jump through a register is taken as a return.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

from fixedbp.checking.emulators.timing import avr_is_long, loop_bytes, thumb_at


class Flow(NamedTuple):
    """Of one instruction."""

    size: int
    jumps: tuple[int, ...] = ()
    goes_on: bool = True
    calls: tuple[int, ...] = ()
    returns: bool = False

    @property
    def is_plain(self) -> bool:
        return self == Flow(self.size)


def _bits(word: int, *fields: tuple[int, int]) -> int:
    """The fields, each from its highest bit to its lowest, side by side."""
    value = 0
    for high, low in fields:
        value = value << high - low + 1 | word >> low & (2 << high - low) - 1
    return value


def _signed(word: int, *fields: tuple[int, int]) -> int:
    sign = 1 << sum(high - low + 1 for high, low in fields) - 1
    return (_bits(word, *fields) ^ sign) - sign


@dataclass
class Decoder(ABC):
    """It must be asked in an order in which the instructions could run."""

    code: bytes

    def word(self, at: int, size: int) -> int:
        return int.from_bytes(self.code[at : at + size], "little")

    @abstractmethod
    def __call__(self, at: int) -> Flow: ...


@dataclass
class Thumb(Decoder):
    _conditional: set[int] = field(default_factory=set)

    def __call__(self, at: int) -> Flow:
        bits = thumb_at(self.code, at)
        if bits >> 8 == 0xBF and bits & 0xF:  # IT
            inside = at + 2
            for _ in range(5 - (bits & -bits).bit_length()):
                self._conditional.add(inside)
                inside += 4 if thumb_at(self.code, inside) >> 16 else 2
        flow = self._wide(bits, at + 4) if bits >> 16 else self._narrow(bits, at + 4)
        return flow._replace(goes_on=flow.goes_on or at in self._conditional)

    def _narrow(self, bits: int, pc: int) -> Flow:
        if 0xD0 <= bits >> 8 < 0xDE:
            return Flow(2, (pc + 2 * _signed(bits, (7, 0)),))
        if bits >> 11 == 0b11100:
            return Flow(2, (pc + 2 * _signed(bits, (10, 0)),), False)
        if bits & 0xF500 == 0xB100:  # CBZ and CBNZ
            return Flow(2, (pc + 2 * _bits(bits, (9, 9), (7, 3)),))
        leaves = bits & 0xFF80 == 0x4700 or bits >> 8 == 0xBD or bits & 0xFD87 == 0x4487
        return Flow(2, (), not leaves, (), leaves)

    def _wide(self, bits: int, pc: int) -> Flow:
        if bits & 0xF800_9000 == 0xF000_9000:  # B and BL, whose bits 13 and 11 depend on the sign
            bits ^= 0x2800 * (not bits >> 26 & 1)
            to = pc + 2 * _signed(bits, (26, 26), (13, 13), (11, 11), (25, 16), (10, 0))
            return Flow(4, calls=(to,)) if bits & 0x4000 else Flow(4, (to,), False)
        if bits & 0xF800_D000 == 0xF000_8000 and _bits(bits, (25, 23)) != 7:
            return Flow(
                4, (pc + 2 * _signed(bits, (26, 26), (11, 11), (13, 13), (21, 16), (10, 0)),)
            )
        if back := loop_bytes(bits):
            return Flow(4, (pc - back,))
        if bits & 0xFF80_F001 == 0xF000_C001:  # WLS and WLSTP
            return Flow(4, (pc + 2 * _bits(bits, (10, 1), (11, 11)),))
        # LDM and LDR into the PC, and table branches.
        masks = (0xFFD0_8000, 0xE890_8000), (0xFF70_F000, 0xF850_F000), (0xFFF0_FFE0, 0xE8D0_F000)
        leaves = any(bits & mask == value for mask, value in masks)
        return Flow(4, (), not leaves, (), leaves)


class Riscv(Decoder):
    def __call__(self, at: int) -> Flow:
        bits = self.word(at, 4)
        if bits & 3 != 3:
            return self._compressed(bits & 0xFFFF, at)
        opcode, links = bits & 0x7F, bool(_bits(bits, (11, 7)))
        if opcode == 0x63:
            return Flow(4, (at + 2 * _signed(bits, (31, 31), (7, 7), (30, 25), (11, 8)),))
        if opcode == 0x6F:
            to = at + 2 * _signed(bits, (31, 31), (19, 12), (20, 20), (30, 21))
        elif opcode == 0x67 and (upper := self.word(at - 4, 4)) & 0x7F == 0x17:  # AUIPC, JALR
            to = at - 4 + (_signed(upper, (31, 12)) << 12) + _signed(bits, (31, 20))
        else:
            return Flow(4, (), opcode != 0x67, (), opcode == 0x67)
        return Flow(4, calls=(to,)) if links else Flow(4, (to,), False)

    def _compressed(self, bits: int, at: int) -> Flow:
        if bits & 0xC003 == 0xC001:
            return Flow(2, (at + 2 * _signed(bits, (12, 12), (6, 5), (2, 2), (11, 10), (4, 3)),))
        if bits & 0x6003 == 0x2001:
            fields = (12, 12), (8, 8), (10, 9), (6, 6), (7, 7), (2, 2), (11, 11), (5, 3)
            to = at + 2 * _signed(bits, *fields)
            return Flow(2, (to,), False) if bits >> 15 else Flow(2, calls=(to,))
        leaves = bits & 0xE07F == 0x8002
        return Flow(2, (), not leaves, (), leaves)


class Avr(Decoder):
    def __call__(self, at: int) -> Flow:
        bits = self.word(at, 2)
        size = 2 + 2 * avr_is_long(bits)
        if bits & 0xF800 == 0xF000:
            return Flow(2, (at + 2 + 2 * _signed(bits, (9, 3)),))
        if bits >> 10 in (0b000100, 0b111111) or bits & 0xFD00 == 0x9900:  # the skips
            return Flow(2, (at + 4 + 2 * avr_is_long(self.word(at + 2, 2)),))
        if bits >> 13 == 0b110:
            to, links = at + 2 + 2 * _signed(bits, (11, 0)), bits & 0x1000
        elif bits & 0xFE0C == 0x940C:
            to, links = 2 * (_bits(bits, (8, 4), (0, 0)) << 16 | self.word(at + 2, 2)), bits & 2
        else:
            leaves = bits & 0xFEEE == 0x9408 and bits & 0x0101 != 0
            return Flow(size, (), not leaves, (), leaves)
        return Flow(size, calls=(to,)) if links else Flow(size, (to,), False)


class Xtensa(Decoder):
    """With the CALL0 convention and no loop instructions, as on the ESP8266."""

    def __call__(self, at: int) -> Flow:
        bits = self.word(at, 3)
        if bits & 0x8F == 0x8C:
            return Flow(2, (at + 4 + _bits(bits, (5, 4), (15, 12)),))
        if bits & 0x3F == 0x05:
            return Flow(3, calls=((at & ~3) + 4 + 4 * _signed(bits, (23, 6)),))
        if bits & 0x3F == 0x06:
            return Flow(3, (at + 4 + _signed(bits, (23, 6)),), False)
        if bits & 0xE == 0x6:
            return Flow(3, (at + 4 + _signed(bits, (23, 12 if bits & 0x3F == 0x16 else 16)),))
        leaves = bits & 0xFFFF == 0xF00D or bits & 0xFFF08F == 0x80
        return Flow(2 if bits & 8 else 3, (), not leaves, (), leaves)


@dataclass
class Hexagon(Decoder):
    """A packet is taken as one instruction."""

    _loop_starts: dict[int, tuple[int, int]] = field(default_factory=dict)
    """Of both hardware loops, as they stand at each packet."""

    def __call__(self, at: int) -> Flow:
        words = [self.word(at, 4)]
        while _bits(words[-1], (15, 14)) in (1, 2):
            words.append(self.word(at + 4 * len(words), 4))
        size, starts = 4 * len(words), list(self._loop_starts.get(at, (at, at)))
        ends = (_bits(word, (15, 14)) == 2 for word in words)
        flows = [
            Flow(size, tuple(each for each, is_end in zip(starts, ends, strict=False) if is_end))
        ]
        for before, word in zip([~0, *words], words, strict=False):
            # An extender has all of the offset but its low six bits.
            upper = None if before >> 28 else _signed(before, (27, 16), (13, 0)) << 6

            def to(*fields: tuple[int, int], word: int = word, upper: int | None = upper) -> int:
                offset = _signed(word, *fields)
                return at + (4 * offset if upper is None else upper | offset & 0x3F)

            if not _bits(word, (15, 14)):
                flows.append(self._duplex(word, size))
            elif word >> 22 in (0b0110_0000_00, 0b0110_1001_00):
                starts[word >> 21 & 1] = to((12, 8), (4, 3))
            elif word >> 28 in (1, 2):
                flows.append(Flow(size, (to((21, 20), (7, 1)),), word >> 25 != 0b0001_011))
            elif word >> 24 == 0x61:
                flows.append(Flow(size, (to((21, 21), (13, 13), (11, 1)),)))
            elif word >> 27 == 0b0101_1:
                is_always, links = not word >> 26 & 1, word >> (24 if word >> 26 & 1 else 25) & 1
                high = [(24, 16), (13, 1)] if is_always else [(23, 22), (20, 16), (13, 13), (7, 1)]
                own = (to(*high),)
                flows.append(Flow(size, calls=own) if links else Flow(size, own, not is_always))
            elif word >> 25 == 0b0101_001 or word >> 21 == 0b1001_0110_000:  # JUMPR, DEALLOC_RETURN
                is_predicated = word >> 24 == 0x53 or (word >> 31 and _bits(word, (12, 10)))
                flows.append(Flow(size, (), bool(is_predicated), (), True))
        _, jumps, go_on, calls, returns = zip(*flows, strict=True)
        flow = Flow(size, sum(jumps, ()), all(go_on), sum(calls, ()), any(returns))
        for successor in (*flow.jumps, *[at + size] * flow.goes_on):
            self._loop_starts.setdefault(successor, (starts[0], starts[1]))
        return flow

    def _duplex(self, word: int, size: int) -> Flow:
        """Only the half in slot 0 can return, and only if it is of the group L2."""
        is_l2 = _bits(word, (31, 29), (13, 13)) in (2, 5)
        leaves = is_l2 and word & 0x1F40 == 0x1F40
        return Flow(size, (), not leaves or bool(word & 4), (), leaves)


DECODERS: dict[str | None, type[Decoder]] = {
    "arm": Thumb,
    "riscv": Riscv,
    "avr": Avr,
    "xtensa": Xtensa,
    "hexagon": Hexagon,
}
