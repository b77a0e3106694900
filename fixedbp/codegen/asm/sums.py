"""Straight-line additions and subtractions: for numpy, for C, and for registers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from fixedbp.numeric.arithmetic import Ints

_TERM = r"(?:(\d+) \* )?(\w+)"
_STEP = re.compile(rf"(\w+) = (?:{_TERM} ([-+]) )?{_TERM}")


class Term(NamedTuple):
    name: str
    shift: int = 0


class Step(NamedTuple):
    """name = left + right, or left - right; or with no `left`, only `right`."""

    name: str
    left: Term | None
    sign: str
    right: Term

    @property
    def operands(self) -> list[str]:
        return [term.name for term in (self.left, self.right) if term]


@dataclass(frozen=True)
class Sums:
    inputs: tuple[str, ...]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]

    @classmethod
    def of(cls, inputs: str, steps: str, outputs: str) -> Self:
        """A step is like `a = b - 4 * c`. One of its terms may have a power of two."""

        def term(factor: str | None, name: str) -> Term:
            return Term(name, int(factor or 1).bit_length() - 1)

        parsed = (
            Step(m[1], term(m[2], m[3]) if m[3] else None, m[4] or "+", term(m[5], m[6]))
            for m in _STEP.finditer(steps)
        )
        return cls(tuple(inputs.split()), tuple(parsed), tuple(outputs.split()))

    def __call__(self, inputs: Sequence[Ints] | Ints) -> list[Ints]:
        values = dict(zip(self.inputs, inputs, strict=True))
        for name, left, sign, right in self.steps:
            first = values[left.name] << left.shift if left else 0
            values[name] = first + (values[right.name] << right.shift) * int(f"{sign}1")
        return [values[name] for name in self.outputs]

    def with_separate_shifts(self) -> "Sums":
        """For a core that shifts no operand."""
        steps = []
        for step in self.steps:
            terms = [step.left, step.right]
            for side, term in enumerate(terms):
                if step.left and term and term.shift:
                    steps.append(Step(name := f"{step.name} shifted", None, "+", term))
                    terms[side] = Term(name)
            steps.append(step._replace(left=terms[0], right=terms[1] or step.right))
        return Sums(self.inputs, tuple(steps), self.outputs)

    def without_shifts(self) -> "Sums":
        """For SIMD lanes, which can only add. A value is doubled once, however often it is used."""
        steps: dict[str, Step] = {}

        def doubled(term: Term, name: str = "") -> Term:
            if not term.shift:
                return term
            half, name = doubled(Term(term.name, term.shift - 1)), name or str(term)
            steps.setdefault(name, Step(name, half, "+", half))
            return Term(name)

        for name, left, sign, right in self.steps:
            if left:
                steps[name] = Step(name, doubled(left), sign, doubled(right))
            else:
                doubled(right, name)
        return Sums(self.inputs, tuple(steps.values()), self.outputs)

    def in_order(self) -> Iterator[Step | int]:
        """The steps; and among them the number of each output in turn, as soon as it is known."""
        known, waiting = set(self.inputs), list(enumerate(self.outputs))
        for step in (None, *self.steps):
            if step:
                known.add(step.name)
                yield step
            while waiting and waiting[0][1] in known:
                yield waiting.pop(0)[0]
