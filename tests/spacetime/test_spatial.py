"""SpatialDDP as users meet it."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from sklearn.metrics import adjusted_rand_score, homogeneity_score
from sklearn.utils.estimator_checks import check_no_attributes_set_in_init

from bnpreg import posterior
from bnpreg.spacetime import SpatialDDP
from bnpreg.spacetime._cluster_sampler import ClusterSampler

SITES = np.linspace(0, 3, 12)
NEW = np.array([0.4, 0.5, SITES[7], 5.0])


def model(**parameters):
    settings = {"n_chains": 1, "n_warmup": 40, "n_draws": 20, "random_state": 0}
    return SpatialDDP(**settings | parameters)


def shortest(**parameters):
    return model(**{"n_warmup": 0, "n_draws": 3} | parameters)


def curves(n=40, sites=SITES, missing=0.2):
    """A quarter of them, the second of every four, are upside down."""
    rng = np.random.default_rng(0)
    flipped = np.arange(n) % 4 == 1
    values = np.where(flipped[:, None], -2, 2) * np.sin(sites) + rng.normal(0, 0.2, (n, 1))
    values += rng.normal(0, 0.15, values.shape)
    return np.where(rng.random(values.shape) < missing, np.nan, values), flipped


@pytest.fixture(scope="module", params=[False, True], ids=["clusters", "sitewise"])
def fitted(request):
    return model(sitewise=request.param).fit(SITES, curves()[0])


def test_curves_are_clustered_and_carried_to_new_times(fitted):
    # Sites may share a regime out among similar surfaces, but must not mix the regimes.
    score = homogeneity_score if fitted.sitewise else adjusted_rand_score
    assert score(curves()[1], posterior.partition(fitted)) > 0.9
    assert np.abs(fitted.surfaces_[:2] - [[2], [-2]] * np.sin(SITES)).mean() < 0.25
    assert_allclose(fitted.predict([1.5, 1.5], replicate=[0, 1]), [2, -2], atol=0.6)
    assert fitted.predict_distribution([1.5]).cdf(0) == pytest.approx(0.25, abs=0.15)


@pytest.mark.parametrize("replicate", [None, 1, [0, None, 1, None]])
def test_joint_samples_have_the_stated_marginals(fitted, replicate):
    distribution = fitted.predict_distribution(NEW, replicate=replicate)
    samples = distribution.rvs(4000, random_state=0)
    levels = np.array([0.05, 0.3, 0.5, 0.7, 0.95])
    below = np.mean(samples[..., None] <= distribution.quantiles(levels), axis=0)
    assert_allclose(below, np.tile(levels, (4, 1)), atol=0.03)
    if replicate is None:
        assert np.corrcoef(samples[:, :2].T)[0, 1] > 0.7


def test_a_point_is_predicted_alone_and_repeatably(fitted, monkeypatch):
    owners = [3, None, -1, 0]
    together = fitted.predict(NEW, replicate=owners, return_std=True)
    alone = [fitted.predict(NEW[[i]], replicate=owners[i], return_std=True) for i in range(4)]
    assert_allclose(np.hstack(alone), together, rtol=1e-5)
    restored = pickle.loads(pickle.dumps(fitted))
    for cells in 1, 2 * 20 * fitted.draws_["surfaces"].shape[2]:
        monkeypatch.setattr("bnpreg.spacetime._kriging.BLOCK_CELLS", cells)
        assert_allclose(restored.predict(NEW, replicate=owners), together[0], rtol=1e-5)


def test_the_summary_follows_predictions_and_parameters(fitted):
    table = pd.DataFrame(fitted.summary(NEW, replicate=1)).set_index("quantity")["mean"]
    assert table["mean"] == pytest.approx(fitted.predict(NEW, replicate=1).mean(), abs=1e-5)
    assert table["noise_kernel[1]"] == pytest.approx(fitted.kernels_["noise"].theta[1])
    assert fitted.summary()["mean"][0] == pytest.approx(fitted.predict(SITES[::2]).mean(), abs=1e-5)
    with pytest.raises(ValueError, match="need coordinates"):
        fitted.summary(replicate=1)


@pytest.mark.filterwarnings("error")
def test_chains_that_disagree_or_are_too_short_give_a_warning(monkeypatch):
    values = curves(12)[0]
    assert model(n_chains=2).fit(SITES, values).monte_carlo_error_ < 0.15
    with pytest.warns(ConvergenceWarning, match="SpatialDDP are too short"):
        shortest().fit(SITES, values)

    def astray(design, fields, chain):
        return ClusterSampler(design, replace(fields, values=fields.values + 3 * chain))

    monkeypatch.setattr("bnpreg.spacetime.spatial._sampler", astray)
    with pytest.warns(ConvergenceWarning, match="SpatialDDP disagree"):
        model(n_chains=2).fit(SITES, values)


def test_one_cluster_is_a_gaussian_process(rng):
    surface = ConstantKernel(1.0, "fixed") * RBF(1.0, "fixed") + WhiteKernel(0.05, "fixed")
    noise = ConstantKernel(0.5, "fixed") * Matern(0.7, "fixed")
    options = {"shared_variance": True, "common_surface": False, "standardize": False}
    points, n, size = np.append(SITES, NEW[[0, 3]])[:, None], 20, 14

    def covariance(white):
        own = np.kron(np.eye(n), noise(points) + white * np.eye(size))
        return own + np.tile(4 + surface(points), (n, n))

    y = (np.linalg.cholesky(covariance(0.1)) @ rng.normal(size=n * size)).reshape(n, size)
    y[:, 12:] = y[0, 5:9] = np.nan
    fit = model(kernel=surface, noise_kernel=noise, max_components=1, n_draws=150, **options)
    fit.fit(SITES, y[:, :12])
    joint = covariance(fit.kernels_["noise"].k2.noise_level)
    seen, asked = np.flatnonzero(~np.isnan(y)), [6, 12, 13]
    gains = np.linalg.solve(joint[np.ix_(seen, seen)], joint[np.ix_(seen, asked)])
    spread = joint[np.ix_(asked, asked)] - joint[np.ix_(asked, seen)] @ gains
    mean, sd = fit.predict(points[asked], replicate=0, return_std=True)
    assert_allclose((mean - y.ravel()[seen] @ gains) / sd, 0, atol=0.15)
    assert_allclose(sd, np.sqrt(spread.diagonal()), rtol=0.07)


@pytest.mark.slow
def test_curves_at_their_own_times_are_clustered():
    times = np.linspace(0, 3, 100)
    values, flipped = curves(60, times, missing=0.94)
    labels = posterior.partition(model(n_chains=2).fit(times, values))
    assert adjusted_rand_score(flipped, labels) > 0.85


def test_sites_choose_their_own_surface(rng):
    edges = rng.uniform(0, 3, (40, 1))
    values = rng.normal(np.where(edges > SITES, 2, -2), 0.2)
    fit = model(sitewise=True).fit(SITES, values)
    inner = np.flatnonzero(np.abs(edges - 1.5) < 0.8)
    for point, level in (0.1, 2), (2.9, -2):
        medians = fit.predict_distribution([point] * len(inner), replicate=inner).median()
        assert_allclose(medians, level, atol=0.4)


@pytest.mark.parametrize("sitewise", [False, True])
def test_covariates_have_their_effects(rng, sitewise):
    X = pd.DataFrame({"x": rng.normal(size=480), "g": rng.choice(["a", "b"], 480)})
    values = curves()[0] + (0.5 * X["x"] + (X["g"] == "b")).to_numpy().reshape(40, 12)
    fit = model(sitewise=sitewise).fit(SITES, values, X)
    new = pd.DataFrame({"x": [0, 1, 0, np.nan], "g": ["a", "a", "b", "c"]})
    means = fit.predict([1.0] * 4, new, replicate=0)
    assert_allclose(means - means[0], [0, 0.5, 1, 0.5], atol=0.12)
    with pytest.raises(ValueError, match="X must be given"):
        fit.predict([1.0])


@pytest.mark.parametrize("shape", [(40, 1), (1, 12)])
def test_covariates_of_replicates_or_sites_equal_those_of_readings(rng, shape):
    X, values = rng.normal(size=(*shape, 1)), curves()[0]
    forms = X, X.reshape(-1, 1), np.broadcast_to(X, (40, 12, 1)).reshape(-1, 1)
    first, *others = (shortest().fit(SITES, values, form).predict(NEW, [[1.0]]) for form in forms)
    assert_allclose(others, [first, first], rtol=1e-5)


def test_other_forms_of_input_give_the_same_result():
    values, days = curves()[0], np.arange(12) ** 2
    expected = shortest().fit(days, values).predict(days)
    dates = pd.to_datetime("2020-01-01") + pd.to_timedelta(days, "D")
    for sites, fields in [
        (dates, pd.DataFrame(values).astype("Float64")),
        (pl.DataFrame({"day": days}), pl.DataFrame(values).fill_nan(None)),
        (days[:, None].tolist(), np.where(np.isnan(values), None, values).tolist()),
    ]:
        assert_allclose(shortest().fit(sites, fields).predict(sites), expected, rtol=1e-5)
    rescaled = shortest().fit(1e-9 * days, 1e9 * values + 3e9).predict(1e-9 * days)
    assert_allclose(rescaled / 1e9 - 3, expected, atol=1e-4)


@pytest.mark.parametrize("sitewise", [False, True])
def test_the_seed_alone_decides_the_result_and_chains_continue(monkeypatch, sitewise):
    first = shortest(sitewise=sitewise, n_warmup=2, n_chains=2).fit(SITES, curves(8)[0])
    monkeypatch.setattr("bnpreg._chains.ROUND_SECONDS", 0.0)
    again = clone(first).set_params(n_jobs=2, n_draws=1, warm_start=True).fit(SITES, curves(8)[0])
    again.set_params(n_draws=2).fit(SITES, curves(8)[0])
    assert_array_equal(again.predict(NEW), first.predict(NEW))
    for changed in (SITES + 1, curves(8)[0]), (SITES, 2 * curves(8)[0]):
        with pytest.raises(ValueError, match="same data"):
            again.fit(*changed)


@pytest.mark.slow
def test_worker_processes_give_the_same_result(fitted):
    with parallel_config("loky"):
        again = clone(fitted).set_params(n_jobs=2).fit(SITES, curves()[0])
    assert_array_equal(again.predict(NEW), fitted.predict(NEW))


AWKWARD = {
    "one replicate": lambda y: (SITES, y[0]),
    "one site": lambda y: (SITES[:1], y[:, :1]),
    "constant": lambda y: (SITES, np.full(y.shape, 7.0)),
    "no noise": lambda y: (SITES, np.tile(np.sin(SITES), (len(y), 1))),
    "empty site and replicate": lambda y: (
        SITES,
        np.pad(y[1:, 1:], (1, 0), constant_values=np.nan),
    ),
    "constant axis": lambda y: (np.c_[SITES, np.full(12, 0.1)], y),
    "wild reading": lambda y: (SITES, np.where(y == np.nanmax(y), 1e9, y)),
}


@pytest.mark.parametrize("sitewise", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_fields(case, sitewise):
    sites, values = AWKWARD[case](curves(12)[0])
    fit = shortest(sitewise=sitewise, n_warmup=10).fit(sites, values)
    for replicate in None, 0:
        quantiles = fit.predict_distribution(sites + 0.1, replicate=replicate).quantiles([0.4, 0.6])
        assert np.abs(quantiles).max() < 10


def test_readings_at_one_place_share_their_surface():
    sites = np.repeat(SITES[::2], 2)
    surfaces = model(n_warmup=10).fit(sites, curves(sites=sites)[0]).surfaces_
    assert_allclose(surfaces[:, ::2], surfaces[:, 1::2], atol=1e-3)


@pytest.mark.parametrize(
    ("parameters", "changes", "message"),
    [
        ({}, {"fields": np.zeros((12, 5))}, "a column for each of the 12"),
        ({}, {"fields": np.full((3, 12), np.inf)}, "infinity"),
        ({}, {"fields": np.full((3, 12), np.nan)}, "no readings"),
        ({}, {"coordinates": np.append(SITES[1:], np.nan)}, "coordinates has a missing"),
        ({}, {"coordinates": np.arange(2001)}, "limit is 2000"),
        ({}, {"X": np.zeros((12, 1))}, "could be either"),
        ({}, {"X": np.zeros((5, 1))}, "a row for each"),
        ({"kernel": RBF([1, 1])}, {}, "kernel does not suit"),
        ({"choice_kernel": RBF()}, {}, "choice_kernel does not apply"),
        ({"sitewise": True, "shared_variance": True}, {}, "shared_variance does not apply"),
        ({"sitewise": True}, {"coordinates": SITES.round()}, "coincide"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_fit_usable(parameters, changes, message):
    arguments = {"coordinates": SITES, "fields": curves(12)[0]}
    fit = shortest().fit(**arguments)
    before = fit.predict(NEW)
    with pytest.raises(ValueError, match=message):
        fit.set_params(**parameters).fit(**arguments | changes)
    assert_array_equal(fit.predict(NEW), before)


def test_bad_questions_are_refused(fitted):
    check_no_attributes_set_in_init("SpatialDDP", SpatialDDP())
    for replicate in 40, 0.5, [0, 1]:
        with pytest.raises(ValueError, match="replicate must"):
            fitted.predict(NEW, replicate=replicate)
    with pytest.raises(ValueError, match="1 column"):
        fitted.predict(np.zeros((3, 2)))
