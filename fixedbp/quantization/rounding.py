"""Rounding a layer's weights so that its sums, not each weight, stay close to float.

Each weight's rounding error is passed on to the weights not yet rounded, in the direction that
the inputs' covariance makes cheapest (Frantar et al., "GPTQ", 2022).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, inv, solve

from fixedbp.arith import Floats, Ints, round_half_up
from fixedbp.network import Network
from fixedbp.qformat import QFormat

_BLOCK = 1024  # inputs that share errors; blocks keep the time linear in a layer's size
_EXTRA_FRACS = 6  # how much finer than its layer's one neuron's format may be
_SWEEPS = 2
_GROUPS = 16
_PROBES = 8
_COUPLING_DAMPING = 0.1
_NEGLIGIBLE_ERROR = 0.01
_WORTHWHILE_GAIN = 0.75


@dataclass(frozen=True, eq=False)
class Rounded:
    weights: Ints
    fracs: Ints
    gain: float = 1.0
    """One factor for the whole layer, which puts its grid between two binary points."""

    @property
    def steps(self) -> Floats:
        return np.asarray(np.ldexp(self.gain, -self.fracs))

    @property
    def real(self) -> Floats:
        return self.weights * self.steps


def round_to_nearest(weights: Floats, bits: int, finest: int) -> Rounded:
    frac = _holding_frac(weights, bits, finest)
    return Rounded(QFormat(bits, frac).encode(weights), np.full(weights.shape[1], frac))


def round_compensated(
    weights: Floats,
    bits: int,
    finest: int,
    x: Floats,
    float_x: Floats,
    per_neuron: bool,
    coupling: Floats | None,
) -> Rounded:
    """`x` is what the layer will be given, where the float layer is given `float_x`.

    `coupling` says how errors in the neurons' sums add up at the network's output.
    """
    starts = range(0, len(weights), _BLOCK)
    spans = [slice(start, start + _BLOCK) for start in starts]
    blocks = [_Block(weights[span], x[:, span], float_x[:, span]) for span in spans]

    def attempt(fracs: Ints, gain: float) -> _Attempt:
        fracs = np.minimum(fracs, finest)
        steps = np.ldexp(gain, -fracs)
        rounded, errors = zip(*(block.round(bits, steps) for block in blocks), strict=True)
        return _Attempt(Rounded(np.concatenate(rounded), fracs, gain), np.sum(errors, axis=0))

    # With few bits, a finer grid is worth clipping the largest weights for.
    finer = range(4 if bits <= 2 else 3 if bits < 8 else 1)
    gains = (1.0, 0.75) if bits < 8 else (1.0,)
    shared = np.full(weights.shape[1], _holding_frac(weights, bits, finest))
    tries = {gain: [attempt(shared + step, gain) for step in finer] for gain in gains}
    best = _least([tried for gain in gains for tried in tries[gain]])
    if per_neuron and best.error > _NEGLIGIBLE_ERROR**2 * (float_x @ weights).var(axis=0).sum():
        own = np.array([_holding_frac(each, bits, shared[0] + _EXTRA_FRACS) for each in weights.T])
        for gain in gains:
            tries[gain] += [attempt(own + step, gain) for step in finer]
        mixed = _least([_best_for_each_neuron(tries[gain]) for gain in gains])
        if mixed.error < _WORTHWHILE_GAIN * best.error:
            best = mixed
    final = np.concatenate([block.finish(bits, best.rounded.steps, coupling) for block in blocks])
    return replace(best.rounded, weights=final)


def coupling(later: Network, slopes: Floats, outputs: Floats) -> Floats | None:
    """How errors in a layer's sums add up in the last sums: the mean of J.T @ J, damped.

    `slopes` and `outputs` are of the layer's activation; `later` is the rest of the network.
    """
    if slopes.shape[1] > _BLOCK:
        return None
    values, rng = later.trace(outputs), np.random.default_rng(0)
    total = np.zeros((slopes.shape[1],) * 2)
    for _ in range(_PROBES):
        back = rng.choice([-1.0, 1.0], values[-1].shape)
        for index in reversed(range(len(later.layers))):
            back = back @ later.layers[index].weights.T
            back *= later.layers[index - 1].activation.slope(values[index]) if index else slopes
        total += back.T @ back
    own = np.diag(total)
    return total + np.diag(_COUPLING_DAMPING * (own + 0.1 * own.mean())) if own.any() else None


@dataclass(frozen=True, eq=False)
class _Attempt:
    rounded: Rounded
    errors: Floats

    @property
    def error(self) -> float:
        return float(self.errors.sum())


def _least(attempts: list[_Attempt]) -> _Attempt:
    """A gain costs a multiply, so it has to earn its place."""
    return min(attempts, key=lambda tried: tried.error * (1 if tried.rounded.gain == 1 else 1.1))


def _best_for_each_neuron(attempts: list[_Attempt]) -> _Attempt:
    errors = np.array([tried.errors for tried in attempts])
    winners = errors.argmin(axis=0)
    weights = np.choose(winners, [tried.rounded.weights for tried in attempts])
    fracs = np.choose(winners, [tried.rounded.fracs for tried in attempts])
    return _Attempt(Rounded(weights, fracs, attempts[0].rounded.gain), errors.min(axis=0))


def _holding_frac(weights: Floats, bits: int, finest: int) -> int:
    return min(QFormat.holding(float(weights.min()), float(weights.max()), bits).frac, finest)


class _Block:
    def __init__(self, weights: Floats, x: Floats, float_x: Floats) -> None:
        count, size = x.shape
        centred = x - x.mean(axis=0)  # the bias will take up the mean error
        self._order = np.argsort(-centred.var(axis=0), kind="stable")
        centred = centred[:, self._order]
        covariance = centred.T @ centred / count
        # Damping pulls towards plain rounding: more when there are few samples to trust.
        typical = np.trace(covariance) / size
        damping = typical * (0.01 + 0.1 * size / count) if typical > 1e-30 else 1.0
        self._curvature = covariance + damping * np.eye(size)
        inverse = inv(self._curvature)
        # Least squares also undoes what can be undone of the errors that earlier layers made.
        shortfall = (float_x - x) @ weights
        self._weights = weights[self._order] + inverse @ (centred.T @ shortfall / count)
        self._spread = cholesky((inverse + inverse.T) / 2).T.copy()

    def round(self, bits: int, step: Floats) -> tuple[Ints, Floats]:
        """The integers, and the mean squared error that they leave in each neuron's sum."""
        return self._round(self._weights, bits, step)

    def finish(self, bits: int, step: Floats, coupling: Floats | None) -> Ints:
        """Round for good. With a coupling, neurons go in groups that make up for those before."""
        wanted, rounded = self._weights.copy(), np.empty(self._weights.shape, np.int64)
        if coupling is None:
            coupling, groups = np.eye(0), [np.arange(len(step))]
        else:
            order = np.argsort(-np.diag(coupling) * step**2, kind="stable")
            groups = np.array_split(order, min(_GROUPS, len(order)))
        while groups:
            group = groups.pop(0)
            some, _ = self._round(wanted[:, group], bits, step[group])
            rounded[:, group] = self._polished(wanted[:, group], some, bits, step[group])
            if groups:
                rest = np.concatenate(groups)
                missing = wanted[:, group] - rounded[np.ix_(self._order, group)] * step[group]
                shares = solve(coupling[np.ix_(rest, rest)], coupling[np.ix_(rest, group)])
                wanted[:, rest] += missing @ shares.T
        return rounded

    def _round(self, weights: Floats, bits: int, step: Floats) -> tuple[Ints, Floats]:
        limit = 1 << (bits - 1)
        rounded, errors = np.empty(weights.shape, np.int64), np.empty_like(weights)
        for index, row in enumerate(self._order):
            wanted = weights[index] - self._spread[index, :index] @ errors[:index]
            rounded[row] = np.clip(round_half_up(wanted / step), -limit, limit - 1)
            errors[index] = (wanted - rounded[row] * step) / self._spread[index, index]
        return rounded, (errors * errors).sum(axis=0)

    def _polished(self, weights: Floats, rounded: Ints, bits: int, step: Floats) -> Ints:
        """With all the others now known, move each weight to its best integer."""
        limit = 1 << (bits - 1)
        errors = weights - rounded[self._order] * step
        for _ in range(_SWEEPS):
            for index, row in enumerate(self._order):
                pull = self._curvature[index] @ errors / self._curvature[index, index]
                rounded[row] = np.clip(rounded[row] + np.rint(pull / step), -limit, limit - 1)
                errors[index] = weights[index] - rounded[row] * step
        return rounded
