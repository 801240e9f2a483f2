"""The BART adapter."""

import pickle

import numpy as np
import pytest
from battery.tables import simulate
from numpy.testing import assert_allclose

from bnpreg.baselines import BARTRegressor

stochtree = pytest.importorskip("stochtree")


@pytest.mark.parametrize("n_variance_trees", [0, 5])
def test_bart_learns_and_never_sees_nan(monkeypatch, n_variance_trees):
    for name in ("sample", "predict"):

        def checked(self, X, *args, method=getattr(stochtree.BARTModel, name), **kwargs):  # noqa: B008
            assert not X.isna().any(axis=None)
            return method(self, X, *args, **kwargs)

        monkeypatch.setattr(stochtree.BARTModel, name, checked)
    X, y = simulate(300, missing=0.05)
    model = BARTRegressor(n_trees=20, n_variance_trees=n_variance_trees, n_draws=30, random_state=0)
    model.fit(X[:200], 1e6 * y[:200])
    new = X[200:].assign(g=["east", *X["g"][201:]])
    low, high = model.predict_distribution(new).interval(0.9)
    assert model.score(new, 1e6 * y[200:]) > 0.5
    assert 0.75 < np.mean((low < 1e6 * y[200:]) & (1e6 * y[200:] < high)) < 1
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(new[:1]), model.predict(new)[:1])


def test_bart_on_one_column_can_be_saved():
    X, y = simulate(30)
    model = BARTRegressor(n_trees=3, n_draws=4, random_state=0).fit(X[["a"]], y)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X[["a"]]), model.predict(X[["a"]]))
