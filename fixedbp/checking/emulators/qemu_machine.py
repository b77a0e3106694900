"""The Cortex-M55, in QEMU. Its MPU guards the arrays, and its limit register gauges the stack."""

import struct
from bisect import bisect_left
from collections.abc import Sequence

from fixedbp.checking.calls import Answer, Invocation
from fixedbp.checking.emulators import timing
from fixedbp.checking.emulators.block_log import BlockLog
from fixedbp.checking.emulators.image import Image, Origins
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
from fixedbp.checking.emulators.qemu import ANSWER, MpuRegion, QemuBoard, qemu
from fixedbp.codegen.targets import Target

# All lie in the board's DDR memory, as its flash and RAM are too small for some networks.
_ORIGINS = Origins(flash=0x6000_0000, ram=0x7000_0000)
_STACK = range(0x7800_0000, 0x7FFF_F000)  # above it lie the arguments that no register takes
_RAM = MpuRegion(_ORIGINS.ram, 0x8000_0000, True)
_INPUT, _OUTPUT = MpuRegion(0x8100_0000, 0x8300_0000), MpuRegion(0x8400_0000, 0x8600_0000, True)
_WORKSPACE = MpuRegion(0x9000_0000, 0xA000_0000, True)
_STACK_STEP = 8  # of the limit register
_WATCHDOG = 2
_OUTSIDE, _STACK_OVERFLOW, _MISALIGNED = 1 << 1, 1 << 20, 1 << 24  # in the fault status


class _StackOverflowError(FaultError):
    pass


class QemuMachine(Machine):
    origins = _ORIGINS

    @staticmethod
    def require(target: Target) -> str:
        return qemu()

    def __init__(self, target: Target, image: Image, name: str, multiplies: int) -> None:
        super().__init__(target, image, name, multiplies)
        flash = [at + len(data) for at, data in image.sections.items() if at < _ORIGINS.ram]
        self._flash = MpuRegion(_ORIGINS.flash, -(-max(flash) // 1024) * 1024, is_code=True)
        self._code = image.sections[_ORIGINS.flash]
        owners = self.owners(_ORIGINS.flash, _ORIGINS.flash + len(self._code))
        self._log = BlockLog(
            _ORIGINS.flash, owners, self.layers, ANSWER, self.price, timing.M55_TAKEN
        )
        self._boards: dict[bool, QemuBoard] = {}

    def _call(self, entry: int, call: Invocation, mode: Mode, limit: int) -> Measurement:
        placement = Placement.of(call, _INPUT.start, _OUTPUT.start)
        if mode == "watch":  # the MPU guards one end of one input and one output at a time
            for moved in _at_edges(call, placement):
                self._run(entry, moved, limit)
        answer, cost = self._run(entry, placement, limit, is_traced=mode == "count")

        def fits(steps: int) -> bool:
            try:
                self._run(entry, placement, limit, _STACK[len(_STACK) - steps * _STACK_STEP :])
            except _StackOverflowError:
                return False
            return True

        if mode in ("run", "count"):
            return answer, cost, 0
        most = 64
        while not fits(most):
            most *= 4
        return answer, cost, bisect_left(range(most), True, key=fits) * _STACK_STEP

    def _run(
        self,
        entry: int,
        placement: Placement,
        limit: int,
        stack: range = _STACK,
        is_traced: bool = False,
    ) -> tuple[Answer, MeasuredCost]:
        board, arguments = self._board(is_traced), placement.arguments(_WORKSPACE.start)
        for address, data in placement.contents():
            board.write(address, data)
        if stacked := arguments[4:]:
            board.write(_STACK.stop, struct.pack(f"<{len(stacked)}I", *stacked))
        regions = [self._flash, _RAM, _INPUT, _OUTPUT, _WORKSPACE]
        board.start(entry, arguments[:4], stack, regions, limit)
        try:
            cost = self._log.follow(board.log, entry, limit) if is_traced else MeasuredCost([], [])
        except FaultError:
            self._boards.pop(True).close()
            raise
        ending = board.ending()
        if ending.exception == _WATCHDOG:
            raise hung(limit)
        if ending.fault_status & _STACK_OVERFLOW:
            raise _StackOverflowError("overflows the stack")
        if ending.fault_status & _OUTSIDE:
            raise FaultError(f"reaches outside its arrays at address {ending.fault_address:#x}")
        if ending.fault_status & _MISALIGNED:
            raise FaultError("makes a misaligned access, which the real core traps")
        if ending.exception:
            raise FaultError(f"faulted, with the status {ending.fault_status:#x}")
        return placement.answer(ending.result, board.read), cost

    def _board(self, is_traced: bool) -> QemuBoard:
        if is_traced not in self._boards:
            code = range(_ORIGINS.flash, _ORIGINS.flash + len(self._code))
            self._boards[is_traced] = board = QemuBoard(self.target, code if is_traced else None)
            for address, data in self.image.sections.items():
                board.write(address, data)
        return self._boards[is_traced]

    def jump_cycles(self, target: int) -> int:
        return timing.M55_TAKEN

    def price(self, addresses: Sequence[int], end: int = 0) -> Price:
        code = [timing.thumb_at(self._code, address - _ORIGINS.flash) for address in addresses]
        end = addresses[-1] + (4 if code[-1] >> 16 else 2)
        return Price(timing.cortex_m55(code), (end, end - timing.loop_bytes(code[-1])))


def _at_edges(call: Invocation, placement: Placement) -> tuple[Placement, Placement]:
    """With the first array of each region at its start; and with the last at its end."""
    arrays, starts, ends = call.arrays, placement.addresses.copy(), placement.addresses.copy()
    for region in (_INPUT, _OUTPUT):
        if own := [n for n, array in enumerate(arrays) if array.is_written == (region is _OUTPUT)]:
            starts[own[0]], ends[own[-1]] = region.start, region.end - len(arrays[own[-1]].data)
    return Placement(call, starts), Placement(call, ends)
