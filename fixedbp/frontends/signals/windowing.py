"""What the front ends share. templates/output/model_stream.c.j2 does the same in C."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fixedbp import limits
from fixedbp.errors import InputError
from fixedbp.frontends.conversion import Conversion
from fixedbp.numeric.arithmetic import Floats, Ints
from fixedbp.numeric.formats import Format
from fixedbp.numeric.scaling import Scaling

READING = Format.q(32, 0)
_EXACT_IN_FLOAT32 = 1 << 22


@dataclass(frozen=True, kw_only=True)
class Windowing(ABC):
    """Every `hop` readings, the last `frame` of them give a row of features.

    A window is the rows whose readings all lie within it, counted back from its end. The hop
    divides the stride, so that windows share their rows.
    """

    window: int
    stride: int
    frame: int
    hop: int
    channels: int
    decimals: int
    """The device counts a reading in so many decimals."""
    rate: float | None
    """Readings a second, where the data had a clock."""
    scales: tuple[float, float] | None = None
    """The least and the greatest root mean square of the readings of a training window."""
    is_transposed: bool = False
    """Whether the network takes time as its last axis, as PyTorch's convolutions do."""
    horizon: int = 0
    """A forecast is of the reading that comes so many after the window's last."""
    forecast: tuple[int, ...] = ()
    """The channels that it is of."""

    def __post_init__(self) -> None:
        """A model file may have been edited."""
        sizes = self.window, self.stride, self.frame, self.hop, self.channels
        if min(*sizes, self.horizon + 1) < 1 or self.frame > self.window or self.stride % self.hop:
            raise InputError("the front end's window, stride, frame and hop do not fit together")
        if not {*self.forecast} <= {*range(self.channels)}:
            raise InputError("the forecast is of a channel that the front end lacks")
        limits.TENSOR.check(max(*sizes, self.horizon))
        limits.DECIMALS.check(abs(self.decimals))
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise InputError(f"the front end's rate is {self.rate:g} Hz")

    @property
    @abstractmethod
    def width(self) -> int:
        """The features of a frame."""

    @abstractmethod
    def features(self, frames: Ints) -> Ints:
        """Turns (..., channels, frame) readings into (..., width) features."""

    @abstractmethod
    def _features_in_words(self) -> str: ...

    @property
    def is_sound(self) -> bool:
        return False

    @property
    def fft_bytes(self) -> int:
        """The RAM of its FFT's points."""
        return 0

    @property
    def row_bytes(self) -> int:
        """Of the arrays through which a frame's bands pass."""
        return 0

    @property
    def _counting(self) -> tuple[float, int]:
        """A feature is a model's input times the first number, counted in so many decimals."""
        return 1, 0

    @property
    def frames(self) -> int:
        return (self.window - self.lead - self.frame) // self.hop + 1

    @property
    def shape(self) -> tuple[int, int]:
        return (self.width, self.frames) if self.is_transposed else (self.frames, self.width)

    def by_frame(self, flat: NDArray[Any]) -> NDArray[Any]:
        """Turns flat inputs into (windows, frames, width)."""
        return self._ordered(flat.reshape(-1, *self.shape))

    def _ordered(self, windows: NDArray[Any]) -> NDArray[Any]:
        return windows.swapaxes(1, 2) if self.is_transposed else windows

    @property
    def lead(self) -> int:
        """The readings at a window's start that are in no frame. Silence fills a negative lead."""
        return (self.window - self.frame) % self.hop

    def counted(self, values: Floats) -> Ints:
        """Readings in the user's units, as the whole numbers that a firmware holds."""
        scaled = np.round(np.multiply(values, 10.0**self.decimals, dtype=np.float64))
        return np.clip(scaled, READING.min, READING.max, out=scaled).astype(np.int64)

    def count(self, readings: int) -> int:
        """The windows of a recording. One that is too short is filled up."""
        return max(readings - self.window, 0) // self.stride + 1

    def filled(self, values: Floats) -> Floats:
        """Pads to one window: silence follows a sound, and a sensor holds its last reading."""
        if (lack := self.window - len(values)) <= 0:
            return values
        return np.pad(values, ((0, lack), (0, 0)), "constant" if self.is_sound else "edge")

    def windows(self, values: Floats) -> Floats:
        """A model's inputs, each in `shape`, for one recording's (readings, channels)."""
        return self.windows_of(self.all_rows(values))

    def all_rows(self, values: Floats) -> Floats:
        """The rows of all a recording's windows."""
        values = self.filled(values)
        return self.rows(values[: self.window + (self.count(len(values)) - 1) * self.stride])

    def windows_of(self, rows: Floats) -> Floats:
        windows = sliding_window_view(rows, self.frames, axis=0)[:: self.stride // self.hop]
        return self._ordered(self._finished(windows.swapaxes(1, 2)))

    def rows(self, values: Floats) -> Floats:
        """Turns (..., readings, channels) in the user's units into (..., frames, width) inputs."""
        return self._real(self.features(self._framed(values)))

    def _framed(self, values: Floats) -> Ints:
        readings = self.counted(values[..., max(self.lead, 0) :, :])
        if self.lead < 0:
            readings = np.insert(readings, [0] * -self.lead, 0, axis=-2)
        return sliding_window_view(readings, self.frame, axis=-2)[..., :: self.hop, :, :]

    def _finished(self, windows: NDArray[Any]) -> Floats:
        """What is left to do once a window has all its rows."""
        return windows

    def _real(self, features: Ints) -> Floats:
        times, decimals = self._counting
        is_short = max(features.max(), -features.min()) < _EXACT_IN_FLOAT32
        rows: NDArray[Any] = features / (times * 10.0**decimals)
        return rows.astype(np.float32) if is_short else rows

    def coding(self, scaling: Scaling, format: Format) -> Conversion:
        """The conversion from a frame's features to the network's integers."""
        times, decimals = self._counting
        row = Scaling(*(times * self.by_frame(end)[0, 0] for end in (scaling.offset, scaling.unit)))
        return Conversion(row, format, [decimals] * self.width, into_network=True)

    def encode(self, x: Floats, coding: Conversion) -> Ints:
        """Flat inputs as the integers that the stream gives for them."""
        rows = np.multiply(self.by_frame(x), self._counting[0], dtype=np.float64)
        return self._ordered(coding(coding.counted(rows))).reshape(len(x), -1)

    @property
    def duration(self) -> str:
        assert self.rate
        seconds = self.window / self.rate
        return f"{seconds:{'.3g' if seconds < 100 else ',.0f'}} s"

    def describe(self) -> str:
        what = "samples" if self.is_sound else "readings"
        time = f" ({self.duration} at {self.rate:g} Hz)" if self.rate else ""
        ahead = f", to forecast {self.horizon:,} past each one's last" * bool(self.horizon)
        return (
            f"windows of {self.window:,} {what}{time}, one every {self.stride:,}, "
            f"as {self._features_in_words()}{ahead}"
        )
