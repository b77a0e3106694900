"""The kept recordings over time: their readings, what the front end makes of them, the answers."""

import numpy as np
from matplotlib.axes import Axes

from fixedbp.frontends.signals import Signal
from fixedbp.models.listener import Listener
from fixedbp.models.model import QuantizedModel, anomaly_threshold, are_unknown, float_model
from fixedbp.models.samples import UNKNOWN_CLASS, Excerpt
from fixedbp.numeric.arithmetic import Floats, Ints
from fixedbp.reporting.charts import FIXED, FLOAT, MARK, Chart, as_text, panels, scale_for

_MOST_POINTS = 600
_MOST_CHANNELS = 6
_MOST_WINDOWS = 400


def charts(model: QuantizedModel) -> list[Chart]:
    signal, excerpt = model.source.front.signal, model.source.data.excerpt
    if not signal or not excerpt:
        return []
    edges, unit = np.cumsum([0, *excerpt.lengths]), 1 / (signal.rate or 1)
    pieces = np.split(excerpt.values, edges[1:-1])
    chart = Chart(f"{len(pieces)} recordings, end to end" if len(pieces) > 1 else "A recording")
    with panels(chart, 3) as (readings, seen, answers):
        _draw_readings(readings, model, excerpt, unit)
        for start, values, kind in zip(edges, pieces, excerpt.kinds.tolist(), strict=False):
            span = unit * start, unit * (start + len(values))
            _draw_inputs(seen, model, signal, values, span)
            if listener := Listener.of(model):
                _draw_answers(answers, listener, values, kind, span)
            else:
                targets = excerpt.targets
                own = None if targets is None else targets[start : start + len(values)]
                _draw_values(answers, model, signal, values, own, span)
        for axes in (readings, seen, answers):
            for edge in unit * edges[1:-1]:
                axes.axvline(edge, color="black", linewidth=0.5)
        seen.set(ylabel="band" if signal.is_sound else "feature", title="What the network is given")
        _finish_answers(answers, model)
        answers.set(xlabel="seconds" if signal.rate else "readings", xlim=(0, unit * edges[-1]))
    return [chart]


def _draw_readings(axes: Axes, model: QuantizedModel, excerpt: Excerpt, unit: float) -> None:
    """Each channel as the band between its extremes, which needs few points."""
    starts = np.arange(0, len(excerpt.values), -(-len(excerpt.values) // _MOST_POINTS))
    names = model.source.front.columns.features
    for channel, values in enumerate(excerpt.values.T[:_MOST_CHANNELS]):
        ends = np.column_stack([each.reduceat(values, starts) for each in (np.minimum, np.maximum)])
        label = as_text(names[channel]) if names else None
        axes.plot(np.repeat(unit * starts, 2), ends.ravel(), linewidth=0.5, label=label)
    if names:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)


def _draw_inputs(
    axes: Axes, model: QuantizedModel, signal: Signal, values: Floats, span: tuple[float, float]
) -> None:
    # Each window gives the frames that it is the first to have.
    x = signal.windows(values)[:_MOST_WINDOWS]
    first, *others = signal.by_frame(model.encode(x.reshape(len(x), -1)))
    codes = np.vstack([first, *(each[-(signal.stride // signal.hop) :] for each in others)])
    low, high = np.quantile(model.encode(np.array(model.input_box)), (0.25, 0.75))
    extent = (*span, 0.5, signal.width + 0.5)
    image = codes[:: -(-len(codes) // _MOST_POINTS)].T
    axes.imshow(image, "magma", aspect="auto", origin="lower", vmin=low, vmax=high, extent=extent)


def _draw_values(
    axes: Axes,
    model: QuantizedModel,
    signal: Signal,
    values: Floats,
    targets: Floats | None,
    span: tuple[float, float],
) -> None:
    """The first output, at the reading that it is of."""
    x, unit = signal.windows(values)[:_MOST_WINDOWS], (span[1] - span[0]) / len(values)
    readings = signal.window - 1 + signal.horizon + signal.stride * np.arange(len(x))
    if targets is not None:
        rows = np.arange(0, len(targets), -(-len(targets) // _MOST_POINTS))
        axes.plot(span[0] + unit * rows, targets[rows, 0], color=FLOAT, label="true")
    outputs, is_within = model.run(x.reshape(len(x), -1))[:, 0], readings < len(values)
    axes.plot(
        span[0] + unit * readings[is_within], outputs[is_within], ".", color=FIXED, label="answer"
    )


def _draw_answers(
    axes: Axes, listener: Listener, values: Floats, kind: int, span: tuple[float, float]
) -> None:
    model, signal = listener.model, float_model(listener.model).front.signal
    assert signal and isinstance(model, QuantizedModel)
    x = signal.windows(values)[:_MOST_WINDOWS]
    middles = signal.window / 2 + signal.stride * np.arange(len(x))
    times = span[0] + (span[1] - span[0]) * middles / len(values)
    heights: Floats | Ints
    if model.source.head.anomaly:
        heights = model.scores(x)
        predicted = (heights > anomaly_threshold(model)).astype(np.int64)
        if kind == 1:
            axes.axvspan(*span, color=FLOAT, alpha=0.25, linewidth=0, label="label")
    else:
        heights = predicted = model.classify_codes(model.encode(x))
        if kind != UNKNOWN_CLASS:
            axes.hlines(kind, *span, color=FLOAT, alpha=0.35, linewidth=8, label="label")
    is_wrong = (predicted != kind) & (kind != UNKNOWN_CLASS)
    if listener.rule.has_pauses:
        is_wrong &= ~np.isin(predicted, listener.rule.background)
    is_event = np.array(listener.events(listener.scores(x))) >= 0
    is_unknown = are_unknown(model, x.reshape(len(x), -1))
    marks = (
        ("answer", ~is_wrong, ".", FIXED),
        ("wrong answer", is_wrong, "x", MARK),
        ("unknown", is_unknown, "|", "black"),
        ("event", is_event, "o", "black"),
    )
    for label, rows, marker, colour in marks:
        if rows.any():
            fill = "none" if marker == "o" else colour
            axes.plot(times[rows], heights[rows], marker, color=colour, mfc=fill, label=label)


def _finish_answers(axes: Axes, model: QuantizedModel) -> None:
    if classes := model.source.classes:
        step = -(-len(classes) // 12)
        axes.set_yticks(range(0, len(classes), step), [as_text(name) for name in classes[::step]])
        axes.set_ylim(-0.7, len(classes) - 0.3)
    elif model.source.head.anomaly:
        threshold = anomaly_threshold(model)
        axes.axhline(threshold, color="black", linewidth=0.8, linestyle="--", label="threshold")
        axes.set(ylabel="score", yscale=scale_for(*axes.dataLim.intervaly))
    handles, labels = axes.get_legend_handles_labels()
    once = dict(zip(labels, handles, strict=True))
    axes.legend(once.values(), once, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    place = ", in the middle of each window" * bool(Listener.of(model))
    axes.set_title(f"The fixed model's answer{place}")
