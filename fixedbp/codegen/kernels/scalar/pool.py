"""Pools that take a strip of several channels for each turn of the window's loops.

A last strip that the channels do not fill takes some of them again.
"""

from collections.abc import Iterator

from fixedbp.codegen.kernels.scalar.cores import ByCore
from fixedbp.codegen.shared.cost import Work, window_work
from fixedbp.codegen.shared.drivers import Pixels
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.unweighted import pool_tables, selects_inputs
from fixedbp.graph import Pool

_CHANNELS = ByCore(4, 4, 8)
_MOST_UNROLLED = 9  # taps
_MOST_TAPS = 1 << 15  # whose sum fits a word


def pool(spec: LayerSpec[Pool]) -> Iterator[Kernel]:
    layer, geometry, channels, given = spec.layer, spec.geometry, spec.shape.channels, spec.input
    if not spec.for_speed or given.packed or given.type.bits > 16 or layer.terms > _MOST_TAPS:
        return
    isa = "thumb2" if spec.core.is_thumb2 else spec.core.instruction_set
    most = _CHANNELS(isa) if spec.core.multiplies and spec.accumulator_type.bits == 32 else 4
    strips, tables = -(-channels // most), pool_tables(spec)
    width, selects = -(-channels // strips), layer.method == "max" and selects_inputs(spec)
    unrolled = geometry.unpadded_pixels * (layer.terms <= _MOST_UNROLLED)
    values = Work({layer.method: layer.terms - 1}, signed=layer.terms * given.type.signed, output=1)
    values += Work(factor=int(max(layer.factors)).bit_count() > 1, own_factor="factors" in tables)
    strip = values * width + Work(start=1, overlap=bool(channels % width))
    work = (strip * strips + Work(pixel=1)) * geometry.pixels
    looped = window_work(layer.window) + Work(loop=layer.terms)
    work += looped * (strips * (geometry.pixels - unrolled))
    yield Kernel(
        spec,
        "strip_pool",
        f"{width} channels at a time",
        Pixels(inline="kernels/scalar/pool"),
        lambda _: work.named("strip") + spec.work_by_value(Work(strip_store=1)) * (not selects),
        fuses=selects,
        own_arrays=[*tables.values()],
        details={"tables": tables, "strips": strips, "width": width, "unrolled": unrolled},
        stack_bytes=160 + 96 * (spec.accumulator_type.bits == 64),
    )
