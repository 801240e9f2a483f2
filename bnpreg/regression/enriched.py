"""The enriched Dirichlet process."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bnpreg._inputs import Training
from bnpreg._samplers.blocked import Block, Rows
from bnpreg._samplers.gates.enriched import EnrichedGate
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression._base.priors import POSITIVE, fixed_or_gamma
from bnpreg.regression._dependent.enriched_prediction import EnrichedPredictor, kernel_statistics
from bnpreg.regression._dependent.regressor import (
    TRUNCATION_CONSTRAINTS,
    DependentWeightsRegressor,
    sampler_builder,
)

KERNEL_PRIOR = 0.25, 3.0, 1.0, 0.5  # for standardised columns, as `EnrichedGate` reads it


@dataclass(kw_only=True, repr=False, eq=False)
class EnrichedDPRegressor(DependentWeightsRegressor):
    r"""A joint mixture for (x, y) in which each regression has its own mixture for x.

    .. math::

        p(x, y) = \sum_k w_k \, N(y; \mu_k(x), \sigma_k^2)
        \sum_l w_{kl} \prod_j p(x_j \mid \psi_{kl})

    A plain joint mixture must split a regression wherever x needs another kernel. Here x gets
    those kernels inside one cluster. They are normal for numbers and categorical for
    categories, and missing cells are left out of the product.

    Parameters
    ----------
    atoms : {"linear", "constant", "gp"}, default="linear"
        The form of the means μ; "gp" adds a Gaussian process to each line.
    weight_features, atom_features : array-like, optional
        The columns that weights and atoms depend on, by name, position or mask; all by default.
    concentration, covariate_concentration : float, optional
        The masses of the clusters and of each one's subclusters. They are learned unless given.
    concentration_prior, covariate_concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of the gamma prior of a learned mass; "auto" is (2, 2).
    max_components, max_subclusters : int or "auto", default="auto"
        Where the clusters and each one's subclusters are truncated. "auto" is raised until a
        short chain stays clear of it.
    shared_variance, coef_mean, coef_mean_variance, coef_scale, coef_df
        The atoms' prior, as for :class:`LDDPRegressor`.
    variance_shape, variance_rate, variance_rate_prior
        Likewise.
    n_chains, n_warmup, n_draws, thin, n_jobs, random_state, verbose, warm_start
        How the posterior is sampled, as for every regressor.
    categorical_features, y_bounds, y_transform, resolution, standardize
        How the data are read, as for every regressor.

    Attributes
    ----------
    max_components_, max_subclusters_ : int
        The truncations used.
    truncation_error_ : float
        The larger posterior share of rows that pass every stick of either kind. Above 0.05,
        `fit` warns.
    draws_ : dict of ndarray
        "counts", "coef" and "variance" of each cluster, and "log_weights" (w_k) and
        "covariate_log_weights" (w_kl), with leading axes (chain, draw).

    References
    ----------
    Quintana, Müller, Jara and MacEachern (2022). The dependent Dirichlet process and related
    models. *Statistical Science* 37, 24-41. Section 3.6, on Wade, Mongelluzzo and Petrone (2011).

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-3, 3, (300, 1))
    >>> y = np.abs(X[:, 0]) + 0.1 * rng.normal(size=300)
    >>> EnrichedDPRegressor(random_state=0).fit(X, y).predict([[-2], [1]]).round()
    array([2., 1.])
    """

    covariate_concentration: float | None = None
    covariate_concentration_prior: Any = "auto"
    max_subclusters: int | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DependentWeightsRegressor._parameter_constraints,
        "covariate_concentration": [POSITIVE, None],
        "covariate_concentration_prior": DependentWeightsRegressor._parameter_constraints[
            "concentration_prior"
        ],
        "max_subclusters": TRUNCATION_CONSTRAINTS,
    }
    _truncations = {"max_components": (12, 24), "max_subclusters": (10, 20)}

    def _learn_gate(self, design: Plain, data: Training, values: Floats) -> Plain:
        layout = design["coordinates"]
        numeric = data.n_levels[layout["source"]] == 0
        categorical = np.unique(layout["source"][~numeric])
        return {
            "kernels": {
                "numeric": layout["source"][numeric],
                "location": layout["location"][numeric],
                "scale": layout["scale"][numeric],
                "categorical": categorical,
                "n_levels": data.n_levels[categorical],
            },
            "covariate_concentration": fixed_or_gamma(self, "covariate_concentration", (2, 2)),
        }

    @staticmethod
    def _sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
        statistics = kernel_statistics(design["kernels"], data.X)
        return sampler_builder(design, data, partial(_gate, design), statistics)

    @staticmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        return EnrichedPredictor(design, draws)

    @staticmethod
    def _overflow(design: Plain, draws: Arrays) -> dict[str, float]:
        last = np.sum(draws["counts"] * np.exp(draws["covariate_log_weights"][..., -1]))
        shares = DependentWeightsRegressor._overflow(design, draws)
        return shares | {"max_subclusters": float(last / draws["counts"].sum())}


def _gate(design: Plain, rows: Rows, statistics: Floats) -> Block:
    kernels = design["kernels"]
    shape = len(kernels["numeric"]), kernels["n_levels"], design["max_subclusters"]
    masses = design["concentration"], design["covariate_concentration"]
    return EnrichedGate(rows, statistics, *shape, KERNEL_PRIOR, *masses)
