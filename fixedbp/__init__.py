"""Small neural networks, from float to verified fixed-point C.

Names load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixedbp.checking.bench import bench as bench
    from fixedbp.checking.verify import verify as verify
    from fixedbp.codegen import emit_c as emit_c
    from fixedbp.datasets import ReadOptions as ReadOptions
    from fixedbp.errors import CheckError as CheckError
    from fixedbp.errors import FixedbpError as FixedbpError
    from fixedbp.errors import InputError as InputError
    from fixedbp.errors import MissingToolError as MissingToolError
    from fixedbp.importers.loading import load as load
    from fixedbp.importers.loading import save as save
    from fixedbp.inspection import inspect as inspect
    from fixedbp.learning import Learning as Learning
    from fixedbp.learning import learn as learn
    from fixedbp.learning import restore as restore
    from fixedbp.models.model import Model as Model
    from fixedbp.models.model import QuantizedModel as QuantizedModel
    from fixedbp.prediction import predict as predict
    from fixedbp.quantization import AccuracyLostError as AccuracyLostError
    from fixedbp.quantization import quantize as quantize
    from fixedbp.reporting import report as report
    from fixedbp.training import train as train

    __version__: str

_HOMES = {
    "AccuracyLostError": "quantization",
    "CheckError": "errors",
    "FixedbpError": "errors",
    "InputError": "errors",
    "MissingToolError": "errors",
    "Model": "models.model",
    "QuantizedModel": "models.model",
    "ReadOptions": "datasets",
    "bench": "checking.bench",
    "emit_c": "codegen",
    "inspect": "inspection",
    "Learning": "learning",
    "learn": "learning",
    "restore": "learning",
    "load": "importers.loading",
    "predict": "prediction",
    "quantize": "quantization",
    "report": "reporting",
    "save": "importers.loading",
    "train": "training",
    "verify": "checking.verify",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("fixedbp")
    if name not in _HOMES:
        raise AttributeError(f"module 'fixedbp' has no attribute {name!r}")
    return getattr(import_module(f"fixedbp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
