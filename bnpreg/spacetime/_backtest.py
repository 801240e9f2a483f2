"""Scoring forecasts from a rolling origin."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_scalar

from bnpreg._typing import Floats, Ints
from bnpreg.distribution._base import check_levels
from bnpreg.spacetime._paths import Future
from bnpreg.spacetime._series import Steps, read_covariates, read_series
from bnpreg.spacetime.autoregressive import AutoregressiveDDP, check_paths

BATCH_CELLS = 4_000_000


@dataclass(frozen=True, repr=False)
class Backtest:
    """Forecasts and their scores. Arrays are (origins, horizon), NaN where nothing was observed.

    Attributes
    ----------
    positions : ndarray of int
        Where each forecast value stands in the series as given, or -1 if it has no such value.
    observed : ndarray
    log_score : ndarray
        The log predictive density; higher is better.
    crps : ndarray
        Lower is better.
    levels : ndarray of shape (n_levels,)
    quantiles : ndarray of shape (origins, horizon, n_levels)
    """

    positions: Ints
    observed: Floats
    log_score: Floats
    crps: Floats
    levels: Floats
    quantiles: Floats

    @property
    def exceedance(self) -> Floats:
        """The share of values below each quantile, of shape (horizon, n_levels)."""
        below = np.sum(self.observed[..., None] < self.quantiles, axis=0)
        return below / np.sum(~np.isnan(self.observed), axis=0)[:, None]

    def __repr__(self) -> str:
        return (
            f"<Backtest: {len(self.observed)} origins, horizon {self.observed.shape[1]}, mean log "
            f"score {np.nanmean(self.log_score):.4g}, mean CRPS {np.nanmean(self.crps):.4g}>"
        )


def backtest(
    model: AutoregressiveDDP,
    series: Any,
    X: Any = None,
    *,
    times: Any = None,
    start: float = 0.8,
    horizon: int = 1,
    stride: int = 1,
    refit_every: int | None = None,
    levels: ArrayLike = (0.01, 0.05, 0.5, 0.95, 0.99),
    n_paths: int = 400,
) -> Backtest:
    """Forecast from one origin after another, each time from earlier values only.

    Parameters
    ----------
    model : AutoregressiveDDP
        It is cloned, and so left as it is.
    series, X, times
        As in :meth:`AutoregressiveDDP.fit`.
    start : int or float, default=0.8
        The number of steps before the first origin, or their share of the series.
    horizon : int, default=1
        The number of steps forecast from each origin.
    stride : int, default=1
        The number of steps between origins.
    refit_every : int, optional
        The number of origins between fits. By default there is one fit, at the first origin.
    levels : array-like, default=(0.01, 0.05, 0.5, 0.95, 0.99)
        The quantiles to keep.
    n_paths : int, default=400
        As in :meth:`AutoregressiveDDP.forecast`.

    Returns
    -------
    Backtest
    """
    if not isinstance(model, AutoregressiveDDP):
        raise TypeError(f"model must be an AutoregressiveDDP, not {type(model).__name__}.")
    check_scalar(horizon, "horizon", Integral, min_val=1)
    check_scalar(stride, "stride", Integral, min_val=1)
    if refit_every is not None:
        check_scalar(refit_every, "refit_every", Integral, min_val=1)
    levels = np.atleast_1d(check_levels(levels, "levels"))
    steps = read_series(series, times, "series")
    covariates = read_covariates(X, steps.rows.max() + 1, "values of the series")
    origins = _origins(len(steps.values), start, horizon, stride)
    targets = origins[:, None] + np.arange(horizon)
    observed, positions = steps.values[targets], steps.rows[targets]

    log_score, crps = np.full((2, *targets.shape), np.nan)
    quantiles = np.empty((*targets.shape, len(levels)))
    rng, period = np.random.default_rng(0), refit_every or len(origins)
    for first in range(0, len(origins), period):
        past = slice(origins[first])
        fitted = clone(model)._fit(Steps(steps.values[past], steps.rows[past]), covariates)
        estimator, lags = fitted.estimator_, fitted.lags_
        n_features = fitted.n_covariates_ + len(lags)
        check_paths(n_features, horizon, n_paths)
        size = max(1, BATCH_CELLS // (horizon * n_paths * n_features))
        stop = min(first + period, len(origins))
        for batch in (slice(i, min(i + size, stop)) for i in range(first, stop, size)):
            history = steps.before(origins[batch], np.arange(lags[-1], 0, -1))
            future = Future(estimator, lags, history, covariates, positions[batch])
            forecasts, values = future.marginals(n_paths, rng), observed[batch].ravel()
            quantiles[batch] = forecasts.quantiles(levels).reshape(len(history), horizon, -1)
            if (known := ~np.isnan(values)).any():
                cells = known.reshape(-1, horizon)
                log_score[batch][cells] = forecasts[known].logpdf(values[known])
                crps[batch][cells] = forecasts[known].crps(values[known])
    return Backtest(positions, observed, log_score, crps, levels, quantiles)


def _origins(n_steps: int, start: float, horizon: int, stride: int) -> Ints:
    """The first forecast step of each origin."""
    if not isinstance(start, Integral):
        check_scalar(start, "start", Real, min_val=0, max_val=1, include_boundaries="neither")
        start = round(start * n_steps)
    if not 0 < start <= n_steps - horizon:
        raise ValueError(
            f"start must leave values before it and {horizon} after it, but is step {start} "
            f"of {n_steps}."
        )
    return np.arange(start, n_steps - horizon + 1, stride, dtype=np.intp)
