"""Calls to emitted functions, whoever runs them, and the comparison of their answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.plan.tiling.candidates import WORD_BYTES

T = TypeVar("T")
Arrays: TypeAlias = NDArray[Any] | tuple[NDArray[Any], ...]

PAINT = b"\xa5"
"""What memory holds where a function may count on nothing."""
GUARD_BYTES = 32


@dataclass(frozen=True)
class Function:
    """`name(work, state, inputs..., numbers..., outputs...)`, unprefixed. Parts are optional."""

    name: str
    takes_input: bool = True
    numbers: int = 0
    gives_output: bool = True
    returns: bool = False
    takes_workspace: bool = False
    stands_for: str = ""
    """The emitted function that it tests, if it is a harness's."""
    is_repeatable: bool = True
    """Whether a call may be cut short and made again, as gauging its stack may need."""

    @property
    def title(self) -> str:
        return self.stands_for or self.name


class State(NamedTuple):
    """A `model_state_t` around one call. Each is one record, with a field for each member."""

    before: NDArray[np.void]
    after: NDArray[np.void]


class Array(NamedTuple):
    """An argument's memory before a call."""

    data: bytes
    alignment: int
    is_written: bool


@dataclass(frozen=True, eq=False)
class Invocation:
    """One call, and what the simulator says it gives. Arrays have the C type's dtype.

    It brings its own state, so calls can run in any order, and again.
    """

    function: Function
    sample: str
    input: Arrays = field(default_factory=lambda: np.zeros(0, np.uint8))
    output: Arrays = field(default_factory=lambda: np.zeros(0, np.uint8))
    result: int | None = None
    numbers: tuple[int, ...] = ()
    effort: int = 1
    """About how many inferences it takes, which sets how long it may run."""
    state: State | None = None
    at_words: tuple[bool, ...] = ()
    """Which of the inputs and outputs start at a word, as a layer's may in the workspace."""

    @cached_property
    def inputs(self) -> tuple[NDArray[Any], ...]:
        return _each(self.input) * self.function.takes_input

    @cached_property
    def outputs(self) -> tuple[NDArray[Any], ...]:
        return _each(self.output) * self.function.gives_output

    @property
    def input_bytes(self) -> int:
        return sum(each.nbytes for each in self.inputs)

    @property
    def output_bytes(self) -> int:
        return sum(each.nbytes for each in self.outputs)

    @property
    def state_bytes(self) -> int:
        return self.state.before.nbytes if self.state else 0

    @property
    def arrays(self) -> list[Array]:
        """In the order of the arguments."""
        states = [self.state.before] if self.state else []
        arrays = [
            *(Array(each.tobytes(), each.itemsize, False) for each in self.inputs),
            *(Array(PAINT * each.nbytes, each.itemsize, True) for each in self.outputs),
        ]
        for n in np.flatnonzero(self.at_words):
            arrays[n] = arrays[n]._replace(alignment=max(arrays[n].alignment, WORD_BYTES))
        return [Array(each.tobytes(), Interface.STATE_ALIGNMENT, True) for each in states] + arrays

    def arguments(self, workspace: T, arrays: Sequence[T], numbers: Sequence[T]) -> list[T]:
        """These in order, be they addresses or names."""
        first = len(arrays) - len(self.outputs)
        work = [workspace] * self.function.takes_workspace
        return [*work, *arrays[:first], *numbers, *arrays[first:]]


@dataclass(frozen=True)
class Answer:
    result: int
    output: bytes
    """Any state, and then the outputs, end to end."""


def differences(
    calls: Sequence[Invocation], answers: Sequence[Answer], name: str
) -> dict[str, str]:
    """For each sample that differs, its first difference in words."""
    found: dict[str, str] = {}
    for call, answer in zip(calls, answers, strict=True):
        if call.sample not in found and (text := next(_differences(call, answer), None)):
            found[call.sample] = f"{call.sample}: {name}_{call.function.title} {text}"
    return found


def _differences(call: Invocation, answer: Answer) -> Iterator[str]:
    if call.result is not None and answer.result != call.result:
        yield f"returns {answer.result}, the simulator {call.result}"
    at, pairs = call.state_bytes, {}
    for number, right in enumerate(call.outputs):
        place = f"output{number}[{{}}]" if call.outputs[1:] else "output {}"
        pairs[place] = np.frombuffer(answer.output, right.dtype, right.size, at), right.ravel()
        at += right.nbytes
    if call.state:
        after = call.state.after
        left = np.frombuffer(answer.output, after.dtype, 1)
        for member in after.dtype.names or ():
            pairs[f"state->{member}[{{}}]"] = left[member][0], after[member][0]
    for place, (given, right) in pairs.items():
        if given.tobytes() != right.tobytes():
            index = int(np.argmax(given != right))
            yield f"gives {given[index]} for {place.format(index)}, the simulator {right[index]}"


def _each(arrays: Arrays) -> tuple[NDArray[Any], ...]:
    return arrays if isinstance(arrays, tuple) else (arrays,)
