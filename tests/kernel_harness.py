"""Many kernels in one program: each is compared with the simulator, and counted.

python tests/kernel_harness.py MODEL.npz TARGET [--layers 2 5] [--kernel NAME]     profiles a model
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from single_layers import Trial, trial, trials_of
from slow_inputs import slowest
from support import HOOKS, STRICT, toolchain, with_flags

import fixedbp
from fixedbp.checking.calls import Function, Invocation, differences
from fixedbp.checking.worst_case import Time, kernel_worst_case
from fixedbp.codegen.kernels import candidates, upgrades
from fixedbp.codegen.output.render import render
from fixedbp.codegen.plan.arena import plan_workspace
from fixedbp.codegen.plan.buffers import overlaps, scratch_buffers
from fixedbp.codegen.plan.network import Plan
from fixedbp.codegen.shared.kernel import Kernel

_GUARD, _PAINT = 16, 0xA5
_MOST_WATCHED = 20_000  # instructions, since Python sees each access
_ANY_VALUES = 4  # the row of a Trial's inputs that has them


class Run(NamedTuple):
    trial: Trial
    kernel: Kernel

    def __str__(self):
        return f"{self.kernel.name} ({self.kernel.traversal}) on {self.trial.name}"


@dataclass(frozen=True)
class Result:
    trial: Trial
    kernel: Kernel
    instructions: int
    cycles: int
    stack: int | None
    program_code_bytes: int
    """Of all the kernels that were built together, with the wrappers that call them."""
    bound: Time | None = None
    slowest: Time | None = None
    """Of the inputs that a search found."""

    @property
    def ratio(self):
        """The estimate over the measured count."""
        return self.kernel.cost.mean / self.instructions

    @property
    def instructions_a_term(self):
        return self.instructions / _terms(self.kernel)

    def __str__(self):
        if not self.instructions:
            return str(Run(self.trial, self.kernel))
        return (
            f"{self.instructions:>11,} instr {self.cycles:>11,} cycles "
            f"{self.instructions_a_term:6.2f} a term  estimate x{self.ratio:4.2f}  "
            f"{self.kernel.name:14} {self.trial.name}"
        )


class _Program(Plan):
    """Layers that do not feed each other. A guard follows each scratch array."""

    @cached_property
    def workspace(self):
        buffers = (buffer for kernel in self.kernels for buffer in scratch_buffers(kernel))
        return plan_workspace([replace(each, length=each.length + _GUARD) for each in buffers])


def best_runs(target, cases, names=(), optimize="speed"):
    """For each Case or Trial its best kernel, or the best that has one of these names."""
    runs = []
    for number, each in enumerate(map(trial, cases), 1):
        spec = each.spec(number, target, optimize)
        every = upgrades(spec) * bool(names) + candidates(spec)
        wanted = [kernel for kernel in every if not names or kernel.name in names]
        assert wanted, f"none of {names} accepts {each.name}"
        runs.append(Run(each, wanted[0]))
    return runs


def programs(runs):
    """As few as there can be, where each has one goal and no layer's number twice."""
    made = []
    for run in runs:
        for program in made:
            if _has_room(program, run.kernel):
                program.append(run)
                break
        else:
            made.append([run])
    return made


def _has_room(program, kernel):
    kernels, spec = [kernel, *(run.kernel for run in program)], kernel.spec
    if spec.for_speed != kernels[1].spec.for_speed or spec.number in (
        k.number for k in kernels[1:]
    ):
        return False
    return not spec.core.flash or sum(map(_flash_bytes, kernels)) < spec.core.flash


def _flash_bytes(kernel):
    """With room for its wrappers, and for what a compiler makes of it."""
    code = kernel.code_bytes + sum(each.code_bytes for each in kernel.microkernels)
    return kernel.constant_bytes + 2 * code + 1000


def measure(
    target,
    runs,
    *,
    compiler="gcc",
    level=None,
    flags=(),
    hard=True,
    count=True,
    watch=False,
    search=0,
    keep=None,
):
    """Fails if an output differs from the simulator's, or bytes past an array are written.

    `hard` adds extreme inputs, and runs with the output over the input if the kernel allows that.
    `count` gives instructions and cycles. `watch` gives the stack, and checks short runs' accesses.
    `search` gives the worst case, and takes so many steps to find an input that passes it.
    `keep` is a folder in which to leave model.c and firmware.elf.
    """
    kernels = tuple(run.kernel for run in runs)
    goal = "speed" if kernels[0].spec.for_speed else "size"
    plan = _Program(None, kernels[0].spec.core, None, goal, kernels, True)
    # Only the interface, which is left out, requantizes a classifier's accumulators.
    unused = ["-Wno-unused-function"] * any(each.spec.gives_accumulators for each in kernels)
    tools = with_flags(toolchain(target, compiler), *STRICT, *unused, *flags)
    calls = [_calls(run, hard) for run in runs]
    with tempfile.TemporaryDirectory() as temporary:
        folder, functions = Path(keep or temporary), [c.function for own in calls for c in own]
        files, work = _write(plan, folder), max(map(_terms, kernels))
        machine = tools.start(files, "model", functions, level or plan.level, folder, work)
    code = machine.image.flash_bytes - machine.image.constant_bytes
    results, wrong = [], {}
    for run, own in zip(runs, calls, strict=True):
        wrong |= differences(own, machine.run(own), "model")
        number, counts, stack = run.kernel.number, (0, 0), None
        if count:
            cost = machine.measure(own[0])[1]
            counts = cost.instructions[number], cost.cycles[number]
        if watch:
            is_short = run.kernel.cost.mean < _MOST_WATCHED
            stack = (machine.watch if is_short else machine.paint)(own[0])[1]
        worst = (
            [kernel_worst_case(plan, machine, run.kernel), slowest(machine, run, search)]
            if search
            else []
        )
        results.append(Result(*run, *counts, stack, code, *worst))
    legend = "Aligned outputs are shown as words. A return of 1 is a write past scratch."
    assert not wrong, "\n".join([legend, *wrong.values()])
    return results


def _terms(kernel):
    return kernel.spec.shape.size * kernel.spec.layer.terms


def _calls(run, hard):
    """Arrays that need not be aligned are not: an emulator aligns only to their type."""
    kernel, spec = run.kernel, run.kernel.spec
    outputs = run.trial.results[: None if hard else 1].astype(spec.result_type.dtype)
    function = Function(f"try{kernel.number}", returns=True, takes_workspace=True)
    starts, leads, calls = _starts(spec), _leads(kernel), []
    unit = max(kernel.alignment, 8) if spec.aligned_output else outputs.itemsize
    for row, output in enumerate(outputs):
        given = bytearray(starts[-1])
        for start, operand, rows in zip(starts, spec.operands, run.trial.inputs, strict=False):
            values = rows[row].astype(operand.type.dtype)
            if operand.packed:
                values = np.packbits(values, bitorder="little")
            given[start : start + values.nbytes] = values.tobytes()
        room = max([output.nbytes, *(lead + starts[1] for lead in leads.values())]) + _GUARD
        expected = output.tobytes().ljust(room + -room % unit, bytes([_PAINT]))
        arrays = np.frombuffer(given, "V16"), np.frombuffer(expected, _of_bytes(unit))
        calls.append(Invocation(function, f"{run}, input {row}", *arrays, result=0))
    for name in leads if hard else ():
        function = Function(f"{name}{kernel.number}", takes_workspace=True)
        calls.append(
            replace(calls[_ANY_VALUES], function=function, sample=f"{run}, {name}", result=None)
        )
    return calls


def _of_bytes(count):
    return f"<u{count}" if count <= 8 else "<c16"


def _starts(spec):
    """Where each input starts in the one array that holds them all; and then its length."""
    starts, end = [], 0
    for operand, is_aligned in zip(spec.operands, spec.aligned_inputs, strict=True):
        starts.append(end + operand.type.bytes * (not is_aligned))
        end = -(-(starts[-1] + operand.length * operand.type.bytes) // 16) * 16
    return [*starts, end]


def _leads(kernel):
    """How many bytes before its first input its output is put, as the arena's plan may do."""
    spec, overlap = kernel.spec, overlaps(kernel)[kernel.inputs[0]]
    width = spec.result_type.bytes
    if not (spec.aligned_inputs[0] and spec.aligned_output and spec.input.type.bytes == width):
        return {}
    lead = -(-overlap.lead * width // kernel.alignment) * kernel.alignment
    leads = {"ahead": lead} if overlap.lead < spec.shape.size else {}
    return leads | ({"in_place": 0} if overlap.in_place else {})


def _write(plan, folder):
    context = {"plan": plan, "name": "model", "learn": None, "interface": None}
    texts = {
        "model.h": "#include <stdint.h>\n" + render("output/header/workspace.h", **context),
        "model.c": render("output/model.c", plan.target, plan, **context)
        + "".join(_wrappers(kernel, plan) for kernel in plan.kernels),
        "hooks.c": HOOKS,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [folder / name for name in texts]


def _wrappers(kernel, plan):
    spec, before, after = kernel.spec, [], []
    for buffer in scratch_buffers(kernel):
        guarded = plan.workspace[buffer.name]
        byte = f"((volatile unsigned char *)&work->{guarded.arena.name}[{guarded.index}])[i]"
        before.append(f"for (size_t i = 0U; i < {guarded.bytes}U; ++i) {byte} = {_PAINT}U;")
        guard = f"for (size_t i = {buffer.bytes}U; i < {guarded.bytes}U; ++i)"
        after.append(f"{guard} if ({byte} != {_PAINT}U) return 1;")
    inputs = [f"(const void *)&given[{start}]" for start in _starts(spec)[:-1]]

    def call(*inputs):
        arguments = ["work"] * kernel.takes_workspace + [*inputs, "output"]
        return f"{kernel.function}({', '.join(arguments)});"

    def function(name, *lines):
        parameters = "model_workspace_t *work, const unsigned char *given, void *output"
        body = "\n".join(["(void)work;", *lines, "return 0;"])
        return f"\nint model_{name}{kernel.number}({parameters})\n{{\n{body}\n}}\n"

    text, width = function("try", *before, call(*inputs), *after), spec.result_type.bytes
    for name, lead in _leads(kernel).items():
        count, output = spec.input.length * width, "((volatile unsigned char *)output)"
        rest = f"size_t i = {spec.shape.size * width}U; i < {lead + count}U; ++i"
        text += function(
            name,
            f"for (size_t i = 0U; i < {count}U; ++i) {output}[{lead}U + i] = given[i];",
            call(f"(const void *)&((unsigned char *)output)[{lead}]", *inputs[1:]),
            f"for ({rest}) {output}[i] = {_PAINT}U;",
        )
    return text


def _profile():
    parser = argparse.ArgumentParser(description="Count each layer of a saved model by itself.")
    parser.add_argument("model")
    parser.add_argument("target")
    parser.add_argument("--layers", type=int, nargs="+")
    parser.add_argument("--kernel", nargs="+", default=(), metavar="NAME")
    parser.add_argument("--optimize", default="speed")
    parser.add_argument("--compiler", default="gcc")
    parser.add_argument("--level", type="-{}".format)
    parser.add_argument("--keep", metavar="FOLDER")
    options = vars(parser.parse_args())
    trials, numbers = trials_of(fixedbp.load(options.pop("model"))), options.pop("layers")
    chosen = [trials[number - 1] for number in numbers] if numbers else trials
    runs = best_runs(options["target"], chosen, options.pop("kernel"), options.pop("optimize"))
    results = measure(runs=runs, hard=False, **options)
    print(*results, sep="\n")
    instructions, cycles = np.sum([(each.instructions, each.cycles) for each in results], axis=0)
    code = results[0].program_code_bytes
    print(f"{instructions:>11,} instr {cycles:>11,} cycles, {code:,} bytes of code")


if __name__ == "__main__":
    _profile()
