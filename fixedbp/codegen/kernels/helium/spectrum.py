"""A front end's FFT and bands, with the bits of templates/output/stream/fft.c.j2 and bands.c.j2.

A vector holds two complex points as they lie in memory, or one part of four.
"""

from dataclasses import dataclass

import numpy as np

from fixedbp.codegen.kernels.helium.builder import LOOP, VECTOR_BYTES, Helium
from fixedbp.codegen.shared.c_types import INT16, INT32, Array, CType
from fixedbp.frontends.signals.fft import TWIDDLE_BITS, Fft
from fixedbp.frontends.signals.spectra import SHARE_BITS, Bands

_POINT_BYTES, _LANES = 8, 4
_MOST_OFFSET = 508


def copy_bytes() -> Helium:
    def write(code: Helium) -> None:
        code.legend |= {"r0": "to", "r1": "from", "r2": "how many, from 1"}
        with code.each_lane("r2", 8):
            code("vldrb.u8 q0, [r1], #16")
            code("vstrb.8 q0, [r0], #16")

    return Helium.of(write)


@dataclass(frozen=True)
class VectorFft:
    fft: Fft

    @property
    def hann(self) -> Array:
        """In the order in which the first stage reads it."""
        parts = np.pad(self.fft.hann, (0, self.fft.zeros)).reshape(self.fft.first_radix, -1, _LANES)
        return Array("hann", INT16, parts.swapaxes(0, 1).ravel())

    @property
    def places(self) -> Array:
        """For each sample that starts a transform, the byte at which its result lies."""
        radix = self.fft.first_radix
        starts = np.argsort(self.fft.order[::radix]) * radix * _POINT_BYTES
        return Array("places", INT16, np.add.outer(starts, (0, 4)).ravel())

    def twiddles(self, span: int) -> Array:
        """Doubled products keep their high words, so these carry the rest of the shift."""
        steps = np.arange(span).reshape(-1, 1, 2) * np.array([[1], [3], [2]])
        pairs = np.stack(self.fft.twiddles(steps, 4 * span), axis=-1)
        return Array(f"twiddles{span}", INT32, pairs.ravel() << 31 - (TWIDDLE_BITS + 2))

    @property
    def turns(self) -> Array:
        """Four bins' cosines, and then their sines."""
        bins = np.arange(1, self.fft.points // 2 + 1).reshape(-1, _LANES)
        return Array("turns", INT16, np.hstack(self.fft.twiddles(bins, self.fft.size)).ravel())

    def measure(self) -> Helium:
        def write(code: Helium) -> None:
            code.legend |= {"r0": "samples", "r1": "extent", "r2": "sum", "q1, q2": "low, high"}
            code("ldrsh r12, [r0]")
            code("vdup.16 q1, r12")
            code("vdup.16 q2, r12")
            code("movs r2, #0")
            code.constant("r3", self.fft.size - self.fft.zeros)
            with code.each_lane("r3", 16):
                code("vldrh.u16 q0, [r0], #16")
                code("vmin.s16 q1, q1, q0")
                code("vaddva.s16 r2, q0")
                code("vmax.s16 q2, q2, q0")
            code("mov r3, r12")
            code("vminv.s16 r3, q1")
            code("vmaxv.s16 r12, q2")
            code("stm r1, {r2, r3, r12}")

        return Helium.of(write)

    def load(self) -> Helium:
        radix, size = self.fft.first_radix, self.fft.size
        sources = ["r0", "r6", "r7", "r3"][:radix]

        def write(code: Helium) -> None:
            code.legend |= {", ".join(sources): "samples", "r1": "mean", "r2": "shift"}
            code.legend |= {"r12": "points", "q7": "where two transforms go"}
            code("mov r12, r3")
            hann, places = code.argument(4, "r4", "hann"), code.argument(5, "r5", "places")
            code("negs r2, r2", "to the right")
            for number, source in enumerate(sources[1:], 1):
                code.add(source, "r0", 2 * number * size // radix)
            with code.loop(size // radix // _LANES, LOOP, "pairs of transforms"):
                for number, source in enumerate(sources):
                    code(f"vldrh.s32 q{number}, [{source}], #8")
                    code(f"vsub.i32 q{number}, q{number}, r1")
                    code(f"vldrh.s32 q4, [{hann}], #8")
                    code(f"vmul.i32 q{number}, q{number}, q4")
                    code(f"vshl.s32 q{number}, r2")
                code(f"vldrh.u32 q7, [{places}], #8")
                code("vadd.i32 q7, q7, r12")
                targets = [f"[q7, #{_POINT_BYTES * number}]" for number in range(radix)]
                if radix == 4:
                    _butterfly(code, targets)
                else:
                    for operation, target in zip(("vadd", "vsub"), targets, strict=True):
                        code(f"{operation}.i32 q2, q0, q1")
                        code(f"vstrw.32 q2, {target}")

        return Helium.of(write)

    def join(self, span: int) -> Helium:
        apart, groups = span * _POINT_BYTES, self.fft.points // (4 * span)

        def butterflies(code: Helium, sources: list[str], targets: list[str], held: bool) -> None:
            for number, twiddle in ((1, "q5"), (3, "q6"), (2, "q7")):
                code(f"vldrw.32 q4, {sources[number]}")
                if not held:
                    code(f"vldrw.32 {twiddle}, [r1], #16")
                code(f"vqdmladh.s32 q{number}, q4, {twiddle}")
                code(f"vqdmlsdhx.s32 q{number}, q4, {twiddle}")
            code(f"vldrw.32 q0, {sources[0]}")
            code("vshr.s32 q0, q0, #2")
            _butterfly(code, targets, "r2")

        def by_place(code: Helium) -> None:
            """Short transforms are many, so their twiddles stay in registers."""
            sources = [f"[r3, #{number * apart}]" for number in range(4)]
            step = f", #{4 * apart}" * (4 * apart <= _MOST_OFFSET)
            with code.loop(span // 2, "r12", "pairs of places"):
                for twiddle in ("q5", "q6", "q7"):
                    code(f"vldrw.32 {twiddle}, [r1], #16")
                code("mov r3, r0")
                with code.loop(groups, LOOP, "transforms"):
                    butterflies(code, sources, [f"[r3]{step}", *sources[1:]], held=True)
                    code.add("r3", "r3", 0 if step else 4 * apart)
                code.add("r0", "r0", VECTOR_BYTES)

        def by_transform(code: Helium) -> None:
            pointers = ["r0", "r3", "r4", "r5"]
            sources = [f"[{each}]" for each in pointers]
            with code.loop(groups, "r12", "transforms"):
                for number, pointer in enumerate(pointers[1:], 1):
                    code.add(pointer, "r0", number * apart)
                with code.loop(span // 2, LOOP, "pairs of places"):
                    butterflies(code, sources, [f"{each}, #16" for each in sources], held=False)
                if groups > 1:
                    code("mov r0, r5")
                    code.add("r1", "r1", -3 * apart)

        def write(code: Helium) -> None:
            code.legend |= {"r0": "points", "r1": "twiddles", "q0 to q3": "two points of each"}
            code("movs r2, #2", "makes up for rounding down")
            (by_place if 3 * apart <= _MOST_OFFSET else by_transform)(code)

        return Helium.of(write)

    def split(self) -> Helium:
        multiply, shifts = "vmul.i32", dict.fromkeys(("q0", "q1"), TWIDDLE_BITS - 1)
        if dropped := self.fft.dropped_bits:
            # The factors are raised until a product's high word is the part to keep.
            twiddles = 30 - TWIDDLE_BITS
            odds = 32 - dropped - twiddles
            multiply, shifts = "vmulh.s32", {"q2": twiddles, "q3": twiddles, "q4": odds, "q5": odds}

        def write(code: Helium) -> None:
            code.legend |= {"r0": "four low bins", "r1": "turns", "q7": "their mirrors"}
            code.add("r2", "r0", (self.fft.points + _LANES - 1) * _POINT_BYTES)
            code("vddup.u32 q7, r2, #8")
            code.add("r0", "r0", _POINT_BYTES)
            with code.loop(self.fft.points // 2 // _LANES, LOOP):
                code("vld20.32 {q0, q1}, [r0]")
                code("vld21.32 {q0, q1}, [r0]")
                code("vldrw.32 q2, [q7, #-32]!")
                code("vhsub.s32 q5, q2, q0", "the odd samples' transform")
                code("vldrw.32 q3, [q7, #4]")
                code("vhadd.s32 q4, q1, q3")
                code("vadd.i32 q0, q0, q2", "the even samples'")
                code("vldrh.s32 q2, [r1], #8")
                code("vsub.i32 q1, q1, q3")
                code("vldrh.s32 q3, [r1], #8")
                for register, shift in shifts.items():
                    code(f"vshl.i32 {register}, {register}, #{shift}")
                code(f"{multiply} q6, q4, q2")
                code(f"{multiply} q2, q5, q2")
                code(f"{multiply} q5, q5, q3")
                code("vadd.i32 q6, q6, q5", "the odd, turned")
                code(f"{multiply} q4, q4, q3")
                code("vsub.i32 q2, q2, q4")
                self._bins(code, "vsub", "q4", "q5")
                code("vstrw.32 q4, [q7]")
                if self.fft.fine_bits:
                    code("vstrw.32 q5, [q7, #4]")
                self._bins(code, "vadd", "q0", "q1")
                code("vst20.32 {q0, q1}, [r0]")
                code("vst21.32 {q0, q1}, [r0]!")

        return Helium.of(write)

    def _bins(self, code: Helium, operation: str, re: str, im: str) -> None:
        """Leaves their parts or, without fine bits, their powers in `re`."""
        for part, even, odd in ((re, "q0", "q6"), (im, "q1", "q2")):
            code(f"{operation}.i32 {part}, {even}, {odd}")
            code(f"vrshr.s32 {part}, {part}, #{TWIDDLE_BITS + 2 - self.fft.dropped_bits}")
            if not self.fft.fine_bits:
                code(f"vmul.i32 {part}, {part}, {part}")
        if not self.fft.fine_bits:
            code(f"vadd.i32 {re}, {re}, {im}")


def _butterfly(code: Helium, targets: list[str], nudge: str | None = None) -> None:
    """Of q0 to q3. The first target comes last, as it may move the others' pointer."""
    code("vadd.i32 q4, q0, q2")
    code("vsub.i32 q0, q0, q2")
    code("vadd.i32 q2, q1, q3")
    code("vsub.i32 q1, q1, q3")
    for number, step in (
        (1, "vcadd.i32 q3, q0, q1, #270"),
        (3, "vcadd.i32 q3, q0, q1, #90"),
        (2, "vsub.i32 q3, q4, q2"),
        (0, "vadd.i32 q3, q4, q2"),
    ):
        code(step)
        if nudge and not number:
            code(f"vadd.i32 q3, q3, {nudge}")
        code(f"vstrw.32 q3, {targets[number]}")


@dataclass(frozen=True)
class VectorBands:
    signal: Bands

    @property
    def _segments(self) -> list[np.ndarray]:
        """The shares between each two corners, from bin 0.

        A whole share has no multiplier. Its bin goes to the next segment, with a share of none.
        """
        shares = np.append(0, self.signal.shares)
        whole = [np.sum(each >> SHARE_BITS) for each in np.split(shares, self.signal.corners[1:-1])]
        ends = np.subtract(self.signal.corners[1:], whole)
        return np.split(shares % (1 << SHARE_BITS), ends)[:-1]

    @property
    def lengths(self) -> Array:
        return Array("lengths", INT16, np.array(list(map(len, self._segments))))

    @property
    def shares(self) -> Array:
        """As fractions of a word, in whole vectors."""
        padded = np.concatenate([np.pad(each, (0, -len(each) % _LANES)) for each in self._segments])
        return Array("shares", CType(32, signed=False), padded << 32 - SHARE_BITS)

    def sums(self) -> Helium:
        def write(code: Helium) -> None:
            code.legend |= {"r0": "points", "r1": "shares", "r2": "lengths", "r3": "sums"}
            code.legend |= {"r4": "a band's sum", "r6": "the next band's"}
            code("mvn r4, #31")
            code("vidup.u32 q2, r4, #8", "a vector before the first bins")
            code("movs r6, #0")
            with code.loop(self.signal.bands + 1, "r12", "corners"):
                code("ldrh r5, [r2], #2")
                code("vadd.i32 q3, q2, r0")
                code("add r0, r0, r5, lsl #3")
                code("mov r4, r6")
                code("movs r6, #0")
                with code.each_lane("r5", 32):
                    code("vldrw.32 q0, [q3, #32]!")
                    code("vaddva.u32 r4, q0")
                    code("vldrw.32 q1, [r1], #16")
                    code("vmulh.u32 q1, q0, q1")
                    code("vaddva.u32 r6, q1")
                code("subs r4, r4, r6")
                code("str r4, [r3], #4")

        return Helium.of(write)
