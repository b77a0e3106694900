from pathlib import Path
from typing import Any

import click

from fixedbp.cli import options
from fixedbp.cli.common import Outcome, check_output, command, unless_default
from fixedbp.cli.figures import say_comparison, say_layers


@command()
@click.argument("model", type=options.PATH)
@click.option(
    "--q", metavar="M.N", help="One format for everything, such as 8.8, with plain rounding."
)
@click.option("--bits", type=int, help="Bits a weight; binary points are chosen for you.")
@click.option("--max-bytes", type=int, help="The most faithful model whose constants fit.")
@click.option(
    "--max-error", type=options.POSITIVE, help="The cheapest model with this proven error."
)
@click.option(
    "--data",
    type=options.PATH,
    help="Typical inputs, and test samples.  [default: the model's own]",
)
@click.option(
    "--input-range",
    type=float,
    nargs=2,
    metavar="LOW HIGH",
    help="The range of every input.  [default: the data's]",
)
@options.task
@options.pixel_scale
@options.reading
@click.option("--out", type=options.PATH, default=options.QUANTIZED)
def quantize(model: Path, out: Path, **choices: Any) -> Outcome:
    """Turn a float model into fixed point.

    MODEL is an .npz, .mat, .onnx, .tflite, .h5 or .keras file. With no format given, layers get
    8 bits, and more only where they need it.
    """
    import fixedbp
    from fixedbp.description import describe, with_comparison
    from fixedbp.evaluation import Comparison
    from fixedbp.qformat import QFormat

    check_output(out, model, choices["data"])
    failure = None
    try:
        quantized = fixedbp.quantize(model, **choices)
    except fixedbp.AccuracyLostError as error:
        quantized, failure = (
            error.model,
            f"{error} It is in {out}, for `fixedbp report` to examine.",
        )
    figures = with_comparison(describe(quantized), Comparison.on_own_data(quantized))
    fixedbp.save(quantized, out)

    outcome = Outcome(figures, failure=failure)
    to = f" to {QFormat.parse(choices['q']).describe()}" if choices["q"] else ""
    outcome.say(f"Quantized {model}{to}.")
    say_layers(outcome, figures)
    say_comparison(outcome, figures)
    if not failure:
        outcome.finish(
            out, "emit-c", *unless_default(out, options.QUANTIZED), "--out", options.FIRMWARE
        )
    return outcome
