"""The cores that this family's convolutions, adds and pools serve."""

from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from fixedbp.codegen.shared.c_types import UINT16
from fixedbp.codegen.shared.microkernel import Constants, Scalar
from fixedbp.codegen.shared.requantize.folded import Folded
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Layer

THUMB = ("thumb1", "thumb2")

T = TypeVar("T")


@dataclass(frozen=True)
class ByCore(Generic[T]):
    """One figure for each instruction set. An unknown core is taken to be like RISC-V."""

    thumb1: T
    thumb2: T
    riscv: T

    def __call__(self, instruction_set: str | None) -> T:
        return {"thumb1": self.thumb1, "thumb2": self.thumb2}.get(instruction_set or "", self.riscv)


def serves(spec: LayerSpec[Layer]) -> bool:
    """Whether speed is asked of a core that multiplies and has no DSP instructions."""
    return spec.for_speed and spec.core.multiplies and spec.core.instruction_set != "dsp"


def takes(spec: LayerSpec[Layer]) -> bool:
    return serves(spec) and spec.reads_bytes


# Instructions, from an accumulator in a register. Under a ReLU, about half are below zero.
_CLAMP_COST = ByCore(4.0, 1.0, 3.0)
_WIDE_COST, _RECTIFIED_WIDE_COST = ByCore(28.0, 10.0, 10.0), ByCore(15.0, 8.0, 8.0)
_SHORT_SAVING = ByCore(13.0, 3.0, 2.0)


def requantize_cost(form: Folded, instruction_set: str | None) -> float:
    """Unless the form is wide, the multiply is not counted."""
    wide = _WIDE_COST if form.low < 0 else _RECTIFIED_WIDE_COST
    saved = _SHORT_SAVING(instruction_set) * form.has_short_multipliers / (1 + (form.low >= 0))
    own = wide(instruction_set) - saved if form.is_wide else _CLAMP_COST(instruction_set)
    return own + bool(form.least)


def with_variable_shift(form: Folded, instruction_set: str | None) -> tuple[Folded, Constants]:
    """In C the shift is a constant by name, so that layers that differ in no more share code."""
    if instruction_set or not form.shift:
        return form, Constants()
    return replace(form, shift=1), Constants(shift=Scalar(form.shift, UINT16))
