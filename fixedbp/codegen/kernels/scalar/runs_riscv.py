"""`runs` on RISC-V, where compilers would spill some of its sixteen pairs of lanes.

For a quad W of 8-bit weights, one register sums x * W, and another the lanes of its odd bytes.
The even bytes' lanes are what is left of the first, when a run ends.
"""

from dataclasses import dataclass, field

from fixedbp.codegen.asm import riscv
from fixedbp.codegen.asm.riscv import Riscv
from fixedbp.codegen.kernels.scalar.loops import RunsLoop, patch_field

GIVEN_PATCH, ROW, ACCS, TILES = "a0", "a1", "a2", "a3"  # the arguments
INPUT, VALUE = GIVEN_PATCH, TILES  # once those are on the stack
WORD, SPARE, ROOM, STOP, MASK, AUX, CORRECTION = "a4", "a5", "a6", "a7", *riscv.FREE[:3]
LANES = riscv.FREE[3:-1]

_TILE, _NEXT_ROW, _UNROLLED, _TAIL, _TAIL_TEST, _EMPTY, _FITS, _SKIP = range(1, 9)
_LOCALS = ("patch", "tiles", "rows")


def runs(loop: RunsLoop) -> Riscv:
    return _RiscvRuns(loop).assemble()


@dataclass
class _RiscvRuns:
    loop: RunsLoop
    code: Riscv = field(default_factory=Riscv)

    @property
    def lanes(self) -> tuple[str, ...]:
        return LANES[: 2 * self.loop.quads]

    @property
    def multiplies_high(self) -> bool:
        """Whether MULHU of an input in the top byte does the odd bytes' shift."""
        return self.loop.bits == 8 and not self.loop.is_signed

    def assemble(self) -> Riscv:
        code, loop = self.code, self.loop
        code.legend = {
            INPUT: "the next inputs",
            ROW: "their weights",
            ACCS: "the tile's accumulators",
            VALUE: "an input, less the zero point",
            f"{WORD} {SPARE}": "weights and products",
            ROOM: "what the run has room for",
            STOP: "where the inputs of this loop end",
            MASK: "one weight of each lane",
            CORRECTION: "the offset correction",
            " ".join(self.lanes): "for each quad, the run's two accumulators",
        }
        if self.multiplies_high:
            code.legend[AUX] = "the input, in the top byte"
        elif loop.is_signed:
            code.legend[AUX] = "the sum of the sizes of the run's negative inputs"
        with code.frame(["ra", *self.lanes], len(_LOCALS)):
            code(f"sw {GIVEN_PATCH}, {_slot('patch')}")
            code(f"li {MASK}, 0x{loop.lane_mask << 8 * self.multiplies_high:08X}")
            code(f"li {ROOM}, {loop.room}")
            self._clear_lanes()
            code.label(_TILE)
            code(f"sw {TILES}, {_slot('tiles')}")
            self._tile()
            code(f"lw {TILES}, {_slot('tiles')}")
            code.count_down(TILES, _TILE)
            code(f"sw {CORRECTION}, 0({ACCS})")
        self._empty()
        return code

    def _clear_lanes(self) -> None:
        for register in (*self.lanes, *[AUX] * self.loop.is_signed):
            self.code(f"li {register}, 0")

    def _tile(self) -> None:
        code, loop = self.code, self.loop
        for neuron in range(loop.width):
            code(f"sw zero, {4 * neuron}({ACCS})")
        code(f"li {CORRECTION}, 0")
        code(f"lw {VALUE}, {_slot('patch')}")
        code(f"lw {INPUT}, {_in_patch('input')}")
        if not loop.is_flat:
            code(f"lw {WORD}, {_in_patch('rows')}")
            code.label(_NEXT_ROW)
            code(f"sw {WORD}, {_slot('rows')}")
        self._row()
        if not loop.is_flat:
            code(f"lw {VALUE}, {_slot('patch')}")
            code(f"lw {WORD}, {_in_patch('input_gap')}")
            code(f"add {INPUT}, {INPUT}, {WORD}")
            self._skip_weights("row_gap")
            code(f"lw {WORD}, {_slot('rows')}")
            code.count_down(WORD, _NEXT_ROW)
            self._skip_weights("tile_gap")
        code(f"li {SPARE if loop.is_signed else VALUE}, 0", "the last run ends with no input")
        code(f"jal {_EMPTY}f")
        code(f"addi {ACCS}, {ACCS}, {4 * loop.width}")

    def _skip_weights(self, gap: str) -> None:
        self.code(f"lw {WORD}, {_in_patch(gap)}")
        self.code(f"li {SPARE}, {self.loop.row_bytes}", "the bytes of one input's weights")
        self.code(f"mul {WORD}, {WORD}, {SPARE}")
        self.code(f"add {ROW}, {ROW}, {WORD}")

    def _row(self) -> None:
        code, loop = self.code, self.loop
        code(f"lw {STOP}, {_in_patch('length')}")
        code(f"add {STOP}, {STOP}, {INPUT}")
        if loop.has_tail:
            code(f"addi {STOP}, {STOP}, {1 - loop.unroll}")
            code(f"bgeu {INPUT}, {STOP}, {_TAIL_TEST}f")
        code.label(_UNROLLED)
        self._inputs(loop.unroll)
        code(f"bltu {INPUT}, {STOP}, {_UNROLLED}b")
        if loop.has_tail:
            code.label(_TAIL_TEST)
            code(f"addi {STOP}, {STOP}, {loop.unroll - 1}")
            code(f"beq {INPUT}, {STOP}, {_TAIL_TEST}f")
            code.label(_TAIL)
            self._inputs(1)
            code(f"bne {INPUT}, {STOP}, {_TAIL}b")
            code.label(_TAIL_TEST)

    def _inputs(self, count: int) -> None:
        code, loop = self.code, self.loop
        for index in range(count):
            code.load_byte(
                VALUE, f"{index}({INPUT})", signed=loop.input_type.signed, less=loop.zero
            )
            code(f"beqz {VALUE}, {_SKIP}f")
            if loop.is_signed:
                code(f"mv {SPARE}, {VALUE}")
                code(f"bgez {VALUE}, 0f")
                code(f"neg {SPARE}, {VALUE}")
                code.label(0)
            code(f"sub {ROOM}, {ROOM}, {SPARE if loop.is_signed else VALUE}")
            code(f"bgez {ROOM}, {_FITS}f")
            code(f"jal {_EMPTY}f")
            code.label(_FITS)
            if loop.is_signed:
                code(f"bgez {VALUE}, 0f")
                code(f"sub {AUX}, {AUX}, {VALUE}")
                code.label(0)
            self._products(index * loop.row_bytes)
            code.label(_SKIP)
        code(f"addi {INPUT}, {INPUT}, {count}")
        code(f"addi {ROW}, {ROW}, {count * loop.row_bytes}")

    def _products(self, offset: int) -> None:
        code, loop = self.code, self.loop
        if self.multiplies_high:
            code(f"slli {AUX}, {VALUE}, 24")
        for quad in range(loop.quads):
            (unit, shift), (even, odd) = loop.place(quad), self.lanes[2 * quad : 2 * quad + 2]
            if not shift:
                load = riscv.LOAD[loop.unit.bits]
                code(f"{load} {WORD}, {offset + unit * loop.unit.bytes}({ROW})")
                for spread in loop.spreads:
                    code(f"slli {SPARE}, {WORD}, {spread}")
                    code(f"or {WORD}, {WORD}, {SPARE}")
            if loop.bits == 8:
                code(f"mul {SPARE}, {WORD}, {VALUE}")
                code(f"add {even}, {even}, {SPARE}")
            else:
                self._masked_product(even, shift)
            if self.multiplies_high:
                code(f"and {SPARE}, {WORD}, {MASK}")
                code(f"mulhu {SPARE}, {SPARE}, {AUX}")
                code(f"add {odd}, {odd}, {SPARE}")
            else:
                self._masked_product(odd, shift + 8)

    def _masked_product(self, lanes: str, shift: int) -> None:
        if shift:
            self.code(f"srli {SPARE}, {WORD}, {shift}")
        self.code(f"and {SPARE}, {SPARE if shift else WORD}, {MASK}")
        self.code(f"mul {SPARE}, {SPARE}, {VALUE}")
        self.code(f"add {lanes}, {lanes}, {SPARE}")

    def _empty(self) -> None:
        """Adds the lanes to the accumulators, and starts a run with the input that did not fit."""
        code, loop = self.code, self.loop
        taken = SPARE if loop.is_signed else VALUE
        code.label(_EMPTY)
        code(f"li {WORD}, {loop.room}", "empty the lanes into the accumulators")
        code(f"sub {WORD}, {WORD}, {taken}")
        code(f"sub {SPARE}, {WORD}, {ROOM}")
        code(f"mv {ROOM}, {WORD}", "the next run's room")
        code(f"slli {SPARE}, {SPARE}, {loop.bits - 1}")
        code(f"add {CORRECTION}, {CORRECTION}, {SPARE}")
        if loop.is_signed:
            code(f"sub {CORRECTION}, {CORRECTION}, {AUX}")
            code(f"mul {AUX}, {AUX}, {MASK}", "what keeps both lanes above zero")
        for index, lanes in enumerate(self.lanes):
            if loop.bits == 8 and index % 2 == 0:
                code(f"slli {WORD}, {self.lanes[index + 1]}, 8")
                code(f"sub {lanes}, {lanes}, {WORD}")
            if loop.is_signed:
                code(f"add {lanes}, {lanes}, {AUX}")
            code(f"lw {WORD}, {8 * index}({ACCS})")
            code(f"lw {SPARE}, {8 * index + 4}({ACCS})")
            code(f"add {WORD}, {WORD}, {lanes}")
            code(f"srli {lanes}, {lanes}, 16")
            code(f"add {SPARE}, {SPARE}, {lanes}")
            code(f"sw {WORD}, {8 * index}({ACCS})")
            code(f"sw {SPARE}, {8 * index + 4}({ACCS})")
        if loop.counts:
            count = f"{patch_field('emptyings')}({SPARE})"
            code(f"lw {SPARE}, {_slot('patch')}")
            code(f"lw {WORD}, {count}")
            code(f"addi {WORD}, {WORD}, 1")
            code(f"sw {WORD}, {count}")
        self._clear_lanes()
        code("ret")


def _in_patch(name: str) -> str:
    return f"{patch_field(name)}({VALUE})"


def _slot(name: str) -> str:
    return f"{4 * _LOCALS.index(name)}(sp)"
