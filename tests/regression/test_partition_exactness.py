"""PPMx and VDLReg against enumeration of all 203 partitions of six rows, and naive predictions."""

from functools import cache
from itertools import compress, product
from types import SimpleNamespace

import numpy as np
import pytest
from battery.product_partitions import (
    dirichlet_laplace,
    log_cluster_prior,
    plugin_moments,
)
from battery.samplers import distance_from_enumeration, set_partitions
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from bnpreg import PPMxRegressor, VDLRegRegressor
from bnpreg.regression import ppmx

NAN = np.nan
X = np.array(
    [[-1, 0.4, 0], [-0.7, NAN, 0], [NAN, 0.9, 1], [0.3, -0.5, NAN], [0.9, NAN, 2], [1.2, -0.2, 2]]
)
Y = np.array([-1.1, -0.6, 0.2, 0.1, 1.3, 0.8])
N_LEVELS = [0, 0, 3]
NEW = np.array([[0.5, 0.1, 1], [NAN, 0.6, 0], [-0.8, NAN, NAN], [NAN, NAN, NAN]])
SUBSETS = [tuple(compress(range(6), mask)) for mask in product([0, 1], repeat=6)][1:]
RAW = {"standardize": False, "y_transform": None, "resolution": None, "random_state": 0}
PAPER = {"sd_max": 1.0, "mean_prior": (0, 1), "mean_sd_max": 1.5, "concentration": 1.3}
SIMILARITIES = {
    "auxiliary": {"similarity": "auxiliary"},
    "other priors": {
        "similarity": "auxiliary",
        "similarity_mean": 1.0,
        "similarity_variance": 0.3,
        "similarity_spread": 0.5,
        "similarity_weight": 0.6,
    },
    "unknown variance": {"similarity": "auxiliary", "similarity_df": 4, "similarity_kappa": 0.1},
    "double dipper": {"similarity": "double_dipper", "similarity_variance": 0.4},
    "double dipper, unknown variance": {"similarity": "double_dipper", "similarity_df": 3},
    "variance": {"similarity": "variance", "similarity_rate": 2.0},
    "gower": {"similarity": "gower", "similarity_rate": 6.0},
    "coarsened": {"similarity": "auxiliary", "coarsening": True, "cohesion": "uniform"},
    "mixed": {"similarity": {1: "variance", 2: "mode"}, "relevance": 0.8},
}


def spread_out(values):
    return -2 * np.ptp(values)


def clusters(labels):
    return [tuple(np.flatnonzero(labels == k).tolist()) for k in range(labels.max() + 1)]


def log_normal(y, mean, covariance):
    solved = np.linalg.solve(covariance, (y - mean)[..., None])[..., 0]
    return -(np.sum((y - mean) * solved, axis=-1) + np.linalg.slogdet(covariance)[1]) / 2


def integrate(log_likelihood):
    """log p(y | partition), by averaging over prior draws of all parameters.

    `log_likelihood(rows)` shares its hyperparameters between calls, but nothing else.
    """
    by_cluster = {rows: log_likelihood(list(rows)) for rows in SUBSETS}
    partitions = set_partitions(6)
    return {p: logsumexp(sum(by_cluster[c] for c in clusters(np.array(p)))) for p in partitions}


@cache
def constant_evidence(paper, size=20_000):
    rng = np.random.default_rng(0)
    centre, scale = rng.normal(size=(size, 1)), rng.exponential(size=size)
    spread = (rng.uniform(0, 1.5, size) if paper else rng.standard_cauchy(size)) ** 2

    def log_likelihood(rows):
        variance = rng.random(size) ** 2 if paper else 2 * scale / rng.gamma(2, size=size)
        n, errors = len(rows), Y[rows] - centre
        within = np.sum((Y[rows] - Y[rows].mean()) ** 2) / variance + (n - 1) * np.log(variance)
        total = variance + n * spread
        return -(within + n * errors.mean(axis=1) ** 2 / total + np.log(total)) / 2

    return integrate(log_likelihood)


def plugin_evidence(size=300_000):
    rng = np.random.default_rng(0)
    centre, spread = rng.normal(size=size), rng.uniform(0, 1.5, size) ** 2

    def log_likelihood(rows):
        variance = rng.random((size, 1)) ** 2
        slopes = dirichlet_laplace(rng, variance, 1.0, (size, 2))[0]
        x = X[rows, :2]
        mean, variance = plugin_moments(x, x, 0, 0.1, centre[:, None], variance, slopes)
        errors = Y[rows] - mean
        gain = 1 + spread * np.sum(1 / variance, axis=1)
        explained = spread * np.sum(errors / variance, axis=1) ** 2 / gain
        return (explained - np.log(gain) - np.sum(errors**2 / variance + np.log(variance), 1)) / 2

    return integrate(log_likelihood)


def linear_evidence(rho, size=60_000):
    rng = np.random.default_rng(0)
    x = (X[:, :2] - np.nanmean(X[:, :2], axis=0)) / np.nanstd(X[:, :2], axis=0)
    horseshoe = rng.standard_cauchy((size, 2)) * rng.standard_cauchy((size, 1))
    centre = rng.normal(size=(size, 3)) * np.c_[np.full(size, 2), horseshoe]
    spreads = (rng.standard_cauchy((size, 3)) * [1, 0.1, 0.1]) ** 2
    scale = rng.exponential(size=size)

    def log_likelihood(rows):
        given = x[rows]
        precision = 1 / rho + np.sum(~np.isnan(given), axis=0) / (1 - rho)
        centres = rng.normal(
            np.nansum(given, axis=0) / (1 - rho) / precision, precision**-0.5, (size, 1, 2)
        )
        filled = np.where(
            np.isnan(given), rng.normal(centres, np.sqrt(1 - rho), (size, *given.shape)), given
        )
        u = np.concatenate([np.ones((size, len(rows), 1)), filled], axis=2)
        prior = spreads / rng.exponential(size=(size, 1))
        noise = 2 * scale / rng.gamma(2, size=size)
        covariance = (u * prior[:, None]) @ u.mT + noise[:, None, None] * np.eye(len(rows))
        return log_normal(Y[rows], np.einsum("sij,sj->si", u, centre), covariance)

    return integrate(log_likelihood)


def distance(model, evidence, n_sweeps, columns=3, jumps_alone=False):
    """Total variation between the model's own chain and the enumerated posterior."""
    captured = []

    class Capturing(type(model)):
        @classmethod
        def _sampler_builder(cls, design, data):
            captured.append(super()._sampler_builder(design, data))
            return captured[-1]

    short = {"n_chains": 1, "n_warmup": 0, "n_draws": 1, "thin": 1}
    listed = {"categorical_features": [2] if columns == 3 else None}
    Capturing(**model.get_params() | RAW | short | listed).fit(X[:, :columns], Y)
    table = X[:, :columns]
    priors = {c: log_cluster_prior(model, table, N_LEVELS, table[list(c)]) for c in SUBSETS}
    chain = sampler = captured[0](0)
    if jumps_alone:
        chain = SimpleNamespace(
            initialize=sampler.initialize,
            labels=sampler.labels,
            run=lambda rng, *_: sampler.jump(rng),
        )
    return distance_from_enumeration(
        chain,
        lambda labels: evidence[tuple(labels)] + sum(priors[c] for c in clusters(labels)),
        n_sweeps,
        np.random.default_rng(0),
    )


@pytest.mark.parametrize("name", SIMILARITIES)
def test_ppmx_visits_partitions_as_enumerated(name, monkeypatch):
    monkeypatch.setattr(ppmx, "N_ROUNDS", 0)
    model = PPMxRegressor(**PAPER, **SIMILARITIES[name])
    assert distance(model, constant_evidence(True), 40_000) < 0.04


@pytest.mark.parametrize("name", ["auxiliary", "other priors", "unknown variance"])
def test_uncollapsed_rounds_visit_partitions_as_enumerated(name, monkeypatch):
    monkeypatch.setattr(ppmx, "N_SPLITS", 0)
    monkeypatch.setattr(ppmx, "N_ROUNDS", 4)
    model = PPMxRegressor(**PAPER, **SIMILARITIES[name])
    assert distance(model, constant_evidence(True), 30_000, jumps_alone=True) < 0.04


def test_enumeration_tells_models_apart(monkeypatch):
    monkeypatch.setattr(ppmx, "N_ROUNDS", 1)
    model = PPMxRegressor(**PAPER, similarity="auxiliary")
    assert distance(model, constant_evidence(False), 40_000) > 0.06


def test_default_ppmx_with_frozen_relevances_visits_partitions_as_enumerated(variant, monkeypatch):
    monkeypatch.setattr(ppmx, "N_ROUNDS", 1)
    model = PPMxRegressor(relevance=[0.85, 0.4], concentration=2.0, mean_prior=(0, 1))
    assert distance(model, constant_evidence(False), 40_000, columns=2) < 0.04


@pytest.mark.slow
def test_a_callable_visits_partitions_as_enumerated():
    model = PPMxRegressor(**PAPER, similarity={0: spread_out, 1: "auxiliary", 2: "auxiliary"})
    assert distance(model, constant_evidence(True), 10_000) < 0.06


@pytest.mark.slow
def test_default_vdlreg_with_frozen_relevances_visits_partitions_as_enumerated():
    model = VDLRegRegressor(relevance=[0.7, 0.3], concentration=2.0)
    assert distance(model, linear_evidence(np.array([0.7, 0.3])), 300_000, columns=2) < 0.025


@pytest.mark.slow
def test_published_vdlreg_visits_partitions_as_enumerated():
    model = VDLRegRegressor(
        **PAPER,
        **SIMILARITIES["unknown variance"],
        slope_prior="dirichlet_laplace",
        slope_scale=1.0,
    )
    assert distance(model, plugin_evidence(), 300_000) < 0.025


def fit_briefly(model, table=X, listed=(2,)):
    short = {"n_chains": 2, "n_warmup": 5, "n_draws": 3, "categorical_features": list(listed)}
    return model.set_params(**RAW, **short).fit(table, Y)


def each_draw(model):
    for chain, index in np.ndindex(2, 3):
        draw = {name: values[chain, index] for name, values in model.draws_.items()}
        labels = model.label_draws_[chain, index]
        yield draw, [labels == k for k in range(labels.max() + 2)]


def naive_weights(model, table, draw, members, row):
    log_w = [
        log_cluster_prior(model, table, N_LEVELS, np.vstack([table[rows], row]))
        - log_cluster_prior(model, table, N_LEVELS, table[rows])
        for rows in members
    ]
    return softmax(log_w)


def assert_predicts(model, table, rows, moments):
    """`moments(draw, k, members, row)` gives a cluster's mean and variance."""
    grid, expected = np.linspace(-2, 2, 9), np.zeros((len(rows), 9))
    for name in {"weight_errors", "normal_tilts", "learned_tilts"} & set(model.draws_):
        model.draws_[name] *= 0
    for (draw, members), (i, row) in product(each_draw(model), enumerate(rows)):
        for k, weight in enumerate(naive_weights(model, table, draw, members, row)):
            mean, variance = moments(draw, k, table[members[k]], row)
            expected[i] += weight * norm.cdf(grid, mean, np.sqrt(variance)) / 6
    assert_allclose(1 - model.predict_distribution(rows).survival(grid), expected, atol=3e-4)


@pytest.mark.parametrize(
    "parameters", [*SIMILARITIES.values(), {"similarity": spread_out, "coarsening": True}]
)
def test_ppmx_predicts_by_the_papers_equations(parameters):
    model = fit_briefly(PPMxRegressor(**PAPER, **parameters))
    assert_predicts(model, X, NEW, lambda draw, k, *_: (draw["means"][k], draw["variances"][k]))


def test_errors_in_the_weights_follow_their_formula_and_cancel(variant, rng):
    x = rng.normal(size=(200, 2))
    model = PPMxRegressor(similarity="auxiliary", **RAW, n_chains=1, n_warmup=5, n_draws=4)
    draws, rows = model.fit(x, x[:, 0]).draws_, np.vstack([x[:40], [[NAN, 0.3]]])
    at_centre, tilts = draws["weight_errors"], draws["normal_tilts"]

    def weights(scale):
        draws.update(weight_errors=scale * at_centre, normal_tilts=scale * tilts)
        return model.predict_labelled(rows).components()[0]

    gaps = rows[:, None, None] - np.median(x, axis=0) - draws["normal_terms"][0, ..., 0]
    errors = (at_centre + np.nansum(tilts * gaps, axis=-1)).clip(-0.5, 0.5)
    errors -= np.sum(weights(0) * errors, axis=2, keepdims=True)
    assert_allclose(weights(1), weights(0) * (1 + errors), atol=1e-5)
    assert_allclose(weights(1) + weights(-1), 2 * weights(0), atol=1e-5)


def test_published_vdlreg_predicts_with_plug_ins_that_leave_the_row_out(variant):
    model = VDLRegRegressor(**PAPER, similarity="auxiliary", slope_prior="dirichlet_laplace")

    def moments(draw, k, members, row):
        slopes = draw["slopes"][k] / np.sqrt(2 * draw["plugin_terms"][k, :, 1])
        parameters = draw["means"][k], draw["variances"][k], slopes
        return plugin_moments(members[:, :2], row[:2], 0, 0.1, *parameters)

    assert_predicts(fit_briefly(model.set_params(slope_scale=1.0)), X, NEW, moments)


def test_default_vdlreg_projects_missing_cells_out(variant):
    table, rho = np.nan_to_num(X[:, :2]), 0.6
    model = fit_briefly(VDLRegRegressor(relevance=rho, concentration=2.0), table, ())

    def moments(draw, k, members, row):
        members, row = (
            (values - table.mean(axis=0)) / table.std(axis=0) for values in (members, row)
        )
        precision = 1 / rho + len(members) / (1 - rho)
        centre = members.sum(axis=0) / (1 - rho) / precision
        slopes = draw["slopes"][k]
        inflation = (1 - rho + 1 / precision) * slopes**2 @ np.isnan(row)
        if len(members) == 0:  # its slopes are unknown, and the draw allows for x² = 1
            inflation += np.nansum(draw["coefficient_variances"][1:] * (row**2 - 1))
        mean = draw["means"][k] + np.nansum(slopes * (row - centre))
        return mean, draw["variances"][k] + inflation

    assert_predicts(model, table, NEW[:, :2], moments)
