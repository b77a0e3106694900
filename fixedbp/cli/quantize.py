from pathlib import Path
from typing import Any

import click

from fixedbp.cli import options
from fixedbp.cli.common import Outcome, command, unless_default
from fixedbp.cli.figures import say_comparison, say_layers
from fixedbp.cli.outputs import check_output


def _ends(_: click.Context, __: click.Parameter, ranges: tuple[tuple[float, float], ...]) -> Any:
    return tuple(zip(*ranges, strict=True)) or None


def _names(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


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
@options.chip
@click.option(
    "--data",
    type=options.PATH,
    help="Typical inputs, and test samples.  [default: the model's own]",
)
@click.option(
    "--input-range",
    type=float,
    nargs=2,
    multiple=True,
    callback=_ends,
    metavar="LOW HIGH",
    help="The range of every input; or repeat it for each feature, channel or input tensor.  "
    "[default: the data's]",
)
@options.task
@click.option(
    "--classes",
    callback=_names,
    metavar="A,B,C",
    help="The name of each class, in order: of the outputs, or of a map's cells.",
)
@click.option(
    "--decision-threshold",
    type=options.Number(),
    metavar="T",
    help="Above it, the answer is the rarer of two classes, a label is set, or a cell holds an "
    "object.  "
    "[default: even odds]",
)
@options.false_alarms
@click.option(
    "--input-decimals",
    type=int,
    metavar="N",
    help="model_encode takes each reading times 10^N.  [default: as the data is written]",
)
@click.option(
    "--output-decimals",
    type=int,
    metavar="N",
    help="model_decode gives each output times 10^N.  [default: as the data is written]",
)
@click.option(
    "--state",
    multiple=True,
    metavar="INPUT=OUTPUT",
    help="Keep this output as that input of the next call: names, or numbers from 0. "
    "Repeat it for each state.",
)
@options.reset_every
@click.option(
    "--features",
    metavar="raw|micro|RECIPE.toml",
    help="The front end that makes the model's inputs from logs or sound.",
)
@click.option(
    "--stride",
    type=click.IntRange(1),
    help="Readings between windows.  [default: half a window of logs; 0.24 s of sound]",
)
@options.background
@options.false_triggers
@options.pixels
@options.reading
@click.option("--out", type=options.PATH, default=options.QUANTIZED)
@options.force
def quantize(model: Path, out: Path, force: bool, **choices: Any) -> Outcome:
    """Turn a float model into fixed point.

    MODEL is an .npz, .mat, .onnx, .tflite, .h5 or .keras file, or a wake word's manifest. With no
    format given, layers get 8 bits, and more only where they need it; an int8 model keeps its
    integers.
    """
    import fixedbp
    from fixedbp.models.comparison import Comparison
    from fixedbp.models.description import describe, with_comparison
    from fixedbp.models.event_figures import by_event
    from fixedbp.numeric.formats import Format

    check_output(out, "quantized model", force)
    failure = None
    try:
        quantized = fixedbp.quantize(model, **choices)
    except fixedbp.AccuracyLostError as error:
        quantized = error.model
        failure = f"{error} It is in {out}, for `fixedbp report` to examine."
    figures = with_comparison(describe(quantized), Comparison.on_model_data(quantized))
    figures |= by_event(quantized)
    fixedbp.save(quantized, out)

    outcome = Outcome(figures, failure=failure)
    to = f" to {Format.parse(choices['q']).describe()}" if choices["q"] else ""
    outcome.say(
        f"Kept the integers of {model}." if quantized.prequantized else f"Quantized {model}{to}."
    )
    if figures["front_end"]:
        outcome.say(f"It takes {figures['front_end']}.")
    outcome.say(*filter(None, [figures.get("events_in_words")]))
    say_layers(outcome, figures)
    say_comparison(outcome, figures)
    if not failure:
        outcome.finish(
            out, "emit-c", *unless_default(out, options.QUANTIZED), "--out", options.FIRMWARE
        )
    return outcome
