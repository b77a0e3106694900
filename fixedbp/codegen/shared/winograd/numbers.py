"""Winograd's F(4, 3) along one axis, at the points 0, 1, -1, 2, -2 and infinity.

Six products of transformed inputs and weights give four outputs of three taps, times SCALE. All
numbers are whole. Sums may wrap in 32 bits, since only the outputs need to fit.
The steps are so ordered that they need at most six registers.
"""

import numpy as np

from fixedbp.codegen.asm.sums import Sums

TAPS, OUTPUTS, POSITIONS = 3, 4, 6
ODD_SCALE, SCALE_BITS = 3, 3
"""SCALE is 24. Its odd part has an inverse modulo 2**32, and the rest is shifted out."""

INPUT = Sums.of(
    "x0 x1 x2 x3 x4 x5",
    """
    a = x4 - x2; b = x0 - x2; y0 = a + 4 * b
    even = x4 - 4 * x2; c = x3 - x1; d = x5 - x3; odd = x3 - 4 * x1
    y1 = even + odd; y2 = even - odd; y3 = a + 2 * c; y4 = a - 2 * c; y5 = d - 4 * c
    """,
    "y0 y1 y2 y3 y4 y5",
)

WEIGHTS = Sums.of(
    "x0 x1 x2",
    """
    a = x0 + x2; y1 = a + x1; y2 = a - x1
    b = x0 + 4 * x2; y3 = b + 2 * x1; y4 = b - 2 * x1
    """,
    "x0 y1 y2 y3 y4 x2",
)

FACTORS = np.array([6, -4, -4, 1, 1, 3])
"""For each position. Weights that are transformed beforehand take them."""

_PAIRS = "s1 = x1 + x2; d1 = x1 - x2; s2 = x3 + x4; d2 = x3 - x4; "

OUTPUT = Sums.of(
    "x0 x1 x2 x3 x4 x5",
    _PAIRS
    + """
    a = d2 + x5; y3 = d1 + 8 * a; y1 = d1 + 2 * d2
    y2 = s1 + 4 * s2; b = x0 + s1; y0 = b + s2
    """,
    "y0 y1 y2 y3",
)

OUTPUT_WITH_FACTORS = Sums.of(
    "x0 x1 x2 x3 x4 x5",
    _PAIRS
    + """
    a = 4 * d1; b = x5 + 2 * x5; c = d2 + b; y3 = 8 * c - a; y1 = 2 * d2 - a
    d = 4 * s1; y2 = 4 * s2 - d; e = s2 - d; f = x0 + 2 * x0; y0 = e + 2 * f
    """,
    "y0 y1 y2 y3",
)
"""For weights that are transformed at run time, as there are fewer sums than weights to scale."""
