"""What to ask of `model_prepare`, with the simulator's answers."""

from collections.abc import Iterator
from itertools import chain
from typing import TypeAlias

import numpy as np

from fixedbp.checking.calls import Function, Invocation
from fixedbp.checking.cases import input_dtype
from fixedbp.checking.frame_cases import PREPARE_FRAME, frame_calls
from fixedbp.chips import SMALL_RAM
from fixedbp.codegen.targets import Target
from fixedbp.datasets import bundled
from fixedbp.files import read_npz
from fixedbp.frontends.pictures import BlankPictureError, CrowdedPictureError, Grey, Pixels
from fixedbp.frontends.pictures.marks import SMALL_SIDE
from fixedbp.models.camera import Camera
from fixedbp.models.model import QuantizedModel
from fixedbp.numeric.arithmetic import Floats

Pictures: TypeAlias = list[tuple[str, Pixels]]
"""Each with its name."""

PREPARE = Function("prepare", numbers=2, returns=True)
PREPARING = PREPARE, PREPARE_FRAME


def preparing_calls(
    model: QuantizedModel, pictures: Pictures, target: Target | None = None
) -> list[Invocation]:
    """For model_prepare.c: the user's pictures and hard ones, on this computer or on a `target`."""
    if camera := Camera.of(model):
        return list(frame_calls(camera, pictures, target))
    hard = hard_pictures(20, _longest_side(target)) if target else hard_pictures(200, 400)
    made = ((f"picture {number}", grey) for number, grey in enumerate(hard))
    return [prepare_call(model, *picture) for picture in chain(pictures, made)]


def prepare_call(model: QuantizedModel, name: str, grey: Grey) -> Invocation:
    assert model.source.front.preparation
    try:
        x, result = model.source.front.preparation(grey), 0
    except BlankPictureError:
        x, result = np.zeros(model.source.inputs), 1
    except CrowdedPictureError:
        x, result = np.zeros(model.source.inputs), 3
    expected = model.network.pack(model.encode(x[None]))[0].astype(input_dtype(model))
    return Invocation(PREPARE, name, grey.ravel(), expected, result, grey.shape[::-1])


def digit_pictures(count: int) -> list[Grey]:
    return list(read_npz(bundled("digits.npz"))["x_test"][:count])


def _longest_side(target: Target) -> int:
    """Of the pictures to try, which the C must take on this core."""
    ram = target.chip.ram if target.chip else target.ram
    return SMALL_SIDE if ram is not None and ram <= SMALL_RAM else 2 * SMALL_SIDE


def hard_pictures(count: int, largest: int) -> Iterator[Grey]:
    """Digits at many sizes on shaded, noisy paper with specks and clutter; dark, light or blank."""
    rng = np.random.default_rng(2)
    for digit in digit_pictures(count):
        height, width = np.exp(rng.uniform(np.log(largest) / 2, np.log(largest), 2)).astype(int)
        zoom = rng.uniform(1, 3)
        ys, xs = (
            (np.arange(n) / n - rng.uniform(0, 1 - 1 / zoom)) * zoom * 28 for n in (height, width)
        )
        ink = digit[np.ix_(ys.clip(0, 27).astype(int), xs.clip(0, 27).astype(int))] / 255
        ink = np.maximum(
            ink * (rng.random() > 0.1), rng.random(ink.shape) < rng.random() * 4 / ink.size
        )
        paper = np.linspace(rng.uniform(120, 255), rng.uniform(120, 255), width)
        ink = np.maximum(ink, _clutter(height, width, rng))
        grey = (paper * (1 - 0.85 * ink) + rng.normal(0, rng.uniform(0, 8), ink.shape)).clip(0, 255)
        yield grey.astype(np.uint8) ^ np.uint8(rng.choice([0, 255]))


def _clutter(height: int, width: int, rng: np.random.Generator) -> Floats:
    """The ink of ruled lines, squares, a desk or a box; half of the time, none."""
    y, x = np.mgrid[:height, :width]
    tilt, step = rng.uniform(-0.05, 0.05), max(height, width) / rng.uniform(2, 8)
    y, x = y + tilt * x, x - tilt * y
    inset = (
        np.minimum(np.minimum(y, height - y), np.minimum(x, width - x)) - min(height, width) / 12
    )
    kinds = y % step < 2, (y % step < 2) | (x % step < 2), y > 0.9 * height, np.abs(inset) < 1
    choice = rng.integers(2 * len(kinds))
    return 0.7 * kinds[choice] if choice < len(kinds) else np.zeros((height, width))
