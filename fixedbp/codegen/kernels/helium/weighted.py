"""Dense layers and every kind of convolution, as dot products along a line buffer."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from fixedbp.codegen.kernels.helium.builder import vector_kernel
from fixedbp.codegen.kernels.helium.dots import TILE, Dots, LongDots
from fixedbp.codegen.kernels.helium.line_buffer import VectorLineBuffer
from fixedbp.codegen.shared.c_types import INT32, INT64, Array, Biases, CType
from fixedbp.codegen.shared.drivers import (
    ACCUMULATORS,
    INPUT,
    OUTPUT,
    Accumulators,
    Address,
    Call,
    Rows,
)
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.line_buffer import LineBuffer
from fixedbp.codegen.shared.packing import half_range
from fixedbp.codegen.shared.requantize.doubling import Doubling
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.window import Geometry
from fixedbp.graph import Shape, Weighted
from fixedbp.graph.weighted import product_bounds
from fixedbp.graph.window import POINT
from fixedbp.numeric.arithmetic import Ints

_STORE_COST = 9  # instructions of C, to add a bias to a sum of 64 bits
_LEAST_ROOM = 4096  # bytes for a row's sums of 64 bits, which may else take as many as the output


def weighted(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    layer, given = spec.layer, spec.input
    if layer.stored_weight_bits > 16 or (layer.is_dense and not spec.for_speed):
        return  # a dense layer's plain loop is always smaller
    type = CType(max(given.type.bits, layer.stored_weight_bits), signed=True)
    low, high = given.tensor.range
    centre = half_range(type.bits) * (high > type.limits[1])
    bias = layer.folded_bias(given.zero - centre)
    bounds = product_bounds(layer.weights, bias, (low - centre, high - centre))
    is_long = spec.accumulator_type == INT64
    if is_long and (type.bits < 16 or layer.stored_weight_bits < 8):
        return
    if (CType.accumulator(*bounds) != INT32 and not is_long) or (
        given.packed and not (layer.is_dense and type.bits == 8)
    ):
        return
    form = Doubling(INT64) if is_long else Doubling.of(spec) or Doubling()
    forms = [form, *[Doubling()] * form.looks_up]  # plain C saves the flash of a table
    for geometry, slides in product(_views(spec.geometry, is_long=is_long), (True, False)):
        lines = VectorLineBuffer(
            geometry=geometry,
            groups=layer.groups,
            type=type,
            slides=slides,
            given=given.type,
            centre=centre,
            padding=given.zero - centre,
            unpacks=given.packed,
        )
        for each in forms if lines.is_possible else ():
            dots = _dots(layer, lines, each)
            if is_long:
                room = max(_LEAST_ROOM, spec.shape.size * spec.output_type.bytes)
                yield from [_kernel(spec, lines, dots, bias)] * (
                    dots.pixels * dots.channels * INT64.bytes <= room
                )
                continue
            yield _kernel(spec, lines, dots, bias)
            paired = replace(dots, pairs=True)
            if spec.for_speed and dots.pixels > 1 and not dots.plane_step and paired.has_room:
                yield _kernel(spec, lines, paired, bias)


def _views(geometry: Geometry, *, is_long: bool) -> list[Geometry]:
    """The same layer, with its pixels in rows of other lengths."""
    if geometry.window != POINT:
        return list(dict.fromkeys([geometry, geometry.as_row, *[geometry.as_column] * is_long]))
    pixels, channels = geometry.pixels, geometry.shape.channels
    widths = (width for width in range(1, pixels + 1) if not pixels % width)
    return [Geometry(Shape(pixels // width, width, channels), POINT) for width in widths]


def _dots(layer: Weighted, lines: LineBuffer, form: Doubling) -> Dots:
    channels, across = len(layer.bias), lines.geometry.across
    is_depthwise = lines.scatters and channels == layer.groups
    runs = across.size if across.dilation > 1 else 1
    is_long, own = form.type == INT64, channels if is_depthwise else channels // layer.groups
    return (LongDots if is_long else Dots)(
        lines.type,
        layer.stored_weight_bits,
        across.outputs,
        own,
        runs,
        layer.terms // runs,
        run_step=across.dilation * lines.column_step * (runs > 1),
        pixel_step=lines.pixel_step,
        plane_step=lines.plane_step * is_depthwise,
        output_step=own if is_long else channels,
        requantization=form,
        pairs=False,
    )


def _kernel(spec: LayerSpec[Weighted], lines: VectorLineBuffer, dots: Dots, bias: Ints) -> Kernel:
    geometry, form, channels = lines.geometry, dots.requantization, spec.shape.channels
    rows, calls = geometry.down.outputs, channels // dots.channels

    def packed() -> Ints:
        by_column = spec.layer.weights.reshape(*geometry.window.size, lines.depth, -1)
        groups = by_column.transpose(3, 1, 0, 2).reshape(calls, -1, dots.runs, dots.length)
        return np.concatenate([dots.pack(group) for group in groups])

    weights = Array(f"{spec.name}_weights", dots.weight_type, packed, dots.packed > 1, alignment=4)
    scaling, accumulators = None, None
    if dots.is_long:
        accumulators = Accumulators(INT64, dots.channels, TILE - 1, Biases.of(spec.name, bias))
    else:
        scaling = Address.of(form.per_channel(spec, bias, calls), group=dots.tiles)
        if form.gives_accumulators and not spec.gives_accumulators:
            accumulators = Accumulators(INT32, channels)
    call = Call(
        dots,
        INPUT,
        Address.of(weights, group=dots.tiles * dots.vectors * dots.vector_weights),
        scaling,
        ACCUMULATORS if accumulators else OUTPUT,
        form.lookup_table(spec),
    )
    storing = _STORE_COST * spec.shape.size * (dots.is_long and spec.gives_accumulators)
    reach = (rows - 1) * lines.row_step + (calls - 1) * lines.plane_step + dots.reach
    return vector_kernel(
        spec,
        "dots",
        f"{dots.lanes} products to a multiply, for four channels" + " of two pixels" * dots.pairs,
        Rows(
            geometry=geometry,
            regions=Rows.region(geometry, call),
            padding=replace(lines, spare=max(0, reach - lines.length)),
            groups=calls,
            accumulators=accumulators,
        ),
        lines.instructions + rows * calls * dots.instructions() + storing,
        in_place=lines.keeps_ahead(channels),
        notes=[
            lines.centre
            and f"The multiply takes signed values, so each input loses {lines.centre}.",
            lines.padding and f"The biases make up for a real zero being {lines.padding} there.",
        ],
    )
