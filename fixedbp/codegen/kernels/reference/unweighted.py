"""Pools and adds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fixedbp.codegen.shared.c_types import Array
from fixedbp.codegen.shared.cost import Work, window_work
from fixedbp.codegen.shared.drivers import Flat, Pixels
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.unweighted import pool_tables, short_lift, terms_of
from fixedbp.graph import Add, Pool, Shape

_MOST_UNROLLED_TAPS = 2  # of a row, by gcc at -O2
_SCALING = "Each input loses any zero point; a factor and a shift bring it to the output's format."


def pool(spec: LayerSpec[Pool]) -> Iterator[Kernel]:
    layer, tables = spec.layer, pool_tables(spec)
    looped = layer.terms * (layer.window.size[1] > _MOST_UNROLLED_TAPS)
    each = Work({layer.method: layer.terms}, loop=looped, output=1, factor=max(layer.factors) != 1)
    yield Kernel(
        spec,
        "pool",
        "one output at a time",
        Pixels(inline="kernels/reference/pool"),
        lambda _: (window_work(layer.window) + each).named("pool") * spec.shape.size,
        own_arrays=[*tables.values()],
        details={"tables": tables},
    )


def running_pool(spec: LayerSpec[Pool], rows: Shape, *, opens: bool, closes: bool) -> Kernel:
    """A row tile of a global pool. Each channel's sum or largest value lasts from tile to tile."""
    node = replace(spec.node, input_tensors=(replace(spec.node.input_tensors[0], shape=rows),))
    type = spec.input.type if spec.layer.method == "max" else spec.accumulator_type
    return Kernel(
        replace(spec, node=node),
        "running_pool",
        "one channel at a time",
        Flat(inline="kernels/reference/running_pool", is_in_order=False),
        lambda _: Work({spec.layer.method: 1}, loop=1).named("pool") * rows.size,
        fuses=not closes,
        own_scratch={"totals": (type, rows.channels)},
        keeps_scratch=True,
        details={"type": type, "opens": opens, "closes": closes},
    )


def add(spec: LayerSpec[Add]) -> Iterator[Kernel]:
    terms, addends = terms_of(spec.layer), np.array(spec.layer.addends)
    array = Array.of(f"{spec.name}_addends", addends) if len(addends) > 1 else None
    bits = [term.factor.bit_count() - 1 for term in terms]
    lifts = list(map(short_lift, spec.operands, terms))
    short = sum(map(bool, lifts))
    rounded = sum(bool(term.multiplier) for term in terms) - short
    each = Work(
        term=len(terms), factor=sum(map(bool, bits)), factor_bit=sum(bits), rounding=rounded
    )
    each += Work(short_rounding=short, loop=not spec.unrolls_values)
    is_flat = not (array or spec.node.requant.varying)
    yield Kernel(
        spec,
        "add",
        "value by value",
        (Flat if is_flat else Pixels)(inline="kernels/reference/add"),
        lambda _: spec.work_by_value(each.named("add")),
        in_place=True,
        own_arrays=[array] if array else [],
        details={"terms": terms, "addends": array, "lifts": lifts},
        notes=[_SCALING],
    )
