import subprocess
import sys
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from battery.tables import simulate
from battery.toy import ToyRegressor
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bnpreg import LDDPRegressor, censored, plot, posterior
from bnpreg.distribution import Distribution
from bnpreg.model_selection import compare

A, B, Y = r"cost $\nope$", "_b", "US$ to C$"  # none of them is valid or wanted as mathtext
SHORT = {"n_chains": 2, "n_warmup": 30, "n_draws": 10, "random_state": 0}


@pytest.fixture
def ax():
    return Figure(figsize=(4, 3), dpi=30).subplots()


@pytest.fixture(scope="module")
def data():
    X, y = simulate(90, missing=0.05)
    return X.rename(columns={"a": A, "b": B}), pd.Series(y, name=Y)


@pytest.fixture(scope="module")
def model(data):
    return LDDPRegressor(**SHORT).fit(*data)


def shown(text):
    return text.replace(r"\$", "$").replace("\u200b", "")


def test_density_draws_the_prediction_and_its_band(model, data, ax):
    rows, grid = data[0].iloc[[0, 0]].assign(**{B: [1.0, np.nan]}), np.linspace(-3, 3, 30)
    assert plot.density(model, rows, grid=grid, ax=ax) is ax
    curves = [line.get_ydata() for line in ax.lines]
    assert_allclose(curves, model.predict_density(rows, grid), atol=1e-5)
    ends = posterior.band(model.predict_distribution(rows).draws.density(grid)[:, 0])
    assert np.isin(ends, ax.collections[0].get_paths()[0].vertices).all()
    assert [shown(text.get_text()) for text in ax.get_legend().texts] == ["_b = 1", "_b = missing"]
    assert shown(ax.get_xlabel()) == Y


def test_density_of_counts_and_of_a_point_mass(data, ax):
    X, y = data
    plot.density(ToyRegressor().fit(X, y.round()), X[:1], ax=ax)
    assert ax.get_ylabel() == "probability"
    assert ax.lines[0].get_ydata()[:-1].sum() == pytest.approx(1, abs=0.01)
    bounded = ToyRegressor(y_bounds=(0, None), random_state=0).fit(X, y.clip(0))
    plot.density(bounded, X[:1], ax=ax)
    assert ax.get_ylabel() == "density"
    assert ax.texts[0].get_text() == f"{bounded.predict_distribution(X[:1]).pmf(0)[0]:.0%}"


def test_survival_stops_at_the_last_time(data, ax):
    X, time = data[0], np.exp(data[1].to_numpy())
    y = np.rec.fromarrays([time < 3, time.clip(max=3)], names="event,days")
    model = ToyRegressor(random_state=0).fit(X, y)
    times, curve = plot.survival(model, X[:5], ax=ax).lines[0].get_data()
    assert (times[-1], ax.get_xlabel()) == (3, "days")
    assert_allclose(curve, model.predict_distribution(X[:1]).survival(times)[0], atol=1e-5)


@pytest.mark.parametrize("convert", [lambda X: X, pl.from_pandas])
def test_conditional_holds_some_columns_and_leaves_the_rest_missing(model, data, convert, ax):
    X, y = data
    plot.conditional(model, convert(X), y, column=A, at={"g": "west"}, ax=ax)
    x, mean = ax.lines[0].get_data()
    assert_allclose(mean, model.predict(pd.DataFrame({A: x, B: np.nan, "g": "west"})))
    assert shown(ax.get_xlabel()) == f"{A}\n(g = west, other columns missing)"
    assert_array_equal(
        np.sort(ax.collections[1].get_offsets()[:, 1].data), np.sort(y[X.g == "west"])
    )
    ax.figure.draw_without_rendering()


def test_conditional_takes_arrays_pipelines_and_wild_values(data, ax):
    X, y = data[0][[A]].to_numpy(copy=True), data[1].to_numpy(copy=True)
    X[0], y[1] = 1e3, -1e6
    pipeline = make_pipeline(StandardScaler(), ToyRegressor()).fit(X, y)
    plot.conditional(pipeline, X, censored(y, np.where(y > 1, np.inf, y)), ax=ax)
    assert np.abs([ax.get_xlim(), ax.get_ylim()]).max() < 10


def test_quantiles_along_a_category(model, data, ax):
    plot.quantiles(model, *data, column="g", ax=ax)
    levels = [label.get_text() for label in ax.get_xticklabels()]
    assert levels == ["north", "south", "west"]
    medians = model.predict_quantiles(pd.DataFrame({A: np.nan, B: np.nan, "g": levels}), [0.5])
    assert_allclose(ax.lines[0].get_ydata()[::3], medians[:, 0], atol=1e-4)


def test_the_names_of_many_levels_do_not_overlap(rng, ax):
    X = pd.DataFrame({"city": [f"city number {i % 25}" for i in range(100)]})
    plot.quantiles(ToyRegressor().fit(X, rng.normal(size=100)), X, ax=ax)
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(a.x1 <= b.x0 + 1 for a, b in pairwise(boxes))


def test_contours_hold_their_mass(rng, ax):
    X = rng.random((200, 1))
    y = rng.normal(size=(200, 3)) @ [[1, 0, 4], [0, 1, 0], [0, 0, 2]] + 3 * X
    model = LDDPRegressor(**SHORT).fit(X, y)
    plot.contours(model, [[0.5]], responses=(2, 0), levels=[0.5, 0.9], ax=ax)
    samples = model.predict_distribution([[0.5]]).rvs(4000, random_state=0)[:, 0, [2, 0]]
    inside = [path.contains_points(samples).mean() for path in ax.collections[0].get_paths()]
    assert_allclose(inside, [0.9, 0.5], atol=0.025)
    for responses in [(0, 0), (0, 3), (0, 1, 2)]:
        with pytest.raises(ValueError, match="responses must be"):
            plot.contours(model, [[0.5]], responses=responses)


def test_calibration_shows_where_intervals_fail(rng, ax):
    x = rng.random((4000, 1))
    y = rng.normal(size=4000) + 3 * (x[:, 0] > 0.9)
    dist = Distribution.from_normal_draws(np.zeros(4000), 1.0)
    levels, shares = plot.calibration(y, dist, ax=ax).lines[0].get_data()
    assert shares[levels == 0.5] == np.mean(y < 0)
    above = plot.calibration(y, dist, X=x, ax=ax).lines[-1].get_ydata()
    assert_allclose(above[:8], 0.05, atol=0.04)
    assert above[-1] > 0.8


def test_trace_has_a_line_per_chain(model, ax):
    lines = plot.trace(model, "concentration", ax=ax).lines
    assert_array_equal([line.get_ydata() for line in lines], model.draws_["concentration"])


def test_coclustering_reorders_the_matrix(model, ax):
    image = plot.coclustering(model, ax=ax).images[0].get_array()
    assert_allclose(np.sort(image.sum(0)), np.sort(posterior.coclustering(model).sum(0)))


def test_relevance_is_sorted(model, ax):
    plot.relevance(model, max_columns=2, ax=ax).figure.draw_without_rendering()
    assert [shown(label.get_text()) for label in ax.get_yticklabels()] == [A, "g"]


def test_comparison_on_a_new_figure(data):
    table = compare({A: ToyRegressor(), B: ToyRegressor(y_transform=None)}, *data, cv=2)
    ax = plot.comparison(table)
    ax.figure.draw_without_rendering()
    plt.close(ax.figure)
    assert_array_equal(ax.lines[0].get_xdata(), table["crps"])


def test_bad_input_opens_no_figure(model, data):
    X, y = data
    for call, message in [
        (lambda: plot.density(model, X), "Select a few rows"),
        (lambda: plot.density(model, X[:2], labels=["one"]), "each of the 2 rows"),
        (lambda: plot.density(model, X[:2], level=95), "level"),
        (lambda: plot.conditional(model, X), "column= must say"),
        (lambda: plot.conditional(model, X, column="c"), "'c', which is not a column"),
        (lambda: plot.conditional(model, X, y[:5], column=A), "each of 90 rows"),
        (lambda: plot.quantiles(model, X, column=B, at={B: 1}), "runs along it"),
        (lambda: plot.quantiles(model, X, column=B, levels=[50]), "level"),
        (lambda: plot.contours(model, X[:1]), "several responses"),
        (lambda: plot.trace(model, "weights"), "name must be one of"),
        (lambda: plot.relevance(ToyRegressor().fit(X, y)), "does not measure"),
        (lambda: plot.ribbon([1, 2], [1, 2]), r"shape \(n_draws, 2\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert not plt.get_fignums()


@pytest.mark.slow
def test_the_package_imports_without_matplotlib():
    code = "import sys; sys.modules['matplotlib'] = None; import bnpreg; "
    code += "bnpreg.plot.ribbon([0], [[0]])"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith('pip install "bnpreg[plot]".\n')


def test_a_pile_is_marked_with_its_probability(rng):
    X = rng.normal(size=(200, 1))
    model = LDDPRegressor(random_state=0).fit(X, rng.normal(X[:, 0]).clip(0))
    [mark] = plot.density(model, [[0]]).texts
    assert mark.get_text() == f"{model.predict_distribution([[0]]).pmf(0)[0]:.0%}"
