"""A linked firmware image: its bytes, its symbols and its sizes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from fixedbp.checking.compilers import Compiler
from fixedbp.codegen.output.packages import FLAGS
from fixedbp.codegen.targets import Target

FLASH_START, RAM_START = 0x10000, 0x2000_0000
_INTERFACE = ("run_front", "run_layers", "classify", "decide")
_SCRIPT = """SECTIONS {{
    . = {flash};
    .text : {{ *(.literal .literal.*) *(.text .text.*) }}
    .rodata : {{ *(.rodata .rodata.* .srodata .srodata.*) }}
    . = MAX(., {ram});
    .data : {{ *(.data .data.* .sdata .sdata.*) }}
    .bss : {{ *(.bss .bss.* .sbss .sbss.* COMMON) }}
    ASSERT(. <= {end}, "it will not fit in region")
    /DISCARD/ : {{ *(.ARM.exidx*) *(.ARM.extab*) *(.eh_frame*) }}
}}
"""


class Origins(NamedTuple):
    flash: int = FLASH_START
    ram: int = RAM_START
    """RAM starts here, or at the end of the flash if that is later."""
    end: int = 0xFFFF_FFFF


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + self.size)

    @property
    def is_library(self) -> bool:
        """Whether it is one of the compiler's own routines."""
        return self.name.startswith("__")

    @property
    def owner(self) -> int | None:
        """The layer whose time this function is, or 0 for none; None if that of its caller."""
        name = self.name.partition(".")[0]
        if name in _INTERFACE or re.fullmatch(r"row_tiles[0-9]+(_to_[0-9]+)?", name):
            return 0
        match = re.fullmatch(r"layer([0-9]+)(_(top|bottom)[0-9]*)?", name)
        return int(match[1]) if match else None


@dataclass(frozen=True)
class Image:
    sections: dict[int, bytes]
    """The bytes at each address. What is only reserved is given as zeros."""
    functions: dict[str, Symbol]
    flash_bytes: int
    constant_bytes: int
    static_ram_bytes: int

    @property
    def code(self) -> tuple[int, bytes]:
        """The first section, and its address."""
        return min(self.sections.items())

    def function_at(self, address: int) -> Symbol | None:
        return next((each for each in self.functions.values() if address in each.addresses), None)

    @classmethod
    def link(
        cls,
        compiler: Compiler,
        target: Target,
        sources: Sequence[Path],
        entries: Sequence[str],
        level: str,
        output: Path,
        origins: Origins,
    ) -> Self:
        """Links only what `entries` reach, with no C library and no start-up code."""
        flags: list[str | Path] = ["-std=c99", *FLAGS, *level.split(), "-iquote", sources[0].parent]
        flags += ["-Wl,--gc-sections", f"-Wl,-e,{entries[0]}"]
        if target.architecture == "avr":
            flags += ["-nostdlib", *(f"-Wl,-u,{entry}" for entry in entries)]
        else:
            script = output.with_suffix(".ld")
            sections = _SCRIPT.format(**origins._asdict())
            script.write_text(f"EXTERN({' '.join(entries)})\n{sections}")
            flags += ["-T", script, *(["-nostdlib"] if compiler.libraries else [])]
        with compiler.build([*flags, *sources], output).open("rb") as stream:
            return cls._read(ELFFile(stream))

    @classmethod
    def _read(cls, elf: ELFFile) -> Self:
        loaded = [
            s for s in elf.iter_sections() if s["sh_flags"] & SH_FLAGS.SHF_ALLOC and s["sh_size"]
        ]
        symbols = list(elf.get_section_by_name(".symtab").iter_symbols())  # type: ignore[union-attr]
        objects = [s for s in symbols if s["st_info"]["type"] == "STT_OBJECT"]
        reserved = [n for n, s in enumerate(elf.iter_sections()) if s["sh_type"] == "SHT_NOBITS"]
        thumb_bit = 1 if elf["e_machine"] == "EM_ARM" else 0
        return cls(
            {section["sh_addr"]: section.data() for section in loaded},
            {
                s.name: Symbol(s.name, s["st_value"] & ~thumb_bit, s["st_size"])
                for s in symbols
                if s["st_info"]["type"] == "STT_FUNC"
            },
            sum(s["sh_size"] for s in loaded if s["sh_type"] != "SHT_NOBITS"),
            sum(s["st_size"] for s in objects if s["st_shndx"] not in reserved),
            sum(s["sh_size"] for s in loaded if s["sh_flags"] & SH_FLAGS.SHF_WRITE),
        )
