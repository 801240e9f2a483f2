import tracemalloc

import numpy as np
import pandas as pd
import pytest
from battery.estimators import SHORT, EstimatorBattery, coverage
from battery.tables import simulate
from numpy.testing import assert_allclose

from bnpreg import PPMxRegressor, VDLRegRegressor
from bnpreg.regression._partition.relevance import learn_features, typical_logit

BOTH = pytest.mark.parametrize("model", [PPMxRegressor, VDLRegRegressor])


class TestPPMx(EstimatorBattery):
    estimator = PPMxRegressor()


class TestVDLReg(EstimatorBattery):
    estimator = VDLRegRegressor()


@pytest.mark.slow
class TestPublishedVDLReg(EstimatorBattery):
    estimator = VDLRegRegressor(
        slope_prior="dirichlet_laplace", similarity="auxiliary", similarity_df=4, n_chains=2, thin=1
    )


def curve(rng, n, p):
    X = rng.normal(size=(n, p))
    mean = 2 * np.abs(X[:, 1]) + X[:, -1]
    return X, rng.normal(mean, 0.3), mean


@BOTH
def test_the_truth_and_its_columns_are_recovered(model, rng):
    X, y, _ = curve(rng, 400, 6)
    X[rng.random(X.shape) < 0.2] = np.nan
    fitted = model(n_chains=4, random_state=0).fit(X, y)
    X, y, mean = curve(rng, 300, 6)
    assert np.abs(fitted.predict(X) - mean).mean() < 0.25 * np.abs(mean - mean.mean()).mean()
    assert fitted.feature_importances_[[1, 5]].sum() > 0.95
    assert fitted.feature_importances_.sum() == pytest.approx(1)
    assert fitted.relevances_.mean(axis=0).argmax() == 1
    assert len(set(fitted.chain_models_)) == 4
    X[rng.random(X.shape) < 0.2] = np.nan
    assert 0.85 < coverage(fitted, X, y) < 0.98


@BOTH
def test_two_columns_are_found_among_a_hundred(model, rng):
    fitted = model(n_chains=2, n_warmup=30, n_draws=5, random_state=0).fit(
        *curve(rng, 300, 100)[:2]
    )
    assert fitted.feature_importances_[[1, 99]].sum() > 0.9
    assert fitted.score(*curve(rng, 200, 100)[:2]) > 0.75


def test_a_column_that_its_neighbour_can_stand_in_for_becomes_relevant(rng):
    """The slope alone would explain y, so only its missing cells can make the column matter."""
    X = rng.normal(size=(400, 1)) + 0.2 * rng.normal(size=(400, 2))
    y = rng.normal(X[:, 0], 0.1)
    X[::2, 0] = np.nan
    model = VDLRegRegressor(n_chains=2, random_state=0).fit(X, y)
    assert model.relevances_[:, 0].min() > 0.8
    assert model.predict([[np.nan, 0.5]], return_std=True)[1] < 0.45


@pytest.mark.parametrize(
    ("n_distinct", "n_copies", "odds"), [(1, 1, 3), (8, 1, 3), (20, 1, 1), (1, 3, 21), (2, 2, 7.5)]
)
def test_relevances_start_by_the_information_in_the_columns(rng, n_distinct, n_copies, odds):
    """It is the sum of log(1 + odds · eigenvalue), against log 4 for each of up to ten columns."""
    X = np.tile(rng.normal(size=(3000, n_distinct)), n_copies)
    columns = np.arange(X.shape[1])
    rules = learn_features(X, 0 * columns, columns, X[:, 0], screened=True)
    assert typical_logit(rules, X, 0.75) == pytest.approx(np.log(odds), abs=0.02)


def test_a_line_without_noise_is_fitted_closely(rng):
    X = rng.normal(size=(100, 3))
    model = VDLRegRegressor(n_chains=1, n_warmup=300, y_transform=None, random_state=0)
    assert_allclose(model.fit(X, X @ [1, 2, 3]).predict(X), X @ [1, 2, 3], atol=0.03)


def test_given_relevances_stay_and_chains_share_a_model():
    model = PPMxRegressor(**SHORT, relevance=[0.9, 0, 0.5]).fit(*simulate(40))
    assert_allclose(model.relevances_, [[0.9, 0, 0.5]] * 2)
    assert len(set(model.chain_models_)) == 1
    assert model.feature_importances_[1] < 1e-8


def test_a_callable_sees_observed_values_as_given():
    table = pd.DataFrame({"age": [30, 40, None, 60], "town": ["u", None, "v", "u"]})
    seen = {"age": set(), "town": set()}

    def recorder(name):
        return lambda values: seen[name].update(values.tolist()) or 0.0

    PPMxRegressor(**SHORT, similarity={name: recorder(name) for name in seen}).fit(
        table, [1, 2, 3, 4]
    )
    assert_allclose(sorted(seen["age"]), [30, 40, 60])
    assert seen["town"] == {"u", "v"}


def test_many_rows_with_many_clusters_are_predicted_as_if_alone(rng):
    X = rng.normal(size=(300, 4))
    model = PPMxRegressor(**SHORT, relevance=0.99, random_state=0).fit(X, X[:, 0])
    rows = np.vstack([X[:40], np.full((1, 4), np.nan)])
    assert model.draws_["weights"].shape[2] > 100
    assert_allclose(model.predict(rows)[[3, 40]], [model.predict(rows[[i]])[0] for i in (3, 40)])


def test_rows_that_could_join_any_of_many_clusters_take_bounded_memory(rng):
    X = rng.normal(size=(2000, 6))
    model = PPMxRegressor(relevance=0.999, n_chains=1, n_warmup=0, n_draws=4, thin=1)
    model.fit(X, X[:, 0])
    assert model.draws_["weights"].shape[2] > 1500
    tracemalloc.start()
    model.predict(np.full((1100, 6), np.nan))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (PPMxRegressor(similarity="mode"), "column 'a'"),
        (PPMxRegressor(similarity={"z": "gower"}), "'z'"),
        (PPMxRegressor(similarity={"a": "normal"}), "column 'a'"),
        (PPMxRegressor(similarity={"b": lambda values: np.nan}), "column 'b'"),
        (PPMxRegressor(similarity={"b": lambda values: values}), "column 'b'"),
        (PPMxRegressor(similarity_variance=1.0), "similarity_variance does not apply"),
        (PPMxRegressor(similarity="gower", similarity_df=2), "similarity_df does not apply"),
        (PPMxRegressor(similarity="auxiliary", similarity_kappa=2), "similarity_kappa does not"),
        (PPMxRegressor(similarity="auxiliary", relevance=0.5), "relevance applies only"),
        (PPMxRegressor(relevance=1.0), "relevance must be"),
        (PPMxRegressor(relevance=[0.5, 0.5]), "relevance must be"),
        (PPMxRegressor(coarsening=True), "coarsening does not apply"),
        (PPMxRegressor(cohesion="uniform", concentration_prior=(1, 1)), "concentration_prior"),
        (PPMxRegressor(mean_prior=(0, 0)), "mean_prior"),
        (VDLRegRegressor(similarity="auxiliary"), "slope_prior"),
        (VDLRegRegressor(slope_scale=1.0), "slope_scale applies only"),
        (VDLRegRegressor(mean_sd_max=1.0), "mean_sd_max applies only"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(**SHORT).fit(*simulate(20))


def test_similarities_that_compare_rows_have_limits(rng):
    model = PPMxRegressor(**SHORT, similarity="gower", random_state=0)
    with pytest.raises(ValueError, match="20,000 rows"):
        model.fit(rng.normal(size=(20_001, 1)), rng.normal(size=20_001))
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(*simulate(20), sample_weight=np.full(20, 0.5))


def test_a_new_clusters_variance_grows_with_the_square_of_x(rng):
    X = np.linspace(-1, 1, 100)[:, None]
    model = VDLRegRegressor(relevance=0.8, standardize=False, y_transform=None, **SHORT)
    model.fit(X, rng.normal(np.abs(X[:, 0]), 0.1))
    sds = model.predict_distribution(X.std() * np.c_[[0, 3]]).components()[2]
    last = np.count_nonzero(sds, axis=2, keepdims=True) - 1
    centre, far = np.take_along_axis(sds, last, axis=2)[..., 0] ** 2
    assert_allclose(far - centre, 9 * model.draws_["coefficient_variances"][..., 1].ravel(), 1e-3)


@pytest.mark.parametrize("parameters", [{"similarity": "auxiliary"}, {"relevance": 0.3}])
def test_bands_reflect_the_weights_where_the_partition_is_certain(parameters, rng):
    """The mean of y is the share of a far mode, whose standard error is binomial."""
    y = rng.normal(np.arange(400) % 2, 0.01)
    model = PPMxRegressor(**parameters, n_chains=2, n_warmup=30, n_draws=100, thin=1)
    model.set_params(random_state=0, y_transform=None).fit(rng.normal(size=(400, 1)), y)
    spread = model.predict_distribution([[np.nan]]).draws.mean().std()
    assert spread == pytest.approx(0.5 / np.sqrt(400), rel=0.2)


def test_bands_reflect_the_clusters_centres(rng):
    """Two modes share one law of x, so the log odds have variance 4 (1 + x² / noise) / n."""
    x, y = rng.normal(size=(400, 1)), rng.normal(np.arange(400) % 2, 0.01)
    model = PPMxRegressor(similarity="auxiliary", similarity_variance=1, concentration=1e-6)
    model.set_params(n_chains=2, n_warmup=30, n_draws=100, thin=1, y_transform=None, random_state=0)
    spread = model.fit(x, y).predict_distribution([[2.0]]).draws.mean().std()
    assert spread == pytest.approx(0.5 * np.sqrt(5 / 400), rel=0.2)


def test_uniform_cohesion_weighs_clusters_equally(rng):
    model = PPMxRegressor(cohesion="uniform", **SHORT).fit(*curve(rng, 40, 2)[:2])
    weights = model.draws_["weights"]
    assert_allclose(weights, (weights > 0) / np.count_nonzero(weights, axis=2, keepdims=True))
