import math
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fixedbp.cli import options
from fixedbp.cli.common import Outcome, command
from fixedbp.cli.outputs import check_output
from fixedbp.errors import InputError

if TYPE_CHECKING:
    from fixedbp.prediction import Prediction

_SHADES = "#+:."
_MOST_SCORES = 12
_MOST_CLASSES = 5


@command()
@click.argument("model", type=options.PATH)
@click.argument("inputs", metavar="INPUT...", type=options.PATH, nargs=-1, required=True)
@click.option("--show", is_flag=True, help="Draw the input that the network saw.")
@click.option(
    "--save-inputs", type=options.PATH, metavar="DIR", help="Save it as a PNG for each sample."
)
@options.reset_every
@options.pixels
@options.reading
@options.force
def predict(
    model: Path,
    inputs: tuple[Path, ...],
    show: bool,
    save_inputs: Path | None,
    force: bool,
    **choices: Any,
) -> Outcome:
    """Run a float or quantized model on pictures, recordings, folders or data sets."""
    import fixedbp
    from fixedbp.files import write_files
    from fixedbp.frontends.pictures.preview import as_picture, png
    from fixedbp.importers.loading import load_exact
    from fixedbp.models.model import float_model

    loaded = load_exact(model, *inputs[:1])
    source, results = float_model(loaded), fixedbp.predict(loaded, *inputs, **choices)
    data: dict[str, Any] = {
        "samples": [result.as_json() for result in results],
        "notes": results.notes,
    }
    if results.events is not None:
        data["events"] = list(map(vars, results.events))
    outcome, files = Outcome(data, failure=results.problem), {}
    # Windows by the thousand would bury the events, which are all that such a model is for.
    hides_windows = results.events is not None and (rule := source.head.events) and rule.has_pauses
    for number, result in enumerate(results):
        if result.inputs is None or not hides_windows:
            outcome.say(f"{result.name}: {_in_words(result, results.has_task)}", *_details(result))
        if result.inputs is None or not (show or save_inputs):
            continue
        if not (picture := as_picture(result.inputs, source.front)):
            raise InputError(f"{model}: its {source.inputs} inputs are not a picture")
        if show:
            levels = picture.convert("L").tobytes()
            marks = [2 * _SHADES[level * len(_SHADES) // 256] for level in levels]
            outcome.say(
                *(
                    "  " + "".join(marks[at : at + picture.width])
                    for at in range(0, len(marks), picture.width)
                )
            )
        if save_inputs:
            stem = re.sub(r"[^\w.-]", "_", Path(result.name).stem)
            files[save_inputs / f"{number}-{stem}.input.png"] = png(picture)
    if (events := results.events) is not None:
        outcome.say(
            f"{len(events) or 'No'} event{'s' * (len(events) != 1)}{':' if events else '.'}"
        )
        for event in events:
            time = f", at {event.seconds:.2f} s" if event.seconds else ""
            outcome.say(f"  {event.name}: {event.label}{time}")
    outcome.note(results.notes)
    if files:
        for path in files:
            check_output(path, "picture of inputs", force)
        write_files(files)
        outcome.finish(f"{len(files):,} pictures into {save_inputs}")
    return outcome


def _in_words(result: "Prediction", has_task: bool) -> str:
    if result.outputs is None:
        return f"{result.cause}, so no class"
    # A quantity may be large beside its changes, as an air pressure is.
    words = _numbers(result.outputs, 7 if result.index is None and result.labels is None else 4)
    if result.objects is not None:
        words = f"{len(result.objects) or 'no'} object{'s' * (len(result.objects) != 1)}"
    elif result.tensors:
        first, *others = result.tensors
        words = f"{len(result.tensors)} outputs" if others else _gist(first, result.outputs)
    elif result.score is not None:
        words = f"{'ANOMALY' if result.anomaly else 'normal'}  score {result.score:.4g}"
    elif result.labels is not None:
        words = f"{', '.join(result.labels) or 'no label'}  scores {words}"
    elif result.unknown:
        words = f"unknown  (nearest {result.label})  scores {words}"
    elif result.index is not None and not has_task:
        words += f"  (as a class: {result.label})"
    elif result.index is not None:
        share = f"  ({result.probabilities[result.index]:.0%})" if result.probabilities else ""
        words = f"{result.label}{share}  scores {words}"
    if result.saturated_inputs:
        effect = "which CHANGES THE ANSWER" if result.changed_by_saturation else "and saturate"
        words += f"  ({result.saturated_inputs} inputs are outside the model's range, {effect})"
    return words


def _details(result: "Prediction") -> list[str]:
    """A line for each object, or for each of several outputs."""
    if result.objects:
        form = "  {label}  ({score:.0%})  {width}x{height} at x {x}, y {y}"
        lines = [form.format(**each) for each in result.objects[:_MOST_SCORES]]
        return lines + ["  ..."] * (len(result.objects) > _MOST_SCORES)
    if not result.outputs or not result.tensors or len(result.tensors) == 1:
        return []
    return [f"  {each['name']}: {_gist(each, result.outputs)}" for each in result.tensors]


def _gist(tensor: dict[str, Any], outputs: list[float]) -> str:
    size, shape = math.prod(tensor["shape"]), "x".join(map(str, tensor["shape"]))
    if "label" in tensor:
        share = f"  ({tensor['probability']:.0%})" if "probability" in tensor else ""
        return f"class {tensor['label']}{share}"
    if "cells" in tensor:
        counts = Counter(tensor["cells"]).most_common()
        shown = ", ".join(f"{count:,} of class {name}" for name, count in counts[:_MOST_CLASSES])
        return f"{shape}, whose cells are {shown}" + ", ..." * (len(counts) > _MOST_CLASSES)
    if size <= _MOST_SCORES:
        return _numbers(outputs[tensor["start"] :][:size])
    low, high = tensor["range"]
    return f"{shape} values from {low:.4g} to {high:.4g}, the largest at {tensor['largest_at']}"


def _numbers(values: list[float], digits: int = 4) -> str:
    shown = " ".join(f"{value:.{digits}g}" for value in values[:_MOST_SCORES])
    return shown + " ..." * (len(values) > _MOST_SCORES)
