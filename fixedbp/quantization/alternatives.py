"""Other fixed forms of a model, to show where the chosen one stands."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fixedbp.errors import InputError
from fixedbp.model import QuantizedModel
from fixedbp.quantization.builder import Widths
from fixedbp.quantization.calibration import Calibration
from fixedbp.quantization.search import Search

_SMALL_MODEL = 400_000
_MOST_MIXTURES = 8


def alternatives(model: QuantizedModel) -> Iterator[tuple[tuple[int, ...], QuantizedModel]]:
    """Each layer's weight bits, and the model: the same in every layer, then the best mixtures."""
    calibration = Calibration.of(
        model.source, None if model.source.calibration else model.input_box
    )
    source, builder = calibration.builder(model.source)
    layers, is_small = len(model.network.layers), model.network.weights <= _SMALL_MODEL
    choices = [
        Widths.uniform(layers, bits) for bits in ((2, 3, 4, 6, 8, 12, 16) if is_small else (4, 8))
    ]
    if is_small:
        mixtures = [
            widths for _, widths in Search(builder).frontier() if len(set(widths.weights)) > 1
        ]
        evenly = np.linspace(0, len(mixtures) - 1, min(len(mixtures), _MOST_MIXTURES))
        choices += [mixtures[round(index)] for index in evenly]
    for widths in choices:
        try:
            yield widths.weights, replace(model, source=source, network=builder.build(widths))
        except InputError:  # its sums would not fit 64 bits
            continue
