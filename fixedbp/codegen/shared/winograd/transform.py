"""The transform of a tile's inputs, weights or sums: the same sums along one axis, or along two."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from fixedbp.codegen.asm.builder import Builder, braces
from fixedbp.codegen.asm.common import Walk, common_for
from fixedbp.codegen.asm.sums import Step, Sums, Term
from fixedbp.codegen.shared.c_types import INT32, Array, CType, Member, Struct
from fixedbp.codegen.shared.microkernel import Assembled
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.winograd import numbers
from fixedbp.graph import Weighted
from fixedbp.numeric.arithmetic import Ints


class Steps(NamedTuple):
    """Where values lie, in bytes."""

    type: CType
    value: int
    """From one value of a line to the next."""
    line: int | None
    """From a line to the next. If None, it is the function's third argument."""
    channel: int
    lane: int = 0
    """To the value that shares a word with it, if one does."""


@dataclass(frozen=True)
class Finish(ABC):
    """A family's requantization of sums that still have the transforms' scale."""

    template: ClassVar[str]
    """Its macro `stored` has the C."""

    axes: int

    @property
    def inverse(self) -> int:
        """A sum times this is its true value with `scale` low zero bits."""
        return int(pow(numbers.ODD_SCALE**self.axes, -1, 1 << 32))

    @property
    def factor(self) -> int:
        return int(numbers.ODD_SCALE**self.axes << self.scale)

    @property
    def scale(self) -> int:
        return numbers.SCALE_BITS * self.axes

    @property
    @abstractmethod
    def type(self) -> CType: ...

    @property
    @abstractmethod
    def members(self) -> Sequence[Member]:
        """A channel's constants."""

    @abstractmethod
    def per_channel(self, spec: LayerSpec[Weighted]) -> Ints: ...

    @abstractmethod
    def apply(
        self, code: Any, sums: Sequence[str], held: Mapping[str, str], spares: Sequence[str]
    ) -> Iterator[str]:
        """Yields each register when it is ready to store. `held` has the members and `inverse`."""

    @property
    def holds_registers(self) -> bool:
        """Whether what is `held` is registers, and not addresses on the stack."""
        return True

    @property
    def spares(self) -> int:
        return 1

    def lookup_table(self, spec: LayerSpec[Weighted]) -> Array | None:
        """The function's fourth argument, if it has one."""
        return None

    def enter(self, code: Any) -> list[str]:
        """Further registers for the frame to save."""
        return []


@dataclass(frozen=True)
class Transform(Assembled[Builder]):
    """The first pass takes each line of the source. A second takes each place along those lines."""

    template = "winograd/transform"

    subject: str
    sums: Sums
    axes: int
    channels: int
    """How many it takes in turn, each with any that shares its words."""
    source: Steps
    target: Steps
    instruction_set: str | None
    finish: Finish | None = None

    @property
    def name(self) -> str:
        return f"transform_{self.subject}"

    @property
    def lanes(self) -> int:
        return 2 if self.target.lane else 1

    @property
    def struct(self) -> Struct:
        assert self.finish
        return Struct("scaling_t", "How a channel is requantized.", tuple(self.finish.members))

    @property
    def needs(self) -> tuple[Struct, ...]:
        return (self.struct,) if self.finish else ()

    def assemble(self) -> Builder:
        return _Assembler(self).function()


class _Assembler:
    def __init__(self, transform: Transform) -> None:
        self._own, self._core = transform, common_for(transform.instruction_set)
        self._code, finish = self._core.code, transform.finish
        self._from, self._to, *self._free = self._core.registers
        self._constants = [member.name for member in finish.members] if finish else []
        self._held: dict[str, str] = {}

    def function(self) -> Builder:
        own, core, code, finish = self._own, self._core, self._code, self._own.finish
        inputs, outputs = len(own.sums.inputs), len(own.sums.outputs)
        code.legend = {f"{self._from} {self._to}": "the line that is read, and that written"}
        if own.axes > 1:
            code.legend[core.end] = "the end of the first pass's results, on top of the stack"
        third = ["constants"] if finish else ["line step"] * (own.source.line is None)
        held = ["inverse", *self._constants] * bool(finish)
        in_registers = held if finish and finish.holds_registers else []
        self._held = {name: self._free.pop() for name in in_registers}
        code.legend |= {register: f"the {name}" for name, register in self._held.items()}
        locals = [*["channels"] * (own.channels > 1), *held[len(in_registers) :]]
        array, saved = inputs * outputs * (own.axes > 1), finish.enter(code) if finish else []
        with core.frame(array, locals, ["source", "target", *third], saved):
            spare = self._free[0]
            core.expect_step(own.target.value * (not finish), spare)
            if finish:
                core.constant(self._held.get("inverse", spare), finish.inverse)
                self._keep("inverse", spare)
            if own.channels > 1:
                core.constant(spare, own.channels)
                core.store(spare, core.slot("channels"))
                code.label(label := code.new_label())
            with code.counted(own.channels):
                self._channel()
                if own.channels > 1:
                    core.count_down("channels", spare, label)
        return code

    def _keep(self, name: str, spare: str) -> None:
        if name not in self._held:
            self._core.store(spare, self._core.slot(name))

    def _take(self, pointer: str, argument: str, step: int) -> None:
        """It moves on for the next channel."""
        core, spare = self._core, self._free[0]
        core.load(pointer, core.slot(argument))
        if self._own.channels > 1:
            core.add(spare, pointer, step, spare)
            core.store(spare, core.slot(argument))

    def _channel(self) -> None:
        own, core, spare = self._own, self._core, self._free[0]
        inputs, outputs = len(own.sums.inputs), len(own.sums.outputs)
        if own.finish:
            self._take(self._from, "constants", 4 * len(self._constants))
            for word, name in enumerate(self._constants):
                core.load(self._held.get(name, spare), core.address(self._from, 4 * word))
                self._keep(name, spare)
        self._take(self._from, "source", own.source.channel)
        if own.axes == 1:
            self._take(self._to, "target", own.target.channel)
            self._line(own.source._replace(line=0), own.target._replace(line=0), own.finish)
            return
        core.add(self._to, "sp", 0, spare)
        self._pass(inputs, own.source, Steps(INT32, 4 * inputs, 4, 0), self._to, 4 * inputs, None)
        self._take(self._to, "target", own.target.channel)
        core.add(self._from, "sp", 0, spare)
        between, end = Steps(INT32, 4, 4 * inputs, 0), 4 * inputs * outputs
        self._pass(outputs, between, own.target, self._from, end, own.finish)

    def _pass(
        self,
        lines: int,
        source: Steps,
        target: Steps,
        pointer: str,
        end: int,
        finish: Finish | None,
    ) -> None:
        """`pointer` is the one on the stack, and `end` where it ends."""
        core, code = self._core, self._code
        core.add(core.end, "sp", end, self._free[0])
        code.label(label := code.new_label())
        with code.counted(lines):
            self._line(source, target, finish)
            core.until_end(pointer, label)

    def _line(self, source: Steps, target: Steps, finish: Finish | None) -> None:
        own, core, code, free = self._own, self._core, self._code, list(self._free)
        reads, writes = (
            Walk(core, self._from, source.line or 0),
            Walk(core, self._to, target.line or 0),
        )
        bits, signed = source.type.bits, source.type.signed
        stored_bits = 32 if target.lane else target.type.bits

        def load(index: int, register: str) -> None:
            offset = index * source.value
            core.load(register, reads.address(offset, bits, register), bits, signed=signed)
            if source.lane:
                core.load(
                    free[0], reads.address(offset + source.lane, bits, ""), bits, signed=signed
                )
                code(f"pkhbt {register}, {register}, {free[0]}, lsl #16")

        def store(index: int, register: str) -> None:
            spare = next(iter(free), "")
            core.store(
                register, writes.address(index * target.value, stored_bits, spare), stored_bits
            )

        held = {}
        if core.is_thumb2:  # loads that follow each other take fewer cycles
            held = {name: free.pop(0) for name in own.sums.inputs}
            if source == Steps(INT32, 4, 4 * len(held), 0):
                code(f"ldm {self._from}!, {braces(held.values())}")
                reads.at = reads.step
            else:
                for index, register in enumerate(held.values()):
                    load(index, register)
        results: list[str] = []
        keep = (lambda _, register: results.append(register)) if finish else store
        core.sums(own.sums, held, free, load, keep, in_halves=own.lanes > 1)
        free = [each for each in free if each not in results]
        if finish:
            lends = len(free) < finish.spares
            if lends:
                code(f"mov r12, {self._from}", "it is needed as a spare")
            names = ("inverse", *self._constants)
            places = {name: self._held.get(name) or core.slot(name) for name in names}
            spares = [*free, *[self._from] * lends][: finish.spares]
            for index, register in enumerate(finish.apply(code, results, places, spares)):
                free = free[-1:]
                store(index, register)
            if lends:
                code(f"mov {self._from}, r12")
        if source.line is None:
            core.load(free[0], core.slot("line step"))
            core.compute(Step(self._from, Term(self._from), "+", Term(free[0])))
        for walk in (reads, writes) if target.line else ():
            walk.move(walk.step, free[0])
