"""Hexagon and Xtensa, each in a QEMU process that runs templates/check/process.c.j2.

Neither traps a read outside the caller's arrays, or a misaligned access.
"""

import struct
import threading

from fixedbp.checking.calls import Invocation
from fixedbp.checking.compilers import program
from fixedbp.checking.emulators.block_log import BlockLog, log_options
from fixedbp.checking.emulators.image import Image, Origins
from fixedbp.checking.emulators.machine import (
    FaultError,
    Machine,
    MeasuredCost,
    Measurement,
    Mode,
    hung,
)
from fixedbp.checking.emulators.monitor import Monitor
from fixedbp.checking.emulators.placement import Placement
from fixedbp.codegen.output.render import render
from fixedbp.codegen.targets import Target

_RETURNED = 0x20_0000
_ORIGINS = Origins(flash=0x100_0000, ram=0x800_0000)
_INPUT, _OUTPUT, _WORKSPACE, _END = 0x1800_0000, 0x1A00_0000, 0x1C00_0000, 0x2C00_0000
_SCRIPT = f"""ENTRY(_start) PHDRS {{ all PT_LOAD FLAGS(7); }} SECTIONS {{
    .text {_RETURNED} : {{ *(.returned) *(.literal* .text* .rodata*) }} :all
    .bss : {{ *(.bss*) . = ABSOLUTE({_END}); }} :all
    /DISCARD/ : {{ *(.eh_frame*) }}
}}
"""
_FILL, _SHOW, _CALL = range(3)
_ARGUMENTS = 127  # as many as C99 lets a function count on
_PAINTED_BYTES = 0x10_0000
_LEAST_SECONDS, _INSTRUCTIONS_A_SECOND = 10, 20_000_000
_OPTIONS = {"hexagon": (), "xtensa": ("-cpu", "lx106")}


class ProcessMachine(Machine):
    origins = _ORIGINS
    flags = ("-nostdlib",)

    @staticmethod
    def require(target: Target) -> str:
        return program(f"qemu-{target.architecture}", target.name, "qemu-user")

    @property
    def cycles_are(self) -> str:
        unit = "packet" if self.target.architecture == "hexagon" else "instruction"
        return f"taken as one for each {unit}, with no stalls"

    def __init__(self, target: Target, image: Image, name: str, multiplies: int) -> None:
        super().__init__(target, image, name, multiplies)
        self._code = range(_ORIGINS.flash, _ORIGINS.flash + len(image.sections[_ORIGINS.flash]) + 2)
        owners = self.owners(self._code.start, self._code.stop)
        self._log = BlockLog(self._code.start, owners, self.layers, _RETURNED, self.price)
        self._processes: dict[bool, _Process] = {}

    def _call(self, entry: int, call: Invocation, mode: Mode, limit: int) -> Measurement:
        is_traced = mode == "count"
        process = self._processes.pop(is_traced, None) or self._start(is_traced)
        placement = Placement.of(call, _INPUT, _OUTPUT)
        for address, data in placement.contents():
            process.send(_FILL, address, len(data), data=data)
        painted = _PAINTED_BYTES * (mode in ("paint", "watch"))
        process.send(_CALL, entry, painted, *placement.arguments(_WORKSPACE))
        cost = self._log.follow(process.log, entry, limit) if is_traced else MeasuredCost([], [])
        returned, depth = struct.unpack("<iI", process.receive(8, limit))
        answer = placement.answer(returned, process.show)
        self._processes[is_traced] = process  # only one that has not failed serves again
        return answer, cost, depth

    def _start(self, is_traced: bool) -> "_Process":
        target = self.target
        options = log_options(self._code, _RETURNED) if is_traced else []
        command = [self.require(target), *_OPTIONS[str(target.architecture)], *options]
        process = _Process(target, render("check/process.c", count=_ARGUMENTS), _SCRIPT, command)
        for address, data in self.image.sections.items():
            process.send(_FILL, address, len(data), data=data)
        return process


class _Process(Monitor):
    def send(self, *words: int, data: bytes = b"") -> None:
        padded = [word & 0xFFFF_FFFF for word in words] + [0] * (3 + _ARGUMENTS - len(words))
        try:
            self.requests.write(struct.pack(f"<{3 + _ARGUMENTS}I", *padded) + data)
            self.requests.flush()
        except OSError as error:
            raise FaultError("cannot run: QEMU has stopped") from error

    def show(self, address: int, size: int) -> bytes:
        self.send(_SHOW, address, size)
        return self.receive(size, size)

    def receive(self, size: int, limit: int) -> bytes:
        """Waits for as long as `limit` instructions take on a slow computer."""
        watchdog = threading.Timer(
            _LEAST_SECONDS + limit / _INSTRUCTIONS_A_SECOND, self.process.kill
        )
        watchdog.start()
        try:
            data = self.replies.read(size)
        finally:
            watchdog.cancel()
        if len(data) < size:
            raise hung(limit) if self.process.wait() == -9 else FaultError("faulted")
        return data
