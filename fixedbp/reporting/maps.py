"""Outputs that are maps, in float and in fixed point: a grid is drawn over its picture."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image, ImageDraw

from fixedbp.frontends.pictures.preview import as_picture, png
from fixedbp.models.comparison import Comparison
from fixedbp.models.objects import Detector
from fixedbp.models.output_loss import OutputComparison
from fixedbp.models.outputs import Output
from fixedbp.numeric.arithmetic import Floats
from fixedbp.reporting.charts import FIXED, FLOAT, Chart, as_text, data_uri, drawing

_MOST_OUTPUTS = 8
_MOST_SAMPLES = 3
_MOST_IN_A_KEY = 20
_MOST_POINTS = 1200
_SIDE = 192
_OPACITY = 0.65
_COLOURS = colormaps["tab20"](np.r_[0:20:2, 1:20:2])


@dataclass(frozen=True)
class Map:
    name: str
    shows: str
    key: list[tuple[str, str]]
    """The name and the colour of each class that is drawn."""
    samples: list[tuple[str, str, str]]
    """A sample's name, and its pictures in float and in fixed point."""


def grids(comparison: Comparison) -> list[Map]:
    tensors = [each for each in comparison.by_tensor if each.output.is_grid]
    return [_grid(comparison, each) for each in tensors[:_MOST_OUTPUTS]]


def series(comparison: Comparison) -> Iterator[Chart]:
    """For maps that are lists of boxes, or of steps in time: the sample that errs most."""
    tensors = [t for t in comparison.by_tensor if t.output.is_map and not t.output.is_grid]
    for tensor in tensors[:_MOST_OUTPUTS]:
        row, (shows, real, fixed) = _rows(tensor)[-1], _levels(tensor)
        chart = Chart(f"{as_text(tensor.output.port.name)}, {_name(comparison, row)}")
        with drawing(chart, "cell", shows) as axes:
            starts = np.arange(0, real.shape[1], 1 + real.shape[1] // _MOST_POINTS)
            for name, levels, colour, width in (
                ("float", real, FLOAT, 3),
                ("fixed", fixed, FIXED, 0.7),
            ):
                peaks = np.maximum.reduceat(levels[row], starts)
                axes.plot(starts, peaks, color=colour, linewidth=width, label=name)
            axes.legend()
        yield chart


def _grid(comparison: Comparison, tensor: OutputComparison) -> Map:
    model, output, rows = comparison.model, tensor.output, _rows(tensor)
    shows, *levels = _levels(tensor)
    key, detector = [], Detector.of(model.source)
    if output.kind == "values":
        low, high = levels[0][rows].min(), levels[0][rows].max()
        shares = [np.clip((each[rows] - low) / (high - low or 1), 0, 1) for each in levels]
        layers = [colormaps["inferno"](each) for each in shares]
        shows += f", from {low:.3g} (dark) to {high:.3g} (bright)"
    else:
        layers = [_classes(output, each[rows]) for each in (tensor.real, tensor.fixed)]
        seen = np.unique(output.answers(np.vstack([tensor.real[rows], tensor.fixed[rows]])))
        seen = seen[seen > 0][:_MOST_IN_A_KEY]
        key = [(output.classes[n], to_hex(_COLOURS[(n - 1) % len(_COLOURS)])) for n in seen]
        shows = f"each cell's class, but for class {output.classes[0]}"
        shows += "; the likelier, the stronger" * (output.kind == "softmax")

    def picture(place: int, layer: Floats, values: Floats) -> str:
        under = as_picture(comparison.samples.x[rows[place]], model.source.front)
        drawn = _over(under, layer[place].reshape(*output.cells, 4))
        for each in detector.objects(values[rows[place]]) if detector else ():
            assert detector
            box = np.array([each.x, each.y, each.x + each.width, each.y + each.height])
            box = box * np.tile(np.divide(drawn.size, detector.frame[::-1]), 2)
            ImageDraw.Draw(drawn).rectangle(box.tolist(), outline="white")
        return data_uri("image/png", png(drawn))

    samples = [
        (
            _name(comparison, row),
            picture(n, layers[0], tensor.real),
            picture(n, layers[1], tensor.fixed),
        )
        for n, row in enumerate(rows)
    ]
    return Map(output.port.name, shows + ". Boxes are objects" * bool(detector), key, samples)


def _rows(tensor: OutputComparison) -> list[int]:
    """The first samples, and last the one that errs most."""
    worst = int(np.square(tensor.fixed - tensor.real).sum(axis=1).argmax())
    return [*[row for row in range(len(tensor.real)) if row != worst][: _MOST_SAMPLES - 1], worst]


def _name(comparison: Comparison, row: int) -> str:
    names = comparison.samples.names
    return f"sample {row}" if names is None else as_text(str(names[row]))


def _levels(tensor: OutputComparison) -> tuple[str, Floats, Floats]:
    """One number for each cell of each sample: what it is, and its float and fixed values."""
    output = tensor.output
    real, fixed, ranges = map(
        output.by_cell, (tensor.real, tensor.fixed, output.score_ranges[None])
    )
    if real.shape[2] == 1:
        return "class" if output.kind == "argmax" else "value", real[..., 0], fixed[..., 0]
    if output.kind == "softmax":
        return (
            f"1 - probability of class {as_text(output.classes[0])}",
            1 - real[..., 0],
            1 - fixed[..., 0],
        )
    if (scores := np.flatnonzero(ranges[0, 0])).size:
        # Beside a box's numbers, a detector's first score says whether there is an object.
        scores = scores[: 1 if len(scores) < real.shape[2] else None]
        shows = f"channel {scores[0]}" if len(scores) == 1 else "the best score"
        return shows, real[..., scores].max(axis=2), fixed[..., scores].max(axis=2)
    mean, spread = real.mean(axis=(0, 1)), np.maximum(real.std(axis=(0, 1)), 1e-12)
    before, after = (np.sqrt(np.square((x - mean) / spread).mean(axis=2)) for x in (real, fixed))
    return "distance from the mean cell, in spreads", before, after


def _classes(output: Output, values: Floats) -> Floats:
    """A colour and an opacity for each cell. Class 0 is clear."""
    classes = output.answers(values)
    colours = _COLOURS[(classes - 1) % len(_COLOURS)]
    colours[..., 3] = classes > 0
    if output.kind == "softmax":
        colours[..., 3] *= output.by_cell(values).max(axis=2).clip(0, 1)
    return np.asarray(colours)


def _over(picture: Image.Image | None, cells: Floats) -> Image.Image:
    width, height = picture.size if picture else cells.shape[1::-1]
    size = [max(1, round(side * _SIDE / max(width, height))) for side in (width, height)]
    levels = np.rint(255 * cells * [1, 1, 1, _OPACITY if picture else 1]).astype(np.uint8)
    layer = Image.fromarray(levels).resize(size, Image.Resampling.NEAREST)
    under = picture.convert("L").resize(size) if picture else Image.new("L", size, 48)
    return Image.alpha_composite(under.convert("RGBA"), layer).convert("RGB")
