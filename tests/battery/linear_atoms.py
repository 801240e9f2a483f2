"""Exact draws of linear atoms and their data, for any sampler that uses `LinearExpert`.

In `SamplerBattery.simulate`, given labels drawn from your gate:

    atoms = SimulatedAtoms(rng, labels, n_components)
    sampler = BlockedSampler(atoms.rows, [gate, atoms.expert], None)
    sampler.set_state(atoms.state | gate_state)

and add `atom_summaries(sampler)` to your summaries.
"""

import numpy as np

from battery.samplers import bounded
from bnpreg._samplers.blocked import Rows, as_columns
from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._samplers.missing import Gaps


def atom_prior(d, **changes):
    return {
        "mean": np.linspace(0.3, -0.3, d),
        "mean_variance": np.linspace(0.5, 1, d),
        "scale": np.linspace(2, 1, d),
        "df": d + 3,
        "variance_shape": 3.0,
        "variance_rate": None,
        "rate_shape": 4.0,
        "rate_rate": 3.0,
        "shared_variance": False,
    } | changes


def inverse_wishart(rng, df, scale):
    """For a whole number of degrees of freedom, straight from the definition."""
    vectors = rng.normal(size=(df, len(scale))) @ np.linalg.inv(np.linalg.cholesky(scale))
    return np.linalg.inv(vectors.T @ vectors)


def draw_atoms(rng, prior, n_components):
    """The state of a `LinearExpert`, drawn from its prior."""
    mean, covariance, rate = prior["mean"], np.diag(prior["scale"]), prior["variance_rate"]
    if prior["mean_variance"] is not None:
        mean = rng.normal(mean, np.sqrt(prior["mean_variance"]))
    if prior["df"] is not None:
        covariance = inverse_wishart(rng, prior["df"], covariance)
    if rate is None:
        rate = rng.gamma(prior["rate_shape"]) / prior["rate_rate"]
    factor = np.linalg.cholesky(covariance)
    n_variances = 1 if prior["shared_variance"] else n_components
    variance = rate / rng.gamma(prior["variance_shape"], size=n_variances)
    return {
        "coef": mean + rng.normal(size=(n_components, len(mean))) @ factor.T,
        "variance": np.broadcast_to(variance, n_components),
        "coef_mean": mean,
        "coef_root": np.linalg.inv(factor),
        "variance_rate": rate,
    }


def censor(y):
    """Intervals for responses: every third is known only up to a cell of a fixed grid."""
    edges = np.array([-np.inf, -1, 0.5, np.inf])
    cell = np.searchsorted(edges, y)
    hidden = np.arange(len(y)) % 3 == 0
    return np.where(hidden, edges[cell - 1], y), np.where(hidden, edges[cell], y)


class SimulatedAtoms:
    """Atoms from their prior and responses given `labels`, some of them censored.

    `features` default to an intercept and two normal columns. With `missing`, cells other than
    the intercept are hidden. With `wrong`, the expert gets a prior other than the one drawn from.
    """

    def __init__(
        self, rng, labels, n_components, features=None, *, missing=False, wrong=False, **changes
    ):
        n = len(labels)
        if features is None:
            features = np.c_[np.ones(n), rng.normal(size=(n, 2))]
        d = features.shape[1]
        prior = atom_prior(d, **changes)
        state = draw_atoms(rng, prior, n_components)

        true_features, gaps = features.copy(), None
        if missing:
            hidden = (rng.random((n, d)) < 0.5) & (np.arange(d) > 0)
            scale, precision = np.linspace(0.5, 1.5, d), 0.7 + np.eye(d)
            gaps = Gaps.of(hidden, scale, precision)
            for row, mask in zip(true_features, hidden, strict=True):
                factor = np.linalg.cholesky(np.linalg.inv(precision[np.ix_(mask, mask)]))
                row[mask] += scale[mask] * (factor @ rng.normal(size=mask.sum()))
        means = np.sum(true_features * state["coef"][labels], axis=1)
        y = rng.normal(means, np.sqrt(state["variance"][labels]))

        if wrong:
            prior["variance_shape"] *= 2
        self.state = state | {"labels": labels}
        self.rows = Rows(n_components, y, *censor(y))
        self.expert = LinearExpert(n_components, as_columns(features), gaps, prior)


def atom_summaries(sampler):
    """Summaries of the base measure and of the first rows' atoms, free of the labels' order."""
    state = sampler.variables
    labels = state["labels"][:3]
    coef, variance, y = state["coef"][labels], state["variance"][labels], state["y"][: len(labels)]
    root = state["coef_root"]
    return bounded(
        coef,
        variance,
        y,
        (y - coef[:, 0]) / np.sqrt(variance),
        (coef - state["coef_mean"]) @ root.T,
        variance / state["variance_rate"],
        state["coef_mean"],
        root[np.tril_indices_from(root)],
        state["variance_rate"],
    )
