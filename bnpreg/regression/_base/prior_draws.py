"""Drawing from a model's prior with the sampler of its posterior.

Responses that may be anything say nothing, and with few of them chains mix fast.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from bnpreg._typing import Plain
from bnpreg.posterior._convergence import MAX_ERROR
from bnpreg.regression._base import sampling

THINS = (20, 100, 500)  # tried in turn, until the draws are about independent
GOOD_ERROR = 0.08
LEAST_GAIN = 0.75  # a round that leaves more of the error than this is the last
N_ROWS = 3


def holding_prior(model: Any, X: Any, y: Any) -> Any:
    """A copy of a `MixtureRegressor`, fitted as if y were unknown."""
    model, before = clone(model), np.inf
    for thin in THINS:
        model._adopt(partial(_fit, model), X, y, thin)
        error = model.monte_carlo_error_
        # Heavy tails leave an error that thinning does not lower.
        if error < GOOD_ERROR or LEAST_GAIN * before < error < MAX_ERROR:
            break
        before = error
    return model


def _fit(model: Any, X: Any, y: Any, thin: int) -> Plain:
    encoding, data, weights = model._read(X, y, None)
    run = sampling.new_run(data, weights, model.get_params(deep=False))
    run["design"] = model._learn_design(data, np.random.default_rng(sampling.stream(run, 0)))
    rows = data.spaced_rows(N_ROWS)
    few, weights = data.take(rows), np.bincount(rows, minlength=len(weights)).astype(float)
    anything = np.full(few.y.shape, np.inf)
    few = replace(few, lower=-anything, upper=anything, times=None)
    lengths = {"n_chains": 8, "n_warmup": 10 * thin, "n_draws": 25, "thin": thin}
    run = model._extend(run, few, weights, lengths)
    return model._attributes(encoding, data, weights, run)
