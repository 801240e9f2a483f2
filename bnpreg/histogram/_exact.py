"""The exact posterior, by dynamic programming over the orderings of the data."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from bnpreg._samplers.markov.lattice import Lattice
from bnpreg.histogram._chain import Chain

MAX_CELLS = 2.5e7  # 800 MB
MAX_COST = 6e10


def lattice_cells(counts: NDArray[np.intp]) -> float:
    log_cells = np.log1p(counts).sum() + np.log1p(np.count_nonzero(counts))
    return float(np.exp(min(log_cells, 200)))


def exact_cost(chain: Chain, counts: NDArray[np.intp]) -> float:
    """Roughly the nanoseconds that the posterior mean takes."""
    n_labels = int(np.count_nonzero(counts)) + 1
    per_level = 3 * chain.solve_cost(n_labels) + chain.n_bins * n_labels * (60 + 3 * n_labels)
    return lattice_cells(counts) * (40 + 4 * n_labels) + (counts.sum() + 2.0) * per_level


def is_feasible(chain: Chain, counts: NDArray[np.intp]) -> bool:
    return lattice_cells(counts) <= MAX_CELLS and exact_cost(chain, counts) <= MAX_COST


class ExactPosterior:
    """The evidence Z(k) = E ∏ ν_x^k_x, the mean, and draws of the ordering."""

    def __init__(self, chain: Chain, counts: NDArray[np.intp]) -> None:
        if not is_feasible(chain, counts):
            raise ValueError(
                f"The exact method cannot take {counts.sum():,} observations in "
                f"{np.count_nonzero(counts):,} bins: its cost grows as the product of "
                "(count + 1) over the bins, which can be about a million."
            )
        self.chain, self.n = chain, int(counts.sum())
        self.bins = np.flatnonzero(counts)
        links = np.concatenate(list(chain.links(self.n, self.bins)), dtype=np.longdouble)
        # Every ordering has one link at each level, so levels can be scaled to keep sums in range.
        self.scales = np.ones(self.n + 2, np.longdouble)
        if self.n:
            self.scales[1:] = links[1:, :-1, :-1].max(axis=(1, 2))
        self.lattice = Lattice(links / self.scales[:, None, None], counts[self.bins])
        total = self.lattice.total()
        if not 0 < total < np.inf:
            raise ValueError("These counts are too improbable under this generator to compute.")
        log_orderings = gammaln(self.n + 1) - gammaln(counts + 1).sum()
        log_total = np.log(total) + np.log(self.scales[: self.n + 1]).sum()
        self.log_evidence = float(log_total - log_orderings)

    def mean(self) -> NDArray[np.float64]:
        gaps = self.lattice.gaps() / (self.scales[1:] * self.scales[:-1])[:, None, None]
        mean = np.zeros(self.chain.n_bins, np.longdouble)
        for leaving, arriving in self.chain.around_gaps(self.n, self.bins):
            block, gaps = gaps[: len(leaving)], gaps[len(leaving) :]
            mean += (leaving * (block @ arriving)).sum(axis=(0, 1))
        return (mean / mean.sum()).astype(np.float64)
