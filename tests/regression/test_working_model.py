import pickle

import numpy as np
import pytest

from bnpreg.regression._working_model import fill, fit_working_model, gaps, perturbations


def table(rng, n, d, missing=0.25):
    mixing = rng.normal(size=(d, d)) + 2 * np.eye(d)
    A = rng.normal(size=(n, d)) @ mixing + np.arange(d)
    return np.where(rng.random((n, d)) < missing, np.nan, A), mixing.T @ mixing


def covariance_of(model):
    return np.linalg.inv(model["precision"]) * np.outer(model["scale"], model["scale"])


def test_conditional_laws_match_the_textbook_formulas(rng):
    A, _ = table(rng, 60, 11, 0.4)
    A[0], A[1] = np.nan, 1
    model = fit_working_model(A)
    mean, covariance = model["mean"], covariance_of(model)
    coef = rng.normal(size=(11, 70))
    filled, roots = fill(model, A), perturbations(model, A, np.eye(11))
    variances = pickle.loads(pickle.dumps(gaps(model, A))).variances(coef)
    for i, row in enumerate(A):
        seen = ~np.isnan(row)
        gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
        left = covariance - gain @ covariance[seen]
        np.testing.assert_allclose(filled[i], mean + gain @ (row - mean)[seen], atol=1e-9)
        np.testing.assert_allclose(roots[i].T @ roots[i], left, atol=1e-9)
        np.testing.assert_allclose(variances[i], np.diag(coef.T @ left @ coef), atol=1e-8)
        assert not roots[i][:, seen].any()


def test_recovers_the_law_when_cells_are_missing_at_random(rng):
    A, covariance = table(rng, 8000, 3, 0)
    A[(A[:, 0] > 0) & (rng.random(len(A)) < 0.7), 1] = np.nan
    model = fit_working_model(A)
    scale = np.sqrt(np.diag(covariance))
    assert np.abs((model["mean"] - np.arange(3)) / scale).max() < 0.05
    assert np.abs((covariance_of(model) - covariance) / np.outer(scale, scale)).max() < 0.07


@pytest.mark.parametrize("n", [1, 3, 200])
def test_degenerate_columns(rng, n):
    A, _ = table(rng, n, 8)
    A[:, 0], A[:, 1], A[:, 2] = np.nan, 0.1, 1e9 * A[:, 3]
    model = fit_working_model(A)
    blank = np.full((1, 8), np.nan)
    assert np.isfinite(fill(model, A)).all()
    np.testing.assert_allclose(fill(model, blank)[0, :2], [0, 0.1])
    assert not perturbations(model, blank, rng.normal(size=(4, 8)))[..., :2].any()


def test_no_columns():
    A = np.zeros((5, 0))
    model = fit_working_model(A)
    assert fill(model, A).shape == (5, 0)
    assert not gaps(model, A).variances(np.zeros((0, 3))).any()
