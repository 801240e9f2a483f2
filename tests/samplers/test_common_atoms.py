from itertools import product

import numpy as np
import pytest
from battery.linear_atoms import SimulatedAtoms, atom_summaries
from battery.samplers import SamplerBattery, bounded, canonical
from scipy.special import gammaln

from bnpreg._samplers.blocked import Expert, Rows, as_columns
from bnpreg._samplers.common_atoms import CommonAtomsGate, CommonAtomsSampler

K, N_LEVELS = 3, np.array([3])
KERNEL = {"mean_count": 0.7, "variance_shape": 3.0, "variance_rate": 2.0, "level_count": 0.8}
MASSES = "history_concentration", "trial_concentration"


def gate(arms, x, levels, masses=(None, None), mass_prior=(4.0, 2.0)):
    powers = np.where(np.isnan(x[:, None]), 0, x[:, None] ** np.arange(3))
    features = np.c_[powers, levels[:, None] == np.arange(3)]
    prior = dict(zip(MASSES, masses, strict=True)) | {
        f"{name}_prior": mass_prior for name in MASSES
    }
    block = CommonAtomsGate(
        arms, K, as_columns(features), 1, N_LEVELS, prior | {"kernel": [*KERNEL.values()]}
    )
    return block, features


class TestCommonAtoms(SamplerBattery):
    n_replicates = 400
    frozen = ("log_weights",)
    arms = np.repeat([0, 1], 4)

    def simulate(self, rng, wrong=False):
        masses = rng.gamma(4, size=2) / 2
        history = rng.choice(K, 4, p=rng.dirichlet(np.full(K, masses[0] / K)))
        held = np.unique(history)
        trial = rng.choice(held, 4, p=rng.dirichlet(np.full(len(held), masses[1] / len(held))))
        clusters = np.r_[history, trial]

        variance = KERNEL["variance_rate"] / rng.gamma(KERNEL["variance_shape"], size=K)
        mean = rng.normal(0, np.sqrt(variance / KERNEL["mean_count"]))
        chances = rng.dirichlet(np.full(3, KERNEL["level_count"]), K)
        x = rng.normal(mean[clusters], np.sqrt(variance[clusters]))
        levels = (chances[clusters].cumsum(axis=1) < rng.random((8, 1))).sum(axis=1)
        x[[1, 5]], levels[[2, 5]] = np.nan, -1
        normal = np.c_[-np.log(variance) - mean**2 / variance, 2 * mean / variance, -1 / variance]

        atoms = SimulatedAtoms(rng, clusters + K * self.arms, 2 * K)
        block, self.features = gate(self.arms, x, levels, mass_prior=(4.0 + 4 * wrong, 2.0))
        sampler = CommonAtomsSampler(atoms.rows, atoms.expert, block, None)
        state = {"kernel_coef": np.c_[normal / 2, np.log(chances)]}
        sampler.set_state(atoms.state | state | dict(zip(MASSES, masses, strict=True)))
        return sampler

    def summaries(self, sampler):
        state, clusters = sampler.variables, sampler.labels() % K
        assert set(clusters[4:]) <= set(clusters[:4])
        coef = state["kernel_coef"][clusters]
        return np.r_[
            atom_summaries(sampler),
            bounded(*(state[name] for name in MASSES), coef[[0, 4]]),
            np.arctan(np.sum(coef * self.features, axis=1)),
            len(set(clusters[:4])),
            len(set(clusters[4:])),
            clusters[[1, 4, 5]] == clusters[0],
        ]


def log_polya(counts, parameter):
    total = parameter * len(counts)
    each = gammaln(counts + parameter) - gammaln(parameter)
    return each.sum() + gammaln(total) - gammaln(total + counts.sum())


def log_normal_evidence(x):
    count, shape = KERNEL["mean_count"] + len(x), KERNEL["variance_shape"] + len(x) / 2
    rate = KERNEL["variance_rate"] + (x @ x - x.sum() ** 2 / count) / 2
    return gammaln(shape) - shape * np.log(rate) - np.log(count) / 2


@pytest.mark.parametrize("masses", [(1.5, 0.6), (0.7, 8.0)])
def test_covariate_only_partitions_match_enumeration(masses, rng):
    arms, levels = np.array([0, 0, 0, 1, 1]), np.array([0, 1, 1, -1, 0])
    x = np.array([-1.0, np.nan, 1.5, 1.2, -0.4])
    exact = {}
    for clusters in map(np.array, product(range(K), repeat=5)):
        history, trial = (np.bincount(clusters[arms == arm], minlength=K) for arm in (0, 1))
        if trial[history == 0].any():
            continue
        held = history > 0
        total = log_polya(history, masses[0] / K) + log_polya(trial[held], masses[1] / held.sum())
        for members in clusters == np.arange(K)[:, None]:
            counts = np.bincount(levels[members & (levels >= 0)], minlength=3)
            total += log_polya(counts, KERNEL["level_count"])
            total += log_normal_evidence(x[members & ~np.isnan(x)])
        exact[canonical(clusters)] = exact.get(canonical(clusters), 0) + np.exp(total)

    zeros, visits = np.zeros(5), dict.fromkeys(exact, 0)
    block = gate(arms, x, levels, masses)[0]
    sampler = CommonAtomsSampler(
        Rows(2 * K, zeros, zeros, zeros), Expert(), block, lambda _: K * arms
    )
    sampler.initialize(rng)
    for _ in range(15_000):
        sampler.run(rng, 0, 3, 0)
        visits[canonical(sampler.labels() % K)] += 1 / 15_000
    assert sum(abs(visits[key] - exact[key] / sum(exact.values())) for key in exact) / 2 < 0.025
