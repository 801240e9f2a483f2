"""The hierarchical Dirichlet process."""

from dataclasses import dataclass
from typing import Any, ClassVar

from bnpreg._samplers.blocked import Expert
from bnpreg._samplers.gates.franchise import FranchiseGate
from bnpreg._samplers.gates.grouped import GroupGate
from bnpreg._typing import Ints, Plain
from bnpreg.grouped._base import SIZE, GroupedLinearRegressor
from bnpreg.regression._base.priors import read_masses


@dataclass(kw_only=True, repr=False, eq=False)
class HierarchicalDPRegressor(GroupedLinearRegressor):
    r"""Groups that mix the same linear regressions in their own proportions.

    .. math::

        y \mid x, j \sim \int N(\beta^\top x, \sigma^2) \, dG_j(\beta, \sigma), \qquad
        G_j \sim DP(M_1, G), \qquad G \sim DP(M_0, G_0)

    A new group is predicted from G.

    Parameters
    ----------
    group : str or int, optional
        The name or position of the column of X that holds the group. Without it, all rows form
        one group.
    concentration : float, optional
        The mass M_0. It is learned unless given.
    concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of its gamma prior; "auto" is (2, 1).
    group_concentration : float, optional
        The mass M_1: the larger, the more alike the groups. It is learned unless given.
    group_concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of its gamma prior; "auto" is (1, 0.1).
    max_components : int, default=30
        The number of atoms that approximate G.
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
        "weights" of each group and component, "new_weights" (those of G), "coef" and "variance"
        of each component, and the two masses, with leading axes (chain, draw).

    References
    ----------
    Teh, Jordan, Beal and Blei (2006). Hierarchical Dirichlet processes. *JASA* 101, 1566-1581.
    """

    max_components: int = 30

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **GroupedLinearRegressor._parameter_constraints,
        "max_components": SIZE,
    }

    def _gate_design(self, n_groups: int) -> Plain:
        prior = read_masses(self, concentration=(2, 1), group_concentration=(1, 0.1))
        return {"n_shared": self.max_components, "n_own": 0, "n_units": n_groups, "prior": prior}

    @staticmethod
    def _gate(design: Plain, groups: Ints, expert: Expert) -> GroupGate:
        return FranchiseGate(groups, design["shares"], design["n_shared"], 0, design["prior"])
