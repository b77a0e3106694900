"""The constants of adds, products and pools, as every family needs them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fixedbp.codegen.shared.c_types import Array
from fixedbp.codegen.shared.drivers import INPUT, INPUT2, Call, Driver, Flat, Pixels
from fixedbp.codegen.shared.spec import LayerSpec, Operand
from fixedbp.graph import Add, Mul, Pool, Shape
from fixedbp.numeric.arithmetic import MULTIPLIER_BITS

_CALL_COST = 6  # instructions


@dataclass(frozen=True)
class Term:
    """sign * round_twice(value * factor, multiplier, shift); with no multiplier, no rounding."""

    factor: int
    multiplier: int = 0
    shift: int = 0
    sign: str = "+"


def terms_of(add: Add) -> list[Term]:
    def rounded(factor: int, shift: int) -> Term:
        lifted = factor << add.lift
        if shift == MULTIPLIER_BITS and not lifted % (1 << shift):
            return Term(lifted >> shift)
        return Term(1 << add.lift, abs(factor), shift, "+" if factor > 0 else "-")

    factors = list(map(int, add.factors))
    return list(map(rounded, factors, add.shifts) if add.shifts else map(Term, factors))


def short_lift(given: Operand, term: Term) -> int:
    """What a rounded term's input is multiplied by first, if two short products then give it.

    It is 0 for any other term.
    """
    lift = term.factor >> 15
    reach = max(map(abs, given.tensor.centred_range)) * lift
    fits = reach <= 1 << 15 and term.multiplier < (1 << 31) - (1 << 15)
    return lift * (fits and MULTIPLIER_BITS < term.shift < 61)


def add_bias(spec: LayerSpec[Add]) -> int | None:
    """The addend, less the zero points of unrounded terms. None if channels differ in anything."""
    if spec.node.requant.varying or len(spec.layer.addends) > 1:
        return None
    pairs = zip(spec.operands, terms_of(spec.layer), strict=True)
    zeros = sum(operand.zero * term.factor for operand, term in pairs if not term.multiplier)
    return int(sum(spec.layer.addends)) - zeros


class Pairs(NamedTuple):
    """How a product's factors lie: so many runs of one length, side by side."""

    calls: int
    length: int
    inputs: list[str]

    def driver(self, call: Call) -> Driver:
        return Pixels(calls=[call]) if self.calls > 1 else Flat(calls=[call])

    def instructions(self, each_call: float) -> float:
        return self.calls * (_CALL_COST + each_call)


def in_pairs(spec: LayerSpec[Mul]) -> Pairs | None:
    """One input may be a single pixel, as in squeeze-and-excite. None if channels differ."""
    shapes, pixel = set(spec.layer.shapes), Shape(1, 1, spec.shape.channels)
    if not shapes <= {spec.shape, pixel} or spec.node.requant.varying:
        return None
    length = spec.shape.channels if len(shapes) > 1 else spec.shape.size
    moving = zip(spec.operands, (INPUT, INPUT2), strict=True)
    inputs = [at if each.shape == spec.shape else each.name for each, at in moving]
    return Pairs(spec.shape.size // length, length, inputs)


def pool_tables(spec: LayerSpec[Pool]) -> dict[str, Array]:
    """Where windows at the edges count fewer values, and so have other factors."""
    return {kind: Array.of(f"{spec.name}_{kind}", each) for kind, each in spec.layer.tables.items()}


def selects_inputs(spec: LayerSpec[Pool]) -> bool:
    """Whether each output is one of the inputs, as it is stored, so that nothing requantizes."""
    pool, requant, given = spec.layer, spec.node.requant, spec.input
    is_alike = spec.result_type == given.type and not spec.gives_accumulators
    if not (is_alike and pool.keeps_values) or any(pool.addends) or requant.varying:
        return False
    stored = np.arange(given.tensor.range[0], given.tensor.range[1] + 1)[:, None]
    one = replace(requant, multipliers=requant.multipliers[:1], shifts=requant.shifts[:1])
    return bool((one(stored - given.zero) == stored).all())
