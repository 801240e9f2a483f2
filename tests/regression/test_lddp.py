import numpy as np
import pandas as pd
import pytest
from battery.estimators import SHORT, EstimatorBattery
from battery.tables import simulate
from numpy.testing import assert_allclose
from scipy import stats

from bnpreg import LDDPRegressor


class TestLDDP(EstimatorBattery):
    estimator = LDDPRegressor()


@pytest.mark.parametrize("discount", [0, 0.3])
def test_two_crossing_lines_are_recovered(rng, discount):
    X = rng.uniform(-1, 1, (800, 3))
    y = rng.normal(np.where(rng.random(800) < 0.3, 2, -1) * X[:, 0], 0.2)
    model = LDDPRegressor(discount=discount, random_state=0).fit(X, y)
    grid = np.linspace(-3, 3, 301)
    truth = 0.3 * stats.norm.pdf(grid, 1.6, 0.2) + 0.7 * stats.norm.pdf(grid, -0.8, 0.2)
    [density] = model.predict_density([[0.8, 0, 0]], grid)
    assert np.trapezoid(np.abs(density - truth), grid) < 0.2
    assert model.relevance_[0] > 10 * model.relevance_[1:].max()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_long_table_needs_no_warm_up_even_if_sorted(rng):
    X = rng.uniform(-1, 1, (21_000, 1))
    y = rng.normal(np.repeat([2, -1], [7000, 14_000]) * X[:, 0], 0.2)
    model = LDDPRegressor(n_chains=1, n_warmup=0, n_draws=1, thin=1, random_state=0).fit(X, y)
    assert_allclose(model.predict_quantiles([[1.0]], [1 / 3, 5 / 6]), [[-1, 2]], atol=0.05)


@pytest.mark.parametrize("in_logs", [False, True])
def test_y_is_transformed_only_if_its_line_does_not_overshoot(rng, in_logs):
    size = rng.lognormal(size=600)
    y, X = size * rng.lognormal(0, 0.3, 600), (np.log(size) if in_logs else size)[:, None]
    means = LDDPRegressor(random_state=0).fit(X[:400], y[:400]).predict(X[400:])
    assert np.sqrt(np.mean((means - 1.046 * size[400:]) ** 2)) < 0.15 * size.std()


def test_categories_make_it_an_analysis_of_covariance(rng):
    X = pd.DataFrame({"site": rng.choice(list("abc"), 600), "dose": rng.normal(size=600)})
    y = X["site"].map({"a": 0, "b": 2, "c": -1}) + 0.5 * X["dose"] + rng.normal(0, 0.3, 600)
    model = LDDPRegressor(shared_variance=True, standardize=False, y_transform=None, random_state=0)
    coef = model.fit(X, y).mean_coef_.mean(axis=(0, 1))
    assert list(model.term_names_) == ["intercept", "site=a", "site=b", "site=c", "dose"]
    assert_allclose([*(coef[0] + coef[1:4]), coef[4]], [0, 2, -1, 0.5], atol=0.08)
    assert np.ptp(model.draws_["variance"], axis=2).max() == 0


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"coef_mean": [0, 1]}, "coef_mean must hold 6 numbers"),
        ({"coef_scale": [1, 1, 1, 1, 1, -1]}, "coef_scale must be finite and positive"),
        ({"coef_df": 2}, "coef_df must be at least 6"),
        ({"concentration": 1, "concentration_prior": (1, 1)}, "concentration_prior does not"),
        ({"variance_rate": 1, "variance_rate_prior": (1, 1)}, "variance_rate_prior does not"),
        ({"discount": 1}, "discount"),
    ],
)
def test_bad_priors_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        LDDPRegressor(**SHORT, **parameters).fit(*simulate(30))


def test_two_regimes_are_not_mistaken_for_skew(rng):
    x = rng.uniform(0, 2, 500)
    y = rng.normal(np.where(rng.random(500) < 0.4, 2, 0.2) * x, 0.3)
    model = LDDPRegressor(random_state=0).fit(x[:, None], y)
    means = model.predict([[0.1], [1], [1.9]])
    assert abs(np.diff(means, 2).item()) < 1e-4
