"""Chains, folds and prediction batches on a cluster of processes on this machine."""

import os

import pytest
from battery.tables import simulate
from joblib import parallel_config
from numpy.testing import assert_array_equal

from bnpreg import ConditionalDensityRegressor, LDDPRegressor, PPMxRegressor, VDLRegRegressor
from bnpreg.model_selection import cross_val_predict_distribution

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def on_cluster(client, work):
    """The result of `work`, which must have given the workers something to do."""

    def n_tasks():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = n_tasks()
    with parallel_config("dask"):
        result = work()
    assert n_tasks() > before
    return result


@pytest.mark.parametrize(
    "estimator", [LDDPRegressor, ConditionalDensityRegressor, PPMxRegressor, VDLRegRegressor]
)
def test_chains(client, estimator):
    X, y = simulate(200, missing=0.1)
    model = estimator(n_jobs=-1, random_state=0)
    remote = on_cluster(client, lambda: model.fit(X, y)).predict(X)
    assert_array_equal(remote, estimator(random_state=0).fit(X, y).predict(X))


def test_folds(client):
    X, y = simulate(100, missing=0.1)
    model = LDDPRegressor(random_state=0)
    remote = on_cluster(client, lambda: cross_val_predict_distribution(model, X, y, n_jobs=-1))
    assert_array_equal(remote.cdf(y), cross_val_predict_distribution(model, X, y).cdf(y))


@pytest.mark.parametrize("estimator", [LDDPRegressor, PPMxRegressor, VDLRegRegressor])
def test_prediction_batches(client, estimator):
    model = estimator(random_state=0).fit(*simulate(100))
    X = simulate(6000, seed=1, missing=0.1)[0]
    local = model.predict_quantiles(X)
    assert_array_equal(
        on_cluster(client, lambda: model.set_params(n_jobs=-1).predict_quantiles(X)), local
    )


def test_a_worker_that_dies_during_a_round(client):
    class DieOnce(distributed.WorkerPlugin):
        n_started = 0

        def transition(self, key, start, finish, **_):
            self.n_started += finish == "executing"
            if self.n_started == 2 and os.getpid() == victim:
                os._exit(1)

    victim = min(client.run(os.getpid).values())
    client.register_plugin(DieOnce(), name="die once")
    X, y = simulate(3000, missing=0.1)
    model = LDDPRegressor(n_warmup=1500, n_jobs=-1, random_state=0)
    with parallel_config("dask"):
        remote = model.fit(X, y).draws_["coef"]
    assert victim not in client.run(os.getpid).values()
    assert_array_equal(remote, model.set_params(n_jobs=1).fit(X, y).draws_["coef"])
