"""Stacking."""

import pickle

import numpy as np
import pytest
from battery.estimators import SHORT, RegressorBattery
from battery.tables import simulate
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import BayesianRidge, Ridge

from bnpreg import LDDPRegressor, StackingDensityRegressor, censored, metrics
from bnpreg.ensemble import stacking_weights


def pair(lengths):
    return [("a", LDDPRegressor(**lengths)), ("b", LDDPRegressor(**lengths))]


class TestStack(RegressorBattery):
    @classmethod
    def full(cls, random_state=0, n_jobs=None, **parameters):
        return StackingDensityRegressor(pair(parameters), random_state=random_state, n_jobs=n_jobs)


def test_weights_recover_a_mixture():
    rng = np.random.default_rng(0)
    y = rng.normal(rng.choice([0, 2], 5000, p=[0.3, 0.7]))
    weights = stacking_weights(norm.logpdf(y, [[0], [2], [9]]), np.ones(5000))
    assert_allclose(weights, [0.3, 0.7, 0], atol=0.02)


@pytest.mark.parametrize("cv", [0.25, 3])
def test_the_right_model_gets_the_weight(cv):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    y = np.exp(X[:, 0] + 0.3 * rng.normal(size=400))
    log = TransformedTargetRegressor(BayesianRidge(), func=np.log, inverse_func=np.exp)
    stack = StackingDensityRegressor(
        [("raw", BayesianRidge()), ("log", log)], cv=cv, random_state=0
    )
    assert stack.fit(X, y).weights_[1] > 0.9
    assert 0.85 < metrics.coverage(y, stack.predict_distribution(X)) < 0.95


def test_one_seed_gives_one_result_with_censoring_and_missing_cells():
    X, y = simulate(60, missing=0.1)
    y = censored(y.clip(max=1), np.where(y > 1, np.inf, y))
    first, second = (StackingDensityRegressor(pair(SHORT), random_state=0) for _ in range(2))
    assert_array_equal(first.fit(X, y).predict_density(X), second.fit(X, y).predict_density(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"estimators": [BayesianRidge()]}, "pair"),
        ({"estimators": [("a", Ridge())]}, "Ridge has neither"),
        ({"estimators": pair(SHORT), "y_bounds": (0, None)}, "only to the default"),
        ({"cv": 1.5}, "cv"),
    ],
)
def test_bad_stacks(parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        StackingDensityRegressor(**parameters).fit(*simulate(30))


def test_the_default_stack_learns_and_keeps_to_bounds():
    X, y = simulate(160, missing=0.05)
    y = y.clip(min=0)
    stack = StackingDensityRegressor(y_bounds=(0, None), random_state=0).fit(X[:80], y[:80])
    dist = pickle.loads(pickle.dumps(stack)).predict_distribution(X[80:])
    assert stack.score(X[80:], y[80:]) > 0.5
    assert metrics.coverage(y[80:], dist) > 0.8
    assert dist.quantiles([0.001]).min() == 0
