"""fixedbp beside its peers on every core. Gives the tables and chart of docs/benchmarks.md."""

import sys
from itertools import pairwise
from pathlib import Path

import matplotlib
import numpy as np
import peers
import workloads
from matplotlib.figure import Figure

import fixedbp
from fixedbp.reporting.charts import FIXED, FLOAT, STYLE

ROOT = Path(__file__).parent.parent
CORES = ["cortex-m0plus", "cortex-m3", "cortex-m4", "rv32imc", "rv32ec", "atmega328p"]
PEER_CORES = CORES[:4]
SETTINGS = {
    "--bits 8": ({"bits": 8}, "speed"),
    "--bits 4": ({"bits": 4}, "speed"),
    "--q 8.8": ({"q": "8.8"}, "speed"),
    "--bits 8`, `--optimize size": ({"bits": 8}, "size"),
}


def ours(model: fixedbp.QuantizedModel, optimize: str = "speed") -> dict:
    costs = {}
    for core in CORES:
        try:
            (costs[core],) = fixedbp.bench(model, [core], optimize=optimize).targets
        except fixedbp.errors.DoesNotFitError:
            continue
        if costs[core].mismatches:
            raise SystemExit(costs[core].differences[0])
    return costs


def odd_network() -> fixedbp.QuantizedModel:
    """No size is a multiple of any unroll, and no input is zero."""
    rng, sizes, arrays = np.random.default_rng(0), [53, 47, 51, 7], {}
    for number, shape in enumerate(pairwise(sizes), 1):
        arrays[f"W{number}"] = rng.normal(0, shape[0] ** -0.5, shape)
        arrays[f"b{number}"] = rng.normal(0, 0.1, shape[1])
    path = ROOT / "build" / "odd.npz"
    np.savez(path, activations=["sigmoid", "sigmoid", "none"], **arrays)
    return fixedbp.quantize(path, bits=8, data=rng.uniform(-1, 1, (200, sizes[0])))


def table(rows: dict[str, dict], columns: list[tuple[str, str, str]]) -> None:
    print("\n| |", " | ".join(heading for heading, _, _ in columns), "|")
    print("|---|" + "--:|" * len(columns))
    for name, costs in rows.items():
        cells = (
            f"{getattr(costs[core], key):,.0f}" if core in costs else "-"
            for _, core, key in columns
        )
        print(f"| {name} |", " | ".join(cells), "|")


def chart(rows: dict[str, dict], path: Path) -> None:
    shown = {
        name.replace("`", ""): costs
        for name, costs in rows.items()
        if name.endswith("--bits 8`") or "CMSIS" in name or "loop" in name
    }
    with matplotlib.rc_context(STYLE):
        figure = Figure((9, 2.6), layout="constrained", facecolor="white")
        for axes, core in zip(
            figure.subplots(1, 3, sharey=True),
            ("cortex-m0plus", "cortex-m4", "rv32imc"),
            strict=True,
        ):
            thousands = [costs[core].instructions / 1000 for costs in shown.values()]
            bars = axes.barh(
                list(shown), thousands, color=[FIXED if "--" in name else FLOAT for name in shown]
            )
            axes.bar_label(bars, fmt="%.1f", padding=2)
            axes.set(title=core, xlabel="thousand instructions", xlim=(0, 1.25 * max(thousands)))
        axes.invert_yaxis()
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    """An argument names a folder that already holds the workloads."""
    work = ROOT / "build"
    work.mkdir(exist_ok=True)
    folder = Path(sys.argv[1]) if sys.argv[1:] else work
    if not (folder / "dense_data.npz").exists():
        workloads.write(folder)
    rows = {}
    for setting, (formats, optimize) in SETTINGS.items():
        for name in workloads.NAMES:
            model = fixedbp.quantize(
                folder / f"{name}_model.npz", data=folder / f"{name}_data.npz", **formats
            )
            rows[f"{name}, `{setting}`"] = ours(model, optimize)
    rows["53-47-51-7, dense (5,245 weights)"] = ours(odd_network())
    for peer in peers.peers_of(model.source, peers.fetch_cmsis_dsp(work)):
        rows[peer.name] = {
            core: peers.measure(peer, model.source, core, work) for core in PEER_CORES
        }
    memory = [("Flash, M4", "cortex-m4", "flash_bytes"), ("RAM, M4", "cortex-m4", "ram_bytes")]
    table(rows, [*((core, core, "instructions") for core in CORES[:-1]), *memory])
    table(rows, [(core, core, "cycles") for core in CORES])
    chart(rows, ROOT / "docs" / "images" / "instructions.svg")


if __name__ == "__main__":
    main()
