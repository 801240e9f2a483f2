"""Distributions whose rows depend on each other even within a posterior draw."""

from collections.abc import Callable

import numpy as np

from bnpreg._typing import Floats, Ints
from bnpreg.distribution import Distribution
from bnpreg.distribution._derived import Derived
from bnpreg.distribution._law import Law

Simulator = Callable[[Ints, int, np.random.Generator], Floats]
"""From rows, a size and a generator to joint samples of shape (size, rows)."""


class Joint(Derived):
    """Each row has its law in `marginals`, while `rvs` draws all rows together."""

    def __init__(self, marginals: Distribution, simulate: Simulator) -> None:
        super().__init__(marginals)
        self._simulate, self._rows = simulate, np.arange(len(marginals))

    def _take(self, rows: Ints) -> Distribution:
        taken = super()._take(rows)
        vars(taken)["_rows"] = self._rows[rows]
        return taken

    def _load(self, draws: Ints | None) -> Law:
        return self.base._load(draws)

    def _sample(self, size: int, rng: np.random.Generator) -> Floats:
        if size == 0 or len(self) == 0:
            return np.empty((size, len(self)))
        return self._simulate(self._rows, size, rng)
