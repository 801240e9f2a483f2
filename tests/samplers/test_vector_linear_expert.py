"""Linear atoms for several responses, with censored, doubly censored and missing values."""

import numpy as np
import pytest
from battery.linear_atoms import atom_prior, censor, draw_atoms, inverse_wishart
from battery.partitions import draw_partition, partition_summaries
from battery.samplers import SamplerBattery, bounded
from scipy import stats

from bnpreg._samplers.blocked import BlockedSampler, as_columns
from bnpreg._samplers.doubly_censored import DoublyCensoredRows
from bnpreg._samplers.experts.vector_linear import VectorLinearExpert
from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate
from bnpreg._samplers.missing import Gaps
from bnpreg._samplers.vector_rows import VectorRows

K, P, Q = 25, 3, 2
SCALE, PRECISION = np.array([1, 0.6, 1.3]), 0.7 + np.eye(P)
RATES = {"rate_shape": np.array([4.0, 6.0]), "rate_rate": np.array([3.0, 8.0])}


def gap_covariance(hidden):
    covariance = np.zeros((P, P))
    covariance[np.ix_(hidden, hidden)] = np.linalg.inv(PRECISION[np.ix_(hidden, hidden)])
    return covariance * np.outer(SCALE, SCALE)


def vector_sampler(rows, features, hidden, prior):
    expert = VectorLinearExpert(K, as_columns(features), Gaps.of(hidden, SCALE, PRECISION), prior)
    return BlockedSampler(rows, [DirichletProcessGate(K, None, (3, 2)), expert], None)


class TestVectorLinearDDP(SamplerBattery):
    n_replicates = 400
    shared_variance = False

    def rows(self, y):
        return VectorRows(K, y, *np.stack([censor(column) for column in y.T], axis=2))

    def simulate(self, rng, wrong=False):
        concentration = rng.gamma(3) / 2
        labels = draw_partition(rng, 6, concentration)
        prior = atom_prior(P * Q, shared_variance=self.shared_variance)
        state = draw_atoms(rng, prior, K)
        del state["variance"]
        rate = rng.gamma(RATES["rate_shape"]) / RATES["rate_rate"]
        n_matrices = 1 if self.shared_variance else labels.max() + 1
        covariances = [inverse_wishart(rng, 7, np.diag(2 * rate)) for _ in range(n_matrices)]
        factors = np.resize(np.linalg.cholesky(covariances), (K, Q, Q))

        features = np.c_[np.ones(6), rng.normal(size=(6, 2))]
        hidden = (rng.random((6, P)) < 0.5) & (np.arange(P) > 0)
        y = np.zeros((6, Q))
        for i, k in enumerate(labels):
            gap = np.ix_(hidden[i], hidden[i])
            x = features[i].copy()
            x[hidden[i]] += np.linalg.cholesky(gap_covariance(hidden[i])[gap]) @ rng.normal(
                size=hidden[i].sum()
            )
            y[i] = state["coef"][k].reshape(Q, P) @ x + factors[k] @ rng.normal(size=Q)

        prior["variance_shape"] *= 1 + wrong
        sampler = vector_sampler(self.rows(y), features, hidden, prior | RATES)
        state |= {"labels": labels, "concentration": concentration, "variance_rate": rate}
        sampler.set_state(state | {"noise_root": np.linalg.inv(factors)})
        self.features = features
        return sampler

    def summaries(self, sampler):
        state = sampler.variables
        labels, y = state["labels"][:4], state["y"][:4]
        coef, root = state["coef"][labels], state["noise_root"][labels]
        errors = y - np.einsum("nqp,np->nq", coef.reshape(4, Q, P), self.features[:4])
        continuous = bounded(
            coef[:2],
            root[:2, [0, 1, 1], [0, 0, 1]],
            y,
            y[:, 0] - y[:, 1],
            np.einsum("nij,nj->ni", root, errors),
            errors.prod(axis=1),
            (coef[0] - state["coef_mean"]) @ state["coef_root"].T,
            state["coef_mean"],
            state["variance_rate"],
        )
        return np.r_[continuous, partition_summaries(sampler)]


class TestDoublyCensoredWithSharedVariance(TestVectorLinearDDP):
    shared_variance = True

    def rows(self, y):
        """Onsets and events are seen at visits, except for a few that are exact."""
        location, scale = np.array([0.2, -0.1]), np.array([0.5, 0.7])
        onset, event = np.exp(location + scale * y).cumsum(axis=1).T
        visits = np.array([0, 0.5, 2, 4, np.inf])
        times = np.column_stack(
            [visits[np.searchsorted(visits, t) + end] for t in (onset, event) for end in (-1, 0)]
        )
        times[[0, 1], 2:] = event[[0, 1], None]
        times[[2, 5], :2] = onset[[2, 5], None]
        return DoublyCensoredRows(K, y, times, location, scale)


@pytest.mark.parametrize("cache", [2**20, K * Q * Q])  # the latter holds two patterns
def test_log_weights_integrate_out_missing_cells(cache, variant, rng, monkeypatch):
    monkeypatch.setattr("bnpreg._samplers.experts.vector_linear.CACHE_FLOATS", cache)
    n = 150
    y, features = rng.normal(size=(n, Q)), rng.normal(size=(n, P))
    hidden = rng.random((n, P)) < 0.4
    sampler = vector_sampler(VectorRows(K, y, y, y), features, hidden, atom_prior(P * Q) | RATES)
    sampler.set_state({"labels": np.arange(n) % 4})
    sampler.run(rng, 0, 2, 0)
    draw, log_weights = sampler.draw(rng), sampler.log_weights()
    for k in np.flatnonzero(draw["weights"]):
        coef = draw["coef"][k]
        for i in range(0, n, 7):
            covariance = draw["covariance"][k] + coef @ gap_covariance(hidden[i]) @ coef.T
            expected = stats.multivariate_normal.logpdf(y[i], coef @ features[i], covariance)
            expected += np.log(2 * np.pi * draw["weights"][k])
            assert log_weights[i, k] == pytest.approx(expected, abs=1e-7)
