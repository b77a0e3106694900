"""A camera's bytes as a picture. templates/output/camera/pixel.c.j2 does the same in C."""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fixedbp.frontends.pictures.decode import Pixels

LUMA = 19595, 38470, 7471
"""BT.601's shares of red, green and blue in 2**-16, as Pillow has them."""


class YuvMatrix(NamedTuple):
    """BT.601's, in 2**-16."""

    black: int
    y: int
    red_v: int
    green_u: int
    green_v: int
    blue_u: int

    @classmethod
    def of(cls, black: int, luma_steps: int, chroma_steps: int) -> Self:
        red, green, blue = 0.299, 0.587, 0.114
        v, u = (2 * (1 - share) * 255 / chroma_steps for share in (red, blue))
        factors = 255 / luma_steps, v, u * blue / green, v * red / green, u
        return cls(black, *(round(factor * 2**16) for factor in factors))

    def colours(self, y: NDArray[np.int32], u: NDArray[np.int32], v: NDArray[np.int32]) -> Pixels:
        luma, u, v = (y - self.black) * self.y + 2**15, u - 128, v - 128
        chroma = self.red_v * v, -self.green_u * u - self.green_v * v, self.blue_u * u
        return np.dstack([(luma + each >> 16).clip(0, 255) for each in chroma]).astype(np.uint8)


class PixelFormat(IntEnum):
    """The header has a macro for each, with this number."""

    GREY = 0
    RGB888 = 1
    BGR888 = 2
    RGB565 = 3
    RGB565_SWAPPED = 4
    YUYV = 5
    YUYV_LIMITED = 6

    @property
    def matrix(self) -> YuvMatrix | None:
        ranges = {"YUYV": (0, 255, 255), "YUYV_LIMITED": (16, 219, 224)}
        return YuvMatrix.of(*ranges[self.name]) if self.name in ranges else None

    def row_bytes(self, width: int) -> int:
        if self.matrix:
            return 4 * ((width + 1) // 2)
        return width * {"GREY": 1, "RGB888": 3, "BGR888": 3}.get(self.name, 2)

    def picture(self, rows: NDArray[np.uint8], width: int) -> Pixels:
        """`rows` has a row of bytes for each row of pixels, perhaps with padding after it."""
        rows = np.ascontiguousarray(rows[:, : self.row_bytes(width)])
        if self == PixelFormat.GREY:
            return rows
        if self in (PixelFormat.RGB888, PixelFormat.BGR888):
            return rows.reshape(-1, width, 3)[..., :: 1 if self == PixelFormat.RGB888 else -1]
        if matrix := self.matrix:
            wide = rows.astype(np.int32)
            u, v = (wide[:, first::4].repeat(2, axis=1) for first in (1, 3))
            return matrix.colours(wide[:, ::2], u, v)[:, :width]
        words = rows.view("<u2" if self == PixelFormat.RGB565 else ">u2")
        red, green, blue = words >> 11, words >> 5 & 63, words & 31
        widened = red << 3 | red >> 2, green << 2 | green >> 4, blue << 3 | blue >> 2
        return np.dstack(widened).astype(np.uint8)
