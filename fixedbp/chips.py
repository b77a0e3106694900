"""Chips and boards, from data/chips.toml, and the room that each leaves for a network."""

import difflib
import math
import tomllib
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeAlias

from fixedbp.errors import InputError
from fixedbp.files import bundled

Part: TypeAlias = Literal[
    "network", "prepare", "small prepare", "frame", "fast frame", "stream", "units", "learning"
]

SMALL_RAM = 2048
"""With no more RAM, a chip has room only for pictures of a single character."""

# Allowances for code that is built for size: on a 32-bit core, and on an AVR.
_CODE_BYTES: dict[Part, tuple[int, int]] = {
    "network": (2400, 3000),
    "prepare": (11_200, 23_000),
    "small prepare": (6200, 11_500),
    "frame": (1700, 3100),
    "fast frame": (4000, 3100),
    "stream": (3800, 9400),
    "units": (1000, 2500),
    "learning": (2000, 3000),
}
_FOR_SPEED = 1.5, 1.2


@dataclass(frozen=True)
class Chip:
    name: str
    summary: str
    target: str
    clock_mhz: float
    flash: int
    ram: int
    source: str
    core: str = ""
    stack: int | None = None
    waits_above: tuple[float, ...] = ()
    cache: tuple[int, int] | None = None
    slow_flash: str = ""
    constants_in_ram: bool = False
    code_bank: int = 0

    def wait_states(self, clock_mhz: float) -> int:
        return sum(clock_mhz > limit for limit in self.waits_above)

    def copied_to_ram(self, code: int, constants: int) -> dict[str, int]:
        """The bytes of RAM that so many of code and of constants take."""
        return {
            "code": self.code_bank and math.ceil(code / self.code_bank) * self.code_bank,
            "constants": constants * self.constants_in_ram,
        }

    @property
    def has_small_ram(self) -> bool:
        return self.ram <= SMALL_RAM

    def code_bytes(self, *parts: Part, for_speed: bool = False) -> int:
        is_avr = self.target.startswith("atmega")
        sized: list[Part] = [
            "small prepare" if p == "prepare" and self.has_small_ram else p for p in parts
        ]
        growth = _FOR_SPEED[is_avr] if for_speed else 1
        return round(sum(_CODE_BYTES[part][is_avr] for part in sized) * growth)

    @property
    def planned_flash(self) -> int:
        """What a model may take. The rest is for start-up and the user's own code."""
        return self.flash - self.flash // 32

    @property
    def most_constants(self) -> int:
        """Constants that lie in RAM get half of it."""
        return self.ram // 2 if self.constants_in_ram else self.flash


@cache
def chips() -> dict[str, Chip]:
    rows = tomllib.loads(bundled("data").joinpath("chips.toml").read_text(encoding="utf-8"))
    for row in rows.values():
        row.update({key: tuple(value) for key, value in row.items() if isinstance(value, list)})
    return {name: Chip(name, **row) for name, row in rows.items()}


def chip_named(name: str) -> Chip:
    if chip := chips().get(name.lower()):
        return chip
    near = difflib.get_close_matches(name.lower(), chips(), 1, 0.8)
    hint = f"the nearest name is {near[0]}" if near else f"the chips are {', '.join(chips())}"
    raise InputError(
        f"there is no chip {name!r}; {hint}. "
        "For another, give --max-bytes to train or quantize, and --target to emit-c or bench"
    )
