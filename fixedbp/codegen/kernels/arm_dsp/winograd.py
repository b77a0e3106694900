"""Winograd convolutions: two input channels to a word, and SMLAD for their products."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fixedbp.codegen.asm.thumb import Thumb, registers
from fixedbp.codegen.kernels.arm_dsp import requantize
from fixedbp.codegen.shared.c_types import INT16, UINT32, Array, CType, Member
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.requantize.high_word import HighWord
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.winograd import variants, winograd_kernel
from fixedbp.codegen.shared.winograd.numbers import SCALE_BITS
from fixedbp.codegen.shared.winograd.products import ThumbProducts
from fixedbp.codegen.shared.winograd.transform import Finish
from fixedbp.graph import Weighted
from fixedbp.numeric.arithmetic import Ints


@dataclass(frozen=True)
class SmladProducts(ThumbProducts):
    channels, lanes, input_type, unroll = 2, 2, INT16, 15

    def step(self, code: Thumb, *, is_first: bool = False, is_last: bool = False) -> None:
        sums = iter(registers(4, 8))
        code("ldm r0!, {r2, r3}")
        for _ in range(2):
            code("ldm r1!, {r12, lr}")
            for inputs in ("r12", "lr"):
                for weights in ("r2", "r3"):
                    operands = f"{(sum := next(sums))}, {weights}, {inputs}"
                    code(f"smuad {operands}" if is_first else f"smlad {operands}, {sum}")


@dataclass(frozen=True)
class HighWordFinish(Finish):
    template = "kernels/arm_dsp/winograd"

    form: HighWord
    wanted_scale: int

    @property
    def type(self) -> CType:
        return self.form.type

    @property
    def members(self) -> list[Member]:
        bias = Member("bias", UINT32, remark=f"times {1 << self.scale}")
        return [bias, *self.form.members(0)]

    def per_channel(self, spec: LayerSpec[Weighted]) -> Ints:
        bias = spec.layer.folded_bias(spec.input.zero) << self.scale
        return np.column_stack([bias, *self.form.per_channel(spec.node.requant, self.wanted_scale)])

    def lookup_table(self, spec: LayerSpec[Weighted]) -> Array | None:
        return self.form.lookup_table(spec)

    def enter(self, code: Thumb) -> list[str]:
        return requantize.keep_table(code, self.form)

    def apply(
        self, code: Thumb, sums: Sequence[str], held: Mapping[str, str], spares: Sequence[str]
    ) -> Iterator[str]:
        constants = [held[member.name] for member in self.members[1:]]
        requantize.prepare(code, self.form, spares[0])
        for sum in sums:
            code(f"mla {sum}, {sum}, {held['inverse']}, {held['bias']}")
            requantize.rescale(code, sum, self.wanted_scale - self.scale)
            requantize.apply(code, self.form, sum, constants, spares[0])
            yield sum


def winograd(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    for variant in variants(spec, SmladProducts):
        form = HighWord.of(spec)
        scale = form.scale_for(spec.node.requant, SCALE_BITS * variant.axes)
        yield winograd_kernel(variant, "winograd", HighWordFinish(variant.axes, form, scale))
