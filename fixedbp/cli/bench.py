from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from fixedbp.cli import options
from fixedbp.cli.common import Outcome, command, unless_default
from fixedbp.errors import MissingToolError

_VERDICTS = {True: "yes", False: "no", None: "-"}
_EXTRA_ROWS = {
    "instructions": "instructions",
    "cycles": "cycles",
    "flash_bytes": "flash",
    "ram_bytes": "RAM",
}
_STREAM_ROWS = (
    ("stream, instructions a window", "instructions", ","),
    ("stream, cycles a window", "cycles", ","),
    ("stream, longest push, cycles", "longest_push_cycles", ","),
    ("stream, share of the time", "share", ".1%"),
    ("decisions a second", "decisions_a_second", ".3g"),
    ("with the network, instructions", "instructions_with_network", ","),
    ("with the network, share", "share_with_network", ".1%"),
    ("with the network, flash", "flash_bytes_with_network", ","),
    ("with the network, RAM", "ram_bytes_with_network", ","),
)


@command()
@options.quantized
@click.option(
    "--target",
    "targets",
    multiple=True,
    help="May be repeated.  [default: all that are installed and fit]",
)
@options.chip
@options.prepare
@options.optimize
@options.max_ram
@options.max_flash
@click.option(
    "--clock",
    type=options.POSITIVE,
    metavar="MHZ",
    help="In MHz; or in Hz, from 10,000 up.  [default: a usual one]",
)
@click.option(
    "--flash", type=click.IntRange(1), metavar="BYTES", help="The chip's flash, to check the fit."
)
@click.option(
    "--ram", type=click.IntRange(1), metavar="BYTES", help="The chip's RAM, to check the fit."
)
@click.option(
    "--compiler", type=click.Choice(["gcc", "clang"]), help="[default: gcc if it is installed]"
)
@click.option(
    "--level", type=click.Choice(["O0", "Os", "O2", "O3"]), help="[default: O2; Os for size]"
)
@options.learning("--learn", None, "--learn-q")
@options.force
def bench(
    model: Path, clock: float | None, level: str | None, learning: Any, force: bool, **choices: Any
) -> Outcome:
    """Measure instructions, cycles, flash and RAM on emulated cores."""
    import fixedbp
    from fixedbp.checking.fit import PREPARE
    from fixedbp.codegen.output.chip import smaller_note
    from fixedbp.importers.loading import load_quantized
    from fixedbp.reporting import costs

    loaded = load_quantized(model)
    mhz = clock / 1e6 if clock and clock >= 10_000 else clock
    result = fixedbp.bench(
        loaded, clock_mhz=mhz, level=level and f"-{level}", learn=learning, **choices
    )
    outcome = Outcome(asdict(result))
    say_costs(outcome, outcome.data)
    fit = result.targets[0].fit
    if any(cost.optimize != choices["optimize"] for cost in result.targets):
        chip, prepares = (fit.chip, PREPARE in fit.ram) if fit else (None, False)
        outcome.note([smaller_note(chip, prepares, choices["max_flash"])])
    if fit and not fit.problem:
        outcome.say(f"The model fits the {fit.chip}.")
        outcome.say(*(f"  {use.describe(memory)}" for memory, use in fit.uses.items()))
    if differences := [
        f"{text} (on {cost.target})" for cost in result.targets for text in cost.differences
    ]:
        outcome.failure = "\n  ".join(["the C differs from the simulator.", *differences])
    elif fit and fit.problem:
        outcome.failure = fit.problem
    elif kept := costs.remember(model, loaded, result, force):
        outcome.finish(kept, "report", *unless_default(model, options.QUANTIZED))
    return outcome


def say_costs(outcome: Outcome, benchmark: dict[str, Any]) -> None:
    costs = benchmark["targets"]
    lines = {
        "instructions, mean": "{instructions:,.0f}",
        "instructions, worst": "{worst_instructions:,}",
        "cycles, mean": "{cycles:,.0f}",
        "cycles, worst": "{worst_cycles:,}",
        "clock, MHz": "{clock_mhz:g}",
        "time, mean, us": "{microseconds:,.0f}",
        "time, worst, us": "{worst_microseconds:,.0f}",
        "flash, bytes": "{flash_bytes:,}",
        "  code": "{code_bytes:,}",
        "  constants": "{constant_bytes:,}",
        "RAM with stack, bytes": "{ram_bytes:,}",
    }
    if costs[0].get("state_bytes"):
        lines["  state"] = "{state_bytes:,}"
    rows = [
        [
            name,
            *(
                "-" if "worst" in name and not c["worst_cycles"] else form.format(**c)
                for c in costs
            ),
        ]
        for name, form in lines.items()
    ]
    for number, shares in enumerate(zip(*(cost["layer_shares"] for cost in costs), strict=True), 1):
        if any(shares):  # a view has no code
            rows.append([f"layer {number}, share", *(f"{share:.0%}" for share in shares)])
    for extra in costs[0]["extras"]:
        for key, name in _EXTRA_ROWS.items():
            cells = (f"{cost['extras'][extra][key]:,.0f}" for cost in costs)
            rows.append([f"model_{extra}, {name}", *cells])
    for name, key, form in _STREAM_ROWS:
        if (costs[0]["stream"] or {}).get(key) is not None:
            rows.append([name, *(format(cost["stream"][key], form) for cost in costs)])
    rows.append(["fits the chip", *(_VERDICTS[cost["fits"]] for cost in costs)])
    rows.append(["mismatches", *(cost["mismatches"] for cost in costs)])
    outcome.table(["", *(cost["target"] for cost in costs)], rows)
    outcome.say(
        *("{target}: {compiler}; cycles are {cycles_are}.".format(**cost) for cost in costs)
    )
    frames = (cost["extras"].get("prepare_frame", {}).get("given") for cost in costs)
    if named := " or, on a 16-bit core, ".join(sorted(set(filter(None, frames)))):
        outcome.say(f"model_prepare_frame was given {named}.")
    outcome.note(f"Skipped {name}. {why}" for name, why in benchmark["skipped"].items())


@command()
def targets() -> Outcome:
    """List the cores, what each needs to be emulated here, and the chips."""
    from fixedbp.checking.compilers import host_compiler
    from fixedbp.checking.emulation import Toolchain
    from fixedbp.chips import chips
    from fixedbp.codegen.targets import TARGETS

    entries: list[dict[str, Any]] = []
    for target in TARGETS.values():
        entry = {
            "target": target.name,
            "summary": target.summary,
            "compiler": None,
            "missing": None,
        }
        try:
            entry["compiler"] = (
                Toolchain.find(target).compiler if target.architecture else host_compiler()
            ).description
        except MissingToolError as error:
            entry["missing"] = str(error)
        entries.append(entry | {"flash_bytes": target.flash, "ram_bytes": target.ram})
    outcome = Outcome({"targets": entries, "chips": [asdict(chip) for chip in chips().values()]})
    for entry in entries:
        outcome.say(
            f"{entry['target']:15}{entry['summary']}",
            " " * 15 + (entry["missing"] or f"ready: {entry['compiler']}"),
        )
    outcome.say("", f"{'--chip':15}{'Target':15}{'MHz':>4}{'Flash':>11}{'RAM':>9}")
    for chip in chips().values():
        figures = f"{chip.clock_mhz:4g}{chip.flash:11,}{chip.ram:9,}"
        outcome.say(f"{chip.name:15}{chip.target:15}{figures}  {chip.summary}")
    return outcome
