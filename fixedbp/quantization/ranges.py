"""Formats for the values that flow through a network: what they must hold, with headroom."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fixedbp.graph import Concat, Network
from fixedbp.graph.layer import Box
from fixedbp.graph.tensor import split
from fixedbp.numeric.arithmetic import Floats, Mask
from fixedbp.numeric.formats import BIT, Format
from fixedbp.quantization.feedback import (
    FEEDBACK_BITS,
    FEEDBACK_HEADROOM,
    feedback,
    is_delay_line,
    loops,
)
from fixedbp.quantization.intervals import cells, intervals

FINEST_TABLE_FRAC = 18
_FEWEST_STEPS = 16
_COMMON_SHARE = 0.002
_LEVEL_NOISE = 0.15  # of a step: grey levels over 255, stored as float16, are within this

Range = tuple[float, float]


def headroom(samples: int, pixels: int = 1) -> float:
    """Fewer samples have shown less of the range. With many pixels, one that saturates is rare
    and counts for little."""
    return 1 + (0.2 + 1.5 / math.sqrt(samples)) / math.sqrt(math.sqrt(pixels))


@dataclass(frozen=True)
class Ranges:
    """For each tensor: the range seen, with headroom, and the proven."""

    network: Network
    likely: list[Range]
    proven: list[Range]
    exact_inputs: list[Format | None]
    """For each input, a format that holds it with no error at all."""
    common_inputs: list[float]
    """A value that recurs, such as the floor of silence. Its rounding error would add up."""

    @classmethod
    def measure(
        cls,
        network: Network,
        x: Floats,
        box: Box,
        outputs: Box,
        resets: Mask | None = None,
        *,
        box_is_stated: bool,
        binary: bool,
    ) -> Self:
        """`box` holds the calibration inputs `x`. The outputs must also hold `outputs`."""
        ranges = intervals(network, cells(network, box))
        proven = [(float(low.min()), float(high.max())) for _, (low, high) in ranges]
        seen = list(zip(*network.extremes(x, resets), strict=True))
        margins = [headroom(len(x), shape.pixels) for shape in network.shapes]
        margin, count = headroom(len(x)), len(network.inputs)
        seen[:count], margins[:count] = proven[:count], [margin] * count
        ends = (split(end, network.output_sizes) for end in outputs)
        for number, low, high in zip(network.outputs, *ends, strict=True):
            seen[number], margins[number] = (low.min(), high.max()), margin
        for number in feedback(network):
            margins[number] *= FEEDBACK_HEADROOM
        likely = [
            (each * min(0, low), each * max(0, high))
            for (low, high), each in zip(seen, margins, strict=True)
        ]
        for alike in _copies_of_states(network):
            shared = min(likely[n][0] for n in alike), max(likely[n][1] for n in alike)
            likely = [shared if n in alike else each for n, each in enumerate(likely)]
        if box_is_stated:
            likely[:count] = proven[:count]
        else:
            # Later inputs may leave the box that the data happened to fill.
            proven[count:] = [(margin * low, margin * high) for low, high in proven[count:]]
        if network.is_dense:
            return cls(network, likely, proven, [BIT if binary else _exact_byte(x, proven[0])], [0])
        inputs = list(zip(split(x, network.input_sizes), proven[:count], strict=True))
        exact = [_exact_byte(*each) or _on_levels(*each) for each in inputs]
        return cls(network, likely, proven, exact, [_commonest(each) for each, _ in inputs])

    @cached_property
    def feedback(self) -> set[int]:
        return feedback(self.network)

    @cached_property
    def _joined(self) -> dict[int, int]:
        """The concatenation that is all that reads a tensor. In its format, that is only copied."""
        nodes, joined = self.network.nodes, {}
        readers = Counter([*self.network.outputs, *(n for node in nodes for n in node.inputs)])
        for number, node in enumerate(nodes if not self.network.updates else (), 1):
            if isinstance(node.layer, Concat) and node.activation.name == "none":
                for part, factor in zip(node.inputs, node.layer.factors, strict=True):
                    if part and readers[part] == 1 and factor == 1:
                        joined[part] = number
        return {part: whole for part, whole in joined.items() if nodes[part - 1].activation.is_clip}

    def format_of(self, number: int, bits: int, *, must_prove: bool = False) -> Format:
        """The format for a tensor."""
        if number in self.network.inputs:
            return self._input_format(number, bits)
        bits = max(bits, FEEDBACK_BITS * (number in self.feedback))
        own = self.network.nodes[number - 1].layer.own_format
        if not own and number in self._joined:
            return self.format_of(self._joined[number], bits, must_prove=must_prove)
        return own or self._output_format(number - 1, bits, must_prove)

    def _input_format(self, number: int, bits: int) -> Format:
        likely, exact, common = (
            self.likely[number],
            self.exact_inputs[number],
            self.common_inputs[number],
        )
        chosen = self._holding(likely, bits, signed=bits > 8 or likely[0] < 0)
        if not chosen.is_q and (steps := int(abs(common) / chosen.scale)) >= _FEWEST_STEPS:
            chosen = replace(chosen, scale=abs(common) / steps)
        is_better = exact and (
            exact == BIT
            or exact.scale < chosen.scale
            or not chosen.is_q
            or not self.network.is_dense
        )
        return exact if exact and is_better else chosen

    def _output_format(self, index: int, bits: int, must_prove: bool) -> Format:
        """The format for the outputs of node `index`."""
        activation = self.network.nodes[index].activation
        # Unsigned gains a bit where bits are few; wider, signed suits every multiplier.
        signed = bits > 8 or activation.limits[0] < 0
        if activation.is_squashing:
            return Format.q(bits, min(bits - signed, FINEST_TABLE_FRAC), signed)
        ends = np.clip([self.likely[index + 1], self.proven[index + 1]], *activation.limits)
        seen = self._holding(ends[0], bits, signed)
        if activation.tabulated:  # its table has the whole dip, and is no finer than a table can be
            ends[:, 0] = activation.limits[0]
            ends[:, 1] = np.maximum(ends[:, 1], math.ldexp(1, bits - 1 - FINEST_TABLE_FRAC))
        likely, proven = (self._holding(each, bits, signed) for each in ends)
        # The proven range of an untrained regression is narrower than its targets.
        holds_likely = proven.scale >= likely.scale or index + 1 not in self.network.outputs
        is_cheap = holds_likely and proven.scale <= seen.scale * 2 ** ((bits - 8) // 4)
        is_unseen = not any(self.likely[index + 1]) and not self.network.updates
        return proven if must_prove or is_cheap or is_unseen else likely

    def _holding(self, ends: Range, bits: int, signed: bool) -> Format:
        if bits > 8 or self.network.is_dense:
            return Format.holding(*ends, bits, signed=signed)
        return Format.spanning(*ends, bits)


def _copies_of_states(network: Network) -> Iterator[set[int]]:
    """Tensors that share a range, so that a state's values pass between them unchanged."""
    for state, update in network.updates.items():
        yield {state, update, *network.nodes[update - 1].inputs} - set(network.inputs)
    yield from (loop for loop in loops(network) if is_delay_line(network, loop))


def _exact_byte(x: Floats, ends: Range) -> Format | None:
    """Inputs that come from bytes, such as grey levels, need no headroom."""
    tight = Format.holding(*ends, 8, signed=ends[0] < 0)
    return tight if len(np.unique(x[:64])) > 32 and not (x / tight.scale % 1).any() else None


def _on_levels(x: Floats, ends: Range) -> Format | None:
    """The same for bytes at any scale, such as 1/255: the caller can then pass them as they are."""
    levels = np.unique(x[:64]).astype(np.float64)
    if not 32 < len(levels) <= 256:
        return None
    gaps = np.diff(levels)
    steps = np.round(gaps / np.median(gaps)).sum()
    for scale in (1 / 255, float(np.ptp(levels) / steps)):
        below, above = round(-min(ends[0], 0) / scale), round(max(ends[1], 0) / scale)
        spare = 255 - below - above
        if spare >= 0 and np.abs(levels / scale - np.round(levels / scale)).max() < _LEVEL_NOISE:
            return Format(8, False, scale, below and below + spare // 2)
    return None


def _commonest(x: Floats) -> float:
    some = x[:: max(1, x.size // 500_000)]
    values, counts = np.unique(some[some != 0], return_counts=True)
    is_common = counts.max(initial=0) > max(20, _COMMON_SHARE * some.size)
    return float(values[counts.argmax()]) if is_common else 0.0
