"""The kernels for a layer's row tiles. They are found once, as a search asks for them often."""

from dataclasses import replace
from typing import Any

from fixedbp.codegen.kernels import candidates, running_pool, upgrades
from fixedbp.codegen.plan.tiling.rows import LayerRows, RowTile
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.spec import LayerSpec

WORD_BYTES = 4


class TileCandidates:
    def __init__(self, whole: LayerSpec[Any], rows: LayerRows) -> None:
        self.whole, self.rows = whole, rows
        self._found: dict[tuple[RowTile, str], list[Kernel]] = {}

    def __call__(self, tile: RowTile, suffix: str = "") -> list[Kernel]:
        """The best is first."""
        if (tile, suffix) not in self._found:
            self._found[tile, suffix] = self._candidates(tile, replace(self._spec, suffix=suffix))
        return self._found[tile, suffix]

    def upgrades(self, tile: RowTile, suffix: str = "") -> list[Kernel]:
        if self.rows.is_running:
            return []
        return upgrades(replace(self._spec, suffix=suffix, node=self.rows.node_on(tile)))

    def like(self, main: Kernel, tile: RowTile, suffix: str) -> Kernel:
        """For another tile of the layer: with the same weights in flash, and no more scratch."""
        shared = {array.contents for array in main.arrays}

        def differences(kernel: Kernel) -> tuple[bool, int]:
            new = sum(array.bytes for array in kernel.arrays if array.contents not in shared)
            return kernel.scratch_bytes > main.scratch_bytes and kernel.name != main.name, new

        every = [*(self.upgrades(tile, suffix) if main.spends_memory else ()), *self(tile, suffix)]
        alike = [
            each for each in every if (each.name, each.traversal) == (main.name, main.traversal)
        ]
        same = (each for each in alike if differences(each) == (False, 0))
        return next(same, None) or min(alike or every, key=differences)

    @property
    def row_length(self) -> int:
        """Of the output."""
        return self.whole.shape.size // self.rows.outputs

    @property
    def has_word_rows(self) -> bool:
        return not self.row_length * self.whole.result_type.bytes % WORD_BYTES

    @property
    def _spec(self) -> LayerSpec[Any]:
        whole = self.whole
        inputs = tuple(
            is_aligned and not given.length // self.rows.inputs * given.type.bytes % WORD_BYTES
            for is_aligned, given in zip(whole.aligned_inputs, whole.operands, strict=True)
        )
        output = whole.aligned_output and self.has_word_rows
        return replace(whole, aligned_inputs=inputs, aligned_output=output)

    def _candidates(self, tile: RowTile, spec: LayerSpec[Any]) -> list[Kernel]:
        if self.rows.is_running:
            shape = self.rows.shape(spec.input.shape, tile)
            return [running_pool(spec, shape, opens=tile.opens, closes=tile.closes)]
        return candidates(replace(spec, node=self.rows.node_on(tile)))
