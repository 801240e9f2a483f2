"""A common Dirichlet process mixed with one for each group."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from bnpreg._samplers.blocked import Expert
from bnpreg._samplers.gates.grouped import GroupGate
from bnpreg._samplers.gates.hierarchical_mixture import HierarchicalMixtureGate
from bnpreg._typing import Ints, Plain
from bnpreg.grouped._base import CommonAndOwnRegressor
from bnpreg.regression._base.priors import prior_vector


@dataclass(kw_only=True, repr=False, eq=False)
class HierarchicalMixtureRegressor(CommonAndOwnRegressor):
    r"""Groups that each mix a common distribution with one of their own.

    .. math::

        G_j = \epsilon H_0 + (1 - \epsilon) H_j, \qquad
        H_0 \sim DP(M_0, G_0), \qquad H_j \sim DP(M_1, G_0)

    The atoms are linear regressions. A new group is predicted from εH_0 + (1 - ε)G_0.

    Parameters
    ----------
    group : str or int, optional
        The name or position of the column of X that holds the group. Without it, all rows form
        one group.
    epsilon_per_group : bool, default=False
        Give each group its own ε.
    epsilon_prior : (float, float) or "dirichlet", default=(1, 1)
        The parameters of the beta prior of ε. "dirichlet" takes (M_0, M_1), which makes each G_j
        a Dirichlet process.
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
        "epsilon", the two masses, each group's "weights" on the common components and then its
        own, and "coef" and "variance" of each component, with leading axes (chain, draw).

    References
    ----------
    Müller, Quintana and Rosner (2004). A method for combining inference across related
    nonparametric Bayesian models. *JRSS B* 66, 735-749.

    Kolossiatis, Griffin and Steel (2013). On Bayesian nonparametric modelling of two correlated
    distributions. *Statistics and Computing* 23, 1-15.
    """

    epsilon_per_group: bool = False
    epsilon_prior: Any = (1.0, 1.0)

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CommonAndOwnRegressor._parameter_constraints,
        "epsilon_per_group": ["boolean"],
        "epsilon_prior": ["array-like", StrOptions({"dirichlet"})],
    }

    def _sharing_prior(self) -> Plain:
        beta = None
        if not isinstance(self.epsilon_prior, str):
            beta = prior_vector(self, "epsilon_prior", np.ones(2)).tolist()
        return {"epsilon_per_group": bool(self.epsilon_per_group), "epsilon_prior": beta}

    @staticmethod
    def _gate(design: Plain, groups: Ints, expert: Expert) -> GroupGate:
        return HierarchicalMixtureGate(
            groups, design["shares"], design["n_shared"], design["n_own"], design["prior"]
        )
