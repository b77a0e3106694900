from pathlib import Path
from typing import Any

import click

from fixedbp.cli import options
from fixedbp.cli.common import Outcome, command
from fixedbp.cli.figures import MOST_LAYERS, say_layers


@command()
@click.argument("model", type=options.PATH, default=options.QUANTIZED)
@click.option("--target", default="portable", help="The core whose kernels to show.")
@options.optimize
@options.max_ram
@options.max_flash
def inspect(
    model: Path, target: str, optimize: Any, max_ram: int | None, max_flash: int | None
) -> Outcome:
    """Show a model's layers, formats, ranges, bytes and kernels."""
    import fixedbp
    from fixedbp.datasets.labels import listing
    from fixedbp.models.model import float_model

    result = fixedbp.inspect(
        model, target=target, optimize=optimize, max_ram=max_ram, max_flash=max_flash
    )
    figures, loaded, plan = result.figures, result.model, result.plan
    outcome = Outcome(figures)
    kind = f"{figures['kind']} {figures['task']}".removesuffix(" unknown")
    kind = kind if figures["has_plain_ends"] else figures["kind"]
    outcome.say(f"{model}: a {kind} model with {figures['weights']:,} weights.")
    if classes := figures["classes"] or float_model(loaded).head.output_classes:
        outcome.say(f"Classes: {listing(classes, 20)}")
    if figures["preparation"]:
        outcome.say(f"Pictures: {figures['preparation']}")
    outcome.say(
        "Data: {calibration_samples:,} calibration inputs, {test_samples:,} test samples".format(
            **figures
        )
        + f" ({figures['split']})" * bool(figures["split"])
    )
    say_layers(outcome, figures, all_layers=True)
    if plan:
        outcome.say(figures["error_bound_statement"], "")
        outcome.say(
            f"Kernels on {target}, for {plan.optimize}, "
            f"with {plan.constant_bytes:,} bytes of constants as laid out:"
        )
        rows = []
        for entry, layer in zip(figures["layers"], plan.kernels, strict=True):
            tiles = f", in {entry['bands']} row tiles" * plan.is_tiled(layer.number)
            instructions, live = (f"{entry[k]:,}" for k in ("estimated_instructions", "live_bytes"))
            if len(plan.kernels) > MOST_LAYERS:
                rows.append([layer.number, layer.name + tiles, instructions, live])
            else:
                outcome.say(
                    f"  layer {layer.number}  {layer.summary}{tiles}",
                    f"    about {instructions} instructions, with {live} bytes of the workspace",
                )
        if rows:
            outcome.table(["layer", "kernel", "instructions, about", "workspace bytes"], rows)
        where = "static" if plan.stack.has_static_workspace else "on the stack"
        outcome.say(
            f"Workspace: {plan.workspace.bytes:,} bytes, {where} unless the caller gives it"
        )
    outcome.note(figures["notes"])
    return outcome
