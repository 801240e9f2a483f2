"""The particle sampler: sequential Monte Carlo over orderings, one observation at a time."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bnpreg._samplers.markov.orderings import Orderings, fill_gap
from bnpreg._typing import Arrays
from bnpreg.histogram._chain import Chain
from bnpreg.histogram._islands import (
    N_ISLANDS,
    N_ROUTES,
    Islands,
    log_mean,
    reweight,
    route_boosts,
    route_shares,
)

MAX_TABLE = 1e8  # 400 MB
MAX_OBSERVATIONS = 20_000
KEPT_PER_ISLAND = 250
GOLDEN = (np.sqrt(5) - 1) / 2
OUTLINE = 10
MEMORY = 5
# Moves for each particle and observation. More of them do worse than more particles.
LOCAL_MOVES, LONG_MOVES = 1, 0.3


def table_cost(chain: Chain, n: int, n_occupied: int) -> float:
    """Roughly the nanoseconds to tabulate the links; infinite if they do not fit."""
    entries = (n + 2.0) * (n_occupied + 1) ** 2
    if entries > MAX_TABLE or n > MAX_OBSERVATIONS:
        return np.inf
    return n * (chain.solve_cost(n_occupied) + 8 * chain.n_bins * n_occupied) + 15 * entries


def particle_cost(n: int) -> float:
    """Roughly the nanoseconds that one particle takes."""
    return 5.5 * n**2 + 300 * n


def log_table(chain: Chain, n: int, bins: NDArray[np.intp]) -> NDArray[np.float32]:
    """The log links at [a, b, j], so that a run of equal labels reads adjacent entries."""
    blocks = [
        np.log(np.maximum(block, np.finfo(block.dtype).tiny)).astype(np.float32)
        for block in chain.links(n, bins)
    ]
    return np.ascontiguousarray(np.concatenate(blocks).transpose(1, 2, 0))


def arrival_order(
    counts: NDArray[np.intp], ranks: NDArray[np.intp], rng: np.random.Generator
) -> NDArray[np.intp]:
    """The order in which to add the observations.

    One far from all before it would give the particles very uneven weights, so the first few
    outline the data, each the farthest from those so far. The rest follow in golden-ratio order,
    so that every stage has the shape of the whole.
    """
    outline, distances = [], np.abs(ranks - ranks[rng.integers(len(ranks))]) + 0.5
    for _ in range(min(OUTLINE, len(counts))):
        outline.append(distances.argmax())
        distances = np.minimum(distances, np.abs(ranks - ranks[outline[-1]]))
    by_rank = np.argsort(ranks)
    rest = np.repeat(by_rank, (counts - np.bincount(outline, minlength=len(counts)))[by_rank])
    points = (rng.random() + GOLDEN * np.arange(len(rest))) % 1
    return np.r_[outline, rest[np.argsort(np.argsort(points))]]


class ParticleSampler:
    def __init__(self, chain: Chain, counts: NDArray[np.intp]) -> None:
        self.chain, self.n = chain, int(counts.sum())
        self.bins = np.flatnonzero(counts)
        self.counts = counts[self.bins]
        if table_cost(chain, self.n, len(self.bins)) == np.inf:
            raise ValueError(
                f"The particle sampler cannot take {self.n:,} observations in {len(self.bins):,} "
                f"bins: it allows {MAX_OBSERVATIONS:,} observations, and {MAX_TABLE:.0e} for "
                'observations times squared occupied bins. Use method="sticks".'
            )
        self.moves = Orderings(log_table(chain, self.n, self.bins), chain.rank[self.bins])

    def run(
        self, n_islands: int, n_particles: int, n_kept: int, rng: np.random.Generator
    ) -> tuple[NDArray[np.float64], NDArray[np.int16]]:
        """Log weights of shape (n_islands, n_kept), and an ordering for each."""
        orderings = np.full((n_islands * n_particles, self.n + 2), len(self.bins), np.int16)
        log_weights = np.zeros((n_islands, n_particles))
        arrivals = np.array(
            [arrival_order(self.counts, self.chain.rank[self.bins], rng) for _ in range(n_islands)],
            np.int16,
        )
        shares = np.full((n_islands, N_ROUTES), 1 / N_ROUTES)
        for m, labels in enumerate(arrivals.T, 1):
            gains = self.moves.insert(orderings, m - 1, np.repeat(labels, n_particles), rng)
            log_weights += gains.reshape(n_islands, -1)
            routes = self.routes(orderings, m, n_islands)
            boosts = route_boosts(shares, n_kept if m == self.n else n_particles)
            # Boosts that followed a population's own noise would bias its evidence downwards.
            shares += (route_shares(log_weights, routes) - shares) * MEMORY / (MEMORY + m)
            log_weights += np.take_along_axis(boosts, routes, axis=1)
            parents, log_weights = reweight(log_weights, rng, n_kept if m == self.n else None)
            orderings = orderings[parents]
            repeats = 20 if m == self.n else 1
            self.moves.move(orderings, m, boosts, repeats * LOCAL_MOVES, repeats * LONG_MOVES, rng)
            log_weights -= np.take_along_axis(boosts, self.routes(orderings, m, n_islands), axis=1)
        return log_weights, orderings.reshape(n_islands, n_kept, -1)

    def routes(self, orderings: NDArray[np.int16], m: int, n_islands: int) -> NDArray[np.intp]:
        return self.moves.routes(orderings, m).reshape(n_islands, -1)

    def means(
        self, log_weights: NDArray[np.float64], orderings: NDArray[np.int16]
    ) -> NDArray[np.float64]:
        """For each island, the average over its orderings of the exact mean given the ordering."""
        relative = softmax(log_weights, axis=1)
        weights = [
            self.moves.gap_weights(island) * row
            for island, row in zip(orderings, relative, strict=True)
        ]
        means = np.zeros((len(orderings), self.chain.n_bins), np.longdouble)
        pooled = np.zeros((len(self.bins) + 1,) * 2, np.longdouble)
        blocks = self.chain.around_gaps(self.n, self.bins)
        for j, links in enumerate(pair for block in blocks for pair in zip(*block, strict=True)):
            for island, weight, mean in zip(orderings, weights, means, strict=True):
                fill_gap(island[:, j + 1], island[:, j], weight[j], *links, pooled, mean)
        return (means / means.sum(axis=1, keepdims=True)).astype(np.float64)


def sample_particles(
    chain: Chain, counts: NDArray[np.intp], budget: float, rng: np.random.Generator
) -> Islands:
    sampler = ParticleSampler(chain, counts)
    budget = max(budget - 2 * table_cost(chain, sampler.n, len(sampler.bins)), budget / 3)
    size = int(np.clip(budget / particle_cost(sampler.n) / N_ISLANDS, 4, 20_000))
    log_weights, orderings = sampler.run(
        N_ISLANDS, size, min(size, max(KEPT_PER_ISLAND, 20_000 // sampler.n)), rng
    )
    return Islands(
        sampler.means(log_weights, orderings),
        log_mean(log_weights),
        list(orderings),
        list(softmax(log_weights, axis=1)),
    )


def sticks_given(
    chain: Chain, bins: NDArray[np.intp], orderings: NDArray[np.int16], rng: np.random.Generator
) -> list[Arrays]:
    """Draw the sticks of each ordering, up to the last occupied one."""
    n_rows, n = orderings.shape[0], orderings.shape[1] - 2
    rows = np.arange(n_rows)
    labels, owners, sizes = [], [], [np.ones(n_rows, np.intp)]
    blocks = chain.blocks(range(n, 0, -1), bins, leaving=False)
    for level, columns in zip(range(n, 0, -1), (c for b in blocks for c in b), strict=True):
        arriving, goals = np.ascontiguousarray(columns, np.longdouble), orderings[:, level]
        if level == n:
            cumulative = np.cumsum(chain.stationary * arriving, axis=1)
            firsts = [cumulative[g].searchsorted(rng.random() * cumulative[g, -1]) for g in goals]
            sources = np.array(firsts, np.intc)
            labels.append(sources)
            owners.append(rows)
        new, lengths = chain.walk.bridge(sources, goals, bins, arriving, level, rng)
        labels.append(new)
        owners.append(np.repeat(rows, lengths))
        sizes.append(sizes[-1] + lengths)
        sources = bins[goals].astype(np.intc)
    by_row = np.concatenate(labels)[np.argsort(np.concatenate(owners), kind="stable")]
    return [
        {"labels": row, "counts": np.bincount(occupied - 1)}
        for row, occupied in zip(
            np.split(by_row, np.cumsum(sizes[-1])[:-1]), np.transpose(sizes[1:]), strict=True
        )
    ]
