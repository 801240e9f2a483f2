import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from battery.estimators import assert_proper_on_a_random_problem
from battery.tables import TIED_RESPONSES, simulate
from battery.toy import ToyRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bnpreg
from bnpreg import LDDPRegressor, censored, metrics
from bnpreg._inputs import response_intervals
from bnpreg._inputs.encoding import encode_training
from bnpreg._inputs.warp import Warp
from bnpreg._inputs.weights import repeated_rows
from bnpreg.model_selection import cross_val_predict_distribution

INF = np.inf


def encode(y, weights=None, **parameters):
    X = np.random.default_rng(1).random((len(y), 1))
    encoding, data, _ = encode_training(X, y, weights, ToyRegressor(**parameters).get_params())
    return encoding["response"], data


def survival(event, time):
    return np.rec.fromarrays([event, time], names="event,time")


@pytest.mark.parametrize(
    "y",
    [
        [1, 2, 4],
        np.uint8([1, 2, 4]),
        pd.Series([1, 2, 4], dtype="Int64", index=[9, 0, 1]),
        pd.Series([1, 2, 4], dtype="category"),
        pl.Series([1, 2, 4]),
        censored([1, 2, 4], [1, 2, 4]),
        survival([True] * 3, [1, 2, 4]),
    ],
)
def test_forms_of_exact_responses(y):
    assert_array_equal(response_intervals(y), [[1, 2, 4]] * 2)


def test_forms_of_censored_responses():
    for y in (censored([1, 2], [1, INF]), survival([True, False], [1, 2])):
        assert_array_equal(response_intervals(y), [[1, 2], [1, INF]])
    assert_array_equal(response_intervals(censored(-INF, [1, 2])), [[-INF, -INF], [1, 2]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: None, "requires y"),
        (lambda: [1, np.nan, 2], "y contains NaN"),
        (lambda: pd.Series([1, None, 2], dtype="Int64"), "y contains NaN"),
        (lambda: [1, INF, 2], "y contains infinity"),
        (lambda: [1, -1.7e308, 1.7e308], "y contains a value beyond"),
        (lambda: ["a", "b", "c"], "'y' must hold numbers"),
        (lambda: [1, 2], "inconsistent numbers of samples: 3 and 2"),
        (lambda: np.ones((3, 2)), "y should be a 1d array"),
        (lambda: 1.0, "y should be a 1d array"),
        (lambda: censored([1, 3, 1], [1, 2, 1]), "Row 1 of y has its lower end above"),
        (lambda: censored([1, 1, 1], [1, 2, None]), "Row 2 of y has an end that is NaN"),
        (lambda: censored([INF] * 3, INF), "same infinity"),
        (lambda: censored([1, 2], [1, 2, 3]), "lower has shape"),
        (lambda: censored([-INF] * 3, INF), "y says nothing"),
        (lambda: survival([True] * 3, [1, -1, 2]), "not negative"),
        (lambda: survival([1, 0, 1], [1, 1, 2]), "boolean event field"),
    ],
)
def test_a_bad_response_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        ToyRegressor().fit(np.eye(3), make())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1], "has shape"),
        ([1, -1, 3], "not negative"),
        ([1, np.nan, 3], "finite"),
        ([0, 0, 0], "non-zero"),
        ([1 / 3] * 3, "divide them by their mean"),
        ([1e9] * 3, "divide them by their mean"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        ToyRegressor().fit(np.eye(3), [1, 2, 3], weights)


def test_each_chain_rounds_weights_without_bias(rng):
    weights = np.array([0.1, 0.5, 1.0, 2.7, 0.7])
    counts = np.array([np.bincount(rows, minlength=5) for rows in repeated_rows(weights, 100, rng)])
    assert_array_equal(counts.sum(axis=1), 5)
    assert (np.abs(counts - weights) < 1).all()
    assert_allclose(counts.mean(axis=0), weights, atol=0.011)


@pytest.mark.parametrize("step", [1, 0.1, 2.5e-7])
def test_the_step_of_counts_survives_a_stray_value(step, rng):
    rules = encode(step * np.append(rng.poisson(1.5, 200), 1.001))[0]
    assert rules["step"] == pytest.approx(step)
    assert_allclose(rules["support"][:12], step * np.arange(12))


def test_counts_with_a_long_tail_are_discrete_but_a_pile_of_zeros_is_not(rng):
    counts = rng.poisson(rng.lognormal(0.5, 1.5, 500))
    assert counts.std() > 8
    assert_array_equal(encode(counts)[0]["support"][:50], np.arange(50))
    assert encode(rng.poisson(40, 500) * (rng.random(500) < 0.5))[0]["support"] is None


@pytest.mark.parametrize("side", [1, -1])
def test_a_pile_that_x_foretells_is_predicted_exactly(side, rng):
    X = rng.uniform(-1, 3, (400, 1))
    y = side * rng.normal(100 * X[:, 0], 5).clip(0).round()
    dist = LDDPRegressor(random_state=0).fit(X, y).predict_distribution([[-0.8], [0], [2]])
    assert_array_equal(dist.quantiles([0.05, 0.95])[0], 0)
    assert_allclose(dist.pmf(0), [1, 0.54, 0], atol=0.12)
    assert dist.logpdf(0)[0] > -0.05
    assert np.isfinite(dist.logpdf(-3 * side)).all()


@pytest.mark.parametrize(("far", "bounds"), [(0, (None, None)), (0, (0, None)), (1e9, (0, None))])
def test_a_wild_value_that_recurs_is_predicted(far, bounds, rng):
    X = rng.normal(size=(300, 1))
    y = np.where(np.arange(300) < 60, far, rng.normal(1000 + 10 * X[:, 0], 3))
    dist = LDDPRegressor(y_bounds=bounds, random_state=0).fit(X, y).predict_distribution([[0]])
    assert_allclose(dist.pmf(far), 0.2, atol=0.04)
    assert_allclose(dist.pdf(far), dist.pmf(far))
    assert_allclose(dist.mean(), y.mean(), rtol=0.2)
    assert_allclose(dist.log_probability(997, 1003), np.log(0.8 * 0.68), atol=0.15)


def test_a_pile_scores_its_probability_however_narrow_the_predictions(rng):
    X = rng.uniform(-1, 3, (300, 1))
    y = 100 * rng.normal(10 * X[:, 0], 0.2).clip(0).round()
    dist = LDDPRegressor(random_state=0).fit(X, y).predict_distribution([[-0.8], [2]])
    assert dist.pmf(2000)[1] > 0.9
    assert_allclose(dist.pdf([0, 2000]), dist.pmf([0, 2000]) / [1, 100])


def test_a_pile_does_not_swallow_the_common_values_beside_it(rng):
    y = np.r_[np.zeros(60), np.repeat([1, 2, 3], 10), rng.integers(4, 5000, 150)]
    rules = encode(y)[0]
    assert rules["step"] > 10
    assert rules["floor_edge"] == 0.5


def test_a_scale_reaches_values_that_are_slightly_off_it():
    y = np.repeat([75, 79, 88, 92, 96, 100], [1, 2, 8, 8, 10, 300])  # hours, as shares of a day
    assert encode(y)[0]["support"][0] < 77


@pytest.mark.parametrize("sd", [0, 0.01, 0.4, 3, 200])
def test_the_mean_under_a_warp_matches_quadrature(sd, variant):
    warp = Warp("asinh", -1, 0.5, knots=(-4.0, 9.0), slopes=(0.4, 0.1))
    means, z = np.array([-900, -9, -2.5, 0, 1, 3.7, 12, 1e4]), np.linspace(-9, 9, 200_001)
    expected = warp.inverse(means[:, None] + sd * z) @ stats.norm.pdf(z) * (z[1] - z[0])
    assert_allclose(warp.normal_means(means, np.full(8, float(sd))), expected, rtol=1e-6)


def test_fine_rounding_gives_cells_and_continuous_predictions(rng):
    y = np.round(70 + 14 * rng.normal(size=300))
    rules, data = encode(y)
    assert (rules["step"], rules["support"]) == (1, None)
    assert_allclose(data.upper - data.lower, 1 / y.std())
    assert ToyRegressor().fit(y[:, None] > 0, y).predict_distribution([[1]]).pmf(70) == 0
    for exact in (encode(y, resolution=None)[1], encode(y + rng.random(300))[1]):
        assert_array_equal(exact.lower, exact.upper)


@pytest.mark.parametrize("bounds", [(None, None), (1, None)])
def test_predictions_finer_than_the_step_land_on_recorded_values(bounds, rng):
    X = rng.uniform(0, 1, (700, 1))
    y = np.round(1 + 0.9 * X[:, 0].clip(0.05) - 0.045 + rng.normal(0, 0.001, 700), 2).clip(1)
    model = LDDPRegressor(n_chains=2, thin=1, n_warmup=200, y_bounds=bounds, random_state=0)
    dist = model.fit(X[:200], y[:200]).predict_distribution(X[200:])
    assert np.isin(dist.quantiles([0.05, 0.5, 0.95]), np.arange(300) / 100).all()
    assert metrics.coverage(y[200:], dist) > 0.9
    assert np.mean(np.abs(metrics.pit(y[200:], dist) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.05)
    # The log score stays that of a density, so it can be set against a vaguer model's.
    inside = y[200:] > 1
    assert_allclose(dist.pdf(y[200:])[inside], dist.pmf(y[200:])[inside] / 0.01)
    assert model.predict([[1.5]]) == pytest.approx(2.3, abs=0.1)  # the scale runs on


def test_a_censored_response_keeps_its_name():
    time = pd.Series([1.0, 2, 3, 4], name="days")
    y = censored(time, np.where(time > 3, INF, time))
    assert ToyRegressor().fit(np.eye(3), pickle.loads(pickle.dumps(y))[1:]).response_name_ == "days"
    assert ToyRegressor().fit(np.eye(4), censored(time, time.rename("end"))).response_name_ == "y"


def test_a_wild_response_is_censored_at_a_fence(rng):
    data = encode(np.append(rng.normal(size=200), 1e9))[1]
    assert data.y[:200].std() == pytest.approx(1)
    assert 5 < data.lower[200] < 30
    assert data.upper[200] == INF


def test_only_a_value_on_a_bound_makes_a_point_mass(rng):
    y = rng.uniform(0.01, 1, 100)
    rules, data = encode(np.append(y, 0), y_bounds=(0, 1))
    assert rules["atoms"] == (0, INF)
    assert_array_equal(data.lower == -INF, np.arange(101) == 100)


def test_an_interval_holds_its_upper_end_and_not_its_lower():
    data = encode(censored([0, 0, -1, 0.5], [0, 0.5, 0.5, 1]), y_bounds=(0, 1), y_transform=None)[1]
    assert_array_equal(np.isinf([data.lower, data.upper]), [[1, 0, 1, 0], [0, 0, 0, 1]])
    with pytest.raises(ValueError, match="outside y_bounds"):
        encode(censored([0.5, 1], [0.5, INF]), y_bounds=(0, 1))


def test_skew_is_transformed_only_if_allowed(rng):
    z = rng.normal(size=300)
    assert np.corrcoef(encode(np.exp(z))[1].y, z)[0, 1] > 0.99
    assert np.corrcoef(encode(z)[1].y, z)[0, 1] == pytest.approx(1)
    assert np.corrcoef(encode(np.exp(z), y_transform=None)[1].y, np.exp(z))[0, 1] > 0.999


@pytest.mark.parametrize("case", TIED_RESPONSES)
@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-9), (0, 1e9), (1e9, 1)])
def test_units_of_tied_responses_are_removed(case, shift, scale, rng):
    y = TIED_RESPONSES[case](rng.normal(size=200), rng)
    assert_allclose(encode(shift + scale * y)[1].y, encode(y)[1].y, atol=1e-4)


@pytest.mark.parametrize(
    "warp",
    [
        Warp(origin=2, unit=3),
        Warp("asinh", -1, 0.5, knots=(0.3, 0.8), slopes=(4, 0.1)),
        Warp("softplus", 0, 0.2),
        Warp("softplus", 1, -0.2),
        Warp("logit", 0, 1),
    ],
)
def test_a_warp_has_its_inverse_and_its_slope(warp):
    y = np.linspace(0.013, 0.99, 30)
    assert_allclose(warp.inverse(warp.forward(y)), y)
    slopes = (warp.forward(y + 1e-7) - warp.forward(y - 1e-7)) / 2e-7
    assert_allclose(np.exp(warp.log_derivative(y)), slopes, rtol=1e-5)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", [*range(50), 238])
def test_any_problem_gives_proper_distributions(seed):
    assert_proper_on_a_random_problem(
        LDDPRegressor(n_chains=1, n_warmup=10, n_draws=3).set_params, seed
    )


@pytest.mark.parametrize("form", [survival, lambda seen, t: censored(t, np.where(seen, t, INF))])
def test_censored_responses_pass_through_scikit_learn(form):
    X, log_time = simulate(90)
    X, y = X[["a", "b"]], form(log_time < 0.5, np.exp(log_time.clip(max=0.5)))
    pipeline = make_pipeline(StandardScaler(), ToyRegressor(random_state=0))
    grid = {"toyregressor__y_transform": ["auto", None]}
    search = GridSearchCV(pipeline, grid, scoring=metrics.log_score_scorer, cv=2).fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert np.corrcoef(bnpreg.predict_distribution(search, X).median(), log_time)[0, 1] > 0.6
    held_out = cross_val_predict_distribution(pipeline, X, y, cv=2)
    assert np.isfinite(metrics.log_score(y, held_out))
    for undefined in (
        lambda: metrics.crps(y, held_out),
        lambda: search.best_estimator_.score(X, y),
    ):
        with pytest.raises(ValueError, match="undefined for censored"):
            undefined()
