"""Setting up the common-atoms sampler, and reading weights and outcomes from its draws."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnpreg._inputs import Training
from bnpreg._samplers.blocked import Expert, Rows, as_columns
from bnpreg._samplers.common_atoms import CommonAtomsGate, CommonAtomsSampler
from bnpreg._samplers.experts.tilewise_linear import TilewiseLinearExpert
from bnpreg._typing import Arrays, Bools, Floats, Ints, Plain
from bnpreg.posterior._partition import by_size, partition
from bnpreg.regression._linear_atoms import LinearAtomPriors
from bnpreg.regression._linear_features import Features, features, learn_encoding

ARM = 1  # the term that is -1/2 in the history and 1/2 in the trial
MAX_PARTITION_DRAWS, MIN_CLUSTER = 100, 5
MAX_TIES, MAX_GRADES = 50, 5


def outcome_terms(data: Training, arms: Ints, columns: Bools) -> Features:
    """An intercept, the arm, and `columns`, whose gaps are filled knowing the arm."""
    data = replace(data, X=np.c_[arms, data.X], n_levels=np.r_[2, data.n_levels])
    return features(learn_encoding(data, [0, *np.flatnonzero(columns) + 1]), data.X)


def sampler_builder(
    data: Training, arms: Ints, columns: Bools, terms: Features | None, size: int, prior: Plain
) -> Callable[[], CommonAtomsSampler]:
    """For rows sorted by arm; without `terms`, only the covariates are modelled."""
    numeric = data.X[:, columns & (data.n_levels == 0)]
    categorical = np.flatnonzero(columns & (data.n_levels > 0))
    powers = np.where(np.isnan(numeric)[..., None], 0, numeric[..., None] ** np.arange(3))
    indicators = [data.X[:, [j]] == np.arange(data.n_levels[j]) for j in categorical]
    statistics = np.hstack([powers.reshape(len(arms), -1), *indicators])
    layout = as_columns(statistics), numeric.shape[1], data.n_levels[categorical]

    make_expert: Callable[[], Expert] = Expert
    if terms is not None:
        atoms = _outcome_priors(data)._atom_prior(terms, data.y)
        make_expert = partial(
            TilewiseLinearExpert, 2 * size, as_columns(terms.values), terms.gaps, atoms
        )
    points = np.hstack([np.nan_to_num(numeric), *indicators])
    return partial(
        _sampler,
        partial(Rows, 2 * size, data.y, data.lower, data.upper),
        make_expert,
        partial(CommonAtomsGate, arms, size, *layout, prior),
        partial(_nearest_seeds, points, arms, size),
    )


def _outcome_priors(data: Training) -> LinearAtomPriors:
    n = len(data.y)
    if len(np.unique(data.y)) <= MAX_GRADES:
        # Were the variances free, clusters would form round the few values of the outcome.
        return LinearAtomPriors(variance_shape=10 * n, variance_rate=10 * n)
    # A learned rate would follow the variances to zero on a pile of tied outcomes.
    ties = np.unique(data.y[data.lower == data.upper], return_counts=True)[1]
    piled = ties.max(initial=0) > max(2, min(0.05 * n, MAX_TIES))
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


def history_weights(labels: NDArray[Any], n_history: int, size: int) -> Floats:
    """Each cluster's share of the trial, split among its historical patients, on average."""
    total = np.zeros(n_history)
    for draw in labels:
        history, trial = np.bincount(draw, minlength=2 * size).reshape(2, size)
        total += (trial / history.clip(1))[draw[:n_history]]
    return total / total.sum()


def one_clustering(sampled: NDArray[Any]) -> Ints:
    """A summary of the sampled clusterings, without clusters too small to be worth an effect."""
    sampled = sampled[:: -(-len(sampled) // MAX_PARTITION_DRAWS)]
    clusters = partition(SimpleNamespace(label_draws_=sampled))
    sizes = np.bincount(clusters)
    n_large = max(1, int(np.sum(sizes >= MIN_CLUSTER)))
    kept, closeness = clusters < n_large, np.zeros((len(clusters), n_large))
    for draw in sampled:
        overlaps = np.zeros((draw.max() + 1, n_large))
        np.add.at(overlaps, (draw[kept], clusters[kept]), 1)
        closeness += overlaps[draw] / sizes[:n_large]
    return by_size(np.where(kept, clusters, closeness.argmax(axis=1)))


def cluster_outcomes(
    labels: NDArray[Any], draws: Arrays, terms: Features, n_history: int
) -> tuple[Floats, Floats]:
    """The mean and variance of the outcome under each arm's atom, of shape (draw, arm, cluster).

    Both arms are evaluated on the cluster's trial patients, or its historical ones if it has none.
    """
    n_rows, n_terms = terms.values.shape
    coef = draws["coef"].reshape(len(labels), 2, -1, n_terms).copy()
    size = coef.shape[2]
    coef[..., 0] += coef[..., ARM] * [[-0.5], [0.5]]
    coef[..., ARM] = 0
    means, variances = np.zeros((2, len(labels), 2, size))
    in_trial = np.arange(n_rows) >= n_history
    for d, draw in enumerate(labels):
        clusters = draw.astype(np.intp) % size
        lacks_trial = np.bincount(clusters[in_trial], minlength=size) == 0
        rows = np.flatnonzero(in_trial | lacks_trial[clusters])
        clusters = clusters[rows]
        counts = np.bincount(clusters, minlength=size).clip(1)
        for arm, atoms in enumerate(coef[d]):
            fitted = np.einsum("ij,ij->i", terms.values[rows], atoms[clusters])
            means[d, arm] = np.bincount(clusters, fitted, size) / counts
            squares = (fitted - means[d, arm, clusters]) ** 2
            if terms.gaps is not None:
                squares += terms.gaps.variances(np.ascontiguousarray(atoms.T))[rows, clusters]
            variances[d, arm] = np.bincount(clusters, squares, size) / counts
    return means, variances + draws["variance"].reshape(means.shape)
