"""The nested and the semi-hierarchical Dirichlet process."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bnpreg._samplers.blocked import Expert
from bnpreg._samplers.gates.grouped import GroupGate
from bnpreg._samplers.gates.nested import NestedGate
from bnpreg._typing import Arrays, Floats, Ints, Plain
from bnpreg.grouped._base import SIZE, GroupedLinearRegressor, SortedRows
from bnpreg.posterior import coclustering, partition
from bnpreg.regression._base.priors import is_auto, mass_constraints, read_masses


@dataclass(kw_only=True, repr=False, eq=False)
class NestedDPRegressor(GroupedLinearRegressor):
    r"""Groups that cluster: those in one cluster have one distribution.

    .. math::

        G_j \sim \sum_h \pi_h \delta_{G^*_h}, \qquad \pi \sim \mathrm{GEM}(M_2), \qquad
        G^*_h \sim DP(M_1, \kappa G_0 + (1 - \kappa) G), \qquad G \sim DP(M_0, G_0)

    In the nested DP κ = 1, so two groups share all their atoms or none. The atoms are linear
    regressions. A new group is predicted from the clusters, in proportion to π.

    Parameters
    ----------
    group : str or int, optional
        The name or position of the column of X that holds the group. Without it, all rows form
        one group.
    share_atoms : bool, default=False
        Learn κ under a uniform prior, so that clusters can share some atoms. This is the
        semi-hierarchical DP.
    cluster_concentration : float, optional
        The mass M_2. It is learned unless given.
    cluster_concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of its gamma prior; "auto" is (2, 2).
    group_concentration : float, optional
        The mass M_1. It is learned unless given.
    group_concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of its gamma prior; "auto" is (2, 2).
    concentration : float, optional
        The mass M_0, which needs `share_atoms`. It is learned unless given.
    concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of its gamma prior; "auto" is (2, 2).
    max_clusters : int, default=12
        The most clusters of groups.
    max_components : int, default=12
        The number of atoms that approximate each cluster's own distribution, and G.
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
    group_labels_ : ndarray of shape (n_groups,)
        One clustering of the groups, chosen as by :func:`bnpreg.posterior.partition`.
    draws_ : dict of ndarray
        The "cluster" of each group, "weights" of each cluster, "coef" and "variance" of each
        component, the masses and "own_share" (κ), with leading axes (chain, draw).

    References
    ----------
    Rodríguez, Dunson and Gelfand (2008). The nested Dirichlet process. *JASA* 103, 1131-1154.

    Beraha, Guglielmi and Quintana (2021). The semi-hierarchical Dirichlet process and its
    application to clustering homogeneous distributions. *Bayesian Analysis* 16, 1187-1219.
    """

    share_atoms: bool = False
    cluster_concentration: float | None = None
    cluster_concentration_prior: Any = "auto"
    max_clusters: int = 12
    max_components: int = 12

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **GroupedLinearRegressor._parameter_constraints,
        **mass_constraints("cluster_concentration"),
        "share_atoms": ["boolean"],
        "max_clusters": SIZE,
        "max_components": SIZE,
    }

    def _gate_design(self, n_groups: int) -> Plain:
        given = self.concentration is not None or not is_auto(self.concentration_prior)
        if given and not self.share_atoms:
            raise ValueError("concentration and concentration_prior need share_atoms=True.")
        prior = read_masses(
            self, concentration=(2, 2), group_concentration=(2, 2), cluster_concentration=(2, 2)
        )
        return {
            "n_shared": self.max_components if self.share_atoms else 0,
            "n_own": self.max_components,
            "n_units": self.max_clusters,
            "prior": prior | {"n_clusters": self.max_clusters},
        }

    @staticmethod
    def _gate(design: Plain, groups: Ints, expert: Expert) -> GroupGate:
        return NestedGate(
            groups, design["shares"], design["n_shared"], design["n_own"], design["prior"], expert
        )

    @staticmethod
    def _start(design: Plain, rows: SortedRows, gate: GroupGate, rng: np.random.Generator) -> Ints:
        """Spread the groups over all clusters, since clusters merge more easily than they split."""
        n_groups, groups = len(design["groups"]), rows.groups.clip(0)
        sizes = np.bincount(groups, minlength=n_groups).clip(1)
        ranks = np.argsort(np.argsort(np.bincount(groups, rows.residuals, n_groups) / sizes))
        clusters = gate.variables["cluster"]
        clusters[:] = ranks * design["n_units"] // n_groups
        if design["n_shared"]:
            return rows.bands(design["n_shared"], rng)
        return clusters[groups] * design["n_own"] + rows.bands(design["n_own"], rng)

    def _summarize(self, design: Plain, draws: Arrays) -> Plain:
        labels = partition(SimpleNamespace(label_draws_=draws["cluster"]))
        return super()._summarize(design, draws) | {"group_labels_": labels}

    def group_coclustering(self) -> Floats:
        """The posterior probability that two groups have the same distribution.

        Returns
        -------
        ndarray of shape (n_groups, n_groups)
            In the order of `groups_`.
        """
        check_is_fitted(self, "draws_")
        return coclustering(SimpleNamespace(label_draws_=self.draws_["cluster"]))
