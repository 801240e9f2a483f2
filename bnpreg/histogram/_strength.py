"""Scaling a generator to maximise the evidence."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bnpreg.histogram._chain import Chain
from bnpreg.histogram._exact import ExactPosterior, exact_cost
from bnpreg.histogram._islands import log_mean
from bnpreg.histogram._particles import ParticleSampler, particle_cost, table_cost

MAX_SAMPLE = 300
BUDGET = 6e7  # nominal nanoseconds for one evidence
STEP = 3.0
EXIT_RATES = 0.1 * STEP ** np.arange(12)


def choose_strength(
    rates: sparse.csr_array, counts: NDArray[np.intp], rng: np.random.Generator
) -> float:
    """Climb a geometric grid of factors, then take the top of a parabola through the best three."""
    chain = Chain(rates)
    if counts.sum() < 2 or chain.n_bins == 1:  # the evidence is then the same at every strength
        return 1.0
    # Large samples need the stick sampler, whose cost grows with the exit rate.
    exit_rates = EXIT_RATES if counts.sum() <= MAX_SAMPLE else EXIT_RATES[:-2]
    grid = exit_rates / chain.theta
    counts = affordable_sample(chain, counts, rng)
    seed = rng.integers(2**63)

    @cache
    def evidence(index: int) -> float:
        if not 0 <= index < len(grid):
            return -np.inf
        return log_evidence(Chain(rates * grid[index]), counts, np.random.default_rng(seed))

    best = len(grid) // 2
    while (better := max(best, best + 1, best - 1, key=evidence)) != best:
        best = better
    low, top, high = (evidence(best + side) for side in (-1, 0, 1))
    curvature = 2 * top - low - high
    shift = (high - low) / (2 * curvature) if 0 < curvature < np.inf else 0
    return float(grid[best] * STEP**shift)


def affordable_sample(
    chain: Chain, counts: NDArray[np.intp], rng: np.random.Generator
) -> NDArray[np.intp]:
    """A random subset of the data, which under the model has the same best strength."""
    chosen = rng.choice(counts.sum(), min(counts.sum(), MAX_SAMPLE), replace=False)
    labels = np.searchsorted(np.cumsum(counts), chosen, side="right")
    while len(labels) > 10 and table_cost(chain, len(labels), len(set(labels))) > 3 * BUDGET:
        labels = labels[: int(0.9 * len(labels))]
    return np.bincount(labels, minlength=len(counts))


def log_evidence(chain: Chain, counts: NDArray[np.intp], rng: np.random.Generator) -> float:
    if exact_cost(chain, counts) < BUDGET:
        return ExactPosterior(chain, counts).log_evidence
    n_particles = int(np.clip(BUDGET / particle_cost(counts.sum()), 50, 1000))
    return float(
        log_mean(ParticleSampler(chain, counts).run(1, n_particles, n_particles, rng)[0][0])
    )
