"""Formats for the values that flow through a network: what they must hold, with headroom."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fixedbp.arith import Floats
from fixedbp.model import Box
from fixedbp.network import Network
from fixedbp.qformat import BIT, QFormat
from fixedbp.quantization.intervals import cells, sum_ranges

FINEST_CURVE = 18


def headroom(samples: int) -> float:
    """Fewer samples have shown less of the range."""
    return 1.2 + 1.5 / math.sqrt(samples)


@dataclass(frozen=True)
class Ranges:
    """For the input, then each layer's outputs: the range seen, with headroom, and the proven."""

    network: Network
    likely: list[tuple[float, float]]
    proven: list[tuple[float, float]]
    exact_input: QFormat | None
    """A format that holds the inputs with no error at all."""

    @classmethod
    def measure(
        cls, network: Network, values: list[Floats], box: Box, *, box_is_stated: bool, binary: bool
    ) -> Self:
        """`values` is the network's trace on calibration inputs; `box` holds those inputs."""
        proven = [(float(box[0].min()), float(box[1].max()))]
        for layer, sums in zip(
            network.layers, sum_ranges(network, cells(network, box)), strict=True
        ):
            low, high = map(layer.activation, sums)
            proven.append((float(low.min()), float(high.max())))
        margin = headroom(len(values[0]))
        likely = [(margin * min(0, v.min()), margin * max(0, v.max())) for v in values]
        likely[0] = (margin * min(0, proven[0][0]), margin * max(0, proven[0][1]))
        if box_is_stated:
            likely[0] = proven[0]
        else:
            # Later inputs may leave the box that the data happened to fill.
            proven[1:] = [(margin * low, margin * high) for low, high in proven[1:]]
        return cls(network, likely, proven, BIT if binary else _exact_byte(values[0], proven[0]))

    def input_format(self, bits: int) -> QFormat:
        chosen = _holding(self.likely[0], bits)
        exact = self.exact_input
        return exact if exact and (exact == BIT or exact.frac > chosen.frac) else chosen

    def output_format(self, index: int, bits: int, *, must_prove: bool) -> QFormat:
        """For the outputs of layer `index`."""
        activation = self.network.layers[index].activation
        # Unsigned gains a bit where bits are few; wider, signed suits every multiplier.
        signed = bits > 8 or activation.limits[0] < 0
        if activation.is_curve:
            return QFormat(bits, min(bits - signed, FINEST_CURVE), signed)
        ends = np.clip([self.likely[index + 1], self.proven[index + 1]], *activation.limits)
        likely, proven = (QFormat.holding(low, high, bits, signed=signed) for low, high in ends)
        # The proven range of an untrained regression is narrower than its targets.
        holds_likely = proven.frac <= likely.frac or index < len(self.network.layers) - 1
        is_cheap = holds_likely and likely.frac - proven.frac <= (bits - 8) // 4
        is_unseen = not any(self.likely[index + 1])
        return proven if must_prove or is_cheap or is_unseen else likely


def _holding(ends: tuple[float, float], bits: int) -> QFormat:
    return QFormat.holding(*ends, bits, signed=bits > 8 or ends[0] < 0)


def _exact_byte(x: Floats, ends: tuple[float, float]) -> QFormat | None:
    """Inputs that come from bytes, such as grey levels, need no headroom."""
    tight = _holding(ends, 8)
    many_levels = len(np.unique(x[:64])) > 32
    return tight if many_levels and not (x / tight.lsb % 1).any() else None
