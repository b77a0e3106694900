"""From a model's windows to its events. templates/output/stream/listen.c.j2 does the same in C."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from fixedbp.frontends.signals.events import LONGEST_HOLD_OFF, EventRule, patience
from fixedbp.models.evaluation import last_accumulators
from fixedbp.models.model import Model, QuantizedModel, anomaly_threshold, are_unknown, float_model
from fixedbp.models.samples import Samples
from fixedbp.numeric.activations import SIGMOID
from fixedbp.numeric.arithmetic import Floats, Ints
from fixedbp.numeric.softmax import ONE

_MOST_AVERAGED = 8


@dataclass(frozen=True, eq=False)
class Listener:
    model: Model | QuantizedModel

    @classmethod
    def of(cls, model: Model | QuantizedModel) -> Self | None:
        """None unless it takes recordings, and gives classes or anomalies."""
        source = float_model(model)
        has_answers = source.classes or source.head.anomaly
        return cls(model) if source.front.signal and has_answers else None

    @property
    def classes(self) -> tuple[str, ...]:
        return float_model(self.model).classes or ("normal", "anomaly")

    @property
    def count(self) -> int:
        return len(self.classes)

    @cached_property
    def rule(self) -> EventRule:
        return float_model(self.model).head.events or self.default_rule

    @property
    def default_rule(self) -> EventRule:
        """Even odds, or the model's own threshold. A detector's negative class is background."""
        source = float_model(self.model)
        head, signal, odds, background = source.head, source.front.signal, 0.5, tuple[int, ...]()
        assert signal
        if head.anomaly:
            background = (0,)
        elif head.kind == "scores":
            odds = expit(source.decision.cuts[0])
        elif head.outputs == 1 or head.threshold is not None:
            cut = source.decision.cuts[-1]
            odds, background = (expit(-cut), (1,)) if head.positive == 0 else (expit(cut), (0,))
        hold_off = min(-(-signal.window // signal.stride), LONGEST_HOLD_OFF)
        windows = min(patience(signal), _MOST_AVERAGED)
        return EventRule(round(odds * ONE), windows, hold_off, background)

    def describe(self) -> str:
        rule, names = self.rule, [self.classes[index] for index in self.rule.background]
        score = f"mean score in {rule.windows} windows" if rule.windows > 1 else "score"
        never = names + ["an unknown window"] * bool(float_model(self.model).head.novelty)
        words = f"a class whose {score} is above {rule.threshold / ONE:.4g}"
        return words + f"; never {', or '.join(never)}" * bool(never)

    @property
    def output_scale(self) -> int | None:
        """Where an integer file's one output is a probability: the score of one of its steps."""
        model = self.model
        if not (isinstance(model, QuantizedModel) and model.prequantized):
            return None
        head, format = model.source.head, model.network.output_format
        is_odds = model.source.network.last.activation == SIGMOID and head.scaling.is_identity
        is_byte = format.limits[0] == 0 and (format.bits, format.scale) == (8, 1 / 256)
        return ONE // 256 if is_odds and is_byte and (head.outputs, self.count) == (1, 2) else None

    def scores(self, x: Floats, accumulators: NDArray[Any] | None = None) -> Ints:
        """For the windows of one stream; or of several, with their last accumulators.

        A window that is unlike all of training's scores 0 for every class.
        """
        model, x = self.model, x.reshape(len(x), -1)
        if float_model(model).head.anomaly:
            positive = ONE * (model.scores(x) > anomaly_threshold(model))
            return np.column_stack([ONE - positive, positive])
        if accumulators is None:
            resets = None if float_model(model).remembers else np.full(len(x), True)
            accumulators = last_accumulators(model, Samples(x, resets=resets))
        if isinstance(model, QuantizedModel) and self.output_scale:
            steps = model.network.activate(accumulators) - model.network.output_format.zero
            positive = self.output_scale * steps.ravel()
            return np.column_stack([ONE - positive, positive])
        odds = model.decision.probabilities(model.deciding(accumulators))
        return np.round(odds * ONE).astype(np.int64) * ~are_unknown(model, x)[:, None]

    def events(self, scores: Ints) -> list[int]:
        """What `model_listen` gives at the end of each window of one stream."""
        return list(self.rule.events(scores, has_state=float_model(self.model).remembers).tolist())
