"""Exact Winograd convolution. A family gives the products and the requantization.

A window is cut into pieces of three taps, which count as further input channels. It is transformed
across, and perhaps also down. Weights are transformed beforehand, or into scratch space.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from fixedbp.codegen.asm.sums import Sums
from fixedbp.codegen.shared.c_types import INT16, INT32, UINT8, UINT32, Array, CType
from fixedbp.codegen.shared.drivers import ACCUMULATORS, INPUT, OUTPUT, Accumulators, Address, Call
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.pixel_tiles import Cut, PixelTiles
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.window import Geometry
from fixedbp.codegen.shared.winograd import numbers
from fixedbp.codegen.shared.winograd.products import TILES, Products
from fixedbp.codegen.shared.winograd.transform import Finish, Steps, Transform
from fixedbp.graph import Weighted
from fixedbp.numeric.arithmetic import Ints, signed_bits

When = Literal["beforehand", "once", "for each block"]
"""When the weights are transformed."""

_MOST_WEIGHTS_IN_RAM = 32 * 1024
_INT8 = CType(8, signed=True)
_TRANSFORMED, _DIRECT = Cut(numbers.OUTPUTS, numbers.TAPS), Cut(1, 1)


@dataclass(frozen=True, eq=False)
class Variant:
    spec: LayerSpec[Weighted]
    kind: type[Products[Any]]
    axes: int
    when: When

    @cached_property
    def geometry(self) -> Geometry:
        return self.spec.geometry.as_row

    @property
    def cuts(self) -> tuple[Cut, Cut]:
        return _TRANSFORMED if self.axes > 1 else _DIRECT, _TRANSFORMED

    @property
    def piece_steps(self) -> int:
        return -(-self.geometry.shape.channels // self.kind.lanes)

    @property
    def lane_step(self) -> int:
        """In input channels. If their number is odd, the middle one is in both lanes."""
        return self.geometry.shape.channels // 2 * (self.kind.lanes - 1)

    @property
    def groups(self) -> int:
        return -(-self.spec.shape.channels // self.kind.channels)

    @cached_property
    def products(self) -> Products[Any]:
        down, across = map(Cut.pieces, self.cuts, self.geometry.axes)
        steps = down * across * self.piece_steps
        return self.kind(numbers.POSITIONS**self.axes, steps, self.when == "beforehand")

    @property
    def filters(self) -> int:
        """Of a group: one for each input channel of each piece, and each output channel."""
        return self.products.steps * self.kind.channels * self.kind.lanes

    @property
    def weight_bytes(self) -> int:
        """In scratch space."""
        groups = {"beforehand": 0, "once": self.groups, "for each block": 1}[self.when]
        return 2 * groups * self.products.positions * self.filters

    def taps(self) -> Ints:
        """(group, step, channel, lane, down, across)"""
        kind, geometry, outputs = self.kind, self.geometry, self.spec.shape.channels
        weights = self.spec.layer.weights.reshape(*geometry.window.size, -1, outputs)
        sizes = [cut.taps for cut in self.cuts]
        more = [(0, -length % size) for length, size in zip(weights.shape, sizes, strict=False)]
        weights = np.pad(weights, [*more, (0, 1), (0, 0)])
        inputs = np.arange(self.piece_steps)[:, None] + self.lane_step * np.arange(kind.lanes)
        inputs[:, 1:][inputs[:, 1:] < self.piece_steps] = -1  # the zeros that were just added
        firsts = np.minimum(kind.channels * np.arange(self.groups), outputs - kind.channels)
        chosen = weights[:, :, inputs][..., firsts[:, None] + np.arange(kind.channels)]
        cut = chosen.reshape(len(weights) // sizes[0], sizes[0], -1, sizes[1], *chosen.shape[2:])
        ordered = cut.transpose(6, 0, 2, 4, 7, 5, 1, 3)
        return np.asarray(ordered.reshape(self.groups, -1, *ordered.shape[4:]))

    def transformed(self) -> Ints:
        """(group, across, down, step, channel, lane), with the factors."""
        weights = self.taps() if self.axes > 1 else self.taps()[..., 0, :]
        for done in range(self.axes):
            lines = np.stack(numbers.WEIGHTS(np.moveaxis(weights, -1, 0)), axis=-1)
            weights = np.moveaxis(lines * numbers.FACTORS, -1, 1 + done)
        return weights

    def gather(self) -> Call:
        kind, given, steps = self.kind, self.spec.input.type, self.products.steps
        word = kind.input_type.bytes * kind.lanes
        position = steps * TILES * word
        line = None if self.axes > 1 else 0
        source = Steps(given, self.geometry.shape.channels, line, 1, self.lane_step)
        target = self._positions(kind.input_type, position, TILES * word)
        transform = self._transform("inputs", numbers.INPUT, self.piece_steps, source, target)
        across = self.piece_steps * TILES * word
        down = across * _TRANSFORMED.pieces(self.geometry.across)
        to = Address.of("inputs", down=down, across=across, tile=word)
        return Call(transform, INPUT, to, "{row_step}" if self.axes > 1 else None)

    def transform_weights(self, to: Address) -> Call:
        taps, lanes = numbers.TAPS**self.axes, self.kind.lanes
        table = Array(f"{self.spec.name}_weights", _INT8, self.taps)
        source = Steps(_INT8, 1, numbers.TAPS, taps * lanes, taps * (lanes - 1))
        target = self._positions(INT16, 2 * self.filters, 2 * lanes)
        transform = self._transform(
            "weights", numbers.WEIGHTS, self.filters // lanes, source, target
        )
        return Call(transform, Address.of(table, group=self.filters * taps), to)

    def scatter(self, finish: Finish, *, fuses: bool) -> Call:
        spec, channels, size = self.spec, self.kind.channels, finish.type.bytes
        position = 4 * TILES * channels
        source = Steps(INT32, position, numbers.POSITIONS * position, 4)
        pixel = size * (spec.shape.channels if fuses else channels)
        row = pixel * (self.geometry.across.outputs if fuses else numbers.OUTPUTS)
        sums = numbers.OUTPUT if self.when == "beforehand" else numbers.OUTPUT_WITH_FACTORS
        target = Steps(finish.type, pixel, row, size)
        transform = self._transform("sums", sums, channels, source, target, finish)
        words = finish.per_channel(spec) & 0xFFFFFFFF
        scaling = Array(f"{spec.name}_scaling", UINT32, words, packed=True, struct=transform.struct)
        return Call(
            transform,
            Address.of("sums", tile=4 * channels),
            OUTPUT if fuses else ACCUMULATORS,
            Address.of(scaling, channel=1),
            finish.lookup_table(spec),
        )

    def _positions(self, type: CType, position: int, channel: int) -> Steps:
        lane = type.bytes * (self.kind.lanes - 1)
        return Steps(type, position, numbers.POSITIONS * position, channel, lane)

    def _transform(
        self,
        subject: str,
        sums: Sums,
        channels: int,
        source: Steps,
        target: Steps,
        finish: Finish | None = None,
    ) -> Transform:
        core = self.spec.core.instruction_set
        return Transform(subject, sums, self.axes, channels, source, target, core, finish)


def variants(spec: LayerSpec[Weighted], kind: type[Products[Any]]) -> Iterator[Variant]:
    """Those that are exact for every input.

    Transformed bytes always fit an int16: an input grows at most 100 times, and a weight 144.
    """
    layer, geometry = spec.layer, spec.geometry.as_row
    is_plain = geometry.window.stride == geometry.window.dilation == (1, 1) and layer.groups == 1
    is_wide = spec.shape.channels >= kind.channels and geometry.shape.channels >= kind.lanes
    if not (spec.for_speed and is_plain and is_wide and spec.reads_bytes):
        return
    for axes, axis in enumerate(reversed(geometry.axes), 1):
        if axis.size == 1 or axis.outputs < numbers.OUTPUTS or layer.stored_weight_bits > 8:
            return
        if _sum_bits(spec) + numbers.SCALE_BITS * axes <= 32:
            every = (Variant(spec, kind, axes, when) for when in get_args(When))
            yield from (each for each in every if each.weight_bytes <= _MOST_WEIGHTS_IN_RAM)


def _sum_bits(spec: LayerSpec[Weighted]) -> int:
    """Of the products of inputs that still have their zero point, and of the accumulators."""
    weights, (low, high) = spec.layer.weights, spec.input.tensor.range
    ends = np.sort([weights * low, weights * high], axis=0).sum(axis=1)
    least, greatest = spec.node.accumulator_bounds
    return signed_bits(min(int(ends.min()), least), max(int(ends.max()), greatest))


def winograd_kernel(variant: Variant, name: str, finish: Finish) -> Kernel:
    spec, kind, products, when = variant.spec, variant.kind, variant.products, variant.when
    fuses = finish.type != INT32 or spec.gives_accumulators
    length, transforms = products.positions * variant.filters, []
    if when == "beforehand":
        table = Array(f"{spec.name}_weights", INT16, variant.transformed, alignment=4)
        weights = Address.of(table, group=length)
    else:
        weights = Address.of("weights", group=2 * length * (when == "once"))
        transforms = [variant.transform_weights(weights)]
    has_words = spec.aligned_inputs[0] and not spec.input.shape.channels % 4
    driver = PixelTiles(
        geometry=variant.geometry,
        cuts=variant.cuts,
        tiles_at_once=TILES,
        groups=variant.groups,
        group_channels=kind.channels,
        is_aligned=has_words and not spec.core.is_thumb2,
        first_calls=transforms * (when == "once"),
        gather=variant.gather(),
        calls=[*transforms * (when != "once"), Call(products, weights, "inputs", "sums")],
        scatter=variant.scatter(finish, fuses=fuses),
        accumulators=None if fuses else Accumulators(spec.accumulator_type, kind.channels),
        is_rolled=True,
    )

    def instructions(_: object) -> float:
        def of(*calls: Call) -> float:
            codes = (call.microkernel.assembly for call in calls)
            return sum(code.instructions() for code in codes if code)

        down, across = driver.pieces
        group = of(*driver.calls) + TILES * of(driver.scatter)
        block = TILES * down * across * of(driver.gather) + driver.groups * group
        own = driver.instructions(loads_any_word=spec.core.is_thumb2)
        return own + driver.groups * of(*driver.first_calls) + len(driver.blocks) * block

    inputs = products.positions * products.steps * TILES * kind.lanes * kind.input_type.bytes
    scratch = {"inputs": inputs, "weights": variant.weight_bytes, "sums": products.sum_bytes}
    shape = "F(4x4, 3x3)" if variant.axes > 1 else "F(4, 3)"
    return Kernel(
        spec,
        name,
        f"{shape}, {TILES} tiles at a time, with weights transformed {when}",
        driver,
        instructions,
        fuses=fuses,
        alignment=4,
        # As bytes, these can lie where other layers have their tensors.
        own_scratch={array: (UINT8, size) for array, size in scratch.items()},
        notes=[spec.zero_point_note],
        code_bytes=300 + 220 * bool(driver.copied) + 160 * (not fuses),
        stack_bytes=224 + 144 * (variant.axes > 1) + 48 * (not fuses),
        spends_memory=True,
    )
