"""When a fixed model has lost much: which layer lost it, and the option that mends it."""

import numpy as np

from fixedbp.errors import CheckError
from fixedbp.evaluation import Comparison, relative_error
from fixedbp.model import QuantizedModel
from fixedbp.qformat import QFormat
from fixedbp.quantization.stated import advice

_SAMPLES = 1000


class AccuracyLostError(CheckError):
    """The fixed model is much worse than float. It is in `model`, to be examined."""

    def __init__(self, message: str, model: QuantizedModel) -> None:
        super().__init__(message)
        self.model = model


def diagnose(comparison: Comparison) -> str | None:
    if not (loss := comparison.loss()):
        return None
    model, source = comparison.model, comparison.model.source
    x = comparison.samples.x[:_SAMPLES]
    values, codes = source.network.trace(source.input_scaling.to_network(x)), model.encode(x)
    given = model.network.input_format.decode(codes)
    first = source.network.layers[0]
    # Each suspect's own error: the fixed step against the float step on the same inputs.
    clipped = model.saturated_inputs(x).mean()
    suspects = [(relative_error(first(given), values[1]), "the input of layer 1", clipped)]
    layers = zip(
        source.network.layers, model.network.layers, model.network.trace(codes), strict=True
    )
    for number, (layer, fixed, trace) in enumerate(layers, 1):
        outputs = fixed.rule.output_format.decode(trace.outputs)
        name = f"layer {number} (weights {fixed.weight_format}, outputs {fixed.rule.output_format})"
        suspects.append(
            (relative_error(outputs, layer(given)), name, trace.saturations / outputs.size)
        )
        given = outputs
    _, name, saturated = max(suspects)

    narrowest = min(layer.weight_bits for layer in model.network.layers)
    if saturated > 0.002:
        cause, mend = (
            f"where {saturated:.1%} of the values saturate",
            "use --data that covers their range",
        )
        if model.options.startswith("--q"):
            sums = [layer.sums(v) for layer, v in zip(source.network.layers, values, strict=False)]
            reach = max(float(np.abs(v).max()) for v in (values[0], *sums))
            mend = advice(QFormat.parse(model.options.split()[1]), -reach, reach)
    else:
        cause = "whose steps are too coarse"
        mend = f"use --bits {4 if narrowest < 4 else 8 if narrowest < 8 else 16}"
        if model.max_bytes:
            mend = f"raise --max-bytes, or {mend}"
    return f"The fixed model has lost much: {loss}. Most is lost in {name}, {cause}: {mend}."
