"""Models that are objects in Python. Each goes through its framework's own exporter."""

import io
import tempfile
from pathlib import Path
from typing import Any

from fixedbp import importers
from fixedbp.datasets.in_memory import packages_of
from fixedbp.errors import InputError, needs_extra
from fixedbp.importers import scikit_learn
from fixedbp.importers.lengths import Length
from fixedbp.models.model import Model

_KINDS = (
    "a file's path, a PyTorch module, a Keras model, an ONNX ModelProto, the bytes that "
    "TFLiteConverter.convert() gives, or a scikit-learn MLP"
)


def load(source: Any, length: Length) -> Model:
    packages = packages_of(source)
    if "sklearn" in packages:
        return scikit_learn.from_estimator(source)
    with tempfile.TemporaryDirectory() as folder:
        return importers.load(_exported(source, packages, length, Path(folder)), length)


def _exported(source: Any, packages: set[str], length: Length, folder: Path) -> Path:
    path = folder / "model.onnx"
    source = getattr(source, "model_proto", source)  # what torch.onnx.export returns
    # With PyTorch as its backend, a Keras model is a module too.
    if packages & {"keras", "tf_keras"} and hasattr(source, "save"):
        return _saved_by_keras(source, folder / "model.keras")
    if "torch" in packages and hasattr(source, "named_modules"):
        from fixedbp.importers import pytorch

        with needs_extra("import", "Exporting a PyTorch module"):
            pytorch.export(source, length, path)
    elif type(source).__name__ == "ModelProto":
        path.write_bytes(source.SerializeToString())
    elif isinstance(source, bytes | bytearray | memoryview | io.BytesIO):
        content = source.getvalue() if isinstance(source, io.BytesIO) else bytes(source)
        # A TFLite file is known by its mark, and an ONNX file starts with its version's field.
        if content[4:8] != b"TFL3" and content[:1] != b"\x08":
            raise InputError("these bytes are neither a TFLite file nor an ONNX file")
        path.write_bytes(content)
    else:
        raise InputError(
            f"an object of the type {type(source).__name__} is no model: give {_KINDS}"
        )
    return path


def _saved_by_keras(model: Any, path: Path) -> Path:
    if not model.built:
        raise InputError("this Keras model has no weights yet: give it an Input, and train it")
    try:
        model.save(str(path))
    except Exception as error:
        raise InputError(f"Keras cannot save this model: {str(error).strip()[:300]}") from error
    return path
