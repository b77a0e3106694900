from pathlib import Path
from typing import Any

import click

from fixedbp.cli import options
from fixedbp.cli.common import Outcome, check_output, command, unless_default
from fixedbp.cli.figures import say_comparison, say_layers


@command()
@options.quantized
@click.option("--data", type=options.PATH, help="Test data.  [default: the model's test set]")
@options.pixel_scale
@options.reading
@click.option("--out", type=options.PATH, default="report.html")
def report(model: Path, data: Path | None, out: Path, **choices: Any) -> Outcome:
    """Compare float and fixed point, here and in an HTML page."""
    import fixedbp

    check_output(out, model, data, may_replace_model=False)
    figures = fixedbp.report(model, data, out=out, **choices).figures
    outcome = Outcome(figures, failure=None if figures["ok"] else figures["verdict"])
    if figures["ok"]:
        outcome.say(figures["verdict"])
    say_layers(outcome, figures)
    say_comparison(outcome, figures)
    outcome.finish(out)
    if figures["ok"] and not figures["targets"]:
        outcome.suggest("bench", *unless_default(model, options.QUANTIZED))
    return outcome
