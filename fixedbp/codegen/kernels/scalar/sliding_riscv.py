"""`sliding` on RISC-V. Weights stay in registers, as far as those go, and then on the stack."""

from dataclasses import dataclass, field

from fixedbp.codegen.asm import riscv
from fixedbp.codegen.asm.riscv import Riscv
from fixedbp.codegen.kernels.scalar import requantize_riscv
from fixedbp.codegen.kernels.scalar.loops import Load, SlidingLoop, Step

FIRST_INPUT, FIRST_OUTPUT, RECORD, LINES = "a0", "a1", "a2", "a3"  # the arguments
INPUT, OUTPUT, VALUE, PRODUCT = "a4", "a5", "a6", "a7"

_CHANNEL, _LINE, _STEP, _SKIP = range(1, 5)
_MEANINGS = {
    "start": "what each sum starts from",
    "left": "the lines that are left",
    "stop": "where the inputs of a loop end",
    "end": "where the records end",
    "span": "the greatest result",
    "multiplier": "requantization's multiplier",
    "shift": "its second shift",
}


def sliding(loop: SlidingLoop) -> Riscv:
    return _RiscvSliding(loop.in_bytes).assemble()


@dataclass
class _RiscvSliding:
    loop: SlidingLoop
    code: Riscv = field(default_factory=Riscv)
    held: dict[str, str] = field(init=False)
    accs: list[str] = field(init=False)
    """The first is a step's output. The others are carried to the next."""
    weights: dict[int, str] = field(init=False)
    behind: dict[str, int] = field(default_factory=lambda: {INPUT: 0, OUTPUT: 0})
    """How far each pointer has yet to move. Offsets make up for that."""

    def assemble(self) -> Riscv:
        code, loop, free = self.code, self.loop, iter(riscv.FREE)
        self.held = dict(zip(list(_MEANINGS)[: 4 + loop.requantization_words], free, strict=False))
        self.accs = [next(free) for _ in range(loop.accs)]
        self.weights = dict(zip(loop.taps, free, strict=False))
        code.legend = {
            f"{FIRST_INPUT} {FIRST_OUTPUT} {RECORD}": "the channel's input, output and constants",
            f"{INPUT} {OUTPUT}": "the next input and output",
            f"{VALUE} {PRODUCT}": "an input, and its product",
            **{register: _MEANINGS[name] for name, register in self.held.items()},
            " ".join(self.accs): "the accumulators of the next outputs",
            " ".join(self.weights.values()): "weights",
        }
        used = [*self.held.values(), *self.accs, *self.weights.values()]
        with code.frame(used, len(loop.taps) - len(self.weights)):
            code.add(self.held["end"], RECORD, loop.record_bytes * loop.channels, PRODUCT)
            if loop.requantization:
                code(f"li {self.held['span']}, {loop.requantization.greatest}")
            code.label(_CHANNEL)
            self._unpack()
            code(f"mv {INPUT}, {FIRST_INPUT}")
            code(f"mv {OUTPUT}, {FIRST_OUTPUT}")
            code(f"mv {self.held['left']}, {LINES}")
            self._line()
            code.add(FIRST_INPUT, FIRST_INPUT, loop.input_step, PRODUCT)
            code(f"addi {FIRST_OUTPUT}, {FIRST_OUTPUT}, {loop.output_bytes}")
            code(f"addi {RECORD}, {RECORD}, {loop.record_bytes}")
            code(f"bne {RECORD}, {self.held['end']}, {_CHANNEL}b")
        return code

    def _slot(self, tap: int) -> str:
        return f"{4 * (self.loop.taps.index(tap) - len(self.weights))}(sp)"

    def _unpack(self) -> None:
        code, loop, held = self.code, self.loop, self.held
        for word, name in enumerate(("start", "multiplier", "shift")[: loop.requantization_words]):
            code(f"lw {held[name]}, {4 * word}({RECORD})")
        if not loop.requantization:
            code(f"li {held['start']}, 0")
        loaded = None
        for tap in sorted(loop.taps):
            (unit, shift), to = loop.place(tap), self.weights.get(tap, PRODUCT)
            if loop.bits >= 8:
                place = unit * loop.unit.bytes + shift // 8
                code.load(to, f"{place}({RECORD})", loop.bits, signed=True)
            else:
                if loaded != (loaded := unit):
                    code(
                        f"{riscv.LOAD[loop.unit.bits]} {VALUE}, {unit * loop.unit.bytes}({RECORD})"
                    )
                if above := 32 - loop.bits - shift:
                    code(f"slli {to}, {VALUE}, {above}")
                code(f"srai {to}, {to if above else VALUE}, {32 - loop.bits}")
            if loop.scales_weights:
                code(f"mul {to}, {to}, {held['multiplier']}")
            if tap not in self.weights:
                code(f"sw {to}, {self._slot(tap)}")

    def _line(self) -> None:
        code, held = self.code, self.held
        code.label(_LINE)
        for number, (steps, count) in enumerate(self.loop.turns):
            # Until the first step has made them, all accumulators are the start.
            carried = self.accs[1:] if number else []
            if count > 1:
                for register in self.accs[1:] if not number else ():
                    code(f"mv {register}, {held['start']}")
                self._catch_up()
                code.add(held["stop"], INPUT, count * len(steps) * steps[0].advance, PRODUCT)
                code.label(_STEP)
                for step in steps:
                    self._step(step, self.accs[1:])
                self._catch_up()
                code(f"bne {INPUT}, {held['stop']}, {_STEP}b")
            else:
                for index, step in enumerate(steps):
                    self._step(step, self.accs[1:] if index else carried)
        self._catch_up()
        code.count_down(held["left"], _LINE)

    def _catch_up(self) -> None:
        for pointer, distance in self.behind.items():
            self.code.add(pointer, pointer, distance, PRODUCT)
            self.behind[pointer] = 0

    def _address(self, pointer: str, offset: int, spare: str) -> str:
        if abs(distance := self.behind[pointer] + offset) > riscv.REACH:
            self.code.add(pointer, pointer, distance, spare)
            self.behind[pointer] = -offset
        return f"{self.behind[pointer] + offset}({pointer})"

    def _step(self, step: Step, carried: list[str]) -> None:
        """The first load also passes each sum on, by one register."""
        code, loop = self.code, self.loop
        before = [*carried, *[self.held["start"]] * loop.accs]
        passing = dict(step.loads[0].taps) if step.loads else {}
        if step.loads:
            self._load(step.loads[0])
        for sum in range(step.accs):
            if sum in passing:
                self._add_product(self.accs[sum], before[sum], passing[sum])
            else:
                code(f"mv {self.accs[sum]}, {before[sum]}")
        for load in step.loads[1:]:
            self._load(load)
            if loop.skips(load):
                code(f"beqz {VALUE}, {_SKIP}f")
            for sum, tap in load.taps:
                self._add_product(self.accs[sum], self.accs[sum], tap)
            if loop.skips(load):
                code.label(_SKIP)
        if loop.requantization:
            requantize_riscv.to_output(code, loop.requantization, self.accs[0], PRODUCT, self.held)
        store = riscv.STORE[8 * loop.output_bytes]
        code(f"{store} {self.accs[0]}, {self._address(OUTPUT, 0, PRODUCT)}")
        self.behind[INPUT] += step.advance
        self.behind[OUTPUT] += loop.output_step * loop.output_bytes

    def _load(self, load: Load) -> None:
        address, type = self._address(INPUT, load.offset, PRODUCT), self.loop.input_type
        self.code.load(VALUE, address, type.bits, signed=type.signed, less=self.loop.zero)

    def _add_product(self, to: str, sum: str, tap: int) -> None:
        if tap not in self.weights:
            self.code(f"lw {PRODUCT}, {self._slot(tap)}")
        self.code(f"mul {PRODUCT}, {VALUE}, {self.weights.get(tap, PRODUCT)}")
        self.code(f"add {to}, {sum}, {PRODUCT}")
