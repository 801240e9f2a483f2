"""The samplers of replicated fields, against dense Gaussian algebra and their joint laws."""

import numpy as np
import pytest
from battery.partitions import draw_partition, log_partition_prior, partition_summaries
from battery.samplers import SamplerBattery, bounded, distance_from_enumeration
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

from bnpreg._samplers.field_urn import FieldUrn
from bnpreg.spacetime._cluster_means import Axes, ClusterMeans
from bnpreg.spacetime._cluster_sampler import ClusterSampler
from bnpreg.spacetime._covariance import Covariance, default_kernels
from bnpreg.spacetime._field_sampler import Fields
from bnpreg.spacetime._readings import Noise, Readings
from bnpreg.spacetime._sitewise_sampler import SitewiseSampler, choices

SITES = np.array([[0.0], [0.5], [1.4]])
GAPS = np.array([[1, 1, 1], [1, 0, 1], [0, 1, 1], [1, 1, 0]], bool)


@pytest.mark.parametrize("share", [0.45, 0.55, 1])
@pytest.mark.parametrize("n_sites", [5, 100])
def test_solving_at_observed_sites_matches_numpy(rng, share, n_sites):
    covariance = (Matern(0.3) + WhiteKernel(0.1))(rng.random((n_sites, 2)))
    observed = rng.permutation(np.arange(6 * n_sites) < share * 6 * n_sites).reshape(6, -1)
    replicates, vectors = np.array([4, 0, 4, 2, 1]), rng.normal(size=(5, 2, n_sites))
    noise = Noise(Readings(observed), covariance)
    inverses, determinants = np.zeros((5, n_sites, n_sites)), []
    for inverse, mask in zip(inverses, observed[replicates], strict=True):
        inverse[np.ix_(mask, mask)] = np.linalg.inv(covariance[np.ix_(mask, mask)])
        determinants.append(np.linalg.slogdet(covariance[np.ix_(mask, mask)])[1])
    solved, found = noise.solve(replicates, vectors)
    assert_allclose(solved, vectors @ inverses, atol=1e-9)
    assert_allclose(found, determinants, atol=1e-9)
    assert_allclose(noise.information(replicates), inverses.sum(axis=0), atol=1e-9)
    residuals = rng.normal(size=observed.shape)
    logs = [
        stats.multivariate_normal.logpdf(row[mask], cov=covariance[np.ix_(mask, mask)])
        for row, mask in zip(residuals, observed, strict=True)
        if mask.any()
    ]
    constant = observed.sum() * np.log(2 * np.pi) / 2
    assert_allclose(noise.log_likelihood(residuals) - constant, sum(logs))


def test_parameters_reach_a_kernel_as_its_theta_would(rng):
    kernel = ConstantKernel(2, "fixed") * RBF([1, 2]) ** 2 + 0.5 * Matern() + WhiteKernel()
    sites, theta = rng.random((4, 2)), rng.normal(size=5)
    matrix = Covariance(kernel, sites, surface=False).matrix(theta)
    assert_allclose(matrix, kernel.clone_with_theta(theta)(sites), rtol=1e-7)


@pytest.mark.parametrize("name", ["surface", "noise", "white", "choice"])
def test_default_kernels_are_evaluated_as_scikit_learn_would(rng, name):
    sites, points = rng.random((4, 2)), rng.random((3, 2))
    kernel = default_kernels(sites)[name]
    theta = rng.normal(size=kernel.n_dims)
    covariance, kernel = Covariance(kernel, sites, surface=False), kernel.clone_with_theta(theta)
    assert_allclose(covariance.matrix(theta), kernel(sites), rtol=1e-7)
    assert_allclose(covariance.towards(theta, points, np.full(3, -1))[0], kernel(points, sites))


@pytest.mark.parametrize("ratio", [0.0, 0.7])
def test_both_likelihoods_of_cluster_means_match_the_dense_one(rng, ratio):
    labels, variance = np.array([0, 3, 3, 1, 3, 0]), rng.gamma(3, size=4)
    clusters = ClusterMeans(rng.normal(size=(6, 3)), labels, variance)
    noise, scales = exponential(0.5), np.diag(variance[[0, 1, 3]])
    found = []
    for surface in exponential(1), 3 * exponential(0.2):
        covariance = np.kron(scales + ratio, surface) + np.kron(scales / [2, 1, 3], noise)
        dense = stats.multivariate_normal.logpdf(clusters.means.ravel(), cov=covariance)
        by_site = clusters.log_likelihood(Axes(noise, surface), ratio)
        found.append([by_site - dense, clusters.surface_likelihood(noise, ratio)(surface) - dense])
    assert_allclose(*found)


@pytest.mark.parametrize("prior", [None, (3.0, 2.0)])
def test_the_urn_matches_enumeration(rng, prior):
    z, spectrum = 1.5 * rng.normal(size=(5, 2)), np.array([4.0, 0.5])
    labels = np.zeros(5, np.intc)

    class Chain:
        def initialize(self, rng):
            pass

        def labels(self):
            return labels

        def run(self, rng, *_):
            FieldUrn(z, labels, 5, spectrum, 0.8, prior).run(rng, 6)

    def log_marginal(rows):
        shape = np.kron(np.ones((len(rows),) * 2), np.diag(spectrum)) + np.eye(rows.size)
        if prior is None:
            return stats.multivariate_normal.logpdf(rows.ravel(), cov=shape)
        return stats.multivariate_t.logpdf(rows.ravel(), shape=shape * 2 / 3, df=6)

    def log_posterior(labels):
        clusters = sum(log_marginal(z[labels == k]) for k in set(labels))
        return clusters + log_partition_prior(labels, 0.8)

    assert distance_from_enumeration(Chain(), log_posterior, 10_000, rng) < 0.04


def exponential(length):
    return np.exp(-np.abs(SITES - SITES.T) / length)


def normal(rng, covariance, *shape):
    return rng.normal(size=(*shape, 3)) @ np.linalg.cholesky(covariance).T


class FieldBattery(SamplerBattery):
    n_replicates, n_sweeps = 100, 2
    observed = GAPS
    kernels = {
        "surface": ConstantKernel(1.0) * Matern(1.0, "fixed", nu=0.5),
        "noise": Matern(0.7, nu=0.5) + WhiteKernel(0.3, "fixed"),
    }

    def start(self, rng):
        """The state that both samplers have; A and Σ; and the features."""
        surface, length = 1.5 * rng.normal(size=2) + np.log([1, 0.7])
        state = {
            "surface_kernel": [surface],
            "noise_kernel": [length],
            "coef": 2 * rng.normal(size=2),
            "concentration": rng.gamma(3) / 2,
        }
        features = np.stack([np.ones((4, 3)), rng.normal(size=(4, 3))], axis=2)
        noise = exponential(np.exp(length)) + 0.3 * np.eye(3)
        return state, np.exp(surface) * exponential(1), noise, features

    def build(self, kind, state, y, features, wrong, **design):
        kernels = self.kernels.copy()
        if wrong:
            kernels["noise"] = Matern(0.7, nu=0.5) + WhiteKernel(1.5, "fixed")
        design |= {"sites": SITES, "kernels": kernels, "concentration": (None, (3, 2))}
        sampler = kind(design, Fields(y * self.observed, Readings(self.observed), features))
        sampler.set_state(state)
        return sampler

    def shared_summaries(self, sampler, own, sds=1.0):
        state, fields = sampler.variables, sampler.fields
        errors = ((fields.values - fields.features @ state["coef"] - own) / sds)[self.observed]
        kernels = state["surface_kernel"], state["noise_kernel"]
        return bounded(own[:2], errors, np.mean(errors**2), state["coef"], *kernels)


class TestClusters(FieldBattery):
    frozen = ("surface_step", "noise_step")

    def simulate(self, rng, wrong=False):
        state, surface, noise, features = self.start(rng)
        labels, size = draw_partition(rng, 4, state["concentration"]), 40
        # Weights given the partition; one atom stands for all that are left at the end.
        counts = np.bincount(labels)
        *heads, rest = rng.dirichlet([*counts, state["concentration"]])
        sticks = np.append(rng.beta(1, state["concentration"], size - len(counts) - 1), 1)
        weights = np.append(heads, rest * sticks * np.cumprod(np.append(1, 1 - sticks[:-1])))
        ratio, variance = np.exp(1.5 * rng.normal()), 2 / rng.gamma(3, size=size)
        common, sds = normal(rng, ratio * surface), np.sqrt(variance)[:, None]
        surfaces = common + sds * normal(rng, surface, size)
        y = features @ state["coef"] + surfaces[labels] + sds[labels] * normal(rng, noise, 4)
        state |= {"labels": labels, "weights": weights, "surfaces": surfaces, "variance": variance}
        state |= {"common_surface": common, "common_ratio": ratio}
        design = {"n_components": size, "common_surface": True, "variance_prior": (3.0, 2.0)}
        return self.build(ClusterSampler, state, y, features, wrong, **design)

    def summaries(self, sampler):
        state, labels = sampler.variables, sampler.labels()
        own, sds = state["surfaces"][labels], np.sqrt(state["variance"][labels, None])
        common, amplitude = state["common_surface"], np.exp(state["surface_kernel"] / 2)
        return np.r_[
            self.shared_summaries(sampler, own, sds),
            partition_summaries(sampler),
            bounded(sds[:2], common, state["common_ratio"], state["weights"][labels[0]]),
            bounded((own - common)[0] / sds[0] / amplitude),
            bounded(common / amplitude / np.sqrt(state["common_ratio"])),
        ]


@pytest.mark.slow
class TestClustersOfFewReadings(TestClusters):
    observed = np.array([[1, 0, 1], [1, 0, 0], [0, 1, 1], [0, 0, 0]], bool)


@pytest.mark.slow
class TestManyClusters(TestClusters):
    @pytest.fixture(autouse=True)
    def no_number_is_few(self, monkeypatch):
        monkeypatch.setattr("bnpreg.spacetime._cluster_sampler.FEW_CLUSTERS", 0)


class TestSitewise(FieldBattery):
    frozen = ("surface_step", "noise_step", "choice_step")
    kernels = FieldBattery.kernels | {"choice": Matern(1.0, nu=0.5)}

    def simulate(self, rng, wrong=False):
        state, surface, noise, features = self.start(rng)
        length = 1.5 * rng.normal()
        means = stats.norm.isf(rng.random(2) ** (1 / state["concentration"]))
        latent = means[:, None] + normal(rng, exponential(np.exp(length)), 4, 2)
        surfaces = normal(rng, surface, 3)
        own = np.where(latent[:, 0] > 0, surfaces[0], np.where(latent[:, 1] > 0, *surfaces[1:]))
        y = features @ state["coef"] + own + normal(rng, noise, 4)
        state |= {"choice_kernel": [length], "latent_means": means, "latent": latent}
        state |= {"surfaces": surfaces}
        return self.build(SitewiseSampler, state, y, features, wrong, n_components=3)

    def summaries(self, sampler):
        state, labels = sampler.variables, choices(sampler.latent)
        centred = state["latent"] - state["latent_means"][:, None]
        return np.r_[
            self.shared_summaries(sampler, np.take_along_axis(state["surfaces"], labels, axis=0)),
            bounded(state["latent_means"], state["choice_kernel"], state["concentration"]),
            bounded(centred[1], np.diff(centred[1]), state["surfaces"]),
            bounded(state["surfaces"][0] / np.exp(state["surface_kernel"] / 2)),
            labels[1],
        ]
