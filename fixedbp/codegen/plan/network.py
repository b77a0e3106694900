"""The whole network as C will have it: a kernel for each layer, its constants and its memory."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, groupby
from typing import Literal, NamedTuple, TypeAlias

from fixedbp.codegen.kernels import upgrades
from fixedbp.codegen.plan.arena import Allocation, Buffer, Workspace, plan_workspace
from fixedbp.codegen.plan.buffers import overlaps, scratch_buffers
from fixedbp.codegen.plan.flash import code_bound
from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.plan.sharing import Section, Symbols
from fixedbp.codegen.plan.stack import Callers, StackPlan
from fixedbp.codegen.plan.tiling.stage import Stage, Tiling
from fixedbp.codegen.plan.views import Address, Views
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.requantize.lookup_table import LookupTable, is_short
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.targets import Target
from fixedbp.errors import DoesNotFitError
from fixedbp.graph import Layer, Scan, State
from fixedbp.models.model import QuantizedModel

Optimize = Literal["speed", "size", "worst-case"]
Step: TypeAlias = Kernel | Stage

_AVR_FRAME_BYTES = 96
_views_of = lru_cache(4)(Views)


class Room(NamedTuple):
    """Bytes that a chip leaves to the network. A plan keeps to them if it can."""

    flash: int
    ram: int
    constants: int


@dataclass(frozen=True, eq=False)
class Plan:
    model: QuantizedModel
    target: Target
    callers: Callers
    optimize: Optimize
    kernels: tuple[Kernel, ...]
    """For a layer that runs in row tiles, that of its main tile."""
    direct_tables: bool
    whole_candidates: tuple[list[Kernel], ...] = ()
    tilings: tuple[Tiling, ...] = ()
    max_ram: int | None = None
    max_flash: int | None = None
    room: Room | None = None

    @property
    def views(self) -> Views:
        return _views_of(self.model.network)

    @property
    def last(self) -> Kernel:
        """That of the last output."""
        return self.kernels[self.model.network.outputs[-1] - 1]

    @cached_property
    def stages(self) -> list[Stage]:
        return [
            Stage(c, self.kernels[c.schedule.first - 1 : c.schedule.last]) for c in self.tilings
        ]

    @cached_property
    def steps(self) -> list[Step]:
        """What an inference calls, in order. A state's kernel gives what it starts with."""
        staged = {main.number: stage for stage in self.stages for main in stage.mains}
        kernels = (kernel for kernel in self.kernels if kernel.spec.has_code)
        return list(dict.fromkeys(staged.get(kernel.number, kernel) for kernel in kernels))

    @cached_property
    def functions(self) -> list[Kernel]:
        """Of each whole layer, and of each kind of tile."""
        each = (step.functions if isinstance(step, Stage) else [step] for step in self.steps)
        return list(chain.from_iterable(each))

    def passages(self, start: int, end: int) -> Iterator[tuple[Scan | None, list[Step]]]:
        """The calls after one layer and up to another, in runs, each with its scan, if any."""
        network = self.model.network
        steps = [
            s for s in self.steps if start < s.number <= end and s.number not in network.states
        ]
        for scan, run in groupby(steps, lambda step: network.scan_of(step.number)):
            own = list(run)
            if starts := [step for step in own if step.number in network.updates]:
                yield None, starts
            yield scan, [step for step in own if step not in starts]

    def reads(self, step: Step) -> list[Address]:
        if isinstance(step, Stage):
            return list(map(self.views.address, step.inputs))
        return self.views.reads(step.number)

    def uses_workspace(self, end: int) -> bool:
        """Whether the calls up to this layer do, if its own output goes elsewhere."""
        steps = [step for step in self.steps if step.number <= end]
        kept = (self.tensors.get(step.number) for step in steps if step.number < end)
        return any(s.takes_workspace for s in steps) or any(
            e and e.name != "accumulators" for e in kept
        )

    @property
    def level(self) -> str:
        """The compiler's flag for which it is meant."""
        return "-Os" if self.optimize == "size" else "-O2"

    @property
    def uses_assembly(self) -> bool:
        return any(kernel.uses_assembly for kernel in self.functions)

    @property
    def aligns(self) -> bool:
        """Whether any array needs more alignment than its type has."""
        arrays = [array for section in self.sections for array in section.arrays]
        constants = any(array.alignment > array.type.bytes for array in arrays)
        if constants or any(isinstance(kernel.spec.layer, State) for kernel in self.kernels):
            return True
        return any(each.alignment > each.type.bytes for each in self.workspace.arenas)

    @property
    def is_constant_time(self) -> bool:
        return all(kernel.is_constant_time for kernel in self.functions)

    @cached_property
    def symbols(self) -> Symbols:
        return Symbols(self.functions)

    @property
    def sections(self) -> list[Section]:
        return self.symbols.sections

    @cached_property
    def lookup_tables(self) -> dict[object, LookupTable]:
        """Those that plain requantization reads, by their keys. Equal ones are one."""
        users: defaultdict[object, list[LayerSpec[Layer]]] = defaultdict(list)
        for kernel in self.functions:
            if any(each.reads_table for each in kernel.microkernels):
                users[kernel.spec.requantize.table].append(kernel.spec)
        made: dict[object, LookupTable] = {}
        for key, specs in users.items():
            requants = [spec.node.requant for spec in specs]
            low, high = (
                min(requant.low for requant in requants),
                max(requant.high for requant in requants),
            )
            requant, name = replace(requants[0], low=low, high=high), requants[0].activation.name
            if any(each.name == name for each in made.values()):
                name += str(specs[0].number)
            assert requant.table
            expand = self.direct_tables and is_short(requant)
            table = requant.table.direct(low, high) if expand else requant.table
            core = self.target.tuning
            is_fast = self.direct_tables and core.multiplies and not core.is_avr
            reads = sum(spec.shape.size * spec.repeats for spec in specs) * is_fast
            made[key] = LookupTable(name, requant, table, reads, core.is_thumb2)
        return made

    @cached_property
    def tensors(self) -> dict[int, Buffer]:
        """Those that can be in the workspace, as they are when every layer runs whole."""
        network, views, made = self.model.network, self.views, {}
        for number, kernel in enumerate(self.kernels, 1):
            kind = kernel.spec.result_type, network.shapes[number].size
            if kernel.spec.gives_accumulators:  # choosing a class is one more, last step
                made[number] = Buffer("accumulators", *kind, number, len(self.kernels) + 1, number)
            elif number in views.users and number not in (
                *network.inputs,
                *network.outputs,
                *network.states,
            ):
                made[number] = Buffer(f"layer{number}_output", *kind, *views.life(number), number)
        return made

    @cached_property
    def workspace(self) -> Workspace:
        """All but the caller's inputs, outputs and state."""
        buffers: list[Buffer] = []
        for step in self.steps:
            buffers += step.buffers if isinstance(step, Stage) else scratch_buffers(step)
        buffers += [self._output_of(step) for step in self.steps if step.number in self.tensors]
        last, end = self.last, len(self.kernels) + 1
        if last.spec.gives_accumulators and not self.model.decision.of_accumulators:
            size = self.model.source.outputs
            buffers.append(Buffer("outputs", last.spec.output_type, size, end, end))
        return plan_workspace(buffers)

    @cached_property
    def _ends(self) -> dict[int, int]:
        """For each layer, the last one of its step."""
        return {main.number: stage.number for stage in self.stages for main in stage.mains}

    @cached_property
    def _alignments(self) -> dict[int, int]:
        """For each layer, the most that any of its functions asks for."""
        functions = sorted(self.functions, key=lambda kernel: kernel.alignment)
        return {kernel.number: kernel.alignment for kernel in functions}

    def _output_of(self, step: Step) -> Buffer:
        tensors, views, number = self.tensors, self.views, step.number
        own, users = tensors[number], views.users[number]
        spent = [n for n in step.inputs if n in tensors and tensors[n].last <= number]
        allowed = step.tiling.overlaps if isinstance(step, Stage) else overlaps(step)
        return replace(
            own,
            first=step.first if isinstance(step, Stage) else own.first,
            last=self._ends.get(own.last, own.last),
            alignment=max(self._alignments[user] for user in users),
            overlaps=tuple((tensors[n].name, allowed[n]) for n in spent if n not in views.viewed),
        )

    def scratch_of(self, kernel: Kernel) -> dict[str, Allocation]:
        """By the names that its function gives them."""
        allocations = (self.workspace[each.name] for each in scratch_buffers(kernel))
        return dict(zip(kernel.scratch, allocations, strict=True))

    def is_tiled(self, number: int) -> bool:
        return bool(self._tiling_of(number))

    def calls_of(self, number: int) -> Counter[Kernel]:
        """A layer's functions, and how often an inference calls each."""
        network, calls = self.model.network, Counter[Kernel]()
        times = (
            int(number not in network.states)
            if number in network.updates
            else network.repeats[number]
        )
        for stage in self.stages:
            for call in stage.calls.get(number, ()):
                calls[call.kernel] += times * len(call.rounds)
        return calls or Counter({self.kernels[number - 1]: times})

    def cost_of(self, number: int) -> float:
        return sum(function.time * times for function, times in self.calls_of(number).items())

    @property
    def cost(self) -> float:
        copying = sum(tiling.copying_cost for tiling in self.tilings)
        return copying + sum(self.cost_of(kernel.number) for kernel in self.kernels)

    def candidates(self, number: int) -> list[Kernel]:
        """What can take this layer's place, the best first."""
        tiling = self._tiling_of(number)
        return tiling.main_candidates(number) if tiling else self.whole_candidates[number - 1]

    def upgrades(self, number: int) -> list[Kernel]:
        """What else can, by spending memory."""
        if tiling := self._tiling_of(number):
            return tiling.candidates[number].upgrades(tiling.schedule.main_tile(number))
        return upgrades(self.candidates(number)[0].spec)

    def _tiling_of(self, number: int) -> Tiling | None:
        return next((tiling for tiling in self.tilings if number in tiling.schedule.tracks), None)

    @property
    def front_layers(self) -> int:
        """How many layers come before a dense tail, at whose tensors other functions stop."""
        tail = self.model.network.dense_tail
        return len(self.kernels) - tail if tail else 0

    @property
    def constant_bytes(self) -> int:
        tables = sum(array.bytes for each in self.lookup_tables.values() for array in each.arrays)
        return tables + sum(section.constant_bytes for section in self.sections)

    @property
    def buffer_bytes(self) -> int:
        """RAM for the workspace, and for the caller's inputs, outputs and state."""
        return Interface.of(self.model.network).array_bytes + self.workspace.bytes

    @cached_property
    def stack(self) -> StackPlan:
        deepest = max((s if isinstance(s, Stage) else s.cost).stack_bytes for s in self.steps)
        return StackPlan(self.callers, self.workspace.bytes, deepest, self.max_ram)

    @property
    def ram_bytes(self) -> int:
        """The state, the static arrays and the stack of any function."""
        return self.stack.ram_bytes

    @property
    def network_ram_bytes(self) -> int:
        """Those of `model_run` alone."""
        return self.stack.static_bytes + self.stack.network_bytes

    @property
    def code_bytes(self) -> int:
        """An estimate."""
        return sum(section.code_bytes for section in self.sections)

    @cached_property
    def flash_bytes(self) -> int:
        """A bound on all that model.c links."""
        return self.constant_bytes + code_bound(self.model, self.sections, len(self.lookup_tables))

    @property
    def past_max_flash(self) -> int:
        return max(0, self.flash_bytes - self.max_flash) if self.max_flash else 0

    @property
    def past_room(self) -> tuple[int, int]:
        """Bytes of RAM, and of flash."""
        if not (room := self.room):
            return 0, 0
        flash = self.constant_bytes - min(room.flash - self.code_bytes, room.constants)
        return max(0, self.network_ram_bytes - room.ram), max(0, flash)

    @property
    def past_max_ram(self) -> int:
        return max(0, self.ram_bytes - self.max_ram) if self.max_ram else 0

    @property
    def excess_ram(self) -> int:
        """Bytes past the limit, or past the chip's RAM, of which other code keeps an eighth."""
        ram = self.target.ram
        on_chip = self.buffer_bytes + _AVR_FRAME_BYTES - ram * 7 // 8 if ram else 0
        return max(self.past_room[0], on_chip, self.past_max_ram)

    def fits_ram_as_well_as(self, other: "Plan") -> bool:
        return self.excess_ram <= other.excess_ram and self.past_max_ram <= other.past_max_ram

    @property
    def excess_flash(self) -> int:
        """Bytes past the chip's flash or a limit: the model's own, or `max_flash`."""
        limits = (self.model.max_bytes, self.target.flash and self.target.flash - self.code_bytes)
        past = (self.constant_bytes - limit for limit in limits if limit)
        return max(self.past_room[1], self.past_max_flash, *past)

    def with_kernel(self, kernel: Kernel) -> "Plan":
        kernels = (kernel if old.number == kernel.number else old for old in self.kernels)
        return replace(self, kernels=tuple(kernels))


def check_fit(
    chip: str,
    memory: str,
    needed: int,
    available: int | None,
    what: str,
    advice: str = "use smaller layers",
) -> None:
    if available is not None and needed > available:
        mend = "quantize with --max-bytes, or " if memory == "flash" else ""
        raise DoesNotFitError(
            f"The model does not fit the {chip}: it needs {needed:,} bytes of {memory} {what}, "
            f"and {available:,} are available. To mend it, {mend}{advice}."
        )
