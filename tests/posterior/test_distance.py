from types import SimpleNamespace

import numpy as np
import pytest
from battery.tables import simulate
from numpy.testing import assert_allclose
from scipy.stats import norm

from bnpreg import LDDPRegressor, posterior
from bnpreg.distribution import Clipped, Distribution, Rounded


def normals(wrap=lambda base: base):
    """A model whose rows are the means of unit normals, one per draw."""
    return SimpleNamespace(
        predict_distribution=lambda X: wrap(Distribution.from_normal_draws(X, 1.0))
    )


def test_distances_between_normals_are_those_in_closed_form():
    shifts = np.array([[0.0, 0.1, 1.0], [2.0, 5.0, 50.0]])
    for metric, expected in {
        "total_variation": 2 * norm.cdf(shifts / 2) - 1,
        "hellinger": np.sqrt(1 - np.exp(-(shifts**2) / 8)),
        "wasserstein": shifts,
    }.items():
        found = posterior.distance(normals(), np.zeros((1, 3)), shifts, metric)
        assert_allclose(found, expected.T, rtol=1e-3, atol=1e-3, err_msg=metric)


def test_discrete_distances_are_exact():
    edges = [-np.inf, 0, 1, np.inf]
    model = normals(lambda base: Rounded(base, [0, 1, 5], edges))
    gaps = norm.cdf(edges, 0) - norm.cdf(edges, 1)
    distances = [
        posterior.distance(model, [[0]], [[1]], m) for m in ("total_variation", "wasserstein")
    ]
    assert_allclose(
        np.ravel(distances), [np.abs(np.diff(gaps)).sum() / 2, gaps @ [0, 1, 4, 0]], atol=1e-5
    )


def test_a_point_mass_counts():
    model = normals(lambda base: Clipped(base, lower=0.0))
    found = posterior.distance(model, [[-3.0]], [[-1.0]])
    assert found.item() == pytest.approx(norm.cdf(3) - norm.cdf(1), abs=1e-3)


def test_only_a_column_that_matters_separates_distributions():
    X, y = simulate(400)
    model = LDDPRegressor(random_state=0).fit(X, y)
    base = X.iloc[[0, 0]].assign(a=0.0, b=0.0)
    draws = posterior.distance(model, base[:1], base.assign(a=[1.0, 0.0], b=[0.0, 1.0]))
    assert_allclose((draws > 0.2).mean(axis=0), [1, 0], atol=0.02)


def test_bad_input():
    with pytest.raises(ValueError, match="metric must be"):
        posterior.distance(normals(), [[0]], [[1]], "tv")
    with pytest.raises(ValueError, match="X_a has 2 rows and X_b has 3"):
        posterior.distance(normals(), np.zeros((2, 1)), np.zeros((3, 1)))
