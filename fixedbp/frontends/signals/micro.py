"""TFLite Micro's microfrontend, bit for bit. templates/output/stream/micro.c.j2 does the same in C.

Its tables come from single-precision arithmetic, so each step towards them rounds as that does.
Its words wrap where they overflow, which only contrived sounds make them do.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from fixedbp.errors import InputError
from fixedbp.frontends.signals import filterbank
from fixedbp.frontends.signals.fft import Fft, butterflies
from fixedbp.frontends.signals.filterbank import Filterbank, Triangles, bit_length
from fixedbp.numeric.arithmetic import Floats, Ints, round_shift, wrapped
from fixedbp.numeric.formats import Format

RATE, FRAME, BANDS = 16_000, 480, 40
FFT = Fft(512)
"""Only its stages and their order are shared: the arithmetic is KISS FFT's, in 16 bits."""
ONE, QUARTER, HALF = 32767, 8191, 16383
NOISE_BITS, RATE_BITS = 10, 14
NOISE_RATES = tuple(int(rate * 2**RATE_BITS) for rate in (0.025, 0.06))
"""How quickly the noise estimate follows an even band, and an odd one."""
LEAST_KEPT = int(0.05 * 2**RATE_BITS)
LN2 = 45426

_LOWEST_HERTZ, _HIGHEST_HERTZ = 125, 7500
_STEP = 1 / 25.6
_WORD = (1 << 32) - 1
_F = np.float32


def _single(function: Callable[..., Any], *values: Any) -> Any:
    """Correctly rounded, so that no maths library can change a table."""
    return function(*(_F(each).astype(np.float64) for each in values)).astype(_F)


def _nearest(values: Floats) -> Ints:
    return np.asarray(np.floor(values + 0.5), np.int64)


def _hann() -> Ints:
    angles = _F(np.pi) * 2 / FRAME * (np.arange(FRAME, dtype=_F) + 0.5)
    return _nearest((0.5 - 0.5 * _single(np.cos, angles)) * 4096)


def _triangles() -> Triangles:
    def mel(hertz: Any) -> Any:
        return 1127 * _single(np.log1p, _F(hertz) / 700)

    low, high, bins = mel(_LOWEST_HERTZ), mel(_HIGHEST_HERTZ), mel(np.arange(257) * RATE / FFT.size)
    edges = low + (high - low) / (BANDS + 1) * np.arange(BANDS + 2, dtype=_F)
    corners = np.searchsorted(bins, edges, side="right")
    below = np.repeat(np.arange(BANDS + 1), np.diff(corners))
    falling = (edges[below + 1] - bins[corners[0] : corners[-1]]) / np.diff(edges)[below]
    shares = _nearest((1 - falling) * 2**filterbank.SHARE_BITS)
    # At these two bins, the C library under pymicro-features rounds a logarithm the other way.
    shares[np.array([149, 221]) - corners[0]] -= 1
    return Triangles(corners, shares)


def _gains() -> Ints:
    """For each bit length of the noise estimate, a parabola through three of its gains."""
    noises = np.floor(np.outer([0, *2.0 ** np.arange(32)], [1, 1.5, 2]))
    gains = _nearest(2**21 * _single(np.power, noises.astype(_F) / 128 + 80, -0.95))
    start, middle, end = np.minimum(gains, ONE).T
    slope = 4 * (middle - start) - (end - start)
    return np.column_stack([start, slope, end - start - slope])


HANN, TRIANGLES, GAINS = _hann(), _triangles(), _gains()


def twiddles(steps: Ints, turn: int) -> tuple[Ints, Ints]:
    """The cosines and sines of `steps` / `turn` of a circle."""
    angles = 2 * np.pi * steps / turn
    return _nearest(ONE * np.cos(angles)), -_nearest(-ONE * np.sin(angles))


@dataclass(frozen=True, kw_only=True)
class Micro(Filterbank):
    """40 mel bands, each less its noise, with per-channel gain control and a logarithm."""

    kind: Literal["micro"] = "micro"
    frame: int = FRAME
    rate: float | None = RATE
    step: float = _STEP
    """What 1 in a feature is to the model."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.frame, self.rate) != (FRAME, RATE) or self.hop > FRAME or not self.step > 0:
            raise InputError("the microfrontend takes frames of 30 ms at 16 kHz, with no gaps")

    @classmethod
    def of(cls, frames: int, hop: int, stride: int, format: Format | None, **more: Any) -> Self:
        """`format` is that of an integer file's input.

        Where its bytes span 0 to 26, devices ignore its exact scale, and spread 666 over them.
        """
        is_usual = format and format.bits == 8 and np.allclose(format.limits, (0, 26), 0, 0.1)
        step = format.scale * 256 / 666 if format and is_usual else _STEP
        return cls(window=FRAME + (frames - 1) * hop, stride=stride, hop=hop, step=step, **more)

    @property
    def width(self) -> int:
        return BANDS

    @property
    def triangles(self) -> Triangles:
        return TRIANGLES

    @property
    def fft_bytes(self) -> int:
        return 4 * FFT.points

    @property
    def _counting(self) -> tuple[float, int]:
        return 1 / self.step, 0

    def features(self, frames: Ints) -> Ints:
        """The frames are in order, from the start of a stream."""
        bands = self._each_frame(frames, _magnitudes)
        raised, rates = bands << NOISE_BITS & _WORD, np.resize(NOISE_RATES, BANDS)
        noises, noise = raised * rates, np.zeros(BANDS, np.int64)
        for row in np.moveaxis(noises, -2, 0):
            row[...] = noise = row + noise * ((1 << RATE_BITS) - rates) >> RATE_BITS
        clean = np.maximum(raised - noises >> NOISE_BITS, bands * LEAST_KEPT >> RATE_BITS)
        ratios = clean * _gain(noises) >> 6 & _WORD
        shrunk = np.where(ratios < 1 << 13, ratios * ratios >> 20, (ratios >> 6) - 64) << 3
        natural = round_shift(filterbank.logarithm(np.maximum(shrunk, 1)) * LN2, 16)
        return round_shift(natural, 10)

    def _features_in_words(self) -> str:
        return f"the microfrontend's {BANDS} bands, in frames of {self.frame} every {self.hop}"


def _magnitudes(samples: Ints) -> Ints:
    windowed = samples * HANN[:, None] >> 12
    shifts = 15 - bit_length((np.abs(windowed) & ONE).max(axis=0))
    scaled = np.pad(wrapped(windowed << shifts, 16), ((0, FFT.size - FRAME), (0, 0)))
    sums = TRIANGLES(_powers(*_transform(scaled[::2], scaled[1::2])))
    roots = filterbank.root(sums)
    return np.where(sums >> 32, roots, np.minimum(roots, 0xFFFF)) >> shifts


def _transform(re: Ints, im: Ints) -> tuple[Ints, Ints]:
    shape, re, im = re.shape, re[FFT.order], im[FFT.order]
    for span in (1, *FFT.spans):
        re, im = (round_shift(x.reshape(-1, 4, span, shape[1]) * QUARTER, 15) for x in (re, im))
        turns = twiddles(np.outer(range(4), range(span))[..., None], 4 * span)
        re, im = (wrapped(part, 16) for part in butterflies(*_turned(re, im, *turns)))
    return re.reshape(shape), im.reshape(shape)


def _turned(re: Ints, im: Ints, cos: Ints, sin: Ints) -> tuple[Ints, Ints]:
    return round_shift(re * cos + im * sin, 15), round_shift(im * cos - re * sin, 15)


def _powers(re: Ints, im: Ints) -> Ints:
    """Of bins 1 to 255. Each of the lower half comes with its mirror in the upper."""
    low, high = slice(1, FFT.points // 2 + 1), slice(None, FFT.points // 2 - 1, -1)
    ends = np.array([[re[low], im[low]], [re[high], wrapped(-im[high], 16)]])
    own, mirror = round_shift(ends * HALF, 15)
    turns = twiddles(np.arange(FFT.points)[low, None] + FFT.size // 4, FFT.size)
    even, (odd_re, odd_im) = own + mirror, own - mirror
    odd = wrapped(np.array(_turned(odd_re, odd_im, *turns)), 16)
    lower, upper = even + odd >> 1, np.array([even[0] - odd[0], odd[1] - even[1]]) >> 1
    return np.concatenate([np.square(lower).sum(axis=0)[:-1], np.square(upper).sum(axis=0)[::-1]])


def _gain(noises: Ints) -> Ints:
    lengths = bit_length(noises)
    start, slope, bend = np.moveaxis(GAINS[lengths], -1, 0)
    fraction = noises << 11 >> lengths & 1023
    return np.asarray(start + round_shift(((bend * fraction >> 5) + 32 * slope) * fraction, 15))
