"""The stick sampler: a population of chains on sticks, weighted by growing the sample.

A single chain never crosses between, say, walking a path left to right and right to left. So
chains start from the particle sampler's draws for a scaled-down sample, and the rest of the
data arrive in batches, whose importance weights keep the modes in their right proportions.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order

from bnpreg._samplers.markov.sticks import StickSampler
from bnpreg._typing import Arrays
from bnpreg.histogram._chain import Chain
from bnpreg.histogram._islands import N_ISLANDS, Islands, conclude, reweight
from bnpreg.histogram._particles import ParticleSampler, particle_cost, sticks_given, table_cost

MAX_STICKS = 3e6
KEPT_STICKS = 500_000
FIRST_SAMPLE = 200
STEPS, FINAL = 1.0, 0.3


def n_sticks(chain: Chain, counts: NDArray[np.intp]) -> float:
    """Roughly how many sticks a sweep handles."""
    return chain.theta * (np.log1p(counts.sum() + chain.theta) + 1) + chain.n_bins


def sweep_cost(chain: Chain, counts: NDArray[np.intp]) -> float:
    """Roughly the nanoseconds that a sweep takes."""
    return 15_000 + 900 * n_sticks(chain, counts)


def scaled(
    counts: NDArray[np.intp], share: float, offsets: NDArray[np.float64]
) -> NDArray[np.intp]:
    """A share of the counts that empties no bin, and that rises with the share."""
    return np.clip(np.floor(share * counts + offsets).astype(np.intp), counts > 0, counts)


def tour(chain: Chain, counts: NDArray[np.intp], start: int) -> Arrays:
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
    log_weights: NDArray[np.float64],
    batches: NDArray[np.intp],
    rng: np.random.Generator,
) -> list[Arrays]:
    """Add the batches in turn, updating `log_weights`, of shape (island, chain), in place."""
    for batch in batches[batches.any(axis=1)]:
        for index, state in enumerate(states):
            sampler.set_state(state)
            log_weights.flat[index] += sampler.observe(batch, rng)
            sampler.run(rng, 0, 1, 0)
            states[index] = sampler.get_state()
        if (parents := reweight(log_weights, rng)) is not None:
            states = [states[parent] for parent in parents]
    return [states[index] for index in conclude(log_weights, log_weights.shape[1], rng)[1].flat]


def average(
    chain: Chain,
    sampler: StickSampler,
    states: list[Arrays],
    n_sweeps: int,
    n_kept: int,
    rng: np.random.Generator,
) -> tuple[NDArray[np.float64], list[Arrays]]:
    """Run one island's chains on; return their mean histogram and about `n_kept` states."""
    placed, leftover = np.zeros((2, chain.n_bins))
    stride, kept = max(1, len(states) * n_sweeps // n_kept), []
    for index, state in enumerate(states):
        sampler.set_state(state)
        for sweep in range(index * n_sweeps, (index + 1) * n_sweeps):
            sampler.run(rng, 0, 1, 0)
            sampler.add_mean(placed, leftover)
            if (sweep + 1) % stride == 0:
                kept.append(sampler.get_state())
    # The mass beyond the last stick starts one step of Q on, and then spreads by R_1.
    leftover += (leftover @ chain.rates - leftover * chain.exit_rates) / chain.theta
    mean = placed + chain.apply([1], np.maximum(leftover, 0)[:, None], transpose=True).ravel()
    return mean / mean.sum(), kept


def sample_sticks(
    chain: Chain, counts: NDArray[np.intp], budget: float, rng: np.random.Generator
) -> Islands:
    if n_sticks(chain, counts) > MAX_STICKS:
        raise ValueError(
            f"The generator is too strong for {counts.sum():,} observations: its largest exit rate "
            f"is {chain.theta:.3g}, and the stick sampler allows about 100,000."
        )
    sampler, n = StickSampler(chain.walk), int(counts.sum())
    n_sweeps = max(0.8 * budget / sweep_cost(chain, counts) / N_ISLANDS, 8)
    share, offsets = min(1, FIRST_SAMPLE / n), rng.random(chain.n_bins)
    first, bins = scaled(counts, share, offsets), np.flatnonzero(counts)

    if table_cost(chain, first.sum(), len(bins)) < budget:
        wanted = STEPS * np.sqrt(chain.theta + len(bins)) * np.log(1 / share)
        n_steps = int(np.ceil(min(wanted, (1 - FINAL) * n_sweeps)))
        size = int(np.clip((1 - FINAL) * n_sweeps / max(n_steps, 3), 1, 2000))
        n_particles = int(
            np.clip(0.15 * budget / particle_cost(first.sum()) / N_ISLANDS, 4, 20_000)
        )
        logs, orderings = ParticleSampler(chain, first).run(N_ISLANDS, n_particles, size, rng)
        states = sticks_given(chain, bins, np.concatenate(orderings), rng)
        log_weights = np.tile(logs[:, None], size)
        stages = [scaled(counts, s, offsets) for s in np.geomspace(share, 1, n_steps + 1)]
        states = grow(sampler, states, log_weights, np.diff(stages, axis=0), rng)
        log_evidences = conclude(log_weights, 1, rng)[0]
        n_final = int(np.ceil(n_sweeps / size - n_steps))
    else:
        # Too many occupied bins to weigh the modes: the stated error shows how far they differ.
        ends = bins[np.argsort(chain.rank[bins])[[0, -1]]]
        states, size, log_evidences = [], 1, None
        n_final = max(int(n_sweeps / 2), 20)
        for island in range(N_ISLANDS):
            sampler.set_state(tour(chain, counts, ends[island % 2]))
            sampler.run(rng, 0, n_final, 0)
            states.append(sampler.get_state())

    n_kept = int(np.clip(KEPT_STICKS / n_sticks(chain, counts) / N_ISLANDS, 4, 250))
    means, kept = zip(
        *(
            average(chain, sampler, states[start : start + size], n_final, n_kept, rng)
            for start in range(0, len(states), size)
        ),
        strict=True,
    )
    return Islands(np.array(means), log_evidences, list(kept))
