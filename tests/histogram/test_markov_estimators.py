"""Generators, the estimators' interface, bad input, and the plot."""

import pickle
import pickletools
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from bnpreg import plot
from bnpreg.histogram import (
    Generator,
    MarkovStickBreaking,
    Prior,
    SmoothHistogram,
    cycle,
    dirichlet,
    from_adjacency,
    path,
    product,
)

SIZES = ["S", "M", "L", "XL"]


def test_generators_and_their_sums():
    line = np.array([[-2, 2, 0], [2, -4, 2], [0, 2, -2]])
    flat = np.array([[-5, 2, 3], [1, -4, 3], [1, 2, -3]])
    np.testing.assert_array_equal(path(3, 2), line)
    np.testing.assert_array_equal(dirichlet([1, 2, 3]), flat)
    np.testing.assert_array_equal(cycle(4, 2).toarray()[0], [-4, 2, 0, 2])
    np.testing.assert_array_equal(from_adjacency(sparse.coo_matrix(np.abs(flat))), flat)
    mixed = sum([dirichlet([1, 2, 3]), np.float64(2.5) * path(3, 2)]) / 3.5
    np.testing.assert_allclose(mixed, (flat + 2.5 * line) / 3.5)
    table = product(path(3, 2), dirichlet([1, 1]))
    assert table.bin_shape == (table + dirichlet(np.ones(6))).bin_shape == (3, 2)
    expected = np.kron(line, np.eye(2)) + np.kron(np.eye(3), [[-1, 1], [1, -1]])
    np.testing.assert_array_equal(table, expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Generator([[0, 1], [1, 0]]), "row 0 sums to 1"),
        (lambda: Generator([[1, -1], [1, -1]]), r"negative, but \[0, 1\]"),
        (lambda: Generator(np.zeros((2, 3))), "square"),
        (lambda: Generator([[np.nan, 1], [1, -1]]), "finite"),
        (lambda: from_adjacency([[0, 1], [0, 0]]), "not irreducible: .* bin 1 to bin 0"),
        (lambda: from_adjacency(np.eye(3)), "not irreducible: .* bin 0 to bin 1"),
        (lambda: path(2.5), "positive integer"),
        (lambda: cycle(4, 0), "w must be"),
        (lambda: dirichlet([1, 0]), "positive"),
        (lambda: path(3) + path(4), "Cannot add"),
        (lambda: -1 * path(3), "factor"),
        (lambda: product(path(1000), path(1000)), "at most 100,000"),
        (lambda: Prior(path(40)).moment(np.ones(40)), "exact method cannot"),
    ],
)
def test_bad_generators_say_why(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("method", "data", "message"),
    [
        ("fit_counts", [1, -1, 0], r"negative, but counts\[1\]"),
        ("fit_counts", [1, 0.5, 0], "fractional"),
        ("fit_counts", [1, None, 0], "missing"),
        ("fit_counts", [1, 2], "shape"),
        ("fit_counts", [1e30, 0, 0], "at most"),
        ("fit", [0, 3], "3, which is outside the categories"),
        ("fit", [-1], "outside the categories"),
        ("fit", [0.5], "outside the categories"),
        ("fit", [0, np.nan], "missing"),
        ("fit", [[0, 1]], "one column for each axis"),
        ("score_samples", ["a"], "outside the categories"),
    ],
)
def test_bad_data_is_refused_and_the_fit_survives(method, data, message):
    model = MarkovStickBreaking(path(3)).fit([0, 0, 2])
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(data)
    np.testing.assert_allclose(np.exp(model.score_samples([0, 1])), [9 / 17, 5 / 24])


@pytest.mark.parametrize(
    ("categories", "X"),
    [
        (None, np.array([[1], [3], [1]], np.float32)),
        (None, pd.Series(["1", "3", "1"])),
        (SIZES, ["M", "XL", "M"]),
        (SIZES, pd.Categorical(["M", "XL", "M"], ["XL", "M"])),
        (SIZES, pl.Series(["M", "XL", "M"])),
        ([SIZES], pd.DataFrame({"size": ["M", "XL", "M"]})),
        ([0.1, 0.2, 0.3, 0.4], np.float32([0.2, 0.4, 0.2])),
        (range(36, 40), pd.array([37, 39, 37], "Int64")),
    ],
)
def test_observations_as_people_have_them(categories, X):
    model = MarkovStickBreaking(path(4), categories=categories).fit(X)
    np.testing.assert_array_equal(model.counts_, [0, 2, 0, 1])


def test_labelled_counts_are_put_in_the_order_of_the_categories():
    model = MarkovStickBreaking(path(4), categories=SIZES)
    counts = pd.Series(["XL", "M", "XL"]).value_counts()
    np.testing.assert_array_equal(model.fit_counts(counts).counts_, [0, 1, 0, 2])
    table = MarkovStickBreaking(product(path(4), path(2)), categories=[SIZES, ["b", "a"]])
    table.fit_counts(pd.crosstab(["XL", "M", "XL"], ["a", "b", "a"]))
    np.testing.assert_array_equal(table.counts_, [[0, 0], [1, 0], [0, 0], [0, 2]])
    with pytest.raises(ValueError, match="outside the categories"):
        model.fit_counts(pd.Series({"XS": 1}))


def test_counts_in_order_of_frequency_are_not_taken_for_bins_in_order():
    counts = pd.Series([1, 2, 2, 3, 3, 3]).value_counts()
    model = MarkovStickBreaking(path(3))
    with pytest.raises(ValueError, match="Set categories"):
        model.fit_counts(counts)
    np.testing.assert_array_equal(model.fit_counts(counts.sort_index()).counts_, [1, 2, 3])


@pytest.mark.slow
def test_a_large_exact_fit_draws_without_listing_its_observations():
    model = MarkovStickBreaking(path(3), method="exact").fit_counts([20_000, 3, 0])
    tracemalloc.start()
    draws = model.sample_posterior(1000, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8
    np.testing.assert_allclose(draws.mean(axis=0), model.mean_, rtol=0.25)


def test_a_table_scores_and_samples():
    X = pd.DataFrame({"size": ["S", "L", "L"], "legs": [2, 4, 4]})
    model = MarkovStickBreaking(product(path(4), path(2)), categories=[SIZES, [2, 4]]).fit(X)
    np.testing.assert_allclose(model.score_samples(X), np.log(model.mean_[[0, 2, 2], [0, 1, 1]]))
    sample = model.sample(4000, random_state=0)
    seen = [[(sample == np.array([s, k], object)).all(1).sum() for k in (2, 4)] for s in SIZES]
    assert stats.chisquare(np.ravel(seen), 4000 * model.mean_.ravel()).pvalue > 1e-3
    with pytest.raises(ValueError, match="same order"):
        model.score_samples(X[["legs", "size"]])


@pytest.mark.parametrize("method", ["exact", "particles", "sticks"])
def test_seeds_clones_and_pickles(method):
    model = MarkovStickBreaking(path(6, 2.0), method=method, effort=0.02, random_state=1)
    with pytest.raises(NotFittedError):
        model.credible_interval()
    saved = pickle.dumps(model.fit([0, 1, 1, 4]))
    names = [text for _, text, _ in pickletools.genops(saved) if str(text).startswith("bnpreg")]
    assert names
    assert not any("._" in name for name in names)
    for twin in pickle.loads(saved), clone(model).fit([4, 1, 0, 1]):
        np.testing.assert_array_equal(twin.mean_, model.mean_)
        np.testing.assert_array_equal(*(m.credible_interval(0.9, 50) for m in (twin, model)))


@pytest.mark.parametrize("method", ["exact", "particles", "sticks"])
def test_no_data_one_observation_and_one_bin(method):
    model = MarkovStickBreaking(dirichlet([1, 3]), method=method, effort=0.02, random_state=0)
    np.testing.assert_allclose(model.fit_counts([0, 0]).mean_, [0.25, 0.75])
    np.testing.assert_allclose(model.fit_counts([1, 0]).mean_, [0.4, 0.6], atol=0.02)
    assert model.set_params(generator=path(1)).fit([0, 0]).mean_ == pytest.approx([1])


def test_the_summary_lists_each_bin_with_its_error():
    model = MarkovStickBreaking(path(3)).fit([0, 0, 2])
    assert model.summary()["count"].tolist() == [2, 0, 1]
    np.testing.assert_allclose(model.summary()["mean"][:2], [9 / 17, 5 / 24])
    assert not model.summary()["mcse"].any()
    model.set_params(method="particles", effort=0.02, random_state=0).fit([0, 0, 2])
    assert model.summary()["mcse"].all()


def test_auto_method_goes_by_size():
    model = MarkovStickBreaking(path(20, 2.0), effort=0.1, random_state=0)
    chosen = [model.fit_counts(np.arange(20) % 4 * k // 3).method_ for k in (1, 4, 10**5)]
    assert chosen == ["exact", "particles", "sticks"]


def test_auto_strength_maximises_the_evidence_whatever_the_scale():
    data = [9, 11, 14, 14, 16, 16, 12]
    models = [MarkovStickBreaking(path(30, w), strength="auto").fit(data) for w in (1, 1e3)]
    np.testing.assert_allclose(models[0].mean_, models[1].mean_)
    best = max(
        MarkovStickBreaking(path(30, w)).fit(data).log_evidence_ for w in np.geomspace(1, 99)
    )
    assert models[0].log_evidence_ > best - 0.02


def test_grid_search_scores_held_out_data(rng):
    search = GridSearchCV(MarkovStickBreaking(path(30)), {"strength": [1e-3, 5, 1e5]}, cv=3)
    assert search.fit(rng.binomial(29, 0.5, 12)).best_params_ == {"strength": 5}


def test_a_density_integrates_to_one_in_any_units(rng):
    x = rng.normal(size=10)
    model, other = (SmoothHistogram(20, random_state=0).fit(v) for v in (x, 1e6 * x - 3))
    [edges] = model.bin_edges_
    centres = (edges[1:] + edges[:-1]) / 2
    assert np.exp(model.score_samples(centres)) @ np.diff(edges) == pytest.approx(1)
    np.testing.assert_allclose(other.density_ * 1e6, model.density_)
    assert model.score_samples([99.0]) == -np.inf
    assert np.isfinite(model.score_samples(model.sample(100, random_state=0))).all()


def test_circular_data_wrap():
    model = SmoothHistogram(12, range=(0, 360), circular=True, strength=3).fit([-10, 360, 725])
    expected = MarkovStickBreaking(cycle(12, 3)).fit([11, 0, 0]).mean_
    np.testing.assert_allclose(model.density_, expected / 30)
    cylinder = SmoothHistogram([4, 3], range=[(0, 24), (0, 1)], circular=[True, False], strength=1)
    assert cylinder.fit([[25, 1.0]]).counts_[0, 2] == 1


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"circular": True}, [1, 2], "period"),
        ({"range": (0, 1)}, [0.5, 2], "2.0, which is outside the range"),
        ({"range": (1, 0)}, [0.5], "low < high"),
        ({"bins": 0}, [1, 2], "positive integers"),
        ({}, [1, 1], "constant"),
        ({}, [1, np.nan], "NaN"),
        ({"method": "gibbs"}, [1, 2], "method"),
    ],
)
def test_bad_binning_is_refused(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        SmoothHistogram(**parameters).fit(X)


@pytest.mark.parametrize(
    ("generator", "projection"),
    [(path(6), "rectilinear"), (cycle(6), "polar"), (product(path(2), path(3)), "rectilinear")],
)
def test_the_plot_shows_data_prior_and_posterior(generator, projection):
    names = [[f"${i}^^$" for i in range(size)] for size in generator.bin_shape]
    model = MarkovStickBreaking(generator, categories=names).fit_counts([2, 0, 1, 0, 0, 1])
    ax = plot.histogram(model)
    ax.figure.canvas.draw()
    steps = {patch.get_label(): patch.get_data().values for patch in ax.patches}
    plt.close(ax.figure)
    assert ax.name == projection
    assert {"data", "prior mean", "95% interval"} < set(steps)
    row = model.mean_.reshape(-1, generator.bin_shape[-1])[0]
    drawn = steps["posterior mean"].reshape(len(row), -1)[:, 0]
    np.testing.assert_allclose(drawn / drawn.sum(), row / row.sum())
