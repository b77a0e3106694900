"""Misses against false triggers, as the threshold of events moves."""

from typing import Any

from fixedbp.reporting.charts import FIXED, MARK, Chart, drawing


def charts(figures: dict[str, Any]) -> list[Chart]:
    if not (points := figures.get("event_curve")) or not figures["event_recordings"]:
        return []
    key = "false_triggers_an_hour" if figures["background_hours"] else "false_triggers"
    chart = Chart("Misses against false triggers")
    with drawing(
        chart, key.replace("_", " "), f"missed, of {figures['event_recordings']:,}"
    ) as axes:
        axes.plot([p[key] for p in points], [p["missed"] for p in points], ".-", color=FIXED)
        label = f"threshold {figures['event_threshold']:.4g}"
        axes.plot(figures[key], figures["missed"], "o", color=MARK, label=label)
        axes.set_xscale("symlog", linthresh=1)
        axes.set_yscale("symlog", linthresh=10)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:,.0f}")
        axes.set(xlim=(-0.1, None), ylim=(-0.3, None))
        axes.legend()
    return [chart]
