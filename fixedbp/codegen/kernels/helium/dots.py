"""Dot products along a line buffer: VMLADAV multiplies a vector of inputs by one of weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from fixedbp.codegen.asm import thumb
from fixedbp.codegen.asm.builder import braces
from fixedbp.codegen.kernels.helium import requantize
from fixedbp.codegen.kernels.helium.builder import (
    LOOP,
    VECTOR_BYTES,
    VECTORS,
    Helium,
    VectorMicrokernel,
    VectorPointer,
)
from fixedbp.codegen.shared.c_types import CType, Struct
from fixedbp.codegen.shared.packing import pack_in_order, padded
from fixedbp.codegen.shared.requantize.doubling import LANES, Doubling
from fixedbp.numeric.arithmetic import Ints

TILE = LANES
"""Channels are summed and requantized so many at a time."""

# VMLADAV sums in even registers. Two pixels take them all.
_ACCS = ("r0", "r2", "r4", "r6"), ("r8", "r10", "r12", LOOP)
_LINES, _WEIGHTS, _GIVEN_SCALING, _OUTPUT = "r0", "r1", "r2", "r3"
_PATCHES = "r5", "r7", "r8", "r10"
_PIXELS, _CHANNELS, _SCALING = "r9", "r11", "r12"
_LONG_ACCS = thumb.registers(4, 2 * TILE)
_UNROLL = 4


@dataclass(frozen=True)
class Dots(VectorMicrokernel):
    """One row of the output. A patch is `runs` runs of the line buffer, each of `length` values."""

    template = "kernels/helium/dots"
    is_long: ClassVar[bool] = False

    type: CType
    """Of the line buffer."""
    bits: int
    """Of a weight."""
    pixels: int
    channels: int
    runs: int
    length: int
    run_step: int
    pixel_step: int
    plane_step: int
    """From one channel's patch to the next's, in a depthwise layer."""
    output_step: int
    requantization: Doubling
    pairs: bool
    """Whether each vector of weights serves two pixels."""

    @property
    def name(self) -> str:
        kind = "depthwise" if self.plane_step else "dots"
        return f"{kind}_{self.pixels}x{self.runs * self.length}x{self.channels}"

    @property
    def needs(self) -> tuple[Struct, ...]:
        return (self.requantization.struct,)

    @property
    def lanes(self) -> int:
        return VECTOR_BYTES // self.type.bytes

    @property
    def run_vectors(self) -> int:
        return -(-self.length // self.lanes)

    @property
    def vectors(self) -> int:
        return self.runs * self.run_vectors

    @property
    def tiles(self) -> int:
        return -(-self.channels // TILE)

    @property
    def packed(self) -> int:
        """How many channels' weights share an element."""
        return max(1, 8 // self.bits)

    @property
    def weight_type(self) -> CType:
        return CType(max(8, self.bits), signed=self.packed == 1)

    @property
    def vector_weights(self) -> int:
        """The elements that a tile has for one vector of inputs."""
        return TILE // self.packed * self.lanes

    @property
    def reach(self) -> int:
        """How much of the line buffer it reads. What lies past a run meets weights of zero."""
        last = (self.pixels - 1) * self.pixel_step + (self.runs - 1) * self.run_step
        return last + (self.tiles * TILE - 1) * self.plane_step + self.run_vectors * self.lanes

    @property
    def has_room(self) -> bool:
        """Whether there are vector registers enough."""
        return len(self.requantization.kinds) + 1 + self.pairs + 1 + (self.packed > 1) <= len(
            VECTORS
        )

    def pack(self, weights: Ints) -> Ints:
        """From (channels, runs, length) to (tiles, vectors, channels of a tile, lanes)."""
        whole = padded(padded(weights, self.lanes), TILE, axis=0)
        tiles = whole.reshape(-1, TILE, self.vectors, self.lanes).swapaxes(1, 2)
        fields = tiles.reshape(-1, self.packed, self.lanes).swapaxes(1, 2)
        return (pack_in_order(fields, self.bits, 8) if self.packed > 1 else tiles).ravel()

    def write(self, code: Helium) -> None:
        _Writer(self, code).write()


@dataclass(frozen=True)
class LongDots(Dots):
    """Leaves sums of 64 bits, with no bias. The last tile writes all four."""

    is_long = True

    @property
    def needs(self) -> tuple[Struct, ...]:
        return ()

    def write(self, code: Helium) -> None:
        _LongWriter(self, code).write()


@dataclass(frozen=True)
class _Vectors:
    scaling: tuple[str, ...]
    inputs: tuple[str, ...]
    """One for each pixel. The accumulators then go there."""
    weights: str
    fields: str
    """Where weights that share their elements wait to be parted."""
    held: tuple[str, ...]
    """The first weights of the tile, which stay for all the pixels."""


@dataclass(frozen=True)
class _Writer:
    dots: Dots
    code: Helium

    @property
    def together(self) -> int:
        return 1 + self.dots.pairs

    @cached_property
    def q(self) -> _Vectors:
        dots, kinds = self.dots, len(self.dots.requantization.kinds)
        scaling, inputs, free = (
            VECTORS[:kinds],
            VECTORS[kinds : kinds + self.together],
            VECTORS[kinds + self.together :],
        )
        if (
            dots.vectors == 1
            and len(free) == TILE + requantize.needs_spare(dots.requantization)
            and dots.pixels > 1
        ):
            return _Vectors(scaling, inputs, free[0], inputs[0], free[-TILE:])
        fields = free[dots.packed > 1]
        rest = free[free.index(fields) + 1 :] if dots.pixels > self.together else ()
        held = min(len(rest), TILE) // dots.packed * dots.packed
        return _Vectors(scaling, inputs, free[0], fields, rest[:held])

    @cached_property
    def patches(self) -> list[VectorPointer]:
        """One for each channel of a depthwise tile, or else for each pixel."""
        count, type = TILE if self.dots.plane_step else self.together, self.dots.type
        return [VectorPointer(register, type, type.bits) for register in _PATCHES[:count]]

    @cached_property
    def weights(self) -> VectorPointer:
        return VectorPointer(_WEIGHTS, self.dots.weight_type, self.dots.type.bits)

    @cached_property
    def output(self) -> VectorPointer:
        return VectorPointer(_OUTPUT, self.dots.requantization.type, 32)

    @property
    def streamed(self) -> int:
        """The elements of a tile's weights that are loaded again for each pixel."""
        dots = self.dots
        return dots.vectors * dots.vector_weights - len(self.q.held) // dots.packed * dots.lanes

    def write(self) -> None:
        dots, code = self.dots, self.code
        accs = [register for pixel in _ACCS[: self.together] for register in pixel]
        code.legend |= {
            " ".join(patch.register for patch in self.patches): "the next inputs",
            _WEIGHTS: "the next weights",
            _OUTPUT: "the next outputs",
            _SCALING: "the next tile's scaling",
            " ".join(accs): "the accumulators",
            " ".join(self.q.inputs): "inputs, and then accumulators",
        }
        if self.q.held:
            code.legend[" ".join(self.q.held)] = "the tile's first weights"
        for number, patch in enumerate(self.patches):
            start = number * (dots.plane_step or dots.pixel_step) * dots.type.bytes
            code.add(patch.register, _LINES, start)
        code(f"mov {_SCALING}, {_GIVEN_SCALING}")
        if dots.channels < TILE:
            code.keep_lanes(dots.channels, 32, _CHANNELS)
        with code.loop(dots.channels, _CHANNELS, "channels", TILE):
            self._tile()

    def _tile(self) -> None:
        dots, code = self.dots, self.code
        if dots.channels % TILE and dots.tiles > 1:
            code(f"vctp.32 {_CHANNELS}", "the last tile has fewer")
        requantize.load(code, dots.requantization, _SCALING, self.q.scaling)
        for channel, vector in enumerate(self.q.held):
            self._load_weights(channel, vector, dots.lanes)
        pairs, singles = divmod(dots.pixels, 2) if dots.pairs else (0, dots.pixels)
        if pairs:
            with code.saving([_CHANNELS, _SCALING]), code.loop(pairs, _PIXELS, "pairs of pixels"):
                self._pixels(2, _CHANNELS, rewinds=dots.pixels > 2)
        if singles:
            with code.loop(singles, _PIXELS if self._rounds else LOOP, "pixels"):
                self._pixels(1, LOOP, rewinds=singles > 1)
        if dots.tiles == 1:
            return
        if singles > 1 or (pairs > 1 and not singles):
            self.weights.advance(code, self.streamed, "to the next tile")
        for number, patch in enumerate(self.patches):
            moved = 2 * pairs + singles * (not (pairs and number))
            patch.advance(code, TILE * dots.plane_step - moved * dots.pixel_step)
        self.output.advance(code, TILE - dots.pixels * dots.output_step)

    @property
    def _unroll(self) -> int:
        """The vectors of a round. Its steps must repeat."""
        period = self.dots.run_vectors if self.dots.runs > 1 else 1
        return period * max(1, _UNROLL // period)

    @property
    def _rounds(self) -> int:
        """Of the loop between the first vector and the last; 0 if there is no need of one."""
        rounds = (self.dots.vectors - 2) // self._unroll
        return rounds if rounds > 1 else 0

    def _sums(self, count: int, counter: str, *, rewinds: bool) -> None:
        self._products(0, count, rewinds)
        if self._rounds:
            with self.code.loop(self._rounds, counter, f"vectors, {self._unroll} at a time"):
                for vector in range(1, 1 + self._unroll):
                    self._products(vector, count, rewinds)
        for vector in range(1 + self._rounds * self._unroll, self.dots.vectors):
            self._products(vector, count, rewinds)

    def _pixels(self, count: int, counter: str, *, rewinds: bool) -> None:
        dots, code, q = self.dots, self.code, self.q
        self._sums(count, counter, rewinds=rewinds)
        accs = q.inputs[:count]
        for lanes, registers in zip(accs, _ACCS, strict=False):
            for low in (0, 1):
                pair = f"{registers[low]}, {registers[low + 2]}"
                code(f"vmov {lanes}[{low + 2}], {lanes}[{low}], {pair}")
        for lanes in requantize.apply(
            code, dots.requantization, accs, q.scaling, (q.weights, _ACCS[0][0]), table=4
        ):
            self.output.store(code, lanes, dots.output_step, partial=bool(dots.channels % TILE))

    def _place(self, vector: int) -> int:
        run, within = divmod(vector, self.dots.run_vectors)
        return run * self.dots.run_step + within * self.dots.lanes

    def _products(self, vector: int, count: int, rewinds: bool) -> None:
        """Loads take turns with multiplies where they can, as the two then overlap."""
        dots, code, q = self.dots, self.code, self.q
        is_last = vector == dots.vectors - 1
        following = count * dots.pixel_step if is_last else self._place(vector + 1)
        for channel in range(TILE):
            if not vector and channel < len(q.held):
                weights = q.held[channel]
            else:
                ends = rewinds and is_last and channel >= TILE - dots.packed
                self._load_weights(channel, weights := q.weights, dots.lanes - ends * self.streamed)
            for pixel in range(count):
                if dots.plane_step or not channel:
                    patch = self.patches[channel + pixel]
                    patch.load(code, q.inputs[pixel], following - self._place(vector))
                operation = f"vmladav{'a' * bool(vector)}.s{dots.type.bits}"
                code(f"{operation} {_ACCS[pixel][channel]}, {q.inputs[pixel]}, {weights}")

    def _load_weights(self, channel: int, vector: str, step: int) -> None:
        dots, code = self.dots, self.code
        if dots.packed == 1:
            self.weights.load(code, vector, step)
            return
        field, source, bits = channel % dots.packed, self.q.fields, dots.type.bits
        if not field:
            self.weights.load(code, source, step)
        if above := bits - (field + 1) * dots.bits:
            code(f"vshl.i{bits} {vector}, {source}, #{above}")
        code(f"vshr.s{bits} {vector}, {vector if above else source}, #{bits - dots.bits}")


class _LongWriter(_Writer):
    """VMLALDAV sums in a pair of registers, so pixels come one by one."""

    def write(self) -> None:
        dots, code, (sums, pixels, tiles) = self.dots, self.code, ("r2", "r3", "r12")
        code.legend |= {
            f"{_LINES} {_WEIGHTS} {sums}": "the next inputs, weights and sums",
            " ".join(_LONG_ACCS): "the accumulators, of two words each",
        }
        with code.loop(dots.pixels, pixels, "pixels"):
            with code.loop(dots.tiles, tiles, "tiles"):
                self._sums(1, LOOP, rewinds=False)
                code(f"stm {sums}!, {braces(_LONG_ACCS)}")
            self._patch.advance(code, dots.pixel_step - dots.tiles * TILE * dots.plane_step)
            self.weights.advance(code, -dots.tiles * dots.vectors * dots.vector_weights)
            code.add(sums, sums, 8 * (dots.channels - dots.tiles * TILE))

    @property
    def _patch(self) -> VectorPointer:
        return VectorPointer(_LINES, self.dots.type, self.dots.type.bits)

    def _products(self, vector: int, count: int, rewinds: bool) -> None:
        dots, code, (inputs, weights) = self.dots, self.code, VECTORS[:2]
        is_last = vector == dots.vectors - 1
        following = TILE * dots.plane_step if is_last else self._place(vector + 1)
        onward = following - self._place(vector) - (TILE - 1) * dots.plane_step
        for channel in range(TILE):
            if dots.plane_step or not channel:
                is_between = dots.plane_step and channel < TILE - 1
                self._patch.load(code, inputs, dots.plane_step if is_between else onward)
            self.weights.load(code, weights, dots.lanes)
            pair = ", ".join(_LONG_ACCS[2 * channel : 2 * channel + 2])
            code(f"vmlaldav{'a' * bool(vector)}.s16 {pair}, {inputs}, {weights}")
