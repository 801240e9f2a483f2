"""The gates for related groups, each against its prior written out in NumPy."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from battery.linear_atoms import SimulatedAtoms, atom_prior, atom_summaries, censor, draw_atoms
from battery.samplers import SamplerBattery, bounded, canonical, distance_from_enumeration
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_softmax

from bnpreg._samplers.blocked import Rows, as_columns
from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._samplers.experts.tilewise_linear import TilewiseLinearExpert
from bnpreg._samplers.gates.franchise import FranchiseGate
from bnpreg._samplers.gates.grouped import GroupedSampler
from bnpreg._samplers.gates.hierarchical_mixture import HierarchicalMixtureGate
from bnpreg._samplers.gates.nested import NestedGate
from bnpreg._samplers.gates.normalized_measure import NormalizedMeasureGate
from bnpreg._samplers.gates.stochastic_order import ShiftedExpert, StochasticOrderGate
from bnpreg._samplers.missing import Gaps

GROUPS = np.array([0, 0, 0, 1, 1, 2, 2, -1])
SHARES = np.array([0.5, 0.2, 0.3])
MASSES = ("concentration", "group_concentration", "cluster_concentration")
SHAPE, RATE = 4.0, 2.0


def mass_priors(wrong=False):
    prior = (2 * SHAPE if wrong else SHAPE, RATE)
    return dict.fromkeys(MASSES) | {f"{name}_prior": prior for name in MASSES}


def log_dirichlet(rng, parameters):
    """In logarithms, since small parameters give weights that underflow."""
    logs = np.log(rng.gamma(parameters + 1)) - rng.exponential(size=parameters.shape) / parameters
    return (logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True)).clip(-1e9)


def draw_labels(rng, weights, groups):
    groups = np.where(groups < 0, rng.choice(3, p=SHARES), groups)
    return (weights[groups].cumsum(axis=1) < rng.random((len(groups), 1))).sum(axis=1)


class GateBattery(SamplerBattery):
    n_replicates = 250
    n_shared, n_own, n_units = 3, 2, 4
    options = {}

    def draw_state(self, rng):
        """The gate's variables, drawn from its prior."""
        raise NotImplementedError

    def gate(self, groups, prior, expert):
        return self.gate_class(groups, SHARES, self.n_shared, self.n_own, prior | self.options)

    def dense_weights(self, state):
        """Each group's weights on all the components."""
        weights = np.zeros((3, self.n_shared + self.n_units * self.n_own))
        for row, unit in zip(weights, state.get("cluster", range(3)), strict=True):
            own = self.n_shared + unit * self.n_own + np.arange(self.n_own)
            row[np.r_[: self.n_shared, own]] = np.exp(state["log_weights"][unit])
        return weights

    def simulate(self, rng, wrong=False):
        state = self.draw_state(rng)
        weights = self.dense_weights(state)
        atoms = SimulatedAtoms(rng, draw_labels(rng, weights, GROUPS), weights.shape[1])
        gate = self.gate(GROUPS, mass_priors(wrong), atoms.expert)
        sampler = GroupedSampler(atoms.rows, atoms.expert, gate, None, np.arange(len(GROUPS)))
        assert state.keys() == gate.variables.keys()
        sampler.set_state(atoms.state | state)
        return sampler

    def summaries(self, sampler):
        state, labels = sampler.variables, sampler.labels()
        weights = self.dense_weights(state)
        scalars = [*MASSES, "epsilon", "own_share"]
        return np.r_[
            atom_summaries(sampler),
            bounded(*(state[name] for name in scalars if name in state)),
            np.arctan(state.get("log_total_mass", [])),
            weights[:, labels[[0, 3, 7]]].ravel(),
            (weights @ weights.T)[np.triu_indices(3)],
            np.sum(np.exp(2 * state.get("log_common_weights", 0))),
            np.sum(np.exp(2 * state.get("log_cluster_weights", 0))),
            len(set(state.get("cluster", []))),
            labels[[1, 3, 7]] == labels[0],
            np.mean(labels < self.n_shared),
            len(set(labels)),
        ]

    @pytest.mark.slow
    def test_partitions_match_enumeration(self, rng):
        groups, y = np.array([0, 0, 1, 2]), np.array([-1.0, 0.8, 1.0, -0.7])
        weights = np.array([self.dense_weights(self.draw_state(rng)) for _ in range(6000)])
        size = weights.shape[2]
        table = np.einsum("da,db,dc,de->abce", *weights.swapaxes(0, 1)[groups], optimize=True)
        partitions = Counter()
        for labels in product(range(size), repeat=4):
            partitions[canonical(np.array(labels))] += table[labels]

        def log_posterior(labels):
            covariance = (labels[:, None] == labels) + 0.3 * np.eye(4)
            return np.log(partitions[tuple(labels)]) + stats.multivariate_normal.logpdf(
                y, cov=covariance
            )

        known = {"mean": np.zeros(1), "mean_variance": None, "scale": np.ones(1), "df": None}
        prior = atom_prior(1, **known, variance_shape=1e6, variance_rate=3e5)
        expert = LinearExpert(size, as_columns(np.ones((4, 1))), None, prior)
        gate = self.gate(groups, mass_priors(), expert)
        sampler = GroupedSampler(Rows(size, y, y, y), expert, gate, lambda _: 0, np.arange(4))
        assert distance_from_enumeration(sampler, log_posterior, 30_000, rng) < 0.025


class TestHierarchicalDP(GateBattery):
    gate_class = FranchiseGate
    n_shared, n_own, n_units = 4, 0, 3

    def draw_state(self, rng):
        state = {"group_concentration": rng.gamma(SHAPE) / RATE}
        own_share = rng.random() if self.n_shared and self.n_own else float(self.n_own > 0)
        base = np.full(self.n_own, own_share) / self.n_own
        if self.n_shared:
            mass = rng.gamma(SHAPE) / RATE
            common = log_dirichlet(rng, np.full(self.n_shared, mass / self.n_shared))
            base = np.r_[(1 - own_share) * np.exp(common).clip(1e-200), base]
            state |= {"concentration": mass, "log_common_weights": common}
            if self.n_own:
                state["own_share"] = own_share
        parameters = np.tile(state["group_concentration"] * base, (self.n_units, 1))
        return state | {"log_weights": log_dirichlet(rng, parameters)}


class TestNestedDP(TestHierarchicalDP):
    n_shared, n_own, n_units = 0, 3, 3

    def gate(self, groups, prior, expert):
        prior = prior | {"n_clusters": self.n_units}
        return NestedGate(groups, SHARES, self.n_shared, self.n_own, prior, expert)

    def draw_state(self, rng):
        mass = rng.gamma(SHAPE) / RATE
        omega = log_dirichlet(rng, np.full(self.n_units, mass / self.n_units))
        return super().draw_state(rng) | {
            "cluster_concentration": mass,
            "log_cluster_weights": omega,
            "cluster": rng.choice(self.n_units, 3, p=np.exp(omega)),
        }


class TestSemiHierarchicalDP(TestNestedDP):
    n_shared, n_own = 2, 2


class TestHierarchicalMixture(GateBattery):
    gate_class = HierarchicalMixtureGate
    options = {"epsilon_per_group": False, "epsilon_prior": (2.0, 1.0)}

    def draw_state(self, rng):
        shared, own = rng.gamma(SHAPE, size=2) / RATE
        shape = 3 if self.options["epsilon_per_group"] else ()
        epsilon = rng.beta(*self.options["epsilon_prior"] or (shared, own), size=shape)
        each = np.resize(epsilon.clip(1e-300, 1 - 1e-16), (4, 1))
        common = log_dirichlet(rng, np.full(3, shared / 3))
        specific = log_dirichlet(rng, np.full((4, 2), own / 2))
        return {
            "concentration": shared,
            "group_concentration": own,
            "epsilon": epsilon,
            "log_common_weights": common,
            "log_weights": np.c_[np.log(each) + common, np.log1p(-each) + specific],
        }


class TestHierarchicalMixtureWithDPMarginals(TestHierarchicalMixture):
    options = {"epsilon_per_group": True, "epsilon_prior": None}


class TestNormalizedMeasure(GateBattery):
    gate_class = NormalizedMeasureGate
    options = {"discount": 0.4}

    def jumps(self, rng, mass, shape):
        """Gamma(1 - σ) over a rate r, where ∫ r^(σ - 1) dr from 1 is uniform up to K / M."""
        sigma, area = self.options["discount"], rng.random(shape) * shape[-1] / mass
        log_rate = np.log1p(sigma * area) / sigma if sigma else area
        return np.log(rng.gamma(1 - sigma, size=shape)) - log_rate

    def draw_state(self, rng):
        shared, own = rng.gamma(SHAPE, size=2) / RATE
        logs = np.c_[np.tile(self.jumps(rng, shared, (3,)), (4, 1)), self.jumps(rng, own, (4, 2))]
        total = np.logaddexp.reduce(logs, axis=1)
        return {
            "concentration": shared,
            "group_concentration": own,
            "log_total_mass": total,
            "log_weights": logs - total[:, None],
        }


class TestNormalizedGammaMeasure(TestNormalizedMeasure):
    options = {"discount": 0.0}


class TestStochasticOrder(SamplerBattery):
    n_replicates = 300
    frozen = ("coef_mean", "coef_root")

    def simulate(self, rng, wrong=False):
        n, mass = len(GROUPS), rng.gamma(SHAPE) / RATE
        location = rng.normal(0.2, 1.5, size=(3, 3))
        jumps = np.exp(log_dirichlet(rng, np.full((3, 3), mass / 3)))
        weights = np.zeros((3, 9))
        for atoms in product(range(3), repeat=3):
            drawn, chance = location[range(3), atoms], jumps[range(3), atoms].prod()
            for group in range(3):
                winner = drawn[: group + 1].argmax()
                weights[group, 3 * winner + atoms[winner]] += chance
        labels = draw_labels(rng, weights, GROUPS)

        prior = atom_prior(2, mean_variance=None, df=None)
        state, features = draw_atoms(rng, prior, 1), np.c_[np.ones(n), rng.normal(size=n)]
        y = rng.normal(
            location.flat[labels] + features @ state["coef"][0], state["variance"] ** 0.5
        )
        expert = ShiftedExpert(9, LinearExpert(1, as_columns(features), None, prior), n)
        prior = mass_priors(wrong) | {"location_prior": (0.2, 1.5**2)}
        gate = StochasticOrderGate(GROUPS, SHARES, 3, prior, expert)
        sampler = GroupedSampler(Rows(9, y, *censor(y)), expert, gate, None, np.arange(n))
        state |= {"labels": labels, "concentration": mass, "location": location.ravel()}
        with np.errstate(divide="ignore"):
            sampler.set_state(state | {"log_weights": np.log(weights).clip(-1e9)})
        return sampler

    def summaries(self, sampler):
        state, labels = sampler.variables, sampler.labels()
        weights, location = np.exp(state["log_weights"]), state["location"]
        errors = (state["y"][:8] - location[labels] - state["coef"][0, 0]) / state[
            "variance"
        ] ** 0.5
        names = "concentration", "coef", "variance", "variance_rate"
        return np.r_[
            bounded(*(state[name] for name in names), location[labels], weights @ location, errors),
            np.arctan(np.sort(location.reshape(3, 3))).ravel(),
            weights[:, labels[[0, 3, 7]]].ravel(),
            np.sum(weights**2, axis=1),
            labels // 3,
            len(set(labels)),
        ]


@pytest.mark.parametrize(("missing", "n_shared"), [(False, 3), (True, 3), (True, 40)])
def test_scores_over_many_tiles_match_numpy(missing, n_shared, rng, variant):
    """A tile sees only its own groups' components, and patterns of missing cells."""
    n, size = 700, n_shared + 4 * 2
    groups = np.repeat([0, 1, 2, -1], [300, 250, 100, 50])
    features, y = np.c_[np.ones(n), rng.normal(size=(n, 2))], rng.normal(size=n)
    hidden = (rng.random((n, 3)) < 0.3 * missing) & (np.arange(3) > 0)
    gaps = Gaps.of(hidden, np.ones(3), np.eye(3)) if missing else None
    expert = TilewiseLinearExpert(size, as_columns(features), gaps, atom_prior(3))
    battery = TestHierarchicalMixture()
    battery.n_shared = n_shared
    gate = battery.gate(groups, mass_priors() | {"concentration": 20.0}, expert)
    sampler = GroupedSampler(Rows(size, y, y, y), expert, gate, None, np.arange(n))
    sampler.run(rng, 0, 3, 0)

    state = sampler.variables
    weights = battery.dense_weights(state)
    weights = np.vstack([weights, SHARES @ weights])[groups]
    sds = np.sqrt(state["variance"] + hidden @ state["coef"].T ** 2)
    expected = weights * stats.norm.pdf(y[:, None], features @ state["coef"].T, sds)
    found = np.exp(log_softmax(sampler.log_weights(), axis=1))
    assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-7)
