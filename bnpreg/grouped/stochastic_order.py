"""Groups whose distributions are stochastically ordered."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from bnpreg._inputs import Training
from bnpreg._inputs.columns import spells_number
from bnpreg._samplers.blocked import Expert
from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._samplers.gates.grouped import GroupGate
from bnpreg._samplers.gates.stochastic_order import ShiftedExpert, StochasticOrderGate
from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.grouped._base import SIZE, GroupedRegressor, SortedRows
from bnpreg.grouped._components import GroupComponents, group_codes
from bnpreg.regression._base.priors import (
    AUTO,
    POSITIVE,
    is_auto,
    mass_constraints,
    prior_vector,
    read_masses,
)
from bnpreg.regression._linear.atoms import LinearAtomPriors, residuals
from bnpreg.regression._linear.features import Features


@dataclass(kw_only=True, repr=False, eq=False)
class StochasticOrderRegressor(GroupedRegressor):
    r"""Groups whose responses increase from one to the next, in every draw and at every x.

    .. math::

        y \mid x, j \sim \int N(\theta + \beta^\top x, \sigma^2) \, dG_j(\theta), \qquad
        G_j(\theta) = \prod_{l \le j} H_l(\theta), \qquad H_l \sim DP(M, N(m, s^2))

    The product is one of distribution functions. Slopes and variance are common to all groups,
    or the order would not hold. A new group has no place in the order, so it is predicted as a
    random row from the known ones.

    Parameters
    ----------
    group : str or int, optional
        The name or position of the column of X that holds the group. Without it, all rows form
        one group.
    order : list, "labels" or "means", default="labels"
        The groups from the lowest responses to the highest. "labels" sorts labels that are
        numbers. "means" sorts by mean residual, which uses the data twice and so overstates
        the differences.
    concentration : float, optional
        The mass M. It is learned unless given.
    concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of its gamma prior; "auto" is (2, 2).
    max_group_components : int, default=12
        The number of atoms that approximate each H_l.
    location_variance : float or "auto", default="auto"
        The variance s²; "auto" is that of y. The mean m is that of y.
    coef_variance : float, array-like or "auto", default="auto"
        The prior variances of the terms' coefficients, whose prior means are 0.
    variance_shape, variance_rate, variance_rate_prior
        The prior of σ², as in :class:`bnpreg.LDDPRegressor`.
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
        "location" (θ) of each component, each group's "weights", the common "coef" and
        "variance", and "concentration", with leading axes (chain, draw).

    References
    ----------
    Gelfand and Kottas (2001). Nonparametric Bayesian modeling for stochastic order. *Annals of
    the Institute of Statistical Mathematics* 53, 865-876.
    """

    order: Any = "labels"
    concentration: float | None = None
    concentration_prior: Any = "auto"
    max_group_components: int = 12
    location_variance: Any = "auto"
    coef_variance: Any = "auto"
    variance_shape: float = 2.0
    variance_rate: float | None = None
    variance_rate_prior: Any = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **GroupedRegressor._parameter_constraints,
        **mass_constraints("concentration"),
        "order": ["array-like", StrOptions({"labels", "means"})],
        "max_group_components": SIZE,
        "location_variance": [AUTO, POSITIVE],
        "coef_variance": [AUTO, POSITIVE, "array-like"],
        "variance_shape": [POSITIVE],
        "variance_rate": [POSITIVE, None],
        "variance_rate_prior": [AUTO, "array-like"],
    }

    def _gate_design(self, n_groups: int) -> Plain:
        return {
            "n_shared": n_groups * self.max_group_components,
            "n_own": 0,
            "n_units": n_groups,
            "n_atoms": self.max_group_components,
            "prior": read_masses(self, concentration=(2, 2)),
        }

    def _atom_prior(self, features: Features, y: Floats) -> Plain:
        prior = LinearAtomPriors(
            variance_shape=self.variance_shape,
            variance_rate=self.variance_rate,
            variance_rate_prior=self.variance_rate_prior,
        )._atom_prior(features, y)
        spread = (y.var() or 1.0) if is_auto(self.location_variance) else self.location_variance
        return prior | {
            "mean": np.zeros_like(prior["mean"]),
            "scale": prior_vector(self, "coef_variance", prior["mean_variance"]),
            "mean_variance": None,
            "df": None,
            "location": (y.mean(), spread),
        }

    def _ranks(self, data: Training, design: Plain, terms: Features) -> Ints:
        levels = design["groups"]
        if not isinstance(self.order, str):
            return _listed_ranks(levels, list(self.order))
        natural = np.arange(len(levels))
        if self.order == "means":
            bins = group_codes(design | {"ranks": natural}, data.X) + 1
            sums = np.bincount(bins, residuals(terms, data.y), len(levels) + 1)
            means = sums / np.bincount(bins, minlength=len(sums)).clip(1)
            return np.argsort(np.argsort(means[1:]))
        if len(levels) > 1 and not all(map(spells_number, levels)):
            raise ValueError(
                f"The groups in column {self.group!r} are not numbers, so their order is unknown. "
                f"Set order to a list of them, such as {levels[:10]}, from low responses to high."
            )
        return natural

    @staticmethod
    def _expert(design: Plain, rows: SortedRows) -> Expert:
        common = LinearExpert(1, rows.columns, rows.terms.gaps, design["atoms"])
        return ShiftedExpert(design["n_shared"], common, len(rows.groups))

    @staticmethod
    def _gate(design: Plain, groups: Ints, expert: Expert) -> GroupGate:
        prior = design["prior"] | {"location_prior": design["atoms"]["location"]}
        return StochasticOrderGate(groups, design["shares"], design["n_atoms"], prior, expert)

    @staticmethod
    def _start(design: Plain, rows: SortedRows, gate: GroupGate, rng: np.random.Generator) -> Ints:
        """Rows start on their own group's H, and leave it an empty atom to lie below the rest."""
        return rows.groups.clip(0) * design["n_atoms"] + rows.bands(design["n_atoms"] - 1, rng)

    @staticmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        location = draws["location"].reshape(-1, design["n_shared"])
        return partial(_shifted, GroupComponents(design, draws), location)


def _shifted(common: GroupComponents, location: Floats, X: Floats) -> Components:
    weights, means, sds = common(X)
    return weights, means + location, sds


def _listed_ranks(levels: list[Any], order: list[Any]) -> Ints:
    """Listed groups that the data lack are skipped, as a fold may miss some."""

    def key(level: Any) -> float | str:
        level = level.item() if isinstance(level, np.generic) else level
        return float(level) if spells_number(level) else str(level)

    places = {key(level): place for place, level in enumerate(order)}
    if len(places) < len(order):
        raise ValueError(f"order lists a group twice: {order!r}.")
    if absent := [level for level in levels if key(level) not in places]:
        raise ValueError(f"order must list every group, but lacks {absent[:10]}.")
    return np.argsort(np.argsort([places[key(level)] for level in levels]))
