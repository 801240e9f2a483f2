"""Leave-one-out cross-validation from one fit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bnpreg._inputs.intervals import censored, row_intervals
from bnpreg._inputs.notices import warn
from bnpreg._typing import Floats
from bnpreg.metrics import log_score
from bnpreg.posterior._models import sampled_labels, scalar_distribution

MIN_DRAWS = 25
TILE_FLOATS = 2**20


@dataclass(frozen=True)
class LeaveOneOut:
    """The result of :func:`loo`.

    Attributes
    ----------
    elpd, se : float
        The sum over rows of the log predictive density, and its standard error.
    p_loo : float
        How much lower that is than in the fit: the effective number of parameters.
    n_unreliable : int
        The number of rows whose `pareto_k` is above `good_k`.
    good_k : float
    pointwise, pareto_k : ndarray of shape (n_samples,)
        Each row's term of `elpd`, and the tail index of its importance weights.
    """

    elpd: float
    se: float
    p_loo: float
    n_unreliable: int
    good_k: float
    pointwise: Floats = field(repr=False)
    pareto_k: Floats = field(repr=False)


def loo(model: Any, X: Any, y: Any) -> LeaveOneOut:
    """Leave-one-out log scores by Pareto-smoothed importance sampling.

    Each response is left out while its covariates stay. With weights, one copy of it is.
    Chains in different modes give heavy-tailed weights; if many rows are unreliable, use
    :func:`bnpreg.model_selection.compare`.

    Parameters
    ----------
    model : fitted estimator
    X, y
        The training data, which the model does not keep. `y` may be censored.

    Returns
    -------
    LeaveOneOut

    References
    ----------
    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC. *Statistics and Computing* 27, 1413-1432.
    """
    distribution, n = scalar_distribution(model, X), sampled_labels(model).shape[1]
    if len(distribution) != n:
        raise ValueError(f"X must be the {n} training rows, not {len(distribution)}.")
    if (n_draws := distribution.n_draws) < MIN_DRAWS:
        raise ValueError(f"loo needs {MIN_DRAWS} draws, but there are {n_draws}. Raise n_draws.")
    responses = censored(*row_intervals(y, n))
    absent = sampled_labels(model).max(axis=0) < 0
    held_out, fitted, pareto_k = np.zeros((3, n))
    step = max(1, TILE_FLOATS // n_draws)
    for start in range(0, n, step):
        rows = slice(start, start + step)
        scores = log_score(responses[rows], distribution[rows].draws, average=False).T
        if not np.isfinite(scores).all():
            raise ValueError("y has a value that the model rules out, so it is not the training y.")
        fitted[rows] = logsumexp(scores, axis=1) - np.log(n_draws)
        log_weights, pareto_k[rows] = _smoothed_log_weights(scores)
        held_out[rows] = logsumexp(scores + log_weights, axis=1)
    held_out[absent], pareto_k[absent] = fitted[absent], 0.0  # already left out

    good_k = float(min(1 - 1 / np.log10(n_draws), 0.7))
    if n_unreliable := int(np.sum(pareto_k > good_k)):
        warn(
            f"{n_unreliable} of {n} rows have a Pareto k above {good_k:.2f}, so their scores are "
            "too hopeful. Raise n_draws, or cross-validate with bnpreg.model_selection.compare."
        )
    return LeaveOneOut(
        elpd=float(held_out.sum()),
        se=float(np.sqrt(n * held_out.var())),
        p_loo=float(np.sum(fitted - held_out)),
        n_unreliable=n_unreliable,
        good_k=good_k,
        pointwise=held_out,
        pareto_k=pareto_k,
    )


def _smoothed_log_weights(scores: Floats) -> tuple[Floats, Floats]:
    """Normalised log weights and tail indices, from log likelihoods of shape (rows, draws)."""
    from arviz_stats.base import array_stats  # takes a second to import

    log_weights = -scores - logsumexp(-scores, axis=1, keepdims=True)
    pareto_k = np.zeros(len(scores))
    # No tail can be fitted where the largest weights are equal, as for a certain response.
    varied = np.ptp(np.sort(scores, axis=1)[:, :5], axis=1) > 1e-9
    if varied.any():
        with np.errstate(all="ignore"):
            log_weights[varied], pareto_k[varied] = array_stats.psislw(scores[varied])
    return log_weights, np.nan_to_num(pareto_k, nan=np.inf, posinf=np.inf)
