import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fixedbp.cli import options
from fixedbp.cli.common import Outcome, command, progress
from fixedbp.cli.outputs import check_output

if TYPE_CHECKING:
    from fixedbp.models.model import Model
    from fixedbp.models.samples import Samples

_GOOD_RECALL = 0.8
_MOST_RECALLS = 12


def _sizes(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    try:
        return () if text in ("", "none") else tuple(int(size) for size in text.split(","))
    except ValueError as error:
        raise click.BadParameter(f"{text!r} is not a list of sizes, such as 64,32") from error


@command()
@click.argument("data", type=options.PATH, required=False)
@click.option("--test", type=options.PATH, help="Test data.  [default: a fifth of DATA, held out]")
@click.option("--recipe", type=click.Choice(["default", "matlab", "momentum"]), default="default")
@click.option(
    "--net",
    metavar="dense|cnn|LAYERS",
    help="LAYERS such as conv16k5s2,pool2,mean,dense32; on sequences also gru16 or lstm16.  "
    "[default: cnn for recordings, and for pictures with --max-bytes; else dense]",
)
@click.option(
    "--max-bytes", type=click.IntRange(1), help="Train for formats whose constants fit so many."
)
@options.chip
@click.option(
    "--hidden", callback=_sizes, metavar="N[,N...]", help="Hidden layers, or none.  [default: 64]"
)
@click.option(
    "--activation", type=click.Choice(["sigmoid", "tanh", "relu"]), help="[default: sigmoid]"
)
@click.option(
    "--pixels", type=click.Choice(["binary", "grey"]), help="For characters.  [default: binary]"
)
@click.option(
    "--frame",
    type=click.Choice(["character", "whole"]),
    help="Crop each picture to one character, or keep all of it.  [default: as the data shows]",
)
@click.option(
    "--window", type=click.IntRange(1), help="Readings to a sample.  [default: from the data]"
)
@click.option(
    "--stride", type=click.IntRange(1), help="Readings between windows.  [default: from the window]"
)
@click.option(
    "--features",
    type=click.Choice(["raw", "spectrum", "trend"]),
    help="For sensor logs; trend is each channel's mean and slope.  "
    "[default: the best on validation data]",
)
@click.option(
    "--horizon",
    type=click.IntRange(0),
    help="Forecast the target, or every channel, so many readings after each window.",
)
@options.background
@options.false_triggers
@options.task
@options.false_alarms
@click.option("--epochs", type=click.IntRange(0), help="[default: the recipe's]")
@click.option("--rate", type=options.POSITIVE, help="The learning rate.  [default: the recipe's]")
@click.option(
    "--momentum",
    type=options.Number(0, 1, max_open=True),
    default=0.9,
    help="For the momentum recipe.",
)
@click.option(
    "--threshold",
    type=options.Number(0),
    help="Stop when the loss falls under it.  [default: 0.001 for the momentum recipe]",
)
@options.seed
@click.option("--init", type=options.PATH, help="Start from this model's layers and weights.")
@options.reading
@click.option("--out", type=options.PATH, default="result.npz")
@options.force
def train(
    data: Path | None,
    test: Path | None,
    init: Path | None,
    out: Path,
    force: bool,
    read_options: Any,
    **choices: Any,
) -> Outcome:
    """Train a model, by default on the bundled digits.

    DATA is a folder or archive of pictures or recordings, a table, IDX or .npz.
    """
    import fixedbp
    from fixedbp.models.description import describe
    from fixedbp.models.event_figures import by_event

    check_output(out, "float model", force)
    if choices["recipe"] == "matlab" and test is None:
        read_options = replace(read_options, classic_split=True)
    started = time.perf_counter()
    with progress("Training") as on_epoch:
        model = fixedbp.train(
            data, test=test, init=init, read_options=read_options, on_epoch=on_epoch, **choices
        )
    fixedbp.save(model, out)

    seconds, losses, figures = time.perf_counter() - started, model.history.losses, describe(model)
    outcome = Outcome(
        figures
        | {
            "epochs": len(losses),
            "loss": losses[-1] if losses else None,
            "seconds": seconds,
            "test_accuracy": None,
            "features": list(model.front.columns.used),
            "left_out": list(model.front.columns.left_out),
        }
    )
    network = model.network
    shape = f"a {'-'.join(map(str, network.sizes))} network"
    if not network.is_dense:
        shape = f"a network of {network.weights:,} weights and {network.multiplies:,} multiplies"
    loss = f", to a loss of {losses[-1]:.4g}" if losses else ""
    outcome.say(f"Trained {shape} for {len(losses):,} epochs in {seconds:.1f} s{loss}.")
    outcome.say(_task_in_words(model))
    if signal := model.front.signal:
        outcome.say(f"It takes {signal.describe()}.")
    if model.integers:
        outcome.data["constant_bytes"] = size = model.integers.constant_bytes
        outcome.say(f"Its constants take {size:,} bytes in fixed point, in which it is tested.")
    if events := by_event(model.integers or model):
        outcome.data |= events
        outcome.say(events["events_in_words"])
    if model.test:
        _give_verdict(model, model.test, outcome)
    outcome.note(figures["notes"])
    outcome.finish(out, "quantize", out)
    return outcome


def _task_in_words(model: "Model") -> str:
    from fixedbp.datasets.labels import listing

    columns, classes = model.front.columns, model.classes or ()
    target = f" of {listing(columns.targets)}" if columns.targets else ""
    source = f", from {listing(columns.used)}" if columns.used else ""
    if model.head.anomaly:
        return f"It finds {model.head.describe(model.network.last.activation)}{source}."
    if model.head.kind == "scores":
        return f"{len(classes)} independent labels ({listing(classes)}){source}."
    task = f"{len(classes)} classes{target} ({listing(classes)})"
    if not classes:
        horizon = model.front.signal and model.front.signal.horizon
        task = (
            f"A forecast{target} at a horizon of {horizon:,}"
            if horizon
            else f"A regression{target}"
        )
    return f"{task}{source}."


def _give_verdict(model: "Model", test: "Samples", outcome: Outcome) -> None:
    from fixedbp.datasets.labels import listing
    from fixedbp.models.evaluation import alarms, score
    from fixedbp.models.loss import rms
    from fixedbp.training.training_set import recalls

    trained, count = model.integers or model, len(test)
    unit = "windows" if model.front.signal else "samples"
    samples = f"{count:,} {'held-out' if test.held_out else 'test'} {unit} ({test.split_in_words})"
    if model.head.anomaly:
        rates = alarms(trained, test)
        outcome.data |= {"held_out": test.held_out} | {f"test_{k}": v for k, v in rates.items()}
        each = (f"{rate:.1%} of {name.replace('_', ' ')}" for name, rate in rates.items())
        outcome.say(f"On {samples}: {', and '.join(each)}.")
    if test.y is None:
        return
    result = score(trained, test)
    outcome.data["held_out"] = test.held_out
    if not model.classes:
        miss = float(abs(trained.run(test.x) - test.y).max())
        outcome.data |= {"test_rmse": result, "test_largest_miss": miss}
        outcome.say(f"RMSE {result:.4g} on {samples}, and a largest miss of {miss:.4g}.")
        if test.latest is not None:
            outcome.data["test_no_change_rmse"] = unchanged = rms(test.latest - test.y)
            outcome.say(f'A forecast of "no change" has an RMSE of {unchanged:.4g}.')
        return
    right = "the labels of" if model.head.kind == "scores" else f"{round(result * count):,} of"
    outcome.say(f"Accuracy {result:.2%}: {right} {samples}.")
    found = recalls(model, test)
    shares = {name: hits / total for name, (hits, total) in found.items()}
    outcome.data |= {"test_accuracy": result, "test_recall": shares}
    if min(shares.values(), default=1) < max(_GOOD_RECALL, result - 0.1):
        each = (
            f"{name} {shares[name]:.0%} ({found[name][0]:,} of {found[name][1]:,})"
            for name in sorted(shares, key=shares.__getitem__)
        )
        outcome.say(f"Recall, poorest first: {listing(each, _MOST_RECALLS)}.")
