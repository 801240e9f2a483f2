"""Cross-validated distributions and comparisons."""

import numpy as np
import pytest
from battery.estimators import SHORT
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, cross_val_predict

from bnpreg import LDDPRegressor, censored, metrics
from bnpreg.model_selection import compare, cross_val_predict_distribution

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
Y = np.exp(X[:, 0] + 0.3 * RNG.normal(size=120))
CV = KFold(3, shuffle=True, random_state=0)
LOG = TransformedTargetRegressor(BayesianRidge(), func=np.log, inverse_func=np.exp)
LDDP = LDDPRegressor(**SHORT, random_state=0)


def test_a_number_of_folds_keeps_groups_together():
    groups = np.arange(120) % 6
    means = [
        cross_val_predict_distribution(BayesianRidge(), X, Y, groups=groups, cv=cv).mean()
        for cv in (3, GroupKFold(3))
    ]
    assert_allclose(*means)


def test_rows_come_back_in_order():
    dist = cross_val_predict_distribution(LDDP, X, Y, cv=CV)
    assert_allclose(dist.mean(), cross_val_predict(LDDP, X, Y, cv=CV))
    with pytest.raises(ValueError, match="exactly once"):
        cross_val_predict_distribution(LDDP, X, Y, cv=ShuffleSplit(2))


def test_the_table_matches_the_scores():
    table = compare({"linear": BayesianRidge(), "log": LOG}, X, Y, cv=CV)
    best, other = (cross_val_predict_distribution(m, X, Y, cv=CV) for m in (LOG, BayesianRidge()))
    gaps = other.crps(Y) - best.crps(Y)
    assert list(table["model"]) == ["log", "linear"]
    assert_allclose(table["crps_diff"], [0, gaps.mean()])
    assert_allclose(table["crps_se"], [0, gaps.std(ddof=1) / np.sqrt(120)])
    assert_allclose(table["log_score"], [metrics.log_score(Y, d) for d in (best, other)])
    assert_allclose(table["coverage"][1], metrics.coverage(Y, other))
    assert_allclose(table["rmse"][1], np.sqrt(np.mean((Y - other.mean()) ** 2)))


def test_probabilities_are_not_set_against_densities():
    counts = np.random.default_rng(1).poisson(2, 120)
    tables = [compare([LDDP, BayesianRidge()], X, counts * unit, cv=CV) for unit in (1, 0.01)]
    assert_allclose(tables[0]["log_score"], tables[1]["log_score"], atol=0.1)


def test_censored_responses_are_compared_by_log_score():
    y = censored(Y.clip(max=2), np.where(Y > 2, np.inf, Y))
    table = compare([LDDP, LDDP], X, y, cv=CV)
    assert "crps" not in table
    assert_allclose(
        table["log_score"], metrics.log_score(y, cross_val_predict_distribution(LDDP, X, y, cv=CV))
    )
