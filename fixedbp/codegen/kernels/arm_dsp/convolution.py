"""Convolutions, three pixels at a time. One im2col of their patches serves all channels."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from fixedbp.codegen.kernels.arm_dsp.im2col import Im2col
from fixedbp.codegen.kernels.arm_dsp.products import MOST_PIXELS, Convolve
from fixedbp.codegen.kernels.arm_dsp.weights import Layout
from fixedbp.codegen.shared.c_types import INT16, UINT32, Array
from fixedbp.codegen.shared.drivers import (
    ACCUMULATORS,
    INPUT,
    OUTPUT,
    Accumulators,
    Address,
    Block,
    Call,
    PixelBlocks,
)
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.packing import tiles_of
from fixedbp.codegen.shared.requantize.high_word import HighWord
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Weighted

# Pairs of inputs in a turn. The longest loop just fits the 1 KB flash cache of an STM32F4.
_UNROLLS = 30, 2
_LAST_UNROLL = 6  # for the pixels that are left over, which take little of the time
# Bytes that are stored as int16 save a tile 12 cycles, and cost it one for every four inputs.
# That is worth as much more flash as the microkernel itself takes.
_MOST_WIDENED_TERMS, _MOST_WIDENED_WEIGHTS = 48, 1024
_MOST_DENSE_TERMS = 512  # a patch of 1 KiB, which other dense kernels do without
_BLOCK_COST, _PLACE_COST = 12, 10  # instructions of C: for each block, and to find its window


class Part(NamedTuple):
    """The blocks that have one number of pixels."""

    times: int
    im2col: Any
    multiply: Any


def takes(spec: LayerSpec[Weighted]) -> bool:
    return spec.reads_bytes and spec.accumulator_type.bits == 32


def convolution(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    layer, bits = spec.layer, spec.layer.stored_weight_bits
    earns_patch = spec.is_hot and layer.terms <= _MOST_DENSE_TERMS and not spec.shares_weights
    if not takes(spec) or len(layer.bias) == layer.groups or (layer.is_dense and not earns_patch):
        return
    unrolls = _UNROLLS if spec.for_speed else _UNROLLS[-1:]
    is_short = layer.terms <= _MOST_WIDENED_TERMS and layer.weights.size <= _MOST_WIDENED_WEIGHTS
    widens = bits > 8 or (bits == 8 and is_short and spec.for_speed and not layer.is_dense)
    if widens and (form := HighWord.for_int16_weights(spec)):
        yield _kernel(spec, form, Layout(16, form.scale_for(spec.node.requant, 0)), unrolls[0])
    if layout := Layout.tightest(spec.node):
        yield from (_kernel(spec, HighWord.of(spec), layout, unroll) for unroll in unrolls)


def _kernel(spec: LayerSpec[Weighted], form: HighWord, layout: Layout, unroll: int) -> Kernel:
    layer, geometry, groups = spec.layer, spec.geometry.as_row, spec.layer.groups
    fuses, channels = bool(form.rounding) or spec.gives_accumulators, spec.shape.channels // groups
    is_aligned = spec.aligned_inputs[0] and not layer.shape.channels // groups % 4
    first, second = (form.scale_for(spec.node.requant, scale) for scale in layout.scales)
    runs, _ = PixelBlocks.runs(geometry, groups)
    sizes = -(-layer.terms // 2), channels, spec.shape.channels if fuses else channels
    parts = [
        Part(
            times,
            Im2col(pixels, runs, layer.terms // runs, spec.input.type, is_aligned),
            Convolve(
                pixels,
                *sizes,
                layout,
                form,
                (first, second),
                min(unroll, _LAST_UNROLL) if start else unroll,
            ),
        )
        for start, times, pixels in tiles_of(geometry.pixels, MOST_PIXELS)
    ]
    _, im2col, convolve = parts[0]
    words = partial(convolve.table, spec.node, im2col.order)
    table = Array(f"{spec.name}_weights", UINT32, words, packed=True, struct=convolve.struct)
    method = (
        f"two channels{' of three pixels' * (not layer.is_dense)} at a time, after im2col to int16"
    )
    patches = {"patches": (INT16, im2col.length_written)}
    return blocks_kernel(spec, "smlad_tiles", method, parts, table, form, own_scratch=patches)


def blocks_kernel(
    spec: LayerSpec[Weighted],
    name: str,
    method: str,
    parts: Sequence[Part],
    table: Array,
    form: HighWord,
    *,
    more_stack: int = 0,
    **more: Any,
) -> Kernel:
    """Each im2col writes `patches`, which its multiply takes with a group's part of the table."""
    geometry, groups = spec.geometry.as_row, spec.layer.groups
    fuses, channels = bool(form.rounding) or spec.gives_accumulators, spec.shape.channels // groups
    runs, _ = PixelBlocks.runs(geometry, groups)
    results = OUTPUT if fuses else ACCUMULATORS, form.lookup_table(spec)
    steps = ["{pixel_step}", "{run_step}"]
    blocks = [
        Block(
            copy.pixels,
            times,
            Call(copy, INPUT, "patches", *steps[: 2 if runs > 1 else copy.pixels > 1]),
            Call(multiply, Address.of(table, group=multiply.tiles), "patches", *results),
        )
        for times, copy, multiply in parts
    ]
    driver = PixelBlocks(
        geometry=geometry,
        blocks=blocks,
        width=MOST_PIXELS,
        copies_runs=spec.for_speed,
        groups=groups,
        accumulators=None if fuses else Accumulators(spec.accumulator_type, channels),
        is_rolled=True,
    )
    copies = bool(len(driver.copied))
    each = _BLOCK_COST + _PLACE_COST * (not driver.is_even and len(driver.copied) < geometry.pixels)
    calls = sum(times * (each + a.instructions() + b.instructions()) for times, a, b in parts)
    copying_bytes = 200 * copies + 80 * bool(driver.columns_copied_in_runs)
    return Kernel(
        spec,
        name,
        method,
        driver,
        lambda _: groups * (calls + driver.copying_instructions),
        fuses=fuses,
        alignment=4,
        notes=[spec.zero_point_note],
        code_bytes=60 * len(blocks) + copying_bytes + 120 * (not fuses),
        stack_bytes=104 + 64 * copies + 24 * (groups > 1) + 48 * (not fuses) + more_stack,
        **more,
    )
