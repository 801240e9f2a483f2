"""Normal linear atoms: their priors, their block and their predictions.

A model with such atoms inherits `LinearAtomPriors` and supplies a gate:

    encoding = learn_encoding(data, atoms=self.atoms)         # in _learn_design
    prior = self._atom_prior(features(encoding, data.X), data.y)
    make_expert = expert_builder(n_components, features(encoding, data.X), prior)
    means, sds = Atoms(draws)(features(encoding, X))         # in the predictor
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import StrOptions

from bnpreg._samplers.blocked import as_columns
from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._typing import Arrays, Floats, Ints, Plain
from bnpreg.regression._base.priors import AUTO, POSITIVE, fixed_or_gamma, prior_vector, wishart_df
from bnpreg.regression._linear.features import Features

LINEAR_ATOM_CONSTRAINTS = {
    "atoms": [StrOptions({"linear", "gp"})],
    "shared_variance": ["boolean"],
    "coef_mean": [AUTO, Real, "array-like"],
    "coef_mean_variance": [AUTO, POSITIVE, "array-like", None],
    "coef_scale": [AUTO, POSITIVE, "array-like"],
    "coef_df": [AUTO, POSITIVE, None],
    "variance_shape": [POSITIVE],
    "variance_rate": [POSITIVE, None],
    "variance_rate_prior": [AUTO, "array-like"],
}


@dataclass(kw_only=True, repr=False, eq=False)
class LinearAtomPriors:
    """The parameters of the base measure; `LDDPRegressor` documents them."""

    atoms: str = "linear"
    shared_variance: bool = False
    coef_mean: Any = "auto"
    coef_mean_variance: Any = "auto"
    coef_scale: Any = "auto"
    coef_df: Any = "auto"
    variance_shape: float = 2.0
    variance_rate: float | None = None
    variance_rate_prior: Any = "auto"

    def _atom_prior(self, features: Features, y: Floats) -> Plain:
        """The prior that `LinearExpert` takes, with each "auto" scaled to the data."""
        n, d = features.values.shape
        y_variance = y.var() or 1.0
        x_mean, x_variance = features.values[:, 1:].mean(axis=0), features.values[:, 1:].var(axis=0)
        # Indicators of rare levels must not get wide priors for their small variance.
        x_variance = np.where(np.ptp(features.values[:, 1:], axis=0) == 1, 0.25, x_variance)
        x_variance[x_variance <= 1e-20 * x_mean**2] = 1
        x_variance[[j - 1 for j in features.smooth]] = 1  # a basis carries its own scale

        def variances(level: float, slope: float) -> Floats:
            slopes = slope / x_variance
            return y_variance * np.r_[level + slopes @ x_mean**2, slopes]

        rate, rate_prior = fixed_or_gamma(self, "variance_rate", (0.5, 1 / y_variance))
        # Common slopes are shrunk only as far as the rows per coefficient demand.
        common_slope = np.clip(n / d**2, 1 / d, 10)
        return {
            "mean": prior_vector(self, "coef_mean", y.mean() * (np.arange(d) == 0), positive=False),
            "mean_variance": None
            if self.coef_mean_variance is None
            else prior_vector(self, "coef_mean_variance", variances(1, common_slope)),
            "scale": prior_vector(self, "coef_scale", variances(0.25, 0.25 / d)),
            "df": wishart_df(self, "coef_df", d),
            "variance_shape": self.variance_shape,
            "variance_rate": rate,
            "rate_shape": rate_prior[0],
            "rate_rate": rate_prior[1],
            "shared_variance": bool(self.shared_variance),
        }


def expert_builder(
    n_components: int, features: Features, prior: Plain, kind: type[LinearExpert] = LinearExpert
) -> Callable[[], LinearExpert]:
    """Lay out the features once; return a cheap, picklable maker of blocks."""
    return partial(kind, n_components, as_columns(features.values), features.gaps, prior)


def residuals(features: Features, y: Floats) -> Floats:
    """What a ridge regression leaves of y, from which chains can take their first labels."""
    X = features.values
    gram = X.T @ X
    gram[np.diag_indices_from(gram)] *= 1 + 1e-8 + (X.shape[1] / len(X)) ** 2
    return y - X @ np.linalg.lstsq(gram, X.T @ y)[0]


def random_bands(errors: Floats, n_terms: int, limit: int, rng: np.random.Generator) -> Ints:
    """First labels, from residuals of one or more responses, for at most `limit` components.

    There are too many, since a sampler drops one more easily than it finds one.
    """
    errors = errors.reshape(len(errors), -1)
    n_bands = int(np.clip(len(errors) / (5 * n_terms), 1, min(limit, 8)))
    scores = errors @ rng.normal(size=errors.shape[1])
    return np.searchsorted(np.sort(rng.choice(scores, n_bands - 1)), scores)


class Atoms:
    """The atoms of all draws, as a function from features to means and standard deviations.

    `draws` holds "coef" and "variance", with leading axes (chain, draw, component). The results
    broadcast to (rows, draws, components).
    """

    def __init__(self, draws: Arrays) -> None:
        *_, n_components, d = draws["coef"].shape
        self.coef = np.ascontiguousarray(draws["coef"].reshape(-1, d).T)
        self.variance = draws["variance"].reshape(1, -1, n_components)
        self.sd = np.sqrt(self.variance)

    def __call__(self, features: Features) -> tuple[Floats, Floats]:
        shape = (len(features.values), *self.variance.shape[1:])
        means = (features.values @ self.coef).reshape(shape)
        if features.gaps is None:
            return means, self.sd
        variances = features.gaps.variances(self.coef).reshape(shape)
        variances += self.variance
        return means, np.sqrt(variances, out=variances)
