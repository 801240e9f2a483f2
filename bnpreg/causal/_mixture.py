"""Setting up the common-atoms sampler."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bnpreg._inputs import Training
from bnpreg._samplers.blocked import Expert, Rows, as_columns
from bnpreg._samplers.common_atoms import CommonAtomsGate, CommonAtomsSampler
from bnpreg._samplers.experts.tilewise_linear import TilewiseLinearExpert
from bnpreg._typing import Bools, Floats, Ints, Plain
from bnpreg.regression._linear.atoms import LinearAtomPriors
from bnpreg.regression._linear.features import Features, features, learn_encoding

MAX_TIES = 50


def outcome_terms(data: Training, arms: Ints, columns: Bools) -> Features:
    """An intercept, the arm, and `columns`, whose gaps are filled knowing the arm."""
    data = replace(data, X=np.c_[arms, data.X], n_levels=np.r_[2, data.n_levels])
    return features(learn_encoding(data, [0, *np.flatnonzero(columns) + 1]), data.X)


def kernel_statistics(data: Training, columns: Bools) -> tuple[Floats, int, Ints]:
    """The features of the covariates' kernel, its number of numeric columns, and the levels."""
    numeric = data.X[:, columns & (data.n_levels == 0), None]
    categorical = np.flatnonzero(columns & (data.n_levels > 0))
    powers = np.where(np.isnan(numeric), 0, numeric ** np.arange(3)).reshape(len(numeric), -1)
    indicators = [data.X[:, [j]] == np.arange(data.n_levels[j]) for j in categorical]
    return np.hstack([powers, *indicators]), numeric.shape[1], data.n_levels[categorical]


def sampler_builder(
    data: Training,
    arms: Ints,
    kernel: tuple[Floats, int, Ints],
    terms: Features | None,
    size: int,
    prior: Plain,
) -> Callable[[], CommonAtomsSampler]:
    """For rows sorted by arm; without `terms`, only the covariates are modelled."""
    statistics, n_numeric, n_levels = kernel
    make_expert: Callable[[], Expert] = Expert
    if terms is not None:
        atoms = _outcome_priors(data)._atom_prior(terms, data.y)
        make_expert = partial(
            TilewiseLinearExpert, 2 * size, as_columns(terms.values), terms.gaps, atoms
        )
    points = np.c_[statistics[:, 1 : 3 * n_numeric : 3], statistics[:, 3 * n_numeric :]]
    return partial(
        _sampler,
        partial(Rows, 2 * size, data.y, data.lower, data.upper),
        make_expert,
        partial(CommonAtomsGate, arms, size, as_columns(statistics), n_numeric, n_levels, prior),
        partial(_nearest_seeds, points, arms, size),
    )


def _outcome_priors(data: Training) -> LinearAtomPriors:
    # A learned rate would follow the variances to zero on a pile of tied outcomes.
    ties = np.unique(data.y[data.lower == data.upper], return_counts=True)[1]
    piled = ties.max(initial=0) > max(2, min(0.05 * len(data.y), MAX_TIES))
    return LinearAtomPriors(variance_shape=3, variance_rate=1 if piled else None)


def _sampler(
    make_rows: Callable[[], Rows],
    make_expert: Callable[[], Expert],
    make_gate: Callable[[], CommonAtomsGate],
    start: Callable[[np.random.Generator], Ints],
) -> CommonAtomsSampler:
    return CommonAtomsSampler(make_rows(), make_expert(), make_gate(), start)


def _nearest_seeds(points: Floats, arms: Ints, size: int, rng: np.random.Generator) -> Ints:
    """Clusters round random historical patients, so that none lacks one."""
    n_history = int(np.sum(arms == 0))
    seeds = rng.choice(n_history, min(size, n_history), replace=False)
    clusters = np.argmax(2 * points @ points[seeds].T - np.sum(points[seeds] ** 2, axis=1), axis=1)
    clusters[seeds] = np.arange(len(seeds))
    return clusters + size * arms
