"""Normalised sums of a common random measure and one for each group."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

from sklearn.utils._param_validation import Interval

from bnpreg._samplers.blocked import Expert
from bnpreg._samplers.gates.grouped import GroupGate
from bnpreg._samplers.gates.normalized_measure import NormalizedMeasureGate
from bnpreg._typing import Ints, Plain
from bnpreg.grouped._base import CommonAndOwnRegressor


@dataclass(kw_only=True, repr=False, eq=False)
class NormalizedMeasureRegressor(CommonAndOwnRegressor):
    r"""Groups that each normalise a common generalised gamma measure plus one of their own.

    .. math::

        G_j \propto \mu_0 + \mu_j, \qquad
        \nu(ds, d\theta) = \frac{M}{\Gamma(1 - \sigma)} s^{-1-\sigma} e^{-s} \, ds \, G_0(d\theta)

    The Lévy intensity ν has M = M_0 for the common measure and M = M_1 for the others. The atoms
    are linear regressions. With one group this is an NRMI mixture of mass M_0 + M_1.

    Parameters
    ----------
    group : str or int, optional
        The name or position of the column of X that holds the group. Without it, all rows form
        one group.
    discount : float, default=0.25
        The index σ. At 0 each G_j is a Dirichlet process; 0.5 is the normalised inverse Gaussian.
    concentration : float, optional
        The mass M_0. It is learned unless given.
    concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of its gamma prior; "auto" is (2, 2).
    group_concentration : float, optional
        The mass M_1. It is learned unless given.
    group_concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of its gamma prior; "auto" is (2, 2).
    max_components : int, default=20
        The number of atoms that approximate the common measure.
    max_group_components : int, default=8
        The number that approximate each group's own.
    atoms, shared_variance, coef_mean, coef_mean_variance, coef_scale, coef_df
        The base measure of the atoms, as in :class:`bnpreg.LDDPRegressor`.
    variance_shape, variance_rate, variance_rate_prior
        The prior of their variances, likewise.
    n_chains, n_warmup, n_draws, thin, n_jobs, random_state, verbose, warm_start
        How the posterior is sampled, as for every regressor.
    categorical_features, y_bounds, y_transform, resolution, standardize
        How the data are read, as for every regressor.

    Attributes
    ----------
    groups_ : ndarray of shape (n_groups,)
        The groups seen in training, in the order of every axis over groups.
    term_names_ : ndarray of shape (n_terms,)
        What each coefficient multiplies.
    draws_ : dict of ndarray
        The two masses, each group's "weights" on the common components and then its own, and
        "coef" and "variance" of each component, with leading axes (chain, draw).

    References
    ----------
    Lijoi, Nipoti and Prünster (2014). Bayesian inference with dependent normalized completely
    random measures. *Bernoulli* 20, 1260-1291.
    """

    discount: float = 0.25

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CommonAndOwnRegressor._parameter_constraints,
        "discount": [Interval(Real, 0, 1, closed="left")],
    }

    def _sharing_prior(self) -> Plain:
        return {"discount": self.discount}

    @staticmethod
    def _gate(design: Plain, groups: Ints, expert: Expert) -> GroupGate:
        return NormalizedMeasureGate(
            groups, design["shares"], design["n_shared"], design["n_own"], design["prior"]
        )
