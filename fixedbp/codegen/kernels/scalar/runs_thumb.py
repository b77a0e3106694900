"""`runs` on the Cortex-M0+ and M3: four neurons to two multiplies, with no mask.

For a quad W, one register sums x * W and another x * REV16(W). If E and O are the lanes of its even
and odd bytes, those are E + 256 O and O + 256 E, from which both are found when a run ends.
"""

from dataclasses import dataclass

from fixedbp.codegen.asm import thumb
from fixedbp.codegen.asm.builder import braces
from fixedbp.codegen.asm.thumb import Thumb
from fixedbp.codegen.kernels.scalar.loops import RunsLoop, patch_field

INPUT, ROW, VALUE, ROOM, WORD, SPARE = thumb.LOW[:6]
LANES = (*thumb.LOW[6:], *thumb.HIGH)

_TILE, _NEXT_ROW, _UNROLLED, _TAIL, _TAIL_TEST, _EMPTY, _FITS, _SKIP = range(1, 9)
_ARGUMENTS = ("patch", "weights", "accs", "tiles")


def runs(loop: RunsLoop, *, is_thumb2: bool) -> Thumb:
    return _ThumbRuns(loop, Thumb(is_thumb2=is_thumb2)).assemble()


@dataclass
class _ThumbRuns:
    loop: RunsLoop
    code: Thumb

    @property
    def lanes(self) -> tuple[str, ...]:
        return LANES[: 2 * self.loop.quads]

    def assemble(self) -> Thumb:
        code, loop = self.code, self.loop
        code.legend = {
            INPUT: "the next inputs",
            ROW: "their weights",
            VALUE: "an input, less the zero point",
            ROOM: "what the run has room for"
            + ", above the sum of its negative inputs' sizes" * loop.is_signed,
            f"{WORD} {SPARE}": "weights and products",
            " ".join(self.lanes): "for each quad, the run's accumulators of it and of its REV16",
        }
        locals = ("end", "stop", "rows", "correction", "room", "mask")
        with code.frame([*thumb.LOW[4:], *self.lanes], locals, _ARGUMENTS):
            if loop.bits < 8 and not code.is_thumb2:
                code.constant(WORD, loop.top * 0x01010101, "one weight of each byte")
                code(f"str {WORD}, {code.slot('mask')}")
            code.constant(ROOM, loop.room << 16 * loop.is_signed)
            code(f"str {ROOM}, {code.slot('room')}")
            self._clear_lanes()
            code.label(_TILE)
            self._tile()
            code.count_down("tiles", WORD, _TILE)
        self._empty()
        return code

    def _clear_lanes(self) -> None:
        self.code(f"movs {self.lanes[0]}, #0")
        for register in self.lanes[1:]:
            self.code(f"mov {register}, {self.lanes[0]}")

    def _tile(self) -> None:
        code, loop = self.code, self.loop
        code(f"ldr {INPUT}, {code.slot('accs')}", "clear the tile's accumulators")
        code(f"movs {WORD}, #0")
        code(f"movs {SPARE}, #0")
        for _ in range(loop.quads):
            code(f"stmia {INPUT}!, {braces([WORD, SPARE, *self.lanes[:2]])}")
        code(f"str {WORD}, {code.slot('correction')}")
        code(f"ldr {VALUE}, {code.slot('patch')}")
        code(f"ldr {INPUT}, {_in_patch('input')}")
        if not loop.is_flat:
            code(f"ldr {WORD}, {_in_patch('rows')}")
            code(f"str {WORD}, {code.slot('rows')}")
            code.label(_NEXT_ROW)
        self._row()
        if not loop.is_flat:
            code(f"ldr {VALUE}, {code.slot('patch')}")
            code(f"ldr {WORD}, {_in_patch('input_gap')}")
            code(f"adds {INPUT}, {INPUT}, {WORD}")
            self._skip_weights("row_gap")
            code.count_down("rows", WORD, _NEXT_ROW)
            self._skip_weights("tile_gap")
        code(f"movs {SPARE if loop.is_signed else VALUE}, #0", "the last run ends with no input")
        self._call_empty()
        code(f"ldr {INPUT}, {code.slot('accs')}")
        code(f"adds {INPUT}, #{4 * loop.width}")
        code(f"str {INPUT}, {code.slot('accs')}")
        code(f"ldr {WORD}, {code.slot('correction')}")
        code(f"str {WORD}, [{INPUT}]")

    def _skip_weights(self, gap: str) -> None:
        self.code(f"ldr {WORD}, {_in_patch(gap)}")
        self.code(f"movs {SPARE}, #{self.loop.row_bytes}", "the bytes of one input's weights")
        self.code(f"muls {WORD}, {SPARE}, {WORD}")
        self.code(f"adds {ROW}, {ROW}, {WORD}")

    def _row(self) -> None:
        code, loop = self.code, self.loop
        code(f"ldr {WORD}, {_in_patch('length')}")
        code(f"adds {WORD}, {WORD}, {INPUT}")
        if loop.has_tail:
            code(f"str {WORD}, {code.slot('end')}")
            code(f"subs {WORD}, #{loop.unroll - 1}")
        code(f"str {WORD}, {code.slot('stop')}")
        if loop.has_tail:
            code(f"cmp {INPUT}, {WORD}")
            code(f"bcs {_TAIL_TEST}f")
        code.label(_UNROLLED)
        self._inputs(loop.unroll)
        code(f"ldr {WORD}, {code.slot('stop')}")
        code(f"cmp {INPUT}, {WORD}")
        if not loop.has_tail:
            code(f"bcc {_UNROLLED}b")
            return
        code(f"bcs {_TAIL_TEST}f")
        code(f"b {_UNROLLED}b")
        code.label(_TAIL)
        self._inputs(1)
        code.label(_TAIL_TEST)
        code(f"ldr {WORD}, {code.slot('end')}")
        code(f"cmp {INPUT}, {WORD}")
        code(f"bne {_TAIL}b")

    def _inputs(self, count: int) -> None:
        code, loop = self.code, self.loop
        for index in range(count):
            code.load_byte(
                VALUE, f"[{INPUT}, #{index}]", signed=loop.input_type.signed, less=loop.zero
            )
            code.skip_if_zero(VALUE, _SKIP, has_flags=bool(loop.zero))
            if loop.is_signed:
                code(f"lsls {SPARE}, {VALUE}, #16")
                code("bpl 0f")
                code(f"subs {SPARE}, {VALUE}, {SPARE}")
                code.label(0)
            code(f"subs {ROOM}, {ROOM}, {SPARE if loop.is_signed else VALUE}")
            code(f"bcs {_FITS}f")
            self._call_empty()
            code.label(_FITS)
            self._products(index * loop.row_bytes)
            code.label(_SKIP)
        code(f"adds {INPUT}, #{count}")
        code(f"adds {ROW}, #{count * loop.row_bytes}")

    def _call_empty(self) -> None:
        if "lr" in self.lanes:
            self.code(f"mov {WORD}, lr")
        self.code(f"bl {_EMPTY}f")

    def _products(self, offset: int) -> None:
        code = self.code
        for quad in range(self.loop.quads):
            straight, swapped = self.lanes[2 * quad : 2 * quad + 2]
            self._load_quad(quad, offset)
            code(f"rev16 {SPARE}, {WORD}")
            for lanes, weights in ((straight, WORD), (swapped, SPARE)):
                if code.is_thumb2:
                    code(f"mla {lanes}, {weights}, {VALUE}, {lanes}")
                else:
                    code(f"muls {weights}, {VALUE}, {weights}")
                    code(f"add {lanes}, {weights}")

    def _load_quad(self, quad: int, offset: int) -> None:
        code, loop = self.code, self.loop
        unit, shift = loop.place(quad)
        address = f"[{ROW}, #{offset + unit * loop.unit.bytes}]"
        code(f"{thumb.LOAD[loop.unit.bits]} {WORD}, {address}")
        for spread in loop.spreads:
            code.shifted("orr", WORD, WORD, spread, SPARE)
        if shift:
            code(f"lsrs {WORD}, {WORD}, #{shift}")
        if loop.bits < 8 and code.is_thumb2:
            code(f"and {WORD}, {WORD}, #0x{loop.top * 0x01010101:08X}")
        elif loop.bits < 8:
            code(f"ldr {SPARE}, {code.slot('mask')}")
            code(f"ands {WORD}, {SPARE}")

    def _empty(self) -> None:
        """Adds the lanes to the accumulators, and starts a run with the input that did not fit."""
        code, loop = self.code, self.loop
        kept = (INPUT, ROW, VALUE, ROOM)
        taken = SPARE if loop.is_signed else VALUE
        even, odd = self.lanes[:2]
        code.label(_EMPTY)
        code(f"adds {ROOM}, {ROOM}, {taken}", "empty the lanes into the accumulators")
        code(f"push {braces([*kept, 'lr'])}")
        if "lr" in self.lanes:
            code(f"mov lr, {WORD}")
        code(f"ldr {ROW}, {code.slot('room', 5)}")
        code(f"subs {WORD}, {ROW}, {taken}")
        code(f"str {WORD}, [sp, #12]", "the next run's room")
        self._count_correction()
        if loop.counts:
            code(f"ldr {VALUE}, {code.slot('patch', 5)}")
            code(f"ldr {WORD}, {_in_patch('emptyings')}")
            code(f"adds {WORD}, #1")
            code(f"str {WORD}, {_in_patch('emptyings')}")
        code(f"ldr {INPUT}, {code.slot('accs', 5)}")
        for quad in range(loop.quads):
            if quad:
                code(f"mov {even}, {self.lanes[2 * quad]}")
                code(f"mov {odd}, {self.lanes[2 * quad + 1]}")
            self._empty_quad(even, odd)
        self._clear_lanes()
        code(f"pop {braces([*kept, 'pc'])}")

    def _count_correction(self) -> None:
        """From the whole room in ROW, and the rest in ROOM. Leaves what `_empty_quad` needs."""
        code, loop = self.code, self.loop
        if loop.is_signed:
            code(f"uxth {SPARE}, {ROOM}")
            code(f"subs {ROOM}, {ROOM}, {SPARE}")
        code(f"subs {ROW}, {ROW}, {ROOM}")
        if loop.is_signed:
            code(f"lsrs {ROW}, {ROW}, #{17 - loop.bits}")
            code(f"subs {ROW}, {ROW}, {SPARE}")
        else:
            code(f"lsls {ROW}, {ROW}, #{loop.bits - 1}")
        code(f"ldr {WORD}, {code.slot('correction', 5)}")
        code(f"adds {WORD}, {WORD}, {ROW}")
        code(f"str {WORD}, {code.slot('correction', 5)}")
        if loop.is_signed:
            code(f"movs {WORD}, #{loop.top}", "what keeps both lanes above zero")
            code(f"muls {SPARE}, {WORD}, {SPARE}")
            code(f"lsls {WORD}, {SPARE}, #16")
            code(f"adds {SPARE}, {SPARE}, {WORD}")
        elif not code.is_thumb2:
            code.constant(SPARE, 0x10001, "the inverse of 1 - 2^16")

    def _empty_quad(self, even: str, odd: str) -> None:
        code, accs = self.code, (ROW, VALUE, ROOM, WORD)

        code.shifted("sub", even, odd, 8, WORD)
        if code.is_thumb2 or self.loop.is_signed:
            code.shifted("add", even, even, 16, WORD)
        else:
            code(f"muls {even}, {SPARE}, {even}")
        code.shifted("sub", odd, even, 8, WORD)
        code(f"ldmia {INPUT}{'' if code.is_thumb2 else '!'}, {braces(accs)}")
        for lanes, both, high in ((even, *accs[:2]), (odd, *accs[2:])):
            if self.loop.is_signed:
                code(f"adds {lanes}, {lanes}, {SPARE}")
            code(f"adds {both}, {both}, {lanes}")
            if code.is_thumb2:
                code(f"add {high}, {high}, {lanes}, lsr #16")
            else:
                code(f"lsrs {lanes}, {lanes}, #16")
                code(f"adds {high}, {high}, {lanes}")
        if not code.is_thumb2:
            code(f"subs {INPUT}, #16")
        code(f"stmia {INPUT}!, {braces(accs)}")


def _in_patch(name: str) -> str:
    return f"[{VALUE}, #{patch_field(name)}]"
