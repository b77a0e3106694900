"""Running emitted C on this computer."""

import struct
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fixedbp.checking.calls import GUARD_BYTES, PAINT, Answer, Invocation
from fixedbp.checking.compilers import Compiler
from fixedbp.codegen.output.render import render
from fixedbp.errors import CheckError

_LEAST_SECONDS = 20
_TERMS_A_SECOND = 20_000_000  # far below any computer's speed, even with sanitizers


@dataclass(frozen=True)
class Host:
    compiler: Compiler
    files: Sequence[Path]
    name: str
    work: Path
    terms: int
    """The work of one inference, which sets how long the calls may run."""

    def run(self, calls: Sequence[Invocation], level: str = "-O2") -> list[Answer]:
        examples = {call.function: call for call in calls}
        functions = list(examples)
        headers = [file for file in self.files if file.suffix == ".h"]
        harness = self.work / "fixedbp-host.c"
        names = [header.name for header in headers]
        context = {"headers": names, "examples": examples, "guard": GUARD_BYTES, "paint": PAINT[0]}
        harness.write_text(render("check/host.c", name=self.name, **context), "utf-8")
        sources = [file for file in self.files if file.suffix == ".c"]
        arguments: list[str | Path] = ["-std=c99", level, "-iquote", headers[0].parent, harness]
        program = self.compiler.build([*arguments, *sources], self.work / "fixedbp-host.exe")

        requests = b"".join(
            struct.pack("=5i", functions.index(call.function), *(*call.numbers, 0, 0, 0, 0)[:4])
            + b"".join(struct.pack("=i", len(each.data)) + each.data for each in call.arrays)
            for call in calls
        )
        seconds = _LEAST_SECONDS + sum(call.effort for call in calls) * self.terms / _TERMS_A_SECOND
        try:
            done = subprocess.run(
                [program.absolute()],
                input=requests,
                capture_output=True,
                timeout=seconds,
                check=False,
            )
            answers, errors = _answers(calls, done.stdout), done.stderr.decode(errors="replace")
            problem = (
                f"crashed {errors[:600]}".strip()
                if done.returncode or len(answers) < len(calls)
                else None
            )
        except subprocess.TimeoutExpired as timeout:
            answers, problem = _answers(calls, timeout.stdout or b""), "hung, and was stopped"
        if problem:
            call = calls[min(len(answers), len(calls) - 1)]
            raise CheckError(f"{call.sample}: {self.name}_{call.function.name} {problem}")
        return answers


def _answers(calls: Sequence[Invocation], stream: bytes) -> list[Answer]:
    answers, at = [], 0
    for call in calls:
        if (end := at + 4 + call.state_bytes + call.output_bytes) >= len(stream):
            break
        answers.append(Answer(struct.unpack_from("=i", stream, at)[0], stream[at + 4 : end]))
        at = end + 1
    return answers
