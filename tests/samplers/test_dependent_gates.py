"""Gates whose weights depend on x, against their priors written out in NumPy."""

import itertools

import numpy as np
import pytest
from battery.linear_atoms import atom_prior, censor, draw_atoms
from battery.samplers import SamplerBattery, bounded, distance_from_enumeration
from scipy import special, stats

from bnpreg._samplers.blocked import Rows, as_columns
from bnpreg._samplers.completions import CompletingSampler
from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._samplers.experts.selecting import SelectingExpert
from bnpreg._samplers.gates.enriched import EnrichedGate
from bnpreg._samplers.gates.kernel_sticks import KernelSticks
from bnpreg._samplers.gates.link_sticks import CopulaSticks, GeometricSticks, LinkSticks
from bnpreg._samplers.gates.ordered import OrderedGate
from bnpreg._samplers.gates.sticks import StickSampler
from bnpreg._samplers.gates.weighted import WeightedGate
from bnpreg.regression._dependent.stick_weights import WEIGHTS

N, K, D = 7, 4, 3  # rows, components and the atoms' features
INCOMPLETE, N_COMPLETIONS = np.array([0, 2, 3]), 3
MASS_PRIOR = 3, 2
BOUNDS = np.array([1, 2, 4])


def break_sticks(fractions, order):
    """Weights of one row, whose sticks come in the given order."""
    weights, left = np.empty(len(fractions) + 1), 1.0
    for k in order:
        weights[k] = left * fractions[k]
        left *= 1 - fractions[k]
    weights[-1] = left
    return weights


def draw_order(rng):
    return np.append(rng.permutation(K - 1), K - 1)


def draw_mass(rng):
    return rng.gamma(MASS_PRIOR[0]) / MASS_PRIOR[1]


def draw_inclusion(rng, shape):
    rates = rng.random(shape[1]) * (rng.random(shape[1]) < 0.7)
    return rates, rng.random(shape) < rates


def draw_log_weights(rng, mass, n_groups, size):
    fractions = rng.beta(1, mass, (n_groups, size - 1)).clip(max=1 - 1e-16)
    return np.log([break_sticks(group, range(size - 1)) for group in fractions])


def choose(rng, weights):
    return (rng.random((len(weights), 1)) > weights.cumsum(axis=1)[:, :-1]).sum(axis=1)


class GateBattery(SamplerBattery):
    """Some rows are censored, and some are one of several completions."""

    n_replicates = 200
    driver = StickSampler
    kind = None  # whose predictions the gate must agree with
    selects = False

    def gate_features(self, rng, shape):
        return rng.normal(size=(*shape, 2))

    def draw_gate(self, rng):
        """The gate's state, drawn from its prior."""

    def weights(self, state, x):
        """The weights of one row."""

    def make_gate(self, rows, features, wrong):
        """With `wrong`, the gate has a prior other than that of `draw_gate`."""

    def draw_expert(self, rng, prior):
        state = draw_atoms(rng, prior, K)
        if self.selects:
            variances = prior["scale"] / 2 / rng.gamma((prior["df"] - D + 1) / 2, size=D)
            rates, included = draw_inclusion(rng, (K, D - 1))
            coef = rng.normal(state["coef_mean"], np.sqrt(variances), (K, D))
            state |= {
                "coef": coef * np.c_[np.ones(K), included],
                "coef_root": np.diag(variances**-0.5),
                "atom_included": included,
                "atom_inclusion_rates": rates,
            }
        return state

    def simulate(self, rng, wrong=False):
        shape = N, N_COMPLETIONS
        parts = np.ones((*shape, 1)), rng.normal(size=(*shape, D - 1))
        candidates = np.concatenate([*parts, self.gate_features(rng, shape)], axis=2)
        candidates = candidates.astype(np.float32)
        chosen = rng.integers(N_COMPLETIONS, size=N)
        X = candidates[np.arange(N), chosen].astype(float)
        prior = atom_prior(D)
        state = self.draw_gate(rng) | self.draw_expert(rng, prior)
        labels = choose(rng, np.array([self.weights(state, x) for x in X[:, D:]]))
        means = np.sum(X[:, :D] * state["coef"][labels], axis=1)
        y = rng.normal(means, np.sqrt(state["variance"][labels]))

        rows, table = Rows(K, y, *censor(y)), as_columns(X)
        arguments = K, table[:D], None, prior
        expert = SelectingExpert(*arguments, 0.7) if self.selects else LinearExpert(*arguments)
        blocks = [self.make_gate(rows, table[D:], wrong), expert]
        sampler = self.driver(rows, blocks, None, table, INCOMPLETE, candidates[INCOMPLETE])
        sampler.set_state(state | {"labels": labels, "completions": chosen[INCOMPLETE]})
        self.table = table
        return sampler

    def summaries(self, sampler):
        state, X = sampler.variables, self.table[:, :N].T
        labels = state["labels"]
        own = np.array([self.weights(state, x)[k] for x, k in zip(X[:, D:], labels, strict=True)])
        errors = state["y"][:N] - np.sum(X[:, :D] * state["coef"][labels], axis=1)
        fit = errors**2 / state["variance"][labels]
        parameters = [state[name] for name in state if name not in ("labels", "y", "completions")]
        # Components are exchangeable, so pooling a parameter's entries gains power.
        pooled = [bounded(values).reshape(2, -1).mean(axis=1) for values in parameters]
        by_rows = own.mean(), own[INCOMPLETE].mean(), fit.mean(), fit[INCOMPLETE].mean()
        partition = len(set(labels)), np.mean(labels == K - 1)
        return np.concatenate([*pooled, bounded(*by_rows, state["coef"][labels[0]]), partition])

    def test_sampler_and_predictions_use_the_same_weights(self, rng, variant):
        for _ in range(10):
            sampler = self.simulate(rng)
            sampler.run(rng, 0, 2, 0)
            state, X = sampler.variables, self.table[:, :N].T
            weights = np.array([self.weights(state, x) for x in X[:, D:]])
            sds = np.sqrt(state["variance"])
            kernels = stats.norm.pdf(state["y"][:N, None], X[:, :D] @ state["coef"].T, sds)
            expected = np.sqrt(2 * np.pi) * np.sum(weights * kernels, axis=1)
            np.testing.assert_allclose(np.exp(sampler.log_densities()), expected, 1e-6, 1e-14)
            draws = {name: np.stack([value] * 2) for name, value in sampler.draw(rng).items()}
            for features in X[:, None, D:], X[:, None, D:].repeat(2, axis=1):
                predicted = WEIGHTS[self.kind](draws, features)[:, 1]
                np.testing.assert_allclose(predicted, weights, atol=1e-10)


class TestLogit(GateBattery):
    kind, link, n_predictors = "logit", staticmethod(special.expit), K - 1

    def gate_features(self, rng, shape):
        return np.concatenate([np.ones((*shape, 1)), rng.normal(size=(*shape, 3))], axis=2)

    def draw_gate(self, rng):
        variance = 4 / rng.gamma(3)
        coef = rng.normal(0, np.sqrt(variance), (self.n_predictors, 4))
        state = {"stick_coef": coef, "stick_variance": variance, "stick_order": draw_order(rng)}
        if self.selects:
            rates, included = draw_inclusion(rng, (self.n_predictors, 2))
            coef[:, 1:] *= included.repeat(np.diff(BOUNDS), axis=1)
            state |= {"stick_included": included, "stick_inclusion_rates": rates}
        return state

    def weights(self, state, x):
        fractions = np.broadcast_to(self.link(state["stick_coef"] @ x), K - 1)
        return break_sticks(fractions, state["stick_order"][:-1])

    def priors(self, wrong):
        return None, (3, 12 if wrong else 4), 0.7 if self.selects else None

    def make_gate(self, rows, features, wrong):
        return LinkSticks(rows, features, BOUNDS, self.kind, *self.priors(wrong))


class TestProbitWithSelection(TestLogit):
    kind, link, selects = "probit", staticmethod(special.ndtr), True


class TestGeometric(TestLogit):
    kind, n_predictors, selects = "geometric", 1, True
    link = staticmethod(lambda index: 0.2 + 0.8 * special.expit(index))

    def make_gate(self, rows, features, wrong):
        return GeometricSticks(rows, features, BOUNDS, 0.2, *self.priors(wrong))


class TestCopula(TestLogit):
    kind = "copula"

    def draw_gate(self, rng):
        coef, order = rng.normal(size=(K - 1, 4)), draw_order(rng)
        return {"stick_coef": coef, "stick_order": order, "concentration": draw_mass(rng)}

    def weights(self, state, x):
        fractions = special.betaincinv(
            1, state["concentration"], special.ndtr(state["stick_coef"] @ x)
        )
        return break_sticks(fractions, state["stick_order"][:-1])

    def gate_features(self, rng, shape):
        features = super().gate_features(rng, shape)
        return features / np.linalg.norm(features, axis=2, keepdims=True)

    def make_gate(self, rows, features, wrong):
        return CopulaSticks(rows, features, BOUNDS, None, (3, 12) if wrong else MASS_PRIOR)


class TestKernel(GateBattery):
    kind, shape, spread = "kernel", "bell", 0.8

    def draw_gate(self, rng):
        mass, typical = draw_mass(rng), rng.normal(-1.5, 0.7, 2)
        return {
            "concentration": mass,
            "stick_hazards": rng.exponential(1 / mass, K - 1),
            "knots": rng.normal(0, 1.2, (K - 1, 2)),
            "typical_log_precisions": typical,
            "log_precisions": rng.normal(typical, self.spread, (K - 1, 2)),
            "stick_order": draw_order(rng),
        }

    def weights(self, state, x):
        distances = np.sum(np.exp(state["log_precisions"]) * (x - state["knots"]) ** 2, axis=1)
        kernel = np.exp(-distances) if self.shape == "bell" else distances < 1
        fractions = (1 - np.exp(-state["stick_hazards"])) * kernel
        return break_sticks(fractions, state["stick_order"][:-1])

    def make_gate(self, rows, features, wrong):
        kernel = self.shape, 2.0 if wrong else 1.2, self.spread, (-1.5, 0.7)
        return KernelSticks(rows, features, *kernel, None, MASS_PRIOR)


class TestLocalWithSharedBandwidth(TestKernel):
    kind, shape, spread = "local", "ball", 0.0


class TestOrder(GateBattery):
    kind, driver = "order", CompletingSampler

    def draw_gate(self, rng):
        mass, variance = draw_mass(rng), 2 / rng.gamma(3)
        return {
            "concentration": mass,
            "stick_log_rests": -rng.exponential(1 / mass, K - 1),
            "knot_variance": variance,
            "knots": rng.normal(0, np.sqrt(variance), (K - 1, 2)),
            "log_precisions": rng.normal(size=2),
        }

    def weights(self, state, x):
        distances = (x - state["knots"]) ** 2 @ np.exp(state["log_precisions"])
        return break_sticks(1 - np.exp(state["stick_log_rests"]), distances.argsort())

    def make_gate(self, rows, features, wrong):
        return OrderedGate(rows, features, (3, 6 if wrong else 2), 1.0, None, MASS_PRIOR)


class TestWeighted(GateBattery):
    kind, driver, n_bases = "weighted", CompletingSampler, 2
    sites = np.array([[-1.0, 0], [0.5, 1], [2, -1]])

    def draw_gate(self, rng):
        mass = draw_mass(rng)
        return {
            "concentration": mass,
            "log_weights": draw_log_weights(rng, mass, self.n_bases, K // self.n_bases),
            "anchors": rng.integers(len(self.sites), size=self.n_bases),
            "log_heights": np.log(rng.gamma(0.8, size=self.n_bases)),
            "log_precisions": rng.normal(-1, 0.7, 2),
        }

    def weights(self, state, x):
        distances = (x - self.sites[state["anchors"]]) ** 2 @ np.exp(state["log_precisions"])
        shares = np.exp(state["log_heights"] - distances)
        return (shares[:, None] / shares.sum() * np.exp(state["log_weights"])).ravel()

    def make_gate(self, rows, features, wrong):
        bases = self.sites, self.n_bases, 3.0 if wrong else 0.8
        return WeightedGate(rows, features, *bases, (-1, 0.7), None, MASS_PRIOR)


class TestWeightedWithBasesOnBothSides(TestWeighted):
    n_bases, frozen = K, ("log_weights",)


class TestEnriched(SamplerBattery):
    """One number and one category of three levels, with missing cells."""

    n_replicates = 200
    n_subclusters = 3

    def simulate(self, rng, wrong=False):
        shape = K, self.n_subclusters
        masses = draw_mass(rng), rng.gamma(4) / 2
        outer = draw_log_weights(rng, masses[0], 1, K)
        inner = draw_log_weights(rng, masses[1], *shape)
        variance = 2 / rng.gamma(3, size=shape)
        mean, chances = rng.normal(0, np.sqrt(variance / 0.5)), rng.dirichlet([0.8] * 3, shape)
        natural = -(np.log(variance) + mean**2 / variance) / 2, mean / variance, -0.5 / variance

        labels = choose(rng, np.exp(outer).repeat(N, axis=0))
        kernels = labels, choose(rng, np.exp(inner[labels]))
        x = rng.normal(mean[kernels], np.sqrt(variance[kernels]))
        levels = np.eye(3)[choose(rng, chances[kernels])]
        observed = (rng.random((N, 2)) < 0.8).repeat(3, axis=1)
        self.statistics = np.c_[np.ones(N), x, x * x, levels] * observed
        prior = atom_prior(1)
        state = draw_atoms(rng, prior, K)
        y = rng.normal(state["coef"][labels, 0], np.sqrt(state["variance"][labels]))

        rows, table = Rows(K, y, *censor(y)), as_columns(np.ones((N, 1)))
        gate = EnrichedGate(
            rows,
            as_columns(self.statistics),
            1,
            np.array([3]),
            self.n_subclusters,
            (0.5, 3, 4 if wrong else 2, 0.8),
            (None, MASS_PRIOR),
            (None, (4, 2)),
        )
        blocks = [gate, LinearExpert(K, table, None, prior)]
        none = np.zeros(0, np.intp), np.zeros((0, 1, 1), np.float32)
        sampler = CompletingSampler(rows, blocks, None, table, *none)
        sampler.set_state(
            state
            | {
                "labels": labels,
                "concentration": masses[0],
                "covariate_concentration": masses[1],
                "log_weights": outer,
                "covariate_log_weights": inner,
                "kernel_coef": np.dstack([*natural, np.log(chances)]),
            }
        )
        return sampler

    def summaries(self, sampler):
        state = sampler.variables
        labels, coef = state["labels"], state["kernel_coef"]
        fits = np.einsum("ilj,ij->il", coef[labels], self.statistics)
        fit = special.logsumexp(fits + state["covariate_log_weights"][labels], axis=1).mean()
        masses = state["concentration"], state["covariate_concentration"]
        weights = state["log_weights"][0, labels].mean(), state["covariate_log_weights"].mean(0)
        error = np.mean((state["y"][:N] - state["coef"][labels, 0]) ** 2)
        return bounded(fit, *masses, *weights, coef.mean(axis=(0, 1)), error, len(set(labels)))


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_partitions_match_enumeration(rng, link):
    G, y = np.c_[np.ones(4), [-1.5, -0.5, 0.5, 1.5]], np.array([-1.2, 0.9, 0.6, -0.3])
    prior = atom_prior(1, mean_variance=None, df=None, variance_rate=0.6)
    nodes, masses = np.polynomial.hermite_e.hermegauss(40)
    grid = 1.5 * np.stack(np.meshgrid(nodes, nodes)).reshape(2, -1)
    masses = np.outer(masses, masses).ravel() / masses.sum() ** 2
    fractions = {"logit": special.expit, "probit": special.ndtr}[link](G @ grid)
    variances = stats.invgamma(3, scale=0.6).ppf((np.arange(200) + 0.5) / 200)

    def marginal(rows):
        spectrum, axes = np.linalg.eigh(np.full((rows.sum(),) * 2, prior["scale"]))
        errors, sds = (y[rows] - prior["mean"]) @ axes, np.sqrt(spectrum + variances[:, None])
        return stats.norm.pdf(errors, scale=sds).prod(axis=1).mean()

    def chance(positions):
        return np.prod(
            [
                masses
                @ (fractions[positions == h].prod(0) * (1 - fractions[positions > h]).prod(0))
                for h in range(K - 1)
            ]
        )

    def log_posterior(labels):
        placings = itertools.permutations(range(K), len(set(labels)))
        total = sum(chance(np.array(placing)[labels]) for placing in placings)
        return np.log(total * np.prod([marginal(labels == k) for k in set(labels)]))

    rows, table = Rows(K, y, y, y), as_columns(G)
    gate = LinkSticks(rows, table, np.array([1, 2]), link, 1.5, (1, 1), None)
    blocks = [gate, LinearExpert(K, table[:1], None, prior)]
    none = np.zeros(0, np.intp), np.zeros((0, 1, 2), np.float32)
    sampler = StickSampler(rows, blocks, lambda rng: 0, table, *none)
    assert distance_from_enumeration(sampler, log_posterior, 20_000, rng) < 0.02
