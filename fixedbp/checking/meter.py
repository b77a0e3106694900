"""Builds for one core, and what their calls cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fixedbp.checking.calls import Function, Invocation, differences
from fixedbp.checking.emulation import Toolchain
from fixedbp.errors import DoesNotFitError

if TYPE_CHECKING:
    from fixedbp.checking.emulators.machine import Machine

_MOST_WATCHED_MULTIPLIES = 30_000


@dataclass
class Meter:
    """Every answer that it gets is also compared with the simulator's."""

    toolchain: Toolchain
    level: str
    work: Path
    multiplies: int
    """The work of one inference, which sets how long a call may run."""
    name: str = "model"
    differences: dict[str, str] = field(default_factory=dict)

    def check(self, machine: "Machine", calls: Sequence[Invocation]) -> None:
        self.differences |= differences(calls, machine.run(calls), self.name)

    def start(self, files: list[Path], functions: list[Function]) -> "Machine":
        return self.toolchain.start(
            files, self.name, functions, self.level, self.work, self.multiplies
        )

    def costs(
        self, machine: "Machine", calls: Sequence[Invocation]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Instructions and cycles, by call and layer."""
        answers, costs = zip(*map(machine.measure, calls), strict=True)
        self.differences |= differences(calls, answers, self.name)
        instructions, cycles = np.swapaxes([cost[:2] for cost in costs], 0, 1)
        return instructions, cycles

    def check_limit(self, ram: int, max_ram: int | None) -> None:
        """The plan could only allow for a stack, which now has been measured."""
        if max_ram and ram > max_ram:
            raise DoesNotFitError(
                f"Built by {self.toolchain.compiler.description} {self.level}, an inference takes "
                f"{ram:,} bytes of RAM, which is past --max-ram {max_ram}: its stack is deeper "
                f"than was allowed for. Give a limit that is lower by {ram - max_ram:,}."
            )

    def check_flash_limit(self, flash: int, max_flash: int | None) -> None:
        """The plan allows for -O2 and -Os, and other flags may give more code."""
        if max_flash and flash > max_flash:
            raise DoesNotFitError(
                f"Built by {self.toolchain.compiler.description} {self.level}, the network takes "
                f"{flash:,} bytes of flash, which is past --max-flash {max_flash}: its code is "
                f"larger than was allowed for. Give a limit that is lower by {flash - max_flash:,}."
            )

    def stack(self, machine: "Machine", calls: Sequence[Invocation]) -> int:
        """A large network is not watched access by access, which would take minutes."""
        gauge = machine.watch if self.multiplies <= _MOST_WATCHED_MULTIPLIES else machine.paint
        answers, depths = zip(*map(gauge, calls), strict=True)
        self.differences |= differences(calls, answers, self.name)
        return int(max(depths))
