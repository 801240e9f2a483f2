import os
import pickle
import signal
import threading
from functools import partial

import numpy as np
import pytest
from battery.tables import simulate
from battery.toy import ToyRegressor
from numpy.testing import assert_array_equal

from bnpreg import LDDPRegressor
from bnpreg._chains import Schedule, new_chain, pad_alike, run_chains
from bnpreg._samplers.sampler import Sampler
from bnpreg.regression._base import sampling


class Counter(Sampler):
    """Records how many sweeps it has made, how many of them adapted, and a random walk."""

    def __init__(self, on_sweep=None):
        self.on_sweep = on_sweep
        self.counts = self.variable("counts", np.zeros(3), record=True)
        self.variable("labels", [0, 200], dtype=np.intc)

    def run(self, rng, start, stop, n_warmup):
        for sweep in range(start, stop):
            self.counts += 1, sweep < n_warmup, rng.normal()
            if self.on_sweep:
                self.on_sweep()


def run(build=Counter, n_jobs=None, verbose=False, n_draws=4):
    chains = [new_chain(seed) for seed in np.random.SeedSequence(0).spawn(2)]
    schedule = Schedule(n_warmup=5, first_kept=5, n_draws=n_draws, thin=3, label_stride=2)
    return run_chains([build] * 2, chains, schedule, n_jobs=n_jobs, verbose=verbose)


def test_the_schedule_decides_which_sweeps_adapt_and_are_kept():
    chains, draws, labels = run()
    assert_array_equal(draws["counts"][..., 0], [[8, 11, 14, 17]] * 2)
    assert_array_equal(draws["counts"][..., 1], 5)
    assert not np.isin(draws["counts"][0, :, 2], draws["counts"][1, :, 2]).any()
    assert [chain["sweep"] for chain in chains] == [17, 17]
    assert_array_equal(labels, [[[0, 200]] * 2] * 2)
    assert labels[0].dtype == np.int16


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_rounds_and_workers_change_no_draw(n_jobs, monkeypatch):
    expected = run()[1]["counts"]
    monkeypatch.setattr("bnpreg._chains.ROUND_SECONDS", 0.0)
    assert_array_equal(run(n_jobs=n_jobs)[1]["counts"], expected)


@pytest.mark.parametrize("verbose", [False, True])
def test_progress_is_shown_only_if_asked(verbose, capsys):
    run(verbose=verbose)
    printed = capsys.readouterr().err
    assert "34/34" in printed if verbose else not printed


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_error_in_a_chain_reaches_the_caller(n_jobs):
    with pytest.raises(ZeroDivisionError):
        run(partial(Counter, lambda: 1 / 0), n_jobs)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_does_not_wait_for_the_sweep_and_stops_the_chains(n_jobs, monkeypatch, request):
    # A process that a shell starts in the background inherits an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(partial(signal.signal, signal.SIGINT, inherited))
    monkeypatch.setattr("bnpreg._chains.ROUND_SECONDS", 1e6)
    interrupted, first, workers, finished = threading.Event(), threading.Lock(), set(), []

    def long_sweep():
        workers.add(threading.current_thread())
        if first.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        finished.append(interrupted.wait(30))

    with pytest.raises(KeyboardInterrupt):
        run(partial(Counter, long_sweep), n_jobs, n_draws=1000)
    assert not finished
    interrupted.set()
    for worker in list(workers):
        worker.join(30)
    assert 1 <= len(finished) <= n_jobs


def test_an_interrupted_warm_start_loses_nothing(monkeypatch):
    X, y = simulate(30)
    model = ToyRegressor(random_state=0, warm_start=True).fit(X, y)
    saved = pickle.dumps(model)

    def interrupted(*arguments, **keywords):
        run_chains(*arguments, **keywords)
        raise KeyboardInterrupt

    monkeypatch.setattr(sampling, "run_chains", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert pickle.dumps(model) == saved


def test_two_warm_starts_equal_one_long_run():
    X, y = simulate(50, missing=0.1)
    model = LDDPRegressor(n_warmup=10, n_draws=3, random_state=0, warm_start=True)
    model = pickle.loads(pickle.dumps(model.fit(X, y))).set_params(n_draws=5).fit(X, y)
    whole = LDDPRegressor(n_warmup=10, n_draws=8, random_state=0).fit(X, y)
    for name, draws in whole.draws_.items():
        assert_array_equal(model.draws_[name], draws)
    assert_array_equal(model.label_draws_, whole.label_draws_)


def test_warm_start_refuses_another_posterior():
    X, y = simulate(30)
    model = ToyRegressor(warm_start=True).fit(X, y)
    for data in [
        (X, y[::-1]),
        (X.assign(a=X["a"] + 1), y),
        (X[1:], y[1:]),
        (X, y, np.full(30, 2)),
    ]:
        with pytest.raises(ValueError, match="has changed"):
            model.fit(*data)
    with pytest.raises(ValueError, match="n_chains has changed from 2"):
        model.set_params(n_chains=3).fit(X, y)
    assert model.set_params(warm_start=False).fit(X, y).draws_["sd"].shape == (3, 10)


def test_stored_labels_are_capped(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_LABEL_CELLS", 2 * 30 * 4)
    X, y = simulate(30)
    model = ToyRegressor(warm_start=True).fit(X, y).fit(X, y)
    assert model.label_draws_.shape == (2, 4, 30)
    assert model.label_draw_indices_[[0, -1]].tolist() == [0, 19]


@pytest.mark.parametrize("seed", [np.random.default_rng, np.random.RandomState, np.int64])
def test_every_kind_of_seed_repeats(seed):
    first, second, other = (
        ToyRegressor(random_state=seed(k)).fit(*simulate(20)) for k in (1, 1, 2)
    )
    assert_array_equal(first.draws_["sd"], second.draws_["sd"])
    assert (first.draws_["sd"] != other.draws_["sd"]).all()


def test_padding_adds_trailing_zeros():
    assert_array_equal(
        pad_alike([np.ones((1, 2)), np.ones((2, 1))]), [[[1, 1], [0, 0]], [[1, 0], [1, 0]]]
    )
