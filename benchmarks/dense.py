"""A dense network beside its peers, on every core."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import matplotlib
import numpy as np
import peers
import quoted
import workloads
from matplotlib.figure import Figure
from tables import REAL_DATA, ROOT, WORK, Table, figures, measure

import fixedbp
from fixedbp.codegen.targets import TARGETS
from fixedbp.reporting.charts import FIXED, FLOAT, STYLE

COUNTED = ["cortex-m0plus", "cortex-m3", "cortex-m4", "cortex-m55", "rv32imc", "rv32ec"]
CORES = [*COUNTED, "atmega328p"]
PEER_CORES = ["cortex-m0plus", "cortex-m3", "cortex-m4", "rv32imc"]
SETTINGS = {
    "`--bits 8`": ({"bits": 8}, {}),
    "`--bits 4`": ({"bits": 4}, {}),
    "`--q 8.8`": ({"q": "8.8"}, {}),
    "`--bits 8`, `--optimize size`": ({"bits": 8}, {"optimize": "size"}),
}
HEADLINES = {"binary": "0/1 pixels", "grey": "grey pixels", "dense": "no zeros"}


def odd_network() -> fixedbp.QuantizedModel:
    """No size is a multiple of any unroll, and no input is zero."""
    rng, sizes, arrays = np.random.default_rng(0), [53, 47, 51, 7], {}
    for number, shape in enumerate(pairwise(sizes), 1):
        arrays[f"W{number}"] = rng.normal(0, shape[0] ** -0.5, shape)
        arrays[f"b{number}"] = rng.normal(0, 0.1, shape[1])
    path = WORK / "odd.npz"
    np.savez(path, activations=["sigmoid", "sigmoid", "none"], **arrays)
    return fixedbp.quantize(path, bits=8, data=rng.uniform(-1, 1, (200, sizes[0])))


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


def quantized(name: str, **formats: object) -> fixedbp.QuantizedModel:
    """The workloads are trained here, unless they lie beside the real data."""
    folder = REAL_DATA.parent / "bench" if REAL_DATA else WORK
    if not (folder / f"{name}_data.npz").exists():
        workloads.write(folder := WORK)
    data = folder / f"{name}_data.npz"
    return fixedbp.quantize(folder / f"{name}_model.npz", data=data, **formats)


def hexagon_rows() -> list[list]:
    """The DSP's own C, and the portable C on the same DSP."""
    rows, portable = [], replace(TARGETS["hexagon"], code_of="portable")
    for name in workloads.NAMES:
        model = quantized(name, bits=8)
        both = [measure(model, ["hexagon"])]
        with patch.dict(TARGETS, hexagon=portable):
            both.append(measure(model, ["hexagon"]))
        rows.append([f"{name}, `--bits 8`", *(each["hexagon"].instructions for each in both)])
    return rows


def tables() -> Iterator[Table]:
    rows = {
        f"{name}, {setting}": measure(quantized(name, **formats), CORES, **options)
        for setting, (formats, options) in SETTINGS.items()
        for name in workloads.NAMES
    }
    at_8_bits = {name: rows[f"{name}, `--bits 8`"] for name in workloads.NAMES}
    model = quantized("dense", bits=8)
    rows["dense, `--bits 8`, clang"] = measure(model, COUNTED, compiler="clang")
    rows["53-47-51-7, dense (5,245 weights)"] = measure(odd_network(), CORES)
    for peer in peers.peers_of(model.source, peers.fetch_cmsis_dsp(WORK)):
        rows[peer.name] = {
            core: peers.measure(peer, model.source, core, WORK) for core in PEER_CORES
        }

    def counts(costs: dict, cores: list[str], key: str) -> list[float | None]:
        memory = (figures(costs, ["cortex-m4"], f"{kind}_bytes")[0] for kind in ("flash", "ram"))
        return [*figures(costs, cores, key), *memory]

    def with_worst(cores: list[str], key: str) -> dict[str, list[float | None]]:
        return {
            f"{name}, `--bits 8`, worst": figures(costs, cores, f"worst_{key}")
            for name, costs in at_8_bits.items()
        }

    means = {name: counts(costs, COUNTED, "instructions") for name, costs in rows.items()}
    worst = {name: [*row, "", ""] for name, row in with_worst(COUNTED, "instructions").items()}
    headings = ["", *COUNTED, "Flash, M4", "RAM, M4"]
    yield Table("dense-instructions", headings, _interleaved(means, worst))
    means = {name: figures(costs, CORES, "cycles") for name, costs in rows.items()}
    yield Table("dense-cycles", ["", *CORES], _interleaved(means, with_worst(CORES, "cycles")))
    yield Table("dense-hexagon", ["Packets", "`hexagon`", "`portable`"], hexagon_rows())
    yield Table("dense-quoted", quoted.DENSE_HEADINGS, quoted.DENSE)
    best = [
        min(row[quoted.DENSE_HEADINGS.index(core)] or np.inf for row in quoted.DENSE)
        for core in quoted.CORES
    ]
    yield Table(
        "dense-headline",
        ["256-64-10, against the best peer", *quoted.CORES.values()],
        [[HEADLINES[name], *quoted.mean_and_worst(own, best)] for name, own in at_8_bits.items()],
    )
    chart(rows, ROOT / "docs" / "images" / "instructions.svg")


def _interleaved(means: dict[str, list], worst: dict[str, list]) -> list[list]:
    """Each worst case follows its mean."""
    names = (each for name in means for each in (name, f"{name}, worst"))
    return [[name, *(means | worst)[name]] for name in names if name in means | worst]
