"""The particle and stick samplers, against the exact method and the prior."""

import itertools

import numpy as np
import pytest
from battery.samplers import SamplerBattery
from scipy import special, stats

from bnpreg._samplers.markov.orderings import Orderings
from bnpreg._samplers.markov.sticks import StickSampler
from bnpreg.histogram import MarkovStickBreaking, _sticks, cycle, dirichlet, from_adjacency, path
from bnpreg.histogram._chain import Chain
from bnpreg.histogram._exact import ExactPosterior
from bnpreg.histogram._particles import log_table, sticks_given

DIRECTED = from_adjacency(
    [[0, 3, 0, 0, 0.2], [0.5, 0, 2, 0, 0], [0, 0, 0, 4, 1], [1, 0, 0.3, 0, 2], [2, 0, 0, 0.1, 0]]
)
CASES = {
    "directed": (DIRECTED, {0: 30, 2: 350, 3: 4}),
    "both directions": (path(30, 3.0), {4: 230, 24: 250}),
    "three clusters": (path(30, 20.0), {3: 40, 12: 50, 25: 45}),
    "ring": (cycle(20, 0.3), {0: 200, 7: 190, 15: 5}),
    "sparse": (path(30, 8.0), dict.fromkeys([1, 2, 7, 9, 10, 16, 21, 28], 1)),
}


def case(name):
    generator, occupied = CASES[name]
    counts = np.zeros(generator.n_bins, np.intp)
    counts[list(occupied)] = list(occupied.values())
    return generator, counts


def distance(a, b):
    return np.abs(a - b).sum() / 2


class TestStickSampler(SamplerBattery):
    n_sweeps = 2
    chain, wrong_chain = Chain(DIRECTED.rates), Chain(2 * DIRECTED.rates)
    steps = np.cumsum(np.eye(5) + DIRECTED.toarray() / chain.theta, axis=1)

    def simulate(self, rng, wrong=False):
        times = rng.exponential(size=rng.choice([3, 40]))
        breaks = np.cumsum(rng.exponential(1 / self.chain.theta, 200))
        counts = np.bincount(np.searchsorted(breaks, times))
        labels = [rng.choice(5, p=self.chain.stationary.astype(float))]
        for level in rng.random(len(counts) - 1):
            labels.append(self.steps[labels[-1]].searchsorted(level))
        sampler = StickSampler((self.wrong_chain if wrong else self.chain).walk)
        sampler.set_state({"labels": np.array(labels, np.intc), "counts": counts})
        return sampler

    def summaries(self, sampler):
        labels, counts = sampler.get_state().values()
        shares, places = counts / counts.sum(), np.arange(len(counts))
        sizes = [len(labels), np.count_nonzero(counts), 1 + shares @ places, counts[-1]]
        pairs = np.bincount(5 * labels[:-1] + labels[1:], minlength=25) / len(labels)
        return np.r_[np.log(sizes), shares[0], shares @ shares, np.eye(5)[labels[0]], pairs]


def test_moves_on_orderings_keep_the_boosted_posterior(rng):
    chain, bins, data = Chain(DIRECTED.rates), np.array([0, 2, 3, 4]), [0, 0, 1, 2, 3]
    table = log_table(chain, 5, bins)
    moves, boosts = Orderings(table, chain.rank[bins]), np.array([[0, 1, -1, 0.5]])
    every = np.array([(4, *o, 4) for o in sorted(set(itertools.permutations(data)))], np.int16)
    logs = table[every[:, 1:], every[:, :-1], np.arange(6)].sum(axis=1, dtype=float)
    expected = special.softmax(logs + boosts[0, moves.routes(every, 5)])
    for used, agrees in (boosts, True), (0 * boosts, False):
        orderings = np.repeat(every[:1], 20_000, axis=0)
        for _ in range(20):
            moves.move(orderings, 5, used, 3, 5, rng)
        seen = np.unique(np.r_[orderings, every], axis=0, return_counts=True)[1] - 1
        assert (stats.chisquare(seen, 20_000 * expected).pvalue > 1e-3) == agrees


def test_insertion_matches_its_naive_twin(rng):
    chain, bins = Chain(DIRECTED.rates), np.arange(5)
    table = log_table(chain, 9, bins)
    orderings = np.full((20, 11), 5, np.int16)
    orderings[:, 1:9] = rng.integers(5, size=(20, 8))
    labels = rng.integers(5, size=20).astype(np.int16)

    def log_weight(order):
        return table[order[1:], order[:-1], np.arange(len(order) - 1)].sum(dtype=float)

    expected = [
        special.logsumexp([log_weight(np.insert(order, j, x)) for j in range(1, 10)])
        - log_weight(order)
        - np.log(9)
        for order, x in zip(orderings[:, :-1], labels, strict=True)
    ]
    gains = Orderings(table, bins).insert(orderings, 8, labels, rng)
    np.testing.assert_allclose(gains, expected, atol=1e-5)


def test_the_weight_of_a_batch_is_its_predictive_probability(rng):
    chain, counts, batch = Chain(DIRECTED.rates), np.r_[3, 0, 9, 1, 0], np.r_[2, 0, 5, 1, 0]
    before, sampler = ExactPosterior(chain, counts), StickSampler(chain.walk)
    gains = []
    for state in sticks_given(chain, before.bins, before.lattice.sample(5000, rng), rng):
        sampler.set_state(state)
        gains.append(sampler.observe(batch, rng))
    expected = ExactPosterior(chain, counts + batch).log_evidence - before.log_evidence
    ratios = np.exp(np.array(gains) - expected)
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.1


@pytest.mark.parametrize("method", ["particles", "sticks"])
@pytest.mark.parametrize(
    ("name", "effort"),
    [
        ("directed", 0.2),
        ("sparse", 0.1),
        *(pytest.param(name, 1, marks=pytest.mark.slow) for name in CASES),
    ],
)
def test_samplers_match_the_exact_method(name, method, effort):
    generator, counts = case(name)
    exact = MarkovStickBreaking(generator, method="exact").fit_counts(counts)
    model = MarkovStickBreaking(generator, method=method, effort=effort, random_state=0)
    model.fit_counts(counts)
    assert distance(model.mean_, exact.mean_) < min(0.01 / np.sqrt(effort), 4 * model.tv_error_)
    assert abs(model.log_evidence_ - exact.log_evidence_) < 3 * model.log_evidence_error_
    powers = 2 * (counts == counts.max()) * (np.arange(len(counts)) == counts.argmax())
    value, error = model.moment(powers, return_error=True)
    assert abs(value - exact.moment(powers)) < 5 * error < 0.3 * value


@pytest.mark.slow
@pytest.mark.parametrize("method", ["particles", "sticks"])
@pytest.mark.parametrize("name", ["directed", "three clusters", "sparse"])
def test_stated_errors_are_honest(name, method):
    generator, counts = case(name)
    exact = MarkovStickBreaking(generator, method="exact").fit_counts(counts).mean_
    models = [
        MarkovStickBreaking(generator, method=method, effort=0.1, random_state=seed).fit_counts(
            counts
        )
        for seed in range(8)
    ]
    actual = np.mean([distance(model.mean_, exact) for model in models])
    assert 0.1 < actual / np.mean([model.tv_error_ for model in models]) < 1.6


def test_sticks_weigh_the_two_directions_where_one_chain_cannot(rng):
    generator, counts = path(60, 10.0), np.zeros(60, np.intp)
    counts[[3, 55]] = 330, 345
    chain = Chain(generator.rates)
    exact = ExactPosterior(chain, counts).mean()
    sampler, alone = StickSampler(chain.walk), []
    for end in 3, 55:
        start = [_sticks.tour(chain, counts, end)]
        alone.append(_sticks.average(chain, sampler, start, np.ones(1), 500, 1, rng)[0])
    model = MarkovStickBreaking(generator, method="sticks", effort=0.3, random_state=0)
    error = distance(model.fit_counts(counts).mean_, exact)
    assert distance(*alone) > 0.03
    assert error < min(0.01, *(distance(mean, exact) for mean in alone))


@pytest.mark.parametrize("weighed", [True, False])
def test_ten_million_observations_match_conjugacy(weighed, monkeypatch):
    if not weighed:
        monkeypatch.setattr(_sticks, "table_cost", lambda *_: np.inf)
    weights, counts = np.array([0.5, 3, 1, 2]), np.array([6_000_000, 0, 25, 4_000_000])
    model = MarkovStickBreaking(dirichlet(weights), method="sticks", effort=0.1, random_state=0)
    after = weights + counts
    np.testing.assert_allclose(model.fit_counts(counts).mean_, after / after.sum(), rtol=0.06)
    levels = stats.beta.cdf(model.credible_interval(0.8), after, after.sum() - after)
    np.testing.assert_allclose(levels, [[0.1] * 4, [0.9] * 4], atol=0.04)
    assert weighed or model.log_evidence_ is None


@pytest.mark.slow
def test_the_evidence_of_a_large_sample_matches_conjugacy():
    weights, counts = np.array([0.5, 3, 1, 2]), np.array([60_000, 0, 2500, 40_000])
    model = MarkovStickBreaking(dirichlet(weights), method="sticks", random_state=0).fit_counts(
        counts
    )
    log_beta = [
        special.gammaln(a).sum() - special.gammaln(a.sum()) for a in (weights, weights + counts)
    ]
    assert model.log_evidence_ == pytest.approx(log_beta[1] - log_beta[0], abs=0.5)
