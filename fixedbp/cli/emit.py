from pathlib import Path
from typing import Any

import click

from fixedbp.cli import options
from fixedbp.cli.common import Outcome, command, unless_default


@command("emit-c")
@options.quantized
@click.option("--out", type=options.PATH, default=options.FIRMWARE, help="The folder to write.")
@click.option("--name", default="model", help="Replaces `model` in file names, symbols and macros.")
@click.option("--target", help="A core from `fixedbp targets`.  [default: portable]")
@options.chip
@options.prepare
@options.optimize
@options.max_ram
@options.max_flash
@click.option(
    "--format",
    type=click.Choice(["plain", "cmake", "arduino", "platformio", "zephyr"]),
    default="plain",
    help="The build system.",
)
@options.learning("--learn", None, "--learn-q")
@options.force
def emit_c(model: Path, out: Path, learning: Any, **choices: Any) -> Outcome:
    """Write a quantized model as C."""
    import fixedbp

    emitted = fixedbp.emit_c(model, out, learn=learning, **choices)
    outcome = Outcome(
        {"target": emitted.target, "files": list(map(str, emitted.written)), "notes": emitted.notes}
    )
    outcome.note(emitted.notes)
    names = ", ".join(path.name for path in emitted.written)
    outcome.finish(
        f"{out} for {emitted.target}: {names}",
        "verify",
        *unless_default(model, options.QUANTIZED),
        *unless_default(out, options.FIRMWARE, "--firmware"),
    )
    return outcome
