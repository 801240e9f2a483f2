"""Responses of several columns, for both models that take them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from battery import tables
from battery.estimators import SHORT
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from bnpreg import ConditionalDensityRegressor, LDDPRegressor, censored, doubly_censored, metrics

SLOPES = np.array([[1.0, -20.0], [0.5, 0.0]])
NOISE = np.array([[0.25, 2.0], [2.0, 25.0]])
MODELS = {"lddp": LDDPRegressor(), "joint": ConditionalDensityRegressor(likelihood="joint")}


def simulate(rng, n):
    X = rng.normal(size=(n, 2))
    return X, [0, 100] + X @ SLOPES + rng.multivariate_normal([0, 0], NOISE, n)


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param]).set_params(random_state=0, n_warmup=150, thin=2)


@pytest.fixture
def short(model):
    return model.set_params(**SHORT)


def test_a_known_law_is_recovered_from_censored_and_missing_values(model, rng):
    X, y = simulate(rng, 600)
    X[rng.random(X.shape) < 0.1] = np.nan
    lower, upper = np.minimum(y, [np.inf, 115]), np.where(y > [np.inf, 115], np.inf, y)
    lower[:60, 0], upper[:60, 0] = -np.inf, np.inf
    model.fit(X, censored(lower, upper))
    distribution = model.predict_distribution([[-0.5, 1], [np.nan, 0]])
    assert_allclose((distribution.mean()[0] - [0, 110]) / [0.5, 5], 0, atol=0.3)
    assert_allclose(distribution.cov()[0], NOISE, rtol=0.25)
    assert_allclose(distribution.cov()[1], NOISE + np.outer(SLOPES[0], SLOPES[0]), rtol=0.25)


def test_a_large_level_does_not_widen_unstandardised_noise(rng):
    X, y = simulate(rng, 300)
    model = LDDPRegressor(standardize=False, n_chains=1, n_warmup=100, thin=1, random_state=0)
    assert_allclose(model.fit(X, y + 1e5).predict_distribution([[0, 0]]).cov()[0], NOISE, rtol=0.3)


def test_density_samples_moments_and_marginals_agree(short, rng):
    X, y = simulate(rng, 200)
    short.fit(X, y)
    rows = np.array([[0.3, -1], [np.nan, 0.5]])
    distribution = short.predict_distribution(rows)
    first, second = np.linspace(-7, 7, 71), np.linspace(0, 200, 91)
    grid = np.stack(np.meshgrid(first, second, indexing="ij"), axis=2).reshape(-1, 2)
    joint = short.predict_density(rows, grid)
    assert_allclose(joint[:, 3000], distribution.pdf(grid[3000]))
    integrated = np.trapezoid(joint.reshape(2, 71, 91), second)
    assert_allclose(integrated, distribution.marginal(0).density(first), atol=3e-3)

    mean, std = short.predict(rows, return_std=True)
    assert_allclose(mean[:, 1], distribution.marginal(1).mean(), rtol=1e-5)
    assert_allclose(std[:, 1], distribution.marginal(1).std(), rtol=1e-4)
    samples = distribution.rvs(20_000, random_state=0)
    below = samples[..., None] < short.predict_quantiles(rows, [0.1, 0.6])
    assert_allclose(below.mean(axis=0) - [0.1, 0.6], 0, atol=0.015)
    assert_allclose(np.cov(samples[:, 1].T), distribution.cov()[1], rtol=0.1)
    assert_allclose(distribution[1].logpdf(y[0]), distribution.logpdf(y[[1, 0]])[1])
    assert np.isfinite(distribution.logpdf([1e6, -1e9])).all()


def test_frames_pickles_folds_and_warm_starts(short, rng):
    X, y = simulate(rng, 80)
    expected = clone(short).fit(X, y).predict(X)
    restored = pickle.loads(pickle.dumps(short.fit(X, pd.DataFrame(y, columns=["u", "v"]))))
    assert_array_equal(restored.predict(X), expected)
    assert restored.set_params(warm_start=True).fit(X, y).predict_distribution(X).n_draws == 16
    assert "y1 median" in restored.traces()
    assert cross_val_score(short, X, y, cv=2).min() > 0.5


@pytest.mark.parametrize("case", tables.AWKWARD_TABLES)
def test_awkward_tables_with_collinear_and_constant_responses(short, case, rng):
    X, y = tables.AWKWARD_TABLES[case](*tables.simulate(40, missing=0.1), rng)
    responses = np.c_[y, 2 * y, np.full(len(y), 7)]
    distribution = short.set_params(n_warmup=60).fit(X, responses).predict_distribution(X[1:3])
    assert np.isfinite(distribution.logpdf(responses[1:3])).all()
    assert np.isfinite(distribution.rvs(3, random_state=0)).all()
    assert_allclose(distribution.quantiles([0.5])[:, 2], 7, atol=0.01)


def test_doubly_censored_durations_are_recovered(model, rng):
    x = rng.normal(size=700)
    onset, duration = np.exp(rng.normal(1, 0.3, 700)), np.exp(rng.normal(0.5 + 0.4 * x, 0.4))
    event = onset + duration
    y = doubly_censored(
        censored(np.floor(onset), np.ceil(onset)),
        censored(np.minimum(np.floor(event), 7), np.where(event > 7, np.inf, np.ceil(event))),
    )
    model.fit(x[:, None], y, sample_weight=np.arange(700) > 0)
    quartiles = model.predict_quantiles([[-1], [1]], [0.25, 0.75])
    assert_allclose(quartiles[:, 0], [[0.8, 1.2]] * 2, atol=0.07)
    assert_allclose(quartiles[:, 1], [[-0.17, 0.37], [0.63, 1.17]], atol=0.12)


def test_the_prior_ignores_doubly_censored_times(rng, monkeypatch):
    monkeypatch.setattr("bnpreg.regression._base.prior_draws.THINS", (20,))
    onset, event = rng.lognormal(size=(2, 50)).cumsum(axis=0)
    X, model = rng.normal(size=(50, 1)), LDDPRegressor(random_state=0)
    spreads = [
        model.sample_prior(X, y).draws_["coef_mean"][..., 0].std()
        for y in (doubly_censored(onset, event), np.log(np.c_[onset, event - onset]))
    ]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.2)


@pytest.mark.parametrize(
    ("onset", "event", "message"),
    [
        ([1, 2], [3, 2], "Row 1 of y has its event no later"),
        ([0, 2], [3, 4], "Row 0 of y has a time that is not positive"),
        ([1, 2], [3], "of one length"),
    ],
)
def test_impossible_times_are_refused(onset, event, message):
    with pytest.raises(ValueError, match=message):
        doubly_censored(onset, event)


def test_bad_requests_are_explained(short, rng):
    X, y = simulate(rng, 20)
    distribution = short.fit(X, y).predict_distribution(X)
    for request, message in [
        (lambda: short.predict_density(X), r"grid of shape \(n_points, 2\)"),
        (lambda: distribution.logpdf(y[:, 0]), "y must have shape"),
        (lambda: distribution.logpdf([0, np.nan]), "NaN"),
        (lambda: distribution.marginal(2), "from 0 to 1"),
        (lambda: short.fit(X, rng.random((20, 51))), "at most 50 columns"),
        (
            lambda: ConditionalDensityRegressor().fit(X[:2], doubly_censored([1, 1], [2, 3])),
            "needs LDDPRegressor",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            request()


def test_scores_average_over_responses_and_the_log_score_is_joint(rng):
    X, y = simulate(rng, 60)
    model = LDDPRegressor(random_state=0, **SHORT).fit(X, y)
    dist = model.predict_distribution(X)
    for score in (metrics.crps, metrics.coverage, metrics.pinball_loss, metrics.interval_score):
        each = [score(y[:, j], dist.marginal(j)) for j in range(2)]
        assert score(y, dist) == pytest.approx(np.mean(each))
    assert metrics.log_score_scorer(model, X, y) == pytest.approx(dist.logpdf(y).mean())
    scores = cross_val_score(model, X, pd.DataFrame(y), scoring=metrics.neg_crps_scorer, cv=2)
    assert_allclose(scores, -metrics.crps(y, dist), rtol=0.6)
    with pytest.raises(ValueError, match="one at a time"):
        metrics.log_score(censored(y, y + 1), dist)
    with pytest.raises(ValueError, match=r"shape \(60, 2\)"):
        metrics.crps(y[:, 0], dist)
