"""Float against fixed on some samples: the figures, and whether much is lost."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fixedbp.models import loss
from fixedbp.models.evaluation import alarms, answers, last_accumulators, needless_state
from fixedbp.models.loss import Flags, rms
from fixedbp.models.model import QuantizedModel, anomaly_threshold, are_unknown
from fixedbp.models.orders import Confusion
from fixedbp.models.output_loss import OutputComparison
from fixedbp.models.outputs import Output, has_plain_output, outputs_of
from fixedbp.models.samples import UNKNOWN_CLASS, Samples
from fixedbp.numeric.arithmetic import Floats

_NEAR_TIE = 0.05
_FEWEST_TO_DOUBT = 20
_MOST_NAMED = 5
_MOST_RAISED_THRESHOLD = 2


@dataclass(frozen=True, eq=False)
class Comparison:
    """Outputs are in the user's units."""

    model: QuantizedModel
    samples: Samples
    float_outputs: Floats
    float_logits: Floats
    float_answers: NDArray[Any]
    fixed_outputs: Floats
    fixed_answers: NDArray[Any]

    @classmethod
    def of(cls, model: QuantizedModel, samples: Samples) -> Self:
        source = model.source
        accumulators = last_accumulators(source, samples)
        logits = accumulators[:, :0]
        if source.classes:
            logits = source.decision.logits(source.deciding(accumulators)) - source.decision.cuts
        real = source.outputs_from(accumulators), logits, answers(source, accumulators)
        return cls(model, samples, *real, *_fixed_results(model, samples))

    @classmethod
    def on_model_data(cls, model: QuantizedModel) -> Self | None:
        """Compares on the model's test samples or, failing those, its calibration inputs."""
        samples = model.source.test or model.source.calibration
        return cls.of(model, samples) if samples else None

    def with_other(self, model: QuantizedModel) -> Self:
        """The same comparison for another fixed form of the same float model."""
        outputs, fixed_answers = _fixed_results(model, self.samples)
        return replace(self, model=model, fixed_outputs=outputs, fixed_answers=fixed_answers)

    @property
    def samples_are(self) -> str:
        if self.samples.held_out:
            return "held-out"
        return "calibration" if self.samples is self.model.source.calibration else "test"

    @property
    def split(self) -> str:
        """How the samples were set aside, in a few words."""
        if self.samples_are == "calibration":
            return "not set aside: they chose the formats"
        return self.samples.split_in_words

    def figures(self) -> dict[str, Any]:
        y, errors = self.samples.y, self.fixed_outputs - self.float_outputs
        figures: dict[str, Any] = {
            "samples": len(self.samples),
            "samples_are": self.samples_are,
            "held_out": self.samples.held_out,
            "split": self.split,
            "rmse_against_float": rms(errors),
            "largest_error": float(np.abs(errors).max()),
        }
        if self.model.source.head.anomaly:
            for kind, model in (("float", self.model.source), ("fixed", self.model)):
                figures |= {f"{kind}_{k}": v for k, v in alarms(model, self.samples).items()}
        elif self.model.source.classes:
            figures["agreement"] = float(np.mean(self.float_answers == self.fixed_answers))
            if self.model.source.head.novelty:
                for kind, model in (("float", self.model.source), ("fixed", self.model)):
                    figures[f"{kind}_unknown"] = float(are_unknown(model, self.samples.x).mean())
            if y is not None:
                figures["float_accuracy"] = float(np.mean(self.float_answers == y))
                figures["fixed_accuracy"] = float(np.mean(self.fixed_answers == y))
        elif y is not None:
            for kind, outputs in (("float", self.float_outputs), ("fixed", self.fixed_outputs)):
                figures[f"{kind}_rmse"] = rms(outputs - y)
                figures[f"{kind}_largest_miss"] = float(np.abs(outputs - y).max())
            if self.samples.latest is not None:
                figures["no_change_rmse"] = rms(self.samples.latest - y)
        return figures

    def against_original(self) -> dict[str, Any]:
        """Figures that compare with the integer file, if the model is that quantized anew."""
        if not (original := self.model.original):
            return {}
        other = self.with_other(original)
        errors, original_figures = self.fixed_outputs - other.fixed_outputs, other.figures()
        figures = {
            "rmse_against_original": rms(errors),
            "largest_error_against_original": float(np.abs(errors).max()),
        }
        if "agreement" in original_figures:
            same = self.fixed_answers == other.fixed_answers
            figures["agreement_with_original"] = float(np.mean(same))
        scores = ("accuracy", "rmse", "largest_miss")
        return figures | {
            f"original_{s}": original_figures[f"fixed_{s}"]
            for s in scores
            if f"fixed_{s}" in original_figures
        }

    @cached_property
    def by_tensor(self) -> list[OutputComparison]:
        """Empty for a model with one plain output."""
        source = self.model.source
        if has_plain_output(source):
            return []
        steps = self.model.network.output_side.scales * np.abs(source.head.scaling.unit)
        wholes = self.float_outputs, self.fixed_outputs, steps
        return [
            OutputComparison(
                each, partial(self._before_argmax, each), *(x[..., each.columns] for x in wholes)
            )
            for each in outputs_of(source)
        ]

    def _before_argmax(self, output: Output) -> Floats:
        source, samples = self.model.source, self.samples
        (number,) = source.network.nodes[output.makers[0] - 1].inputs
        x = source.front.scaling.to_network(samples.x)
        logits = source.network.tensor(x, number, samples.resets)
        return logits.reshape(len(x), -1, len(output.classes))[:, output.places]

    @cached_property
    def spreads(self) -> Floats:
        """What each output's error counts against."""
        if self.by_tensor:
            return np.concatenate([each.spreads for each in self.by_tensor])
        head, activation = self.model.source.head, self.model.source.network.last.activation
        if not self._are_scores:
            return loss.spreads(self.float_outputs)
        least = loss.LEAST_SPREAD_OF_A_SCORE * np.ptp(head.limits(activation), axis=0)
        return loss.spreads(self.float_outputs, least)

    @property
    def output_names(self) -> tuple[str, ...]:
        """The outputs' names. Empty where they have only their numbers."""
        source = self.model.source
        names = source.classes if source.head.is_named else source.front.columns.targets
        return names if names and len(names) == source.outputs else ()

    def loss(self) -> str | None:
        """The finding in words, if the fixed model has lost much. One changed sample is not
        much."""
        source, outliers = self.model.source, self.samples.outliers
        if outliers is not None and outliers.any() and not outliers.all():
            # Float's answer to a sentinel means nothing, so to saturate there is no loss.
            return Comparison.of(self.model, self.samples.take(~outliers)).loss()
        if source.head.anomaly:
            return self._lost_alarms()
        if self.by_tensor:
            return self._lost_tensor()
        if source.classes and (finding := self._lost_answers()):
            return finding
        finding = self._lost_values() if source.head.keeps_values else None
        if finding and source.classes and source.head.kind == "unknown":
            finding += " (if only the class counts, give --task classification)"
        return finding

    def doubt(self) -> str | None:
        """The finding in words, if the model seems wrongly run, whatever its formats."""
        source = self.model.source
        others = source.calibration if self.samples is source.test else None
        return needless_state(self.model, self.samples, others) or self._doubt_of_classes()

    def _doubt_of_classes(self) -> str | None:
        """The float model may be wrongly scaled, or never find a class."""
        classes, y, predicted = self.model.source.classes, self.samples.y, self.float_answers
        if not classes or y is None:
            return None
        accuracy, chance = np.mean(predicted == y), 1 / len(classes)
        if y.ndim == 1 and len(y) >= _FEWEST_TO_DOUBT:
            known = y != UNKNOWN_CLASS
            confusion = Confusion.of(
                np.array(classes)[y[known]].tolist(), predicted[known], len(classes)
            )
            is_near_chance = accuracy <= chance + 0.15 * (1 - chance)
            if self.samples.held_out and self.model.source.history.losses:
                # Training set the classes' order and the inputs' scale, so neither is in doubt.
                if is_near_chance:
                    return (
                        f"The float model gets {accuracy:.1%}, which is near chance or worse. "
                        "Train it for longer or on more data, and leave out any column that only "
                        "tells when a sample was taken."
                    )
            elif accuracy < 0.9 and confusion.refutes(classes):
                return (
                    f"The float model gets {accuracy:.1%}, and its classes seem to be in another "
                    f"order: {confusion.advice()}."
                )
            elif is_near_chance:
                return (
                    f"The float model gets {accuracy:.1%}, which is near chance. Check that the "
                    "inputs are scaled as in training (for pictures, --pixel-scale, "
                    "--pixel-mean, --pixel-std, --bgr, --resize and --invert) "
                    "and that no weights are transposed."
                )
        truth, found = map(self.model.source.head.flags, (y, predicted))
        sizes, hits = truth.sum(axis=0), (truth & found).sum(axis=0)
        missed = np.flatnonzero((hits == 0) & (sizes >= 2 + found.any(axis=0)))
        named = [f"{self._subjects[n]} (0 of {sizes[n]:,})" for n in missed[:_MOST_NAMED]]
        more = f", and {len(missed) - len(named)} more" * (len(missed) > len(named))
        return f"The float model itself never finds {', '.join(named)}{more}." if named else None

    @property
    def _are_scores(self) -> bool:
        """Bounded outputs, in which a value near its end is not a small quantity, but a "no"."""
        source = self.model.source
        return bool(source.classes) and source.network.last.activation.is_squashing

    @property
    def _subjects(self) -> list[str]:
        head = self.model.source.head
        word = "label" if head.kind == "scores" else "class"
        return [f"{word} {name}" for name in head.classes or ()]

    def _lost_alarms(self) -> str | None:
        models = self.model.source, self.model
        ratio = anomaly_threshold(models[1]) / anomaly_threshold(models[0])
        if ratio > _MOST_RAISED_THRESHOLD:
            return f"rounding raises the threshold {ratio:.3g} times, which hides small anomalies"
        real, fixed = ((m.scores(self.samples.x) > anomaly_threshold(m))[:, None] for m in models)
        if self.samples.anomalous is None:
            return loss.of_agreement(real == fixed, ["its alarm"])
        return loss.of_agreement(real == fixed, ["its alarm"]) or loss.of_each_recall(
            self.samples.anomalous[:, None], real, fixed, ["anomalies"]
        )

    def _lost_tensor(self) -> str | None:
        for number, each in enumerate(self.by_tensor):
            if finding := each.loss():
                name = f"in output {number} ({each.output.port.name}), "
                return name * (len(self.by_tensor) > 1) + finding
        return None

    def _lost_values(self) -> str | None:
        real, fixed = self.float_outputs, self.fixed_outputs
        each = loss.of_each_output(real, fixed, self.spreads, self.output_names)
        if self._are_scores:
            return each
        pooled = loss.of_all_outputs(real, fixed)
        return pooled or each if real.shape[1] == 1 else each or pooled

    def _lost_answers(self) -> str | None:
        y, real, fixed = self.samples.y, self.float_answers, self.fixed_answers
        if self.model.source.head.kind == "unknown":
            fixed = np.where(self._near_ties(), real, fixed)
        flags = self.model.source.head.flags
        names, before, after = self._subjects, flags(real), flags(fixed)
        same = (real == fixed).reshape(len(real), -1)
        labelled = None
        if y is not None:
            labelled = loss.of_accuracy(real == y, fixed == y) or loss.of_each_recall(
                flags(y), before, after, names
            )
        return (
            labelled
            or loss.of_agreement(same, names if real.ndim == 2 else ["it"])
            or loss.of_each_class(before, after, names)
        )

    def _near_ties(self) -> Flags:
        """The samples whose two answers are as good in float, as a regression's may be."""
        logits = self.float_logits
        spread = rms(logits - logits.mean(axis=0))
        if logits.shape[1] == 1:
            return np.asarray(np.abs(logits[:, 0]) < _NEAR_TIE * spread)
        lead = logits.max(axis=1) - logits[np.arange(len(logits)), self.fixed_answers]
        return np.asarray(lead < _NEAR_TIE * spread)


def _fixed_results(model: QuantizedModel, samples: Samples) -> tuple[Floats, NDArray[Any]]:
    accumulators = last_accumulators(model, samples)
    return model.decode(model.network.activate(accumulators)), answers(model, accumulators)
