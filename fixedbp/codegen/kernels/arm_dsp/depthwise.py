"""Depthwise layers and small groups, row by row."""

from collections.abc import Iterator
from functools import partial

from fixedbp.codegen.kernels.arm_dsp.row import DepthwiseRow
from fixedbp.codegen.kernels.arm_dsp.row_sliding import SlidingRow
from fixedbp.codegen.kernels.arm_dsp.row_tiled import TiledRow
from fixedbp.codegen.shared.c_types import UINT32, Array
from fixedbp.codegen.shared.drivers import (
    ACCUMULATORS,
    INPUT,
    OUTPUT,
    Accumulators,
    Address,
    Call,
    Rows,
    copy_instructions,
)
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.requantize.high_word import HighWord
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.window import Geometry
from fixedbp.graph import Weighted

_UNROLL = 8  # outputs in a turn, whose own three instructions are then 3% of it
_MOST_GROUPED_TERMS = 72  # since each has code of its own
_WORDS_AT_ONCE = range(2, 8)
_ROW_COST, _COPIED_ROW_COST = 10, 12  # instructions of C


def depthwise(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    layer, given = spec.layer, spec.input
    has_no_rival = layer.groups > 1 or (given.type.bits == 16 and not layer.is_dense)
    is_grouped = has_no_rival and layer.terms <= _MOST_GROUPED_TERMS
    is_short = given.type.bits <= 16 and given.tensor.range[1] < 1 << 15 and not given.packed
    fits = is_short and abs(given.zero) <= 0xFF and spec.accumulator_type.bits == 32
    is_wanted = fits and (is_grouped or layer.groups == layer.shape.channels)
    if not (form := is_wanted and HighWord.for_int16_weights(spec)):
        return
    geometry, scale = spec.geometry.as_row, form.scale_for(spec.node.requant, 0)
    fuses, row = bool(form.rounding) or spec.gives_accumulators, _row(spec, geometry, form)
    words = partial(row.table, spec.node, scale)
    table = Array(f"{spec.name}_weights", UINT32, words, packed=True, struct=row.struct)
    results, weights = OUTPUT if fuses else ACCUMULATORS, Address.of(table, copy=row.channels)
    driver = Rows(
        geometry=geometry,
        regions=Rows.region(geometry, Call(row, INPUT, results, weights, form.lookup_table(spec))),
        padding="copy",
        copies=row.copies,
        accumulators=None if fuses else Accumulators(spec.accumulator_type, spec.shape.channels),
        is_rolled=True,
    )
    rows = geometry.down.outputs * row.copies * (_ROW_COST + row.instructions())
    copied_row = _COPIED_ROW_COST + copy_instructions(geometry.row_length * given.type.bytes)
    yield Kernel(
        spec,
        "smlad_rows",
        "a row of one channel at a time, two of the window's rows to a multiply",
        driver,
        lambda _: rows + driver.copied_rows * geometry.down.size * copied_row,
        fuses=fuses,
        alignment=4,
        notes=[spec.zero_point_note, scale and f"Weights and biases are stored times {2**scale}."],
        code_bytes=50 + 130 * bool(driver.copied_rows) + 80 * (not fuses),
        stack_bytes=176 + 32 * (not fuses),
    )


def _row(spec: LayerSpec[Weighted], geometry: Geometry, form: HighWord) -> DepthwiseRow:
    groups, given = spec.layer.groups, spec.input
    depth = geometry.shape.channels // groups
    sizes = geometry.down.size * depth, depth, groups, spec.shape.channels // groups
    fields = geometry.across, *sizes, geometry.tap_steps[0], given.type, given.zero, form
    sliding = SlidingRow(*fields, _UNROLL if spec.for_speed else 1)
    if sliding.fits:
        return sliding
    tiled = (TiledRow(*fields, words) for words in _WORDS_AT_ONCE)
    return min(tiled, key=lambda row: row.instructions() if spec.for_speed else row.code_bytes)
