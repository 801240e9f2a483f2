"""Choosing the map from the response to the scale of the mixture."""

from dataclasses import replace

import numpy as np

from bnpreg._inputs.pilot import (
    held_out_errors,
    pilot_features,
    pilot_scores,
    regime_scores,
    shape_free_scores,
    straight_features,
)
from bnpreg._inputs.warp import Warp
from bnpreg._typing import Floats, Ints

MIN_ROWS = 20
MAX_ROWS = 1000
MIN_GAIN = 0.1  # log-likelihood per row; the mixture itself copes with milder shapes
MAX_LOSS = 0.05
MAX_OVERSHOOT = 1.5  # ratio of mean squared errors


def choose_warp(
    X: Floats,
    n_levels: Ints,
    y: Floats,
    *,
    open_bounds: tuple[float, float],
    knots: tuple[float, float],
    step: float,
    straight: bool,
) -> Warp:
    """The best map for tame responses `y`, which are sorted and not all equal.

    Finite `open_bounds` go to infinity. Without any, the map is straight beyond `knots`, and
    bends on no finer a scale than the recording `step`. The model is `straight` if its components
    are linear in X as it is given.
    """
    low, high = open_bounds
    if np.isfinite(low) and np.isfinite(high):
        return Warp("logit", low, high - low)
    if np.isfinite(low) or np.isfinite(high):
        candidates = _one_bound(y, low if np.isfinite(low) else high)
        gain = 0.0
    else:
        candidates = [Warp(origin=y[0]), *_log_like(y, knots, step)]
        gain = MIN_GAIN + 3 / len(y)
    if len(y) < MIN_ROWS:
        return candidates[0]
    rows = np.linspace(0, len(y) - 1, min(len(y), MAX_ROWS)).astype(np.intp)
    Z = np.column_stack([warp.forward(y[rows]) for warp in candidates])
    log_slopes = np.column_stack([warp.log_derivative(y[rows]) for warp in candidates])
    features = pilot_features(X[rows], n_levels)
    scores = pilot_scores(features, Z, log_slopes)
    scores[0] += gain
    best = candidates[scores.argmax()]
    if best.curve != "asinh":
        return best
    pair = [0, int(scores.argmax())]
    plain_and_best = features, Z[:, pair], log_slopes[:, pair]
    # To one regression, two straight regimes look like skew, and a transform would bend both.
    # Nor is skewed noise a reason, if it is simply added to the mean.
    if (
        regime_scores(*plain_and_best).argmax() == 0
        or np.diff(shape_free_scores(*plain_and_best)) < -MAX_LOSS
    ):
        return candidates[0]
    best = replace(best, knots=knots, slopes=tuple(np.exp(best.log_derivative(knots)).tolist()))
    if straight and _overshoots(best, straight_features(X[rows], n_levels), y[rows]):
        return candidates[0]
    return best


def _overshoots(warp: Warp, features: Floats, y: Floats) -> bool:
    """Whether a line on the warped scale predicts y badly, as it does along a skewed covariate."""
    z = warp.forward(y)
    plain, warped = held_out_errors(features, np.column_stack([y, z])).T
    return bool(np.mean((warp.inverse(z - warped) - y) ** 2) > MAX_OVERSHOOT * np.mean(plain**2))


def _one_bound(y: Floats, bound: float) -> list[Warp]:
    """Logarithmic near the bound, and straight from some distance on."""
    distance = np.sort(np.abs(y - bound))
    median, largest = distance[len(y) // 2], distance[-1]
    units = np.sign(y[0] - bound) * np.array([median, median / 3, median * 3, largest])
    return [Warp("softplus", bound, unit) for unit in units.tolist()]


def _log_like(y: Floats, knots: tuple[float, float], step: float) -> list[Warp]:
    """Logarithms from just beyond either end, for skew, and about the median, for long tails."""
    first, median, third = y[np.array([1, 2, 3]) * len(y) // 4].tolist()
    warps = []
    for knot, side, ratios in [(knots[0], -1, (1, 0.3, 0.1, 0.03)), (knots[1], 1, (0.3, 0.1))]:
        for offset in {max(ratio * abs(median - knot), step) for ratio in ratios} - {0.0}:
            warps.append(Warp("asinh", knot + side * offset, offset / 4))
    for unit in {max(ratio * (third - first), step) for ratio in (0.5, 1.5)} - {0.0}:
        warps.append(Warp("asinh", median, unit))
    return warps
