"""A microWakeWord manifest: the JSON beside a wake word's TFLite file, as ESPHome reads it."""

import json
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from fixedbp.errors import InputError, about, parsing
from fixedbp.files import check_file
from fixedbp.frontends.signals import Micro, micro
from fixedbp.frontends.signals.events import EventRule
from fixedbp.importers import tflite
from fixedbp.models.listener import Listener
from fixedbp.models.model import Model, with_source_file

_FIRST_STEP = 20
"""The milliseconds between frames in version 1, which does not state them."""
_QUIET_FRAMES = 100
"""After a detection, ESPHome waits for so many frames that score under the cutoff."""


def load(path: Path) -> Model:
    with parsing("manifest"):
        manifest = json.loads(path.read_bytes())
        settings, version = dict(manifest["micro"]), manifest.get("version")
    if version not in (1, 2):
        raise InputError(f"fixedbp reads manifests of version 1 and 2, not {version!r:.20}")
    step = _FIRST_STEP if version == 1 else _entry(settings, "feature_step_size", int, 1, 30)
    key = "sliding_window_average_size" if version == 1 else "sliding_window_size"
    averaged = _entry(settings, key, int, 1, 100)
    cutoff = _entry(settings, "probability_cutoff", int | float, 0, 1)
    word, name = (_entry(manifest, key, str) for key in ("wake_word", "model"))

    # Nothing is downloaded: a model that has an address must lie beside its manifest.
    file = path.parent / (PurePosixPath(name).name if re.match(r"\w+://", name) else name)
    with about(file):
        check_file(file)
        model = with_source_file(tflite.load(file), file)
    assert isinstance(model, Model)
    if not (integers := model.integers) or model.outputs != 1:
        raise InputError(f"{file.name} is not an integer model with one output")
    frames, hop = model.front.frames_of(micro.BANDS)[0], step * micro.RATE // 1000
    signal = Micro.of(frames, hop, frames * hop, integers.network.input_format)

    def listening(source: Model) -> Model:
        head = source.head.for_task("classification", ("background", word))
        return replace(source, front=source.front.with_signal(signal), head=head)

    integers = replace(integers, source=listening(integers.source))
    if not (scale := Listener(integers).output_scale):
        raise InputError(f"{file.name} does not give a probability in a byte")
    # ESPHome counts the cutoff in 255ths, and rounds it down.
    rule = EventRule(int(cutoff * 255) * scale, averaged, _QUIET_FRAMES // frames, (0,))
    integers = replace(integers, source=integers.source.with_head(events=rule))
    return listening(model).with_head(events=rule).read_from(integers)


def _entry(entries: dict[str, Any], key: str, kind: Any, *ends: int) -> Any:
    value = entries.get(key)
    if not isinstance(value, kind) or (ends and not ends[0] <= value <= ends[1]):
        number = "whole number" if kind is int else "number"
        wanted = f"a {number} from {ends[0]} to {ends[1]}" if ends else "text"
        raise InputError(f'its "{key}" must be {wanted}, not {value!r:.40}')
    return value
