"""Cycle models, from each core's published timings, and a chip's wait states.

Cortex-M0+: Arm DDI 0484, with the single-cycle multiplier. Cortex-M3 and M4: Arm DDI 0337 and
0439, with a pipeline refill of 2 (it is 1 to 3), the middle of each other range, and the stalls of
their "Load/store timings". Ibex: the two-stage pipeline with the three-cycle multiplier, from its
reference guide and its RTL.

The Cortex-M55's model is rougher, and has only the shape of its pipeline: 64 bits a cycle to
memory, and two cycles for a vector instruction, of which the second overlaps the next instruction
unless both need the same unit. It knows no other stalls, and no dual issue.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fixedbp.codegen.targets import Target

Instruction = tuple[str, str]
"""A mnemonic and its operands, as capstone prints them."""


@dataclass(frozen=True)
class Timing:
    block: Callable[[Sequence[Instruction]], int]
    """The cycles of straight-line code, if its last instruction does not branch."""
    taken: int
    """The cycles that any change of flow adds."""
    split_fetch: int = 0
    """What it adds if it goes to a RISC-V instruction that lies in two words."""

    def delays(self, code: bytes) -> NDArray[np.uint8]:
        """For each two bytes of code, from a word on, what a jump there adds to `taken`."""
        is_long = np.frombuffer(code, np.uint8)[::2] & 3 == 3
        return np.array(self.split_fetch * is_long * (np.arange(len(is_long)) % 2), np.uint8)


@dataclass(frozen=True)
class Waits:
    """What a chip's flash adds. Its prefetch is taken to keep up with straight-line code."""

    states: int = 0
    cache: tuple[int, int] | None = None
    remark: str = ""
    """Ends the words on how cycles were counted."""

    @classmethod
    def of(cls, target: Target) -> Self:
        if not (chip := target.chip) or target.architecture == "avr":
            return cls()
        if not (states := chip.wait_states(target.clock_mhz)):
            return cls(
                remark=", with no wait states" + f": {chip.slow_flash}" * bool(chip.slow_flash)
            )
        when = "read of flash that misses its cache" if chip.cache else "jump and read of flash"
        return cls(
            states, chip.cache, f", with {states} wait state{'s' * (states > 1)} at each {when}"
        )

    def cycles(self, jumps: int, reads: int) -> int:
        """Where there is a cache, loops are taken to stay in it."""
        return self.states * (reads + (0 if self.cache else jumps))


def _listed(operands: str) -> int:
    return operands[operands.index("{") :].count(",") + 1


def _cortex_m0plus(block: Sequence[Instruction]) -> int:
    cycles = 0
    for mnemonic, operands in block:
        if "{" in operands:
            cycles += 1 + _listed(operands) + ("pc" in operands)  # with its jump, 3 + N
        else:
            cycles += 2 if mnemonic.startswith(("ldr", "str")) or mnemonic == "bl" else 1
    return cycles


def _address(mnemonic: str, operands: str) -> list[str]:
    """The registers from which a load or store makes its address; none for other instructions."""
    if mnemonic.startswith(("push", "pop")):
        return ["sp"]
    if mnemonic.startswith(("ldm", "stm")):
        return re.findall(r"^\w+", operands)
    return re.findall(r"\w+", operands.partition("[")[2].partition("]")[0])


def _cortex_m3_or_m4(slow: dict[str, int]) -> Callable[[Sequence[Instruction]], int]:
    def cycles_of(block: Sequence[Instruction]) -> int:
        cycles, loaded, computed = 0, None, None
        for mnemonic, operands in block:
            just_loaded, just_computed, loaded, computed = loaded, computed, None, None
            first, address = operands.partition(",")[0], _address(mnemonic, operands)
            cycles += just_computed in address  # no result is forwarded to an address
            if "{" in operands:
                cycles += 1 + _listed(operands)
            elif mnemonic.startswith(("ldrd", "strd")) or (first == "pc" and address):
                cycles += 3
            elif mnemonic.startswith(("ldr", "str")):
                # An access overlaps the load before it, unless it needs that for its address.
                overlaps = just_loaded is not None and just_loaded not in address
                is_simple_store = mnemonic[0] == "s" and re.search(r"\[\w+(, #[^\]]*)?\]", operands)
                cycles += 1 if overlaps or is_simple_store else 2
                loaded = first if mnemonic[0] == "l" else None
            else:
                cycles += next((n for start, n in slow.items() if mnemonic.startswith(start)), 1)
                computed = None if mnemonic.startswith(("cmp", "cmn", "tst", "teq")) else first
        return cycles

    return cycles_of


def _ibex(block: Sequence[Instruction]) -> int:
    slow = {"mul": 3, "mulh": 4, "mulhu": 4, "mulhsu": 4}
    slow |= dict.fromkeys(("div", "divu", "rem", "remu"), 38)
    slow |= dict.fromkeys(("lb", "lbu", "lh", "lhu", "lw", "lwsp", "sb", "sh", "sw", "swsp"), 2)
    # A jump stalls for one cycle, where a taken branch stalls for two.
    slow |= dict.fromkeys(("j", "jr", "jal", "jalr", "ret"), 0)
    return sum(slow.get(mnemonic.removeprefix("c."), 1) for mnemonic, _ in block)


_M4 = {"sdiv": 7, "udiv": 7, "tbb": 4, "tbh": 4}
_M3 = _M4 | {"mla": 2, "mls": 2, "smull": 4, "umull": 4, "smlal": 5, "umlal": 5}

TIMINGS = {
    "Cortex-M0+": Timing(_cortex_m0plus, taken=1),
    "Cortex-M3": Timing(_cortex_m3_or_m4(_M3), taken=2),
    "Cortex-M4": Timing(_cortex_m3_or_m4(_M4), taken=2),
    "Ibex": Timing(_ibex, taken=2, split_fetch=1),
}

M55_TAKEN = 2


def thumb_at(code: bytes, offset: int) -> int:
    """An instruction's bits, with its first half on top. Capstone does not know Helium."""
    first, second = (int.from_bytes(code[at : at + 2], "little") for at in (offset, offset + 2))
    return first << 16 | second if first >= 0xE800 else first


def loop_bytes(bits: int) -> int:
    """How far back LE or LETP goes, which then takes no time; 0 for any other instruction."""
    return (bits & 0x7FE) << 1 | (bits & 0x800) >> 10 if bits & 0xFFCF_F001 == 0xF00F_C001 else 0


def cortex_m55(block: Sequence[int]) -> int:
    cycles, busy = 0, None
    for bits in block:
        unit, takes = None, 1
        if bits & 0xEFA0_1E00 == 0xEC80_0E00:
            unit, takes = "memory", (16 >> (bits >> 7 & 3)) // 2  # gathers move two lanes a cycle
        elif bits & 0xFE00_0F00 == 0xEC00_0B00 and bits & 1 << 21:
            takes = (bits & 0xFF) // 2  # VPUSH and VPOP
        elif bits & 0xEE00_0E00 == 0xEC00_0E00 and bits & 0x01A0_0000:
            unit = "memory"
        elif bits & 0xEC00_0000 == 0xEC00_0000 and bits & 0xFFBF_1FFF != 0xFE31_0F4D:  # not VPST
            unit = "arithmetic"
        elif bits & 0xFE40_0000 == 0xE800_0000:
            takes = -(-(bits & 0xFFFF).bit_count() // 2)  # LDM and STM
        elif bits & ~0x09FF == 0xB400 or bits & ~0x0FFF == 0xC000:
            takes = -(-(bits & (0xFF if bits >= 0xC000 else 0x1FF)).bit_count() // 2)
        elif loop_bytes(bits):
            continue
        cycles, busy = cycles + takes + (unit is not None and unit == busy), unit
    return cycles


def avr_is_long(bits: int) -> bool:
    """LDS, STS, JMP and CALL take two words."""
    return bits & 0xFC0F == 0x9000 or bits & 0xFE0C == 0x940C


def avr(bits: int, address_bytes: int) -> int:
    """The cycles of an instruction, but for the one that any change of flow takes."""
    if bits & 0xFE0C == 0x9004 or bits & 0xFFEF == 0x95C8:  # LPM and ELPM
        return 3
    if bits & 0xFE0E == 0x940E or bits == 0x9508:  # CALL and RET
        return 1 + address_bytes
    if bits >> 12 == 0xD:  # RCALL
        return address_bytes
    is_memory = bits & 0xD000 == 0x8000 or bits >> 10 == 0b100100
    return 1 + (
        is_memory or avr_is_long(bits) or bits >> 8 in (2, 3, 0x96, 0x97, *range(0x9C, 0xA0))
    )
