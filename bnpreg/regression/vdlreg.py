"""Variable-dimension covariates with local linear regression."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from bnpreg._inputs import Training
from bnpreg._samplers.urn.factors import Expert, Similarity
from bnpreg._samplers.urn.linear import MAX_SLOPES, LinearExpert
from bnpreg._samplers.urn.plugin import PluginExpert
from bnpreg._samplers.urn.priors import MeanPrior, NoisePrior
from bnpreg._typing import Floats, Plain
from bnpreg.regression._base.priors import AUTO, POSITIVE
from bnpreg.regression._partition.regressor import ExpertBuilder, PartitionRegressor
from bnpreg.regression._partition.similarities import family_values

MAX_PLUGIN_SLOPES = 200


@dataclass(kw_only=True, repr=False, eq=False)
class VDLRegRegressor(PartitionRegressor):
    r""":class:`PPMxRegressor` with a linear regression in each cluster.

    .. math::

        y_i \sim N\Big(\mu_k + \sum_{j \text{ observed}} \beta_{kj} z_{ij}, \;
        \sigma_k^2 + \sum_{j \text{ missing}} \beta_{kj}^2\Big)

    Here z is x standardised within the cluster. A missing cell is projected out: it widens the
    prediction by as much as its slope could have moved it.

    Parameters
    ----------
    slope_prior : {"hierarchical", "dirichlet_laplace"}, default="hierarchical"
        "hierarchical" shrinks the clusters' slopes towards shared ones, and needs
        `similarity="learned"`. "dirichlet_laplace" is the paper's model: slopes on the numeric
        columns, shrunk towards 0, with z from plug-ins that use `similarity_mean` and
        `similarity_variance`.
    slope_scale : float or "auto", default="auto"
        The global scale of the Dirichlet-Laplace prior. "auto" is 0.1.
    sd_max : float, optional
        Makes each σ_k uniform up to this bound. Otherwise the variances are inverse gamma with
        a learned scale or, with "dirichlet_laplace", the bound is y's standard deviation.
    mean_prior, mean_sd_max
        As for :class:`PPMxRegressor`, with "dirichlet_laplace" only.
    similarity, relevance, coarsening, cohesion, concentration, concentration_prior
        As for :class:`PPMxRegressor`.
    similarity_mean, similarity_variance, similarity_spread, similarity_df, similarity_kappa
        As for :class:`PPMxRegressor`.
    similarity_weight, similarity_rate
        As for :class:`PPMxRegressor`.
    n_chains, n_warmup, n_draws, thin, n_jobs, random_state, verbose, warm_start
        How the posterior is sampled, as for every regressor.
    categorical_features, y_bounds, y_transform, resolution, standardize
        How the data are read, as for every regressor.

    Attributes
    ----------
    feature_importances_, relevances_, chain_models_
        As for :class:`PPMxRegressor`. A column with a linear effect is important without
        needing any relevance.
    draws_ : dict of ndarray
        As for :class:`PPMxRegressor`, with each cluster's "slopes".

    References
    ----------
    Müller, Quintana and Page. Regression with variable dimension covariates. Equations 7-8.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2))
    >>> y = 2 * X[:, 0] + X[:, 1] + 0.1 * rng.normal(size=300)
    >>> X[rng.random(X.shape) < 0.2] = np.nan
    >>> model = VDLRegRegressor(random_state=0).fit(X, y)
    >>> mean, std = model.predict([[1.0, 1.0], [1.0, np.nan]], return_std=True)
    >>> mean.round(), std.round()
    (array([3., 2.]), array([0., 1.]))
    """

    slope_prior: str = "hierarchical"
    slope_scale: float | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **PartitionRegressor._parameter_constraints,
        "slope_prior": [StrOptions({"hierarchical", "dirichlet_laplace"})],
        "slope_scale": [POSITIVE, AUTO],
    }
    _typical_relevance: ClassVar[float] = 0.7

    def _expert_design(self, data: Training, kinds: list[Any]) -> tuple[Plain, set[str]]:
        if self.slope_prior == "dirichlet_laplace":
            return self._plugin_design(data), {"mean", "variance"}
        if any(kind != "learned" for kind in kinds):
            raise ValueError(
                "slope_prior='hierarchical' needs similarity='learned' for every column. "
                "Other similarities go with slope_prior='dirichlet_laplace'."
            )
        for name in "slope_scale", "mean_prior", "mean_sd_max":
            if not isinstance(getattr(self, name), str | None):
                raise ValueError(f"{name} applies only to slope_prior='dirichlet_laplace'.")
        return {"sd_max": self.sd_max}, set()

    def _plugin_design(self, data: Training) -> Plain:
        columns = np.flatnonzero(data.n_levels == 0)
        if not 0 < len(columns) <= MAX_PLUGIN_SLOPES:
            raise ValueError(
                f"slope_prior='dirichlet_laplace' needs from 1 to {MAX_PLUGIN_SLOPES} numeric "
                f"columns; got {len(columns)}."
            )
        origin = np.ma.median(np.ma.masked_invalid(data.X[:, columns]), axis=0).filled(0)
        return {
            "plugin": {"columns": columns, "origin": origin},
            "guess": self._similarity_setting("mean") - origin,
            "spread": np.full(len(columns), self._similarity_setting("variance")),
            "shrinkage": 0.1 if isinstance(self.slope_scale, str) else self.slope_scale,
            "sd_max": self.sd_max or float(data.y.std()) or 1e-3,
            "mean_prior": self._mean_prior(data),
            "origin": float(np.median(data.y)),
        }

    @staticmethod
    def _expert_builder(design: Plain, data: Training) -> ExpertBuilder:
        if "plugin" in design:
            return partial(_plugin, design, family_values("plugin", design["plugin"], data.X))
        # Any further features, the least promising, enter the partition alone.
        n_slopes = min(MAX_SLOPES, len(design["features"]["source"]))
        return partial(_linear, design["sd_max"], n_slopes)


def _linear(sd_max: float | None, n_slopes: int, similarities: list[Similarity]) -> Expert:
    return LinearExpert(similarities[0], NoisePrior(sd_max), n_slopes)


def _plugin(design: Plain, x: Floats, similarities: list[Similarity]) -> Expert:
    priors = NoisePrior(design["sd_max"]), MeanPrior(*design["mean_prior"])
    guesses = design["guess"], design["spread"]
    return PluginExpert(x, *guesses, *priors, design["shrinkage"], design["origin"])
