"""The activation functions, in float. All of them are monotonic."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fixedbp.arith import Floats
from fixedbp.errors import InputError

NAMES = ("sigmoid", "tanh", "relu", "relu6", "leaky_relu", "none")


@dataclass(frozen=True)
class Activation:
    name: str
    leak: float = 0.0
    """A leaky ReLU's slope below zero."""

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise InputError(f"the activation {self.name!r} is not one of {', '.join(NAMES)}")
        if not 0 <= self.leak <= 1:
            raise InputError(f"a leaky ReLU's slope must be from 0 to 1, not {self.leak:g}")

    @property
    def is_curve(self) -> bool:
        """Whether fixed point needs a table for it."""
        return self.name in ("sigmoid", "tanh")

    @property
    def limits(self) -> tuple[float, float]:
        """The range of its values."""
        bounded = {"sigmoid": (0, 1), "tanh": (-1, 1), "relu": (0, math.inf), "relu6": (0, 6)}
        return bounded.get(self.name, (-math.inf, math.inf))

    def __call__(self, sums: Floats) -> Floats:
        match self.name:
            case "sigmoid" if sums.ndim == 1:
                return np.asarray(expit(sums))  # for one sample, the calls are the cost
            case "sigmoid":
                return np.asarray(0.5 + 0.5 * np.tanh(0.5 * sums))  # several times faster in bulk
            case "tanh":
                return np.tanh(sums)
            case "leaky_relu":
                return np.asarray(np.maximum(sums, self.leak * sums))
            case "none":
                return sums
        return np.clip(sums, *self.limits)

    def slope(self, outputs: Floats) -> Floats:
        """The derivative, from the function's own values."""
        match self.name:
            case "sigmoid":
                return outputs * (1.0 - outputs)
            case "tanh":
                return 1 - outputs * outputs
            case "leaky_relu":
                return np.where(outputs > 0, 1, self.leak).astype(outputs.dtype)
        low, high = self.limits
        return ((outputs > low) & (outputs < high)).astype(outputs.dtype)

    def steepest(self, low: Floats, high: Floats) -> Floats:
        """The largest slope on each interval low..high."""
        if self.is_curve:
            return self.slope(self(np.clip(0.0, low, high)))
        floor, ceiling = (0, math.inf) if self.name == "leaky_relu" else self.limits
        return np.where((high > floor) & (low < ceiling), 1.0, self.leak)

    def flattest(self, low: Floats, high: Floats) -> Floats:
        """The smallest slope on each interval low..high."""
        if self.is_curve:
            return np.minimum(self.slope(self(low)), self.slope(self(high)))
        floor, ceiling = (0, math.inf) if self.name == "leaky_relu" else self.limits
        return np.where((low >= floor) & (high <= ceiling), 1.0, self.leak)


NONE = Activation("none")
SIGMOID = Activation("sigmoid")
