"""The blocked driver and its loops against naive NumPy twins, in every instruction set."""

import numpy as np
import pytest
from battery.linear_atoms import atom_prior, draw_atoms
from scipy import special, stats

from bnpreg._samplers.blocked import BlockedSampler, Rows, as_columns, padded_length
from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate
from bnpreg._samplers.missing import Gaps

K = 7


def problem(rng, n, d):
    X = np.c_[np.ones(n), rng.normal(size=(n, d - 1))]
    return X, rng.normal(size=n)


def sampler_of(X, y, prior, gaps=None, bounds=None, gate=()):
    rows = Rows(K, y, *(bounds or (y, y)))
    return BlockedSampler(rows, [*gate, LinearExpert(K, as_columns(X), gaps, prior)], None)


@pytest.mark.parametrize("n", [1, 32, 33, 128, 300])
def test_columns_are_aligned_and_padded(n, rng):
    values = rng.normal(size=(n, 3))
    columns = as_columns(values)
    assert columns.shape == (3, padded_length(n))
    assert columns.ctypes.data % 64 == 0
    np.testing.assert_array_equal(columns[:, :n], values.T)
    assert not columns[:, n:].any()


@pytest.mark.parametrize(("n", "d"), [(1, 1), (33, 4), (300, 11)])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_log_weights(variant, rng, n, d, missing):
    X, y = problem(rng, n, d)
    hidden, scale = rng.random((n, d)) < missing, rng.random(d)
    sampler = sampler_of(X, y, atom_prior(d), Gaps.of(hidden, scale, np.eye(d)))
    state = draw_atoms(rng, atom_prior(d), K)
    sampler.set_state(state)
    variances = state["variance"] + hidden @ (state["coef"] * scale).T ** 2
    expected = stats.norm.logpdf(y[:, None], X @ state["coef"].T, np.sqrt(variances))
    np.testing.assert_allclose(sampler.log_weights() - np.log(2 * np.pi) / 2, expected, atol=1e-10)


def test_labels_invert_the_last_uniforms_of_the_sweep(variant, rng):
    n = 300
    X, y = problem(rng, n, 3)
    y[0] = 1e4  # all of its weights underflow unless the largest is subtracted
    sampler = sampler_of(X, y, atom_prior(3), gate=[DirichletProcessGate(K, 0.1, (1, 1))])
    sampler.set_state({"labels": rng.choice([0, 3, 6], n)})
    sampler.run(rng, 0, 1, 0)
    rng.bit_generator.advance(-n)
    weights = special.softmax(sampler.log_weights(), axis=1)
    assert not weights.any(axis=0).all()  # some components are inactive
    expected = np.sum(weights.cumsum(axis=1) <= rng.random(n)[:, None], axis=1)
    np.testing.assert_array_equal(sampler.labels(), expected)


@pytest.mark.parametrize("d", [1, 7, 8, 20])
def test_sufficient_statistics_give_each_components_least_squares(variant, rng, d):
    n = 400
    X, y = problem(rng, n, d)
    prior = atom_prior(d, mean_variance=None, df=None)
    sampler = sampler_of(X, y, prior)
    for used in [0, 1, 5], [1, 2]:  # the second pass must forget the first
        labels = rng.choice(used, n)
        sampler.set_state({"labels": labels, "variance": 1e-20})
        sampler.run(rng, 0, 1, 0)
        for k in used:
            expected = np.linalg.lstsq(X[labels == k], y[labels == k])[0]
            np.testing.assert_allclose(sampler.variables["coef"][k], expected, atol=1e-8)


def test_only_censored_responses_move_and_stay_inside_their_intervals(rng):
    X, y = problem(rng, 200, 2)
    lower, upper = y - rng.choice([0, 0.1, np.inf], 200), y + rng.choice([0, 0.1, np.inf], 200)
    sampler = sampler_of(X, y, atom_prior(2), bounds=(lower, upper))
    sampler.run(rng, 0, 3, 0)
    latent = sampler.variables["y"][:200]
    np.testing.assert_array_equal(latent != y, lower < upper)
    assert np.all((lower <= latent) & (latent <= upper))


def test_blocks_may_not_share_a_variable(rng):
    gates = [DirichletProcessGate(K, 1.0, (1, 1)) for _ in range(2)]
    with pytest.raises(ValueError, match="Two blocks declare"):
        sampler_of(*problem(rng, 5, 2), atom_prior(2), gate=gates)
