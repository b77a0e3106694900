"""When a fixed model has lost much: which layer lost it, and an option that was seen to mend it."""

from collections.abc import Iterator

import numpy as np

from fixedbp.errors import CheckError, FixedbpError
from fixedbp.graph import Layer, Node
from fixedbp.graph.layer import Box
from fixedbp.graph.recurrence import Calls
from fixedbp.models.comparison import Comparison
from fixedbp.models.loss import relative_error
from fixedbp.models.model import QuantizedModel
from fixedbp.numeric.arithmetic import Floats
from fixedbp.numeric.formats import Format
from fixedbp.quantization.calibration import known_box
from fixedbp.quantization.request import Request

_MOST_SAMPLES = 1000
_MOST_SATURATED = 0.002


class AccuracyLostError(CheckError):
    """The fixed model is much worse than float. It is in `model`, to be examined."""

    def __init__(self, message: str, model: QuantizedModel) -> None:
        super().__init__(message)
        self.model = model


def diagnose(comparison: Comparison) -> str | None:
    """A file's own integers have lost nothing, whatever their float model would give."""
    if comparison.model.prequantized or not (loss := comparison.loss()):
        return None
    place, saturated = _worst_place(comparison)
    cause = "whose steps are too coarse"
    if saturated > _MOST_SATURATED:
        cause = f"where {saturated:.1%} of the values saturate"
    source = comparison.model.source
    drawn = (
        ""
        if source.test or source.calibration or comparison.samples.y is not None
        else " on inputs from its range"
    )
    return (
        f"The fixed model has lost much{drawn}: {loss}. Most is lost in {place}, {cause}: "
        f"{_mend(comparison)}."
    )


def _worst_place(comparison: Comparison) -> tuple[str, float]:
    """The step that errs most when given the same inputs as float, and its share saturated."""
    model, source = comparison.model, comparison.model.source
    x = source.network.batches(comparison.samples.x)[0][:_MOST_SAMPLES]
    resets = comparison.samples.resets
    codes, resets = model.encode(x), None if resets is None else resets[: len(x)]
    values, traces = model.network.real_trace(codes, resets), model.network.trace(codes, resets)
    inputs = model.network.input_side.decode(codes), source.front.scaling.to_network(x)
    first = min(n for n, node in enumerate(source.network.nodes, 1) if node.inputs)
    error = relative_error(*(source.network.tensor(each * 1.0, first) for each in inputs))
    suspects = [(error, f"the input of layer {first}", float(model.saturated_inputs(x).mean()))]

    def step(number: int, node: Node[Layer], inputs: list[Floats]) -> Floats:
        fixed, real = model.network.nodes[number - 1], node(*inputs)
        weights = f"weights {fixed.weight_format}, " if fixed.weight_format else ""
        name = f"layer {number} ({weights}outputs {fixed.requant.output_format})"
        # At the end each output counts alone, however small it is beside the others.
        pairs = (
            zip(values[number].T, real.T, strict=True) if number in source.network.outputs else []
        )
        each = [relative_error(*pair) for pair in pairs if source.head.keeps_values]
        error = max([relative_error(values[number], real), *each])
        suspects.append((error, name, traces[number - 1].saturations / real.size))
        return values[number]

    source.network.result(values[: len(source.network.inputs)], step, Calls(resets))
    return max(suspects)[1:]


def _mend(comparison: Comparison) -> str:
    """Tries other formats on the same samples, from the cheapest up."""
    model, source = comparison.model, comparison.model.source
    box: Box | None = model.input_box
    if (known := known_box(source)) and np.array_equal(known, model.input_box):
        box = None
    elif not known and "--input-range" not in model.options and model.options.startswith("--q"):
        # Nothing is known of the inputs but these samples, so they have to come along.
        return "quantize with --data, which also shows the formats that work"
    for request in _other_requests(model):
        try:
            other, checks = request.answer(source, box)
        except FixedbpError:
            continue
        if not any(each.loss() for each in (comparison.with_other(other), *checks)):
            return f"use {request}, which was seen to work, in {other.constant_bytes:,} bytes"
    if not source.calibration:
        return (
            "no format was seen to work, so give typical inputs with --data, "
            "or each feature its own --input-range"
        )
    return (
        "no format was seen to work, so give --data that covers the inputs' range; "
        "if it has no labels, none of it is held out"
    )


def _other_requests(model: QuantizedModel) -> Iterator[Request]:
    formats = [node.weight_format.bits for node in model.network.nodes if node.weight_format]
    narrowest = min(formats, default=8)
    if not model.options.startswith("--q"):
        yield from (Request(bits=bits) for bits in (4, 8, 12, 16, 24) if bits > narrowest)
        return
    yield Request(bits=8)
    q = model.network.tensors[1].format
    fracs = sorted(range(q.bits), key=lambda frac: abs(frac - q.frac))[1:9]
    yield from (Request(Format.q(q.bits, frac)) for frac in fracs)
    yield from (Request(bits=bits) for bits in (12, 16, 24))
