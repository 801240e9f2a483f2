"""The battery for samplers. A sampler joins with `class TestMine(SamplerBattery)`."""

import numpy as np
import pytest
from scipy import stats


def bounded(*values):
    """Summaries with finite moments whatever the priors' tails: signed, and in magnitude."""
    flat = np.concatenate([np.ravel(value) for value in values]).astype(float)
    return np.r_[np.arctan(flat), np.arctan(np.log(np.abs(flat) + 1e-12))]


def set_partitions(n):
    """Every partition of n rows, as labels numbered in order of first appearance."""
    partitions = [(0,)]
    for _ in range(n - 1):
        partitions = [(*p, label) for p in partitions for label in range(max(p) + 2)]
    return partitions


def canonical(labels):
    first_seen = {}
    return tuple(first_seen.setdefault(label, len(first_seen)) for label in labels.tolist())


def distance_from_enumeration(sampler, log_posterior, n_sweeps, rng):
    """Total variation between the partitions visited and `log_posterior(labels)`, normalised."""
    sampler.initialize(rng)
    sampler.run(rng, 0, 200, 0)
    visits = dict.fromkeys(set_partitions(len(sampler.labels())), 0)
    for _ in range(n_sweeps):
        sampler.run(rng, 0, 1, 0)
        visits[canonical(sampler.labels())] += 1
    exact = np.array([log_posterior(np.array(labels)) for labels in visits])
    exact = np.exp(exact - exact.max())
    return np.abs(np.array(list(visits.values())) / n_sweeps - exact / exact.sum()).sum() / 2


class SamplerBattery:
    """Sweeps from an exact draw of parameters and data must leave their joint law unchanged."""

    n_replicates = 1000
    n_sweeps = 4
    frozen = ()  # state variables that are constant outside warm-up

    def simulate(self, rng, wrong=False):
        """Return a sampler set to a draw of the prior, on a few rows of data drawn given it.

        Write the prior in NumPy, independently of the sampler. With `wrong`, hand the sampler
        one wrong conditional, such as a prior other than the one drawn from.
        """
        raise NotImplementedError

    def summaries(self, sampler):
        """Bounded functions of state and data that touch every block, the likelihood included."""
        raise NotImplementedError

    def smallest_p_value(self, n_replicates, wrong=False):
        """Bonferroni-adjusted p-value that no summary drifts."""
        rng = np.random.default_rng(1)
        shifts = []
        for _ in range(n_replicates):
            sampler = self.simulate(rng, wrong)
            before = self.summaries(sampler)
            sampler.run(rng, 0, self.n_sweeps, 0)
            shifts.append(self.summaries(sampler) - before)
        shifts = np.array(shifts)
        assert np.isfinite(shifts).all()
        moving = shifts[:, np.abs(shifts).max(axis=0) > 1e-12]
        return stats.ttest_1samp(moving, 0).pvalue.min() * moving.shape[1]

    @pytest.mark.parametrize("effort", [1, pytest.param(15, marks=pytest.mark.slow)])
    def test_sweeps_preserve_the_joint_distribution(self, effort):
        assert self.smallest_p_value(effort * self.n_replicates) > 1e-3

    def test_a_wrong_conditional_is_caught(self):
        assert self.smallest_p_value(self.n_replicates, wrong=True) < 1e-3

    def test_every_variable_moves(self, rng):
        moved = set()
        for _ in range(20):
            sampler = self.simulate(rng)
            before = sampler.get_state()
            sampler.run(rng, 0, 10, 0)
            after = sampler.get_state()
            moved |= {name for name in after if not np.array_equal(before[name], after[name])}
        assert set(after) - moved == set(self.frozen)

    def test_state_is_all_that_a_chain_remembers(self, variant):
        whole, resumed = (self.simulate(np.random.default_rng(2)) for _ in range(2))
        rng = np.random.default_rng(3)
        whole.run(rng, 0, 7, 20)
        resumed.set_state(whole.get_state())
        for sampler in whole, resumed:
            sampler.run(np.random.default_rng(4), 7, 30, 20)
        np.testing.assert_equal(resumed.get_state(), whole.get_state())
