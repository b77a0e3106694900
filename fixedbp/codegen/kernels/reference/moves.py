"""The layers that only move values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fixedbp.codegen.shared.c_types import Array
from fixedbp.codegen.shared.cost import Work
from fixedbp.codegen.shared.drivers import Flat, Pixels
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.spec import LayerSpec, Operand
from fixedbp.graph import Add, Concat, Copy, Layer, State, Transpose
from fixedbp.graph.copy import CopyAxis

_WORD_BYTES = 4
_FEWEST_WORDS = 2
_FEWEST_UNROLLED = 256  # values, which then also pay for a table
_SCALING = "Each input loses any zero point; a factor and a shift bring it to the output's format."


class Run(NamedTuple):
    """Neighbouring outputs, from inputs that are `stride` apart."""

    operand: Operand
    length: int
    stride: int
    factor: int
    method: str
    """`words`, `unrolled` and `values` copy what is stored; `requantize` computes each output."""
    table: Array | None = None
    """For `unrolled`: the output for each byte, if that is not the byte itself."""

    @classmethod
    def of(cls, spec: LayerSpec[Any], index: int, axis: CopyAxis, starts: Sequence[int]) -> "Run":
        """`starts` has the numbers of which each run's places, on both sides, are sums."""
        given, core = spec.operands[index], spec.core
        run = cls(given, axis.length, axis.stride, int(spec.layer.factors[index]), "requantize")
        is_many = spec.for_speed and spec.shape.size >= _FEWEST_UNROLLED and not core.is_avr
        if spec.gives_accumulators or given.packed:
            return run
        is_aligned = spec.aligned_output and spec.aligned_inputs[index] and not core.is_avr
        sizes = np.array([axis.length, *starts]) * given.type.bytes
        is_long = axis.stride == 1 and sizes[0] >= _FEWEST_WORDS * _WORD_BYTES
        is_kept = spec.result_type.bits == given.type.bits and spec.node.passes_on(index)
        if is_kept and is_aligned and is_long and not (sizes % _WORD_BYTES).any():
            return run._replace(method="words")
        if spec.result_type != given.type or not is_kept:
            has_table = given.type.bits == spec.result_type.bits == 8 and axis.stride > 0
            is_wanted = has_table and is_many and not spec.node.requant.varying
            return run._looked_up(spec, index) if is_wanted else run
        return run._replace(method="unrolled" if is_many and axis.stride > 0 else "values")

    def _looked_up(self, spec: LayerSpec[Any], index: int) -> "Run":
        stored = np.arange(256).astype(self.operand.type.dtype).astype(np.int64)[:, None]
        outputs = spec.node.requant((stored - self.operand.zero) * self.factor)[:, 0]
        table = Array(f"{spec.name}_outputs{index + 1}", spec.result_type, outputs)
        return self._replace(method="unrolled", table=table)

    @property
    def bytes(self) -> int:
        return self.length * self.operand.type.bytes

    def work(self, spec: LayerSpec[Any]) -> Work:
        is_whole = self.stride == 1 and not self.table and self.bytes >= _WORD_BYTES
        if self.method == "words" or (
            self.method == "unrolled" and is_whole and spec.core.is_thumb2
        ):
            return Work(move_run=1, move_word=-(-self.bytes // _WORD_BYTES))
        if self.method == "unrolled":
            each = Work(move_unrolled=1, move_lookup=bool(self.table), move_stride=self.stride > 1)
        elif self.method == "values":
            each = Work(move_value=1)
        else:
            each = Work(move_requantized=1, move_factor=self.factor.bit_count() > 1)
        return Work(move_run=1) + each * self.length


class Loop(NamedTuple):
    length: int
    input_stride: int
    output_stride: int
    table: Array | None
    """Its offsets in the input, where it has no stride."""


def _kernel(
    spec: LayerSpec[Any],
    runs: Sequence[Run],
    name: str,
    method: str,
    driver: Flat | Pixels,
    arrays: Sequence[Array] = (),
    **more: Any,
) -> Kernel:
    length, methods = sum(run.length for run in runs), {run.method for run in runs}
    work = sum((run.work(spec) for run in runs), Work()) * (spec.shape.size // length)
    spared = sum(run.length for run in runs if run.method != "requantize") / length
    fuses = "requantize" not in methods
    return Kernel(
        spec,
        name,
        method,
        driver,
        lambda _: work + spec.requantize_work * (-spared * (not fuses)),
        fuses=fuses,
        alignment=_WORD_BYTES if "words" in methods else 1,
        own_arrays=[*arrays, *(run.table for run in runs if run.table)],
        **more,
    )


def concat(spec: LayerSpec[Concat]) -> Iterator[Kernel]:
    lengths = [each.shape.channels for each in spec.operands]
    *firsts, total = 0, *accumulate(lengths)
    runs = [
        Run.of(spec, index, CopyAxis(length, 1), [first, total * (spec.shape.pixels > 1)])
        for index, (length, first) in enumerate(zip(lengths, firsts, strict=True))
    ]
    notes = [any(run.method == "requantize" or run.table for run in runs) and _SCALING]
    details = {"runs": list(zip(runs, firsts, strict=True))}
    driver = Pixels(inline="kernels/reference/concat")
    yield _kernel(spec, runs, "concat", "pixel by pixel", driver, details=details, notes=notes)


def copy(spec: LayerSpec[Copy | Transpose]) -> Iterator[Kernel]:
    layer = spec.layer.as_copy if isinstance(spec.layer, Transpose) else spec.layer
    *outer, inner = layer.axes or [CopyAxis(1, 1)]
    if inner.table or (spec.node.requant.varying and inner.length != spec.shape.channels):
        outer, inner = [*outer, inner], CopyAxis(1, 1)
    start, loops = layer.start + sum(min(axis.table, default=0) for axis in outer), []
    for index, axis in enumerate(outer):
        table = (
            Array.of(f"{spec.name}_offsets{index}", axis.offsets - min(axis.table))
            if axis.table
            else None
        )
        stride = prod(each.length for each in (*outer[index + 1 :], inner))
        loops.append(Loop(axis.length, axis.stride, stride, table))
    starts = [layer.start, *(offset for axis in outer for offset in axis.table or [axis.stride])]
    run = Run.of(spec, 0, inner, starts)
    yield _kernel(
        spec,
        [run],
        "copy",
        "in the order of the output",
        Flat(inline="kernels/reference/copy", is_in_order=False),
        [loop.table for loop in loops if loop.table],
        details={"loops": loops, "run": run, "start": start},
    )


def activation(spec: LayerSpec[Add]) -> Iterator[Kernel]:
    """One that stands alone is a copy, in which bytes look their outputs up."""
    if spec.layer.terms == 1 and not (spec.layer.addends or spec.layer.shifts):
        run = Run.of(spec, 0, CopyAxis(spec.shape.size, 1), [])
        if run.table:
            driver = Flat(inline="kernels/reference/copy")
            details = {"loops": [], "run": run, "start": 0}
            method = "a table has the output for each byte"
            yield _kernel(spec, [run], "lookup", method, driver, details=details, in_place=True)


def start_state(spec: LayerSpec[State]) -> Iterator[Kernel]:
    """What a state holds after a reset, or at the first step of its scan."""
    if spec.operands:
        whole = replace(Copy.whole(spec.shape), factors=(1,))
        yield from copy(replace(spec, node=replace(spec.node, layer=whole)))  # type: ignore[arg-type]
        return
    values = spec.node()[0]
    array = Array(f"{spec.name}_initial", spec.result_type, values) if np.ptp(values) else None
    yield Kernel(
        spec,
        "fill",
        "with the values that it starts from",
        Flat(inline="kernels/reference/fill", is_in_order=False),
        lambda _: Work(move_value=spec.shape.size),
        fuses=True,
        own_arrays=[array] if array else [],
        details={"array": array, "value": int(values[0])},
        code_bytes=32,
    )


def view(spec: LayerSpec[Layer]) -> Kernel:
    """For a tensor whose values already lie in an array. No function is emitted."""
    method = "read where its values lie"
    return Kernel(
        spec, "view", method, Flat(), lambda _: 0, fuses=True, code_bytes=0, stack_bytes=0
    )
