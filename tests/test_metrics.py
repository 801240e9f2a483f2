"""Scores against scoringrules and SciPy."""

import numpy as np
import pytest
import scoringrules as sr
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad

from bnpreg import Distribution, censored, metrics
from bnpreg.distribution import Clipped, Rounded

RNG = np.random.default_rng(0)
MEANS, SDS = RNG.normal(size=(20, 7)) * 2, RNG.lognormal(size=(20, 7))
Y = RNG.normal(size=20) * 4
DIST = Distribution.from_normal_draws(MEANS, SDS)


def test_scores_match_scoringrules():
    low, high = DIST.interval(0.8)
    assert_allclose(metrics.crps(Y, DIST, average=False), sr.crps_mixnorm(Y, MEANS, SDS), 1e-6)
    assert_allclose(metrics.log_score(Y, DIST), -sr.logs_mixnorm(Y, MEANS, SDS).mean())
    assert_allclose(
        metrics.interval_score(Y, DIST, 0.8), sr.interval_score(Y, low, high, 0.2).mean()
    )
    assert_allclose(
        metrics.pinball_loss(Y, DIST, 0.9), sr.quantile_score(Y, high, 0.9).mean(), 1e-6
    )
    assert metrics.coverage(Y, DIST, 0.8) == np.mean((low <= Y) & (high >= Y))
    samples = Distribution.from_samples(MEANS)
    assert_allclose(metrics.crps(Y, samples), sr.crps_ensemble(Y, MEANS, estimator="nrg").mean())


def test_crps_with_a_point_mass():
    dist, y = Clipped(Distribution.from_normal_draws(MEANS[:, 0], SDS[:, 0]), 0.0), Y.clip(0)
    z, edge = (y - MEANS[:, 0]) / SDS[:, 0], -MEANS[:, 0] / SDS[:, 0]
    removed = [quad(lambda t: stats.norm.cdf(t) ** 2, -40, end)[0] for end in edge]
    expected = SDS[:, 0] * (sr.crps_normal(z, 0.0, 1.0) - removed)
    assert_allclose(metrics.crps(y, dist, average=False), expected, rtol=1e-6, atol=1e-9)


def test_weights_are_repeats():
    counts = np.arange(20) % 3
    rows = np.repeat(np.arange(20), counts)
    assert_allclose(metrics.crps(Y, DIST, sample_weight=counts), metrics.crps(Y[rows], DIST[rows]))


def test_censored_responses():
    dist = Distribution.from_normal_draws(np.zeros(4), 1.0)
    y = censored([0.5, 50, -np.inf, 1], [0.5, np.inf, -60, 2])
    norm = stats.norm
    expected = [norm.logpdf(0.5), norm.logsf(50), norm.logcdf(-60), np.log(norm.sf(1) - norm.sf(2))]
    assert_allclose(metrics.log_score(y, dist, average=False), expected)
    with pytest.raises(ValueError, match="undefined for censored"):
        metrics.crps(y, dist)


def test_pit_is_uniform_for_discrete_and_censored_responses():
    normal = Distribution.from_normal_draws(np.zeros(3000), 1.0)
    rounded = Rounded(normal, [0, 1], [-np.inf, 0.5, np.inf])
    z = normal.rvs(random_state=1)[0]
    cut = censored(z.clip(max=0), np.where(z > 0, np.inf, z))
    for y, dist in [(1.0 * (z > 0.5), rounded), (cut, normal)]:
        assert stats.kstest(metrics.pit(y, dist), "uniform").pvalue > 0.01
    assert stats.kstest(metrics.pit(z + 0.3, normal), "uniform").pvalue < 1e-6


def test_bad_arguments_to_scores():
    with pytest.raises(TypeError, match=r"\(y, dist\)"):
        metrics.crps(DIST, Y)
    with pytest.raises(ValueError, match="20 rows"):
        metrics.log_score(Y[:5], DIST)
