"""The learning code as C will have it."""

from dataclasses import dataclass, replace
from functools import cached_property

from fixedbp.arith import trailing_zeros
from fixedbp.codegen.c_types import Array, CType
from fixedbp.codegen.kernels import KERNELS
from fixedbp.codegen.kernels.layout import Job
from fixedbp.codegen.layer_plan import LayerPlan
from fixedbp.codegen.plan import Curve, Plan, check_fit
from fixedbp.learning import state
from fixedbp.learning.design import GOLDEN, Design, Learning, LearningLayer
from fixedbp.qformat import BIT


@dataclass(frozen=True, eq=False)
class LearnLayerPlan:
    design: LearningLayer
    forward: LayerPlan
    """For its types and its rule."""

    @property
    def weight_type(self) -> CType:
        return CType(self.design.weight_format.storage.bits, signed=True)

    @property
    def start_scale(self) -> int:
        """The first weights are stored without the low bits that are zero in all of them."""
        return 1 << trailing_zeros(self.design.start[:-1])

    @cached_property
    def start(self) -> Array:
        return Array.of(f"{self.forward.name}_start", self.design.start[:-1] // self.start_scale)

    @property
    def start_bias(self) -> Array:
        return Array.of(f"{self.forward.name}_start_bias", self.design.start[-1])

    @property
    def row_dither(self) -> str:
        return f"0x{self.design.layer.outputs * GOLDEN & 0xFFFFFFFF:08X}U"

    @cached_property
    def curve(self) -> Curve | None:
        rule = self.forward.rule
        if not rule.table:
            return None
        return Curve(f"{rule.activation.name}{self.design.number}", rule, rule.table)


class LearnPlan:
    def __init__(self, plan: Plan, options: Learning) -> None:
        self.design = design = Design.of(plan.model, options)
        self.layers = [self._layer(plan, each) for each in design.layers]
        self.opening = state.opening(design)
        self.state_bytes = state.length(design)
        target, what = plan.target, "with what learns"
        check_fit(target.name, "RAM", plan.buffer_bytes + design.ram_bytes, target.ram, what)
        starts = sum(layer.start.bytes for layer in self.layers)
        check_fit(target.name, "flash", plan.constant_bytes + starts, target.flash, what)

    def _layer(self, plan: Plan, design: LearningLayer) -> LearnLayerPlan:
        layer, old = design.layer, plan.layers[design.number - 1]
        job = Job(layer, "dense", CType.holding(*layer.input_range), plan.target)
        layout = KERNELS["dot"].layout(job)
        assert layout
        forward = replace(
            old,
            job=job,
            kernel=KERNELS["dot"],
            layout=layout,
            packed_input=layer.input_format == BIT,
        )
        if design is not self.design.layers[-1]:
            forward = replace(forward, output_type=CType.holding(*layer.rule.output_range))
        return LearnLayerPlan(design, forward)
