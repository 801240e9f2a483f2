"""Proper scores and calibration checks, each as ``f(y, dist)``, and scorers for scikit-learn.

Scores return the mean over rows, weighted by `sample_weight` if given, or with
``average=False`` one value per row. Only :func:`log_score` and :func:`pit` are defined for
censored responses. With several responses, :func:`log_score` is of their joint density, and the
other scores are averaged over them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bnpreg._inputs.intervals import response_intervals, row_intervals
from bnpreg._typing import Floats
from bnpreg._unwrap import predict_distribution
from bnpreg.distribution import Distribution, VectorNormalMixture
from bnpreg.distribution._base import check_levels, read_finite

__all__ = [
    "coverage",
    "crps",
    "interval_score",
    "log_score",
    "log_score_scorer",
    "neg_crps_scorer",
    "pinball_loss",
    "pit",
]


def crps(
    y: Any, dist: Distribution, *, sample_weight: ArrayLike | None = None, average: bool = True
) -> Any:
    """The continuous ranked probability score, in the units of y. Lower is better."""
    scores = _by_row(lambda values, part: part.crps(values), y, dist, "CRPS")
    return _summarize(scores, sample_weight, average)


def log_score(
    y: Any, dist: Distribution, *, sample_weight: ArrayLike | None = None, average: bool = True
) -> Any:
    """The log predictive density. Higher is better.

    A point mass scores its log probability, and a censored response that of its interval.
    """
    if isinstance(dist, VectorNormalMixture):
        return _summarize(dist.logpdf(_vectors(y, dist)), sample_weight, average)
    lower, upper = _intervals(y, dist)
    exact = lower == upper
    parts = (
        dist[exact].logpdf(lower[exact]),
        dist[~exact].log_probability(lower[~exact], upper[~exact]),
    )
    scores = np.empty((*parts[0].shape[:-1], len(dist)))
    scores[..., exact], scores[..., ~exact] = parts
    return _summarize(scores, sample_weight, average)


def pit(y: Any, dist: Distribution, *, random_state: Any = 0) -> Floats:
    """The probability integral transform of each row: uniform if `dist` is calibrated.

    On a point mass, or for a censored response, it is drawn uniformly from the probabilities
    that y spans.
    """
    lower, upper = _intervals(y, dist)
    top = dist.cdf(upper)
    exact = lower == upper
    bottom = (top if exact.all() else dist.cdf(lower)) - exact * dist.pmf(lower)
    uniforms = np.random.default_rng(random_state).random(len(dist))
    return np.clip(bottom + uniforms * (top - bottom), 0, 1)


def coverage(
    y: Any,
    dist: Distribution,
    level: float = 0.9,
    *,
    sample_weight: ArrayLike | None = None,
    average: bool = True,
) -> Any:
    """The share of responses inside their central interval, ends included."""

    def covered(values: Floats, part: Distribution) -> Floats:
        low, high = part.interval(level)
        return ((low <= values) & (values <= high)).astype(float)

    return _summarize(_by_row(covered, y, dist, "Coverage"), sample_weight, average)


def pinball_loss(
    y: Any,
    dist: Distribution,
    level: ArrayLike = 0.5,
    *,
    sample_weight: ArrayLike | None = None,
    average: bool = True,
) -> Any:
    """The quantile loss at `level`, or its mean over several levels. Lower is better."""
    levels = check_levels(level, "level")
    if levels.size == 0 or np.isin(levels, (0, 1)).any():
        raise ValueError(f"level must lie strictly between 0 and 1, not {level!r}.")

    def loss(values: Floats, part: Distribution) -> Floats:
        errors = values[:, None] - part.quantiles(levels)
        return np.mean((levels - (errors < 0)) * errors, axis=-1)

    return _summarize(_by_row(loss, y, dist, "The pinball loss"), sample_weight, average)


def interval_score(
    y: Any,
    dist: Distribution,
    level: float = 0.9,
    *,
    sample_weight: ArrayLike | None = None,
    average: bool = True,
) -> Any:
    """The central interval's width, plus 2 / (1 − level) times any miss. Lower is better."""

    def score(values: Floats, part: Distribution) -> Floats:
        low, high = part.interval(level)
        return high - low + 2 / (1 - level) * np.abs(values - values.clip(low, high))

    return _summarize(_by_row(score, y, dist, "The interval score"), sample_weight, average)


def neg_crps_scorer(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
) -> float:
    """Minus the mean CRPS; pass it as ``scoring=`` to a search or to ``cross_validate``."""
    return -crps(y, predict_distribution(estimator, X), sample_weight=sample_weight)


def log_score_scorer(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
) -> float:
    """The mean log score; pass it as ``scoring=``. It takes censored responses."""
    return log_score(y, predict_distribution(estimator, X), sample_weight=sample_weight)


def _intervals(y: Any, dist: Distribution) -> tuple[Floats, Floats]:
    if not isinstance(dist, Distribution):
        raise TypeError(
            "The arguments are (y, dist), where dist is the Distribution of one response from "
            f"predict_distribution, not {type(dist).__name__}."
        )
    return row_intervals(y, len(dist))


def _vectors(y: Any, dist: VectorNormalMixture) -> Floats:
    lower, upper = response_intervals(y)
    if lower.shape != (shape := (len(dist), dist.n_responses)):
        raise ValueError(f"y must have shape {shape}, as dist has, not {lower.shape}.")
    if not np.array_equal(lower, upper):
        raise ValueError("Score censored responses one at a time, with dist.marginal(j).")
    return lower


def _by_row(
    score: Callable[[Floats, Distribution], Floats], y: Any, dist: Any, name: str
) -> Floats:
    """A score of exact responses, averaged over them if there are several."""
    if isinstance(dist, VectorNormalMixture):
        columns = enumerate(_vectors(y, dist).T)
        return np.mean([score(values, dist.marginal(j)) for j, values in columns], axis=0)
    lower, upper = _intervals(y, dist)
    if not np.array_equal(lower, upper):
        raise ValueError(f"{name} is undefined for censored responses. Use the log score.")
    return score(lower, dist)


def _summarize(scores: NDArray[Any], sample_weight: ArrayLike | None, average: bool) -> Any:
    if not average:
        return scores
    n = scores.shape[-1]
    weights = np.ones(n) if sample_weight is None else read_finite(sample_weight, "sample_weight")
    if weights.shape != (n,) or (weights < 0).any() or not weights.any():
        raise ValueError(
            f"The mean of {n} scores needs one sample_weight each, some positive and none negative."
        )
    mean = np.average(scores[..., weights > 0], axis=-1, weights=weights[weights > 0])
    return mean if mean.ndim else float(mean)
