"""The rows of several distributions as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnpreg._typing import Floats, Ints
from bnpreg.distribution._base import Distribution
from bnpreg.distribution._law import Law
from bnpreg.distribution._transformed import Transform, transform_law


def concatenate(distributions: Sequence[Distribution]) -> Distribution:
    """Join distributions row after row, such as those of cross-validation folds."""
    parts = list(distributions)
    if not parts:
        raise ValueError("There must be at least one distribution to concatenate.")
    lengths = [len(part) for part in parts]
    return Concatenated(
        parts,
        np.repeat(np.arange(len(parts)), lengths),
        np.concatenate([np.arange(length) for length in lengths]),
        n_draws=max(part.n_draws for part in parts),
    )


class Concatenated(Distribution):
    """Row i is row `rows[i]` of `parts[owners[i]]`."""

    def __init__(self, parts: list[Distribution], owners: Ints, rows: Ints, n_draws: int) -> None:
        self.parts, self.owners, self.rows, self.n_draws = parts, owners, rows, n_draws
        self.n_jobs = parts[0].n_jobs
        self._row_floats = max(part._row_floats for part in parts)

    def __len__(self) -> int:
        return len(self.owners)

    def _take(self, rows: Ints) -> Distribution:
        return Concatenated(self.parts, self.owners[rows], self.rows[rows], self.n_draws)

    def _load(self, draws: Ints | None) -> Law:
        present = np.unique(self.owners)
        laws = [
            self.parts[i]._take(self.rows[self.owners == i])._load_among(draws, self.n_draws)
            for i in present
        ]
        owners = self.owners.repeat(1 if draws is None else len(draws))
        return ConcatenatedLaw(laws, [np.flatnonzero(owners == i) for i in present])


def _by_part(name: str) -> Callable[..., Floats]:
    def method(self: "ConcatenatedLaw", *arrays: Floats) -> Floats:
        return self.gather(lambda law, rows: getattr(law, name)(*(a[rows] for a in arrays)))

    return method


@dataclass
class ConcatenatedLaw(Law):
    parts: list[Law]
    positions: list[Ints]

    log_density, density = _by_part("log_density"), _by_part("density")
    logpdf, plotted = _by_part("logpdf"), _by_part("plotted")
    mass, scored_mass = _by_part("mass"), _by_part("scored_mass")
    cdf, sf, logcdf, logsf = _by_part("cdf"), _by_part("sf"), _by_part("logcdf"), _by_part("logsf")
    ppf, mean, var, crps = _by_part("ppf"), _by_part("mean"), _by_part("var"), _by_part("crps")

    def gather(self, func: Callable[[Law, Ints], Any]) -> Floats:
        results = [func(law, rows) for law, rows in zip(self.parts, self.positions, strict=True)]
        if results[0].ndim == 2:  # only edges differ in number, and they may repeat
            width = max(part.shape[1] for part in results)
            results = [np.pad(r, [(0, 0), (0, width - r.shape[1])], "edge") for r in results]
        return np.concatenate(results)[np.concatenate(self.positions).argsort()]

    def edges(self, pieces: int) -> Floats:
        return self.gather(lambda law, rows: law.edges(pieces))

    def sample(self, draws: Floats, uniforms: Floats) -> Floats:
        return self.gather(lambda law, rows: law.sample(draws, uniforms[rows]))

    def tabulated(self) -> Law:
        return ConcatenatedLaw([law.tabulated() for law in self.parts], self.positions)

    def smoothed(self) -> Law:
        return ConcatenatedLaw([law.smoothed() for law in self.parts], self.positions)

    def transformed(self, transform: Transform) -> Law:
        laws = [transform_law(law, transform) for law in self.parts]
        return ConcatenatedLaw(laws, self.positions)
