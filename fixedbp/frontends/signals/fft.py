"""A real FFT in 32-bit integers. templates/output/stream/fft.c.j2 does the same in C.

The even and odd samples are the two parts of a complex signal of half the length. Its transform
runs in radix 4, after a first stage of radix 2 or 4 that needs no twiddles, and is then split.

No value can overflow. The first stage adds samples that lie half a frame apart, whose Hann weights
add up to 1, and a frame is scaled so that it gives parts of at most 2**17. Later stages take means,
so a point's magnitude stays near 2**17.5 at most, and its product with a twiddle near 2**30.5. The
squares of the window average 3/8, so by Parseval's theorem the powers of all bins add up to under
0.76 * 2**32, and the split's sums stay under 0.88 * 2**31. A shorter window, which zeros follow,
only lowers these.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fixedbp.numeric.arithmetic import Floats, Ints, round_shift

SHORTEST, LONGEST = 16, 4096
WINDOW_BITS = 14
TWIDDLE_BITS = 13
POINT_BITS = 17


@dataclass(frozen=True)
class Fft:
    """Arrays have a column for each frame."""

    size: int
    zeros: int = 0
    """So many of its samples are padding, after the window."""
    fine_bits: int = 0
    """The further fraction bits of its points. With any, products and powers outgrow a word."""

    @property
    def points(self) -> int:
        return self.size // 2

    @property
    def first_radix(self) -> int:
        return 4 if self.points.bit_length() % 2 else 2

    @property
    def spans(self) -> list[int]:
        """For each later stage, the length of the four transforms that it joins."""
        return [self.first_radix << n for n in range(0, self.points.bit_length() - 3, 2)]

    @property
    def headroom(self) -> int:
        """The shift of the windowed samples, less the bits of the largest sample."""
        return WINDOW_BITS - POINT_BITS - self.fine_bits + self.first_radix // 4

    @property
    def dropped_bits(self) -> int:
        """From each product of the split, so that it fits a word."""
        return TWIDDLE_BITS - 1 if self.fine_bits else 0

    @cached_property
    def hann(self) -> Ints:
        length = self.size - self.zeros
        return _rounded(np.sin(np.pi * np.arange(length) / length) ** 2, WINDOW_BITS)

    @cached_property
    def order(self) -> Ints:
        """The pair of samples that each point starts as."""
        order = np.arange(self.first_radix)
        for _ in self.spans:
            order = np.concatenate([4 * order + phase for phase in range(4)])
        return order

    def twiddles(self, steps: Ints, turn: int) -> tuple[Ints, Ints]:
        """The cosines and sines of `steps` / `turn` of a circle."""
        angles = 2 * np.pi * steps / turn
        return _rounded(np.cos(angles), TWIDDLE_BITS), _rounded(np.sin(angles), TWIDDLE_BITS)

    def powers(self, samples: Ints) -> tuple[Ints, Ints]:
        """The powers of bins 1 to points - 1, for samples of 17 bits; and each frame's exponent.

        A sine of amplitude A in the middle of a bin has the power (A * 2**(15 - exponent))**2,
        times 4**fine_bits.
        """
        bits = np.frexp(np.abs(samples).max(axis=0))[1].astype(np.int64)
        exponents = np.maximum(bits, -self.headroom)
        windowed = samples * self.hann[:, None] >> (exponents + self.headroom)
        windowed = np.pad(windowed, ((0, self.zeros), (0, 0))) if self.zeros else windowed
        return self._split(*self._transform(windowed[::2], windowed[1::2])), exponents

    def _transform(self, re: Ints, im: Ints) -> tuple[Ints, Ints]:
        shape, frames = re.shape, re.shape[1]
        re, im = (part[self.order].reshape(-1, self.first_radix, 1, frames) for part in (re, im))
        re, im = butterflies(re, im)
        for span in self.spans:
            re, im = (part.reshape(-1, 4, span, frames) for part in (re, im))
            cos, sin = self.twiddles(np.outer(range(4), range(span))[..., None], 4 * span)
            shift = TWIDDLE_BITS + 2
            re, im = butterflies(re * cos + im * sin >> shift, im * cos - re * sin >> shift)
            # Four values were rounded down. In the other three sums, that cancels.
            re[:, 0] += 2
            im[:, 0] += 2
        return re.reshape(shape), im.reshape(shape)

    def _split(self, re: Ints, im: Ints) -> Ints:
        """Each bin of the lower half comes with its mirror in the upper."""
        low, high = slice(1, self.points // 2 + 1), slice(None, self.points // 2 - 1, -1)
        cos, sin = self.twiddles(np.arange(self.points)[low, None], self.size)
        evens = re[low] + re[high], im[low] - im[high]
        odd_re, odd_im = im[low] + im[high] >> 1, re[high] - re[low] >> 1
        drop = self.dropped_bits
        odds = (
            (odd_re * cos >> drop) + (odd_im * sin >> drop),
            (odd_im * cos >> drop) - (odd_re * sin >> drop),
        )
        shift = TWIDDLE_BITS - 1 - drop
        lower, upper = (
            np.square(round_shift((np.array(evens) << shift) + each, shift + 3))
            for each in (np.array(odds), -np.array(odds))
        )
        return np.concatenate([lower.sum(axis=0), upper.sum(axis=0)[-2::-1]])


def butterflies(re: Ints, im: Ints) -> tuple[Ints, Ints]:
    """Transforms of length 2 or 4, along axis 1."""
    half = re.shape[1] // 2
    (sum_re, less_re), (sum_im, less_im) = (
        (part[:, :half] + part[:, half:], part[:, :half] - part[:, half:]) for part in (re, im)
    )
    if half == 1:
        return np.hstack([sum_re, less_re]), np.hstack([sum_im, less_im])

    def joined(sums: Ints, less: Ints, turned: Ints) -> Ints:
        first, second = sums[:, 0], sums[:, 1]
        return np.stack([first + second, less + turned, first - second, less - turned], axis=1)

    return (
        joined(sum_re, less_re[:, 0], less_im[:, 1]),
        joined(sum_im, less_im[:, 0], -less_re[:, 1]),
    )


def _rounded(values: Floats, bits: int) -> Ints:
    return np.asarray(np.round(np.ldexp(values, bits)), np.int64)
