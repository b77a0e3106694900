"""From a whole picture to a network's integers, as `model_prepare_frame` goes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fixedbp.frontends.front_end import FrontEnd
from fixedbp.frontends.pictures import PictureLayout, Pixels, Preparation
from fixedbp.frontends.pictures.preparation import MAX_SIDE
from fixedbp.models.model import QuantizedModel
from fixedbp.numeric.arithmetic import Ints
from fixedbp.numeric.scaling import Scaling

_MOST_PIXELS = 1 << 22  # bilinear weights sum to four times this, and a level has 8 bits


@dataclass(frozen=True, eq=False)
class Camera:
    model: QuantizedModel
    front: FrontEnd
    preparation: Preparation

    @classmethod
    def wanted_by(cls, model: QuantizedModel) -> Self | None:
        """For any model of whole pictures, though it may have an `obstacle`."""
        front, preparation = model.source.front, model.source.front.preparation
        return cls(model, front, preparation) if preparation and preparation.keeps_levels else None

    @classmethod
    def of(cls, model: QuantizedModel) -> Self | None:
        camera = cls.wanted_by(model)
        return camera if camera and not camera.obstacle else None

    @property
    def obstacle(self) -> str | None:
        """Why no C can give this model's inputs."""
        scaling, layout = self.front.scaling, self.front.layout
        if layout and self.preparation.resize == "antialiased":
            again = "train it again" if self.preparation.kind == "whole" else "give --resize"
            return f"the model resizes with Pillow's filter, as before version 0.3: {again}"
        if self.model.network.takes_bits:
            return "the model takes only 0 and 1"
        firsts = self._firsts[self._channels]
        if any((each != each[firsts]).any() for each in (scaling.offset, scaling.unit)):
            return "the model scales each pixel differently"
        if max(self.size) > MAX_SIDE or math.prod(self.size) > _MOST_PIXELS:
            return f"an input of {'x'.join(map(str, self.front.shape))} values is too large"
        return None

    @property
    def size(self) -> tuple[int, int]:
        """The input's width and height. For a flat one, those that come nearest to a square."""
        if layout := self.front.layout:
            return layout.width, layout.height
        pixels = self.model.source.inputs
        height = max(n for n in range(1, math.isqrt(pixels) + 1) if pixels % n == 0)
        return pixels // height, height

    @cached_property
    def _channels(self) -> Ints:
        """Of each input. A flat row is a grey picture."""
        channels = self.front.channel_of_inputs
        return channels if self.front.layout else np.zeros_like(channels)

    @property
    def _firsts(self) -> Ints:
        return np.array([np.argmax(self._channels == n) for n in range(self._channels[-1] + 1)])

    @cached_property
    def codes(self) -> Ints:
        """The input for each of the 256 levels, with a row for each of the model's channels."""
        scaling, firsts = self.front.scaling, self._firsts
        real = self.preparation.scaled(
            np.arange(256, dtype=np.uint8)[:, None].repeat(len(firsts), 1)
        )
        values = Scaling(scaling.offset[firsts], scaling.unit[firsts]).to_network(real)
        return self.model.network.input_format.encode(values).T

    def input_for(self, picture: Pixels) -> Ints:
        """What `predict` makes of it. A model with flat inputs takes only its own size."""
        layout = self.front.layout or PictureLayout(*picture.shape[:2])
        levels = layout.pack(picture, self.preparation.resize)
        return np.asarray(self.model.encode(self.front.from_levels(levels[None]))[0])
