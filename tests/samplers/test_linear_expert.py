"""Linear atoms under Dirichlet-process and Pitman-Yor weights."""

import numpy as np
import pytest
from battery.linear_atoms import SimulatedAtoms, atom_prior, atom_summaries
from battery.partitions import draw_partition, log_partition_prior, partition_summaries
from battery.samplers import SamplerBattery, distance_from_enumeration
from scipy import special, stats

from bnpreg._samplers.blocked import BlockedSampler, Rows, as_columns
from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate
from bnpreg._samplers.gates.pitman_yor import PitmanYorGate

K = 60


def make_gate(concentration, discount):
    if discount:
        return PitmanYorGate(K, concentration, (3, 2), discount)
    return DirichletProcessGate(K, concentration, (3, 2))


class TestLinearDDP(SamplerBattery):
    n_replicates = 500
    discount = 0
    options = {"missing": True}

    def simulate(self, rng, wrong=False):
        concentration = rng.gamma(3) / 2
        labels = draw_partition(rng, 6, concentration, self.discount)
        atoms = SimulatedAtoms(rng, labels, K, wrong=wrong, **self.options)
        sampler = BlockedSampler(atoms.rows, [make_gate(None, self.discount), atoms.expert], None)
        sampler.set_state(atoms.state | {"concentration": concentration})
        return sampler

    def summaries(self, sampler):
        return np.r_[atom_summaries(sampler), partition_summaries(sampler)]


class TestPitmanYorWithSharedVariance(TestLinearDDP):
    discount = 0.3
    options = {"shared_variance": True}


@pytest.mark.parametrize("discount", [0, 0.3])
def test_partitions_match_enumeration(rng, discount):
    X, y = np.c_[np.ones(4), [-1, 0, 0.5, 1]], np.array([-1.5, 1, 0.8, -0.3])
    prior = atom_prior(2, mean_variance=None, df=None, variance_rate=0.6)
    variances = stats.invgamma(3, scale=0.6).ppf((np.arange(200) + 0.5) / 200)

    def log_marginal(rows):
        shared = X[rows] * prior["scale"] @ X[rows].T
        spectrum, axes = np.linalg.eigh(shared)
        errors = (y[rows] - X[rows] @ prior["mean"]) @ axes
        terms = stats.norm.logpdf(errors, scale=np.sqrt(spectrum + variances[:, None]))
        return special.logsumexp(terms.sum(axis=1), b=1 / len(variances))

    def log_posterior(labels):
        clusters = sum(log_marginal(labels == k) for k in set(labels))
        return clusters + log_partition_prior(labels, 0.8, discount)

    blocks = [make_gate(0.8, discount), LinearExpert(K, as_columns(X), None, prior)]
    sampler = BlockedSampler(Rows(K, y, y, y), blocks, lambda rng: 0)
    assert distance_from_enumeration(sampler, log_posterior, 30_000, rng) < 0.02


def test_weights_sum_to_one_when_components_run_out(rng):
    atoms = SimulatedAtoms(rng, np.arange(30) % 3, 3)
    gate = DirichletProcessGate(3, 50.0, (1, 1))
    sampler = BlockedSampler(atoms.rows, [gate, atoms.expert], None)
    sampler.set_state(atoms.state)
    for _ in range(200):
        sampler.run(rng, 0, 1, 0)
        assert sampler.variables["weights"].sum() == pytest.approx(1)
