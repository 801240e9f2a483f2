"""Smoothing continuous or circular data by way of equal bins."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bnpreg._inputs.columns import Column, as_numbers
from bnpreg._typing import Floats
from bnpreg.histogram._arguments import as_rng, column_names, read_observations
from bnpreg.histogram._base import HistogramEstimator, tabulate
from bnpreg.histogram.generators import cycle, path, product


class SmoothHistogram(HistogramEstimator):
    """A density estimate: equal bins on a line, circle or mesh, under Markovian stick-breaking.

    Parameters
    ----------
    bins : int, or one for each column, optional
        By default 50 for one column, 20 each for two, and about 500 cells in all for more.
    range : (low, high), or one for each column, optional
        By default the data's range, widened at each end. A circular column needs its period
        here, such as (0, 360).
    circular : bool, or one for each column, default=False
        Whether the ends meet. Values beyond them wrap round.
    strength : float or "auto", default="auto"
        The weight between neighbouring bins; "auto" maximises the evidence.
    method, effort, random_state
        As for `MarkovStickBreaking`.

    Attributes
    ----------
    bin_edges_ : list of ndarray
        One array for each column.
    circular_ : ndarray of bool
    density_ : ndarray of shape bin_shape
        `mean_` over the size of a bin. The other attributes are those of `MarkovStickBreaking`,
        and refer to the probabilities of bins.
    """

    bin_edges_: list[Floats]
    circular_: NDArray[np.bool_]

    _parameter_constraints = HistogramEstimator._parameter_constraints | {
        "bins": [Integral, "array-like", None],
        "range": ["array-like", None],
        "circular": ["boolean", "array-like"],
    }

    def __init__(
        self,
        bins: Any = None,
        *,
        range: Any = None,
        circular: Any = False,
        strength: float | str = "auto",
        method: str = "auto",
        effort: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.bins = bins
        self.range = range
        self.circular = circular
        self.strength = strength
        self.method = method
        self.effort = effort
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Fit to numbers of shape (n_samples,) or (n_samples, n_columns)."""
        self._validate_params()
        columns, given_names = read_observations(X)
        p = len(columns)
        names = column_names(given_names, p)
        values = list(map(_numbers, columns, names))
        default = min(50, max(2, int(500 ** (1 / p)))) if p != 2 else 20
        sizes = _per_column(default if self.bins is None else self.bins, p, "bins")
        if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
            raise ValueError(f"bins must be positive integers, not edges; got {self.bins!r}.")
        circular = np.array(_per_column(self.circular, p, "circular"), bool)
        one_range = self.range is None or all(np.isscalar(end) for end in self.range)
        ranges = [self.range] * p if one_range else _per_column(self.range, p, "range")
        generator = product(
            *((cycle if c else path)(d) for c, d in zip(circular, sizes, strict=True))
        )
        edges = list(map(_edges, values, names, sizes, ranges, circular))
        bins = list(map(_locate, values, edges, circular))
        for name, column, found, ends in zip(names, values, bins, edges, strict=True):
            if (found < 0).any():
                raise ValueError(
                    f"{name!r} holds {column[found < 0][0]}, which is outside the range "
                    f"({ends[0]}, {ends[-1]})."
                )
        counts = tabulate(bins, generator.bin_shape)
        return self._fit(generator, counts, given_names, bin_edges_=edges, circular_=circular)

    @property
    def density_(self) -> Floats:
        return self.mean_ / self._volume()

    def score_samples(self, X: Any) -> Floats:
        """The log density at each observation; minus infinity outside the range."""
        values = map(_numbers, *self._read_new(X))
        bins = np.array(list(map(_locate, values, self.bin_edges_, self.circular_)))
        inside = (bins >= 0).all(axis=0)
        return np.where(inside, self._log_mean(bins) - np.log(self._volume()), -np.inf)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draw from the density, with shape (n_samples,) or (n_samples, n_columns)."""
        rng = as_rng(random_state)
        bins = self._sample_bins(n_samples, rng)
        columns = [rng.uniform(e[i], e[i + 1]) for i, e in zip(bins, self.bin_edges_, strict=True)]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def _volume(self) -> float:
        return float(np.prod([np.ptp(edges) / (len(edges) - 1) for edges in self.bin_edges_]))


def _per_column(value: Any, n_columns: int, name: str) -> list[Any]:
    if np.isscalar(value):
        return [value] * n_columns
    if len(value) != n_columns:
        raise ValueError(f"{name} must be given once, or for each of the {n_columns} column(s).")
    return list(value)


def _numbers(column: Column, name: str) -> Floats:
    values = as_numbers(column, name)
    if not np.isfinite(values).all():
        raise ValueError(f"{name!r} holds NaN or infinity, which belongs to no bin. Drop it.")
    return values


def _edges(values: Floats, name: str, size: int, ends: Any, circular: bool) -> Floats:
    if ends is None:
        if circular:
            raise ValueError(
                f"{name!r} is circular, so give its period as range, such as (0, 360)."
            )
        # Room for what a sample of this size has not yet shown.
        margin = np.ptp(values) * max(0.1, 1 / np.sqrt(len(values)))
        if margin == 0:
            raise ValueError(f"{name!r} is constant over its {len(values)} sample(s); give range.")
        ends = values.min() - margin, values.max() + margin
    pair = np.array(ends, dtype=float)
    if pair.shape != (2,) or not np.isfinite(pair).all() or pair[0] >= pair[1]:
        raise ValueError(f"range must be finite (low, high) with low < high; got {ends!r}.")
    return np.linspace(pair[0], pair[1], size + 1)


def _locate(values: Floats, edges: Floats, circular: bool) -> NDArray[np.intp]:
    """The bin of each value, or -1. As in NumPy, the last bin of a line holds its right edge."""
    if circular:
        beyond = (values < edges[0]) | (values >= edges[-1])
        wrapped = np.minimum(edges[0] + (values - edges[0]) % np.ptp(edges), edges[-1])
        values = np.where(beyond, wrapped, values)
    bins = np.searchsorted(edges[:-1], values, side="right") - 1
    return np.where(values > edges[-1], -1, bins)
