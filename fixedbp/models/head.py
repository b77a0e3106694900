"""What a network's outputs mean."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from fixedbp.errors import InputError
from fixedbp.frontends.signals.events import EventRule
from fixedbp.graph import ArgMax, Network, Port, Softmax
from fixedbp.models.anomaly import Anomaly
from fixedbp.models.novelty import Novelty
from fixedbp.numeric.activations import NONE, SIGMOID, Activation
from fixedbp.numeric.arithmetic import Floats, Mask
from fixedbp.numeric.decision import Decision
from fixedbp.numeric.scaling import Scaling

Task: TypeAlias = Literal["classification", "regression", "multilabel", "anomaly"]
Kind: TypeAlias = Literal["unknown", "values", "classes", "threshold", "scores", "anomaly"]
Score = TypeVar("Score", float, Floats)

TASKS: dict[Kind, Task | None] = {
    "unknown": None,
    "values": "regression",
    "classes": "classification",
    "threshold": "classification",
    "scores": "multilabel",
    "anomaly": "anomaly",
}
_WIDEST_SQUARE_CLASSIFIER = 64


@dataclass(frozen=True, eq=False)
class Head:
    kind: Kind
    """Plain values, one of N classes, two classes at a threshold, independent scores, or a copy
    of the input, whose error shows anomalies.

    While it is unknown, outputs keep the precision of values and also give a class.
    """
    scaling: Scaling
    classes: tuple[str, ...] | None = None
    """The name of each class or score. None where the outputs give no class."""
    is_named: bool = False
    """Whether the names were given, and are not just the outputs' numbers."""
    threshold: float | None = None
    """The output, in the user's units, above which the answer is class 1 or a label is set; with
    two outputs, class 1's probability. None is where both answers are as likely. For anomalies,
    the score above which a sample is one."""
    even: float = 0.0
    """The output at which both answers are as likely: midway between the two labels that it was
    fitted to. 0 for a logit, and for a sigmoid or tanh that is cut at its middle."""
    softmax: bool = False
    """Whether the source model ends in a softmax of these outputs."""
    anomaly: Anomaly | None = None
    positive: int | None = None
    """The class in whose terms the user states a threshold, if there are two. None until labels
    show it, and then class 1 serves."""
    ports: tuple[Port, ...] = ()
    """The outputs, which a row has side by side. Empty where the source gave them no shape."""
    output_classes: tuple[str, ...] = ()
    """The user's names for the classes of each output that is a softmax or arg-max of as many."""
    object_threshold: float = 0.5
    """The probability from which a cell of a grid is part of an object."""
    events: EventRule | None = None
    """For a model of recordings, how scores become events. None leaves that to its windows."""
    novelty: Novelty | None = None
    """For a classifier of recordings, how it knows windows that are unlike all of training's."""

    def __post_init__(self) -> None:
        wanted = self.outputs if self.kind == "scores" else max(self.outputs, 2)
        if self.classes is not None and len(self.classes) != wanted:
            raise InputError(
                f"there are {len(self.classes)} class names for {self.outputs} outputs"
            )
        if self.events and not {*self.events.background} <= {*range(wanted)}:
            raise InputError("a background class is not one of the model's")

    @classmethod
    def of(
        cls,
        network: Network,
        task: Task | None,
        classes: tuple[str, ...] | None = None,
        scaling: Scaling | None = None,
        *,
        softmax: bool = False,
        ports: tuple[Port, ...] = (),
    ) -> Self:
        inputs, outputs = sum(network.input_sizes), sum(network.output_sizes)
        head = cls("unknown", scaling or Scaling.identity(outputs), softmax=softmax, ports=ports)
        is_map = any(max(port.shape) < port.size for port in ports)
        if len(network.outputs) > 1 or isinstance(network.last.layer, Softmax | ArgMax):
            return head.for_task(task or "regression", classes)
        if task is None and (softmax or classes):
            task = "classification"
        if task:
            return head.for_task(task, classes)
        # One plain output has no cut that is not a guess, and an autoencoder's are no classes.
        is_autoencoder = outputs == inputs > _WIDEST_SQUARE_CLASSIFIER
        gives_class = network.last.activation == SIGMOID if outputs == 1 else not is_autoencoder
        return (
            replace(head, classes=numbered(max(outputs, 2))) if gives_class and not is_map else head
        )

    def for_task(self, task: Task, classes: tuple[str, ...] | None = None) -> Self:
        if len(self.ports) > 1 and task != "regression":
            raise InputError(
                f"the model has {len(self.ports)} outputs, so it cannot be taken for {task}: "
                "leave out --task and --classes"
            )
        head = self if task == self.task else replace(self, threshold=None, even=0.0, anomaly=None)
        if task == "anomaly":
            anomaly = head.anomaly or Anomaly(np.abs(head.scaling.unit))
            return replace(head, kind="anomaly", classes=None, is_named=False, anomaly=anomaly)
        if task == "regression":
            return replace(head, kind="values", classes=None, is_named=False)
        kind: Kind = (
            "scores" if task == "multilabel" else "classes" if self.outputs > 1 else "threshold"
        )
        count = 2 if kind == "threshold" else self.outputs
        if classes is None and self.is_named and self.classes and len(self.classes) == count:
            classes = self.classes
        return replace(head, kind=kind, classes=classes or numbered(count), is_named=bool(classes))

    @property
    def outputs(self) -> int:
        return len(self.scaling.unit)

    @property
    def task(self) -> Task | None:
        return TASKS[self.kind]

    @property
    def keeps_values(self) -> bool:
        """Whether each output's own value counts, and not only the answer."""
        return self.kind in ("unknown", "values", "scores", "anomaly")

    def flags(self, answers: NDArray[Any]) -> Mask:
        """Answers or labels, with a column for each class."""
        if answers.ndim == 2:
            return answers.astype(bool)
        return np.asarray(answers[:, None] == np.arange(len(self.classes or ())))

    def states_probabilities(self, activation: Activation) -> bool:
        """Whether the decision's probabilities are the model's own, and not just a ranking."""
        return not self.even and (self.task is not None or activation == SIGMOID)

    def limits(self, activation: Activation) -> Floats:
        """The least outputs, and the greatest, that a last layer with this activation can give."""
        return np.sort(self.scaling.to_real(np.outer(activation.limits, [1] * self.outputs)), 0)

    def cut(self, activation: Activation) -> float:
        """The threshold, stated or not."""
        if self.threshold is not None:
            return self.threshold
        is_middle = activation.is_squashing and not self.even
        return float(self.limits(activation).mean()) if is_middle else self.even

    @property
    def positive_class(self) -> str | None:
        if self.task != "classification" or not self.classes or len(self.classes) != 2:
            return None
        return self.classes[self.positive != 0]

    def for_positive(self, score: Score, activation: Activation) -> Score:
        """Class 1's output or probability as the positive class's, or the other way round."""
        if self.positive != 0:
            return score
        middle = 0.5 if self.kind == "classes" else replace(self, threshold=None).cut(activation)
        mirrored: Score = np.round(2 * middle - score, 12)
        return mirrored

    def describe(self, activation: Activation) -> str:
        if self.kind == "unknown":
            also = "the largest's place" if self.outputs > 1 else "a class"
            return f"values{f' and {also}' * bool(self.classes)}, until --task or labels say more"
        if self.anomaly and self.threshold:
            share = self.anomaly.false_alarms
            aim = f", set for {100 * share:g}% of false alarms" if share else ""
            return f"an anomaly if the score is above {self.threshold:.4g}{aim}"
        if not self.classes:
            return "plain values"
        if self.kind == "classes" and self.threshold is None:
            return f"one of {len(self.classes):,} classes"
        cut = self.cut(activation)
        if self.kind == "scores":
            return f"a label for each output that is above {cut:g}"
        first, second = self.classes
        if self.kind == "classes":
            other, positive = (second, first) if self.positive == 0 else (first, second)
            cut = self.for_positive(cut, activation)
            return f"class {positive} if its probability is above {cut:g}, else class {other}"
        if self.positive != 0:
            return f"class {second} if the output is above {cut:g}, else class {first}"
        condition = f"its score is above {self.for_positive(cut, activation):g}"
        return f"class {first} if {condition} (the output is below {cut:g}), else class {second}"

    def decision(self, activation: Activation) -> Decision:
        """How a last layer with this activation gives the answer."""
        if self.outputs == 1 or self.kind == "scores":
            return self._at_threshold(activation)
        offset, unit, zeros = self.scaling.offset, self.scaling.unit, np.zeros(self.outputs)
        is_cut = self.threshold is not None and not self.anomaly
        cuts = np.array([0, logit(self.threshold)]) if is_cut else zeros
        is_alike = not np.ptp(offset) and not np.ptp(unit) and unit[0] > 0
        keeps_order = is_alike and activation.is_monotonic and len(activation.leaks) == 1
        if activation != NONE and keeps_order and not self.softmax:
            independent = self.kind == "unknown" and activation == SIGMOID
            return Decision(True, zeros + 1, zeros, cuts, independent)
        return Decision(activation == NONE, unit, offset - offset[0], cuts, False)

    def _at_threshold(self, activation: Activation) -> Decision:
        unit, zeros = self.scaling.unit, np.zeros(self.outputs)
        independent = self.kind == "scores"
        if activation.is_squashing:
            middle = self._accumulators_at(self.even, activation) if self.even else zeros
            cuts = (
                middle
                if self.threshold is None
                else self._accumulators_at(self.threshold, activation)
            )
            sign = np.sign(unit)
            return Decision(True, sign, zeros - sign * middle, sign * (cuts - middle), independent)
        threshold = self.even if self.threshold is None else self.threshold
        # Where a rectifier lets the threshold through, accumulator and output pass it together.
        inner = self.scaling.to_network(zeros + threshold)
        is_straight = (unit > 0).all() and ((inner >= 0) & (inner < activation.limits[1])).all()
        is_rectifier = (
            activation.name in ("relu", "relu6", "leaky_relu") and activation.is_monotonic
        )
        of_accumulators = activation == NONE or (is_rectifier and bool(is_straight))
        addends = self.scaling.offset - self.even
        return Decision(of_accumulators, unit, addends, zeros + threshold - self.even, independent)

    def _accumulators_at(self, output: float, squashing: Activation) -> Floats:
        low, high = squashing.limits
        share = (self.scaling.to_network(np.full(self.outputs, output)) - low) / (high - low)
        return np.asarray(logit(np.clip(share, 0, 1)) / (high - low))


def numbered(count: int, first: int = 0) -> tuple[str, ...]:
    return tuple(map(str, range(first, first + count)))


def check_task(task: str | None, name: str = "--task") -> None:
    if task not in (None, *get_args(Task)):
        raise InputError(f"{name} is one of {', '.join(get_args(Task))}, not {task!r}")
