"""The product partition model with covariates."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bnpreg._inputs import Training
from bnpreg._samplers.urn.constant import ConstantExpert
from bnpreg._samplers.urn.driver import Jump
from bnpreg._samplers.urn.factors import Expert, Similarity
from bnpreg._samplers.urn.priors import MeanPrior, NoisePrior
from bnpreg._samplers.urn.split_merge import SplitMerge
from bnpreg._samplers.urn.uncollapsed import UncollapsedRounds
from bnpreg._typing import Plain
from bnpreg.regression._partition.regressor import ExpertBuilder, PartitionRegressor

N_SPLITS = 2  # split or merge proposals in a sweep
N_ROUNDS = 12  # uncollapsed rounds in a sweep, if clusters are few


@dataclass(kw_only=True, repr=False, eq=False)
class PPMxRegressor(PartitionRegressor):
    r"""Regression by clustering rows on whatever covariates each one has.

    .. math::

        p(\text{partition} \mid x) \propto \prod_k c(n_k) \prod_j g_j(x^\star_{kj}), \qquad
        y_i \sim N(\mu_k, \sigma_k^2), \qquad \mu_k \sim N(\mu_0, \sigma_0^2)

    The similarity g sees only a cluster's observed values, so missing cells are skipped.
    Priors refer to standardised data unless `standardize` is False. A parameter that applies
    to no column is an error.

    Parameters
    ----------
    similarity : str, callable or dict, default="learned"
        One of "learned", "auxiliary", "double_dipper", "variance" (entropy for categories),
        "gower" and "mode" (categories only), or a function from a cluster's observed values
        to their log similarity. A dict gives these by column; the rest are "learned".
    relevance : float or array-like of shape (n_features,), optional
        Fixes the relevances of a "learned" similarity, each in [0, 1).
    coarsening : bool, default=False
        Raise every similarity to the power 1 / n_features.
    similarity_mean, similarity_variance, similarity_spread : float or "auto", default="auto"
        The auxiliary model of a numeric column: x ~ N(ξ, variance), ξ ~ N(mean, spread).
        "auto" is 0, 0.1 and 1.
    similarity_df : float, optional
        Makes that variance unknown: v ~ InvGamma(df / 2, df · variance / 2).
    similarity_kappa : float or "auto", default="auto"
        With an unknown variance, ξ ~ N(mean, v / kappa). "auto" is 1.
    similarity_weight : float or "auto", default="auto"
        The Dirichlet weight of each level in a category's auxiliary model, which for two
        levels is beta-binomial. "auto" is 0.1.
    similarity_rate : float or "auto", default="auto"
        The rate in the "variance" and "gower" similarities. "auto" is 1.
    cohesion : {"dp", "uniform"}, default="dp"
        c(n) is M (n - 1)!, or M.
    concentration : float, optional
        M. Unless given it is learned, or is 1 if the similarities are not a law for x.
    concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of the gamma prior of a learned M; "auto" is (2, 1).
    sd_max : float, optional
        Makes each σ_k uniform up to this bound, as in the paper. Otherwise the variances are
        inverse gamma with a learned scale.
    mean_prior : (float, float) or "auto", default="auto"
        The mean and variance of μ_0; "auto" is y's mean and four times its variance.
    mean_sd_max : float, optional
        Makes σ_0 uniform up to this bound, as in the paper. Otherwise it is half-Cauchy.
    n_chains, n_warmup, n_draws, thin, n_jobs, random_state, verbose, warm_start
        How the posterior is sampled, as for every regressor.
    categorical_features, y_bounds, y_transform, resolution, standardize
        How the data are read, as for every regressor.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the squared change in the predictive mean and standard deviation
        when it alone is hidden.
    relevances_ : ndarray of shape (n_chains, n_features)
        Each chain's relevances, if any similarity is "learned"; NaN for the other columns.
        A category reports its most relevant level.
    chain_models_ : ndarray of shape (n_chains,)
        All different if each chain learned its own relevances, so that R-hat does not apply.
    draws_ : dict of ndarray
        With leading axes (chain, draw): each cluster's "sizes", "weights", "means" and
        "variances", followed by a new cluster's and then zeros; and the shared parameters.

    References
    ----------
    Müller, Quintana and Page. Regression with variable dimension covariates. Equations 2-6.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2))
    >>> y = np.where(X[:, 0] > 0, 3, 1) + 0.1 * rng.normal(size=300)
    >>> X[rng.random(X.shape) < 0.2] = np.nan
    >>> model = PPMxRegressor(random_state=0).fit(X, y)
    >>> model.predict([[1.0, np.nan], [np.nan, np.nan]]).round()
    array([3., 2.])
    """

    _typical_relevance: ClassVar[float] = 0.85

    def _expert_design(self, data: Training, kinds: list[Any]) -> tuple[Plain, set[str]]:
        # Long chains on one model gain from jumps; the default's short ones do not.
        long_chains = "learned" not in kinds or self.relevance is not None
        by_rows = any(callable(kind) or kind == "gower" for kind in kinds)
        return {
            "sd_max": self.sd_max,
            "mean_prior": self._mean_prior(data),
            "origin": float(np.median(data.y)),
            "n_splits": N_SPLITS if long_chains and not by_rows else 0,
            "n_rounds": N_ROUNDS if long_chains and self._is_dp_mixture(kinds) else 0,
        }, set()

    @staticmethod
    def _jumps(design: Plain, n_rows: int, similarities: list[Similarity]) -> list[Jump]:
        jumps: list[Jump] = []
        if design["n_splits"]:
            jumps.append(SplitMerge(n_rows, design["n_splits"]))
        if design["n_rounds"]:
            jumps.append(UncollapsedRounds(similarities, n_rows, design["n_rounds"]))
        return jumps

    @staticmethod
    def _expert_builder(design: Plain, data: Training) -> ExpertBuilder:
        return partial(_expert, design)


def _expert(design: Plain, similarities: list[Similarity]) -> Expert:
    priors = NoisePrior(design["sd_max"]), MeanPrior(*design["mean_prior"])
    return ConstantExpert(*priors, design["origin"])
