"""Forecasts of a series, against the laws of a Gaussian autoregression."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.stats import norm
from sklearn.linear_model import BayesianRidge, Ridge

from bnpreg import ConditionalDensityRegressor, LDDPRegressor, StackingDensityRegressor, plot
from bnpreg.spacetime import AutoregressiveDDP, backtest
from bnpreg.spacetime._paths import MixtureStepper
from bnpreg.spacetime._times import count_steps, read_times

SLOPE = 0.8


def autoregression(n, seed=0):
    return lfilter([1], [1, -SLOPE], np.random.default_rng(seed).normal(size=n))


def short(lags=1, **parameters):
    settings = {"n_chains": 1, "n_warmup": 30, "n_draws": 10, "random_state": 0} | parameters
    return AutoregressiveDDP(LDDPRegressor(**settings), lags)


@pytest.fixture(scope="module")
def fitted():
    return short(n_warmup=150, n_draws=30).fit(autoregression(3000))


def test_forecasts_and_paths_match_the_true_process(fitted):
    forecast, steps = fitted.forecast(5, history=[3.0]), np.arange(1, 6)
    sds = np.sqrt((1 - SLOPE ** (2 * steps)) / (1 - SLOPE**2))
    assert_allclose(forecast.mean(), 3 * SLOPE**steps, atol=0.25)
    assert_allclose(forecast.std(), sds, rtol=0.07)
    paths = forecast.rvs(4000, random_state=0)
    assert_allclose(paths.mean(axis=0), forecast.mean(), atol=0.15)
    assert np.polyfit(paths[:, 2], paths[:, 3], 1)[0] == pytest.approx(SLOPE, abs=0.05)
    assert_array_equal(forecast[[4, 2]].rvs(4000, random_state=0), paths[:, [4, 2]])


def test_the_first_step_is_the_regressor(fitted):
    expected = fitted.estimator_.predict_distribution([fitted.history_])
    for horizon in 1, 3:
        first = fitted.forecast(horizon)[0]
        assert_allclose(first.logpdf(0.3), expected.logpdf(0.3), rtol=1e-5)
        assert_allclose(first.draws.mean(), expected.draws.mean(), rtol=1e-5)


def test_a_path_keeps_its_posterior_draw():
    model = short(n_draws=2, y_transform=None).fit(autoregression(50))
    draws = model.estimator_.draws_
    draws["coef"][...], draws["variance"][...] = 0, 1e-6
    draws["coef"][0, 1, :, 0] = 1
    paths = model.forecast(4).rvs(50, random_state=0)
    assert np.ptp(paths, axis=1).max() < 0.05 < 1 < np.ptp(paths[:, 0])


def test_listed_lags_reach_the_right_values(rng):
    season = np.array([0, 5, 1, 9, 3.0])
    model = short([5]).fit(np.tile(season, 30) + rng.normal(0, 0.05, 150))
    for horizon in 4, 12:
        assert_allclose(model.forecast(horizon).median(), np.resize(season, horizon), atol=0.3)


def test_a_stack_forecasts_through_its_samples():
    stack = StackingDensityRegressor([("lddp", short().estimator), ("line", BayesianRidge())])
    forecast = AutoregressiveDDP(stack).fit(autoregression(1000)).forecast(3, history=[3.0])
    assert_allclose(forecast.mean(), 3 * SLOPE ** np.arange(1, 4), atol=0.25)
    assert_allclose(forecast.std(), [1, 1.28, 1.43], rtol=0.1)
    assert np.corrcoef(forecast.rvs(300, random_state=0).T)[1, 2] > 0.6


@pytest.mark.parametrize("second_lag", [-1.0, np.nan])
def test_each_path_is_evaluated_under_its_own_chain_and_draw(rng, second_lag):
    estimator = ConditionalDensityRegressor(n_chains=3, n_warmup=10, n_draws=4, random_state=0)
    fitted = AutoregressiveDDP(estimator, 2).fit(autoregression(100)).estimator_
    stepper, X = MixtureStepper(fitted), np.array([[0.5, second_lag]])
    records = stepper.step(X.repeat(24, axis=0), np.arange(12).repeat(2), rng)[1]
    expected = fitted.predict_distribution(X).draws.cdf(0.3)
    assert_allclose(stepper.marginals(records[None]).draws.cdf(0.3), expected, rtol=1e-4)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_backtest_steps_over_absent_rows(rng, table):
    values, shop = autoregression(60), rng.choice(["shut", "open"], 60).astype(object)
    values[55], shop[55], kept = np.nan, None, np.delete(np.arange(60), 55)
    options = {"start": 52, "horizon": 3, "n_paths": 10}
    expected = backtest(short(), values, table({"shop": shop.tolist()}), **options)
    X = table({"shop": shop[kept].tolist()})
    assert_array_equal(
        backtest(short(), values[kept], X, times=kept, **options).crps, expected.crps
    )


def test_the_fan_chart_continues_the_history(fitted):
    history = pd.Series(autoregression(10), pd.date_range("2020-01-01", periods=10), name="$x$")
    forecast = fitted.forecast(4, history=history)
    ax = plot.fan_chart(forecast, history.iloc[::-1], n_paths=2, ax=Figure().subplots())
    lines = {line.get_label(): line for line in ax.lines}
    assert_allclose(lines["median"].get_ydata(), forecast.median(), atol=1e-4)
    assert_array_equal(lines["history"].get_ydata(), history)
    assert lines["median"].get_xdata()[-1] == np.datetime64("2020-01-14")
    assert (len(ax.collections), len(ax.lines), ax.get_ylabel()) == (3, 4, r"\$x\$")
    ax = plot.fan_chart(forecast[0], ax=Figure().subplots())
    assert np.ptp(ax.collections[0].get_paths()[0].vertices[:, 0]) > 0


def test_a_gap_is_a_missing_lag(fitted):
    assert fitted.forecast(history=[1.0, None]).std() == pytest.approx(1 / 0.6, rel=0.1)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, lambda d: pd.DataFrame(d).values])
def test_future_covariates_move_the_forecast(rng, table):
    shop = rng.choice(["shut", "open"], 200)
    series = lfilter([1], [1, -0.5], 4.0 * (shop == "open") + rng.normal(0, 0.1, 200))
    model = short().fit(series, table({"shop": shop.tolist()}))
    forecast = model.forecast(3, table({"shop": ["shut", "open", "shut"]}), history=[2.0])
    assert_allclose(forecast.median(), [1, 4.5, 2.25], atol=0.15)
    with pytest.raises(ValueError, match="1 covariate"):
        model.forecast(3)


def test_shuffled_dates_with_absent_rows_equal_a_series_with_gaps(rng):
    values, X = autoregression(60), pd.DataFrame({"x": rng.normal(size=60)})
    values[[7, 20, 21]] = np.nan
    expected = short(2).fit(values, X).forecast(2, X[:2]).mean()
    rows = rng.permutation(np.flatnonzero(~np.isnan(values)))
    series = pd.Series(values, pd.date_range("2020-01-31", periods=60, freq="ME")).iloc[rows]
    for given in series, series.to_period("M"):
        assert_array_equal(short(2).fit(given, X.iloc[rows]).forecast(2, X[:2]).mean(), expected)


@pytest.mark.parametrize(
    "times",
    [
        np.arange(40) / 12 + 1990,
        pd.bdate_range("2021-03-03", periods=40),
        pd.date_range("2021-03-01", periods=40, tz="Europe/Paris"),
        pd.Series(pd.date_range("2021-03-28", periods=40, freq="h", tz="Europe/Paris")),
        pd.date_range("2021-01-01", periods=40, freq="QS").strftime("%Y-%m-%d"),
        pl.Series(pd.date_range("2021-01-01", periods=40, freq="W")).dt.date(),
        pd.timedelta_range(0, periods=40, freq="s"),
    ],
)
def test_steps_are_counted_on_any_calendar(times):
    numbers, kind = read_times(times, "times")
    kept = np.delete(np.arange(40), [3, 17, 18])[::-1]
    assert_array_equal(count_steps(numbers[kept], kind), kept)


def test_counts_stay_counts(rng):
    paths = short().fit(rng.poisson(2, 200)).forecast(3).rvs(100, random_state=0)
    assert np.isin(paths, np.arange(30)).all()


@pytest.mark.parametrize(
    ("lags", "arguments", "message"),
    [
        (0, {}, "'lags'"),
        ([1, 0], {}, "at least 1"),
        ([1.5], {}, "whole numbers"),
        (30, {}, "at least 2 values"),
        (1, {"times": np.arange(30) // 2}, "same time"),
        (1, {"times": np.arange(30) ** 1.5}, "evenly spaced"),
        (1, {"times": np.arange(29)}, "times has 29"),
        (1, {"X": np.zeros((29, 1))}, "a row for each"),
        (1, {"X": pd.DataFrame({"lag_1": np.arange(30)})}, "Rename"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_fit_usable(fitted, lags, arguments, message):
    model = pickle.loads(pickle.dumps(fitted)).set_params(lags=lags)
    with pytest.raises(ValueError, match=message):
        model.fit(autoregression(30), **arguments)
    assert_array_equal(model.forecast(2).mean(), fitted.forecast(2).mean())


def test_point_estimators_and_huge_horizons_are_refused(fitted):
    with pytest.raises(TypeError, match="Ridge has neither"):
        AutoregressiveDDP(Ridge()).fit(autoregression(30))
    with pytest.raises(ValueError, match="Lower horizon"):
        fitted.forecast(10**9)


def test_the_summary_is_the_regressors(fitted):
    assert repr(fitted.summary()) == repr(fitted.estimator_.summary())
    assert not hasattr(AutoregressiveDDP(BayesianRidge()), "summary")


def test_warm_start_adds_draws():
    model = short(warm_start=True).fit(autoregression(40))
    assert model.fit(autoregression(40)).forecast().n_draws == 20


def test_backtest_equals_fitting_on_each_past():
    series = autoregression(60)
    series[55] = np.nan
    result = backtest(short(2), series, start=50, stride=2, refit_every=2, horizon=2, n_paths=10)
    assert_array_equal(result.positions, np.arange(50, 60).reshape(5, 2))
    assert_array_equal(np.isnan(result.crps), np.isnan(result.observed))
    for row, origin in enumerate(range(50, 60, 2)):
        forecast = short(2).fit(series[: 50 + row // 2 * 4]).forecast(history=series[:origin])
        assert_allclose(result.log_score[row, :1], forecast.logpdf(series[origin]), rtol=1e-4)


def test_backtest_scores_approach_those_of_the_truth():
    series = autoregression(1500)
    result = backtest(short(), series, horizon=2, levels=[0.1, 0.5], n_paths=40)
    means = series[result.positions[:, :1] - 1] * [SLOPE, SLOPE**2]
    best = norm.logpdf(result.observed, means, [1, np.hypot(1, SLOPE)])
    assert_allclose(result.log_score.mean(axis=0), best.mean(axis=0), atol=0.04)
    assert_allclose(result.exceedance, [[0.1, 0.5]] * 2, atol=0.08)
