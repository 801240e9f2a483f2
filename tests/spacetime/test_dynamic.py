"""DynamicDDPRegressor as users meet it."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from battery.estimators import SHORT, EstimatorBattery
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from bnpreg.spacetime import DynamicDDPRegressor


class TestAtoms(EstimatorBattery):
    estimator = DynamicDDPRegressor(time=0)


@pytest.mark.slow
class TestWeightsAndAtoms(EstimatorBattery):
    estimator = DynamicDDPRegressor(time=0, evolve="both", max_components=10)


def model(**parameters):
    return DynamicDDPRegressor(**{"n_chains": 2, "n_draws": 25, "random_state": 0} | parameters)


def test_a_splitting_density_is_smoothed_and_forecast(rng):
    t = rng.choice(np.sort(rng.uniform(0, 10, 25)), 800)
    y = rng.normal(rng.choice([-1, 1], 800) * 0.4 * t, 0.5)
    fitted, grid = model().fit(t[:, None], y), np.linspace(-8, 8, 401)
    for time, tolerance in (1.0, 0.1), (6.0, 0.1), (11.0, 0.25):
        truth = (norm.pdf(grid, 0.4 * time, 0.5) + norm.pdf(grid, -0.4 * time, 0.5)) / 2
        error = np.abs(fitted.predict_density([[time]], grid)[0] - truth)
        assert np.trapezoid(error, grid) / 2 < tolerance


def test_a_season_and_a_trend_are_carried_forwards(rng):
    def mean(day):
        return 0.02 * day + 2 * np.sin(2 * np.pi * day / 7) + np.cos(4 * np.pi * day / 7)

    days, dates = np.arange(214), pd.date_range("2020-01-01", periods=214)
    X = pd.DataFrame({"x": rng.normal(size=214), "date": dates})
    fitted = model(time="date", seasonal_period=datetime.timedelta(weeks=1))
    fitted.fit(X[:200], rng.normal(mean(days) + X["x"], 0.3)[:200])
    assert_allclose(fitted.predict(X[200:]), (mean(days) + X["x"])[200:], atol=0.4)


def test_weights_follow_a_change_and_forget_it(rng):
    t = np.repeat(np.arange(20), 30)
    y = rng.normal(np.where(rng.random(600) < np.where(t < 10, 0.1, 0.9), 3, -3))
    fitted = model(evolve="weights").fit(t[:, None], y)
    shares = fitted.predict_distribution([[4], [9], [10], [19], [np.nan]]).sf(0)
    assert_allclose(shares, [0.1, 0.1, 0.9, 0.9, 0.5], atol=0.13)
    assert fitted.predict_distribution([[50]]).sf(0) < shares[3] - 0.1


def test_a_random_walk_is_forecast_with_its_spread(rng):
    y = rng.normal(size=400).cumsum() + rng.normal(0, 0.5, 400)
    fitted = model(trend=False).fit(np.arange(400)[:, None], y)
    assert_allclose(fitted.predict([[409], [499]], return_std=True)[1], [3.2, 10], rtol=0.3)


DATES = pd.Series(pd.to_datetime("2021-01-01") + pd.to_timedelta(np.arange(40) ** 2 % 31, "D"))


@pytest.mark.parametrize(
    "table",
    [
        lambda: pd.DataFrame({"t": DATES}, index=np.arange(40))[::-1][::-1],
        lambda: pd.DataFrame(DATES.to_numpy()[:, None]),
        lambda: pd.DataFrame({"t": DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")}),
        lambda: pd.DataFrame({"t": DATES.dt.strftime("%Y-%m-%d")}),
        lambda: pd.DataFrame({"t": DATES.dt.to_period("D")}),
        lambda: pd.DataFrame({"t": DATES - DATES[0]}),
        lambda: pl.DataFrame({"t": DATES.dt.date.tolist()}),
        lambda: DATES.to_numpy()[:, None],
        lambda: [[date] for date in DATES.dt.date],
    ],
)
def test_every_form_of_dates_equals_days(rng, table):
    days, y = (np.arange(40) ** 2 % 31)[:, None], rng.normal(size=40)
    expected = model(**SHORT, seasonal_period=7).fit(days, y).predict(days)
    fitted = model(**SHORT, seasonal_period=7).fit(table(), y)
    assert_array_equal(fitted.predict(table()), expected)


def test_a_remote_time_keeps_its_distance(rng):
    t = np.append(np.arange(50), 5000)[:, None]
    assert model(**SHORT).fit(t, rng.normal(size=51)).times_[-1] == 5000


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"time": "when"}, "time refers to 'when'"),
        ({"time": "g"}, "'g'"),
        ({"time": "empty"}, "'empty' has no values"),
        ({"jump_rate": 1.0}, "jump_rate does not apply"),
        ({"evolve": "weights", "seasonal_period": 7}, "seasonal_period does not apply"),
        ({"trend": False, "trend_variance": 1.0}, "trend_variance does not apply"),
        ({"seasonal_period": datetime.timedelta(7)}, "times are numbers"),
        ({"seasonal_period": [7, -1]}, "positive length"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    X = pd.DataFrame({"t": range(10), "g": list("ab") * 5, "empty": np.nan})
    with pytest.raises(ValueError, match=message):
        model(**parameters).fit(X, np.arange(10) ** 0.5)


def test_numbers_are_refused_after_dates_and_so_are_too_many_times(rng):
    fitted = model(**SHORT).fit(pd.DataFrame({"t": DATES}), rng.normal(size=40))
    with pytest.raises(ValueError, match="held dates"):
        fitted.predict(pd.DataFrame({"t": [18_630]}))
    assert np.isfinite(fitted.predict(pd.DataFrame({"t": [None]}))).all()
    with pytest.raises(ValueError, match="Round the times"):
        model(y_transform=None).fit(np.arange(100_001)[:, None], rng.normal(size=100_001))
