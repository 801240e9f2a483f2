"""The smallest model that exercises the shared code: one normal linear regression, in NumPy."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bnpreg._samplers.sampler import Sampler
from bnpreg._samplers.variates import sample_truncated_normal
from bnpreg.regression._base.regressor import MixtureRegressor


def features(n_levels, X):
    numeric = np.nan_to_num(X[:, n_levels == 0])
    dummies = [X[:, [j]] == np.arange(n) for j, n in enumerate(n_levels) if n]
    return np.column_stack([np.ones(len(X)), numeric, *dummies])


class ToySampler(Sampler):
    def __init__(self, design, data, chain):
        self.data, self.E = data, features(design["n_levels"], data.X)
        self.coef = self.variable("coef", np.zeros(self.E.shape[1]), record=True)
        self.sd = self.variable("sd", 1.0, record=True)
        self.y = self.variable("y", data.y)
        self.variable("labels", np.zeros(len(data.y)), dtype=np.int32)

    def run(self, rng, start, stop, n_warmup):
        E, lower, upper = self.E, self.data.lower, self.data.upper
        for _ in range(start, stop):
            root = np.linalg.cholesky(E.T @ E / self.sd**2 + np.eye(E.shape[1]))
            shift = np.linalg.solve(root, E.T @ self.y / self.sd**2)
            self.coef[:] = np.linalg.solve(root.T, shift + rng.normal(size=len(shift)))
            mean = E @ self.coef
            rate = 0.01 + np.sum((self.y - mean) ** 2) / 2
            self.sd[:] = np.sqrt(rate / rng.gamma(2 + len(mean) / 2))
            for i in np.flatnonzero(lower < upper):
                self.y[i] = sample_truncated_normal(rng, mean[i], self.sd[0], lower[i], upper[i])


def components(design, coef, sd, X):
    """A missing number adds its slope's square to the variance."""
    numeric = design["n_levels"] == 0
    means = np.einsum("ij,dj->id", features(design["n_levels"], X), coef)
    slopes = coef[:, 1 : 1 + numeric.sum()]
    sds = np.sqrt(sd**2 + np.einsum("ij,dj->id", np.isnan(X[:, numeric]), slopes**2))
    return np.ones((1, 1, 1)), means[..., None], sds[..., None]


@dataclass(kw_only=True, repr=False, eq=False)
class ToyRegressor(MixtureRegressor):
    n_chains: int = 2
    n_warmup: int = 10
    n_draws: int = 10
    thin: int = 1

    def _learn_design(self, data, rng):
        return {"n_levels": data.n_levels}

    @staticmethod
    def _sampler_builder(design, data):
        return partial(ToySampler, design, data)

    @staticmethod
    def _predictor(design, draws):
        coef = draws["coef"].reshape(draws["sd"].size, -1)
        return partial(components, design, coef, draws["sd"].ravel())
