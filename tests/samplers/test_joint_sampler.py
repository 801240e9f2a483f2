"""The joint model's blocks: normal atoms, categorical kernels and split-merge moves."""

from types import SimpleNamespace

import numpy as np
import pytest
from battery.linear_atoms import censor, inverse_wishart
from battery.partitions import draw_partition, log_partition_prior, partition_summaries
from battery.samplers import SamplerBattery, bounded, distance_from_enumeration
from scipy import special, stats

from bnpreg._samplers.blocked import BlockedSampler
from bnpreg._samplers.experts.joint_normal import JointNormalExpert
from bnpreg._samplers.gates.categorical import CategoricalGate, level_slots
from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate
from bnpreg._samplers.split_merge import SplitMerge
from bnpreg._samplers.vector_rows import VectorRows

K, N_LEVELS = 30, np.array([3, 2])


def normal_prior(d, **changes):
    return {
        "location": np.linspace(-0.3, 0.3, d),
        "location_covariance": 0.2 + 0.5 * np.eye(d),
        "shrinkage": None,
        "shrinkage_shape": 3.0,
        "shrinkage_rate": 4.0,
        "df": d + 2,
        "scale": 0.5 + np.eye(d),
        "scale_df": d + 3,
        "nugget": np.zeros(d),
    } | changes


def joint_sampler(X, codes, y, prior, concentration=None, bounds=None, n_proposals=2):
    rows = VectorRows(K, y, *(bounds or (y, y)))
    gate = DirichletProcessGate(K, concentration, (3, 2))
    levels = CategoricalGate(K, level_slots(codes, N_LEVELS), N_LEVELS, 0.4)
    expert = JointNormalExpert(K, np.ascontiguousarray(X), prior)
    move = SplitMerge(rows, gate, levels, expert, n_proposals)
    return BlockedSampler(rows, [move, gate, levels, expert], lambda rng: 0)


class TestJointModel(SamplerBattery):
    n_replicates = 500

    def simulate(self, rng, wrong=False):
        n, p, d = 6, 2, 4
        prior = normal_prior(d)
        concentration, shrinkage = rng.gamma(3) / 2, rng.gamma(3) / 4
        location = rng.multivariate_normal(prior["location"], prior["location_covariance"])
        df = prior["scale_df"]
        scale = np.linalg.inv(inverse_wishart(rng, df, df * np.linalg.inv(prior["scale"])))
        labels = draw_partition(rng, n, concentration)
        values, codes = np.zeros((n, d)), np.zeros((n, 2))
        for k in set(labels):
            rows = labels == k
            factor = np.linalg.cholesky(inverse_wishart(rng, prior["df"], scale))
            noise = rng.normal(size=d) / np.sqrt(shrinkage) + rng.normal(size=(rows.sum(), d))
            values[rows] = location + noise @ factor.T
            for j, size in enumerate(N_LEVELS):
                codes[rows, j] = rng.choice(size, rows.sum(), p=rng.dirichlet([0.4] * size))
        hidden = rng.random((n, p)) < 0.3
        hidden[0, 0], codes[1, 0] = True, np.nan
        X, y = np.where(hidden, np.nan, values[:, :p]), values[:, p:]
        bounds = tuple(np.column_stack(ends) for ends in zip(*map(censor, y.T), strict=True))

        prior["df"] += 3 * wrong
        sampler = joint_sampler(X, codes, y, prior, bounds=bounds)
        sampler.set_state(
            {
                "labels": labels,
                "concentration": concentration,
                "cells": values[:, :p][hidden],
                "location": location,
                "shrinkage": shrinkage,
                "scale": scale,
            }
        )
        self.same_level = codes[2, 0] == codes[3, 0]
        return sampler

    def summaries(self, sampler):
        state, labels = sampler.variables, sampler.labels()
        y, cell = state["y"], state["cells"][0]
        continuous = bounded(
            state["location"],
            state["shrinkage"],
            state["scale"],
            y[0],
            cell * np.r_[1, y[0]],
            y[0, 0] * y[0, 1],
            (y[0] - y[1]) * (labels[0] == labels[1]),
            (y[1] - state["location"][2:]) ** 2 / state["scale"].diagonal()[2:],
        )
        together = self.same_level and labels[2] == labels[3]
        return np.r_[continuous, partition_summaries(sampler), together]


@pytest.mark.parametrize("n_proposals", [0, 10])
def test_partitions_match_enumeration(rng, n_proposals):
    values = np.array([[-1, -1.5], [0, 1], [0.5, 0.8], [1, -0.3], [0.2, 0.1]])
    codes = np.array([[0, 1], [0, np.nan], [2, 0], [2, 0], [1, 1]])
    prior = normal_prior(
        2, location_covariance=None, scale_df=None, shrinkage=0.5, nugget=np.array([0.1, 0])
    )

    def log_marginal(rows):
        errors, n = values[rows] - prior["location"], rows.sum()
        scale = prior["scale"] + errors.T @ np.linalg.inv(np.eye(n) + 1 / 0.5) @ errors
        total = np.log(0.5 / (0.5 + n))
        for sign, df, matrix in (1, 4 + n, scale + n * np.diag([0.1, 0])), (-1, 4, prior["scale"]):
            total += sign * (
                special.multigammaln(df / 2, 2) - df / 2 * np.linalg.slogdet(matrix)[1]
            )
        for column, size in zip(codes[rows].T, N_LEVELS, strict=True):
            counts = np.sum(column[:, None] == np.arange(size), axis=0)
            total += np.sum(special.gammaln(0.4 + counts) - special.gammaln(0.4))
            total -= special.gammaln(0.4 * size + counts.sum()) - special.gammaln(0.4 * size)
        return total

    def log_posterior(labels):
        return log_partition_prior(labels, 0.8) + sum(
            log_marginal(labels == k) for k in set(labels)
        )

    sampler = joint_sampler(values[:, :1], codes, values[:, 1:], prior, 0.8, None, n_proposals)
    if n_proposals:
        # The moves alone must have the same target, so Gibbs steps may not cover for them.
        move, rows = sampler.blocks[0], sampler.rows
        sampler = SimpleNamespace(
            initialize=sampler.initialize,
            labels=sampler.labels,
            run=lambda rng, *_: move.step(rows, rng),
        )
    assert distance_from_enumeration(sampler, log_posterior, 40_000, rng) < 0.035


@pytest.mark.parametrize(("n", "p"), [(33, 0), (150, 9)])
def test_log_weights_integrate_out_missing_cells(variant, rng, n, p):
    values = rng.normal(size=(n, p + 1))
    values[:, :p][rng.random((n, p)) < rng.choice([0, 0.3, 1], (n, 1))] = np.nan
    codes = np.c_[rng.choice(3, n), np.full(n, np.nan)]
    sampler = joint_sampler(values[:, :p], codes, values[:, p:], normal_prior(p + 1), 1.0)
    sampler.set_state({"labels": np.arange(n) % 11})
    sampler.run(rng, 0, 1, 0)
    draw, log_weights = sampler.draw(rng), sampler.log_weights()
    for k in np.flatnonzero(draw["weights"]):
        covariance = np.linalg.inv(draw["precision"][k])
        for i in range(0, n, 7):
            seen = ~np.isnan(values[i])
            normal = stats.multivariate_normal(draw["mean"][k, seen], covariance[seen][:, seen])
            expected = normal.logpdf(values[i, seen]) + seen.sum() * np.log(2 * np.pi) / 2
            expected += (
                np.log(draw["weights"][k]) + draw["level_log_probability"][k, int(codes[i, 0])]
            )
            assert log_weights[i, k] == pytest.approx(expected, abs=1e-7)
