"""The mixture at any time, from the draws of its atoms and sticks at the training times.

Time runs from 0 to 1 over the training data. What is unknown about the evolution since the
nearest training times is integrated out, exactly.
"""

from dataclasses import dataclass

import numpy as np

from bnpreg._typing import Arrays, Bools, Components, Floats, Ints, Plain
from bnpreg.regression._linear.atoms import Atoms
from bnpreg.regression._linear.features import features

FARTHEST = 1e6  # spans of the training times


def scaled_times(design: Plain, X: Floats) -> Floats:
    scaled = (X[:, design["column"]] - design["given_times"][0]) / design["span"]
    return scaled.clip(-FARTHEST, FARTHEST)


class DynamicComponents:
    """From encoded rows to their mixture components."""

    def __init__(self, design: Plain, draws: Arrays) -> None:
        self.design, n_static = design, len(design["encoding"]["source"])
        used = draws["states"].shape[3] if "states" in draws else None
        cut = {k: draws[k][:, :, :used] for k in ("weights", "coef", "variance") if k in draws}
        self.atoms = Atoms(cut | {"coef": cut["coef"][..., :n_static]})
        self.draws = {k: v.reshape(-1, *v.shape[2:]) for k, v in (draws | cut).items()}
        self.time_coef = self.draws["coef"][..., n_static:]

    def __call__(self, X: Floats) -> Components:
        dynamics, draws = self.design["dynamics"], self.draws
        # Many rows share a time. One without a time has, in each draw, that of some training row.
        distinct, inverse = np.unique(scaled_times(self.design, X), return_inverse=True)
        typical = dynamics["times"][draws["typical_time"][:, 0]]
        times = np.where(np.isnan(distinct)[:, None], typical, distinct[:, None])
        near = Bracket.of(dynamics["times"], times)
        means, sds = self.atoms(features(self.design["encoding"], X))
        if "states" in draws:
            shift, spread = drift(dynamics, draws, times, near)
            shift += np.einsum("rdj,dkj->rdk", basis(dynamics, times)[..., 1:], self.time_coef)
            means += shift[inverse]
            sds = np.sqrt(sds**2 + spread[inverse, :, None] * draws["variance"])
        if "sticks" in draws:
            return stick_weights(draws, near)[inverse], means, sds
        return draws["weights"][None], means, sds


def basis(dynamics: Plain, times: Floats) -> Floats:
    """(1, t, cos, sin, cos, ...) along a new last axis, without t if there is no trend."""
    angles = times[..., None] * dynamics["frequencies"]
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(*times.shape, -1)
    return np.concatenate([times[..., None] ** np.arange(1 + dynamics["has_trend"]), waves], -1)


@dataclass(frozen=True)
class Bracket:
    """The training times on either side of some times; beyond the ends, both are the nearest."""

    left: Ints
    right: Ints
    since: Floats  # negative before the first training time
    width: Floats  # 1 beyond the ends
    inside: Bools

    @classmethod
    def of(cls, knots: Floats, times: Floats) -> "Bracket":
        after = knots.searchsorted(times, "right")
        left, right = (after - 1).clip(0), after.clip(max=len(knots) - 1)
        inside = left < right
        width = np.where(inside, knots[right] - knots[left], 1)
        return cls(left, right, times - knots[left], width, inside)


def _at(values: Floats, index: Ints) -> Floats:
    """Entries of (draws, times, ...) values, at indices that broadcast to (rows, draws)."""
    return values[np.arange(len(values)), index].astype(float)


def drift(dynamics: Plain, draws: Arrays, times: Floats, near: Bracket) -> tuple[Floats, Floats]:
    """The mean of F · θ, (rows, draws, components), and its variance over σ², (rows, draws)."""
    level_rate, trend_rate, seasonal_rate = draws["evolution"].T
    left, right = _at(draws["states"], near.left), _at(draws["states"], near.right)
    a, width, has_trend = np.abs(near.since), near.width, dynamics["has_trend"]
    share = near.inside * a / width

    # Across an interval, the trend's change and the level's surprise are independent.
    surprise = right[..., 0] - left[..., 0]
    covariance = near.inside * (level_rate * a + trend_rate * a**2 * (width / 4 - a / 6))
    gain = covariance / np.maximum(level_rate * width + trend_rate * width**3 / 12, 1e-300)
    variance = level_rate * a + trend_rate * a**3 / 3 - gain * covariance
    mean = left[..., 0]
    if has_trend:
        slope, change = left[..., 1], right[..., 1] - left[..., 1]
        surprise -= (near.inside * width)[..., None] * (slope + change / 2)
        mean = mean + near.since[..., None] * (slope + share[..., None] * change / 2)
        variance -= trend_rate * width * (a * share / 2) ** 2
    mean = mean + gain[..., None] * surprise

    if n_waves := len(dynamics["frequencies"]):
        amplitudes = (left + share[..., None, None] * (right - left))[..., 1 + has_trend :]
        mean += np.sum(amplitudes * basis(dynamics, times)[..., None, 1 + has_trend :], axis=-1)
        variance += n_waves * seasonal_rate * a * (1 - share)
    return mean, np.maximum(variance, 0)


def stick_weights(draws: Arrays, near: Bracket) -> Floats:
    """Expected weights, (rows, draws, components); sticks are independent, so means multiply."""
    left, right = _at(draws["sticks"], near.left), _at(draws["sticks"], near.right)
    rate, a = draws["jump_rate"], np.abs(near.since)
    b = np.where(near.inside, near.width - a, np.inf)
    any_jump = np.expm1(-rate * (a + b))
    still_left = np.exp(-rate * a) * np.expm1(-rate * b) / any_jump
    already_right = np.exp(-rate * b) * np.expm1(-rate * a) / any_jump
    fresh = (1 - still_left - already_right) / (1 + draws["concentration"])
    sticks = still_left[..., None] * left + already_right[..., None] * right + fresh[..., None]
    sticks = np.where(near.inside[..., None] & (left == right), left, sticks).clip(0, 1)
    sticks[..., -1] = 1
    sticks[..., 1:] *= np.cumprod(1 - sticks[..., :-1], axis=-1)
    return sticks
