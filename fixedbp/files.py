"""Careful reading and atomic writing."""

import math
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedbp import limits
from fixedbp.errors import InputError, parsing

PathLike: TypeAlias = str | os.PathLike[str]
Arrays: TypeAlias = dict[str, NDArray[Any]]

_NPZ = ".npz file"


def bundled(name: str) -> Path:
    """`templates` or `data`: inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def check_file(path: Path) -> None:
    """Refuse what no reader should be given."""
    if not path.is_file():
        raise InputError("is not a file" if path.exists() else "no such file")
    size = path.stat().st_size
    if size == 0:
        raise InputError("the file is empty")
    limits.FILE_BYTES.check(size)
    with path.open("rb") as stream:
        if stream.read(64).startswith(b"version https://git-lfs"):
            raise InputError("this is a Git LFS pointer, not the file itself: run `git lfs pull`")


def open_zip(file: Path | IO[bytes]) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    limits.UNPACKED_BYTES.check(sum(member.file_size for member in archive.infolist()))
    return archive


def read_npz(path: Path, only: str | None = None) -> Arrays:
    with parsing(_NPZ):
        archive = open_zip(path)
    with archive:
        arrays = {}
        for member in [f"{only}.npy"] if only else archive.namelist():
            if (name := member.removesuffix(".npy")) == member:
                raise InputError(f"this zip file holds {name!r}, so numpy.savez did not write it")
            with parsing(_NPZ):
                stream = archive.open(member)
            with stream:
                arrays[name] = _read_array(stream, name, _NPZ)
        return arrays


def read_npy(path: Path) -> NDArray[Any]:
    with path.open("rb") as stream:
        return _read_array(stream, "the array", ".npy file")


def _read_array(stream: Any, name: str, kind: str) -> NDArray[Any]:
    npy = np.lib.format
    with parsing(kind):
        major, _ = npy.read_magic(stream)
        read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(
            f"{name} holds Python objects, which are never unpickled: save it as numbers or text"
        )
    limits.UNPACKED_BYTES.check(math.prod(shape) * dtype.itemsize)
    with parsing(kind):
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def real_numbers(values: Any, name: str) -> NDArray[Any]:
    """`values` as an array, or a message that says where it is not a finite number."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"the samples of {name} are not all shaped alike") from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must hold real numbers, not {array.dtype.name}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        value = "NaN" if np.isnan(array[tuple(where)]) else "inf"
        raise InputError(f"{name}{where or ''} is {value}")
    return array


def check_writable(path: Path) -> None:
    """Refuse an output path before the work, not after it."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"{path}: {folder.name} is a file, not a folder")


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, then move them in, so a failure changes nothing."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.tmp") for path in contents}
    for path in contents:
        check_writable(path)
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(contents[path])
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from error
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
