"""Pointwise credible bands."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._typing import Floats
from bnpreg.distribution._base import check_level, read_points


def band(values: ArrayLike, level: float = 0.95, *, method: str = "hpd") -> tuple[Floats, Floats]:
    """Pointwise credible intervals from posterior draws of any quantity.

    Parameters
    ----------
    values : array-like of shape (n_draws, ...)
        Such as ``distribution.draws.density(grid)`` or ``distribution.draws.mean()``.
    level : float, default=0.95
    method : {"hpd", "central"}, default="hpd"
        The shortest interval, or the one with equal tails.

    Returns
    -------
    lower, upper : ndarray of shape (...)

    Examples
    --------
    >>> band([0.0, 1.0, 2.0, 3.0, 100.0], level=0.5)
    (np.float64(0.0), np.float64(3.0))
    """
    level, draws = check_level(level), read_points(values, "values")
    if method not in ("hpd", "central"):
        raise ValueError(f"method must be 'hpd' or 'central', not {method!r}.")
    if draws.ndim == 0 or (n := len(draws)) < 2:
        raise ValueError(f"values needs two or more draws on axis 0, but has shape {draws.shape}.")
    ordered = np.sort(draws, axis=0)
    # n draws cut the posterior into n + 1 gaps of equal expected mass.
    n_gaps = min(math.ceil(level * (n + 1) - 1e-9), n - 1)
    if method == "central":
        outside = (n - 1 - n_gaps) // 2
        return ordered[outside].copy(), ordered[-1 - outside].copy()
    lower, upper = ordered[: n - n_gaps], ordered[n_gaps:]
    widths = np.subtract(upper, lower, out=np.zeros(lower.shape), where=upper != lower)
    best = widths.argmin(axis=0, keepdims=True)
    return np.take_along_axis(lower, best, 0)[0], np.take_along_axis(upper, best, 0)[0]
