"""Which arrays lie on the stack, and a bound on the stack of every emitted function.

Arrays are counted exactly. A compiler's frames get allowances, to which `verify` and the sweep of
builds hold them at -O2 and -Os.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from fixedbp.chips import SMALL_RAM
from fixedbp.codegen.plan.head import HeadPlan
from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.shared.spec import Operand
from fixedbp.codegen.targets import Target
from fixedbp.learning.options import Learning
from fixedbp.learning.spec import LearnerSpec
from fixedbp.models.camera import Camera
from fixedbp.models.model import QuantizedModel

_NETWORK_FRAMES = 96  # from model_run down to a layer
_MARGINS = {
    None: 128,  # for `portable`, whose frames may hold register windows or 64-bit words
    "arm": 96,  # clang now and then spills far more than gcc
}
# Each array past the second has a pointer to pass, save and spill, and in a test also padding.
_NETWORK_WORDS, _TEST_WORDS = 3, 4
_CALLER_FRAME = 64  # of a function that calls the network
_SOFTMAX_FRAMES = 192
_TEST_FRAMES = 128  # model_serve, and the self-test that it calls
_CONVERSION_FRAMES = 256
_PREPARE_BYTES, _SMALL_PREPARE_BYTES = 1920, 1400  # for any picture; where RAM is small
_CAMERA_BYTES = 576  # model_prepare_frame, with the taps of a strip
_STREAM_FRAMES, _LISTENER_FRAMES = 384, 96
_STATISTIC_BYTES = 6  # of a window, and its offset from a class
_LEARNING_FRAMES = 384
_NEURON_BYTES = 14  # while it learns: its accumulator, output and delta


def has_prepare(model: QuantizedModel) -> bool:
    """Whether it has a model_prepare.c, for a character or for a camera's frame."""
    return reads_characters(model) or bool(Camera.of(model))


def reads_characters(model: QuantizedModel) -> bool:
    front = model.source.front
    return bool(
        front.preparation and front.preparation.kind == "default" and front.scaling.is_identity
    )


@dataclass(frozen=True, eq=False)
class Callers:
    """The emitted functions beside the network. What they need depends on no kernel."""

    model: QuantizedModel
    target: Target
    prepare: bool = False
    learning: Learning | None = None

    @classmethod
    def of(
        cls,
        model: QuantizedModel,
        target: Target,
        prepare: bool = True,
        learning: Learning | None = None,
    ) -> Self:
        return cls(model, target, prepare and has_prepare(model), learning)

    @cached_property
    def _ends(self) -> Interface:
        return Interface.of(self.model.network)

    @property
    def state_bytes(self) -> int:
        return self._ends.state_bytes

    @cached_property
    def pointer_bytes(self) -> int:
        """Of the arguments that `model_run` has beyond one input and one output."""
        ends, word = self._ends, 4 if self.target.tuning.architecture else 8
        return word * (len(ends.inputs) + len(ends.outputs) + bool(ends.states) - 2)

    @cached_property
    def test_frames(self) -> int:
        return _TEST_FRAMES + _TEST_WORDS * self.pointer_bytes

    @cached_property
    def answer_bytes(self) -> int:
        """Of the logits in `model_probabilities`, or of the outputs in `model_score`."""
        source = self.model.source
        if source.classes:
            return len(source.classes) * HeadPlan(self.model).logit_type.bytes
        return self._ends.output_bytes * bool(source.head.anomaly)

    @cached_property
    def test_bytes(self) -> int:
        """Of the arrays in the self-test and in `model_serve`."""
        if not self.model.source.classes:
            return 2 * self._ends.array_bytes
        each_class = self._ends.accumulator_type.bytes + HeadPlan(self.model).logit_type.bytes + 2
        return 2 * self._ends.array_bytes + each_class * self._ends.output_length

    @property
    def fft_bytes(self) -> int:
        signal = self.model.source.front.signal
        return signal.fft_bytes if signal else 0

    @property
    def prepare_bytes(self) -> int:
        if not reads_characters(self.model):
            return _CAMERA_BYTES
        ram = self.target.chip.ram if self.target.chip else self.target.ram
        return _SMALL_PREPARE_BYTES if ram and ram <= SMALL_RAM else _PREPARE_BYTES

    @cached_property
    def above_network(self) -> int:
        """The most that a function has on the stack while it calls the network."""
        answer = self.answer_bytes
        own = answer * self.target.stack_holds(answer) + _CALLER_FRAME * bool(answer)
        own += _LISTENER_FRAMES * bool(self.model.source.front.signal)
        return max(own, self._learning_bytes)

    @cached_property
    def apart(self) -> int:
        """The most stack of a function while it does not call the network."""
        answer, signal = self.answer_bytes, self.model.source.front.signal
        needs = [_CONVERSION_FRAMES, self.prepare_bytes * self.prepare, self._learning_bytes]
        needs.append((answer * self.target.stack_holds(answer) + _SOFTMAX_FRAMES) * bool(answer))
        if signal:
            points = self.fft_bytes * self.target.stack_holds(self.fft_bytes)
            needs.append(points + signal.row_bytes + _STREAM_FRAMES + _LISTENER_FRAMES)
        if novelty := self.model.source.head.novelty:
            needs.append(_STATISTIC_BYTES * len(novelty.gains) + _STREAM_FRAMES + _LISTENER_FRAMES)
        return max(needs)

    @property
    def _learning_bytes(self) -> int:
        if not self.learning:
            return 0
        spec = LearnerSpec.without_replay(self.model, self.learning)
        nodes = [layer.node for layer in spec.layers]
        first = Operand("input", nodes[0].input_tensors[0])
        neurons = sum(node.output.shape.size for node in nodes) + nodes[-1].output.shape.size
        return 2 * first.length * first.type.bytes + _NEURON_BYTES * neurons + _LEARNING_FRAMES


@dataclass(frozen=True)
class StackPlan:
    callers: Callers
    workspace_bytes: int
    layer_bytes: int
    """The most stack that a layer takes."""
    max_ram: int | None

    @property
    def has_static_workspace(self) -> bool:
        return not self.callers.target.stack_holds(self.workspace_bytes)

    @property
    def has_static_answer(self) -> bool:
        return not self.callers.target.stack_holds(self.callers.answer_bytes)

    @property
    def has_static_tests(self) -> bool:
        """Whether the self-test and `model_serve` keep their inputs and outputs off the stack."""
        arrays = self.callers.test_bytes
        held = arrays + self.workspace_bytes * (not self.has_static_workspace)
        ram = self.static_bytes + self.network_bytes + self.callers.test_frames + arrays
        return not self.callers.target.stack_holds(held) or ram > (self.max_ram or ram)

    @property
    def network_bytes(self) -> int:
        """The stack of `model_run`, and of the other functions in model.c that run the layers."""
        workspace = self.workspace_bytes * (not self.has_static_workspace)
        margin = _MARGINS.get(self.callers.target.tuning.architecture, 0)
        frames = _NETWORK_FRAMES + _NETWORK_WORDS * self.callers.pointer_bytes
        return workspace + frames + margin + self.layer_bytes

    @property
    def static_bytes(self) -> int:
        """Without the inputs and outputs of the tests."""
        workspace = self.workspace_bytes * self.has_static_workspace
        return workspace + self.callers.answer_bytes * self.has_static_answer

    @property
    def bytes(self) -> int:
        """The most stack of any call."""
        return self._deepest(self.callers.test_bytes * (not self.has_static_tests))

    @property
    def ram_bytes(self) -> int:
        """What `--max-ram` limits. The caller owns the state, but only the model needs it."""
        return self.callers.state_bytes + self.static_bytes + self._deepest(0)

    def _deepest(self, test_arrays: int) -> int:
        above = max(self.callers.above_network, self.callers.test_frames + test_arrays)
        return max(self.network_bytes + above, self.callers.apart)
