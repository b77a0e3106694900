"""Convolutions with three multiplies to an SMLAL: four channels of three pixels at a time.

With L = 2**21, pixels p, q and r are packed as p + q L and q + r L, and channels as a + b L. The
two 64-bit sums are then pa + (pb + qa) L + qb L L, and qa + (qb + ra) L + rb L L. Each dot product
starts at what makes its least value zero, so that all six can be taken apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fixedbp.codegen.asm.builder import braces
from fixedbp.codegen.asm.thumb import Pointer, Thumb, load, registers
from fixedbp.codegen.kernels.arm_dsp import requantize
from fixedbp.codegen.kernels.arm_dsp.convolution import Part, blocks_kernel, takes
from fixedbp.codegen.kernels.arm_dsp.products import MOST_PIXELS
from fixedbp.codegen.shared.c_types import INT32, UINT32, Array, CType, Member, Struct
from fixedbp.codegen.shared.drivers import PixelBlocks
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.microkernel import Assembled
from fixedbp.codegen.shared.packing import tiles_of
from fixedbp.codegen.shared.requantize.high_word import HighWord
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.graph import Weighted
from fixedbp.numeric.arithmetic import Ints

LANE_BITS, CHANNELS = 21, 4
TABLE, PATCHES, OUTPUT = "r0", "r1", "r1"  # the last two take turns
WEIGHTS, INPUTS, SUMS = registers(2, 2), registers(12, 2), registers(4, 8)
_FEWEST_TERMS = 24  # with fewer, taking the sums apart costs more than is saved
_UNROLL, _LAST_UNROLL = 32, 4  # inputs in a turn; for the pixels that are left over
_INPUTS_IN_STORE = 4


@dataclass(frozen=True)
class Pack(Assembled[Thumb]):
    """im2col: two words for each input of a patch, which is `runs` runs of `length` bytes."""

    template = "kernels/arm_dsp/smlal_pack"
    lane_bits = LANE_BITS

    pixels: int
    runs: int
    length: int
    type: CType

    @property
    def name(self) -> str:
        return f"pack_{self.pixels}x{self.runs * self.length}"

    def assemble(self) -> Thumb:
        code = Thumb(
            {
                "r0 r1": "the first pixel's next input, and where its words go",
                "r2 r3": "the steps to the next pixel and to the next run",
                "r4-r11": "two words for each of four inputs",
            }
        )
        each = 2 * _INPUTS_IN_STORE if self.pixels == MOST_PIXELS else _INPUTS_IN_STORE
        with code.frame(SUMS, ["runs"] * (self.runs > 1)):
            if self.runs > 1:
                code.add("r3", "r3", -self.length, "from the end of a run")
                code.constant("r12", self.runs)
                code(f"str r12, {code.slot('runs')}")
                code.label(1)
            with code.counted(self.runs):
                if turns := self.length // each:
                    with code.loop(turns, "lr"):
                        self._inputs(code, each)
                self._inputs(code, self.length % each)
                if self.runs > 1:
                    code("add r0, r3")
                    code.count_down("runs", "r12", 1)
        return code

    def _inputs(self, code: Thumb, count: int) -> None:
        byte = load(8, signed=self.type.signed)
        for left in range(count, 0, -_INPUTS_IN_STORE):
            words = SUMS[: 2 * left]
            for first, second in zip(words[::2], words[1::2], strict=True):
                code(f"{byte} {second}, [r0, r2]" if self.pixels > 1 else f"movs {second}, #0")
                if self.pixels > 2:
                    code(f"{byte} r12, [r0, r2, lsl #1]")
                code(f"{byte} {first}, [r0], #1")
                for low, high in [(first, second), (second, "r12")][: self.pixels - 1]:
                    code(f"add {low}, {low}, {high}, lsl #{LANE_BITS}")
            code(f"stm r1!, {braces(words)}")


@dataclass(frozen=True)
class Multiply(Assembled[Thumb]):
    """If its channels are no multiple of four, the last tile has some of the one before again."""

    template = "kernels/arm_dsp/smlal"
    lane_bits = LANE_BITS

    pixels: int
    pieces: int
    """Of a patch, each of which is taken apart by itself."""
    terms: int
    """Of a piece."""
    channels: int
    pixel_step: int
    """Of the output, in values."""
    requantization: HighWord
    scale: int
    """The low zero bits that requantization wants."""

    @property
    def name(self) -> str:
        return f"convolve_{self.pixels}x{self.pieces * self.terms}x{self.channels}"

    @property
    def tiles(self) -> int:
        return -(-self.channels // CHANNELS)

    @property
    def multiplies_first(self) -> bool:
        return self.requantization.shift is not None

    @property
    def channel_words(self) -> list[str]:
        words = max(self.requantization.words, self.multiplies_first)
        return ["bias", "multiplier", "shift"][: 1 + words]

    @property
    def struct(self) -> Struct:
        piece = "for each piece, where its four sums start; then two words for each input"
        members = (
            Member("weights", UINT32, self.pieces * (len(SUMS) + 2 * self.terms), piece),
            Member(
                "scaling", UINT32, CHANNELS * len(self.channel_words), ", ".join(self.channel_words)
            ),
        )
        name = f"channel_quad_{self.pieces * self.terms}_t"
        return Struct(name, "Four channels of a convolution.", members)

    @property
    def needs(self) -> tuple[Struct]:
        return (self.struct,)

    def table(self, spec: LayerSpec[Weighted]) -> Ints:
        """For each group in turn."""
        layer, form, requant = spec.layer, self.requantization, spec.node.requant
        firsts = np.minimum(CHANNELS * np.arange(self.tiles), self.channels - CHANNELS)
        firsts = (self.channels * np.arange(layer.groups)[:, None] + firsts).ravel()
        channels = firsts[:, None] + np.arange(CHANNELS)

        def pairs(values: Ints) -> Ints:
            """From (piece, any, channel) to (tile, piece, any, pair)."""
            own = np.moveaxis(values[..., channels], 2, 0)
            return np.asarray(own[..., ::2] + (own[..., 1::2] << LANE_BITS))

        starts = -_ends(spec, self.pieces)[0]
        sums = pairs(starts[:, None]).astype(np.uint64) * np.uint64(1 + (1 << LANE_BITS))
        sums = np.repeat(sums, 2, axis=-1).astype("<u8", order="C").view("<u4")
        weights = pairs(layer.weights.reshape(self.pieces, self.terms, -1)) & 0xFFFFFFFF
        flat = (each.reshape(len(firsts), self.pieces, -1) for each in (sums, weights))
        bias = layer.folded_bias(spec.input.zero) - starts.sum(axis=0)
        bias = (bias * form.factors(requant) + form.offset << self.scale) & 0xFFFFFFFF
        rest = (
            [requant.multipliers]
            if self.multiplies_first
            else form.per_channel(requant, self.scale)
        )
        parts = np.concatenate([*flat], axis=-1), np.column_stack([bias, *rest])[channels]
        return np.column_stack([each.reshape(len(firsts), -1) for each in parts])

    def assemble(self) -> Thumb:
        code = Thumb(
            {
                TABLE: "the next word of the table",
                PATCHES: "the next inputs, or the next outputs",
                " ".join(WEIGHTS): "two pairs of weights",
                " ".join(INPUTS): "two pairs of pixels",
                "r4-r11": "four sums of 64 bits",
            }
        )
        step, has_pieces = CHANNELS * self.requantization.type.bytes, self.pieces > 1
        locals = [*["total"] * 12, "pieces"] * has_pieces + ["turns"]
        saved = [*SUMS, *requantize.keep_table(code, self.requantization)]
        code.add("r3", "r2", step * (self.channels - CHANNELS) // CHANNELS, "the last tile")
        with code.frame(saved, locals, ["table", "patches", "output", "last"]):
            code.label(1)
            with code.counted(self.tiles):
                code(f"ldr {PATCHES}, {code.slot('patches')}")
                if has_pieces:
                    self._sum_pieces(code)
                else:
                    self._sum(code)
                self._store(code)
                code(f"ldr r2, {code.slot('last')}")
                code(f"adds r3, {OUTPUT}, #{step}")
                if self.channels % CHANNELS:
                    code("cmp r3, r2")
                    code("it hi")
                    code("movhi r3, r2")
                code(f"str r3, {code.slot('output')}")
                code(f"cmp {OUTPUT}, r2")
                code("bne 1b")
        return code

    def _sum(self, code: Thumb) -> None:
        code(f"ldm {TABLE}!, {{r4-r11}}")
        unroll = _UNROLL if self.pixels == MOST_PIXELS else _LAST_UNROLL
        each = -(-self.terms // -(-self.terms // unroll))
        turns = -(-self.terms // each)
        if turns > 1:
            code.constant("r2", turns)
            code(f"str r2, {code.slot('turns')}")
        if skipped := turns * each - self.terms:
            code("b 3f", "the first turn is shorter")
        code.label(2)
        for number in range(each):
            if number == skipped > 0:
                code.label(3)
            with code.counted(turns - (number < skipped)):
                code(f"ldm {TABLE}!, {braces(WEIGHTS)}")
                code(f"ldm {PATCHES}!, {braces(INPUTS)}")
                for index, (low, high) in enumerate(zip(SUMS[::2], SUMS[1::2], strict=True)):
                    code(f"smlal {low}, {high}, {WEIGHTS[index // 2]}, {INPUTS[index % 2]}")
        if turns > 1:
            with code.counted(turns):
                code.count_down("turns", "r2", 2)

    def _sum_pieces(self, code: Thumb) -> None:
        """Into the totals on top of the stack."""
        code("movs r2, #0")
        for pair in range(6):
            code(f"strd r2, r2, [sp, #{8 * pair}]")
        code.constant("r2", self.pieces)
        code(f"str r2, {code.slot('pieces')}")
        code.label(4)
        with code.counted(self.pieces):
            self._sum(code)
            for pair in range(2):
                values = [each for channel in _take_apart(code, pair) for each in channel]
                for index in range(0, 6, 2):
                    place = f"[sp, #{4 * (6 * pair + index)}]"
                    code(f"ldrd r2, r3, {place}")
                    code(f"add r2, {values[index]}")
                    code(f"add r3, {values[index + 1]}")
                    code(f"strd r2, r3, {place}")
            code.count_down("pieces", "r2", 4)

    def _store(self, code: Thumb) -> None:
        form, output, spare = self.requantization, Pointer(code, OUTPUT), OUTPUT
        for pair in range(2):
            both = [SUMS[:3], SUMS[3:6]] if self.pieces > 1 else _take_apart(code, pair)
            if self.pieces > 1:
                code(f"add r2, sp, #{24 * pair}")
                code("ldm r2, {r4-r9}")
            for channel, sums in enumerate(both, 2 * pair):
                self._requantize(code, sums[: self.pixels], spare)
                if not channel:
                    code(f"ldr {OUTPUT}, {code.slot('output')}")
                for pixel, sum in enumerate(sums[: self.pixels]):
                    place = form.type.bytes * (pixel * self.pixel_step + channel)
                    output.access(f"{requantize.store(form)} {sum}", place)
                spare = SUMS[-1 if self.pieces > 1 else 0]
        output.move(0)

    def _requantize(self, code: Thumb, sums: list[str], spare: str) -> None:
        form, count = self.requantization, len(self.channel_words)
        code(f"ldm {TABLE}!, {{r2, r3}}" if count == 2 else f"ldr r2, [{TABLE}], #4")
        for sum in sums:
            shifted = f"{sum}, lsl #{self.scale}" if self.scale else sum
            code(
                f"mla {sum}, {sum}, r3, r2"
                if self.multiplies_first
                else f"add {sum}, r2, {shifted}"
            )
        if count > 2:
            code(f"ldm {TABLE}!, {{r2, r3}}")
        requantize.prepare(code, form, spare)
        for sum in sums:
            requantize.apply(code, form, sum, WEIGHTS[2 - form.words :], spare)


def _take_apart(code: Thumb, pair: int) -> list[list[str]]:
    """Gives the registers of two channels' three pixels."""
    (low1, high1, low2, high2), (qa, pb) = SUMS[4 * pair :][:4], INPUTS

    def upper_lanes(low: str, high: str, known: str, middle: str) -> None:
        code(f"subs {low}, {low}, {known}, lsl #{LANE_BITS}", "what shares the middle lane")
        code(f"sbc {high}, {high}, {known}, lsr #{32 - LANE_BITS}")
        code(f"lsr {middle}, {low}, #{LANE_BITS}")
        code(f"bfi {middle}, {high}, #{32 - LANE_BITS}, #{2 * LANE_BITS - 32}")
        code(f"lsr {high}, {high}, #{2 * LANE_BITS - 32}")

    code(f"ubfx {qa}, {low2}, #0, #{LANE_BITS}")
    upper_lanes(low1, high1, qa, pb)
    code(f"ubfx {low1}, {low1}, #0, #{LANE_BITS}")
    upper_lanes(low2, high2, high1, low2)
    return [[low1, qa, low2], [pb, high1, high2]]


def _ends(spec: LayerSpec[Weighted], pieces: int) -> Ints:
    """The least and the greatest dot product of each piece and channel. A missing pixel is 0."""
    weights = spec.layer.weights.reshape(pieces, -1, spec.shape.channels)
    low, high = spec.input.tensor.range
    return np.asarray(np.sort([weights * min(low, 0), weights * max(high, 0)], axis=0).sum(axis=2))


def _fewest_pieces(spec: LayerSpec[Weighted]) -> int | None:
    """Equal ones, whose dot products fit a lane for every input."""
    terms = spec.layer.terms
    counts = (count for count in range(1, terms // _FEWEST_TERMS + 1) if not terms % count)
    return next((n for n in counts if np.ptp(_ends(spec, n), axis=0).max() >> LANE_BITS == 0), None)


def smlal(spec: LayerSpec[Weighted]) -> Iterator[Kernel]:
    layer, geometry = spec.layer, spec.geometry.as_row
    channels = spec.shape.channels // layer.groups
    is_wide = channels >= CHANNELS and geometry.pixels >= MOST_PIXELS
    fits = takes(spec) and layer.stored_weight_bits <= 8
    if not (spec.for_speed and is_wide and fits and (pieces := _fewest_pieces(spec))):
        return
    form, (runs, _) = (
        HighWord.shifting(spec) or HighWord.of(spec),
        PixelBlocks.runs(geometry, layer.groups),
    )
    fuses = bool(form.rounding) or spec.gives_accumulators
    sizes = pieces, layer.terms // pieces, channels, spec.shape.channels if fuses else channels
    scale = form.scale_for(spec.node.requant, 0)
    parts = [
        Part(
            times,
            Pack(pixels, runs, layer.terms // runs, spec.input.type),
            Multiply(pixels, *sizes, form, scale),
        )
        for _, times, pixels in tiles_of(geometry.pixels, MOST_PIXELS)
    ]
    first = Multiply(MOST_PIXELS, *sizes, form, scale)
    words = partial(first.table, spec)
    table = Array(f"{spec.name}_weights", UINT32, words, packed=True, struct=first.struct)
    yield blocks_kernel(
        spec,
        "smlal_tiles",
        "four channels of three pixels at a time, with three products to a long multiply",
        parts,
        table,
        form,
        own_scratch={"patches": (INT32, 2 * layer.terms)},
        more_stack=32 + 56 * (pieces > 1),
        cycles_each=1.65,
        spends_memory=True,
    )
