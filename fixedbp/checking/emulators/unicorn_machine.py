"""Arm and RISC-V cores, in Unicorn."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import capstone
import unicorn
from unicorn import arm_const, riscv_const

from fixedbp.checking.calls import PAINT, Invocation
from fixedbp.checking.emulators.image import FLASH_START, RAM_START, Image
from fixedbp.checking.emulators.machine import (
    FaultError,
    Machine,
    MeasuredCost,
    Measurement,
    Mode,
    Price,
    hung,
)
from fixedbp.checking.emulators.placement import Placement
from fixedbp.checking.emulators.tally import BlockCounter
from fixedbp.checking.emulators.timing import TIMINGS, Instruction, Waits
from fixedbp.codegen.targets import Target

_RETURN = FLASH_START - 0x1000
_RAM_BYTES, _BUFFER_BYTES = 0x1000_0000, 0x200_0000
_STACK = RAM_START + _RAM_BYTES - 0x1000  # above it lie the arguments that no register takes
_INPUT, _OUTPUT = 0x3800_0000, 0x4000_0000
_WORKSPACE = 0x6000_0000
_PAINTED_BYTES = 0x10_0000


@dataclass(frozen=True)
class _Family:
    emulator: tuple[int, int]
    disassembler: tuple[int, int]
    arguments: tuple[int, ...]
    stack: int
    link: int
    counter: int
    thumb: int


_FAMILIES = {
    "arm": _Family(
        # Not UC_MODE_MCLASS, which forces a Cortex-M33 whatever the model.
        (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB),
        (capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS),
        tuple(getattr(arm_const, f"UC_ARM_REG_R{n}") for n in range(4)),
        arm_const.UC_ARM_REG_SP,
        arm_const.UC_ARM_REG_LR,
        arm_const.UC_ARM_REG_PC,
        thumb=1,
    ),
    "riscv": _Family(
        (unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32),
        (capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC),
        tuple(getattr(riscv_const, f"UC_RISCV_REG_A{n}") for n in range(8)),
        riscv_const.UC_RISCV_REG_SP,
        riscv_const.UC_RISCV_REG_RA,
        riscv_const.UC_RISCV_REG_PC,
        thumb=0,
    ),
}
_MODELS = {
    "Cortex-M0+": arm_const.UC_CPU_ARM_CORTEX_M0,
    "Cortex-M3": arm_const.UC_CPU_ARM_CORTEX_M3,
    "Cortex-M4": arm_const.UC_CPU_ARM_CORTEX_M4,
    "Cortex-M7": arm_const.UC_CPU_ARM_CORTEX_M7,
    "Cortex-M33": arm_const.UC_CPU_ARM_CORTEX_M33,
}
_THUMB_2 = ("Cortex-M3", "Cortex-M4", "Cortex-M7", "Cortex-M33")
_IT_STATE = 0x0600_FC00


class UnicornMachine(Machine):
    @staticmethod
    def require(target: Target) -> None:
        """It comes with the `sim` extra."""

    def __init__(self, target: Target, image: Image, name: str, multiplies: int) -> None:
        super().__init__(target, image, name, multiplies)
        self._core, self._family = target.cpu, _FAMILIES[str(target.architecture)]
        self._disassembler = capstone.Cs(*self._family.disassembler)
        ends = [address + len(data) for address, data in image.sections.items()]
        self._flash_end = max(end for end in ends if end < RAM_START)
        self._statics_end = max(RAM_START, *ends)
        self._emulators: dict[str, unicorn.Uc] = {}
        self._blocks: dict[tuple[int, int], tuple[list[int], int]] = {}
        code_end = max(symbol.address + symbol.size for symbol in image.functions.values())
        owners = self.owners(FLASH_START, code_end)
        self._timing = TIMINGS[target.tuning.cpu]
        self._delays = self._timing.delays(image.sections[FLASH_START])
        self._tally = BlockCounter(FLASH_START, owners, self._delays, self.layers)
        self._waits = Waits.of(target)
        self._allowed: list[range] = []
        self._fault: str | None = None
        self._lowest = _STACK

    def _call(self, entry: int, call: Invocation, mode: Mode, limit: int) -> Measurement:
        hooks: Mode = "run" if mode == "paint" else mode  # so that the two share their static data
        if hooks not in self._emulators:
            self._emulators[hooks] = self._new_emulator(hooks)
        emulator, family = self._emulators[hooks], self._family
        placement = Placement.of(call, _INPUT, _OUTPUT)
        for address, data in placement.contents():
            emulator.mem_write(address, data)
        arguments = placement.arguments(_WORKSPACE)
        registers = family.arguments[: 6 if self.target.name == "rv32ec" else None]
        for register, value in zip(registers, arguments, strict=False):
            emulator.reg_write(register, value)
        stacked = b"".join(struct.pack("<I", value) for value in arguments[len(registers) :])
        emulator.mem_write(_STACK, stacked)
        emulator.reg_write(family.stack, _STACK)
        emulator.reg_write(family.link, _RETURN | family.thumb)
        self._allowed = [
            range(FLASH_START, self._flash_end + 1),
            range(RAM_START, _STACK + len(stacked) + 1),
            range(_WORKSPACE, _WORKSPACE + _RAM_BYTES),
            *(range(span.start, span.stop + 1) for span in placement.spans),
        ]
        self._tally.begin(entry)
        if mode == "paint":
            emulator.mem_write(_STACK - _PAINTED_BYTES, PAINT * _PAINTED_BYTES)
        self._fault, self._lowest = None, _STACK
        try:
            emulator.emu_start(entry | family.thumb, _RETURN, count=limit)
        except unicorn.UcError as error:
            self._fault = (
                self._fault or f"faulted at {emulator.reg_read(family.counter):#x}: {error}"
            )
        if self._fault:
            raise FaultError(self._fault)
        if emulator.reg_read(family.counter) != _RETURN:
            raise hung(limit)
        returned = (emulator.reg_read(family.arguments[0]) ^ 0x8000_0000) - 0x8000_0000
        depth = _STACK - self._lowest
        if mode == "paint":
            depth = len(emulator.mem_read(_STACK - _PAINTED_BYTES, _PAINTED_BYTES).lstrip(PAINT))
        return placement.answer(returned, emulator.mem_read), self._cost(entry), depth

    def _new_emulator(self, mode: Mode) -> unicorn.Uc:
        emulator = unicorn.Uc(*self._family.emulator)
        if self._core in _MODELS:
            emulator.ctl_set_cpu_model(_MODELS[self._core])
        flash_bytes = (self._flash_end - _RETURN + 0x1FFF) & ~0xFFF
        emulator.mem_map(_RETURN, flash_bytes, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        writable = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
        emulator.mem_map(RAM_START, _RAM_BYTES, writable)
        for address, data in self.image.sections.items():
            emulator.mem_write(address, data)
        emulator.mem_map(_WORKSPACE, _RAM_BYTES, writable)
        emulator.mem_map(_INPUT, _BUFFER_BYTES, unicorn.UC_PROT_READ)
        emulator.mem_map(_OUTPUT, _BUFFER_BYTES, writable)
        if mode == "count":
            self._tally.attach(emulator)
            if self._waits.states:
                status = arm_const.UC_ARM_REG_CPSR * (self._core in _THUMB_2)
                self._tally.attach_to_flash(emulator, self._flash_end, self._waits.cache, status)
        elif mode == "watch":
            emulator.hook_add(unicorn.UC_HOOK_BLOCK, self._on_block)
            emulator.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, self._on_access)
        return emulator

    def _on_block(self, emulator: unicorn.Uc, *_: Any) -> None:
        self._lowest = min(self._lowest, emulator.reg_read(self._family.stack))

    def _on_access(self, emulator: unicorn.Uc, _: int, address: int, size: int, *__: Any) -> None:
        # To call this hook inside an IT block, Unicorn stores that block's state and leaves it
        # there, where it would make later instructions conditional.
        if (
            self._core in _THUMB_2
            and (status := emulator.reg_read(arm_const.UC_ARM_REG_CPSR)) & _IT_STATE
        ):
            emulator.reg_write(arm_const.UC_ARM_REG_CPSR, status & ~_IT_STATE)
        problem = None
        if not any(address in span and address + size in span for span in self._allowed):
            problem = "reaches outside its arrays"
        elif address % min(size, 4) and not self._may_be_misaligned(emulator):
            problem = "makes a misaligned access, which the real core traps,"
        elif self._statics_end <= address < _STACK:
            self._lowest = min(self._lowest, address, emulator.reg_read(self._family.stack))
        if problem and not self._fault:
            self._fault = f"{problem} at address {address:#x}"
            emulator.emu_stop()

    def _may_be_misaligned(self, emulator: unicorn.Uc) -> bool:
        """Only Thumb-2 cores allow it, and only for single loads and stores."""
        if self._core not in _THUMB_2:
            return False
        counter = emulator.reg_read(self._family.counter)
        mnemonic, operands = self._disassemble(counter, 4)[counter]
        return not mnemonic.startswith(("ldrd", "strd")) and "{" not in operands

    def _disassemble(self, address: int, size: int) -> dict[int, Instruction]:
        code = self.image.sections[FLASH_START][
            address - FLASH_START : address - FLASH_START + size
        ]
        return {each[0]: each[2:] for each in self._disassembler.disasm_lite(code, address)}

    def price(self, addresses: Sequence[int], end: int = 0) -> Price:
        """Any load may be of the flash."""
        code = list(self._disassemble(addresses[0], end - addresses[0]).values())
        loads = sum(mnemonic.startswith("ld") for mnemonic, _ in code)
        return Price(self._timing.block(code) + self._waits.cycles(0, loads))

    def jump_cycles(self, target: int) -> int:
        delay = self._delays[(target - FLASH_START) // 2 % len(self._delays)]
        return self._timing.taken + self._waits.cycles(1, 0) + int(delay)

    def _cost(self, entry: int) -> MeasuredCost:
        events = zip(self._tally.jumps(), self._tally.misses(), self._tally.stalls, strict=True)
        cycles = [
            self._timing.taken * jumps + self._waits.cycles(jumps, reads) + int(delays)
            for jumps, reads, delays in events
        ]
        instructions, blocks = [0] * len(cycles), defaultdict(list)
        for layer, address, size, times in self._tally.visits():
            if (address, size) not in self._blocks:
                code = self._disassemble(address, size)
                self._blocks[address, size] = list(code), self._timing.block(list(code.values()))
            addresses, price = self._blocks[address, size]
            instructions[layer] += times * len(addresses)
            cycles[layer] += times * price
            blocks[layer].append((addresses, times))
        return MeasuredCost(instructions, cycles, blocks[self.layer_at(entry)])
