"""The report of float against fixed: figures, and one self-contained HTML page."""

import os
from dataclasses import asdict, dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from fixedbp import preprocessing, summaries
from fixedbp.checking.bench import Benchmark
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.plan.network import Plan
from fixedbp.codegen.targets import target_named
from fixedbp.datasets import Data, ReadOptions, gather
from fixedbp.errors import about
from fixedbp.files import PathLike, bundled, write_files
from fixedbp.frontends.pictures import Resize
from fixedbp.importers.loading import load_quantized
from fixedbp.models.comparison import Comparison
from fixedbp.models.description import describe, with_comparison
from fixedbp.models.event_figures import by_event
from fixedbp.models.model import Model, QuantizedModel
from fixedbp.preprocessing import holdout
from fixedbp.quantization.diagnosis import diagnose
from fixedbp.reporting import (
    charts,
    costs,
    drift,
    events,
    layer_charts,
    maps,
    measures,
    shares,
    thresholds,
    timeline,
)
from fixedbp.reporting.gallery import gallery
from fixedbp.reporting.tensors import Seen, seen_in

_MOST_CHARTED_TABLES = 2


@dataclass(frozen=True)
class Report:
    figures: dict[str, Any]
    """What `fixedbp report --json` prints. "ok" is false if the fixed model has lost much."""
    html: str

    def __repr__(self) -> str:
        return f"Report: {summaries.short(self.figures['verdict'], 4)}"

    def _repr_html_(self) -> str:
        """For a notebook. A frame keeps the page's styles to itself, and runs no script."""
        return (
            f'<iframe srcdoc="{escape(self.html)}" sandbox title="fixedbp\'s report" '
            'style="width: 100%; height: 45rem; border: 0"></iframe>'
        )


def report(
    model: QuantizedModel | PathLike | bytes,
    data: Data | None = None,
    *,
    out: PathLike | None = None,
    benchmark: Benchmark | None = None,
    pixel_scale: float | None = None,
    pixel_mean: ArrayLike | None = None,
    pixel_std: ArrayLike | None = None,
    bgr: bool | None = None,
    resize: Resize | None = None,
    reset_every: int | None = None,
    read_options: ReadOptions | None = None,
) -> Report:
    """Compare on `data`, by default the model's own test set, and write the page to `out`."""
    loaded = load_quantized(model, data := gather(data))
    loaded = replace(loaded, source=preprocessing.with_resets(loaded.source, reset_every))
    if data is None:
        figures, comparison = describe(loaded), Comparison.on_model_data(loaded)
    else:
        source = preprocessing.with_pixel_options(
            loaded.source, pixel_scale, pixel_mean, pixel_std, bgr, resize
        )
        comparison = _on_data(loaded, source, data, read_options)
        figures = describe(comparison.model) | {"fingerprint": f"{loaded.fingerprint:08X}"}
    figures = with_comparison(figures, comparison)
    figures |= by_event(comparison.model if comparison else loaded, with_curve=True)
    figures["targets"] = [asdict(cost) for cost in benchmark.targets] if benchmark else []
    if not benchmark and isinstance(model, str | os.PathLike):
        figures["targets"] = costs.recall(Path(model), loaded)

    problem, seen, plan = None, list[Seen](), make_plan(loaded, target_named("portable"))
    figures["time_shares_are"], times = shares.of_time(plan, figures["targets"])
    figures["workspace_bytes"] = plan.workspace.bytes
    figures["state_bytes"] = Interface.of(loaded.network).state_bytes
    columns = {"time_share": times, **shares.of_ram(plan)}
    if comparison:
        problem, seen = diagnose(comparison), seen_in(loaded, comparison.samples)
        figures["input_error_share"], *columns["error_share"] = shares.of_error(comparison)
        for layer, tensor in zip(figures["layers"], seen[1:], strict=True):
            layer |= tensor.figures()
        figures |= measures.by_class(comparison) | measures.by_output(comparison)
        figures |= thresholds.by_threshold(comparison) | drift.over_time(comparison)
        batches = loaded.network.batches(comparison.samples.x)
        figures["saturated_inputs"] = sum(int(loaded.saturated_inputs(x).sum()) for x in batches)
        with threadpool_limits(1):  # as in quantize, so that the sweep has the same roundings
            figures["sweep"] = measures.sweep(comparison)
    for name, column in columns.items():
        for layer, value in zip(figures["layers"], column, strict=True):
            layer[name] = value
    figures |= {"ok": not problem, "verdict": measures.verdict(figures, problem)}

    html = _page(plan, figures, comparison, seen)
    if out is not None:
        write_files({Path(out): html.encode(errors="replace")})
    return Report(figures, html)


def _on_data(
    model: QuantizedModel, source: Model, data: Data, options: ReadOptions | None
) -> Comparison:
    dataset = holdout.as_test(preprocessing.read_for(source, data, options, model), "--data")
    preprocessing.check_pixel_scaling(source, dataset, model)
    notes = [*dataset.notes]
    with about(dataset.name):
        inferred, labelled = preprocessing.matched(source, dataset)
        if inferred.head.even == source.head.even and (source.classes or not inferred.classes):
            source, dataset = inferred, labelled
        else:
            # Labels may name the classes and the task, but the report is of the C as it is.
            notes.append(
                "The labels show where to cut the output into classes, which this model does not "
                "know: quantize it with this --data."
            )
            if source.classes:
                head = replace(inferred.head, even=source.head.even)
                source, dataset = replace(source, head=head), labelled
        samples = holdout.checked_against_model(
            holdout.test_samples(source, dataset, notes), source
        )
        if dataset.for_testing.is_recordings:
            source = preprocessing.with_excerpt(source, dataset.for_testing)
        source = source.with_data(
            streams=preprocessing.streams_of(
                source, dataset.test, "the recordings of --data", keep_all=True
            )
        )
        if source.data.streams:  # They count every window, and are what matters.
            samples = samples.at_most(holdout.TEST_SAMPLES)
        if samples.drawn_from:
            samples = replace(samples, split=f"drawn from {samples.split}")
        return Comparison.of(replace(model, source=source.noting(*notes)), samples)


def _page(
    plan: Plan, figures: dict[str, Any], comparison: Comparison | None, seen: list[Seen]
) -> str:
    network, losses = plan.model.network, plan.model.source.history.losses
    tables = zip(network.tables, network.nodes, strict=True)
    requants = list(
        {t: node.requant for t, node in tables if t and node.requant.activation.tabulated}.values()
    )
    environment = Environment(
        loader=FileSystemLoader(bundled("templates")),
        undefined=StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "number": "{:.3g}".format,
        "whole": lambda value: "-" if value is None else f"{value:,.0f}",
    }
    return environment.get_template("report/page.html.j2").render(
        f=figures,
        gallery=gallery(comparison) if comparison else {},
        grids=maps.grids(comparison) if comparison else [],
        series_charts=list(maps.series(comparison)) if comparison else [],
        drift_charts=drift.charts(figures),
        timeline_charts=timeline.charts(comparison.model) if comparison else [],
        event_charts=events.charts(figures),
        threshold_charts=thresholds.charts(figures),
        share_charts=layer_charts.shares(figures) + layer_charts.memory_plan(plan.workspace),
        weight_charts=layer_charts.weights(network, figures),
        range_charts=layer_charts.values(seen),
        tables=len(requants),
        table_charts=[
            chart
            for requant in requants[:_MOST_CHARTED_TABLES]
            for chart in charts.table_against_function(requant)
        ],
        sweep_charts=charts.sweeps(figures) if figures.get("sweep") else [],
        error_charts=charts.errors(comparison) if comparison else [],
        loss_charts=[charts.loss_curve(losses)] if losses else [],
    )
