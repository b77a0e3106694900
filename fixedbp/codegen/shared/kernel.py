"""A kernel: one way to run one layer. A family is a function from a layer to its kernels."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from fixedbp.codegen.shared.c_types import Array
from fixedbp.codegen.shared.cost import Cost, Statistics, Work
from fixedbp.codegen.shared.drivers import Driver, Scratch
from fixedbp.codegen.shared.microkernel import Definition, Microkernel, with_needs
from fixedbp.codegen.shared.spec import LayerSpec

DENSE, NONZERO = "dense", "nonzero"
"""Input traversals: of every input, and of those that a test finds not to be zero."""

_WEIGHT_OF_WORST = 0.015
_SCRATCH_SHARERS = 3  # about how many layers use the same bytes of scratch space
_BYTES_A_DOUBLING = 128  # what `--optimize size` gives for a layer to run twice as fast


@dataclass(frozen=True, eq=False)
class Kernel:
    """Its C function is `(work, inputs..., output)`. It takes `work` only for scratch space."""

    spec: LayerSpec[Any]
    name: str
    method: str
    """In a few words, for `inspect` and the emitted comment."""
    driver: Driver
    estimate: Callable[[Statistics], float | Work]
    """Its instructions on such inputs, or steps to be priced. `fuses=False` adds requantization."""
    _: KW_ONLY
    fuses: bool = False
    """Whether its microkernels write the layer's results, so that plain C need not requantize."""
    traversal: str = DENSE
    in_place: bool = False
    """Whether its output may start exactly where an input of the same width of integer does."""
    alignment: int = 1
    """In bytes: of its scratch space, and of its tensors where the spec says so."""
    own_scratch: Scratch = field(default_factory=dict)
    """Beside the driver's."""
    keeps_scratch: bool = False
    """Whether that must last from one row tile of the layer to the next."""
    own_arrays: Sequence[Array] = ()
    """The constants that an inline template reads."""
    details: dict[str, Any] = field(default_factory=dict)
    """What else an inline template needs."""
    notes: Sequence[str | bool | int | None] = ()
    """Sentences for the emitted comment. Those that are false are left out."""
    code_bytes: int = 400
    stack_bytes: int = 160
    has_inline_assembly: bool = False
    cycles_each: float = 1.5
    """For an instruction, with no wait states. Only its ratio to other kernels' counts."""
    spends_memory: bool = False
    """Whether it buys speed with much flash or RAM, so that a plan takes it only if it has room."""
    excess: float = 0.0
    """The instructions by which a guard lets some input pass the slowest of equal values."""

    @property
    def is_constant_time(self) -> bool:
        """Whether it skips nothing. Saturation can still take a branch."""
        return self.traversal in (DENSE, "words")

    @property
    def summary(self) -> str:
        return f"{self.name}: {self.method}"

    @property
    def function(self) -> str:
        return self.spec.name + self.spec.suffix

    @property
    def takes_workspace(self) -> bool:
        return bool(self.scratch)

    @property
    def number(self) -> int:
        return self.spec.number

    @property
    def inputs(self) -> tuple[int, ...]:
        """The numbers of the tensors that it reads."""
        return self.spec.node.inputs

    @cached_property
    def definitions(self) -> list[Definition]:
        """All that its function needs, in order. A classifier's interface requantizes for it."""
        is_for_interface = self.spec.has_interface and not self.spec.suffix
        is_plain = is_for_interface if self.spec.gives_accumulators else not self.fuses
        return with_needs([*self.driver.microkernels, *[self.spec.requantize] * is_plain])

    @property
    def microkernels(self) -> list[Microkernel]:
        return [each for each in self.definitions if isinstance(each, Microkernel)]

    @property
    def uses_assembly(self) -> bool:
        return self.has_inline_assembly or any(each.assembly for each in self.microkernels)

    @cached_property
    def arrays(self) -> list[Array]:
        named = (array for each in self.microkernels for array in each.constants.arrays)
        return list(dict.fromkeys([*self.own_arrays, *self.driver.arrays, *named]))

    @property
    def constant_bytes(self) -> int:
        return sum(array.bytes for array in self.arrays)

    @property
    def keeps_stated_bytes(self) -> bool:
        """For size, a dense layer's constants take exactly the bytes that `quantize` states."""
        spec = self.spec
        is_held = spec.layer.is_dense and not spec.input.zero and not spec.for_speed
        return not is_held or self.constant_bytes == spec.node.constant_bytes

    @cached_property
    def scratch(self) -> Scratch:
        arrays = self.driver.scratch(self.spec) | self.own_scratch
        return {name: (type, length) for name, (type, length) in arrays.items() if length}

    @cached_property
    def scratch_bytes(self) -> int:
        return sum(type.bytes * length for type, length in self.scratch.values())

    @cached_property
    def cost(self) -> Cost:
        mean = self.own_instructions(self.spec.statistics)
        given = self.spec.node.input_tensors
        worst = self.own_instructions(Statistics.worst(given[0])) if given else mean
        stack = self.stack_bytes + self.spec.requantize_stack_bytes
        more = self.requantize_instructions
        return Cost(mean + more, max(mean, worst) + more + self.excess, self.code_bytes, stack)

    def own_instructions(self, statistics: Statistics) -> float:
        """Without any requantization in plain C."""
        own = self.estimate(statistics)
        return (own + Work(layer=1)).instructions(self.spec.core) if isinstance(own, Work) else own

    @property
    def requantize_instructions(self) -> float:
        return 0 if self.fuses else self.spec.requantize_work.instructions(self.spec.core)

    @property
    def time(self) -> float:
        """The mean, moved so far towards the worst case that a guard is worth its cost."""
        return self.cost.mean + _WEIGHT_OF_WORST * (self.cost.worst - self.cost.mean)

    @cached_property
    def price(self) -> float:
        """What a plan keeps low: instructions; or for size, bytes with a charge for slowness."""
        if self.spec.for_speed:
            return self.time
        shared = sum(each.code_bytes / each.usual_callers for each in self.microkernels)
        scratch = self.scratch_bytes / _SCRATCH_SHARERS
        slowness = _BYTES_A_DOUBLING * math.log2(1 + self.cost.mean)
        return self.constant_bytes + self.code_bytes + shared + scratch + slowness


Family: TypeAlias = Callable[[LayerSpec[Any]], Iterable[Kernel]]


def by_kind(**functions: Sequence[Family]) -> Family:
    """A family, from its functions for each kind of layer."""
    return lambda spec: (k for own in functions.get(spec.layer.kind, ()) for k in own(spec))
