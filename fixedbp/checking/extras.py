"""What the functions beside the network cost: preparing a picture, units, scores and learning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fixedbp.checking import cases, frame_cases, picture_cases, stream_cases, unit_cases
from fixedbp.checking.calls import Function, Invocation
from fixedbp.checking.firmware import Firmware
from fixedbp.checking.learning_check import LearningCheck
from fixedbp.checking.meter import Meter
from fixedbp.codegen.output.learn import flash_advice
from fixedbp.codegen.output.samples import MOST_EXAMPLE_BYTES
from fixedbp.codegen.plan.network import check_fit
from fixedbp.frontends.pictures.pixel_formats import PixelFormat
from fixedbp.graph.tensor import split
from fixedbp.learning.spec import LearnerSpec
from fixedbp.models.camera import Camera
from fixedbp.models.model import QuantizedModel
from fixedbp.units import Units

_STEPS = 20
_CONVERSIONS = 4
_MOST_LEARNED_WEIGHTS = 500_000


@dataclass(frozen=True)
class Extra:
    """The cost of a function beside the network itself."""

    instructions: float
    cycles: float
    flash_bytes: int
    ram_bytes: int
    given_bytes: int = 0
    """The size of the picture, the readings or the values that its caller holds."""
    kept_bytes: int = 0
    """The part of `ram_bytes` that stays in use between calls."""
    given: str = ""
    """What it was measured on, where that is not the model's to say."""


def extras(meter: Meter, firmware: Firmware, model: QuantizedModel) -> dict[str, Extra]:
    found = {}
    if firmware.files("_prepare.c") and (camera := Camera.of(model)):
        found["prepare_frame"] = _framing(meter, firmware, camera)
    elif firmware.files("_prepare.c"):
        digits = enumerate(picture_cases.digit_pictures(20))
        calls = [
            picture_cases.prepare_call(model, f"28x28 picture {n}", grey) for n, grey in digits
        ]
        alone = _alone(meter, firmware.files("_prepare.c"), calls)
        found["prepare"] = replace(alone, given_bytes=calls[0].input_bytes)
    if units := Units.of(model):
        found |= _converting(meter, firmware, model, units)
    if model.source.head.anomaly:
        files = [*firmware.files(".c"), *stream_cases.harness(model, firmware, meter.work)]
        calls = stream_cases.score_calls(model, cases.sample_inputs(model, 1))
        found["score"] = _alone(meter, files + firmware.files("_stream.c"), calls)
    if learn := firmware.contents.learning:
        found["learn"] = _learning(
            meter, firmware, LearningCheck.of(LearnerSpec.of(model, learn), hard=False)
        )
    return found


def _framing(meter: Meter, firmware: Firmware, camera: Camera) -> Extra:
    """Its stack is the same for any frame, and a small one is far quicker to watch."""
    sizes = frame_cases.usual_frame(meter.toolchain.target), frame_cases.SMALL_FRAME
    usual, small = (frame_cases.noise_call(camera, *size, PixelFormat.RGB565) for size in sizes)
    alone = _alone(meter, firmware.files("_prepare.c"), [usual], gauged=small)
    return replace(alone, given=usual.sample)


def _learning(meter: Meter, firmware: Firmware, check: LearningCheck) -> Extra:
    """A step is the mean of the first few. The RAM includes the learner itself."""
    target, files = meter.toolchain.target, firmware.files(".c", "_learn.c")
    use = "learner_classify" if check.spec.model.source.classes else "learner_run"
    entries = [
        Function(name) for name in ("learn", "learner_init", use, "learner_save", "learner_restore")
    ]
    flash = meter.start(files, entries).image.flash_bytes
    steps = max(1, min(_STEPS, _MOST_LEARNED_WEIGHTS // meter.multiplies))
    idle = check.steps_call(0)
    busy = check.steps_call(steps)
    whole = check.state_call(steps)
    machine = meter.start(
        [*files, check.write("model", meter.work)], [busy.function, whole.function]
    )
    meter.check(machine, [whole])
    instructions, cycles = (
        float(np.diff(cost.sum(axis=1))[0]) / steps for cost in meter.costs(machine, [idle, busy])
    )
    ram = meter.stack(machine, [check.steps_call(1)])
    check_fit(
        target.name,
        "flash",
        flash,
        target.flash,
        "with its learning code",
        flash_advice(check.spec),
    )
    check_fit(target.name, "RAM", ram, target.ram, "to learn")
    return Extra(instructions, cycles, flash, ram, kept_bytes=check.spec.ram_bytes)


def _converting(
    meter: Meter, firmware: Firmware, model: QuantizedModel, units: Units
) -> dict[str, Extra]:
    """Measures on the model's samples. With the conversions, the firmware must still fit."""
    target, files = meter.toolchain.target, firmware.files("_units.c")
    codes = cases.sample_inputs(model, _CONVERSIONS).codes
    calls, each_input = {}, split(codes, model.network.input_sizes)
    for number, conversion in units.encoders.items():
        real = conversion.scaling.to_real(conversion.format.decode(each_input[int(number or 0)]))
        readings = conversion.counted(real)
        calls[f"encode{number}"] = unit_cases.encode_calls(model, number, conversion, readings)
    if units.outputs:
        calls["decode"] = unit_cases.decode_calls(model, units.outputs, model.network.run(codes))
    found = {name: _alone(meter, files, each) for name, each in calls.items()}
    for name, (call, *_) in calls.items():
        # More readings than the examples hold at once are encoded one by one.
        caller_bytes = call.input_bytes if call.input_bytes <= MOST_EXAMPLE_BYTES else 0
        found[name] = replace(
            found[name], given_bytes=call.output_bytes if name == "decode" else caller_bytes
        )
        ram = found[name].ram_bytes + caller_bytes + call.output_bytes
        check_fit(target.name, "RAM", ram, target.ram, f"to {name}")
    if target.flash:
        used = cases.CLASSIFY if model.source.classes else cases.emitted(model, cases.RUN)
        if model.source.classes and model.source.head.task:
            calls.pop("decode", None)  # a classifier's answer needs none
        entries = [used, *(each[0].function for each in calls.values())]
        flash = meter.start(firmware.files(".c", "_units.c"), entries).image.flash_bytes
        check_fit(target.name, "flash", flash, target.flash, "with model_encode or model_decode")
    return found


def _alone(
    meter: Meter, files: list[Path], calls: Sequence[Invocation], gauged: Invocation | None = None
) -> Extra:
    """One function, linked by itself."""
    machine = meter.start(files, [calls[0].function])
    instructions, cycles = (float(cost.sum(axis=1).mean()) for cost in meter.costs(machine, calls))
    ram = meter.stack(machine, [gauged or calls[0]]) + machine.image.static_ram_bytes
    return Extra(instructions, cycles, machine.image.flash_bytes, ram)
