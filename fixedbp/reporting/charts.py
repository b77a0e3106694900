"""The report's charts, each as an SVG in a data URI."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from fixedbp.models.comparison import Comparison
from fixedbp.numeric.requantization import Requantization

FIXED, FLOAT, MARK = "#1f6feb", "#6e7781", "#d1571b"
STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "font.size": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fixedbp",
}
_MOST_POINTS = 1500


@dataclass
class Chart:
    title: str
    uri: str = ""


@contextmanager
def drawing(chart: Chart, x_label: str, y_label: str, height: float = 2.9) -> Iterator[Axes]:
    with _figure(chart, 4.6, height) as figure:
        yield figure.add_subplot(title=chart.title, xlabel=x_label, ylabel=y_label)


@contextmanager
def panels(chart: Chart, count: int) -> Iterator[list[Axes]]:
    """Axes as wide as the page, one above the other, with one x axis."""
    with _figure(chart, 9.4, 2.1 * count) as figure:
        each = list(figure.subplots(count, sharex=True))
        each[0].set_title(chart.title)
        yield each


def scale_for(low: float, high: float) -> str:
    """Over less than a decade or so, a log scale's labels run into each other."""
    return "log" if 0 < 20 * low < high else "linear"


def as_text(name: str) -> str:
    """Matplotlib would read a pair of dollars as a formula."""
    return name[:40].replace("$", r"\$")


@contextmanager
def _figure(chart: Chart, width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(STYLE):
        yield (figure := Figure((width, height), layout="constrained"))
        content = io.BytesIO()
        figure.savefig(
            content, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    chart.uri = data_uri("image/svg+xml", content.getvalue())


def data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def table_against_function(requant: Requantization) -> list[Chart]:
    codes = np.unique(np.linspace(requant.low, requant.high, _MOST_POINTS).astype(np.int64))
    x, name = requant.rounded_format.decode(codes), requant.activation.name
    table, true = requant.output_format.decode(requant.activate(codes)), requant.activation(x)
    errors = (table - true) / requant.output_format.scale
    curve = Chart(f"The {name} table, in {requant.output_format}")
    with drawing(curve, "accumulator", "output") as axes:
        axes.plot(x, true, color=FLOAT, linewidth=4, alpha=0.4, label=f"true {name}")
        axes.plot(x, table, color=FIXED, linewidth=1, label="table")
        axes.legend()
    error = Chart(f"Its error: at most {np.abs(errors).max():.2f} LSB here")
    with drawing(error, "accumulator", "table - true, in LSBs") as axes:
        axes.plot(x, errors, color=FIXED, linewidth=0.5)
        axes.set_ylim(*np.array([-1.05, 1.05]) * max(1, np.abs(errors).max()))
    return [curve, error]


def sweeps(figures: dict[str, Any]) -> list[Chart]:
    key = next(
        key for key in ("fixed_accuracy", "agreement", "rmse_against_float") if key in figures
    )
    label = {"fixed_accuracy": "accuracy", "agreement": "agreement with float"}.get(
        key, "RMS error"
    )
    points = sorted(figures["sweep"], key=lambda point: point["constant_bytes"])
    uniform = [point for point in figures["sweep"] if len(set(point["weight_bits"])) == 1]

    def finish(axes: Axes) -> None:
        if key == "fixed_accuracy":
            axes.axhline(figures["float_accuracy"], color=FLOAT, linestyle="--", label="float")
        if key != "rmse_against_float":
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
        elif all(point[key] > 0 for point in (*points, figures)):
            axes.set_yscale("log")
        axes.legend()

    by_bits, by_bytes = Chart("By word length"), Chart("By size")
    with drawing(by_bits, "bits a weight", label) as axes:
        bits = [point["weight_bits"][0] for point in uniform]
        axes.plot(bits, [point[key] for point in uniform], "o-", color=FIXED, label="--bits")
        axes.set_xticks(bits)
        finish(axes)
    with drawing(by_bytes, "bytes of constants", label) as axes:
        sizes = [point["constant_bytes"] for point in points]
        scores, chosen = [point[key] for point in points], (figures["constant_bytes"], figures[key])
        axes.plot(sizes, scores, "o-", color=FIXED, markersize=4, label="other formats")
        axes.plot(*chosen, "*", color=MARK, markersize=14, label="this model")
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), major_locator=MaxNLocator(5))
        finish(axes)
    return [by_bits, by_bytes]


def loss_curve(losses: Sequence[float]) -> Chart:
    chart = Chart("Training loss")
    with drawing(chart, "epoch", "loss") as axes:
        step = 1 + len(losses) // _MOST_POINTS
        epochs, marker = np.arange(1, len(losses) + 1), "." * (len(losses) < 30)
        axes.plot(epochs[::step], losses[::step], color=FIXED, marker=marker)
        axes.set_yscale("log" if min(losses) > 0 else "linear")
    return chart


def errors(comparison: Comparison) -> list[Chart]:
    has_targets = comparison.samples.y is not None and not comparison.model.source.classes
    return [_against_float(comparison), *([_against_truth(comparison)] if has_targets else [])]


def _against_truth(comparison: Comparison) -> Chart:
    assert comparison.samples.y is not None
    step = 1 + comparison.float_outputs.size // _MOST_POINTS
    true = comparison.samples.y.ravel()[::step]
    chart = Chart("Against the true values, in your units")
    with drawing(chart, "true value", "output - true") as axes:
        for name, outputs, colour in (
            ("float", comparison.float_outputs, FLOAT),
            ("fixed", comparison.fixed_outputs, FIXED),
        ):
            misses = outputs.ravel()[::step] - true
            axes.plot(true, misses, ".", color=colour, markersize=3, label=name)
        axes.legend()
    return chart


def _against_float(comparison: Comparison) -> Chart:
    step = 1 + comparison.float_outputs.size // _MOST_POINTS
    real, fixed = (
        outputs.ravel()[::step] for outputs in (comparison.float_outputs, comparison.fixed_outputs)
    )
    chart = Chart("Fixed against float, in your units")
    with drawing(chart, "float output", "fixed - float") as axes:
        axes.plot(real, fixed - real, ".", color=FIXED, markersize=2)
    return chart
