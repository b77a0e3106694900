"""What the emitted C costs on each core."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fixedbp import summaries
from fixedbp.checking import cases, state_cases
from fixedbp.checking.emulation import Toolchain
from fixedbp.checking.emulators.timing import Waits
from fixedbp.checking.extras import Extra, extras
from fixedbp.checking.firmware import Firmware
from fixedbp.checking.fit import ChipFit, Fitter
from fixedbp.checking.meter import Meter
from fixedbp.checking.stream_cost import StreamCost, stream_cost
from fixedbp.chips import chip_named
from fixedbp.codegen.output.chip import check_target, plan_for_chip
from fixedbp.codegen.output.sources import Sources
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.plan.network import Optimize, Plan, check_fit
from fixedbp.codegen.targets import EMULATED, target_named
from fixedbp.errors import DoesNotFitError, MissingToolError
from fixedbp.files import PathLike
from fixedbp.importers.loading import load_quantized
from fixedbp.learning.options import Learning
from fixedbp.models.model import QuantizedModel

SAMPLES, _FEWEST_SAMPLES = 100, 3
_LARGE_NETWORK = 1_000_000  # multiplies, from which one hard input has to do
_MOST_MULTIPLIES = 10_000_000  # over all samples, to keep an emulator to some seconds


@dataclass
class TargetCost:
    """Means are of one `model_classify` call, or else of one `model_run` or `model_step` call."""

    target: str
    compiler: str
    samples: int
    mismatches: int
    instructions: float
    cycles: float
    cycles_are: str
    worst_instructions: int | None
    """A bound for any input. None if the compiler made jumps that cannot be followed."""
    worst_cycles: int | None
    clock_mhz: float
    microseconds: float
    worst_microseconds: float | None
    flash_bytes: int
    code_bytes: int
    constant_bytes: int
    ram_bytes: int
    """The stack's high-water mark, static data and the state, but no input or output."""
    stack_bytes: int
    layer_shares: list[float]
    """Each layer's share of the cycles. The rest is the calls and the choice of class."""
    kernels: list[str]
    fits: bool | None
    """None if the chip's memories are not known."""
    differences: list[str]
    extras: dict[str, Extra] = field(default_factory=dict)
    layer_instructions: list[float] = field(default_factory=list)
    stream: StreamCost | None = None
    optimize: str = "speed"
    state_bytes: int = 0
    fit: ChipFit | None = None
    """What each part of the firmware takes of the chip, if one was named."""

    def __repr__(self) -> str:
        return (
            f"{self.target}: {self.instructions:,.0f} instructions, {self.cycles:,.0f} cycles, "
            f"{self.flash_bytes:,} bytes of flash, {self.ram_bytes:,} of RAM, "
            f"{self.mismatches} mismatches" + "; it does not fit" * (self.fits is False)
        )


@dataclass
class Benchmark:
    targets: list[TargetCost] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """When no target was named: why each of these was not run."""

    def __repr__(self) -> str:
        skipped = f"skipped: {', '.join(self.skipped)}" * bool(self.skipped)
        return summaries.indented("Benchmark", *map(repr, self.targets), skipped)


def bench(
    model: QuantizedModel | PathLike | bytes,
    targets: Sequence[str] = (),
    *,
    chip: str | None = None,
    prepare: bool = True,
    optimize: Optimize = "speed",
    max_ram: int | None = None,
    max_flash: int | None = None,
    clock_mhz: float | None = None,
    flash: int | None = None,
    ram: int | None = None,
    compiler: str | None = None,
    level: str | None = None,
    learn: Learning | None = None,
) -> Benchmark:
    """Cross-compile, run and measure, by default on every core that is installed and that fits.

    With `chip`, `fits` says whether all that a firmware needs fits: `model_prepare` too, if
    `prepare`. `flash` and `ram` are the chip's bytes. `compiler` is "gcc" or "clang", and `level`
    an optimisation flag such as "-O3".
    """
    model, result = load_quantized(model), Benchmark()
    targets = [targets] if isinstance(targets, str) else targets
    if chip:
        found = chip_named(chip)
        check_target(found, *targets)
        plan = plan_for_chip(model, found, optimize, max_ram, learn, prepare, max_flash=max_flash)
        found = replace(found, flash=flash or found.flash, ram=ram or found.ram)
        target = replace(plan.target.on_chip(clock_mhz, None, None), chip=found)
        toolchain = Toolchain.find(target, compiler)
        return Benchmark([_measured(replace(plan, target=target), toolchain, level)])
    missing = []
    for target in [
        target_named(name).on_chip(clock_mhz, flash, ram)
        for name in dict.fromkeys(targets or EMULATED)
    ]:
        try:
            toolchain = Toolchain.find(target, compiler)
            # The code is what emit-c writes, whatever is said here about the memories.
            plan = make_plan(
                model,
                target_named(target.name),
                optimize,
                max_ram,
                max_flash=max_flash,
                prepare=prepare,
                learn=learn,
            )
            result.targets.append(_measured(replace(plan, target=target), toolchain, level))
        except (MissingToolError, DoesNotFitError) as error:
            if targets:
                raise
            result.skipped[target.name] = str(error)
            missing.append(error)
    if not result.targets:
        raise missing[0]
    return result


def _measured(plan: Plan, toolchain: Toolchain, level: str | None) -> TargetCost:
    with tempfile.TemporaryDirectory() as work:
        return _Bench(plan, toolchain, level or plan.level, Path(work)).measure()


class _Bench:
    def __init__(self, plan: Plan, toolchain: Toolchain, level: str, work: Path) -> None:
        self._plan, self._model = plan, plan.model
        self._firmware = Firmware.write(Sources(plan, "model"), work)
        self._is_large = plan.model.network.work >= _LARGE_NETWORK
        self._meter = Meter(toolchain, level, work, plan.model.network.work)

    def measure(self) -> TargetCost:
        from fixedbp.checking.worst_case import worst_case  # which needs the extra `sim`

        model, target = self._model, self._plan.target
        typical, hard = self._inputs()
        timed = cases.CLASSIFY if model.source.classes else cases.RUN
        inputs = hard if self._is_large else typical + hard
        checked = cases.network_calls(model, inputs, [cases.RUN, cases.SUMS, state_cases.RESET])
        timed_calls = cases.network_calls(model, typical + hard, [timed])
        machine = self._meter.start(
            self._firmware.files(".c"), [call.function for call in (*checked, *timed_calls)]
        )
        image = machine.image
        check_fit(target.name, "flash", image.flash_bytes, target.flash, "with its code")

        self._meter.check_flash_limit(image.flash_bytes, self._plan.max_flash)
        self._meter.check(machine, checked)
        costs = self._meter.costs(machine, timed_calls)
        unlinked = len(self._plan.kernels) - machine.layers
        instructions, cycles = (np.pad(each, ((0, 0), (0, unlinked))) for each in costs)
        deepest = [checked[0], timed_calls[0], timed_calls[-1]]
        stack = self._meter.stack(machine, deepest[: 2 if self._is_large else None])
        ends = Interface.of(model.network)
        ram = stack + image.static_ram_bytes + ends.state_bytes
        arrays = ends.input_bytes + ends.output_bytes
        check_fit(target.name, "RAM", ram + arrays, target.ram, "with its input and output")
        self._meter.check_limit(ram, self._plan.max_ram)
        worst = worst_case(self._plan, machine, [timed_calls[0], *timed_calls[-2:]])
        shares = cycles[: len(typical)].mean(axis=0)
        beside = extras(self._meter, self._firmware, model)
        score = beside.get("score")
        answering = (score.cycles, score.ram_bytes) if score else (float(shares.sum()), ram)
        stream = stream_cost(self._meter, self._firmware, model, *answering)
        fitter = Fitter(self._meter, self._firmware, model, image, stack, beside, stream)
        fit = fitter.fit(target.chip) if target.chip else None
        return TargetCost(
            target=target.name,
            compiler=f"{self._meter.toolchain.compiler.description} {self._meter.level}",
            samples=len(typical),
            instructions=float(instructions[: len(typical)].sum(axis=1).mean()),
            cycles=float(shares.sum()),
            cycles_are=machine.cycles_are + Waits.of(target).remark + target.core_remark,
            worst_instructions=worst and worst.instructions,
            worst_cycles=worst and worst.cycles,
            clock_mhz=target.clock_mhz,
            microseconds=float(shares.sum()) / target.clock_mhz,
            worst_microseconds=worst and worst.cycles / target.clock_mhz,
            flash_bytes=image.flash_bytes,
            code_bytes=image.flash_bytes - image.constant_bytes,
            constant_bytes=image.constant_bytes,
            ram_bytes=ram,
            stack_bytes=stack,
            layer_shares=(shares[1:] / shares.sum()).tolist(),
            layer_instructions=instructions[: len(typical), 1:].mean(axis=0).tolist(),
            kernels=[kernel.name for kernel in self._plan.kernels],
            fits=not fit.problem if fit else bool(target.flash or target.ram) or None,
            extras=beside,
            stream=stream,
            optimize=self._plan.optimize,
            state_bytes=ends.state_bytes,
            fit=fit,
            mismatches=len(self._meter.differences),
            differences=list(self._meter.differences.values())[:5],
        )

    def _inputs(self) -> tuple[cases.Inputs, cases.Inputs]:
        """The usual ones, which give the means, and hard ones."""
        model, target = self._model, self._plan.target
        # With no multiplier, a product is a loop of its own, unless a kernel avoids it.
        is_slow = not target.multiplies and any(
            kernel.spec.layer.multiplies and kernel.traversal not in ("planes", "bits")
            for kernel in self._plan.kernels
        )
        count = cases.affordable(model, SAMPLES, _MOST_MULTIPLIES) // (10 if is_slow else 1)
        hard = cases.hard_inputs(model, 1 + count // 5, 1 + count // 10)
        if self._is_large:
            hard = hard.take([-1])
        hard += cases.from_any_state(model, hard)
        return cases.sample_inputs(model, max(_FEWEST_SAMPLES, count)), hard
