"""The constants of `model_prepare_frame`."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fixedbp.codegen.plan.interface import Interface
from fixedbp.codegen.shared.c_types import Array
from fixedbp.frontends.pictures import PictureLayout
from fixedbp.frontends.pictures.pixel_formats import LUMA, PixelFormat
from fixedbp.models.camera import Camera
from fixedbp.models.model import QuantizedModel

_WIDEST_STRIP = 32
_RECIPROCAL_BITS = 23  # with a level's 8, a product fits 32 bits


class Channel(NamedTuple):
    colour: str
    start: int
    """Its index in the first pixel."""
    table: Array | None
    """Its input for each level; None if that is the level plus `offset`."""
    offset: int


class Reciprocal(NamedTuple):
    """((sum >> first_shift) * multiplier) >> shift, in the place of a division."""

    first_shift: int
    multiplier: int
    shift: int

    @classmethod
    def of(cls, divisor: int) -> Self | None:
        """None unless it is exact for every quotient below 256."""
        zeros = (divisor & -divisor).bit_length() - 1
        odd = divisor >> zeros
        if odd == 1:
            return cls(zeros, 1, 0)
        for shift in range(_RECIPROCAL_BITS + 1):
            multiplier = -(-(1 << shift) // odd)
            if (multiplier * odd - (1 << shift)) * 256 * odd < 1 << shift:
                return cls(zeros, multiplier, shift)
        return None


@dataclass(frozen=True, eq=False)
class CameraPlan:
    camera: Camera

    formats = tuple(PixelFormat)
    luma = LUMA

    @classmethod
    def of(cls, model: QuantizedModel) -> Self | None:
        camera = Camera.of(model)
        return cls(camera) if camera else None

    @property
    def layout(self) -> PictureLayout | None:
        return self.camera.front.layout

    @property
    def resize(self) -> str:
        return self.camera.preparation.resize if self.layout else "nearest"

    @property
    def units(self) -> tuple[int, int]:
        """The length of a frame's pixel, across and down, in which all places are whole."""
        halves = 1 if self.resize == "area" else 2
        return (halves * self.layout.width, halves * self.layout.height) if self.layout else (2, 2)

    @property
    def strip(self) -> int:
        """How many of the input's columns have their taps on the stack at once."""
        width = self.camera.size[0]
        return math.ceil(width / math.ceil(width / _WIDEST_STRIP))

    @property
    def total(self) -> int:
        """Of the four bilinear weights."""
        return self.units[0] * self.units[1]

    @property
    def half(self) -> int:
        return self.total // 2

    @property
    def reciprocal(self) -> Reciprocal | None:
        return Reciprocal.of(self.total)

    @property
    def pixel_step(self) -> int:
        return self.layout.channels if self.layout and not self.layout.channels_first else 1

    @cached_property
    def channels(self) -> list[Channel]:
        """In the model's order. Those with equal tables share one."""
        codes, model = self.camera.codes, self.camera.model
        colours = ["red", "green", "blue"] if len(codes) > 1 else ["grey"]
        colours = colours[:: -1 if self.camera.preparation.bgr else 1]
        step = 1 if self.pixel_step > 1 else model.source.inputs // len(codes)
        type, are_alike = Interface.of(model.network).inputs[0].type, (codes == codes[0]).all()
        tables: dict[bytes, Array] = {}
        channels = []
        for number, (colour, row) in enumerate(zip(colours, codes, strict=True)):
            table = Array("input_for_level" if are_alike else f"input_for_{colour}", type, row)
            is_offset = (np.diff(row) == 1).all()
            shared = None if is_offset else tables.setdefault(row.tobytes(), table)
            channels.append(Channel(colour, number * step, shared, int(row[0])))
        return channels

    @property
    def tables(self) -> list[Array]:
        return list(dict.fromkeys(each.table for each in self.channels if each.table))

    @property
    def constant_bytes(self) -> int:
        return sum(table.bytes for table in self.tables)
