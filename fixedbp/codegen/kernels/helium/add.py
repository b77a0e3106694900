"""Sums and products of two tensors, and activations that stand alone, four values to a vector."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fixedbp.codegen.kernels.helium import requantize
from fixedbp.codegen.kernels.helium.builder import (
    LOOP,
    VECTORS,
    Helium,
    VectorMicrokernel,
    VectorPointer,
    vector_kernel,
)
from fixedbp.codegen.shared.c_types import CType, Struct
from fixedbp.codegen.shared.drivers import INPUT, INPUT2, OUTPUT, Call, Flat
from fixedbp.codegen.shared.kernel import Kernel
from fixedbp.codegen.shared.requantize.doubling import LANES, Doubling
from fixedbp.codegen.shared.spec import LayerSpec
from fixedbp.codegen.shared.unweighted import Pairs, Term, add_bias, in_pairs, terms_of
from fixedbp.graph import Add, Mul
from fixedbp.numeric.arithmetic import MULTIPLIER_BITS

_SCALARS = ("r4", "r5", "r6"), ("r7", "r8", "r10")
_SPARE = "r12"


@dataclass(frozen=True)
class _Operand:
    type: CType
    term: Term
    zero: int
    """What a rounded term or a factor loses first. The bias makes up for any other's."""
    is_single: bool = False
    """Whether it is a product's second factor, with one value for all of the first's."""


@dataclass(frozen=True)
class AddVectors(VectorMicrokernel):
    template = "kernels/helium/add"

    length: int
    operands: tuple[_Operand, ...]
    requantization: Doubling
    is_product: bool = False

    @property
    def name(self) -> str:
        return f"{'multiply' if self.is_product else 'add'}_{self.length}"

    @property
    def needs(self) -> tuple[Struct]:
        return (self.requantization.struct,)

    def write(self, code: Helium) -> None:
        count, kinds = len(self.operands), len(self.requantization.kinds)
        scaling, (values, spare, *free) = VECTORS[:kinds], VECTORS[kinds:]
        accs = free[:2]
        inputs = [VectorPointer(f"r{n}", each.type, 32) for n, each in enumerate(self.operands)]
        output = VectorPointer(f"r{count + 1}", self.requantization.type, 32)
        code.legend[" ".join(each.register for each in inputs)] = "the next inputs"
        code.legend |= {output.register: "the next outputs", " ".join(accs): "the accumulators"}
        requantize.load(code, self.requantization, f"r{count}", scaling)
        if (single := self.operands[-1]).is_single:
            gate = _SCALARS[1][0]
            code.load(
                gate, f"[{inputs.pop().register}]", single.type.bits, signed=single.type.signed
            )
            code.add(gate, gate, -single.zero)
        for operand, (factor, multiplier, zero) in zip(self.operands, _SCALARS, strict=False):
            if not self.is_product:
                code.constant(factor, operand.term.factor, "a factor")
            if operand.term.multiplier:
                code.constant(multiplier, operand.term.multiplier, "its multiplier")
            if operand.zero and not operand.is_single:
                code.constant(zero, operand.zero, "its zero point")

        def vectors(lanes: list[str], *, partial: bool = False) -> None:
            for total in lanes:
                for number, pointer in enumerate(inputs):
                    pointer.load(code, values if number else total, LANES, partial=partial)
                    self._add(code, number, total, values if number else total, spare)
                if single.is_single:
                    code(f"vmul.i32 {total}, {total}, {gate}")
            for total in requantize.apply(
                code, self.requantization, lanes, scaling, (spare, _SPARE), table=count + 2
            ):
                output.store(code, total, LANES, partial=partial)

        rounds, rest = divmod(self.length, len(accs) * LANES)
        code.repeat(
            rounds, LOOP, 1, lambda: vectors(accs), f"values, {len(accs) * LANES} at a time"
        )
        if rest >= LANES:
            vectors(accs[:1])
        if rest % LANES:
            code.keep_lanes(rest % LANES, 32, _SPARE)
            vectors(accs[:1], partial=True)

    def _add(self, code: Helium, number: int, total: str, values: str, spare: str) -> None:
        """The first operand's values are in `total` itself."""
        operand, (factor, multiplier, zero) = self.operands[number], _SCALARS[number]
        term = operand.term
        if number and not (term.multiplier or self.is_product):
            code(f"vmla.s32 {total}, {values}, {factor}")
            return
        if operand.zero:
            code(f"vsub.i32 {values}, {values}, {zero}")
        if not self.is_product:
            code(f"vmul.i32 {values}, {values}, {factor}")
        elif number:
            code(f"vmul.i32 {total}, {total}, {values}")
        if not term.multiplier:
            return
        code(f"vqrdmulh.s32 {values}, {values}, {multiplier}")
        if term.shift > MULTIPLIER_BITS:
            code(f"vshr.s32 {spare}, {values}, #31", "ties go away from zero")
            code(f"vadd.i32 {values}, {values}, {spare}")
            code(f"vrshr.s32 {values}, {values}, #{term.shift - MULTIPLIER_BITS}")
        if number:
            code(f"{'vadd' if term.sign == '+' else 'vsub'}.i32 {total}, {total}, {values}")
        elif term.sign == "-":
            code(f"vneg.s32 {total}, {total}")


def add(spec: LayerSpec[Add]) -> Iterator[Kernel]:
    form, bias, operands, reach = Doubling.of(spec), add_bias(spec), [], 0
    is_packed = any(each.packed for each in spec.operands)
    if not form or bias is None or is_packed or spec.layer.terms > len(_SCALARS):
        return
    for given, term in zip(spec.operands, terms_of(spec.layer), strict=True):
        lost = given.zero if term.multiplier else 0
        operands.append(_Operand(given.type, term, lost))
        largest = max(abs(end - lost) for end in given.tensor.range) * abs(term.factor)
        if term.multiplier and (term.shift < MULTIPLIER_BITS or largest >> 31):
            return
        reach += largest * term.multiplier >> term.shift if term.multiplier else largest
    if reach + abs(bias) + len(operands) < 1 << 31:
        vectors = AddVectors(spec.shape.size, tuple(operands), form)
        inputs, scaling = (
            (each.name for each in spec.operands),
            form.per_bias(spec, np.array([bias])),
        )
        call = Call(vectors, *inputs, scaling, OUTPUT, form.lookup_table(spec))
        driver, method = Flat(calls=[call], is_in_order=False), "four values at a time"
        yield vector_kernel(spec, "add", method, driver, vectors.instructions(), in_place=True)


def mul(spec: LayerSpec[Mul]) -> Iterator[Kernel]:
    """One input may have a single channel, as in spatial attention."""
    operands = [_Operand(each.type, Term(1), each.zero) for each in spec.operands]
    form, pairs, shapes = Doubling.of(spec), in_pairs(spec), spec.layer.shapes
    is_gated = set(shapes) == {spec.shape, spec.shape._replace(channels=1)}
    if is_gated and not (pairs or spec.node.requant.varying):
        step = 1 if shapes[0] == spec.shape else -1
        pairs = Pairs(spec.shape.pixels, spec.shape.channels, [INPUT, INPUT2][::step])
        whole, gate = operands[::step]
        operands = [whole, replace(gate, is_single=True)]
    if form and pairs and not any(each.packed for each in spec.operands):
        vectors = AddVectors(pairs.length, tuple(operands), form, is_product=True)
        scaling = form.per_bias(spec, np.array([0]))
        call = Call(vectors, *pairs.inputs, scaling, OUTPUT, form.lookup_table(spec))
        count = pairs.instructions(vectors.instructions())
        yield vector_kernel(
            spec, "mul", "four values at a time", pairs.driver(call), count, in_place=True
        )
