"""Models made elsewhere. Each file format is one module with a `load(path)`."""

import re
from importlib import import_module
from pathlib import Path

from fixedbp.errors import InputError, needs_extra
from fixedbp.importers.lengths import Length
from fixedbp.models.model import Model

_BY_SUFFIX = {
    ".mat": "matlab",
    ".onnx": "onnx",
    ".tflite": "tflite",
    ".lite": "tflite",
    ".h5": "keras",
    ".hdf5": "keras",
    ".keras": "keras",
    ".json": "keras",
} | dict.fromkeys((".h", ".hpp", ".c", ".cc", ".cpp", ".inc", ".ino"), "c_array")
_MARKS = {
    "matlab": rb"# Created by Octave|MATLAB ",
    "tflite": rb".{4}TFL3",
    "manifest": rb'.{0,3}\s*\{.*"micro"\s*:\s*\{',
}
_WITH_OPEN_LENGTHS = ("onnx", "keras")
_PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".ckpt")


def load(path: Path, length: Length) -> Model:
    suffix = path.suffix.lower()
    if suffix in _PICKLES:
        raise InputError(
            "a pickle can run any code, so it is never opened: export the model to ONNX, or pass "
            "the model itself to fixedbp.load in Python"
        )
    with path.open("rb") as stream:
        start = stream.read(4096)
    # A file's own mark counts for more than its name.
    marked = [name for name, mark in _MARKS.items() if re.match(mark, start, re.DOTALL)]
    if not marked and suffix not in _BY_SUFFIX:
        raise InputError(f"not a model file: fixedbp reads .npz, {', '.join(_BY_SUFFIX)}")
    kind = marked[0] if marked else _BY_SUFFIX[suffix]
    with needs_extra("import", f"Reading {suffix} files"):
        importer = import_module(f"{__name__}.{kind}")
    model: Model = (
        importer.load(path, length) if kind in _WITH_OPEN_LENGTHS else importer.load(path)
    )
    return model
