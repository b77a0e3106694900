"""New distortions of prepared pictures, for each step of the default recipe."""

import numpy as np

from fixedbp.arith import Floats, Ints
from fixedbp.pictures import Grey
from fixedbp.pictures.frame import SIZE

ZOOM = 2
"""Pictures are kept at this many times the network's resolution."""

_SCALE, _SHEAR, _TURN, _SHIFT, _WARP = 0.15, 0.25, 0.15, 0.6, 0.35
_WARP_KNOTS = 4
_LARGE_SET = 20_000
_PADDED = SIZE * ZOOM + 3


class Distorter:
    def __init__(self, pictures: Grey, binary: bool, rng: np.random.Generator) -> None:
        self._pixels = np.pad(pictures, ((0, 0), (1, 2), (1, 2))).ravel()
        self._binary, self._rng = binary, rng
        # A large set has more variety of its own.
        self._strength = 0.8 if len(pictures) > _LARGE_SET else 1.0
        # Every distortion is a weighted sum of these fields: x, y, 1, and smooth bumps.
        line = np.arange(SIZE) - (SIZE - 1) / 2
        knots = np.linspace(line[0], line[-1], _WARP_KNOTS)
        bumps = np.exp(-(((line - knots[:, None]) / (knots[1] - knots[0]) / 0.8) ** 2))
        fields = [np.tile(line, SIZE), np.repeat(line, SIZE), np.ones(SIZE * SIZE)]
        self._fields = (ZOOM * np.vstack([*fields, np.kron(bumps, bumps)])).astype(np.float32)

    def __call__(self, rows: Ints) -> Floats:
        levels = self._sample(rows, *self._places(len(rows)))
        # Moving the level that counts as ink makes strokes thinner or thicker.
        weight = self._rng.uniform(-1, 1, (len(rows), 1)).astype(np.float32)
        if self._binary:
            return (levels >= 0.4 + 0.22 * weight).astype(np.float32)
        faint = np.maximum(0.25 * weight, 0)
        return np.asarray(np.clip((levels - faint) * (1.1 + 0.3 * np.abs(weight)), 0, 1))

    def _places(self, count: int) -> tuple[Floats, Floats]:
        """Where in the padded picture each of the network's pixels is read."""
        mix = self._rng.normal(0, _WARP, (2, count, len(self._fields)))
        wide, tall, shear, turn, right, down = self._strength * self._rng.uniform(-1, 1, (6, count))
        mix[0, :, :3] = np.c_[1 + _SCALE * wide, _SHEAR * shear - _TURN * turn, _SHIFT * right]
        mix[1, :, :3] = np.c_[_TURN * turn, 1 + _SCALE * tall, _SHIFT * down]
        places = mix.astype(np.float32) @ self._fields + (SIZE * ZOOM + 1) / 2
        x, y = np.clip(places, 0, _PADDED - 2)
        return x, y

    def _sample(self, rows: Ints, x: Floats, y: Floats) -> Floats:
        left, top = np.floor(x), np.floor(y)
        corner = (top * _PADDED + left).astype(np.intp) + rows[:, None] * _PADDED**2
        a, b, c, d = (
            self._pixels[step:].take(corner).astype(np.float32)
            for step in (0, 1, _PADDED, _PADDED + 1)
        )
        x, y = x - left, y - top
        upper, lower = a + (b - a) * x, c + (d - c) * x
        return np.asarray((upper + (lower - upper) * y) / 256)
