"""The blocks of the default model: local experts, additive terms, noise trend and softmax gate."""

import numpy as np
import pytest
from battery.samplers import SamplerBattery, bounded, distance_from_enumeration
from numpy.testing import assert_allclose
from scipy import special, stats

from bnpreg._samplers.blocked import Rows, as_columns
from bnpreg._samplers.experts.additive import AdditiveTerms
from bnpreg._samplers.experts.local import LocalExpert
from bnpreg._samplers.experts.noise import NoiseTrend
from bnpreg._samplers.gates.softmax import SoftmaxGate, SoftmaxSampler

K, SHAPE_PRIOR = 4, (6.0, 2.0)
SCALES = {"shared": 0.7, "deviation": 0.8, "smooth": 0.5, "noise": 0.1, "gate": 1.0}
SIZES = np.array([3, 2])


def horseshoe(rng, name, size):
    scale = abs(rng.normal(0, SCALES[name]))
    sds = np.abs(scale * rng.standard_cauchy(size))
    return sds, {f"{name}_scale": scale, f"{name}_variances": sds**2}


def draw_experts(rng, centres):
    shared_sds, shared_state = horseshoe(rng, "shared", centres.shape[1])
    deviation_sds, deviation_state = horseshoe(rng, "deviation", centres.shape[1])
    shared, deviations = rng.normal(0, shared_sds), rng.normal(0, deviation_sds, centres.shape)
    level_weights = rng.gamma(1, size=K)
    deviations[:, 0] /= np.sqrt(level_weights)
    deviations[:, 0] -= (centres * deviations)[:, 1:].sum(axis=1)
    shape, rate = rng.gamma(6) / 2, rng.gamma(0.5)
    return (
        shared_state
        | deviation_state
        | {
            "coef": shared + deviations,
            "shared_coef": shared,
            "centres": centres,
            "level_weights": level_weights,
            "variance_shape": shape,
            "variance_rate": rate,
            "variances": rate / rng.gamma(shape, size=K),
        }
    )


def draw_gate(rng, d):
    sds, state = horseshoe(rng, "gate", d - 1)
    concentration = rng.gamma(6) / 2
    coef = np.vstack(
        [np.log(rng.gamma(concentration / K, size=K)), rng.normal(0, sds, (K, d - 1)).T]
    )
    return state | {"gate_coef": coef, "concentration": concentration}


def build(G, E, t, basis, rows, scales=SCALES, concentration=(6, 2)):
    gate, totals = as_columns(G, np.float32), np.array([G.sum(axis=0), (G**2).sum(axis=0)])
    expert = LocalExpert(
        rows, as_columns(E, np.float32), scales["shared"], scales["deviation"], SHAPE_PRIOR
    )
    blocks = [
        expert,
        AdditiveTerms(expert, as_columns(t, np.float32), basis, SIZES, scales["smooth"]),
        NoiseTrend(rows, expert, gate[1:], totals[:, 1:].copy(), scales["noise"]),
        SoftmaxGate(rows, expert, gate, concentration, scales["gate"], 3),
    ]
    return SoftmaxSampler(rows, blocks, lambda rng: 0)


class TestGatedMixture(SamplerBattery):
    n_replicates = 400
    frozen = ("centres", "gate_information", "step_size")
    mistaken = "gate"

    def simulate(self, rng, wrong=False):
        n = 7
        G, E = np.dstack([np.ones((2, n)), rng.uniform(-1, 1.5, (2, n, 2))])
        t = rng.uniform(0, 3, (n, 2))
        basis = rng.normal(size=(2, 3, 5)) * (np.arange(3) < SIZES[:, None])[..., None]
        state = draw_experts(rng, np.c_[np.ones(K), rng.normal(size=(K, 2))]) | draw_gate(rng, 3)
        smooth_sds, smooth_state = horseshoe(rng, "smooth", 2)
        noise_sds, noise_state = horseshoe(rng, "noise", 2)
        smooth = rng.normal(0, smooth_sds[:, None], (2, 3)) * (np.arange(3) < SIZES[:, None])
        noise = rng.normal(0, noise_sds)
        offset = sum(np.interp(t[:, j], np.arange(5), smooth[j] @ basis[j]) for j in range(2))
        precision = np.exp((G[:, 1:] @ noise).clip(-30, 30))
        labels = np.argmax(G @ state["gate_coef"] + rng.gumbel(size=(n, K)), axis=1)
        mean = offset + (E * state["coef"][labels]).sum(axis=1)
        y = rng.normal(mean, np.sqrt(state["variances"][labels] / precision))
        lower, upper = y.copy(), y.copy()
        lower[0], upper[0] = np.floor(y[0]), np.floor(y[0]) + 1

        scales = SCALES | ({self.mistaken: SCALES[self.mistaken] / 2} if wrong else {})
        sampler = build(G, E, t, basis, Rows(K, y, lower, upper), scales)
        sampler.set_state(state | smooth_state | noise_state)
        sampler.set_state({"smooth_coef": smooth, "noise_coef": noise, "labels": labels})
        sampler.set_state({"gate_information": np.eye(3)[..., None], "step_size": 0.5})
        sampler.variables["offset"][:n], sampler.variables["precision"][:n] = offset, precision
        self.G, self.E = G, E
        return sampler

    def summaries(self, sampler):
        v = sampler.variables
        labels, n = v["labels"], len(v["labels"])
        errors = v["y"][:n] - v["offset"][:n] - (self.E * v["coef"][labels]).sum(axis=1)
        errors *= np.sqrt(v["precision"][:n] / v["variances"][labels])
        log_weights = special.log_softmax(self.G @ v["gate_coef"], axis=1)[np.arange(n), labels]
        own = v["coef"][labels[0]] - v["shared_coef"]
        own[0] = own @ v["centres"][labels[0]]
        return bounded(
            *(v[f"{name}_{part}"] for name in SCALES for part in ("scale", "variances")),
            *(v[name] for name in ("concentration", "variance_rate", "shared_coef", "noise_coef")),
            v["smooth_coef"][:, 0] / np.sqrt(v["smooth_variances"]),
            v["gate_coef"][:, 0] / np.sqrt(np.r_[1, v["gate_variances"]]),
            own / np.sqrt(v["deviation_variances"]),
            v["variance_shape"],
            v["level_weights"][[0, labels[0]]],
            v["coef"][0],
            v["variances"][[0, labels[0]]],
            errors[:2],
            (errors**2).mean(),
            log_weights.mean(),
            len(set(labels)),
        )

    @pytest.mark.slow
    @pytest.mark.parametrize("name", ["shared", "deviation", "smooth", "noise"])
    def test_a_wrong_prior_in_any_block_is_caught(self, name):
        self.mistaken = name
        assert self.smallest_p_value(self.n_replicates, wrong=True) < 1e-3


def test_without_covariates_partitions_match_enumeration(rng):
    """Each partition's evidence is averaged over draws of the scales and variances."""
    y, concentration, size = np.array([-1.2, -0.9, 0.4, 1.5]), 2.0, 40_000
    shared, deviation = (
        (rng.normal(0, SCALES[name], size) * rng.standard_cauchy(size))[:, None, None] ** 2
        for name in ("shared", "deviation")
    )
    level_weights = rng.gamma(1, size=(size, K))
    shape = rng.gamma(6, size=(size, 1)) / 2
    variances = rng.gamma(0.5, size=(size, 1)) / rng.gamma(shape, size=(size, K)) + 1e-9

    def log_posterior(labels):
        counts = np.bincount(labels)
        same = labels[:, None] == labels
        covariance = (
            shared
            + deviation * same / level_weights[:, labels, None]
            + variances[:, labels, None] * np.eye(4)
        )
        covariance += 1e-12 * covariance * np.eye(4)  # against rounding in extreme draws
        squares = np.linalg.solve(covariance, y) @ y
        evidence = special.logsumexp(-(np.linalg.slogdet(covariance)[1] + squares) / 2)
        share = concentration / K
        prior = np.log(special.perm(K, len(counts))) + np.log(special.poch(share, counts)).sum()
        return evidence + prior

    one = np.ones((4, 1))
    rows = Rows(K, y, y, y)
    sampler = build(one, one, np.zeros((4, 2)), np.zeros((2, 3, 5)), rows, SCALES, concentration)
    sampler.set_state({"gate_information": 1.0, "step_size": 0.6})
    assert distance_from_enumeration(sampler, log_posterior, 60_000, rng) < 0.03


@pytest.mark.parametrize(("n", "d", "size"), [(5, 1, 4), (129, 4, 8), (300, 7, 12)])
def test_the_vector_loops_match_numpy(variant, rng, n, d, size):
    G, E = np.dstack([np.ones((2, n)), rng.normal(size=(2, n, d - 1))])
    t, basis = rng.uniform(0, 3, (n, 2)), rng.normal(size=(2, 3, 5))
    y = np.abs(G[:, -1]) + np.sin(t[:, 0]) + rng.normal(size=n) * np.exp(G[:, -1] / 2) / 4
    sampler = build(G, E, t, basis, Rows(size, y, y, y))
    sampler.set_state({"labels": rng.integers(size, size=n)})
    sampler.run(rng, 0, 30, 30)
    v = sampler.get_state()

    knots = np.einsum("jm,jmk->jk", v["smooth_coef"], basis)
    offset = sum(np.interp(t[:, j], np.arange(5), knots[j]) for j in range(2))
    precision = np.exp(G[:, 1:] @ v["noise_coef"])
    assert_allclose(v["offset"][:n], offset, atol=1e-5)
    assert_allclose(v["precision"][:n], precision, rtol=1e-5)

    W, share = v["gate_coef"], v["concentration"] / size
    sds = np.sqrt(v["variances"] / precision[:, None])
    fits = stats.norm.logpdf(y[:, None], offset[:, None] + E @ v["coef"].T, sds)
    log_weights = special.log_softmax(G @ W, axis=1)
    joint = log_weights + fits - fits.max(axis=1, keepdims=True)
    weights, shares = np.exp(log_weights), special.softmax(joint, axis=1)
    rng.bit_generator.advance(-n)
    assert np.mean(v["labels"] == (shares.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)) > 0.99

    pull = W[1:] / v["gate_variances"][:, None]
    log_prior = (share * W[0] - np.exp(W[0])).sum() - (W[1:] * pull).sum() / 2
    gradient = G.T @ (shares - weights) + np.vstack([share - np.exp(W[0]), -pull])
    information = np.einsum("ik,ia,ib->kab", weights * (1 - weights), G, G)
    metric = information * (1 + 1e-4 * np.eye(d)) + np.diag(np.r_[share, 1 / v["gate_variances"]])
    whitened = np.linalg.solve(np.linalg.cholesky(metric), gradient.T[..., None])[..., 0]
    measured = sampler.blocks[-1].measure(sampler.rows)
    assert measured[0] == pytest.approx(
        special.logsumexp(joint, axis=1).sum() + log_prior, abs=0.01
    )
    assert_allclose(measured[1].T, whitened, atol=1e-3)
    assert_allclose(measured[2].transpose(2, 0, 1), np.tril(information), atol=1e-3)
