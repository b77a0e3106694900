"""`sliding` on the Cortex-M0+ and M3. The weights wait on the stack, and LDM brings three."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fixedbp.codegen.asm import thumb
from fixedbp.codegen.asm.builder import braces
from fixedbp.codegen.asm.thumb import Thumb
from fixedbp.codegen.kernels.scalar import requantize_thumb
from fixedbp.codegen.kernels.scalar.loops import Load, SlidingLoop, Step

INPUT, VALUE, WEIGHTS = thumb.LOW[:3]
PRODUCTS = thumb.LOW[3:6]
DONE, SPARE = PRODUCTS[:2]
OUTPUT = thumb.HIGH[0]
ACCS = (*thumb.LOW[6:], *thumb.HIGH[1:])

_CHANNEL, _LINE, _STEP, _SKIP = range(1, 5)
_BYTE_REACH, _ADD_REACH = 31, 7  # of LDRB, and of ADDS to another register, before Thumb-2


def sliding(loop: SlidingLoop, *, is_thumb2: bool) -> Thumb:
    return _ThumbSliding(loop.in_bytes, Thumb(is_thumb2=is_thumb2)).assemble()


@dataclass
class _ThumbSliding:
    loop: SlidingLoop
    code: Thumb
    homes: dict[str, str] = field(init=False)
    """The high registers of the most used numbers. The others are on the stack."""

    @property
    def output_step(self) -> int:
        return self.loop.output_step * self.loop.output_bytes

    def assemble(self) -> Thumb:
        code, loop = self.code, self.loop
        accs, distances = ACCS[: loop.accs], self._distances()
        uses = Counter({_named(distance): count for distance, count in distances.items()})
        uses["start"] = sum(count for _, count in loop.steps)
        if repeats := sum(count for _, count in loop.turns if count > 1):
            uses["stop"] = repeats
        free = [register for register in ACCS[2:] if register not in accs]
        self.homes = dict(zip((name for name, _ in uses.most_common()), free, strict=False))
        code.legend = {
            INPUT: "the next input",
            VALUE: "an input" + ", less the zero point" * bool(loop.zero),
            WEIGHTS: "the next weights",
            " ".join(PRODUCTS): "weights and products",
            " ".join(accs): "the accumulators of the next outputs",
            OUTPUT: f"how far the output is from {INPUT}",
        } | {register: _MEANINGS.get(name, name) for name, register in self.homes.items()}
        locals = [*map(str, loop.taps), "channels", "left", "multiplier", "shift"]
        locals += [name for name in uses if name not in self.homes]
        used, arguments = [*accs, *self.homes.values()], ("input", "output", "records", "lines")
        with code.frame([*thumb.LOW[4:], *used], locals, arguments):
            for distance in distances:
                code.constant(SPARE, distance)
                self._keep(_named(distance), SPARE)
            if loop.channels > 1:
                code.constant(SPARE, loop.channels)
                code(f"str {SPARE}, {code.slot('channels')}")
                code.label(_CHANNEL)
            self._unpack()
            self._start_channel()
            self._line()
            if loop.channels > 1:
                code.count_down("channels", SPARE, _CHANNEL)
        return code

    def _distances(self) -> Counter[int]:
        """Those that no instruction can hold, and how often a line adds each."""
        counts = Counter[int]()
        for step, count in self.loop.steps:
            moves = [move for move, _ in self._moves(step) if abs(move) > 0xFF]
            for distance in filter(None, [*moves, self.output_step - step.advance]):
                counts[distance] += count
        return counts

    def _keep(self, name: str, register: str) -> None:
        home = self.homes.get(name)
        self.code(f"mov {home}, {register}" if home else f"str {register}, {self.code.slot(name)}")

    def _held(self, name: str) -> str:
        """A register that holds this number."""
        if name not in self.homes:
            self.code(f"ldr {SPARE}, {self.code.slot(name)}")
        return self.homes.get(name, SPARE)

    def _unpack(self) -> None:
        code, loop = self.code, self.loop
        code(f"ldr {WEIGHTS}, {code.slot('records')}", "unpack the channel's constants")
        if loop.requantization:
            code(f"ldmia {WEIGHTS}!, {braces([VALUE, *PRODUCTS][: loop.requantization.words])}")
        else:
            code(f"movs {VALUE}, #0")
        self._keep("start", VALUE)
        if loop.requantization and loop.requantization.is_wide:
            code(f"str {PRODUCTS[0]}, {code.slot('multiplier')}")
            code(f"str {PRODUCTS[1]}, {code.slot('shift')}")
        for unit in range(loop.requantization_words, loop.record_units):
            taps = sorted(tap for tap in loop.taps if loop.place(tap)[0] == unit)
            if loop.unit.bits == 32:
                code(f"ldmia {WEIGHTS}!, {braces([VALUE])}")
            elif taps:
                if unit > _BYTE_REACH:
                    code(f"movs {VALUE}, #{unit}")
                code(f"ldrb {VALUE}, [{WEIGHTS}, {VALUE if unit > _BYTE_REACH else f'#{unit}'}]")
            for tap in taps:
                self._extract(32 - loop.bits - loop.place(tap)[1])
                if loop.scales_weights:
                    code(f"muls {SPARE}, {PRODUCTS[0]}, {SPARE}")
                code(f"str {SPARE}, {code.slot(str(tap))}")
        if loop.channels > 1:
            code(f"str {WEIGHTS}, {code.slot('records')}")

    def _extract(self, bits_above: int) -> None:
        if bits_above + self.loop.bits == 32 and self.loop.bits >= 8:
            self.code(f"sxt{'b' if self.loop.bits == 8 else 'h'} {SPARE}, {VALUE}")
            return
        if self.code.is_thumb2:
            bits = self.loop.bits
            self.code(f"sbfx {SPARE}, {VALUE}, #{32 - bits - bits_above}, #{bits}")
            return
        if bits_above:
            self.code(f"lsls {SPARE}, {VALUE}, #{bits_above}")
        self.code(f"asrs {SPARE}, {SPARE if bits_above else VALUE}, #{32 - self.loop.bits}")

    def _start_channel(self) -> None:
        code, loop = self.code, self.loop
        code(f"ldr {INPUT}, {code.slot('input')}")
        code(f"ldr {DONE}, {code.slot('output')}")
        if loop.channels > 1:
            if loop.input_step:
                step = f"#{loop.input_step}"
                if loop.input_step > _ADD_REACH:
                    code(f"movs {SPARE}, {step}")
                code(f"adds {SPARE}, {INPUT}, {SPARE if loop.input_step > _ADD_REACH else step}")
                code(f"str {SPARE}, {code.slot('input')}")
            code(f"adds {SPARE}, {DONE}, #{self.loop.output_bytes}")
            code(f"str {SPARE}, {code.slot('output')}")
        code(f"subs {DONE}, {DONE}, {INPUT}")
        code.adds(DONE, -self.output_step, SPARE)
        code(f"mov {OUTPUT}, {DONE}")
        code(f"ldr {SPARE}, {code.slot('lines')}")
        code(f"str {SPARE}, {code.slot('left')}")

    def _line(self) -> None:
        code, loop = self.code, self.loop
        code.label(_LINE)
        for register in ACCS[: loop.accs - 1]:
            code(f"mov {register}, {self._held('start')}")
        for steps, count in loop.turns:
            if count > 1:
                code.constant(SPARE, count * len(steps) * steps[0].advance)
                code(f"adds {SPARE}, {SPARE}, {INPUT}")
                self._keep("stop", SPARE)
                code.label(_STEP)
            for step in steps:
                self._step(step)
            if count > 1:
                code(f"cmp {INPUT}, {self._held('stop')}")
                code(f"bne {_STEP}b")
        code.count_down("left", SPARE, _LINE)

    def _step(self, step: Step) -> None:
        code, loop = self.code, self.loop
        if step.accs == loop.accs:
            code(f"mov {ACCS[loop.accs - 1]}, {self._held('start')}")
        *moves, (onward, _) = self._moves(step)
        pointed = None
        for load, (move, offset) in zip(step.loads, moves, strict=True):
            self._move(move)
            address, type = f"[{INPUT}, #{offset}]", loop.input_type
            code.load(VALUE, address, type.bits, signed=type.signed, less=loop.zero)
            if load is step.loads[-1]:
                self._products(load, step.accs, pointed)
            elif loop.skips(load):
                code.skip_if_zero(VALUE, _SKIP, has_flags=bool(loop.zero))
                self._products(load, 0, pointed)
                code.label(_SKIP)
                pointed = None
            else:
                pointed = self._products(load, 0, pointed)
        if not step.loads:
            self._pass_on(range(step.accs))
        self._move(onward)
        self._store(self.output_step - step.advance)

    def _move(self, distance: int) -> None:
        if abs(distance) > 0xFF:
            self.code(f"add {INPUT}, {self._held(_named(distance))}")
        else:
            self.code.adds(INPUT, distance, SPARE)

    def _products(self, load: Load, passing: int, pointed: int | None) -> int | None:
        """A step's last load passes so many accumulators on by a register, the first to DONE.

        Gives the weight that WEIGHTS then points to.
        """
        code, order, passed = self.code, self.loop.taps, 0
        left = [(sum, order.index(tap)) for sum, tap in load.taps]
        while left:
            if passing:
                self._pass_on(range(passed, left[0][0]))
            registers = PRODUCTS[bool(passing and left[0][0]) :]
            group = _neighbours(left[: len(registers)])
            left, first = left[len(group) :], group[0][1]
            if len(group) == 1:
                code(f"ldr {registers[0]}, [sp, #{4 * first}]")
            else:
                if pointed != first:
                    code(f"add {WEIGHTS}, sp, #{4 * first}")
                code(f"ldmia {WEIGHTS}!, {braces(registers[: len(group)])}")
                pointed = first + len(group)
            for (sum, _), product in zip(group, registers, strict=False):
                if passing:
                    self._pass_on(range(max(passed, group[0][0]), sum))
                    passed = sum + 1
                self._add_product(_after(sum) if passing else ACCS[sum], ACCS[sum], product)
        self._pass_on(range(passed, passing))
        return pointed

    def _pass_on(self, accs: range) -> None:
        for sum in accs:
            self.code(f"mov {_after(sum)}, {ACCS[sum]}")

    def _add_product(self, to: str, sum: str, product: str) -> None:
        if self.code.is_thumb2:
            self.code(f"mla {to}, {product}, {VALUE}, {sum}")
            return
        self.code(f"muls {product}, {VALUE}, {product}")
        if to == sum:
            self.code(f"add {to}, {product}")
        elif to in thumb.LOW and sum in thumb.LOW:
            self.code(f"adds {to}, {sum}, {product}")
        else:
            self.code(f"add {product}, {sum}")
            self.code(f"mov {to}, {product}")

    def _store(self, drift: int) -> None:
        code, form = self.code, self.loop.requantization
        if form:
            constants, spares = map(code.slot, ("multiplier", "shift")), (VALUE, *PRODUCTS[1:])
            requantize_thumb.to_output(code, form, DONE, spares, *constants)
        if drift:
            code(f"add {OUTPUT}, {self._held(_named(drift))}")
        if not self.code.is_thumb2:
            code(f"mov {SPARE}, {OUTPUT}")
        index = OUTPUT if self.code.is_thumb2 else SPARE
        code(f"{thumb.STORE[8 * self.loop.output_bytes]} {DONE}, [{INPUT}, {index}]")

    def _moves(self, step: Step) -> Iterator[tuple[int, int]]:
        """For each load, how far the pointer must first move, and the offset; then one more."""
        at, reach = 0, 4095 if self.code.is_thumb2 else _BYTE_REACH * self.loop.input_type.bytes
        for load in step.loads:
            move = 0 if 0 <= load.offset - at <= reach else load.offset - at
            at += move
            yield move, load.offset - at
        yield step.advance - at, 0


_MEANINGS = {"start": "what each sum starts from", "stop": "where the inputs of a loop end"}


def _named(distance: int) -> str:
    return f"a step of {distance}"


def _after(sum: int) -> str:
    """Where a sum is, after a step."""
    return ACCS[sum - 1] if sum else DONE


def _neighbours(weights: Sequence[tuple[int, int]]) -> Sequence[tuple[int, int]]:
    """The first of these that follow each other on the stack."""
    apart = (n for n, (_, place) in enumerate(weights) if place != weights[0][1] + n)
    return weights[: next(apart, len(weights))]
