"""Density regression by a mixture whose weights and means both follow x."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from bnpreg._inputs import Training
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression._base.importances import ImportancesFromRelevance
from bnpreg.regression._base.priors import AUTO, CONCENTRATION_CONSTRAINTS, refuse_changed
from bnpreg.regression._base.regressor import MixtureRegressor
from bnpreg.regression._gated import model as _gated
from bnpreg.regression._gated.prediction import GatedPredictor, relevance
from bnpreg.regression._joint import model as _joint
from bnpreg.regression._joint.prediction import joint_predictor


@dataclass(kw_only=True, repr=False, eq=False)
class ConditionalDensityRegressor(
    _gated.GatedPriors, _joint.JointPriors, ImportancesFromRelevance, MixtureRegressor
):
    r"""A mixture of regressions whose weights depend on x: the model to try first.

    .. math::

        y \mid x \sim \sum_k w_k(x) \, N\big(\beta_k^\top e(x) + f(x),\ \sigma_k^2 v(x)\big)

    The weights are normalised Gaussian kernels, so mean, spread, skew and modes may all change
    with x. All components share the additive function f and the noise trend v. Shrinkage
    priors switch off what the data do not need.

    Parameters
    ----------
    likelihood : {"conditional", "joint"}, default="conditional"
        "conditional" fits y given x, and predicts best. "joint" fits a Dirichlet process
        mixture of normals to (x, y), as Müller, Erkanli and West do, and takes vector responses.
    concentration : float, optional
        The mass of the prior on the base weights. It is learned unless given.
    concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of the gamma prior of a learned mass; "auto" is (4, 1/4), or (2, 2)
        for the joint likelihood.
    max_components : int or "auto", default="auto"
        The most components in a draw. The conditional likelihood rounds it down to a multiple
        of 4, and its time is proportional to it; "auto" grows from 12 to 64 with the cube root
        of the number of rows.
    gate_scale : float, default=8
        Larger values expect sharper borders between components. This and the next four scales
        belong to the conditional likelihood, and refer to standardised data.
    slope_scale : float, default=0.5
        The prior scale of the regression that all components share.
    deviation_scale : float, default=0.3
        The prior scale of a component's departure from it.
    smooth_scale : float, default=0.3
        The prior scale of the additive function.
    noise_scale : float, default=0.2
        The prior scale of the slopes of the log variance.
    location, location_covariance, shrinkage, shrinkage_prior, level_prior, nugget
        Priors of the joint likelihood, described in :doc:`/joint`.
    covariance_df, covariance_scale, covariance_scale_df
        More of them.
    n_chains, n_warmup, n_draws, thin, n_jobs, random_state, verbose, warm_start
        How the posterior is sampled, as for every regressor.
    categorical_features, y_bounds, y_transform, resolution, standardize
        How the data are read, as for every regressor.

    Attributes
    ----------
    draws_ : dict of ndarray
        With leading axes (chain, draw). The conditional likelihood stores "gate_coef", "coef",
        "variances", "smooth_coef", "noise_coef" and "concentration".

    References
    ----------
    Quintana, Müller, Jara and MacEachern (2022). The dependent Dirichlet process and related
    models. *Statistical Science* 37, 24-41. Equation 16.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (400, 2))
    >>> y = X[:, 0] ** 2 + rng.choice([1, 5], 400) + 0.1 * rng.normal(size=400)
    >>> model = ConditionalDensityRegressor(random_state=0).fit(X, y)
    >>> model.predict_quantiles([[1.0, np.nan]], [0.2, 0.8]).round()
    array([[2., 6.]])
    """

    likelihood: str = "conditional"
    concentration: float | None = None
    concentration_prior: Any = "auto"
    max_components: int | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MixtureRegressor._parameter_constraints,
        **CONCENTRATION_CONSTRAINTS,
        **_gated.GATED_CONSTRAINTS,
        **_joint.JOINT_CONSTRAINTS,
        "likelihood": [StrOptions({"conditional", "joint"})],
        "max_components": [Interval(Integral, 4, 1000, closed="both"), AUTO],
    }

    @property
    def relevance_(self) -> Floats:
        """How far shuffling each column moves the predicted mean and standard deviation."""
        if self._design["likelihood"] == "joint":
            raise AttributeError('relevance_ needs likelihood="conditional".')
        return relevance(self._design, self.draws_)

    def _advice_when_truncated(self) -> str:
        if self._design["likelihood"] == "joint":
            return super()._advice_when_truncated()
        return (
            "that is usual, as max_components is this model's budget.\nIts chains settle in "
            "different modes and are pooled, so go by the Monte Carlo error, not R-hat"
        )

    def _is_straight(self) -> bool:
        return self.likelihood == "joint"

    def _takes_vectors(self) -> bool:
        return self.likelihood == "joint"

    def _run_lengths(self, data: Training) -> dict[str, int]:
        return (_joint if self.likelihood == "joint" else _gated).run_lengths(data)

    def _learn_design(self, data: Training, rng: np.random.Generator) -> Plain:
        if self.likelihood == "joint":
            refuse_changed(self, _gated.GatedPriors, 'likelihood="conditional"')
            return _joint.learn_design(self, data)
        refuse_changed(self, _joint.JointPriors, 'likelihood="joint"')
        return _gated.learn_design(self, data, rng)

    @staticmethod
    def _sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
        if design["likelihood"] == "joint":
            return _joint.sampler_builder(design, data)
        return _gated.sampler_builder(design, data)

    @staticmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        if design["likelihood"] == "joint":
            return joint_predictor(design, draws)
        return GatedPredictor(design, draws)
