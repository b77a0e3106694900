"""TFLite flatbuffers. Integer models keep their integers; float16 and hybrid ones are floats."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fixedbp.errors import InputError
from fixedbp.graph import Port
from fixedbp.importers import builder
from fixedbp.importers.exact.reals import with_integers
from fixedbp.importers.tflite.dilation import with_dilations
from fixedbp.importers.tflite.file import File
from fixedbp.importers.tflite.operators import WEIGHTED
from fixedbp.importers.tflite.reader import RECURRENT, read
from fixedbp.importers.tflite.softmax import probabilities_format
from fixedbp.models.model import Model, QuantizedModel
from fixedbp.models.prequantized import Prequantized
from fixedbp.numeric.file_softmax import FileSoftmax

_PROMISE = "The integers are the file's own, and are computed as TFLite Micro computes them."
_LEGACY_PROMISE = (
    "The integers are the file's own, and are rounded as in TFLite's reference kernels. "
    "TFLite Micro no longer runs such a file, whose weights are uint8."
)
_HYBRID_NOTE = (
    "This is a hybrid file: only its weights are integers, and it computes in floats. So it is "
    "read as a float model, with no integers to keep."
)
_PADDING_NOTE = (
    "Its SPACE_TO_BATCH_ND pads with real zeros, as in training and in LiteRT. TFLite Micro's "
    "kernel pads with whatever its arena held, and so can give other outputs."
)


def load(path: Path) -> Model:
    return from_bytes(path.read_bytes())


def from_bytes(content: bytes) -> Model:
    if content[4:8] != b"TFL3":
        raise InputError("not a TFLite file")
    file = File(content)
    file.operators = with_dilations(file)
    made = [number for operator in file.operators for number in operator.outputs]
    if not any(map(file.format, made + file.inputs)):
        is_hybrid = any(file.steps(number) is not None for number in _weights(file))
        return _in_reals(file).noting(*[_HYBRID_NOTE] * is_hybrid)
    has_floats = any(file.is_float(n) for n in made if n not in file.outputs)
    readings = partial(_in_integers, file), partial(_in_reals, file)
    return with_integers(*readings, has_floats=has_floats)


def _weights(file: File) -> list[int]:
    weighted = (each for each in file.operators if each.name in (*WEIGHTED, *RECURRENT))
    return [operator.inputs[1] for operator in weighted]


def _in_reals(file: File) -> Model:
    model = _with_signature(builder.finish(read(file, keeps_integers=False)), file)
    formats = [format for format in map(file.format, file.inputs) if format]
    if len(formats) < len(file.inputs):
        return model
    ends = np.repeat([format.limits for format in formats], model.network.input_sizes, axis=0)
    return model.with_data(box=(ends[:, 0], ends[:, 1]))


def _in_integers(file: File) -> QuantizedModel:
    first, *others = (outputs := read(file, keeps_integers=True)).values()
    has_softmax = first.is_softmax and not others and first.size <= FileSoftmax.MOST_CLASSES
    is_legacy = any(file.dtype(number) == np.uint8 for number in _weights(file))
    record = Prequantized(
        _LEGACY_PROMISE if is_legacy else _PROMISE,
        not all(map(file.format, file.inputs)),
        _last_softmax(file) if has_softmax else None,
    )
    model, _ = builder.finish_prequantized(outputs, record)
    model = replace(model, source=_with_signature(model.source, file))
    if any(each.dilation and np.any(each.dilation[1]) for each in file.operators):
        return replace(model, source=model.source.noting(_PADDING_NOTE))
    return model


def _with_signature(model: Model, file: File) -> Model:
    """The converter names the tensors itself, and shuffles them. The author knows the signature."""

    def renamed(ports: tuple[Port, ...], side: str) -> tuple[Port, ...]:
        pairs = zip(ports, file.signature_names(side), strict=False)
        return tuple(replace(port, name=name, alias=port.name) for port, name in pairs) or ports

    head = replace(model.head, ports=renamed(model.head.ports, "outputs"))
    return replace(model, head=head).with_front(ports=renamed(model.front.ports, "inputs"))


def _last_softmax(file: File) -> FileSoftmax | None:
    """The softmax that the file ends in, if that is one of bytes."""
    operator = next(each for each in reversed(file.operators) if "SOFTMAX" in each.name)
    logits, output = file.format(operator.inputs[0]), file.format(operator.outputs[0])
    if operator.name != "SOFTMAX" or not (logits and output and logits.bits == 8):
        return None
    output, last = probabilities_format(logits, output), file.format(file.outputs[0])
    output = last if last and last.has_values_of(output) else output
    return FileSoftmax.of(logits.scale * operator.options.take("beta"), output)
