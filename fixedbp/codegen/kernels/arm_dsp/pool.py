"""Pools, a few words of channels at a time. A word that they do not fill takes some again."""

from collections.abc import Iterator

from fixedbp.codegen.shared.drivers import Pixels
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.unweighted import pool_tables, selects_inputs
from fixedbp.graph import Pool

_MOST_SUMMED = 0xFFFF // 0xFF  # bytes that a 16-bit lane can hold
_MOST_WORDS = {"max": 4, "sum": 2}  # of a strip, which stay in registers
_MOST_UNROLLED = 16  # taps, whose code is then about as long as their loops'
# Instructions: for each pixel, strip and word of a tap; for a tap's loops, and its test of padding.
_PIXEL_COST, _STRIP_COST, _TAP_COST, _LOOP_COST, _TEST_COST = 6, 3, 3, 5, 6
_VALUE_COST = 4  # to take a value out of its word, and to scale it


def pool(spec: LayerSpec[Pool]) -> Iterator[Kernel]:
    layer, geometry, channels = spec.layer, spec.geometry, spec.shape.channels
    has_room = layer.method == "max" or layer.terms <= _MOST_SUMMED
    given, lanes = spec.input, 4 // spec.input.type.bytes
    selects = layer.method == "max" and lanes > 1 and selects_inputs(spec)
    takes_bytes = spec.reads_bytes and has_room and not given.type.signed
    takes_halves = lanes == 2 and selects and given.tensor.range[1] < 1 << 15
    if not (takes_bytes or takes_halves) or channels < lanes:
        return
    most = _MOST_WORDS[layer.method] if spec.for_speed else 1
    strips, tables = -(-channels // (most * lanes)), pool_tables(spec)
    width = max(lanes, -(-channels // strips))
    starts = [min(start, width - lanes) for start in range(0, width, lanes)]
    strip_layout = {"strips": strips, "width": width, "starts": starts}
    unrolled = geometry.unpadded_pixels * (layer.terms <= _MOST_UNROLLED and spec.for_speed)
    looped = (geometry.pixels - unrolled) * (_LOOP_COST + _TEST_COST * geometry.is_padded)
    word = _TAP_COST * layer.terms + (0 if selects else 4 * _VALUE_COST)
    strip = geometry.pixels * (_STRIP_COST + len(starts) * word) + layer.terms * looped
    yield Kernel(
        spec,
        "word_pool",
        f"{'four' if lanes == 4 else 'two'} channels to a word",
        Pixels(inline="kernels/arm_dsp/pool", is_rolled=True),
        lambda _: geometry.pixels * _PIXEL_COST + strips * strip,
        fuses=selects,
        alignment=4,
        own_arrays=[*tables.values()],
        details={"tables": tables, "unrolled": unrolled, "lanes": lanes} | strip_layout,
        has_inline_assembly=True,
    )
