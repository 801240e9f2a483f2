"""The latent Markov chain: its stationary law, its resolvents and its jumps."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from bnpreg._samplers.markov.elimination import resolve, stationary_law
from bnpreg._samplers.markov.walk import Walk

# Crossing 200 bins between two observations can have probability 1e-500.
Extended = NDArray[np.longdouble]

MAX_ELIMINATION = 3e10
BLOCK_ENTRIES = 2**18


class Chain:
    """A chain with the given jump rates, and its resolvents R_j = (I - G / j)⁻¹."""

    def __init__(self, rates: sparse.csr_array) -> None:
        self.rates = rates
        self.n_bins = rates.shape[0]
        self.exit_rates = rates.sum(axis=1)
        # Any θ at least this large gives the same prior; a single bin has no rate of its own.
        self.theta = float(self.exit_rates.max()) or 1.0
        self.order = reverse_cuthill_mckee(sparse.csr_matrix(rates + rates.T), True)
        self.rank = np.argsort(self.order)
        edges = rates.tocoo()
        offsets = self.rank[edges.col] - self.rank[edges.row]
        self.width = int(np.abs(offsets).max(initial=0))
        if self.solve_cost(0) > MAX_ELIMINATION:
            raise ValueError(
                f"The generator is too large: {self.n_bins:,} bins with bandwidth {self.width:,}. "
                f"Bins times squared bandwidth can be at most {MAX_ELIMINATION:.0e}."
            )
        self.band = np.zeros((self.n_bins, 2 * self.width + 1))
        self.band[self.rank[edges.row], self.width + offsets] = edges.data

    def solve_cost(self, n_columns: int) -> float:
        """Multiplications to apply one resolvent."""
        return float(self.n_bins * (self.width**2 + (2 * self.width + 8) * n_columns))

    @cached_property
    def stationary(self) -> Extended:
        if np.allclose(self.rates.sum(axis=0), self.exit_rates, rtol=1e-15, atol=0):
            return np.ones(self.n_bins, np.longdouble) / self.n_bins
        return stationary_law(self.band)[self.rank]

    @cached_property
    def dirichlet_weights(self) -> NDArray[np.float64]:
        """The weights of the Dirichlet law that the prior is; empty if it is none."""
        if self.n_bins == 1 or self.rates.nnz < self.n_bins * (self.n_bins - 1):
            return np.empty(0)
        weights = self.rates.max(axis=0).toarray().ravel()
        alike = np.allclose(self.rates.data, weights[self.rates.indices], rtol=1e-14, atol=0)
        return weights if alike else np.empty(0)

    @cached_property
    def walk(self) -> Walk:
        """The labels of the sticks, which step by Q = I + G / θ."""
        steps = sparse.csr_array(self.rates + sparse.diags_array(self.theta - self.exit_rates))
        steps.eliminate_zeros()
        steps.sort_indices()
        return Walk(steps / self.theta, self.stationary, self.theta)

    def apply(self, levels: Any, values: NDArray[Any], transpose: bool) -> NDArray[Any]:
        """R_j @ values, or the same with R_j transposed, for each j in `levels`."""
        solved = np.tile(values[self.order], (len(levels), 1, 1))
        resolve(self.band.astype(values.dtype), np.asarray(levels, float), solved, transpose)
        return solved[:, self.rank]

    def blocks(self, levels: range, bins: NDArray[np.intp], leaving: bool) -> Iterator[Any]:
        """R_j[bins[a], x] if `leaving`, else R_j[x, bins[a]], at [j, a, x], a few j at a time.

        One more row stands for the end mark: the stationary law if `leaving`, else ones.
        Level 0, which only the end mark uses, repeats level 1.
        """
        units = np.zeros((self.n_bins, len(bins) + 1), np.longdouble)
        units[bins, np.arange(len(bins))] = 1
        units[:, -1] = self.stationary if leaving else 1
        if self.apply([max(levels[0], levels[-1], 1)], units, leaving).min() > 1e-280:
            units = units.astype(np.float64)  # several times faster
        size = max(1, BLOCK_ENTRIES // units.size)
        for start in range(0, len(levels), size):
            block = np.maximum(levels[start : start + size], 1)
            yield self.apply(block, units, leaving).transpose(0, 2, 1)

    def links(self, n: int, bins: NDArray[np.intp]) -> Iterator[Any]:
        """R_j[bins[a], bins[b]] at [j, a, b] for j = 0..n + 1, with end marks, in blocks."""
        for block in self.blocks(range(n + 2), bins, leaving=True):
            links = np.ones((len(block), len(bins) + 1, len(bins) + 1), block.dtype)
            links[:, :, :-1] = block[:, :, bins]
            yield links

    def around_gaps(self, n: int, bins: NDArray[np.intp]) -> Iterator[tuple[Extended, Extended]]:
        """The links into and out of a new observation in gaps 0..n of an ordering, in blocks."""
        for pair in zip(
            self.blocks(range(1, n + 2), bins, leaving=True),
            self.blocks(range(n + 1), bins, leaving=False),
            strict=True,
        ):
            leaving, arriving = (np.ascontiguousarray(block, np.longdouble) for block in pair)
            yield leaving, arriving
