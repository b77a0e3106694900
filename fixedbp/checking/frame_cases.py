"""What to ask of `model_prepare_frame`, with the inputs that `predict` makes of those pictures."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fixedbp.checking.calls import PAINT, Function, Invocation
from fixedbp.checking.cases import input_dtype
from fixedbp.codegen.targets import Target
from fixedbp.frontends.pictures import Pixels
from fixedbp.frontends.pictures.pixel_formats import PixelFormat
from fixedbp.frontends.pictures.preparation import MAX_SIDE
from fixedbp.models.camera import Camera

PREPARE_FRAME = Function("prepare_frame", numbers=4, returns=True)
QVGA, SMALL_FRAME = (320, 240), (40, 30)

_BAD_SIZE = 2


def frame_call(
    camera: Camera, name: str, rows: NDArray[np.uint8], width: int, format: PixelFormat
) -> Invocation:
    """`rows` has each row's bytes and padding. The call's array ends with the last pixel."""
    model, (height, stride) = camera.model, rows.shape
    expected = camera.input_for(format.picture(rows, width)).astype(input_dtype(model))
    given = rows.ravel()[: (height - 1) * stride + format.row_bytes(width)]
    numbers, effort = (width, height, stride, int(format)), 1 + len(expected) // model.network.work
    return Invocation(PREPARE_FRAME, name, given, expected, 0, numbers, effort)


def noise_call(
    camera: Camera, width: int, height: int, format: PixelFormat, padding: int = 0
) -> Invocation:
    """A model with flat inputs gets its own number of pixels, whatever is asked."""
    if not camera.front.layout:
        width, height = camera.size
    rng = np.random.default_rng([width, height, format])
    rows = rng.integers(0, 256, (height, format.row_bytes(width) + padding), np.uint8)
    return frame_call(camera, f"a {width}x{height} frame in {format.name}", rows, width, format)


def refused(call: Invocation, *numbers: int) -> Invocation:
    """The same arrays with bad numbers, which must leave the input as it was."""
    unwritten = np.frombuffer(PAINT * call.output_bytes, call.outputs[0].dtype)
    sample = f"a frame with the width, height, stride and format {numbers}"
    return replace(call, sample=sample, output=unwritten, result=_BAD_SIZE, numbers=numbers)


def usual_frame(target: Target) -> tuple[int, int]:
    """A 16-bit core cannot address a camera's usual frame."""
    return SMALL_FRAME if target.architecture in ("avr", "msp430") else QVGA


def frame_calls(
    camera: Camera, pictures: Iterable[tuple[str, Pixels]], target: Target | None
) -> Iterator[Invocation]:
    """The user's pictures, and every format. An emulated `target` gets fewer and smaller frames."""
    for name, picture in pictures:
        if max(picture.shape) <= MAX_SIDE:
            format = PixelFormat.RGB888 if picture.ndim > 2 else PixelFormat.GREY
            rows = picture.reshape(len(picture), -1)
            yield frame_call(camera, name, rows, picture.shape[1], format)
    layout, longest = camera.front.layout, 45 if target else 200
    for format in PixelFormat:
        rng = np.random.default_rng(format)
        for width, height in rng.integers(1, longest, (1 if target else 3, 2)).tolist():
            yield (call := noise_call(camera, width, height, format, int(rng.integers(4))))
    width, height, _, code = call.numbers
    yield refused(call, 0, height, format.row_bytes(width), code)
    yield refused(call, width, height, format.row_bytes(width) - 1, code)
    for size in [(MAX_SIDE, 1), (1, MAX_SIDE)] * bool(layout):
        yield noise_call(camera, *size, PixelFormat.GREY)
    if layout and not target:
        for size in (1, 1), camera.size, QVGA:
            yield noise_call(camera, *size, PixelFormat.RGB565)
