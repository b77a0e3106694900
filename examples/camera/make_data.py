"""Draws a traffic light's pictures into lights/, and a camera's frames into sensor.raw."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

COLOURS = {"red": (230, 40, 30), "amber": (240, 170, 20), "green": (30, 210, 90)}
rng = np.random.default_rng(0)


def scene(colour, width, height):
    picture = Image.fromarray(rng.integers(20, 110, (6, 8, 3), np.uint8)).resize((width, height))
    centre, radius = rng.uniform(0.3, 0.7, 2) * (width, height), rng.uniform(0.15, 0.3) * height
    ImageDraw.Draw(picture).circle(centre.tolist(), radius, COLOURS[colour])
    return picture


for name in COLOURS:
    Path("lights", name).mkdir(parents=True, exist_ok=True)
    for number in range(40):
        scene(name, 64, 48).save(f"lights/{name}/{number}.png")

with Path("sensor.raw").open("wb") as sensor:
    for name in ("green", "amber", "red"):
        red, green, blue = np.moveaxis(np.array(scene(name, 320, 240), np.uint16), -1, 0)
        sensor.write((red >> 3 << 11 | green >> 2 << 5 | blue >> 3).astype("<u2").tobytes())
