"""Sums and products of two tensors on the Cortex-M0+, where gcc runs out of registers.

The core has no long multiply, so a multiplier of 31 bits is taken in two halves.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fixedbp.codegen.asm import thumb
from fixedbp.codegen.asm.thumb import Thumb
from fixedbp.codegen.kernels.scalar import requantize_thumb
from fixedbp.codegen.shared.c_types import INT32, INT64, CType
from fixedbp.codegen.shared.drivers import OUTPUT, Call
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.microkernel import Assembled
from fixedbp.codegen.shared.requantize.folded import Folded
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.unweighted import Pairs, Term, add_bias, in_pairs, short_lift, terms_of
from fixedbp.graph import Add, Mul
from fixedbp.numeric.arithmetic import MULTIPLIER_BITS

POINTERS, (INDEX, SUM, VALUE, FIRST, SECOND) = thumb.LOW[:3], thumb.LOW[3:]
_SKIPPED = 2  # instructions of a value's saturation, which few need


class Factor(NamedTuple):
    type: CType
    zero: int
    """What each value loses first."""
    term: Term
    lift: int = 0


class Scaling(NamedTuple):
    multiplier: int
    dropped: int
    """The low bits of its product that are never made: 0, 16 or 32."""
    rounds_twice: bool
    form: Folded


@dataclass(frozen=True)
class Elementwise(Assembled[Thumb]):
    template = "kernels/scalar/elementwise"

    length: int
    inputs: tuple[Factor, ...]
    bias: int | None
    """None for a product."""
    scaling: Scaling

    @property
    def name(self) -> str:
        return f"{'multiply' if self.bias is None else 'add'}_{self.length}"

    @property
    def plain_type(self) -> CType:
        """Of its C's arithmetic."""
        is_rounded = any(each.term.multiplier for each in self.inputs)
        return INT64 if is_rounded or self.bias or self.scaling.dropped else INT32

    def assemble(self) -> Thumb:
        (draft := _Writer(self, Thumb(is_thumb2=False))).value()
        return _Writer(self, Thumb(is_thumb2=False), draft.constants).function()


@dataclass
class _Writer:
    own: Elementwise
    code: Thumb
    constants: list[int] = field(default_factory=list)
    """A draft finds them. The first have high registers, and the others lie on the stack."""

    def function(self) -> Thumb:
        code, size = self.code, self.own.length * self.own.scaling.form.type.bytes
        held = thumb.HIGH[: len(self.constants)]
        code.legend = {
            " ".join(POINTERS): "the ends of the inputs and the output",
            INDEX: "the bytes that are left, negated",
            f"{SUM} {VALUE} {FIRST} {SECOND}": "the accumulator, an input, and their parts",
        } | ({" ".join(held): "constants"} if held else {})
        with code.frame([*thumb.LOW[4:], *held], list(map(str, self.constants[len(held) :]))):
            for number in self.constants:
                code.constant(FIRST, number)
                place = self._place(number)
                code(f"mov {place}, {FIRST}" if place in held else f"str {FIRST}, {place}")
            code.constant(INDEX, -size)
            for pointer in POINTERS:
                code(f"subs {pointer}, {pointer}, {INDEX}")
            code.label(1)
            with code.counted(self.own.length):
                self.value()
                code(f"adds {INDEX}, #{self.own.scaling.form.type.bytes}")
                code("bne 1b")
        return code

    def value(self) -> None:
        code, own, (multiplier, dropped, is_twice, form) = self.code, self.own, self.own.scaling
        for register, pointer, each in zip((SUM, VALUE), POINTERS, own.inputs, strict=False):
            load = thumb.load(each.type.bits, signed=each.type.signed)
            code(f"{load} {register}, [{pointer}, {INDEX}]")
            self._add(register, -each.zero)
            self._term(register, each)
        code(f"muls {SUM}, {VALUE}, {SUM}" if own.bias is None else f"adds {SUM}, {SUM}, {VALUE}")
        self._add(SUM, own.bias or 0)
        # TFLite's two roundings are one, after a nudge away from zero. A ReLU hides the sign.
        nudge, has_sign = is_twice << 14, is_twice and form.low < 0
        if dropped == 32:
            self._high_word(nudge, has_sign=has_sign)
        elif dropped:
            self._by_halves(SUM, multiplier, 0, 15 if has_sign else None)
        else:
            self._multiply(SUM, multiplier)
        self._add(SUM, form.addend + nudge * (dropped == 16))
        requantize_thumb.to_output(code, form, SUM, (VALUE, FIRST, SECOND))
        code(f"{thumb.STORE[form.type.bits]} {SUM}, [{POINTERS[-1]}, {INDEX}]")

    def _term(self, register: str, each: Factor) -> None:
        term = each.term
        self._multiply(register, each.lift or term.factor)
        if term.multiplier:
            self._by_halves(register, term.multiplier, 1 << 15, 0)
            self._add(register, 1 << term.shift - MULTIPLIER_BITS - 1)
            self.code(f"asrs {register}, {register}, #{term.shift - MULTIPLIER_BITS}")
        if term.sign == "-":
            self.code(f"negs {register}, {register}")

    def _by_halves(self, value: str, multiplier: int, plus: int, sign_bit: int | None) -> None:
        """(value * multiplier + plus) >> 16, less `1 << sign_bit` if the value is negative."""
        code, low = self.code, (multiplier + 0x8000) % 0x10000 - 0x8000
        self._product(FIRST, value, low)
        self._add(FIRST, plus)
        code(f"asrs {FIRST}, {FIRST}, #16")
        if sign_bit is not None:
            self._sign(SECOND, value, sign_bit)
            code(f"adds {FIRST}, {FIRST}, {SECOND}")
        self._multiply(value, multiplier - low >> 16)
        code(f"adds {value}, {value}, {FIRST}")

    def _high_word(self, nudge: int, *, has_sign: bool) -> None:
        """As templates/helpers/high_product.c.j2 has it."""
        code, (high, low) = self.code, divmod(self.own.scaling.multiplier, 0x10000)
        code(f"sxth {VALUE}, {SUM}", "the high word of the product, from halves")
        self._product(FIRST, VALUE, low)
        code(f"asrs {FIRST}, {FIRST}, #16")
        if has_sign:
            self._sign(SECOND, SUM, 15)
            code(f"adds {FIRST}, {FIRST}, {SECOND}")
        self._add(FIRST, nudge)
        code(f"subs {SUM}, {SUM}, {VALUE}")
        code(f"asrs {SUM}, {SUM}, #16")
        self._product(SECOND, SUM, low)
        code(f"adds {FIRST}, {FIRST}, {SECOND}")
        self._fetch(SECOND, high)
        code(f"muls {VALUE}, {SECOND}, {VALUE}")
        code(f"adds {FIRST}, {FIRST}, {VALUE}")
        code(f"asrs {FIRST}, {FIRST}, #16")
        code(f"muls {SUM}, {SECOND}, {SUM}")
        code(f"adds {SUM}, {SUM}, {FIRST}")

    def _sign(self, to: str, value: str, bit: int) -> None:
        self.code(f"asrs {to}, {value}, #31", "ties go away from zero")
        if bit:
            self.code(f"lsls {to}, {to}, #{bit}")

    def _product(self, to: str, value: str, number: int) -> None:
        self._fetch(to, number)
        self.code(f"muls {to}, {value}, {to}")

    def _multiply(self, value: str, number: int) -> None:
        if number < 0 or number.bit_count() != 1:
            self._fetch(SECOND, number)
            self.code(f"muls {value}, {SECOND}, {value}")
        elif number > 1:
            self.code(f"lsls {value}, {value}, #{number.bit_length() - 1}")

    def _add(self, value: str, number: int) -> None:
        if abs(number) <= 0xFF:
            self.code.adds(value, number, SECOND)
        elif (place := self._place(number)) in thumb.HIGH:
            self.code(f"add {value}, {place}")
        else:
            self._fetch(SECOND, number)
            self.code(f"adds {value}, {value}, {SECOND}")

    def _fetch(self, to: str, number: int) -> None:
        place = self._place(number)
        self.code(f"{'mov' if place in thumb.HIGH else 'ldr'} {to}, {place}")

    def _place(self, number: int) -> str:
        self.constants += [number] * (number not in self.constants)
        index = self.constants.index(number) - len(thumb.HIGH)
        return thumb.HIGH[index] if index < 0 else f"[sp, #{4 * index}]"


def add(spec: LayerSpec[Add]) -> Iterator[Kernel]:
    terms, bias = terms_of(spec.layer), add_bias(spec)
    inputs = [
        Factor(given.type, given.zero * bool(term.multiplier), term, short_lift(given, term))
        for given, term in zip(spec.operands, terms, strict=True)
    ]
    if len(terms) == 2 and bias is not None and all(e.lift for e in inputs if e.term.multiplier):
        pairs = Pairs(1, spec.shape.size, [each.name for each in spec.operands])
        yield from _kernels(spec, pairs, inputs, bias)


def mul(spec: LayerSpec[Mul]) -> Iterator[Kernel]:
    if pairs := in_pairs(spec):
        inputs = [Factor(each.type, each.zero, Term(1)) for each in spec.operands]
        yield from _kernels(spec, pairs, inputs, None)


def _scaling(spec: LayerSpec[Any]) -> Scaling | None:
    """The one with the fewest multiplies."""
    requant, reach = spec.node.requant, max(map(abs, spec.node.accumulator_bounds))
    multiplier, shift = int(requant.multipliers[0]), int(requant.shifts[0])
    is_twice = requant.rounding == "twice" and shift > MULTIPLIER_BITS
    for dropped, is_allowed in {0: not is_twice, 16: reach < 1 << 16, 32: reach <= 1 << 30}.items():
        lift = max(dropped + bool(dropped) - shift, 0)  # what rounds must lie in the bits made
        if is_allowed and (form := Folded.shifting(spec, shift + lift - dropped, 16)):
            most = (reach * multiplier << lift >> dropped) + abs(form.addend) + (1 << 17)
            if max(most, (multiplier << lift) + (1 << 15)) < 1 << 31 and not is_twice * lift:
                return Scaling(multiplier << lift, dropped, is_twice, form)
    return None


def _kernels(
    spec: LayerSpec[Any], pairs: Pairs, inputs: Sequence[Factor], bias: int | None
) -> Iterator[Kernel]:
    is_alike = all(x.type.bits == spec.output_type.bits and not x.packed for x in spec.operands)
    if not (scaling := spec.core.instruction_set == "thumb1" and is_alike and _scaling(spec)):
        return
    values = Elementwise(pairs.length, tuple(inputs), bias, scaling)
    yield Kernel(
        spec,
        "elementwise",
        "value by value, with its constants in registers",
        pairs.driver(Call(values, *pairs.inputs, OUTPUT)),
        lambda _: pairs.instructions(values.instructions() - _SKIPPED * pairs.length),
        fuses=True,
        in_place=True,
        code_bytes=8 if pairs.calls == 1 else 48,
        stack_bytes=144,
    )
