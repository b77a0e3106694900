"""A model's layers, formats, bytes and kernels."""

from dataclasses import dataclass
from typing import Any

from fixedbp import summaries
from fixedbp.codegen.plan.choosing import make_plan
from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.plan.network import Optimize, Plan
from fixedbp.codegen.targets import target_named
from fixedbp.datasets import Data
from fixedbp.files import PathLike
from fixedbp.importers.loading import load_exact
from fixedbp.models.description import describe
from fixedbp.models.model import Model, QuantizedModel

_LAYERS_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Inspection:
    figures: dict[str, Any]
    """What `fixedbp inspect --json` prints."""
    model: Model | QuantizedModel
    plan: Plan | None = None
    """The kernels and the memory, if the model is quantized."""

    def __repr__(self) -> str:
        layers = self.figures["layers"]
        rows = [_row(number, layer) for number, layer in enumerate(layers[:_LAYERS_SHOWN], 1)]
        workspace = f"workspace: {self.plan.workspace.bytes:,} bytes" if self.plan else None
        shown = summaries.first_of(rows, len(layers), "layers, in figures['layers']")
        return summaries.indented(repr(self.model), *shown, workspace)


def inspect(
    model: Model | QuantizedModel | PathLike | Any,
    *,
    target: str = "portable",
    optimize: Optimize = "speed",
    max_ram: int | None = None,
    max_flash: int | None = None,
    data: Data | None = None,
) -> Inspection:
    """A quantized model is also planned for `target`. `data` gives a shape that it leaves open."""
    loaded, core = load_exact(model, data), target_named(target)
    figures = describe(loaded)
    if not isinstance(loaded, QuantizedModel):
        return Inspection(figures, loaded)
    plan = make_plan(loaded, core, optimize, max_ram, max_flash=max_flash)
    figures["state_bytes"] = Interface.of(loaded.network).state_bytes
    figures["workspace_bytes"] = plan.workspace.bytes
    for entry, layer in zip(figures["layers"], plan.kernels, strict=True):
        entry |= {
            "kernel": layer.name,
            "walk": layer.traversal,
            "estimated_instructions": round(plan.cost_of(layer.number)),
            "bands": plan.calls_of(layer.number).total(),
            "live_bytes": plan.workspace.live_bytes(layer.number),
        }
    return Inspection(figures, loaded, plan)


def _row(number: int, layer: dict[str, Any]) -> str:
    parts = [layer["kind"], layer["activation"], f"gives {layer['shape']}"]
    if "kernel" in layer:
        parts += [f"{layer['constant_bytes']:,} bytes", f"kernel {layer['kernel']}"]
    return summaries.short(f"layer {number}: {', '.join(part for part in parts if part != 'none')}")
