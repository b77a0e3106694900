"""A model's figures, as lines and tables."""

from collections.abc import Callable
from typing import Any

from fixedbp.cli.common import Outcome

Columns = dict[str, Callable[[dict[str, Any]], object]]

MOST_LAYERS = 40
"""A deeper network is summed up."""
_LAYERS_SHOWN = 12

_BOTH = (
    ("accuracy", "accuracy", "{:.2%}"),
    ("unknown", "unknown", "{:.2%}"),
    ("rmse", "RMSE", "{:.4g}"),
    ("largest_miss", "largest miss", "{:.4g}"),
    ("false_alarms", "false alarms", "{:.2%}"),
    ("anomalies_found", "anomalies found", "{:.2%}"),
)
_EACH_OUTPUT = (
    ("rmse_against_float", "RMS error", "{:.3g}"),
    ("share_of_spread", "of its spread", "{:.1%}"),
    ("worst_share_of_spread", "worst channel", "{:.1%}"),
    ("agreement", "same class", "{:.2%}"),
)
_ORIGINAL = (
    ("original_accuracy", "its accuracy", "{:.2%}"),
    ("original_rmse", "its RMSE", "{:.4g}"),
    ("original_constant_bytes", "its bytes of constants", "{:,}"),
    ("agreement_with_original", "same answer as it", "{:.2%}"),
    ("rmse_against_original", "RMS error against it", "{:.3g}"),
    ("largest_error_against_original", "largest error against it", "{:.3g}"),
)


def _columns(figures: dict[str, Any]) -> Columns:
    columns: Columns = {"shape": lambda layer: f"{layer['inputs']} to {layer['outputs']}"}
    if not figures["is_dense"]:
        columns = {
            "kind": lambda layer: (
                layer["kind"] + f", {layer['steps']} times" * (layer["steps"] > 1)
            ),
            "reads": lambda layer: ", ".join(str(number or "input") for number in layer["reads"]),
            "gives": lambda layer: layer["shape"],
            "multiplies": lambda layer: f"{layer['multiplies']:,}",
        }
    columns["activation"] = lambda layer: layer["activation"]
    is_measured, is_quantized = "saturations" in figures["layers"][0], figures["kind"] != "float"
    if not is_quantized or (figures["is_dense"] and not is_measured):
        columns["weight range"] = lambda layer: (
            "{:.3g} to {:.3g}".format(*layer["weight_range"]) if "weight_range" in layer else ""
        )
    if is_quantized:
        columns |= {
            "weights": lambda layer: layer["weight_format"] or "",
            "outputs": lambda layer: layer["output_format"],
            "acc bits": lambda layer: layer["sum_bits"],
            "bytes": lambda layer: f"{layer['constant_bytes']:,}",
        }
    if is_measured:
        # With these beside them, a graph's columns would not fit a terminal.
        for name in () if figures["is_dense"] else ("reads", "multiplies", "acc bits", "bytes"):
            del columns[name]
        columns |= {
            "RMS error": lambda layer: f"{layer['rms_error_lsb']:.3g} LSB",
            "error share": lambda layer: f"{layer['error_share']:.0%}",
            "saturations": lambda layer: f"{layer['saturations']:,}",
        }
    return columns


def say_layers(outcome: Outcome, figures: dict[str, Any], *, all_layers: bool = False) -> None:
    columns, layers = _columns(figures), dict(enumerate(figures["layers"], 1))
    shown = list(layers)
    if len(layers) > MOST_LAYERS and not all_layers:
        key, what = ("error_share", "error") if "error_share" in layers[1] else ("multiplies",) * 2
        shown = sorted(sorted(layers, key=lambda n: -layers[n][key])[:_LAYERS_SHOWN])
        outcome.say(
            f"Of {len(layers):,} layers, these have the most {what}; `fixedbp inspect` lists all."
        )
    rows = ([n, *(cell(layers[n]) for cell in columns.values())] for n in shown)
    outcome.table(["layer", *columns], rows)
    if not figures["has_plain_ends"]:
        _say_tensors(outcome, figures)
    if figures["front_end"]:
        outcome.say(f"Front end: {figures['front_end']}")
    outcome.say(f"Answer:    {figures['answer']}")
    if figures["event_rule"]:
        outcome.say(f"Event:     {figures['event_rule']}")
    if figures["state_values"]:
        in_bytes = f", in {figures['state_bytes']:,} bytes" if "state_bytes" in figures else ""
        outcome.say(f"State:     {figures['state_values']:,} values{in_bytes}, kept between calls")
    if figures["kind"] == "quantized" and figures["has_plain_ends"]:
        outcome.say(
            f"Inputs:    {figures['input_format']}"
            + ", of (reading - offset) / unit" * figures["inputs_have_units"],
            f"Outputs:   {figures['output_format']}"
            + ", of (value - offset) / unit" * figures["outputs_have_units"],
        )
    if figures["kind"] == "quantized":
        outcome.say(
            f"Constants: {figures['constant_bytes']:,} bytes ({figures['float_bytes']:,} in float)"
        )


def _say_tensors(outcome: Outcome, figures: dict[str, Any]) -> None:
    for side in ("input", "output"):
        for number, tensor in enumerate(tensors := figures[f"{side}_tensors"]):
            title = f"{side.title()} {number}:" if tensors[1:] else f"{side.title()}:"
            parts = [tensor["name"]] * bool(tensors[1:]) + ["x".join(map(str, tensor["shape"]))]
            parts += [tensor[key] for key in ("holds", "format") if key in tensor]
            parts += ["after offsets and units"] * tensor.get("has_units", False)
            outcome.say(f"{title:10} {', '.join(parts)}")


def say_comparison(outcome: Outcome, figures: dict[str, Any]) -> None:
    if "samples" in figures:
        rows = [
            [words, *(form.format(figures[f"{kind}_{key}"]) for kind in ("float", "fixed"))]
            for key, words, form in _BOTH
            if f"fixed_{key}" in figures
        ]
        if "no_change_rmse" in figures:
            rows.insert(1, ['RMSE of "no change"', *[f"{figures['no_change_rmse']:.4g}"] * 2])
        if "agreement" in figures:
            same = "labels" if figures["task"] == "multilabel" else "class"
            rows.append([f"same {same} as float", "", f"{figures['agreement']:.2%}"])
        rows.append(["RMS error against float", "", f"{figures['rmse_against_float']:.3g}"])
        rows.append(["largest error against float", "", f"{figures['largest_error']:.3g}"])
        samples = f"{figures['samples']:,} {figures['samples_are']} samples"
        outcome.say(f"Split:     {figures['split']}")
        outcome.table([samples, "float", "fixed"], rows)
    if "rmse_against_float" in figures["output_tensors"][0]:
        rows = [
            [
                each["name"],
                *(form.format(each[k]) if k in each else "" for k, _, form in _EACH_OUTPUT),
            ]
            for each in figures["output_tensors"]
        ]
        outcome.table(["against float", *(words for _, words, _ in _EACH_OUTPUT)], rows)
    if "rmse_against_original" in figures:
        rows = [
            [words, form.format(figures[key])] for key, words, form in _ORIGINAL if key in figures
        ]
        outcome.table(["the int8 original", ""], rows)
    outcome.say(figures["error_bound_statement"])
    outcome.note(figures["notes"])
