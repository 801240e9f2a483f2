"""The stick sampler: a population of chains on sticks, weighted by growing the sample.

A single chain never crosses between, say, walking a path left to right and right to left. So
chains start from the particle sampler's draws for a scaled-down sample, and the rest of the
data arrive in batches, whose importance weights keep the modes in their right proportions.
"""

import numpy as np
from scipy.sparse.csgraph import breadth_first_order
from scipy.special import softmax

from bnpreg._samplers.markov.sticks import StickSampler
from bnpreg._typing import Arrays, Floats, Ints
from bnpreg.histogram._chain import Chain
from bnpreg.histogram._islands import (
    N_ISLANDS,
    Islands,
    island_weights,
    log_mean,
    resample,
    reweight,
)
from bnpreg.histogram._particles import ParticleSampler, particle_cost, sticks_given, table_cost

MAX_EXIT_RATE = 100_000
MAX_START = 2e9  # nominal nanoseconds
KEPT_STICKS = 500_000
FIRST_SAMPLE = 300
STEPS = 1.0


def n_sticks(chain: Chain, counts: Ints) -> float:
    """Roughly how many sticks a sweep handles."""
    return chain.theta * (np.log1p(counts.sum() + chain.theta) + 1) + chain.n_bins


def sweep_cost(chain: Chain, counts: Ints) -> float:
    """Roughly the nanoseconds that a sweep takes."""
    return 8_000 + 500 * n_sticks(chain, counts)


def scaled(counts: Ints, share: float, offsets: Floats) -> Ints:
    """A share of the counts that empties no bin, and that rises with the share."""
    return np.clip(np.floor(share * counts + offsets).astype(np.intp), counts > 0, counts)


def tour(chain: Chain, counts: Ints, start: int) -> Arrays:
    """Sticks that walk from `start` to the nearest unvisited data until none is left."""
    waiting, labels = counts > 0, [start]
    waiting[start] = False
    while waiting.any():
        order, previous = breadth_first_order(chain.rates, labels[-1])
        route = [order[waiting[order].argmax()]]
        waiting[route[0]] = False
        while previous[route[-1]] != labels[-1]:
            route.append(previous[route[-1]])
        labels += route[::-1]
    visited, first_visits = np.unique(labels, return_index=True)
    held = np.zeros(len(labels), np.intp)
    held[first_visits] = counts[visited]
    return {"labels": np.array(labels, np.intc), "counts": held}


def grow(
    sampler: StickSampler,
    states: list[Arrays],
    log_weights: Floats,
    batches: Ints,
    rng: np.random.Generator,
) -> tuple[list[Arrays], Floats]:
    """Add the batches in turn to chains whose log weights have shape (island, chain)."""
    # Resampling ignores the starting weights, which would undo the boost of the rarer routes.
    gains, start = np.zeros_like(log_weights), log_weights.ravel()
    for batch in batches[batches.any(axis=1)]:
        for index, state in enumerate(states):
            sampler.set_state(state)
            gains.flat[index] += sampler.observe(batch, rng)
            sampler.run(rng, 0, 1, 0)
            states[index] = sampler.get_state()
        parents, gains = reweight(gains, rng)
        states, start = [states[parent] for parent in parents], start[parents]
    return states, gains + start.reshape(gains.shape)


def average(
    chain: Chain,
    sampler: StickSampler,
    states: list[Arrays],
    shares: Floats,
    n_sweeps: int,
    n_kept: int,
    rng: np.random.Generator,
) -> tuple[Floats, list[Arrays], Floats]:
    """Run one island's chains on; return their mean, about `n_kept` states and their shares."""
    placed, leftover = np.zeros((2, chain.n_bins))
    # Sweeps go to the chains in proportion to their weights.
    lengths = np.bincount(resample(shares, n_sweeps, rng), minlength=len(states))
    stride, sweep, kept = max(1, n_sweeps // n_kept), 0, []
    for state, length in zip(states, lengths, strict=True):
        sampler.set_state(state)
        for _ in range(length):
            sampler.run(rng, 0, 1, 0)
            sampler.add_mean(placed, leftover)
            if (sweep := sweep + 1) % stride == 0:
                kept.append(sampler.get_state())
    # The mass beyond the last stick starts one step of Q on, and then spreads by R_1.
    leftover += (leftover @ chain.rates - leftover * chain.exit_rates) / chain.theta
    mean = placed + chain.apply([1], np.maximum(leftover, 0)[:, None], transpose=True).ravel()
    return mean / mean.sum(), kept, np.full(len(kept), 1 / len(kept))


def start_weighted(
    chain: Chain,
    sampler: StickSampler,
    counts: Ints,
    n_sweeps: float,
    budget: float,
    rng: np.random.Generator,
) -> tuple[list[Arrays], Floats]:
    """Chains and log weights, for `n_sweeps` in each island and `budget` spent on particles."""
    bins, offsets = np.flatnonzero(counts), rng.random(chain.n_bins)
    share = min(1, FIRST_SAMPLE / counts.sum())
    wanted = STEPS * np.sqrt(chain.theta + len(bins)) * np.log(1 / share)
    n_steps = int(np.ceil(min(wanted, n_sweeps / 2)))
    stages = [scaled(counts, s, offsets) for s in np.geomspace(share, 1, n_steps + 1)]
    n_particles = int(np.clip(budget / particle_cost(stages[0].sum()) / N_ISLANDS, 4, 20_000))
    size = int(np.clip(n_sweeps / max(n_steps, 2), 1, 2000))
    log_weights, orderings = ParticleSampler(chain, stages[0]).run(
        N_ISLANDS, n_particles, size, rng
    )
    states = sticks_given(chain, bins, np.concatenate(orderings), rng)
    return grow(sampler, states, log_weights, np.diff(stages, axis=0), rng)


def start_apart(
    chain: Chain, sampler: StickSampler, counts: Ints, n_sweeps: float, rng: np.random.Generator
) -> list[Arrays]:
    """One chain for each island, warmed up from either end of the data in turn."""
    bins = np.flatnonzero(counts)
    tours = [tour(chain, counts, end) for end in bins[np.argsort(chain.rank[bins])[[0, -1]]]]
    states = []
    for island in range(N_ISLANDS):
        sampler.set_state(tours[island % 2])
        sampler.run(rng, 0, max(int(n_sweeps), 30), 0)
        states.append(sampler.get_state())
    return states


def sample_sticks(chain: Chain, counts: Ints, budget: float, rng: np.random.Generator) -> Islands:
    if chain.theta > MAX_EXIT_RATE:
        raise ValueError(
            f"The generator is too strong for {counts.sum():,} observations: its largest exit rate "
            f"is {chain.theta:.3g}, and the stick sampler allows {MAX_EXIT_RATE:,}."
        )
    sampler, n_occupied = StickSampler(chain.walk), int(np.count_nonzero(counts))
    n_sweeps = max(0.6 * budget / sweep_cost(chain, counts) / N_ISLANDS, 8)
    n_first = min(counts.sum(), FIRST_SAMPLE + n_occupied)
    if table_cost(chain, n_first, n_occupied) < max(budget, MAX_START):
        states, log_weights = start_weighted(
            chain, sampler, counts, 0.6 * n_sweeps, 0.2 * budget, rng
        )
        log_evidences = log_mean(log_weights)
    else:  # too many occupied bins to weigh the modes
        states = start_apart(chain, sampler, counts, 0.6 * n_sweeps, rng)
        log_weights, log_evidences = np.zeros((N_ISLANDS, 1)), None

    size = log_weights.shape[1]
    # Every island gets some of the remaining sweeps, and the weightier ones get more.
    remaining = (0.4 if n_first < counts.sum() else 0.7) * n_sweeps * N_ISLANDS
    lengths = remaining * (0.8 * island_weights(log_evidences) + 0.2 / N_ISLANDS)
    n_kept = int(np.clip(KEPT_STICKS / n_sticks(chain, counts) / N_ISLANDS, 4, 250))
    results = [
        average(
            chain, sampler, states[i * size : (i + 1) * size], shares, int(length) + 1, n_kept, rng
        )
        for i, (shares, length) in enumerate(
            zip(softmax(log_weights, axis=1), lengths, strict=True)
        )
    ]
    means, kept, shares = map(list, zip(*results, strict=True))
    return Islands(np.array(means), log_evidences, kept, shares)
