from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from bnpreg import LDDPRegressor, censored, posterior


def holding(draws):
    return SimpleNamespace(label_draws_=np.asarray(draws, dtype=np.int8)[None])


def all_partitions(n):
    found = [[0]]
    for _ in range(n - 1):
        found = [[*labels, k] for labels in found for k in range(max(labels) + 2)]
    return np.array(found)


def entropy(counts):
    shares = counts[counts > 0] / counts.sum()
    return -shares @ np.log(shares)


def expected_loss(labels, draws, loss):
    if loss == "binder":
        return np.mean([np.sum((labels[:, None] == labels) != (d[:, None] == d)) for d in draws])
    own = entropy(np.bincount(labels))
    joint = [entropy(np.bincount(10 * labels + draw)) for draw in draws]
    return np.mean(
        [2 * h - own - entropy(np.bincount(d)) for h, d in zip(joint, draws, strict=True)]
    )


@pytest.mark.parametrize("loss", ["vi", "binder"])
@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_minimum_of_an_enumeration(loss, seed):
    rng = np.random.default_rng(seed)
    draws = np.where(rng.random((7, 6)) < 0.3, rng.integers(4, size=(7, 6)), [0, 0, 1, 1, 2, 2])
    draws = np.vstack([draws, np.arange(6)])
    least = min(expected_loss(labels, draws, loss) for labels in all_partitions(6))
    found = posterior.partition(holding(draws), loss)
    assert expected_loss(found, draws, loss) == pytest.approx(least)


@pytest.mark.parametrize("loss", ["vi", "binder"])
def test_many_rows_are_denoised_through_switching_labels(loss, rng):
    truth = rng.choice(3, 50_000, p=[0.6, 0.3, 0.1])
    noisy = np.where(rng.random((12, 50_000)) < 0.1, rng.integers(5, size=(12, 50_000)), truth)
    found = posterior.partition(holding([rng.permutation(5)[draw] for draw in noisy]), loss)
    assert np.mean(found == truth) > 0.999


def test_coclustering_counts_only_draws_that_hold_both_rows():
    model = holding([[0, 0, 1, -1], [2, 1, 1, -1], [-1, 0, 0, -1]])
    expected = np.array([[1, 0.5, 0, 0], [0.5, 1, 2 / 3, 0], [0, 2 / 3, 1, 0], [0, 0, 0, 1]])
    assert_allclose(posterior.coclustering(model), expected, rtol=1e-6)
    assert_allclose(posterior.coclustering(model, [2, 1]), expected[1:3, 1:3], rtol=1e-6)
    assert posterior.partition(model)[3] == -1


@pytest.fixture(scope="module")
def two_lines():
    rng = np.random.default_rng(0)
    truth = 1 * (np.arange(200) >= 140)
    X = pd.DataFrame({"x": rng.random(200), "site": np.where(truth, "east", "west")})
    X.loc[:13, "site"], X.loc[14:69, "site"] = None, "north"
    y = pd.Series(X["x"] + 5 * truth + 0.2 * rng.normal(size=200), name="height")
    return LDDPRegressor(random_state=0).fit(X[["x"]], y), X, y, truth


def test_the_table_describes_each_cluster(two_lines):
    model, X, y, truth = two_lines
    assert adjusted_rand_score(posterior.partition(model), truth) > 0.97
    table = posterior.describe_clusters(model, X, y, labels=truth)
    assert_array_equal(table["size"], [140, 60])
    assert_allclose(table["height mean"], y.groupby(truth).mean())
    assert_allclose(table["x"], X["x"].groupby(truth).mean())
    assert list(table["site"]) == ["west (56%)", "east (100%)"]
    assert_allclose(table["site missing"], [0.1, 0])
    together = posterior.coclustering(model, truth == 1)
    assert table["cohesion"][1] == pytest.approx(together[np.triu_indices(60, 1)].mean())
    assert pd.DataFrame(table).shape == (2, len(table))


def test_membership_follows_the_weights_and_then_the_response(two_lines):
    model, _, _, truth = two_lines
    new = pd.DataFrame({"x": [0.5, 0.5, np.nan]})
    assert_allclose(posterior.membership(model, new, labels=truth), [[0.7, 0.3, 0]] * 3, atol=0.03)
    for y in ([0.5, 5.5, 5.5], censored([-np.inf, 4, 5.0], [2, np.inf, 6.0])):
        shares = posterior.membership(model, new, y, labels=truth)
        assert_allclose(shares, np.eye(3)[[0, 1, 1]], atol=0.03)
        assert_allclose(shares.sum(axis=1), 1)
    assert posterior.membership(model, new, [-30] * 3, labels=truth).sum() == pytest.approx(3)


@pytest.mark.parametrize("form", ["rounded", "bounded", "positive"])
def test_membership_reads_responses_on_the_scale_they_were_given(two_lines, form):
    _, X, y, truth = two_lines
    y = {"rounded": y.round(), "bounded": y.clip(0.3), "positive": np.exp(y)}[form]
    bounds = {"rounded": (None, None), "bounded": (0.3, None), "positive": (0, None)}[form]
    model = LDDPRegressor(y_bounds=bounds, random_state=0).fit(X[["x"]], y)
    assert_array_equal(posterior.membership(model, X[["x"]], y, labels=truth).argmax(1), truth)


def test_bad_input(two_lines):
    model, X, y, truth = two_lines
    for call, message in [
        (lambda: posterior.partition(model, "rand"), "loss must be"),
        (lambda: posterior.partition(make_pipeline(model)), r"pipeline\[-1\]"),
        (lambda: posterior.coclustering(model, [200]), "among 200 rows"),
        (lambda: posterior.coclustering(holding(np.zeros((1, 10_001)))), "limit is 10000"),
        (lambda: posterior.describe_clusters(model, X[:5]), "200 training rows"),
        (lambda: posterior.describe_clusters(model, X, y[:5], labels=truth), "each of 200"),
        (lambda: posterior.membership(model, X[["x"]], labels=truth / 2), "cluster number"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        posterior.partition(LDDPRegressor())
