"""Sums of up to three tensors, and products of two."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from fixedbp.codegen.asm.thumb import Thumb, load, registers
from fixedbp.codegen.kernels.arm_dsp import requantize
from fixedbp.codegen.shared.c_types import CType
from fixedbp.codegen.shared.drivers import OUTPUT, Call, Driver, Flat
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.microkernel import Assembled
from fixedbp.codegen.shared.requantize.high_word import HighWord
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.unweighted import Term, add_bias, in_pairs, terms_of
from fixedbp.graph import Add, Layer, Mul
from fixedbp.numeric.arithmetic import MULTIPLIER_BITS, signed_bits

_MOST_INPUTS = 3  # with the output, as many pointers as come in registers
_UNROLL = 8
_CALL_COST = 3
*_FREE, _BIAS, _TURNS, _MULTIPLIER, _SIGN = registers(0, 14)


@dataclass(frozen=True)
class _Input:
    type: CType
    zero: int
    term: Term

    @property
    def lift(self) -> int:
        """Of a rounded term, with the bit that doubles it."""
        return self.term.factor.bit_length()


@dataclass(frozen=True)
class Elementwise(Assembled[Thumb]):
    template = "kernels/arm_dsp/elementwise"

    length: int
    inputs: tuple[_Input, ...]
    bias: int
    """What each sum starts from."""
    requantization: HighWord
    scaling: tuple[int, ...]
    """The multiplier and the shift, if requantization takes them."""
    unroll: int
    scale: int
    """The low zero bits that requantization wants of an accumulator."""
    is_product: bool = False

    @property
    def name(self) -> str:
        return f"{'multiply' if self.is_product else 'add'}_{self.length}"

    @property
    def _pointers(self) -> list[str]:
        return registers(0, len(self.inputs) + 1)

    @property
    def _factors(self) -> list[str]:
        return registers(len(self._pointers), len(self.inputs) * (not self.is_product))

    @property
    def _values(self) -> list[str]:
        return _FREE[len(self._pointers) + len(self._factors) :]

    def assemble(self) -> Thumb:
        code = Thumb()
        code.legend = {
            " ".join(self._pointers): "the next inputs and output",
            " ".join(self._values): "inputs and accumulators",
            _TURNS: "turns left",
        }
        with code.frame(registers(4, 8)):
            if not self.is_product:
                code.legend |= {" ".join(self._factors): "factors", _BIAS: "what a sum starts from"}
                for register, each in zip(self._factors, self.inputs, strict=True):
                    code.constant(register, each.term.multiplier or each.term.factor)
                code.constant(_BIAS, self.bias)
            if self.scaling:
                code.legend[f"{_MULTIPLIER} {_SIGN}"] = "the output's multiplier, and a sign"
                code.constant(_MULTIPLIER, self.scaling[0])
                requantize.prepare(code, self.requantization, _SIGN)
            in_turn = min(self.unroll, self.length)
            with code.loop(self.length // in_turn, _TURNS):
                self._outputs(code, in_turn)
            self._outputs(code, self.length % in_turn)
        return code

    def _outputs(self, code: Thumb, length: int) -> None:
        """As many at once as the registers hold: loads that follow each other take a cycle less."""
        count = len(self.inputs)
        constants = [_MULTIPLIER, *(f"#{shift}" for shift in self.scaling[1:])]
        at_once = len(self._values) // count
        for start in range(0, length, at_once):
            places = range(min(at_once, length - start))
            batch = [self._values[count * n : count * n + count] for n in places]
            for values in batch:
                for value, pointer, each in zip(values, self._pointers, self.inputs, strict=False):
                    instruction = load(each.type.bits, signed=each.type.signed)
                    code(f"{instruction} {value}, [{pointer}], #{each.type.bytes}")
            for values in batch:
                (self._product if self.is_product else self._sum)(code, values)
                requantize.rescale(code, values[0], self.scale)
                requantize.apply(code, self.requantization, values[0], constants, _SIGN)
                store, size = requantize.store(self.requantization), self.requantization.type.bytes
                code(f"{store} {values[0]}, [{self._pointers[-1]}], #{size}")

    def _product(self, code: Thumb, values: list[str]) -> None:
        for value, each in zip(values, self.inputs, strict=True):
            code.add(value, value, -each.zero)
        code(f"mul {values[0]}, {values[0]}, {values[1]}")

    def _sum(self, code: Thumb, values: list[str]) -> None:
        so_far = _BIAS
        for value, factor, each in zip(values, self._factors, self.inputs, strict=True):
            if each.term.multiplier:
                code.add(value, value, -each.zero)
                requantize.rescale(code, value, each.lift)
                sign = _SIGN if each.zero or each.type.signed else None
                requantize.round_twice(
                    code, value, [factor, f"#{each.term.shift - MULTIPLIER_BITS}"], sign, 0
                )
                code(f"{'add' if each.term.sign == '+' else 'sub'} {values[0]}, {so_far}, {value}")
            else:
                code(f"mla {values[0]}, {value}, {factor}, {so_far}")
            so_far = values[0]


def _takes(spec: LayerSpec[Layer]) -> bool:
    is_short = all(each.type.bits <= 16 and not each.packed for each in spec.operands)
    return is_short and spec.accumulator_type.bits == 32


def add(spec: LayerSpec[Add]) -> Iterator[Kernel]:
    requant, terms, bias = spec.node.requant, terms_of(spec.layer), add_bias(spec)
    if not _takes(spec) or bias is None or len(terms) > _MOST_INPUTS:
        return
    if requant.rounding == "twice" and requant.shifts[0] > MULTIPLIER_BITS:
        form: HighWord | None = HighWord.of(spec)
    else:
        form = HighWord.shifting(spec) if requant.multipliers[0] == 1 else None
    has_carries = all(term.shift > MULTIPLIER_BITS for term in terms if term.multiplier)
    rounded = (each for each in zip(spec.operands, terms, strict=True) if each[1].multiplier)
    fits = all(
        signed_bits(*x.tensor.centred_range) + t.factor.bit_length() <= 32 for x, t in rounded
    )
    if form and form.rounding and has_carries and fits and not form.index_bits:
        microkernel = _elementwise(spec, spec.shape.size, terms, form, bias + form.offset)
        call = Call(microkernel, *(each.name for each in spec.operands), OUTPUT)
        method = "value by value, with the factors in registers"
        yield _kernel(spec, "byte_add", method, Flat(calls=[call]), microkernel)


def mul(spec: LayerSpec[Mul]) -> Iterator[Kernel]:
    pairs, form = in_pairs(spec), HighWord.of(spec)
    if pairs and _takes(spec) and form.rounding and not form.index_bits:
        added = _elementwise(spec, pairs.length, [Term(1)] * 2, form, 0)
        microkernel = replace(added, is_product=True)
        driver = pairs.driver(Call(microkernel, *pairs.inputs, OUTPUT))
        yield _kernel(spec, "byte_mul", "value by value, several at a time", driver, microkernel)


def _elementwise(
    spec: LayerSpec[Any], length: int, terms: list[Term], form: HighWord, bias: int
) -> Elementwise:
    scale = form.scale_for(spec.node.requant, 0)
    scaling = tuple(int(each[0]) for each in form.per_channel(spec.node.requant, scale))
    inputs = tuple(_Input(x.type, x.zero, t) for x, t in zip(spec.operands, terms, strict=True))
    return Elementwise(length, inputs, bias, form, scaling, _UNROLL if spec.for_speed else 1, scale)


def _kernel(
    spec: LayerSpec[Any], name: str, method: str, driver: Driver, microkernel: Elementwise
) -> Kernel:
    calls = spec.shape.size // microkernel.length
    return Kernel(
        spec,
        name,
        method,
        driver,
        lambda _: calls * (_CALL_COST + 3 * (calls > 1) + microkernel.instructions()),
        fuses=True,
        in_place=True,
        code_bytes=8 if calls == 1 else 48,
        stack_bytes=48 if calls == 1 else 80,
    )
