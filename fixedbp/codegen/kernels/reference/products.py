"""Products of two tensors, and bilinear resizing."""

from collections.abc import Iterator
from math import prod

import numpy as np

from fixedbp.codegen.shared.c_types import INT32, Array
from fixedbp.codegen.shared.cost import Work
from fixedbp.codegen.shared.drivers import Flat
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.packing import tiles_of
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Bilinear, MatMul, Mul, Shape

_MATMUL_TILE = 4


def mul(spec: LayerSpec[Mul]) -> Iterator[Kernel]:
    shapes = [*spec.layer.shapes, spec.shape]
    if len({shape[:2] for shape in shapes} - {(1, 1)}) < 2:
        shapes = [Shape(1, shape.pixels, shape.channels) for shape in shapes]
    if len(set(shapes)) == 1 and not spec.node.requant.varying:
        shapes = [Shape(1, 1, spec.shape.size)] * 3
    strides = [[prod(s[axis + 1 :]) * (s[axis] > 1) for axis in range(3)] for s in shapes]
    zeros = sum(bool(each.zero) for each in spec.operands)
    each = Work(
        value=1, centring=zeros, loop=not spec.unrolls_values, bit=spec.statistics.bit_length
    )
    yield Kernel(
        spec,
        "mul",
        "value by value",
        Flat(inline="kernels/reference/mul"),
        lambda _: spec.work_by_value(each.named("mul")),
        in_place=True,
        details={"lengths": shapes[2], "strides": strides},
    )


def matmul(spec: LayerSpec[MatMul]) -> Iterator[Kernel]:
    left, right = spec.node.input_tensors
    # With the second zero point taken off once for a whole row, partial sums reach further.
    reach = 2 * spec.layer.terms * max(map(abs, left.centred_range)) * max(map(abs, right.range))
    folds_zero = bool(right.format.zero) and reach <= spec.accumulator_type.limits[1]
    width = _MATMUL_TILE if spec.for_speed and not spec.core.is_avr else 1
    # With no long multiply, a product that fits a word is widened only to be added.
    is_long = spec.accumulator_type.bits == 64
    fits = prod(max(map(abs, each.centred_range)) for each in (left, right)) < 1 << 31
    narrows = is_long and fits and not spec.core.is_thumb2
    shared = 1 / min(width, 2) if spec.core.multiplies and not is_long else 1
    each = Work(direct_product=shared, wide_sum=is_long, wide_product=is_long and not narrows)
    yield Kernel(
        spec,
        "matmul",
        "several outputs to a pass" if width > 1 else "one output at a time",
        Flat(inline="kernels/reference/matmul", is_in_order=False),
        lambda _: each * spec.layer.multiplies + Work(direct_output=spec.shape.size),
        details={
            "tiles": [*tiles_of(spec.shape.channels, width)],
            "folds_zero": folds_zero and not narrows,
            "factor_type": INT32 if narrows else spec.accumulator_type,
        },
        notes=["Each output is a row of the first input times a row of the second."],
        stack_bytes=160 + 16 * width,
    )


def bilinear(spec: LayerSpec[Bilinear]) -> Iterator[Kernel]:
    axes = {"row": spec.layer.rows, "column": spec.layer.columns}
    tables = {
        f"{name}_{kind}": Array.of(f"{spec.name}_{name}_{kind}", np.array(getattr(axis, kind)))
        for name, axis in axes.items()
        for kind in ("firsts", "shares")
    }
    yield Kernel(
        spec,
        "bilinear",
        "from the four pixels around each place",
        Flat(inline="kernels/reference/bilinear", is_in_order=False),
        lambda _: Work(direct_product=4 * spec.shape.size),
        own_arrays=[*tables.values()],
        details=tables | {"tie": (spec.layer.centre or 0) * spec.layer.one // 2},
        notes=["The tables have the pixel before each place, and the share of the one after it."],
    )
