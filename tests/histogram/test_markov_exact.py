"""The exact method and the prior, against the paper's formula and closed forms."""

import itertools
import math

import numpy as np
import pytest
from scipy import linalg, special, stats

from bnpreg.histogram import (
    MarkovStickBreaking,
    Prior,
    cycle,
    dirichlet,
    from_adjacency,
    path,
    product,
)
from bnpreg.histogram._chain import Chain


def random_graph(rng, d):
    """Directed, with a one-way ring that keeps it irreducible."""
    edges = rng.exponential(2, (d, d)) * (rng.random((d, d)) < 0.3)
    return from_adjacency(edges + np.roll(np.eye(d), 1, axis=1) * rng.exponential(2, d))


def permutation_sum(generator, counts):
    G = generator.toarray()
    law = linalg.null_space(G.T)[:, 0]
    data = np.repeat(np.arange(len(G)), counts)
    resolvents = [np.linalg.inv(np.eye(len(G)) - G / j) for j in range(1, len(data) + 1)]
    orderings = set(itertools.permutations(data))
    total = 0
    for ordering in orderings:
        vector = np.ones(len(G))
        for resolvent, x in zip(resolvents, ordering, strict=True):
            vector = resolvent[:, x] * vector[x]
        total += law @ vector / law.sum()
    return total / len(orderings)


@pytest.mark.parametrize("seed", range(12))
def test_matches_the_permutation_formula(seed):
    rng = np.random.default_rng(seed)
    d = rng.integers(2, 7)
    generator, counts = random_graph(rng, d), rng.multinomial(seed % 6, np.ones(d) / d)
    model = MarkovStickBreaking(generator).fit_counts(counts)
    evidence = permutation_sum(generator, counts)
    units = np.eye(d, dtype=int)
    assert model.method_ == "exact"
    assert model.log_evidence_ == pytest.approx(np.log(evidence), abs=1e-11)
    expected = [permutation_sum(generator, counts + unit) / evidence for unit in units]
    np.testing.assert_allclose(model.mean_, expected, rtol=1e-10)
    powers = units[0] + units[-1]
    second = permutation_sum(generator, counts + powers) / evidence
    assert model.moment(powers, return_error=True) == pytest.approx((second, 0), rel=1e-10)


def test_a_case_in_fractions():
    model = MarkovStickBreaking(path(3, 1.0)).fit([0, 2, 0])
    np.testing.assert_allclose(model.mean_, [9 / 17, 5 / 24, 107 / 408], rtol=1e-14)
    assert np.exp(model.log_evidence_) == pytest.approx(17 / 1080, rel=1e-14)


@pytest.mark.parametrize("counts", [[3, 0, 7, 1], [0, 400, 0, 150], [0, 0, 20_000, 0]])
def test_dirichlet_conjugacy(counts):
    weights = np.array([0.05, 2, 0.7, 30])
    model = MarkovStickBreaking(dirichlet(weights), method="exact").fit_counts(counts)
    after = weights + counts
    np.testing.assert_allclose(model.mean_, after / after.sum(), rtol=1e-10)
    log_beta = [special.gammaln(a).sum() - special.gammaln(a.sum()) for a in (weights, after)]
    assert model.log_evidence_ == pytest.approx(log_beta[1] - log_beta[0], rel=1e-10)


def test_exact_draws_and_intervals_are_those_of_the_dirichlet():
    weights, counts = np.array([0.5, 2, 1]), np.array([4, 0, 9])
    model = MarkovStickBreaking(dirichlet(weights), random_state=0).fit_counts(counts)
    margins = stats.beta(weights + counts, (weights + counts).sum() - weights - counts)
    for uniform in margins.cdf(model.sample_posterior(3000, 0)).T:
        assert stats.kstest(uniform, "uniform").pvalue > 1e-3
    levels = margins.cdf(model.credible_interval(0.8))
    np.testing.assert_allclose(levels, [[0.1] * 3, [0.9] * 3], atol=0.025)


def test_links_too_small_for_a_double():
    counts = np.zeros(200, int)
    counts[[0, -1]] = 60
    weak, weaker = (MarkovStickBreaking(path(200, w)).fit_counts(counts) for w in (1e-6, 1e-7))
    # So weak a chain makes just the 199 jumps that it must.
    assert weak.log_evidence_ - weaker.log_evidence_ == pytest.approx(199 * np.log(10), abs=1e-3)
    np.testing.assert_allclose(weak.mean_, weak.mean_[::-1], rtol=1e-10)


@pytest.mark.parametrize("transpose", [False, True])
def test_resolvents_match_lapack(rng, transpose):
    for generator in random_graph(rng, 15), product(cycle(5, 2.0), path(4, 0.1)):
        G = generator.toarray().T if transpose else generator.toarray()
        values = rng.random((len(G), 3))
        expected = [np.linalg.solve(np.eye(len(G)) - G / j, values) for j in (1, 40)]
        solved = Chain(generator.rates).apply([1, 40], values, transpose)
        np.testing.assert_allclose(solved, expected, rtol=1e-11)


def test_a_steep_stationary_law_keeps_its_relative_accuracy():
    drift = from_adjacency(np.eye(60, k=1) + 1000 * np.eye(60, k=-1))
    np.testing.assert_allclose(Prior(drift).stationary(), 0.999 * 1e-3 ** np.arange(60), rtol=1e-12)


def test_prior_draws_have_the_exact_moments(rng):
    prior = Prior(random_graph(rng, 4))
    draws = prior.rvs(5000, rng)
    np.testing.assert_allclose(draws.sum(axis=1), 1)
    np.testing.assert_allclose(prior.mean() @ prior.generator.toarray(), 0, atol=1e-14)
    for powers in rng.multinomial([1, 2, 2, 3, 4], np.ones(4) / 4):
        assert stats.ttest_1samp(np.prod(draws**powers, axis=1), prior.moment(powers)).pvalue > 1e-3


def test_the_margin_of_a_product_has_its_factors_prior(rng):
    rows, columns = random_graph(rng, 3), dirichlet([0.4, 2.0])
    table = Prior(product(rows, columns))
    cubed_row = sum(math.comb(3, k) * table.moment([[0, 0], [k, 3 - k], [0, 0]]) for k in range(4))
    assert cubed_row == pytest.approx(Prior(rows).moment([0, 3, 0]), rel=1e-12)
    np.testing.assert_allclose(table.mean().sum(axis=0), [1 / 6, 5 / 6])


def test_a_dirichlet_prior_is_exact_at_any_size():
    weights, counts = np.array([0.5, 2, 1]), np.array([4000, 300, 9000])
    model = MarkovStickBreaking(dirichlet(weights), random_state=0).fit_counts(counts)
    posterior = stats.dirichlet(weights + counts)
    assert (model.method_, model.tv_error_) == ("conjugate", 0)
    np.testing.assert_allclose(model.mean_, posterior.mean())
    assert model.moment([0, 2, 0]) - model.mean_[1] ** 2 == pytest.approx(posterior.var()[1])
    np.testing.assert_allclose(
        model.sample_posterior(4000, 0).var(axis=0), posterior.var(), rtol=0.1
    )
    at = posterior.mean()
    bayes = stats.dirichlet.logpdf(at, weights) + counts @ np.log(at) - posterior.logpdf(at)
    assert model.log_evidence_ == pytest.approx(bayes)
