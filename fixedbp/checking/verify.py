"""Does the C give exactly the simulator's bits?"""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import fmean

from fixedbp import summaries
from fixedbp.checking import board, cases, head_cases, picture_cases, stream_cases, unit_cases
from fixedbp.checking.calls import Answer, Invocation, differences
from fixedbp.checking.compilers import host_compiler
from fixedbp.checking.emulation import Toolchain
from fixedbp.checking.firmware import Firmware
from fixedbp.checking.host import Host
from fixedbp.checking.learning_check import LEARNING, LearningCheck
from fixedbp.checking.meter import Meter
from fixedbp.checking.object_cases import object_calls
from fixedbp.checking.picture_cases import Pictures
from fixedbp.checking.sampling import EMULATED_WORK, HOST_WORK, affordable, spread, typical_inputs
from fixedbp.chips import chips
from fixedbp.codegen.output.contents import counting_of
from fixedbp.codegen.output.packages import LEVELS, PACKAGES
from fixedbp.codegen.output.serial import BAUD
from fixedbp.codegen.plan.stack import has_prepare
from fixedbp.codegen.targets import MSP430, TARGETS, Target, target_of
from fixedbp.datasets import Data, ReadOptions
from fixedbp.errors import CheckError, DoesNotFitError, MissingToolError
from fixedbp.files import PathLike
from fixedbp.importers.loading import load_quantized
from fixedbp.learning.spec import LearnerSpec
from fixedbp.models.model import QuantizedModel

_RANDOM_INPUTS, _MOST_NEURONS = 500, 1024
_EMULATED_SAMPLES, _STAND_IN_SAMPLES = 100, 6
STAND_INS = (
    (TARGETS["cortex-m0plus"], EMULATED_WORK),
    (TARGETS["xtensa"], EMULATED_WORK),
    (MSP430, 50_000),
)
"""`portable` is run on each that is installed, has room, and does so many multiplies in seconds."""
_HOST_STEPS = 10_000
_HOST_READINGS, _READINGS_A_SAMPLE = 200_000, 60
_LEARNING_WORK = 200_000_000


@dataclass
class Verification:
    samples: int = 0
    mismatches: int = 0
    """How many samples differ, in any function or output."""
    differences: list[str] = field(default_factory=list)
    """The first few, in words."""
    ran_on: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    microseconds: float | None = None
    """The mean time of an inference on typical inputs, by a board's own clock."""
    worst_microseconds: int | None = None
    """The longest, with the hard inputs."""

    def __repr__(self) -> str:
        title = f"Verification: {self.samples:,} samples, {self.mismatches:,} mismatches"
        where = (f"on {each}" for each in self.ran_on)
        return summaries.indented(title, *where, *self.differences[:3], *self.notes)

    def add(
        self, where: str, calls: Sequence[Invocation], builds: dict[str, list[Answer]], name: str
    ) -> None:
        """`builds` has the answers of each, by its flags."""
        found: dict[str, str] = {}
        for flags, answers in builds.items():
            for sample, text in differences(calls, answers, name).items():
                found.setdefault(sample, f"{text} (on {where}{flags and f' at {flags}'})")
        self.samples += len({call.sample for call in calls})
        self.mismatches += len(found)
        self.differences += list(found.values())[:5]
        self.ran_on.append(where + f" at {', '.join(builds)}" * any(builds))
        self.functions = list(
            dict.fromkeys([*self.functions, *(f"{name}_{c.function.title}" for c in calls)])
        )


def verify(
    model: QuantizedModel | PathLike | bytes,
    firmware: PathLike = "firmware_out",
    *,
    data: Data | None = None,
    name: str | None = None,
    port: str | None = None,
    baud: int = BAUD,
    timeout: float = 10,
    read_options: ReadOptions | None = None,
) -> Verification:
    """Compile the C in `firmware` and compare it with the simulator; or, with `port`, a board.

    Differences are counted in the result. CheckError means that the C could not be compared.
    """
    model = load_quantized(model)
    result = Verification()
    inputs, pictures, recordings = typical_inputs(model, data, read_options, result.notes)
    if port:
        _on_board(model, inputs, result, port, baud, timeout)
        return result
    found = Firmware.find(Path(firmware), model, name)
    emitted = found.contents
    if emitted.fingerprint != model.fingerprint or emitted.counting != counting_of(model):
        result.notes.append(
            f"{found.file('.h')} was emitted for another model: run `fixedbp emit-c`."
        )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
        comparison = _Comparison(model, found, result, Path(work), recordings)
        comparison.on_host(inputs, pictures)
        # There, a tuned target's plain C ran. What the chip runs is checked on its emulator.
        chip = chips().get(emitted.chip or "")
        target = target_of(chip) if chip else TARGETS.get(emitted.target)
        if target and target.architecture:
            try:
                comparison.on_emulator(Toolchain.find(target), inputs)
            except (MissingToolError, DoesNotFitError) as error:
                result.notes.append(f"Not run on an emulated {target.name}. {error}")
            else:
                comparison.check_ram(Toolchain.find(target), inputs)
        else:
            for core, most in STAND_INS:
                if _work_of(model) <= most:
                    with suppress(MissingToolError, DoesNotFitError):
                        comparison.on_emulator(
                            Toolchain.find(core), inputs, _STAND_IN_SAMPLES, most
                        )
    return result


def _work_of(model: QuantizedModel) -> int:
    """About how many multiplies one answer takes, with those of a front end."""
    signal = model.source.front.signal
    return model.network.work * (stream_cases.effort_of(model, signal.window) if signal else 1)


class _Comparison:
    """Covers every function whose source is there."""

    def __init__(
        self,
        model: QuantizedModel,
        firmware: Firmware,
        result: Verification,
        work: Path,
        recordings: stream_cases.Recordings,
    ) -> None:
        self._model, self._firmware, self._result, self._work = model, firmware, result, work
        self._terms, self._files, self._learning = model.network.work, firmware.files(), None
        self._recordings = recordings
        self._files += stream_cases.harness(model, firmware, work)
        self._level = "-Os" if firmware.contents.optimize == "size" else "-O2"
        self._builds = PACKAGES[firmware.contents.format].builds
        if options := firmware.contents.learning:
            self._learning = LearningCheck.of(LearnerSpec.of(model, options), hard=True)
            self._files.append(self._learning.write(firmware.name, work))

    def on_host(self, inputs: cases.Inputs, pictures: Pictures) -> None:
        model, name, compiler = self._model, self._firmware.name, host_compiler()
        count = affordable(model, _MOST_NEURONS, HOST_WORK // 6)
        hard = cases.hard_inputs(model, min(count, _RANDOM_INPUTS), count)
        every = inputs + hard + cases.from_any_state(model, hard)
        calls = self._calls(every, _HOST_STEPS, pictures)
        if self._firmware.files("_stream.c"):
            calls += stream_cases.stream_calls(model, self._recordings, _HOST_READINGS)
        if self._firmware.files("_units.c"):
            calls += unit_cases.encode_one_calls(model)
        if self._firmware.files("_objects.c"):
            calls += object_calls(model, wide=True)
        if self._firmware.files("_units_float.c"):
            calls += unit_cases.units_calls(model, "_float")
        host = Host(compiler, self._files, name, self._work, self._terms)
        answers = {level: host.run(calls, level) for level in self._builds if level in LEVELS}
        self._result.add(f"this computer, with {compiler.description}", calls, answers, name)

    def on_emulator(
        self,
        toolchain: Toolchain,
        inputs: cases.Inputs,
        most: int = _EMULATED_SAMPLES,
        work: int = EMULATED_WORK,
    ) -> None:
        model, name = self._model, self._firmware.name
        count = affordable(model, most, work // 8)
        hard = cases.hard_inputs(model, count, count)
        some = spread(inputs, count) + hard + cases.from_any_state(model, spread(hard, count))
        some = spread(some, max(3, work // self._terms))
        calls = self._calls(some, 2 * count, [], toolchain.target)
        if self._firmware.files("_stream.c"):
            first = dict(islice(self._recordings.items(), 1))
            calls += stream_cases.stream_calls(model, first, most * _READINGS_A_SAMPLE)
        # Arduino's -flto is gcc's.
        builds = [each for each in self._builds if each in LEVELS or toolchain.compiler.is_gcc]
        answers = {flags: self._emulated(toolchain, flags, calls) for flags in builds}
        where = f"an emulated {toolchain.target.name}, with {toolchain.compiler.description}"
        self._result.add(where, calls, answers, name)

    def _emulated(self, toolchain: Toolchain, flags: str, calls: list[Invocation]) -> list[Answer]:
        """Linked apart, the network and the preparation each fit the 64 KB of a 16-bit core."""
        preparing, name = self._firmware.files("_prepare.c"), self._firmware.name
        answers: dict[Invocation, Answer] = {}
        for apart in (False, True):
            if group := [
                call for call in calls if (call.function in picture_cases.PREPARING) == apart
            ]:
                files = [file for file in self._files if (file in preparing) == apart]
                functions = [call.function for call in group]
                machine = toolchain.start(files, name, functions, flags, self._work, self._terms)
                gauged = set({call.function: call for call in group}.values())  # each one's last
                for call in group:
                    if call in gauged and call.function.is_repeatable:
                        answers[call], depth = machine.paint(call)
                        self._check_stack(call, depth, toolchain, flags)
                    else:
                        (answers[call],) = machine.run([call])
        return [answers[call] for call in calls]

    def _check_stack(self, call: Invocation, depth: int, toolchain: Toolchain, flags: str) -> None:
        name, stated = self._firmware.name, self._firmware.contents.stack_bytes
        if stated and depth > stated and call.function != LEARNING:  # whose learner is on it
            raise CheckError(
                f"built by {toolchain.compiler.description} {flags}, {name}_{call.function.title} "
                f"takes {depth:,} bytes of stack, past {name.upper()}_STACK_BYTES, {stated:,}"
            )

    def check_ram(self, toolchain: Toolchain, inputs: cases.Inputs) -> None:
        """The network alone, against the limit with which it was emitted."""
        if not (limit := self._firmware.contents.max_ram):
            return
        meter = Meter(toolchain, self._level, self._work, self._terms, self._firmware.name)
        calls = cases.network_calls(self._model, spread(inputs, 1), [cases.RUN, cases.CLASSIFY])
        machine = meter.start(self._firmware.files(".c"), [call.function for call in calls])
        ram = meter.stack(machine, calls) + machine.image.static_ram_bytes + calls[0].state_bytes
        meter.check_limit(ram, limit)
        self._result.notes.append(f"An inference takes {ram:,} bytes of RAM, of {limit:,} allowed.")

    def _calls(
        self, inputs: cases.Inputs, steps: int, pictures: Pictures, target: Target | None = None
    ) -> list[Invocation]:
        model, has = self._model, self._firmware.files
        calls = cases.network_calls(
            model, inputs, cases.NETWORK + [cases.PROBABILITIES] * len(has("_softmax.c"))
        )
        calls += head_cases.head_calls(model, inputs) + stream_cases.score_calls(model, inputs)
        if has("_softmax.c"):
            calls += head_cases.softmax_calls(model)
        if has("_objects.c"):
            calls += object_calls(model)
        if has("_selftest.c"):
            calls.append(cases.selftest_call(model))
        if has("_units.c"):
            calls += unit_cases.units_calls(model)
        if has("_prepare.c") and has_prepare(model):
            calls += picture_cases.preparing_calls(model, pictures, target)
        if self._learning:
            calls.append(self._learning.state_call(min(steps, _LEARNING_WORK // self._terms + 1)))
        return calls


def _on_board(
    model: QuantizedModel,
    inputs: cases.Inputs,
    result: Verification,
    port: str,
    baud: int,
    timeout: float,
) -> None:
    count = affordable(model, 8, HOST_WORK // 8)
    calls = head_cases.served_calls(model, inputs + cases.hard_inputs(model, 2 * count, count))
    with board.connect(port, baud, timeout) as connected:
        fingerprint, verdict = connected.hello(calls[-1].input_bytes)
        if fingerprint != model.fingerprint:
            raise CheckError(
                f"the board on {port} holds another model (fingerprint {fingerprint:08X}, not "
                f"{model.fingerprint:08X}): emit this one, and flash it"
            )
        answers = connected.run(calls)
    if times := connected.microseconds:
        result.microseconds = fmean(times[: len(inputs)] or times)
        result.worst_microseconds = max(times)
    calls, answers = [cases.selftest_call(model), *calls], [Answer(verdict, b""), *answers]
    result.add(f"the board on {port}", calls, {"": answers}, "model")
