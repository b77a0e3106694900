"""Arguments and options that several commands take."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
QUANTIZED = "quantized.npz"
FIRMWARE = "firmware_out/"


class Number(click.FloatRange):
    """A finite number, which may be written as a fraction such as 1/255."""

    name = "number"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        top, slash, bottom = str(value).partition("/")
        try:
            number = float(top) / float(bottom) if slash else float(top)
        except (ValueError, ZeroDivisionError):
            number = math.nan
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a finite number.", param, ctx)
        return float(super().convert(number, param, ctx))

    def _describe_range(self) -> str:
        return "" if self.min is None and self.max is None else super()._describe_range()


POSITIVE = Number(0, min_open=True)

quantized = click.argument("model", metavar="[QUANTIZED]", type=PATH, default=QUANTIZED)
seed = click.option(
    "--seed", type=click.IntRange(0), default=0, help="The same seed gives the same result."
)
force = click.option(
    "--force", is_flag=True, help="Replace a file that is not fixedbp's own, or of another kind."
)
task = click.option(
    "--task",
    type=click.Choice(["classification", "regression", "multilabel", "anomaly"]),
    help="Where the data or the model leaves it open.",
)
false_alarms = click.option(
    "--false-alarms",
    type=Number(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="For anomalies: the share of normal samples that may pass the threshold.  [default: 0.01]",
)
background = click.option(
    "--background",
    multiple=True,
    metavar="CLASS",
    help="A class of recordings that is never an event. Repeat it for each.",
)
false_triggers = click.option(
    "--false-triggers",
    type=POSITIVE,
    metavar="N_AN_HOUR",
    help="Set the threshold of events for so many in the background.",
)
chip = click.option(
    "--chip", metavar="NAME", help="A chip or board from `fixedbp targets`, to fit."
)
prepare = click.option(
    "--prepare/--no-prepare", default=True, help="Whether to emit model_prepare too."
)
max_ram = click.option(
    "--max-ram",
    type=click.IntRange(1),
    metavar="BYTES",
    help="The most for any function: workspace, stack and state, without your input and output.",
)
max_flash = click.option(
    "--max-flash",
    type=click.IntRange(1),
    metavar="BYTES",
    help="The most that model.c links, code and constants. It may be spent on speed.",
)
reset_every = click.option(
    "--reset-every",
    type=click.IntRange(1),
    metavar="N",
    help="For a model with state: reset it before every Nth row.  [default: once for each file]",
)
optimize = click.option(
    "--optimize",
    type=click.Choice(["speed", "size", "worst-case"]),
    default="speed",
    help="What kernels are chosen for: the mean time, bytes, or the longest time.",
)


def pixels(function: F) -> F:
    """Options on how a model made elsewhere takes pictures."""

    def numbers(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
        parts = [] if text is None else text.split(",")
        return [Number().convert(part, param, ctx) for part in parts] or None

    options = [
        click.option(
            "--pixel-scale",
            type=POSITIVE,
            help="For a model made elsewhere: an input is (8-bit level x this - mean) / std. "
            "Often 1/255.",
        ),
        click.option(
            "--pixel-mean",
            callback=numbers,
            metavar="A[,B,C]",
            help="That mean: for all channels, or for each in the model's order.  [default: 0]",
        ),
        click.option(
            "--pixel-std", callback=numbers, metavar="A[,B,C]", help="That std.  [default: 1]"
        ),
        click.option(
            "--bgr/--rgb", default=None, help="The model's order of colours.  [default: rgb]"
        ),
        click.option(
            "--resize",
            type=click.Choice(["bilinear", "area", "nearest"]),
            help="How pictures get the model's size.  [default: bilinear, not antialiased]",
        ),
    ]
    for option in reversed(options):
        function = option(function)
    return function


_READ_OPTIONS = (
    *("target_columns", "ignore_columns", "keep_columns", "header", "sheet", "drop_bad_rows"),
    *("sample_rate", "hold_out_by", "invert", "decimal"),
)


def reading(function: F) -> Callable[..., Any]:
    """Options on how to read data. The command gets them as one `read_options`."""

    @click.option(
        "--target-column",
        "target_columns",
        multiple=True,
        metavar="NAME",
        help="A table's label or target: a name, a number from 1, or a range such as 5-9.  "
        "[default: the one named as a label, or the last]",
    )
    @click.option(
        "--ignore-column",
        "ignore_columns",
        multiple=True,
        metavar="NAME",
        help="A table's column to leave out: a name, a number from 1, or a range.",
    )
    @click.option(
        "--keep-column",
        "keep_columns",
        multiple=True,
        metavar="NAME",
        help="A table's column to use though it looks like a counter or a clock.",
    )
    @click.option(
        "--header/--no-header",
        default=None,
        help="Whether a table's first row names its columns.  [default: as the cells show]",
    )
    @click.option("--sheet", metavar="NAME", help="A workbook's sheet: a name, or a number from 1.")
    @click.option(
        "--drop-bad-rows", is_flag=True, help="Leave out rows with a missing or unreadable cell."
    )
    @click.option(
        "--sample-rate", type=POSITIVE, metavar="HZ", help="Of logs.  [default: from their clock]"
    )
    @click.option(
        "--hold-out-by",
        metavar="COLUMN",
        help="A column of people or sessions, to hold out whole ones.  [default: the last fifth "
        "of dated rows, whole recordings, or a random fifth]",
    )
    @click.option("--invert", is_flag=True, help="Swap dark and light in pictures.")
    @click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="A table's decimal mark, where 1,234 is ambiguous.",
    )
    @click.option(
        "--split",
        type=click.Choice(["classic"]),
        help="Chars74K: digits 1 to 9, samples 1 to 30 to train and 31 to 40 to test.",
    )
    @functools.wraps(function)
    def run(split: str | None, **arguments: Any) -> Any:
        from fixedbp.datasets import ReadOptions

        stated = {name: arguments.pop(name) for name in _READ_OPTIONS}
        options = ReadOptions(classic_split=split == "classic", **stated)
        return function(read_options=options, **arguments)

    return run


def learning(flag: str, default: str | None, q_flag: str) -> Callable[[F], Callable[..., Any]]:
    """Options on learning in fixed point. The command gets them as one `learning`, or None."""

    def decorate(function: F) -> Callable[..., Any]:
        @click.option(
            flag,
            "layers",
            type=click.Choice(["last", "all"]),
            default=default,
            help="Which layers learn on the device.",
        )
        @click.option(
            "--rate",
            type=POSITIVE,
            help="The learning rate.  [default: chosen from the inputs' size]",
        )
        @click.option(
            "--momentum",
            type=Number(0, 0.99),
            default=0.0,
            help="Takes 2 more bytes of RAM for each weight.",
        )
        @click.option(
            q_flag,
            "weight_format",
            metavar="M.N",
            help="The format of the weights that learn.  [default: 16 bits]",
        )
        @click.option(
            "--rehearse",
            type=click.IntRange(0),
            metavar="N",
            help="Synthetic samples to keep in flash, against forgetting.  [default: up to 60; "
            "a regression 0]",
        )
        @functools.wraps(function)
        def run(
            layers: Any,
            rate: float | None,
            momentum: float,
            weight_format: str | None,
            rehearse: int | None,
            **others: Any,
        ) -> Any:
            from fixedbp.learning.options import Learning

            if not layers and (rate or momentum or weight_format or rehearse is not None):
                raise click.UsageError(f"--rate, --momentum, --rehearse and {q_flag} need {flag}.")
            return function(
                learning=layers and Learning(layers, rate, momentum, weight_format, rehearse),
                **others,
            )

        return run

    return decorate
