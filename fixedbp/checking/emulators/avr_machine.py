"""AVR chips, in simavr, which counts their cycles exactly."""

import ctypes
import weakref
from collections.abc import Sequence
from functools import cache

import numpy as np

from fixedbp.checking.calls import PAINT, Invocation
from fixedbp.checking.emulators import timing
from fixedbp.checking.emulators.image import Image
from fixedbp.checking.emulators.machine import (
    FaultError,
    Machine,
    MeasuredCost,
    Measurement,
    Mode,
    Price,
    hung,
)
from fixedbp.checking.emulators.native import native_library
from fixedbp.checking.emulators.placement import Placement
from fixedbp.codegen.targets import Target
from fixedbp.errors import CheckError, MissingToolError

_DATA_SPACE = 0x80_0000  # where the linker puts RAM
_RAM_START, _RAM_END = 0x200, 0xFFF0
_RETURNED, _FAULTED = 0, 1
_ARGUMENTS = range(24, 6, -2)


@cache
def simavr() -> ctypes.CDLL:
    try:
        loaded = native_library("simavr", "-lsimavr")
    except CheckError as error:
        raise MissingToolError("AVR needs simavr: run `sudo apt install libsimavr-dev`") from error
    pointer, word, long = ctypes.c_void_p, ctypes.c_uint16, ctypes.c_uint32
    loaded.open_core.argtypes = [ctypes.c_char_p, ctypes.c_char_p, long, word]
    loaded.open_core.restype = loaded.memory.restype = pointer
    loaded.memory.argtypes = loaded.close_core.argtypes = [pointer]
    loaded.call.argtypes = [pointer, long, word, ctypes.c_uint64, pointer, long, *[pointer] * 3]
    return loaded


class AvrMachine(Machine):
    @staticmethod
    def require(target: Target) -> ctypes.CDLL:
        return simavr()

    @property
    def cycles_are(self) -> str:
        return "exact"

    def __init__(self, target: Target, image: Image, name: str, multiplies: int) -> None:
        super().__init__(target, image, name, multiplies)
        flash, self._free = bytearray(), _RAM_START
        for address, data in sorted(image.sections.items()):
            if address < _DATA_SPACE:
                flash += bytes(address - len(flash)) + data
        self._core = simavr().open_core(target.cpu.encode(), bytes(flash), len(flash), _RAM_END)
        weakref.finalize(self, simavr().close_core, self._core)
        memory = (ctypes.c_uint8 * 0x10000).from_address(simavr().memory(self._core))
        self._memory = np.ctypeslib.as_array(memory)
        for address, data in image.sections.items():
            if address >= _DATA_SPACE:
                self._free = max(self._free, self._put(address - _DATA_SPACE, data))
        self._owners = self.owners(0, len(flash) + 2)

    def price(self, addresses: Sequence[int], end: int = 0) -> Price:
        words = np.frombuffer(self.image.code[1], "<u2", end // 2)[np.array(addresses) // 2]
        address_bytes = 2 + (self.target.cpu == "atmega2560")
        return Price(sum(timing.avr(bits, address_bytes) for bits in words.tolist()))

    def jump_cycles(self, target: int) -> int:
        return 1

    def _put(self, address: int, data: bytes) -> int:
        if (end := address + len(data)) > _RAM_END - 0x2000:
            raise FaultError("needs more RAM than an AVR can address")
        self._memory[address:end] = np.frombuffer(data, np.uint8)
        return end

    def _call(self, entry: int, call: Invocation, mode: Mode, limit: int) -> Measurement:
        placement = Placement.of(call, self._free)
        self._memory[self._free :] = PAINT[0]  # also the workspace and the stack
        for address, data in placement.contents():
            self._put(address, data)
        self._memory[:32] = 0
        arguments = np.array(placement.arguments(placement.end(self._free))).astype("<u2")
        for register, value in zip(_ARGUMENTS, arguments, strict=False):
            self._put(register, value.tobytes())
        stacked = arguments[len(_ARGUMENTS) :].view(np.uint8)
        stack = _RAM_END - len(stacked)
        self._memory[stack + 1 : _RAM_END + 1] = stacked
        costs, lowest = np.zeros((self.layers + 1, 2), np.uint64), ctypes.c_uint16()
        owners = self._owners.ctypes.data, len(self._owners)
        visits = np.zeros(len(self._owners), np.uint32)
        results = costs.ctypes.data, visits.ctypes.data, ctypes.byref(lowest)
        ending = simavr().call(self._core, entry, stack, limit, *owners, *results)
        if ending != _RETURNED:
            raise FaultError("faulted") if ending == _FAULTED else hung(limit)
        returned = int.from_bytes(self._memory[24:26].tobytes(), "little", signed=True)
        answer = placement.answer(returned, lambda at, size: self._memory[at:][:size].tobytes())
        ran = np.flatnonzero(visits).tolist()
        instructions, cycles = costs.T.tolist()
        cost = MeasuredCost(instructions, cycles, [([2 * at], int(visits[at])) for at in ran])
        return answer, cost, stack - lowest.value
