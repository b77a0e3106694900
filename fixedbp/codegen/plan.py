"""The whole network as C will have it: a kernel for each layer, its tables and its buffers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from fixedbp.codegen.c_types import Array, CType
from fixedbp.codegen.kernels import KERNELS
from fixedbp.codegen.kernels.layout import Job, Walk
from fixedbp.codegen.layer_plan import LayerPlan
from fixedbp.codegen.targets import Target
from fixedbp.errors import DoesNotFitError, InputError
from fixedbp.layers import Rule
from fixedbp.model import QuantizedModel
from fixedbp.qformat import BIT
from fixedbp.tables import Table

Optimize = Literal["speed", "size"]

_LARGEST_DIRECT_TABLE = 1100
_LARGEST_LIST = 8192
_DENSITY_SAMPLES = 256
# Allowances for code and for call frames, before a compiler has measured them.
_CODE_BYTES = {"speed": 1400, "size": 400}
_FRAME_BYTES = 96


@dataclass(frozen=True, eq=False)
class Curve:
    """A table and the C function that reads it."""

    name: str
    rule: Rule
    table: Table

    @property
    def array(self) -> Array:
        return Array.of(f"{self.name}_table", self.table.knots)

    @property
    def line_type(self) -> CType:
        """Holds a point on the line between two knots."""
        reach = (int(np.abs(self.table.knots).max()) + 8) << (self.table.step_bits + 1)
        return CType.accumulator(-reach, max(reach, self.rule.high - self.table.first))


@dataclass(frozen=True)
class Buffer:
    name: str
    type: CType
    length: int


@dataclass(frozen=True, eq=False)
class Plan:
    model: QuantizedModel
    target: Target
    optimize: Optimize
    layers: tuple[LayerPlan, ...]
    direct_tables: bool

    @property
    def input_type(self) -> CType:
        return self.layers[0].job.input_type

    @property
    def output_type(self) -> CType:
        return self.layers[-1].output_type

    @property
    def uses_assembly(self) -> bool:
        return any(layer.uses_assembly for layer in self.layers)

    @cached_property
    def curves(self) -> list[Curve | None]:
        """Each layer's; layers with one table share one curve."""
        made: dict[Table, Curve] = {}
        for plan, table in zip(self.layers, self.model.network.tables, strict=True):
            if table and table not in made:
                rule, name = plan.rule, plan.rule.activation.name
                if any(curve.name == name for curve in made.values()):
                    name += str(plan.number)
                entries = rule.high - rule.low + 1
                direct_bytes = entries * CType.holding(*rule.output_range).bytes
                expand = self.direct_tables and direct_bytes <= _LARGEST_DIRECT_TABLE
                made[table] = Curve(
                    name, rule, table.direct(rule.low, rule.high) if expand else table
                )
        return [made[table] if table else None for table in self.model.network.tables]

    @property
    def distinct_curves(self) -> list[Curve]:
        return [curve for curve in dict.fromkeys(self.curves) if curve]

    def buffers(self, layers: int) -> tuple[list[Buffer], list[Buffer]]:
        """The distinct buffers for the outputs of the first layers, and each layer's own.

        A layer's input is dead once it has run, so every other layer can use the same buffer.
        """
        keys = [(plan.number % 2, plan.output_type) for plan in self.layers[:layers]]
        shared = {
            key: Buffer(
                f"hidden{number}",
                key[1],
                max(
                    p.layer.outputs for p, own in zip(self.layers, keys, strict=False) if own == key
                ),
            )
            for number, key in enumerate(dict.fromkeys(keys), 1)
        }
        return list(shared.values()), [shared[key] for key in keys]

    @property
    def constant_bytes(self) -> int:
        tables = sum(curve.array.bytes for curve in self.distinct_curves)
        return tables + sum(layer.constant_bytes for layer in self.layers)

    @property
    def buffer_bytes(self) -> int:
        """RAM for the caller's input and output, and for every array on the stack."""
        first, last = self.layers[0], self.layers[-1]
        hidden = sum(b.length * b.type.bytes for b in self.buffers(len(self.layers) - 1)[0])
        outputs = last.output_type.bytes + last.gives_sums * last.sum_type.bytes
        ends = first.input_length * self.input_type.bytes + last.layer.outputs * outputs
        return ends + hidden + max(layer.scratch_bytes for layer in self.layers)


def make_plan(model: QuantizedModel, target: Target, optimize: Optimize = "speed") -> Plan:
    """The fastest plan that keeps within the chip, and within the model's own byte limit."""
    if optimize not in ("speed", "size"):
        raise InputError(f"--optimize is speed or size, not {optimize!r}")
    options = [
        list(_options(model, index, share, target, optimize))
        for index, share in enumerate(_densities(model))
    ]
    plan = Plan(model, target, optimize, tuple(each[0] for each in options), optimize == "speed")

    def with_layer(layer: LayerPlan) -> Plan:
        return replace(
            plan, layers=tuple(layer if old.number == layer.number else old for old in plan.layers)
        )

    for layer in sorted(plan.layers, key=lambda layer: -layer.scratch_bytes):
        if target.ram and plan.buffer_bytes + _FRAME_BYTES > target.ram * 7 // 8:
            plan = with_layer(min(options[layer.number - 1], key=lambda other: other.scratch_bytes))

    def too_large() -> bool:
        code = sum(_CODE_BYTES["size" if p.kernel.name == "dot" else "speed"] for p in plan.layers)
        past_chip = target.flash and plan.constant_bytes + code > target.flash
        return bool(past_chip or (model.max_bytes and plan.constant_bytes > model.max_bytes))

    if too_large():
        plan = replace(plan, direct_tables=False)
    for layer in sorted(plan.layers, key=lambda layer: layer.layer.weights.size):
        compact = options[layer.number - 1][-1]
        if too_large() and (target.flash or compact.constant_bytes < layer.constant_bytes):
            plan = with_layer(compact)
    check_fit(target.name, "flash", plan.constant_bytes, target.flash, "for its constants alone")
    check_fit(target.name, "RAM", plan.buffer_bytes, target.ram, "for its buffers alone")
    return plan


def check_fit(chip: str, memory: str, needed: int, available: int | None, what: str) -> None:
    if available is not None and needed > available:
        mend = "quantize with --max-bytes, or " if memory == "flash" else ""
        raise DoesNotFitError(
            f"The model does not fit the {chip}: it needs {needed:,} bytes of {memory} {what}, "
            f"and {available:,} are available. To mend it, {mend}use smaller layers."
        )


def _densities(model: QuantizedModel) -> list[float]:
    """For each layer, the share of its inputs that are not zero."""
    layers = model.network.layers
    if not model.source.calibration:
        rectified = (layer.rule.activation.name in ("relu", "relu6") for layer in layers[:-1])
        return [1.0, *(0.5 if each else 1.0 for each in rectified)]
    x = model.encode(model.source.calibration.at_most(_DENSITY_SAMPLES).x)
    inputs = [x, *(trace.outputs for trace in model.network.trace(x)[:-1])]
    return [np.count_nonzero(values) / values.size for values in inputs]


def _options(
    model: QuantizedModel, index: int, density: float, target: Target, optimize: Optimize
) -> Iterator[LayerPlan]:
    """The ways to run one layer, from the fastest to the smallest."""
    layer, is_last = model.network.layers[index], index == len(model.network.layers) - 1
    packed = index == 0 and layer.input_format == BIT
    public = layer.rule.output_format.storage
    output_type = (
        CType(public.bits, public.signed) if is_last else CType.holding(*layer.rule.output_range)
    )
    gives_sums = is_last and model.source.classes is not None
    fits_32_bits = CType.accumulator(*layer.sum_bounds).bits == 32

    def planned(walk: Walk, kernels: tuple[str, ...]) -> Iterator[LayerPlan]:
        job = Job(layer, walk, CType.holding(*layer.input_range), target)
        for kernel in map(KERNELS.__getitem__, kernels):
            if layout := kernel.layout(job):
                plan = LayerPlan(index + 1, job, kernel, layout, output_type, gives_sums, packed)
                largest = max(block.weights.bytes for block in plan.blocks)
                if kernel.name == "dot" or largest <= (target.largest_array or largest):
                    yield plan
                    return

    if optimize == "speed":
        tuned = target.kernels if fits_32_bits else ()
        # Listing an input costs about as much as three products; visiting it a quarter more.
        pays_to_list = (
            1.25 * density + 3 / layer.outputs < 0.9 and layer.inputs * 4 <= _LARGEST_LIST
        )
        if packed:
            yield from planned("bits", (*tuned, "dot"))
        elif not target.multiplies:
            yield from planned("bits", tuned)
        else:
            if pays_to_list:
                yield from planned("sparse", (*tuned, "dot"))
            yield from planned("dense", tuned)
    yield from planned("dense", ("dot",))
