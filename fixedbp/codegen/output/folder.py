"""The output folder: fixedbp's files carry a checksum, so that nobody's work is overwritten."""

import re
import zlib
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from fixedbp import summaries
from fixedbp.errors import InputError
from fixedbp.files import check_writable, write_files

_WORDS = "Written by fixedbp. Checksum {}."
_SEAL = re.compile(
    r'^(?:/\* |# |  "comment": ")Written by fixedbp\. Checksum ([0-9a-f]{8})\.(?: \*/|",)?\n?',
    re.MULTILINE,
)


@dataclass
class Emitted:
    target: str = ""
    written: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        files = summaries.short(", ".join(path.name for path in self.written), 3)
        return summaries.indented(f"Emitted for {self.target}: {files}", *self.notes)


def is_ours(path: Path) -> bool:
    return bool(_SEAL.search(read(path)))


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def update(
    generated: dict[Path, str], starters: dict[Path, str], outdated: list[Path], force: bool
) -> Emitted:
    """Generated files follow the model. Starters are the user's to change, and then stay.

    `force` replaces a file that fixedbp did not write, and keeps a copy of it.
    """
    emitted, contents = Emitted(), {}
    for path, text in (generated | starters).items():
        if (path.exists() and not _is_untouched(path)) or path.is_symlink():
            if path in starters:
                emitted.notes.append(f"Left your {path} as it is.")
                continue
            if not force and (path.is_symlink() or not is_ours(path)):
                raise InputError(
                    f"{path}: fixedbp did not write this file, and will not overwrite it: move it, "
                    "choose another --out or --name, or give --force"
                )
            check_writable(path)
            backups = (path.with_name(f"{path.name}.edited{n or ''}") for n in count())
            backup = next(name for name in backups if not name.exists())
            if path.exists():  # a link may lead nowhere
                contents[backup] = path.read_bytes()
                why = "had been edited" if is_ours(path) else "was not fixedbp's"
                emitted.notes.append(f"{path} {why}; that version is now {backup.name}.")
        contents[path] = _sealed(path, text).encode()
        emitted.written.append(path)
    # Headers go last: a new source refuses an old header, but the oldest sources check nothing.
    write_files(dict(sorted(contents.items(), key=lambda item: item[0].suffix == ".h")))
    for path in outdated:
        if _is_untouched(path):
            path.unlink()
            emitted.notes.append(f"Removed {path}, which was emitted for an earlier model.")
    return emitted


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _sealed(path: Path, text: str) -> str:
    if path.suffix == ".json":  # which has no comments
        return text.replace("{\n", f'{{\n  "comment": "{_WORDS.format(_checksum(text))}",\n', 1)
    seal = _WORDS.format(_checksum(text + "\n"))
    return (
        f"{text}\n/* {seal} */\n" if path.suffix in (".c", ".h", ".ino") else f"{text}\n# {seal}\n"
    )


def _is_untouched(path: Path) -> bool:
    text = read(path)
    seal = _SEAL.search(text)
    return bool(seal and seal[1] == _checksum(_SEAL.sub("", text)))
