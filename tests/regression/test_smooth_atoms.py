"""Spline and Gaussian-process bases, and `atoms="gp"` wherever atoms are linear."""

import numpy as np
import pytest
from battery.estimators import EstimatorBattery, coverage
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

from bnpreg import LDDPRegressor, StickBreakingRegressor
from bnpreg.grouped import HierarchicalDPRegressor
from bnpreg.regression._linear.radial_basis import evaluate_basis, learn_bases
from bnpreg.spacetime import DynamicDDPRegressor

RUN = {"n_chains": 1, "n_warmup": 60, "n_draws": 40, "thin": 1, "random_state": 0}


def test_splines_are_natural_and_add_nothing_linear(rng):
    Z = rng.exponential(size=(300, 1))
    [basis] = learn_bases("spline", Z, [True])
    knots, values = basis["knots"], evaluate_basis(basis, Z)
    spline = CubicSpline(knots[:, 0], evaluate_basis(basis, knots), bc_type="natural")
    assert_allclose(values, spline(Z[:, 0]), atol=1e-8)
    for end, step in (knots[0], -1e4), (knots[-1], 1e4):
        beyond = evaluate_basis(basis, end[None] + step)
        assert_allclose(beyond, spline(end) + step * spline(end, 1), rtol=1e-6)
    assert_allclose(np.c_[np.ones(300), Z].T @ values, 0, atol=1e-7)
    assert np.sum(values**2, axis=1).mean() == pytest.approx(1)


def test_process_bases_approach_the_squared_exponential(rng):
    Z = rng.uniform(-1.7, 1.7, (200, 2))
    for basis in learn_bases("gp", Z, np.ones(Z.shape[1], bool)):
        points, values = Z[:, basis["columns"]], evaluate_basis(basis, Z)
        expected = np.exp(-np.mean((points[:, None] - points) ** 2, axis=2) / 2)
        assert np.abs(values @ values.T - expected).max() < 0.03


@pytest.mark.parametrize(
    "model",
    [
        LDDPRegressor(),
        StickBreakingRegressor(weight_features=[2]),
        HierarchicalDPRegressor(group=2),
        DynamicDDPRegressor(time=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_atoms_bend_and_cover_when_cells_are_masked(model, rng):
    X = np.c_[rng.uniform(-2, 2, (700, 2)), rng.integers(4, size=700)]
    signal = np.cos(2 * X[:, 0]) + X[:, 0] * X[:, 1] / 2
    y = signal + 0.2 * rng.normal(size=700)
    model.set_params(atoms="gp", **RUN).fit(X[:400], y[:400])
    X, y = X[400:].clip(X[:400].min(axis=0), X[:400].max(axis=0)), y[400:]
    assert np.abs(model.predict(X) - signal[400:]).mean() < 0.1
    X[:, 0] = np.nan
    assert 0.82 < coverage(model, X, y) < 0.98


def test_terms_are_named_and_relevance_is_by_column(rng):
    X = rng.normal(size=(200, 2))
    model = LDDPRegressor(atoms="gp", **RUN).fit(X, np.cos(2 * X[:, 1]) + rng.normal(0, 0.1, 200))
    assert len(set(model.term_names_)) == model.mean_coef_.shape[2]
    assert model.relevance_.shape == (2,)
    assert model.relevance_[1] > 2 * model.relevance_[0]


def test_too_many_columns_are_refused(rng):
    with pytest.raises(ValueError, match="atoms='gp' takes at most"):
        LDDPRegressor(atoms="gp").fit(rng.normal(size=(30, 80)), rng.normal(size=30))


@pytest.mark.slow
class TestSingleWeightsDDP(EstimatorBattery):
    estimator = LDDPRegressor(atoms="gp", n_chains=2, n_warmup=100, thin=2)


def test_a_column_with_more_terms_than_a_block_holds(rng):
    X = np.c_[np.arange(300) % 60, rng.normal(size=300)]
    model = StickBreakingRegressor(categorical_features=[0], standardize=False, **RUN)
    assert model.fit(X, rng.normal(X[:, 1], 0.1)).score(X, X[:, 1]) > 0.9


def test_a_category_with_gaps_gets_no_curves(rng):
    X = np.c_[np.arange(300) % 12, rng.normal(size=300)]
    gapped, y = np.where(rng.random(X.shape) < [0.2, 0], np.nan, X), rng.normal(X[:, 1])
    model = StickBreakingRegressor(categorical_features=[0], atoms="gp", **RUN)
    for name in "coef", "stick_coef":
        assert len({model.fit(table, y).draws_[name].shape[-1] for table in (X, gapped)}) == 1
