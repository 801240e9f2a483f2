"""Drifting atoms and Markov sticks, against dense Gaussian algebra and their joint laws."""

import itertools

import numpy as np
import pytest
from battery.linear_atoms import atom_prior, atom_summaries, censor, draw_atoms
from battery.partitions import draw_partition, log_partition_prior, partition_summaries
from battery.samplers import SamplerBattery, bounded, distance_from_enumeration
from numpy.testing import assert_allclose
from scipy import special, stats

from bnpreg._samplers.blocked import BlockedSampler, Rows, as_columns
from bnpreg._samplers.clock import Clock
from bnpreg._samplers.experts.dynamic_linear import DynamicLinearExpert
from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate
from bnpreg._samplers.gates.markov_sticks import MarkovSticksGate
from bnpreg._samplers.kalman import StateSpace
from bnpreg._samplers.missing import Gaps
from bnpreg.spacetime._evolution import Bracket, basis, drift, stick_weights

TIMES = np.array([0, 0.15, 0.6, 1.0])
RATES = np.array([1.0, 8.0, 0.7])


def dynamics_of(has_trend, log_rate_sd=0.0):
    dynamics = {"has_trend": has_trend, "frequencies": np.array([5.0]), "times": TIMES}
    present = np.array([1, has_trend, 1])
    return dynamics | {
        "basis": basis(dynamics, TIMES),
        "rates": RATES * present,
        "log_rate_sds": log_rate_sd * present,
    }


def loading(dynamics, times):
    result = basis(dynamics, times)
    result[:, 1 : 1 + dynamics["has_trend"]] = 0
    return result


def state_covariance(times, rates, has_trend):
    """Of shape (time, coordinate, time, coordinate), from the moments of Brownian motion."""
    s, t = times[:, None], times[None]
    low, high = np.minimum(s, t), np.maximum(s, t)
    size = 3 + has_trend
    result = np.zeros((len(times), size, len(times), size))
    result[:, 0, :, 0] = 1 + rates[0] * low
    result[:, -1, :, -1] = result[:, -2, :, -2] = 1 + rates[2] * low
    if has_trend:
        result[:, 0, :, 0] += s * t + rates[1] * low**2 * (high / 2 - low / 6)
        result[:, 1, :, 1] = 1 + rates[1] * low
        result[:, 0, :, 1] = s + rates[1] * low * (s - low / 2)
        result[:, 1, :, 0] = result[:, 0, :, 1].T
    return result


def signal_covariance(dynamics, times):
    states = state_covariance(times, dynamics["rates"], dynamics["has_trend"])
    return np.einsum("sa,satb,tb->st", loading(dynamics, times), states, loading(dynamics, times))


@pytest.mark.parametrize("has_trend", [False, True])
def test_the_filter_matches_dense_algebra(rng, has_trend):
    dynamics, counts, values = dynamics_of(has_trend), np.array([2.0, 0, 1, 5]), rng.normal(size=4)
    seen = counts > 0
    covariance = signal_covariance(dynamics, TIMES[seen]) + np.diag(1 / counts[seen])
    space = StateSpace(TIMES, loading(dynamics, TIMES), has_trend)
    expected = (
        np.linalg.slogdet(covariance)[1],
        values[seen] @ np.linalg.solve(covariance, values[seen]),
    )
    assert_allclose(space.evidence(dynamics["rates"], counts, values), expected)


@pytest.mark.parametrize("has_trend", [False, True])
@pytest.mark.parametrize("time", [0.05, 0.15, 0.5, 1.0, 1.7])
def test_bridges_and_forecasts_match_dense_algebra(rng, has_trend, time):
    dynamics, size = dynamics_of(has_trend), 3 + has_trend
    states = rng.normal(size=(4, size))
    joint = state_covariance(np.append(TIMES, time), dynamics["rates"], has_trend)
    [load] = loading(dynamics, np.array([time]))
    cross = (joint[:4, :, 4] @ load).ravel()
    gain = np.linalg.solve(joint[:4, :, :4].reshape(4 * size, -1), cross)
    draws = {"states": states[None, :, None], "evolution": dynamics["rates"][None]}
    times = np.array([[time]])
    mean, variance = drift(dynamics, draws, times, Bracket.of(TIMES, times))
    assert_allclose(mean.item(), gain @ states.ravel())
    assert_allclose(variance.item(), load @ joint[4, :, 4] @ load - gain @ cross, atol=1e-10)


def draw_sticks(rng, times, size, mass, rate):
    jumps = rng.random((size, len(times))) < -np.expm1(-rate * np.diff(times, prepend=times[0]))
    fresh = rng.beta(1, mass, jumps.shape).clip(max=1 - 1e-12)
    jumps[-1], fresh[-1] = False, 1
    return jumps, np.take_along_axis(fresh, jumps.cumsum(axis=1), axis=1)


@pytest.mark.parametrize("time", [-0.3, 0.3, 1.4])
def test_expected_sticks_are_the_regression_of_true_ones(rng, time):
    times = np.sort(np.append(TIMES, time))
    sticks = draw_sticks(rng, times, 40_001, 2.0, 3.0)[1][:-1]
    seen = np.stack([sticks[:, times != time], np.ones((len(sticks), 4))], axis=-1)
    draws = {"sticks": seen, "jump_rate": np.array([3.0]), "concentration": np.array([2.0])}
    expected = stick_weights(draws, Bracket.of(TIMES, np.array([[time]])))[0, :, 0]
    design = np.c_[np.ones(len(sticks)), expected, seen[..., 0]]
    errors = sticks[:, times == time][:, 0] - expected
    assert np.abs(stats.ttest_1samp(design * errors[:, None], 0).statistic).max() < 3.5


class TestDriftingAtoms(SamplerBattery):
    """With censored responses, a missing covariate and a row of unknown time."""

    n_replicates = 250
    size, has_trend, options = 25, True, {}

    def draw_gate(self, rng, index, wrong):
        """Labels, the gate's state, and a function from the live index and expert to the gate."""
        mass = rng.gamma(3) / 2
        labels = draw_partition(rng, len(index), mass)
        gate = DirichletProcessGate(self.size, None, (3, 2))
        return labels, {"concentration": mass}, lambda *_: gate

    def simulate(self, rng, wrong=False):
        known = np.array([0, 1, 1, 2, 3, 3])
        index = np.append(rng.choice(known), known)
        labels, state, make_gate = self.draw_gate(rng, index, wrong)
        dynamics = dynamics_of(self.has_trend, 0.8)
        X = np.c_[np.ones(7), rng.normal(size=7), dynamics["basis"][index, 1:]]
        prior = atom_prior(X.shape[1], **self.options)
        state |= draw_atoms(rng, prior, self.size)
        rates = dynamics["rates"] * np.exp(dynamics["log_rate_sds"] * rng.normal(size=3))
        d = 3 + self.has_trend
        root = np.linalg.cholesky(state_covariance(TIMES, rates, self.has_trend).reshape(4 * d, -1))
        sds = np.sqrt(state["variance"])
        states = (sds[:, None] * rng.normal(size=(self.size, 4 * d)) @ root.T).reshape(-1, 4, d)
        hidden = np.zeros((7, 2), bool)
        hidden[:3, 1] = True
        true_X = X.copy()
        true_X[:3, 1] += rng.normal(size=3)
        means = np.sum(true_X * state["coef"][labels], axis=1)
        means += np.sum(states[labels, index] * loading(dynamics, TIMES)[index], axis=1)
        y = rng.normal(means, sds[labels])

        if wrong and "sticks" not in state:
            dynamics["rates"] = dynamics["rates"] * 2
        clock = Clock(np.append(-1, known))
        live, gaps = clock.variables["time_index"], Gaps.of(hidden, np.ones(2), np.eye(2))
        expert = DynamicLinearExpert(
            self.size, as_columns(X), gaps, prior, dynamics, live, clock.unknown
        )
        gate = make_gate(live, expert)
        clock.follow(expert, gate.variables.get("sticks"))
        sampler = BlockedSampler(Rows(self.size, y, *censor(y)), [clock, gate, expert], None)
        sampler.set_state(
            state | {"labels": labels, "time_index": index, "states": states, "evolution": rates}
        )
        return sampler

    def summaries(self, sampler):
        state = sampler.variables
        labels, index = state["labels"][:2], state["time_index"][:2]
        paths = state["states"][labels] / np.sqrt(state["variance"][labels, None, None])
        level = state["states"][labels, index, 0] + state["coef"][labels, 0]
        steps = np.diff(paths[0], axis=0)
        return np.r_[
            atom_summaries(sampler),
            partition_summaries(sampler),
            bounded(paths[0], steps, steps[:, 0] ** 2 / state["evolution"][0]),
            bounded(state["evolution"], index[0], state["y"][:2] - level),
        ]


class TestMarkovSticks(TestDriftingAtoms):
    size, has_trend, options = 5, False, {"shared_variance": True}

    def draw_gate(self, rng, index, wrong):
        mass, rate = rng.gamma(3) / 2, 2 * np.exp(0.7 * rng.normal())
        jumps, sticks = draw_sticks(rng, TIMES, self.size, mass, rate)
        labels = (rng.random((self.size, len(index))) < sticks[:, index]).argmax(axis=0)
        state = {"concentration": mass, "jump_rate": rate, "jumps": jumps, "sticks": sticks}

        def make_gate(live, expert):
            centre = 5 if wrong else 2
            return MarkovSticksGate(self.size, TIMES, live, (None, (3, 2)), centre, 0.7, expert)

        return labels, state, make_gate

    def summaries(self, sampler):
        state = sampler.variables
        labels, index, sticks = state["labels"], state["time_index"], state["sticks"]
        return np.r_[
            super().summaries(sampler),
            np.log(state["jump_rate"]) * np.r_[1, state["jumps"].sum()],
            state["jumps"][[0, 3], 1:].ravel(),
            sticks[:4].ravel(),
            sticks[labels[:3], index[:3]],
            labels[:3],
            np.diff(sticks[0]) ** 2,
        ]


Y = np.array([-1.5, 1, 2.8, -0.3])


def log_marginal(rows, covariance):
    """Of y ~ N(0, I + σ² covariance), up to the prior of σ², in the rows of one cluster."""
    variances = stats.invgamma(3, scale=0.6).ppf((np.arange(60) + 0.5) / 60)
    shared, scaled = (matrix[np.ix_(rows, rows)] for matrix in covariance)
    terms = [stats.multivariate_normal.logpdf(Y[rows], cov=shared + v * scaled) for v in variances]
    return special.logsumexp(terms, b=1 / len(variances))


def fixed_prior(d):
    return atom_prior(d, mean=np.zeros(d), mean_variance=None, df=None, variance_rate=0.6)


@pytest.mark.slow
def test_partitions_of_drifting_atoms_match_enumeration(rng):
    dynamics, prior = dynamics_of(True), fixed_prior(4)
    X, index = dynamics["basis"], np.arange(4, dtype=np.intc)
    covariance = X * prior["scale"] @ X.T, np.eye(4) + signal_covariance(dynamics, TIMES)

    def log_posterior(labels):
        clusters = sum(log_marginal(labels == k, covariance) for k in set(labels))
        return clusters + log_partition_prior(labels, 0.8)

    expert = DynamicLinearExpert(30, as_columns(X), None, prior, dynamics, index, index[:0])
    blocks = [DirichletProcessGate(30, 0.8, (1, 1)), expert]
    sampler = BlockedSampler(Rows(30, Y, Y, Y), blocks, lambda rng: 0)
    assert distance_from_enumeration(sampler, log_posterior, 40_000, rng) < 0.03


@pytest.mark.slow
def test_partitions_under_markov_sticks_match_enumeration(rng):
    paths = np.array([draw_sticks(rng, TIMES, 3, 0.8, 1.5)[1] for _ in range(10_000)])
    weights = paths * np.cumprod(1 - np.pad(paths[:, :-1], ((0, 0), (1, 0), (0, 0))), axis=1)
    covariance = np.full((4, 4), 2.0), np.eye(4)

    def log_posterior(labels):
        placings = itertools.permutations(range(3), len(set(labels)))
        prior = sum(weights[:, np.array(p)[labels], range(4)].prod(axis=1).mean() for p in placings)
        clusters = sum(log_marginal(labels == k, covariance) for k in set(labels))
        return clusters + np.log(prior) if prior else -np.inf

    expert = LinearExpert(3, as_columns(np.ones((4, 1))), None, fixed_prior(1))
    gate = MarkovSticksGate(3, TIMES, np.arange(4, dtype=np.intc), (0.8, (1, 1)), 1.5, 0, expert)
    sampler = BlockedSampler(Rows(3, Y, Y, Y), [gate, expert], lambda rng: 0)
    assert distance_from_enumeration(sampler, log_posterior, 30_000, rng) < 0.025
