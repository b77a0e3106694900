"""What the convolutions share: from their accumulators to their outputs.

Those of `runs` and `pairs` lie in SWAR lanes. Each two neurons leave two words: the sum of both
their lanes, and that of the high one.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from fixedbp.codegen.asm.builder import Builder
from fixedbp.codegen.kernels.scalar import requantize_riscv, requantize_thumb
from fixedbp.codegen.kernels.scalar.cores import (
    THUMB,
    ByCore,
    requantize_cost,
    takes,
    with_variable_shift,
)
from fixedbp.codegen.kernels.scalar.loops import RequantizeLoop
from fixedbp.codegen.shared.c_types import UINT32, Array, Biases, Struct
from fixedbp.codegen.shared.cost import Statistics
from fixedbp.codegen.shared.drivers import (
    ACCUMULATORS,
    OUTPUT,
    Accumulators,
    Address,
    Call,
    Driver,
    Pixels,
)
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.microkernel import Microkernel
from fixedbp.codegen.shared.requantize.folded import Folded
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.window import Geometry
from fixedbp.graph import Weighted

D = TypeVar("D", bound=Driver)

# Instructions: for each output beside its requantization; for each pixel; to copy an input, a tap.
_OUTPUT_COST, _PLAIN_OUTPUT_COST = ByCore(6.3, 4.8, 8.0), ByCore(7.0, 2.0, 3.0)
_PIXEL_COST = ByCore(32, 25, 22)
_COPY_COST, _TAP_COST = 5, 10


def forms_for(spec: LayerSpec[Weighted], most_bits: int = 8) -> list[Folded | None]:
    """The faster first. None is plain requantization, whose constants are smaller."""
    layer, (low, high) = spec.layer, spec.node.accumulator_bounds
    if not takes(spec) or layer.stored_weight_bits > 8:
        return []
    return [*filter(None, [Folded.of(spec, most_bits)]), None] if max(-low, high) < 1 << 31 else []


def fitting(kernels: Iterable[Kernel]) -> Iterator[Kernel]:
    for kernel in kernels:
        core = kernel.spec.core
        if not core.largest_array or all(core.allows_array(each.bytes) for each in kernel.arrays):
            yield kernel


def patch_rows(geometry: Geometry) -> int:
    """Of a whole patch in the input. Rows that follow each other there count as one."""
    window = geometry.window
    return (
        1
        if window.span == window.size and window.size[1] == geometry.shape.width
        else window.size[0]
    )


def im2col_cost(layer: Weighted) -> float:
    return _COPY_COST * layer.terms * (layer.shape.channels > 1) + _TAP_COST * layer.window.taps


@dataclass(frozen=True)
class RequantizeLanes(Microkernel):
    template = "kernels/scalar/requantize"

    loop: RequantizeLoop
    instruction_set: str | None

    @property
    def name(self) -> str:
        return "requantize_block_pixel" if self.loop.step else "requantize_pixel"

    @property
    def struct(self) -> Struct:
        return Struct(
            "scaling_t", "How a channel is requantized.", self.loop.requantization.members
        )

    @property
    def needs(self) -> tuple[Struct]:
        return (self.struct,)

    @property
    def code_bytes(self) -> int:
        neurons = 4 * self.loop.has_quads + self.loop.rest
        return 40 + neurons * (72 if self.loop.requantization.is_wide else 36)

    @property
    def assembly(self) -> Builder | None:
        if self.instruction_set in THUMB:
            return requantize_thumb.lanes(self.loop, is_thumb2=self.instruction_set == "thumb2")
        return requantize_riscv.lanes(self.loop) if self.instruction_set else None


def requantized(
    spec: LayerSpec[Weighted], form: Folded | None, driver: D, centre: int
) -> tuple[D, float]:
    """The driver with its biases or its last call, and their instructions for the whole layer.

    Its calls take `centre` off each input.
    """
    own, isa = driver.accumulators, spec.core.instruction_set
    assert own
    bias, channels = spec.layer.folded_bias(spec.input.zero - centre), own.channels
    if form:
        shared, constants = with_variable_shift(form, isa)
        ends = channels >= 4, channels % 4, own.ends_with_correction, own.step
        lanes = RequantizeLanes(RequantizeLoop(shared, *ends), isa, constants=constants)
        words = form.per_channel(spec, bias)
        scaling = Array(f"{spec.name}_scaling", UINT32, words, packed=True, struct=lanes.struct)
        last = Call(lanes, ACCUMULATORS, Address.of(scaling, group=channels), OUTPUT, channels)
        driver = replace(driver, last_calls=[last])
    else:
        driver = replace(driver, accumulators=replace(own, bias=Biases.of(spec.name, bias)))
    output = _OUTPUT_COST(isa) + requantize_cost(form, isa) if form else _PLAIN_OUTPUT_COST(isa)
    each = _PIXEL_COST(isa) + channels * (output + own.ends_with_correction)
    return driver, spec.shape.pixels * driver.groups * each


def lanes_kernel(
    spec: LayerSpec[Weighted],
    form: Folded | None,
    name: str,
    method: str,
    driver: Pixels,
    pixel_cost: Callable[[Statistics], float],
    *,
    centre: int,
    has_correction: bool,
    **more: Any,
) -> Kernel:
    """`driver` has the calls that accumulate. They take `centre` off each input."""
    layer, channels = spec.layer, spec.shape.channels
    spare = -channels % (4 if has_correction else 2) + has_correction
    accumulators = Accumulators(
        UINT32, channels, spare, reader="lane_sum", ends_with_correction=has_correction
    )
    driver, rest = requantized(spec, form, replace(driver, accumulators=accumulators), centre)
    is_pointwise = layer.window.taps == 1 and not spec.geometry.is_padded
    return Kernel(
        spec,
        name,
        method,
        driver,
        lambda statistics: spec.shape.pixels * pixel_cost(statistics) + rest,
        fuses=bool(form),
        in_place=is_pointwise and channels <= layer.shape.channels,
        code_bytes=80
        + 100 * spec.geometry.is_padded
        + 160 * (not form)
        + 160 * bool(driver.padding),
        **more,
    )
