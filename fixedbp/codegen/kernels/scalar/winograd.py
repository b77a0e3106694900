"""Winograd convolutions in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fixedbp.codegen.asm import riscv
from fixedbp.codegen.asm.riscv import Riscv
from fixedbp.codegen.asm.thumb import Thumb, registers
from fixedbp.codegen.kernels.scalar import requantize_riscv, requantize_thumb
from fixedbp.codegen.shared.c_types import INT16, INT32, UINT32, CType, Member
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.requantize.folded import Folded
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.winograd import variants, winograd_kernel
from fixedbp.codegen.shared.winograd.products import TILES, Products, ThumbProducts
from fixedbp.codegen.shared.winograd.transform import Finish
from fixedbp.graph import Weighted
from fixedbp.numeric.arithmetic import Ints


@dataclass(frozen=True)
class Thumb1Products(ThumbProducts):
    channels, input_type, unroll, is_thumb2 = 1, INT32, 31, False

    def enter(self, code: Thumb) -> None:
        code.legend |= {"r2": "a weight", "r4-r7": "four tiles' inputs", "r8-r11": "their sums"}
        code("movs r3, #0", "LDRSH needs an index")

    def step(self, code: Thumb, *, is_first: bool = False, is_last: bool = False) -> None:
        code("ldrsh r2, [r0, r3]")
        code("adds r0, #2")
        code("ldmia r1!, {r4-r7}")
        for product, sum in zip(registers(4, TILES), registers(8, TILES), strict=True):
            code(f"muls {product}, r2, {product}")
            if not is_last:
                code(f"{'mov' if is_first else 'add'} {sum}, {product}")
            elif not is_first:
                code(f"add {product}, {sum}")


@dataclass(frozen=True)
class Thumb2Products(ThumbProducts):
    channels, input_type, unroll = 2, INT32, 15

    def step(self, code: Thumb, *, is_first: bool = False, is_last: bool = False) -> None:
        sums = iter(registers(4, 8))
        code("ldrsh r3, [r0, #2]")
        code("ldrsh r2, [r0], #4")
        for _ in range(2):
            code("ldm r1!, {r12, lr}")
            for input in ("r12", "lr"):
                for weight in ("r2", "r3"):
                    operands = f"{(sum := next(sums))}, {weight}, {input}"
                    code(f"mul {operands}" if is_first else f"mla {operands}, {sum}")


@dataclass(frozen=True)
class RiscvProducts(Products[Riscv]):
    channels, input_type, unroll = 4, INT16, 7

    def assemble(self) -> Riscv:
        code, (turns, each, rest) = Riscv(), self.turns
        (end, turn_end), weights = riscv.FREE[:2], ("a5", "a6", "a7", riscv.FREE[2])
        sums = riscv.FREE[3:19]
        code.legend = {
            "a0 a1 a2": "the next weights, inputs and sums",
            "a3 a4": "an input, and its product",
            " ".join(weights): "four channels' weights",
            f"{sums[0]}-t6 s0-{sums[-1]}": "sums",
            f"{end} {turn_end}": "where the sums end, and the weights of the inner loop",
        }

        def steps(count: int, *, starts: bool = False) -> None:
            for step in range(count):
                for channel, weight in enumerate(weights):
                    code(f"lh {weight}, {8 * step + 2 * channel}(a0)")
                for tile in range(TILES):
                    code(f"lh a3, {8 * step + 2 * tile}(a1)")
                    for weight, sum in zip(weights, sums[4 * tile :], strict=False):
                        code(f"mul {sum if starts and not step else 'a4'}, {weight}, a3")
                        if step or not starts:
                            code(f"add {sum}, {sum}, a4")
            for pointer in ("a0", "a1"):
                code.add(pointer, pointer, 8 * count, "")

        with code.frame(sums, 0):
            code.add(end, "a2", self.sum_bytes, end)
            code.label(1)
            with code.counted(self.positions):
                steps(1 + rest, starts=True)
                if turns:
                    code.add(turn_end, "a0", 8 * turns * each, turn_end)
                    code.label(2)
                    with code.counted(turns):
                        steps(each)
                        code(f"bne a0, {turn_end}, 2b")
                for word, sum in enumerate(sums):
                    code(f"sw {sum}, {4 * word}(a2)")
                code.add("a2", "a2", 4 * len(sums), "")
                code(f"bne a2, {end}, 1b")
        return code


@dataclass(frozen=True)
class FoldedFinish(Finish):
    template = "kernels/scalar/winograd"

    form: Folded | None
    """With none, it gives accumulators."""
    instruction_set: str

    @property
    def type(self) -> CType:
        return self.form.type if self.form else INT32

    @property
    def members(self) -> Sequence[Member]:
        return self.form.members if self.form else [Member("bias", UINT32)]

    @property
    def multiplies_first(self) -> bool:
        return bool(self.form and not self.form.is_wide)

    @property
    def holds_registers(self) -> bool:
        is_wide = bool(self.form and self.form.is_wide)
        return {"riscv": True, "thumb2": not is_wide}.get(self.instruction_set, False)

    @property
    def spares(self) -> int:
        return 3 if self.instruction_set == "thumb1" and self.form and self.form.is_wide else 2

    def per_channel(self, spec: LayerSpec[Weighted]) -> Ints:
        bias = spec.layer.folded_bias(spec.input.zero)
        return self.form.per_channel(spec, bias) if self.form else bias

    def apply(
        self, code: Any, sums: Sequence[str], held: Mapping[str, str], spares: Sequence[str]
    ) -> Iterator[str]:
        on_core = self._on_riscv if isinstance(code, Riscv) else self._on_thumb
        return on_core(code, sums, held, spares)

    def _on_riscv(
        self, code: Riscv, sums: Sequence[str], held: Mapping[str, str], spares: Sequence[str]
    ) -> Iterator[str]:
        if self.form:
            code(f"li {spares[0]}, {self.form.span}")
        for sum in sums:
            code(f"mul {sum}, {sum}, {held['inverse']}")
            code(f"srai {sum}, {sum}, {self.scale}")
            if self.multiplies_first:
                code(f"mul {sum}, {sum}, {held['multiplier']}")
            code(f"add {sum}, {sum}, {held['bias']}")
            if self.form:
                requantize_riscv.to_output(
                    code, self.form, sum, spares[1], {**held, "span": spares[0]}
                )
            yield sum

    def _on_thumb(
        self, code: Thumb, sums: Sequence[str], held: Mapping[str, str], spares: Sequence[str]
    ) -> Iterator[str]:
        def each_with(name: str, instruction: str) -> None:
            register = held[name] if self.holds_registers else spares[0]
            if not self.holds_registers:
                code(f"ldr {register}, {held[name]}", f"the {name}")
            for sum in sums:
                code(instruction.format(sum=sum, constant=register))

        multiply = f"mul{'s' * (not code.is_thumb2)} {{sum}}, {{constant}}, {{sum}}"
        each_with("inverse", multiply)
        for sum in sums:
            code(f"asrs {sum}, {sum}, #{self.scale}")
        if self.multiplies_first:
            each_with("multiplier", multiply)
        each_with("bias", "adds {sum}, {sum}, {constant}")
        for sum in sums:
            if self.form:
                constants = (held.get(name, "") for name in ("multiplier", "shift"))
                requantize_thumb.to_output(code, self.form, sum, spares, *constants)
            yield sum


_PRODUCTS: dict[str | None, type[Products[Any]]] = {
    "thumb1": Thumb1Products,
    "thumb2": Thumb2Products,
    "riscv": RiscvProducts,
}


def winograd(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    if (core := spec.core.instruction_set) and core in _PRODUCTS:
        for variant in variants(spec, _PRODUCTS[core]):
            finish = FoldedFinish(variant.axes, Folded.of(spec), core)
            yield winograd_kernel(variant, "winograd", finish)
