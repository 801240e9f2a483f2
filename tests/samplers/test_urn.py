import numpy as np
import pytest
from battery.partitions import draw_partition, partition_summaries
from battery.product_partitions import dirichlet_laplace, normal_marginal, plugin_moments
from battery.samplers import SamplerBattery, bounded
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from scipy.stats import norm

from bnpreg._samplers import loops
from bnpreg._samplers.urn.constant import ConstantExpert
from bnpreg._samplers.urn.driver import UrnSampler
from bnpreg._samplers.urn.linear import LinearExpert
from bnpreg._samplers.urn.normal import LearnedSimilarity
from bnpreg._samplers.urn.plugin import PluginExpert
from bnpreg._samplers.urn.priors import MeanPrior, NoisePrior
from bnpreg._samplers.urn.split_merge import SplitMerge
from bnpreg._samplers.urn.uncollapsed import UncollapsedRounds

LOGITS = np.array([1.0, -0.5])
RELEVANCE_VARIABLES = ("relevance_logits", "relevance_momentum", "relevance_mean_square")


class UrnBattery(SamplerBattery):
    """Seven rows with a third of their cells missing, two of them censored."""

    n_replicates = 600
    frozen = RELEVANCE_VARIABLES

    def expert(self, rng, labels, x, given, similarity, wrong):
        """The expert, its state, and each row's mean and variance."""
        raise NotImplementedError

    def jumps(self, similarity):
        return []

    def simulate(self, rng, wrong=False):
        concentration = rng.gamma(3) / 2
        labels = draw_partition(rng, 7, concentration)
        rho = expit(LOGITS)
        centres = rng.normal(size=(labels.max() + 1, 2)) * np.sqrt(rho)
        x = centres[labels] + rng.normal(size=(7, 2)) * np.sqrt(1 - rho)
        given = np.where(np.arange(14).reshape(7, 2) % 3 == 0, np.nan, x)
        given[0] = np.nan
        similarity = LearnedSimilarity(given, LOGITS)
        expert, state, mean, variance = self.expert(rng, labels, x, given, similarity, wrong)
        y = rng.normal(mean, np.sqrt(variance))
        lower, upper = y.copy(), y.copy()
        lower[1], upper[1] = np.floor(y[1]), np.ceil(y[1])
        lower[2], upper[2] = (0, np.inf) if y[2] > 0 else (-np.inf, 0)
        sampler = UrnSampler(
            [similarity],
            expert,
            y,
            lower,
            upper,
            concentration=concentration,
            concentration_prior=(3, 2),
            jumps=self.jumps(similarity),
        )
        sampler.set_state(state | {"labels": labels})
        return sampler

    def summaries(self, sampler):
        state = sampler.get_state()
        labels, y = state.pop("labels"), state["y"]
        own = state.pop("clusters")[labels]
        fit = bounded(self.residuals(state, own) / np.sqrt(own[:, 0]))
        shared = [value for name, value in state.items() if name not in RELEVANCE_VARIABLES]
        gap = np.arctan(abs(y[3] - y[4])) * (labels[3] == labels[4])
        own = np.arctan(np.c_[own, np.log(np.abs(own))]).mean(axis=0)
        return np.r_[partition_summaries(sampler), bounded(*shared), own, fit, gap]

    def residuals(self, state, own):
        return state["y"] - own[:, 1]


class TestConstant(UrnBattery):
    sd_max = None

    def jumps(self, similarity):
        return [SplitMerge(7, 10), UncollapsedRounds([similarity], 7, 10)]

    def expert(self, rng, labels, x, given, similarity, wrong):
        size, bound = labels.max() + 1, self.sd_max
        state = {"mean_centre": rng.normal(1, 2)}
        if bound:
            variances, spread = rng.uniform(0, bound, size) ** 2, rng.uniform(0, bound)
        else:
            state["noise_scale"] = rng.exponential()
            variances, spread = (
                2 * state["noise_scale"] / rng.gamma(2, size=size),
                rng.standard_cauchy(),
            )
        means = rng.normal(state["mean_centre"], abs(spread), size)
        state |= {"mean_variance": spread**2, "clusters": np.c_[variances, means]}
        expert = ConstantExpert(NoisePrior(bound), MeanPrior(1, 1 if wrong else 4, bound), 0.5)
        return expert, state, means[labels], variances[labels]


class TestConstantWithUniformPriors(TestConstant):
    sd_max = 1.5


class TestLinear(UrnBattery):
    def expert(self, rng, labels, x, given, similarity, wrong):
        size = labels.max() + 1
        local, overall = rng.standard_cauchy(2) ** 2, rng.standard_cauchy() ** 2
        centre = rng.normal(size=3) * np.sqrt([4, *(local * overall)])
        spreads = (rng.standard_cauchy(3) * [1, 0.1, 0.1]) ** 2
        scale, stretches = rng.exponential(), 1 / rng.exponential(size=size)
        variances = (8 if wrong else 2) * scale / rng.gamma(2, size=size)
        coef = rng.normal(centre, np.sqrt(stretches[:, None] * spreads))
        state = {
            "noise_scale": scale,
            "latent_cells": x[np.isnan(given)],
            "coefficient_centre": centre,
            "coefficient_variances": spreads,
            "local_variances": local,
            "global_variance": overall,
            "clusters": np.c_[variances, stretches, coef],
        }
        self.given = given
        means = coef[labels, 0] + np.sum(coef[labels, 1:] * x, axis=1)
        return LinearExpert(similarity, NoisePrior(None), 2), state, means, variances[labels]

    def residuals(self, state, own):
        x = self.given.copy()
        x[np.isnan(x)] = state["latent_cells"]
        return state["y"] - own[:, 2] - np.sum(own[:, 3:] * x, axis=1)


class TestPlugin(UrnBattery):
    def expert(self, rng, labels, x, given, similarity, wrong):
        size = labels.max() + 1
        centre, spread = rng.normal(1, 2), rng.uniform(0, 2)
        variances, means = rng.uniform(0, 1.5, size) ** 2, rng.normal(centre, spread, size)
        slopes, psi, delta = dirichlet_laplace(rng, variances[:, None], 1.0, (size, 2))
        moments = np.empty((2, len(x)))
        for k in range(size):
            rows = given[labels == k]
            parameters = means[k], variances[k], slopes[k]
            moments[:, labels == k] = plugin_moments(rows, rows, 0.3, 0.2, *parameters)
        state = {
            "mean_centre": centre,
            "mean_variance": spread**2,
            "clusters": np.c_[variances, means, slopes, psi, np.log(delta)],
        }
        priors = NoisePrior(1.5), MeanPrior(1, 4, 2), 0.2 if wrong else 1.0
        return PluginExpert(given, np.full(2, 0.3), np.full(2, 0.2), *priors, 0.5), state, *moments


@pytest.mark.parametrize("concentration", [1, 5, 10])
def test_uncollapsed_rounds_keep_the_prior_number_of_clusters(rng, concentration):
    """The larger concentrations give so many atoms that some rounds are skipped, or most."""
    n, counts = 70, []
    anything, none = np.full(n, np.inf), np.full((n, 1), np.nan)
    for _ in range(400):
        labels, similarity = draw_partition(rng, n, concentration), LearnedSimilarity(none, [0.0])
        atoms = np.c_[rng.random(labels.max() + 1) ** 2, rng.normal(0, 0.01, labels.max() + 1)]
        y = rng.normal(atoms[labels, 1], np.sqrt(atoms[labels, 0]))
        expert = ConstantExpert(NoisePrior(1), MeanPrior(0, 1e-8, 0.02))
        jumps = [UncollapsedRounds([similarity], n, 30)]
        sampler = UrnSampler(
            [similarity], expert, y, -anything, anything, concentration=concentration, jumps=jumps
        )
        sampler.set_state({"labels": labels, "clusters": atoms})
        sampler.jump(rng)
        counts.append([labels.max() + 1, sampler.labels().max() + 1])
    changes = np.diff(counts)
    assert changes.std() > 1
    assert abs(changes.mean()) < 3.5 * changes.std() / 20


@pytest.mark.parametrize("n", [5, 64, 150])
def test_the_loops_over_atoms(rng, variant, n):
    x, means, variances = rng.normal(size=n), rng.normal(size=4), rng.uniform(0.05, 2, 4)
    x[::4] = np.nan
    weights, f = rng.uniform(1, 9, 4), np.ones((4, -(-n // 64) * 64))
    f[:, :n] = np.nan_to_num(norm.pdf(x, means[:, None], np.sqrt(variances[:, None])), nan=1)
    f /= f.max(axis=0)
    targets = (weights @ f * rng.random(f.shape[1])).astype(np.float32)
    ratio, labels = loops.load("atoms").evaluate(x, means, variances, weights, 0.8, targets)
    assert ratio == pytest.approx(np.log1p(0.8 * (f[0] - f[1]) / (weights @ f)).sum(), abs=1e-4)
    assert_allclose(labels, np.sum(np.cumsum(weights[:, None] * f, axis=0) <= targets, axis=0))


def test_the_clusters_outgrow_any_first_allocation(rng, variant):
    x = 100 * rng.normal(size=(700, 3))
    similarity = LearnedSimilarity(x, np.full(3, 8.0))
    y = rng.normal(size=700)
    expert = LinearExpert(similarity, NoisePrior(None), 3)
    sampler = UrnSampler([similarity], expert, y, y, y, concentration=1.0)
    sampler.set_state({"clusters": np.zeros((0, 6))})
    sampler.initialize(rng)
    sampler.run(rng, 0, 2, 0)
    sizes = sampler.draw(rng)["sizes"]
    assert len(sizes) > 600
    assert sizes.tolist() == [*np.bincount(sampler.labels()), 0]


def test_relevances_follow_the_leave_one_out_gradient(rng, variant):
    """Responses pin every row to one of two clusters, so a sweep holds the partition fixed."""
    labels = np.arange(40) % 2
    x = rng.normal(size=(40, 9)) + 0.2 * labels[:, None]
    x[rng.random(x.shape) < 0.2] = np.nan
    logits, y = rng.normal(-1, 1, 9), 100.0 * labels

    def log_score(logits):
        total = 0
        for i, row in enumerate(x):
            log_w = np.log(np.bincount(labels) - np.eye(2)[labels[i]])
            for k, j in np.ndindex(2, 9):
                others = x[(labels == k) & (np.arange(40) != i) & ~np.isnan(x[:, j]), j]
                rho = expit(logits[j])
                divisor = 1 + (len(others) - 1) * rho
                variance = (1 - rho) * (1 + rho / divisor)
                error = np.nan_to_num(row[j] - rho * others.sum() / divisor)
                log_w[k] -= (error**2 / variance + np.log(variance) * (row[j] == row[j])) / 2
            total += np.log(softmax(log_w)[labels[i]])
        return total

    expert = ConstantExpert(NoisePrior(1), MeanPrior(0, 1, 100))
    sampler = UrnSampler([LearnedSimilarity(x, logits)], expert, y, y, y, concentration=1e-12)
    sampler.set_state({"labels": labels, "clusters": np.full((2, 2), 0.5), "mean_variance": 2500})
    sampler.run(rng, 3, 4, 80)
    here = log_score(logits)
    expected = np.array([(log_score(logits + 1e-6 * step) - here) / 1e-6 for step in np.eye(9)])
    assert_allclose(2 * sampler.variables["relevance_momentum"], expected - 0.5, atol=0.02)


@pytest.mark.parametrize("p", [1, 8, 11])
def test_normal_terms_are_ratios_of_marginals(rng, variant, p):
    x, y, logits = rng.normal(size=(30, p)), rng.normal(size=30), rng.normal(size=p)
    x[rng.random(x.shape) < 0.3] = np.nan
    expert = ConstantExpert(NoisePrior(None), MeanPrior(0, 1, None))
    sampler = UrnSampler([LearnedSimilarity(x, logits)], expert, y, y, y, concentration=3.0)
    sampler.initialize(rng)
    for k, terms in enumerate(sampler.draw(rng)["learned_terms"]):
        for column, rho, (centre, curvature, offset) in zip(x.T, expit(logits), terms, strict=True):
            values = column[(sampler.labels() == k) & ~np.isnan(column)]
            expected = normal_marginal(np.append(values, 0.7), 0, 1 - rho, rho)
            expected -= normal_marginal(values, 0, 1 - rho, rho) if len(values) else 0
            found = offset - curvature * (0.7 - centre) ** 2 + norm.logpdf(0)
            assert found == pytest.approx(expected, abs=1e-4)
