"""Searches over word lengths, layer by layer. They see calibration inputs only."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np

from fixedbp.arith import Floats
from fixedbp.errors import CheckError, InputError
from fixedbp.evaluation import relative_error
from fixedbp.network import FixedNetwork, Network, decide
from fixedbp.quantization.builder import Builder, Widths

FAITHFUL_AGREEMENT = 0.995
FAITHFUL_ERROR = {True: 0.025, False: 0.01}
"""As a share of the spread: of a classifier's last sums, and of a regression's outputs."""

_PACKED_BITS = (2, 4, 8, 16)
_LADDER = {"weights": (2, 4, 8, 12, 16, 20, 24), "values": (8, 12, 16, 20, 24)}
_FINALISTS = 4
_PROBE_SAMPLES = 1000


class Search:
    def __init__(self, builder: Builder) -> None:
        self._builder, self._layers = builder, builder.network.layers
        self._reference = self._float_from(0, builder.values[0])
        self._weights_cost = cache(self._measure_weights)

    def faithful(self) -> FixedNetwork:
        """Start from 8 bits, and widen only what keeps the model from following float."""
        widths = Widths.uniform(len(self._layers), 8)
        network = self._builder.build(widths)
        if self._is_faithful(network):
            return network
        errors = {("weights", n): self._weights_cost(n, 8) for n in range(len(self._layers))}
        errors |= {("values", n): self._values_cost(n) for n in range(len(self._layers) + 1)}
        while errors and not self._is_faithful(network):
            # Widen the worst offenders for their price, until the error should have halved.
            goal = sum(errors.values()) / 2
            while errors and sum(errors.values()) >= goal:
                kind, index = site = max(errors, key=lambda site: errors[site] / self._price(*site))
                bits = 12 if getattr(widths, kind)[index] == 8 else 16
                widths = widths.changed(kind, index, bits)
                errors[site] /= 256
                if bits == 16:
                    del errors[site]
            network = self._builder.build(widths)
        return network

    def within_bytes(self, limit: int) -> FixedNetwork:
        """The most faithful model whose constants fit."""
        # If at all possible, leave the room that fast kernels need.
        for padded in (True, False):
            smaller = (widths for size, widths in reversed(self.frontier()) if size <= limit)
            fitting = filter(None, (list(self._that_fit(each, limit, padded)) for each in smaller))
            if finalists := [each for some in islice(fitting, _FINALISTS) for each in some]:
                # Of those that are as good as the best, the smallest.
                least = min(error for error, _ in finalists)
                good = [network for error, network in finalists if error <= 1.02 * least]
                return min(good, key=lambda network: network.constant_bytes)
        narrowest = replace(Widths.uniform(len(self._layers), _PACKED_BITS[0]), per_neuron=False)
        smallest = self._builder.build(narrowest)
        if smallest.constant_bytes <= limit:
            return smallest
        raise CheckError(
            f"no model fits {limit:,} bytes. The smallest, with 2-bit weights, takes "
            f"{smallest.constant_bytes:,}: use --max-bytes {smallest.constant_bytes} or more"
        )

    def frontier(self) -> list[tuple[int, Widths]]:
        """By growing bytes of weights, the word lengths that should err least."""
        best: list[tuple[int, float, tuple[int, ...]]] = [(0, 0.0, ())]
        for index, layer in enumerate(self._layers):
            options = sorted(
                (
                    size + layer.weights.size * bits // 8,
                    error + self._weights_cost(index, bits),
                    (*chosen, bits),
                )
                for size, error, chosen in best
                for bits in _PACKED_BITS
            )
            best = []
            for option in options:
                if not best or option[1] < 0.999 * best[-1][1]:
                    best.append(option)
        return [(size, Widths(bits, (8,) * (len(bits) + 1))) for size, _, bits in best]

    def within_error(self, limit: float, bound: Callable[[FixedNetwork], float]) -> FixedNetwork:
        """The cheapest formats found whose proven bound is at most `limit`."""

        @cache
        def proven(widths: Widths) -> float:
            try:
                return bound(self._builder.build(widths))
            except InputError:  # too wide for a 64-bit accumulator
                return np.inf

        uniform = [Widths.uniform(len(self._layers), bits, bits) for bits in _LADDER["values"]]
        if not (starts := [widths for widths in uniform if proven(widths) <= limit]):
            least = min(map(proven, uniform))
            raise CheckError(
                f"no formats have a proven error of {limit:g} or less. "
                f"The least that can be proven is {least:.3g}: "
                f"use --max-error {least * 1.01:.3g}, or a narrower --input-range"
            )
        results: list[tuple[int, int, int, FixedNetwork]] = []
        for widths in starts[:2]:
            for kind, index in self._sites_by_price():
                for bits in reversed(
                    [b for b in _LADDER[kind] if b < getattr(widths, kind)[index]]
                ):
                    if proven(narrower := widths.changed(kind, index, bits)) > limit:
                        break
                    widths = narrower
            network = self._builder.build(widths)
            results.append((network.constant_bytes, sum(widths.values), len(results), network))
        return min(results)[-1]

    def _that_fit(
        self, widths: Widths, limit: int, padded: bool
    ) -> Iterator[tuple[float, FixedNetwork]]:
        for value_bits, slowness in ((8, 1.0), (12, 1.15), (16, 1.3)):
            wider = replace(widths, values=(value_bits,) * len(widths.values))
            for variant in (wider, replace(wider, per_neuron=False)):
                network = self._builder.build(variant)
                padding = sum(layer.padding_bytes for layer in network.layers) if padded else 0
                if network.constant_bytes + padding <= limit:
                    # Wider values cost cycles, so they have to earn their place.
                    yield slowness * relative_error(self._fixed(network), self._reference), network
                    break
            else:
                return

    def _sites_by_price(self) -> list[tuple[str, int]]:
        sites = [("weights", n) for n in range(len(self._layers))]
        sites += [("values", n) for n in range(len(self._layers) + 1)]
        return sorted(sites, key=lambda site: (site[0] == "values", -self._price(*site)))

    def _price(self, kind: str, index: int) -> float:
        """Wider weights cost bytes and cycles; wider values only the cycles of their reader."""
        if index == len(self._layers):
            return self._layers[-1].outputs
        return self._layers[index].weights.size * (1 if kind == "weights" else 0.25)

    def _is_faithful(self, network: FixedNetwork) -> bool:
        fixed, classifies = self._fixed(network), self._builder.classifies
        agreement = np.mean(decide(fixed) == decide(self._reference))
        if classifies and self._builder.fit and agreement < FAITHFUL_AGREEMENT:
            return False
        return relative_error(fixed, self._reference) <= FAITHFUL_ERROR[classifies]

    def _fixed(self, network: FixedNetwork) -> Floats:
        """What is compared: a classifier's last sums, or a regression's outputs."""
        sums = network.last_sums(network.input_format.encode(self._builder.values[0]))
        last = network.layers[-1]
        if self._builder.classifies:
            return sums * last.rule.sum_units
        return network.output_format.decode(last.rule(sums))

    def _float_from(self, index: int, x: Floats) -> Floats:
        rest = Network(self._layers[index:])
        return rest.last_sums(x) if self._builder.classifies else rest.run(x)

    def _cost(self, index: int, x: Floats) -> float:
        """The squared error at the output, when float layer `index` is given `x`."""
        outputs = self._float_from(index, x) if index < len(self._layers) else x
        return relative_error(outputs, self._reference[: len(x)]) ** 2

    def _measure_weights(self, index: int, bits: int) -> float:
        """The squared error at the output from rounding this one layer."""
        if bits > 8:
            return self._weights_cost(index, 8) / 4.0 ** (bits - 8)
        layer, x = self._layers[index], self._builder.values[index]
        gives_class = self._builder.classifies and index == len(self._layers) - 1
        weights = self._builder.rounded(index, bits, 512, x, not gives_class).real
        bias = layer.bias + x.mean(axis=0) @ (layer.weights - weights)
        sums = x[:_PROBE_SAMPLES] @ weights + bias
        return self._cost(index + 1, sums if gives_class else layer.activation(sums))

    def _values_cost(self, index: int) -> float:
        """The squared error at the output from giving these values 8 bits."""
        if index == len(self._layers) and self._builder.classifies:
            return 0.0
        ranges, x = self._builder.ranges, self._builder.values[index][:_PROBE_SAMPLES]
        q = (
            ranges.output_format(index - 1, 8, must_prove=False)
            if index
            else ranges.input_format(8)
        )
        return self._cost(index, q.decode(q.encode(x)))
