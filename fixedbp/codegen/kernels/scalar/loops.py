"""What the loops of the scalar cores' convolutions are asked to do, in assembly and in C alike."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from fixedbp.codegen.shared.c_types import INT8, UINT32, CType, Member, Struct
from fixedbp.codegen.shared.requantize.folded import Folded

BYTE_OF_NEURON = 0, 2, 1, 3  # in a word of `runs`, so that neighbours share a word of lanes
PATCH = Struct(
    "patch_t",
    "The inputs under a window.",
    (
        Member("input", "const void *"),
        Member("length", "size_t", remark="the inputs of each row"),
        Member("rows", "size_t", remark="that are no padding"),
        Member("input_gap", "size_t", remark="from the end of a row to the start of the next"),
        Member("row_gap", "size_t", remark="the inputs of a row whose weights meet padding"),
        Member("tile_gap", "size_t", remark="the same for the rows that are all padding"),
    ),
)
GUARDED_PATCH = Struct(
    "guarded_patch_t",
    "The inputs under a window, and what a guard counts.",
    (*PATCH.members, Member("emptyings", UINT32, remark="of the lanes so far")),
)


def patch_field(name: str) -> int:
    """Its offset in bytes."""
    return 4 * [member.name for member in GUARDED_PATCH.members].index(name)


@dataclass(frozen=True)
class RunsLoop:
    """A tile of `runs`. A quad is four neurons' weights for one input, each in a byte of a word.

    Narrow weights interleave several quads in one unit of storage.
    """

    quads: int
    bits: int
    input_type: CType
    zero: int
    is_signed: bool
    """Whether an input can be below the zero point."""
    is_flat: bool
    """Whether a patch is always one whole row."""
    unroll: int
    has_tail: bool
    """Whether a row's length may be no multiple of `unroll`."""
    counts: bool = False
    """Whether it counts how often it empties its lanes."""

    @property
    def width(self) -> int:
        return 4 * self.quads

    @property
    def unit(self) -> CType:
        return CType(math.gcd(self.width * self.bits, 32), signed=False)

    @property
    def spreads(self) -> tuple[int, ...]:
        """The shifts by which a short unit is ORed with itself, to reach all bytes of a word."""
        return {8: (12, 6), 16: (12,), 32: ()}[self.unit.bits]

    @property
    def quads_in_unit(self) -> int:
        return self.unit.bits // (4 * self.bits)

    @property
    def row_units(self) -> int:
        return self.quads // self.quads_in_unit

    @property
    def row_bytes(self) -> int:
        return self.row_units * self.unit.bytes

    @property
    def top(self) -> int:
        """The greatest weight, with the offset that leaves none negative."""
        return (1 << self.bits) - 1

    @property
    def lane_mask(self) -> int:
        return self.top * 0x10001

    @property
    def room(self) -> int:
        """What the sizes of a run's inputs may add up to, if no 16-bit lane is to overflow."""
        return 0xFFFF // self.top

    def place(self, quad: int) -> tuple[int, int]:
        """Its unit in the row, and its shift in that."""
        unit, field = divmod(quad, self.quads_in_unit)
        return unit, field * self.bits


@dataclass(frozen=True)
class PairsLoop:
    """The tiles of `pairs`. A word of weights is one neuron's, plus 2**16 times the next one's."""

    words: int
    """For each input, in one tile."""
    tiles: int
    rows: int
    length: int
    input_type: CType
    centre: int
    unroll: int
    """In inputs; an even number."""

    @property
    def width(self) -> int:
        return 2 * self.words

    @property
    def looped(self) -> int:
        """The inputs of a row that a loop takes."""
        return self.length - self.length % self.unroll if self.length >= 2 * self.unroll else 0

    @staticmethod
    def groups(count: int) -> list[range]:
        """So many inputs, two at a time."""
        return [range(first, min(first + 2, count)) for first in range(0, count, 2)]


@dataclass(frozen=True)
class TriplesLoop:
    """A tile of `triples`, on a piece of six patches. Each channel leaves its six sums together."""

    pixels: ClassVar[int] = 6
    words: ClassVar[int] = 4
    """For each input."""
    shift: ClassVar[int] = 11
    limit: ClassVar[int] = 1 << 31 - shift
    """No sum of a piece may be as large."""

    width: int
    head: int
    """The inputs before its loop."""
    unroll: int
    has_loop: bool
    is_signed: bool
    """Whether weights are plain bytes. If not, they have the offset and the order of `runs`."""
    adds: bool
    """Whether the accumulators hold the sums of earlier pieces."""

    @property
    def unit(self) -> CType:
        return INT8 if self.is_signed else UINT32

    @property
    def columns(self) -> tuple[int, ...]:
        """Where each channel of a quad has its weight."""
        return (0, 1, 2, 3) if self.is_signed else BYTE_OF_NEURON


@dataclass(frozen=True)
class RequantizeLoop:
    """From the accumulators that a convolution leaves to one pixel's outputs."""

    requantization: Folded
    has_quads: bool
    """Whether there are four neurons or more. Loops take four at a time."""
    rest: int
    has_correction: bool
    """Whether a last word holds the correction for the weights' offset."""
    step: int
    """In words, from one channel's plain sum to the next. 0 for sums in SWAR lanes."""


_MOST_UNROLLED_WEIGHTS = 5


@dataclass(frozen=True)
class Load:
    offset: int
    """From the first input of its step."""
    taps: tuple[tuple[int, int], ...]
    """Which accumulators it goes into, and with which weight. Sum 0 is this step's output."""


@dataclass(frozen=True)
class Step:
    """Reads the inputs that one more output needs, and adds them to every sum that needs them."""

    loads: tuple[Load, ...]
    accs: int
    """How many outputs of the line are under way, with this one."""
    advance: int
    """To the next step's first input; from the last step, to the next line's."""

    def terms(self, sum: int) -> list[tuple[int, int]]:
        """The loads that go into a sum, by their numbers, and their weights."""
        each = enumerate(self.loads)
        return [(index, tap) for index, load in each for own, tap in load.taps if own == sum]


@dataclass(frozen=True)
class SlidingLoop:
    """Lines of a depthwise convolution, one channel after another."""

    steps: tuple[tuple[Step, int], ...]
    """Of one line, and how often each is repeated."""
    channels: int
    input_step: int
    """From one channel's inputs to the next's: 0 if they share them."""
    output_step: int
    input_type: CType
    zero: int
    bits: int
    weights: int
    """Of each channel."""
    requantization: Folded | None
    """With none, it gives sums of products."""
    skips_zeros: bool

    def skips(self, load: Load) -> bool:
        """Whether an input is tested for zero, if it need not also pass the accumulators on."""
        return self.skips_zeros and len(load.taps) > 1

    @property
    def output_bytes(self) -> int:
        return self.requantization.type.bytes if self.requantization else 4

    @property
    def unroll(self) -> int:
        """The steps of a turn. Under a short window, the loop itself would be much of the work."""
        return 4 if self.weights <= _MOST_UNROLLED_WEIGHTS else 1

    @property
    def turns(self) -> list[tuple[tuple[Step, ...], int]]:
        """The steps as assembly has them: those of one turn, and how often that is repeated."""
        turns = []
        for step, count in self.steps:
            whole, rest = divmod(count, self.unroll)
            turns += [((step,) * self.unroll, whole)] * bool(whole) + [((step,), 1)] * rest
        return turns

    @property
    def in_bytes(self) -> "SlidingLoop":
        """With the places of its inputs as assembly counts them."""
        size = self.input_type.bytes

        def scaled(step: Step) -> Step:
            loads = tuple(Load(size * each.offset, each.taps) for each in step.loads)
            return Step(loads, step.accs, size * step.advance)

        steps = tuple((scaled(step), count) for step, count in self.steps)
        return replace(self, steps=steps, input_step=size * self.input_step)

    @property
    def accs(self) -> int:
        return max(step.accs for step, _ in self.steps)

    @property
    def requantization_words(self) -> int:
        return self.requantization.words if self.requantization else 0

    @property
    def unit(self) -> CType:
        """Of its constants. Without requantization's words, they are as small as can be."""
        return CType(32 if self.requantization or self.bits > 8 else 8, signed=False)

    @property
    def record_units(self) -> int:
        """A channel's constants are those of requantization, and then its weights."""
        return self.requantization_words + -(-self.weights * self.bits // self.unit.bits)

    @property
    def record_bytes(self) -> int:
        return self.record_units * self.unit.bytes

    @property
    def scales_weights(self) -> bool:
        """Whether requantization's multiplier goes into the weights, once for each channel."""
        return bool(self.requantization and not self.requantization.is_wide)

    @property
    def taps(self) -> list[int]:
        """The weights that it uses, in the order of its commonest step."""
        steps = sorted(self.steps, key=lambda repeated: (-repeated[1], -repeated[0].accs))
        loads = (load for step, _ in steps for load in step.loads)
        return list(dict.fromkeys(tap for load in loads for _, tap in load.taps))

    @property
    def struct(self) -> Struct:
        own = self.requantization.members if self.requantization else ()
        remark = f"{self.bits} bits each, from the lowest bits up"
        weights = Member("weights", self.unit, self.record_units - len(own), remark)
        return Struct(f"depthwise_{self.weights}_t", "One channel's constants.", (*own, weights))

    def place(self, tap: int) -> tuple[int, int]:
        """Its unit of the record, and its shift in that."""
        return divmod(32 * self.requantization_words + tap * self.bits, self.unit.bits)
