"""The weighted mixture of Dirichlet processes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from bnpreg._inputs import Training
from bnpreg._samplers.blocked import Block, Rows
from bnpreg._samplers.gates.weighted import WeightedGate
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression._base.priors import POSITIVE
from bnpreg.regression._dependent.completions import CompletingPredictor
from bnpreg.regression._dependent.gate_features import gate_features
from bnpreg.regression._dependent.regressor import DependentWeightsRegressor, sampler_builder
from bnpreg.regression._dependent.stick_weights import weight_function

MAX_BASES = 300  # each adds a process, whose atoms every draw stores
MAX_SITES = 2000  # rows at which a base may sit


@dataclass(kw_only=True, repr=False, eq=False)
class WeightedMixtureRegressor(DependentWeightsRegressor):
    r"""A mixture of Dirichlet processes that sit at training rows, weighted by nearness to x.

    .. math::

        G_x = \sum_b \frac{\gamma_b K(x, x_b)}{\sum_l \gamma_l K(x, x_l)} \, G_b, \qquad
        G_b \sim \mathrm{DP}(M, G_0)

    G mixes normal regressions. K is a Gaussian kernel with a learned bandwidth for each column.

    Parameters
    ----------
    n_bases : int or "rows", default=16
        The number of processes, whose rows are learned. "rows" puts one at every training row,
        as the paper does, and takes at most 300 rows.
    base_concentration : float, default=8
        The γ are gamma variables whose shapes add up to this. If it is small, a few dominate.
    atoms : {"linear", "constant", "gp"}, default="linear"
        The form of each component's mean; "gp" adds a Gaussian process to each line.
    weight_features, atom_features : array-like, optional
        The columns that weights and atoms depend on, by name, position or mask; all by default.
    concentration : float, optional
        The mass M. It is learned unless given.
    concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of the gamma prior of a learned mass; "auto" is (2, 10).
    max_components : int or "auto", default="auto"
        Where each process is truncated. "auto" is raised until a short chain stays clear of it.
    shared_variance, coef_mean, coef_mean_variance, coef_scale, coef_df
        The base measure, as for :class:`LDDPRegressor`.
    variance_shape, variance_rate, variance_rate_prior
        Likewise.
    n_chains, n_warmup, n_draws, thin, n_jobs, random_state, verbose, warm_start
        How the posterior is sampled, as for every regressor.
    categorical_features, y_bounds, y_transform, resolution, standardize
        How the data are read, as for every regressor.

    Attributes
    ----------
    max_components_ : int
        The truncation used.
    truncation_error_ : float
        The posterior share of rows that pass every stick. Above 0.05, `fit` warns.
    draws_ : dict of ndarray
        "counts", "coef" and "variance" of each component, and "knots", "log_heights" (γ) and
        "log_weights" of each base, with leading axes (chain, draw).

    References
    ----------
    Quintana, Müller, Jara and MacEachern (2022). The dependent Dirichlet process and related
    models. *Statistical Science* 37, 24-41. Section 3.1, on Dunson, Pillai and Park (2007).

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-3, 3, (300, 1))
    >>> y = np.abs(X[:, 0]) + 0.1 * rng.normal(size=300)
    >>> WeightedMixtureRegressor(random_state=0).fit(X, y).predict([[-2], [1]]).round()
    array([2., 1.])
    """

    n_bases: int | str = 16
    base_concentration: float = 8.0

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DependentWeightsRegressor._parameter_constraints,
        "n_bases": [Interval(Integral, 2, MAX_BASES, closed="both"), StrOptions({"rows"})],
        "base_concentration": [POSITIVE],
    }
    _truncations = {"max_components": (3, 5, 8)}
    _auto_concentration_prior = (2, 10)

    def _learn_gate(self, design: Plain, data: Training, values: Floats) -> Plain:
        if self.n_bases == "rows" and len(values) > MAX_BASES:
            raise ValueError(
                f"n_bases='rows' takes at most {MAX_BASES} rows, but X has {len(values)}. "
                "Give a number of bases."
            )
        n_bases = len(values) if self.n_bases == "rows" else int(self.n_bases)
        if len(values) > MAX_SITES:
            values = np.random.default_rng(0).choice(values, MAX_SITES, replace=False)
        return {
            "sites": np.ascontiguousarray(gate_features(design["coordinates"], values)),
            "n_bases": n_bases,
            "height_shape": self.base_concentration / n_bases,
        }

    @staticmethod
    def _sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
        coordinates = partial(gate_features, design["coordinates"])
        return sampler_builder(
            design, data, partial(_gate, design), coordinates, n_groups=design["n_bases"]
        )

    @staticmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        weights = weight_function("weighted", design["coordinates"], draws)
        return CompletingPredictor(design, draws, weights)


def _gate(design: Plain, rows: Rows, features: Floats) -> Block:
    bases = design["sites"], design["n_bases"], design["height_shape"]
    precision_prior = -np.log(len(features)), 2.0
    return WeightedGate(rows, features, *bases, precision_prior, *design["concentration"])
