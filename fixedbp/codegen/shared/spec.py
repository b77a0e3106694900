"""What is asked of one layer's code."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from fixedbp.codegen.shared.c_types import CType
from fixedbp.codegen.shared.core import Core
from fixedbp.codegen.shared.cost import Statistics, Work
from fixedbp.codegen.shared.requantize.plain import Requantize
from fixedbp.codegen.shared.window import Geometry
from fixedbp.graph import FixedNode, Layer, Shape, Tensor, Weighted
from fixedbp.numeric.formats import BIT

L_co = TypeVar("L_co", bound=Layer, covariant=True)

_SPILLED_BYTES, _SPILLED_CHANNELS = 32, 8
_FEWEST_UNROLLED = 256  # values


@dataclass(frozen=True)
class Operand:
    """An array that a layer reads."""

    name: str
    tensor: Tensor

    @cached_property
    def type(self) -> CType:
        return CType.holding(*self.tensor.range)

    @property
    def packed(self) -> bool:
        """Whether its values are 0 or 1, eight to an element."""
        return self.tensor.format == BIT

    @property
    def length(self) -> int:
        return -(-self.shape.size // 8) if self.packed else self.shape.size

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def zero(self) -> int:
        return self.tensor.format.zero


@dataclass(frozen=True, eq=False)
class LayerSpec(Generic[L_co]):
    number: int
    node: FixedNode[L_co]
    core: Core
    output_type: CType
    gives_accumulators: bool
    """Whether it stops before requantization, as a classifier's last layer does."""
    for_speed: bool
    statistics: Statistics
    """Of its first input."""
    aligned_inputs: tuple[bool, ...] = ()
    aligned_output: bool = False
    """Whether it starts at a word, if the kernel asks for that. The caller's arrays need not."""
    suffix: str = ""
    """Ends its function's name, where a layer has several for its row tiles."""
    has_code: bool = True
    """False for an input, and for a view of another tensor."""
    summary: str = ""
    """What the network's layer does, where the kernel's is only a part of it."""
    repeats: int = 1
    """How often an inference runs it."""
    is_streamed: bool = False
    """Whether the model keeps state, and so runs without pause."""
    has_interface: bool = True
    """Whether a function requantizes the accumulators that it gives."""
    shares_weights: bool = False
    """Whether another layer has the same, so that they should be an array of their own."""

    @property
    def name(self) -> str:
        """Starts the names of its arrays."""
        return f"layer{self.number}"

    @property
    def layer(self) -> L_co:
        return self.node.layer

    @property
    def shape(self) -> Shape:
        """Of its output."""
        return self.layer.output_shape

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.of(self.layer)

    @cached_property
    def operands(self) -> list[Operand]:
        given = self.node.input_tensors
        names = ["input"] if len(given) == 1 else [f"input{n + 1}" for n in range(len(given))]
        return list(map(Operand, names, given))

    @property
    def input(self) -> Operand:
        return self.operands[0]

    @property
    def reads_bytes(self) -> bool:
        return all(each.type.bits == 8 and not each.packed for each in self.operands)

    @property
    def zero_point_note(self) -> str:
        """For the comment on a kernel that folds it."""
        zero = self.input.zero
        return f"The biases make up for the inputs' zero point, {zero}." * bool(zero)

    @cached_property
    def requantize(self) -> Requantize:
        """The plain C function, for a kernel that fuses none."""
        is_thumb1 = self.core.instruction_set == "thumb1"
        return Requantize.of(self.name, self.node, self.output_type, by_halves=is_thumb1)

    @property
    def is_hot(self) -> bool:
        """Whether a scan or a stream runs it so often that more flash or RAM for it pays."""
        return self.for_speed and (self.repeats > 1 or self.is_streamed)

    @property
    def unrolls(self) -> bool:
        """Whether a loop over its values is worth unrolling."""
        return self.is_hot and not self.core.is_avr

    @property
    def is_slow_when_small(self) -> bool:
        """Whether it convolves on Thumb-1, whose few registers a short loop in C cannot do with."""
        has_window = isinstance(self.layer, Weighted) and self.layer.window.taps > 1
        return has_window and self.core.instruction_set == "thumb1"

    @property
    def unrolls_values(self) -> bool:
        """Likewise for a layer with no weights, whose loop is much of its work."""
        is_large = self.for_speed and self.shape.size >= _FEWEST_UNROLLED
        is_short = self.requantize.product_type.bits == 32 and not self.node.requant.table
        return self.unrolls or (is_large and is_short and not self.core.is_avr)

    @property
    def hoisted_bytes(self) -> int:
        """Stack for a convolution in C: clang unrolls it, and spills what all pixels share."""
        return 128 * (self.geometry.pixels > 1 and not self.core.is_avr)

    @property
    def accumulator_type(self) -> CType:
        return self.requantize.accumulator_type

    @property
    def result_type(self) -> CType:
        """Of what its function writes."""
        return self.accumulator_type if self.gives_accumulators else self.output_type

    @cached_property
    def requantize_work(self) -> Work:
        """Of the plain function, for the whole layer."""
        return self.requantize.work * (self.shape.size * (not self.gives_accumulators))

    def work_by_value(self, each: Work) -> Work:
        """Of a loop whose own steps include the store, which is cheaper there than elsewhere."""
        return (each + Work(requantize_output=self.gives_accumulators - 1)) * self.shape.size

    @property
    def requantize_stack_bytes(self) -> int:
        """For 64-bit shifts that differ, a compiler may keep several channels' masks at once."""
        is_wide = self.requantize.product_type.bits == 64 and "shifts" in self.node.requant.varying
        spills = is_wide and not (self.gives_accumulators or self.core.is_avr)
        return _SPILLED_BYTES * min(self.shape.channels, _SPILLED_CHANNELS) * spills
