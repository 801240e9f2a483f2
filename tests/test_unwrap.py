"""Distributions through scikit-learn's wrappers."""

import numpy as np
import pytest
from battery.estimators import SHORT
from battery.tables import simulate
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)

from bnpreg import (
    ConditionalDensityRegressor,
    LDDPRegressor,
    PPMxRegressor,
    metrics,
    predict_distribution,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
Y = np.exp(0.4 * X[:, 0] + 0.5 * RNG.normal(size=200))


def by_functions(forward, inverse):
    return FunctionTransformer(forward, inverse, check_inverse=False)


TRANSFORMERS = {
    "scale": StandardScaler(),
    "log": by_functions(np.log, np.exp),
    "log1p": by_functions(np.log1p, np.expm1),
    "minus log": by_functions(lambda y: -np.log(y), lambda z: np.exp(-z)),
    "root": by_functions(np.sqrt, np.square),
    "reciprocal": by_functions(np.reciprocal, np.reciprocal),
    "box-cox": PowerTransformer("box-cox"),
    "yeo-johnson": PowerTransformer(),
    "quantile": QuantileTransformer(n_quantiles=10, output_distribution="normal"),
    "nested": make_pipeline(by_functions(np.log, np.exp), StandardScaler()),
}


@pytest.mark.parametrize("unit", [1, 1e6])
@pytest.mark.parametrize("name", TRANSFORMERS)
def test_target_transformers(name, unit):
    model = TransformedTargetRegressor(BayesianRidge(), transformer=TRANSFORMERS[name])
    if name == "reciprocal":  # the default priors of BayesianRidge have units
        model.set_params(regressor__alpha_2=0, regressor__lambda_2=0)
    model.fit(X, Y * unit)
    dist, y = predict_distribution(model, X[:5]), Y[:5] * unit
    latent = stats.norm(*model.regressor_.predict(X[:5], return_std=True))
    z, z_next = (model.transformer_.transform(v[:, None]).ravel() for v in (y, y * (1 + 1e-6)))
    assert_allclose(dist.cdf(y), np.where(z_next > z, latent.cdf(z), latent.sf(z)), rtol=1e-6)
    assert_allclose(dist.pdf(y), latent.pdf(z) * np.abs(z_next - z) / (1e-6 * y), rtol=1e-4)
    assert_allclose(dist.median(), model.predict(X[:5]), rtol=1e-6)
    samples = dist.rvs(20_000, random_state=0)
    assert_allclose(
        dist.crps(y),
        type(dist).from_samples(samples.T).crps(y),
        rtol=0.3 if name == "reciprocal" else 0.05,
    )
    assert np.isfinite([dist.mean(), dist.std()]).all()
    assert not np.isnan([dist.logpdf(-5.0), dist.cdf(-np.inf), dist.ppf(0), dist.ppf(1)]).any()


def test_a_log_target_is_lognormal():
    model = TransformedTargetRegressor(BayesianRidge(), func=np.log, inverse_func=np.exp).fit(X, Y)
    mean, sd = model.regressor_.predict(X[:5], return_std=True)
    assert_allclose(predict_distribution(model, X[:5]).mean(), np.exp(mean + sd**2 / 2), rtol=1e-6)


def test_counts_stay_discrete_through_a_transformer():
    counts = RNG.poisson(Y).astype(float)
    inner = LDDPRegressor(**SHORT, random_state=0)
    model = TransformedTargetRegressor(inner, transformer=StandardScaler()).fit(X, counts)
    dist = predict_distribution(model, X)
    assert_allclose(dist.median(), dist.median().round(), atol=1e-9)
    assert_allclose(dist.logpdf(counts), np.log(dist.pmf(counts)))
    assert_allclose(dist.cdf(0) - dist.cdf(-1), dist.pmf(0), atol=1e-9)


@pytest.mark.parametrize(
    "y", [np.digitize(Y, np.quantile(Y, [0.3, 0.6])) + 7, (6e4 * Y / np.median(Y)).clip(max=6e4)]
)
def test_point_masses_return_exactly_from_a_transform(y):
    inner = LDDPRegressor(**SHORT, random_state=0)
    model = TransformedTargetRegressor(inner, func=np.log1p, inverse_func=np.expm1).fit(X, y)
    dist = predict_distribution(model, X)
    assert np.expm1(np.log1p(y.max())) != y.max() == np.median(dist.ppf(0.9))
    assert dist.pmf(y.max()).mean() > 0.3


def test_a_search_over_a_pipeline_with_pandas_output():
    table, y = simulate(60, missing=0.1)
    scale = ColumnTransformer([("scale", StandardScaler(), ["a", "b"])], remainder="passthrough")
    pipe = make_pipeline(scale, "passthrough", LDDPRegressor(**SHORT, random_state=0))
    search = GridSearchCV(
        pipe.set_output(transform="pandas"),
        {"lddpregressor__n_draws": [2, 4]},
        scoring=metrics.neg_crps_scorer,
        cv=2,
        error_score="raise",
    ).fit(table, y)
    dist = predict_distribution(FrozenEstimator(search), table)
    assert_allclose(dist.mean(), search.predict(table))
    importance = permutation_importance(search, table, y, scoring=metrics.log_score_scorer)
    assert importance.importances_mean.argmax() == 0
    curve = partial_dependence(search.best_estimator_, table.dropna(), ["a"], grid_resolution=3)
    assert np.ptp(curve["average"]) > 1


def test_a_point_predictor_is_refused():
    with pytest.raises(TypeError, match="Ridge has neither"):
        predict_distribution(make_pipeline(StandardScaler(), Ridge()).fit(X, Y), X)


@pytest.mark.parametrize("kind", [ConditionalDensityRegressor, LDDPRegressor, PPMxRegressor])
def test_feature_elimination_keeps_the_column_that_matters(kind):
    search = RFE(kind(random_state=0, **SHORT), n_features_to_select=1).fit(X, np.log(Y))
    assert search.support_.tolist() == [True, False]
    assert_allclose(search.estimator_.feature_importances_, [1])
    assert_allclose(predict_distribution(search, X[:3]).mean(), search.predict(X[:3]))
