"""The compiled mixture loops against naive sums, for every instruction set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm

from bnpreg._samplers.loops import load

LEVELS = np.array([0.5, 1e-12, 1e-4, 0.01, 0.3, 0.9, 0.999, 1 - 1e-9])


def random_mixtures(seed):
    """Weights and scales over many orders of magnitude, in odd units, with padding."""
    rng = np.random.default_rng(seed)
    shape = 3, rng.integers(1, 20), rng.integers(1, 30)
    weights = np.exp(rng.normal(size=shape) * rng.choice([0.5, 10]))
    weights[..., 1:] *= rng.random(shape)[..., 1:] < 0.8
    weights /= weights.sum(axis=2, keepdims=True)
    unit = 10.0 ** rng.integers(-60, 60)
    means = unit * (rng.standard_cauchy(shape) * rng.choice([0.1, 30]) + rng.choice([0, 1e3]))
    sds = unit * np.exp(rng.normal(size=shape) * rng.choice([0.1, 2]))
    return weights, means, np.where(weights > 0, sds, 0)


def naive(func, parts, y):
    weights, means, sds = (part[..., None] for part in parts)
    terms = func(y[:, None, None], means, np.where(sds > 0, sds, 1))
    return (weights * terms).sum(axis=2).mean(axis=1)


@pytest.mark.parametrize("seed", range(25))
def test_loops_match_naive_sums(variant, seed):
    loops, parts = load("mixture"), random_mixtures(seed)
    mixtures, levels = loops.Mixtures(*parts), np.tile(LEVELS, (3, 1))
    y = loops.Table(mixtures, levels).quantiles(levels)
    below, above = naive(norm.cdf, parts, y), naive(norm.sf, parts, y)
    assert_allclose(below, levels, rtol=2e-6)
    assert_allclose(above, 1 - levels, rtol=2e-6)
    assert_allclose(mixtures.evaluate(y, 1), below, rtol=1e-10)
    assert_allclose(mixtures.evaluate(y, -1), above, rtol=1e-10)
    assert_allclose(mixtures.evaluate(y, 0), naive(norm.pdf, parts, y), rtol=1e-10)

    table = loops.Table(mixtures)
    edges = table.edges()
    y = edges[:, :-1] + 0.37 * np.diff(edges)
    assert_allclose(table.evaluate(y)[0], naive(norm.cdf, parts, y), rtol=0, atol=1e-6)
    assert_allclose(table.evaluate(y)[1], naive(norm.sf, parts, y), rtol=0, atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_grids_and_far_tails_match_naive_sums(variant, seed):
    parts = weights, means, sds = random_mixtures(seed)
    mixtures = load("mixture").Mixtures(*parts)
    y = np.median(means) + np.tile(np.linspace(-1, 1, 150) ** 3, (3, 1)) * 50 * sds.max()
    y[1, :30], y[2] = y[1, 30], np.random.default_rng(seed).permutation(y[2])
    for side, log_term in [(1, norm.logcdf), (-1, norm.logsf), (0, norm.logpdf)]:
        terms = log_term(y[:, None, None], means[..., None], np.where(sds > 0, sds, 1)[..., None])
        with np.errstate(divide="ignore"):
            expected = logsumexp(terms + np.log(weights / weights.shape[1])[..., None], (1, 2))
        assert_allclose(mixtures.logarithm(y, side), expected, rtol=1e-9, atol=1e-10)
    ends = np.hstack([np.full((3, 14), -np.inf), y, np.full((3, 3), np.inf)])
    assert_allclose(mixtures.evaluate(ends, -1)[:, 14:-3], mixtures.evaluate(y, -1), 1e-9, 1e-30)
    assert_allclose(mixtures.evaluate(ends, 0)[:, [0, 13, -1]], 0)
    assert np.diff(mixtures.evaluate(y[:2], 1)).min() > -1e-12


@pytest.mark.parametrize("spike", [0.0, 1.0, 1e8])
def test_a_component_of_no_width_is_a_step(variant, spike):
    loops = load("mixture")
    mixtures = loops.Mixtures(*np.array([[0.5, 0.5], [spike, 0], [0, 1]])[:, None, None])
    levels = np.array([[0.1, 0.6]])
    quantiles = loops.Table(mixtures, levels).quantiles(levels)
    assert_allclose(quantiles, [[norm.ppf(0.2), spike]], atol=1e-6)


@pytest.mark.parametrize("part", range(3))
def test_nan_components_are_reported(variant, part):
    parts = np.full((3, 1, 1, 2), 0.5)
    parts[part, ..., 1] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        load("mixture").Mixtures(*parts).evaluate(np.zeros((1, 1)), 0)


@pytest.mark.parametrize("seed", range(12))
def test_series_of_crowded_components_match_naive_sums(variant, seed):
    rng, loops, shape = np.random.default_rng(seed), load("mixture"), (2, 100, 12)
    # Small jitter piles components on one spot, at times the worst corner of a bucket.
    jitter, unit = [1e-3, 0.1, 1][seed % 3], 10.0 ** rng.integers(-30, 30)
    means, logs = (rng.normal(size=12) + jitter * rng.normal(size=shape) for _ in range(2))
    parts = rng.dirichlet(np.full(12, 0.2), shape[:2]), unit * means, unit * np.exp(logs - 2)
    mixtures, levels = loops.Mixtures(*parts), np.tile(np.linspace(0.001, 0.999, 50), (2, 1))
    for table in (loops.Table(mixtures, levels), loops.Table(mixtures)):
        assert_allclose(naive(norm.cdf, parts, table.quantiles(levels)), levels, rtol=0, atol=2e-6)
