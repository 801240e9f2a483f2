"""The public interface: checks its arguments, then hands tiles of rows to a `Law`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike, NDArray

from bnpreg._inputs.columns import read_numbers
from bnpreg._typing import Floats, Ints
from bnpreg.distribution._law import Law
from bnpreg.distribution._peaks import densest_regions, mode

TILE_FLOATS = 2**18
TILES_PER_JOB = 128
BATCH_FLOATS = 2**21
QUADRATURE_FLOATS = 512


class Distribution(ABC):
    """The distributions of y for n rows.

    Methods with SciPy's names work row by row: they take a scalar or one value per row, and
    return shape ``(n,)``. :meth:`density`, :meth:`survival`, :meth:`hazard` and
    :meth:`quantiles` put every row on one grid, and return ``(n, m)``. Indexing selects rows.

    Nothing is computed until a method is called, and then only a few rows at a time.

    Attributes
    ----------
    n_draws : int
        The number of posterior draws that are averaged.
    n_jobs : int or None
        The number of joblib workers that share the rows, when there are many.
    """

    n_draws: int
    n_jobs: int | None = None
    _row_floats: int  # roughly what loading one row costs
    _draw_axis: tuple[int, ...] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _take(self, rows: Ints) -> "Distribution":
        """The distributions of these rows."""

    @abstractmethod
    def _load(self, draws: Ints | None) -> Law:
        """The law of each row, or with `draws`, of each (row, draw) pair in that order."""

    def _load_among(self, draws: Ints | None, n_draws: int) -> Law:
        """Load as part of a whole that has `n_draws`, at least as many as this has."""
        return self._load(None if draws is None else draws * self.n_draws // n_draws)

    @staticmethod
    def from_normal_draws(mean: ArrayLike, sd: ArrayLike) -> "Distribution":
        """The average of one normal per posterior draw, such as BART gives.

        Parameters
        ----------
        mean : array-like of shape (n, n_draws), or (n,) for a single normal per row
        sd : array-like that broadcasts against `mean`
            Shape (n_draws,) gives one per draw, and (n, 1) one per row.
        """
        from bnpreg.distribution._normal import NormalMixture, stored_components

        means, sds = read_finite(mean, "mean"), read_finite(sd, "sd")
        if means.ndim not in (1, 2) or means.shape[1:] == (0,):
            raise ValueError(f"mean must have shape (n, n_draws) or (n,), not {means.shape}.")
        if (sds <= 0).any():
            raise ValueError("sd must be positive.")
        try:
            rows = np.stack([means, np.broadcast_to(sds, means.shape)], axis=1)
        except ValueError:
            raise ValueError(
                f"sd of shape {sds.shape} does not fit mean of shape {means.shape}; rows are first."
            ) from None
        rows = np.atleast_3d(rows)
        return NormalMixture(stored_components, rows, rows.shape[2])

    @staticmethod
    def from_samples(samples: ArrayLike) -> "Distribution":
        """The empirical distribution of samples of shape (n, n_samples); see :class:`Samples`."""
        from bnpreg.distribution._samples import Samples

        return Samples(samples)

    def __getitem__(self, rows: Any) -> "Distribution":
        if isinstance(rows, slice | Integral):
            chosen = range(len(self))[rows]  # type: ignore[call-overload]
            return self._take(np.array(chosen, dtype=np.intp, ndmin=1))
        positions = np.arange(len(self))[rows]
        if positions.ndim != 1:
            raise IndexError("A distribution has one axis, its rows.")
        return self._take(positions)

    def __iter__(self) -> Iterator["Distribution"]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} distribution: {len(self)} rows, {self.n_draws} draws>"

    @property
    def draws(self) -> "Distribution":
        """One distribution per posterior draw: every result gains a leading axis of draws."""
        return Draws(self)

    def pdf(self, y: ArrayLike) -> Floats:
        """The density at y, or the probability where y carries a point mass."""
        return np.exp(self.logpdf(y))

    def logpdf(self, y: ArrayLike) -> Floats:
        """The logarithm of :meth:`pdf`, accurate far into the tails."""
        return self._by_row("logpdf", self._per_row(y, "y"))

    def pmf(self, y: ArrayLike) -> Floats:
        """P(Y = y), which is 0 except on a bound or a value of a discrete response."""
        return self._by_row("mass", self._per_row(y, "y"))

    def cdf(self, y: ArrayLike) -> Floats:
        """P(Y ≤ y)."""
        return self._by_row("cdf", self._per_row(y, "y"))

    def sf(self, y: ArrayLike) -> Floats:
        """P(Y > y)."""
        return self._by_row("sf", self._per_row(y, "y"))

    def logcdf(self, y: ArrayLike) -> Floats:
        """log P(Y ≤ y)."""
        return self._by_row("logcdf", self._per_row(y, "y"))

    def logsf(self, y: ArrayLike) -> Floats:
        """log P(Y > y)."""
        return self._by_row("logsf", self._per_row(y, "y"))

    def log_probability(self, lower: ArrayLike, upper: ArrayLike) -> Floats:
        """log P(lower < Y ≤ upper), accurate in both tails."""
        ends = self._per_row(lower, "lower"), self._per_row(upper, "upper")
        return self._map(_method("log_between"), *ends)[..., 0]

    def ppf(self, q: ArrayLike) -> Floats:
        """The smallest y with P(Y ≤ y) ≥ q."""
        return self._by_row("ppf", check_levels(self._per_row(q, "q"), "q"))

    def crps(self, y: ArrayLike) -> Floats:
        """The continuous ranked probability score, in the units of y; lower is better."""
        values = self._per_row(read_finite(y, "y"), "y")
        return self._map(_method("crps"), values, width=QUADRATURE_FLOATS)[..., 0]

    def density(self, grid: ArrayLike) -> Floats:
        """Every row's density on one grid.

        Point masses on bounds are left out (see :meth:`pmf`). A discrete response has no
        density, and gives its probabilities.
        """
        return self._map(_method("plotted"), self._shared(grid, "grid"))

    def survival(self, grid: ArrayLike) -> Floats:
        """Every row's P(Y > y) on one grid."""
        return self._map(_method("sf"), self._shared(grid, "grid"))

    def hazard(self, grid: ArrayLike) -> Floats:
        """Every row's pdf(y) / P(Y ≥ y) on one grid, and 0 beyond the support."""
        return self._map(_hazard, self._shared(grid, "grid"))

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Every row's quantiles, in the order asked."""
        name = "quantile levels"
        return self._map(_method("ppf"), self._shared(check_levels(levels, name), name))

    def mean(self) -> Floats:
        """The mean of each row."""
        return self._map(_method("mean"), width=QUADRATURE_FLOATS)

    def var(self) -> Floats:
        """The variance of each row."""
        return self._map(_method("var"), width=QUADRATURE_FLOATS)

    def std(self) -> Floats:
        """The standard deviation of each row."""
        return np.sqrt(self.var())

    def median(self) -> Floats:
        """The median of each row."""
        return self.ppf(0.5)

    def interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """The lower and upper ends of the equal-tailed intervals that hold `level` of the mass."""
        level = check_level(level)
        ends = self.quantiles([(1 - level) / 2, (1 + level) / 2])
        return ends[..., 0], ends[..., 1]

    def mode(self) -> Floats:
        """The most likely value of each row.

        A point mass competes with a density as if spread over a quarter of a standard deviation.
        """
        return self._map(mode, width=4 * QUADRATURE_FLOATS)

    def hdr(self, level: float = 0.9) -> list[Floats]:
        """The highest-density regions: the smallest sets that hold `level` of the mass.

        Returns
        -------
        list of ndarray of shape (n_intervals, 2)
            For each row, the ends of its disjoint intervals, in order.
        """
        regions = partial(densest_regions, level=check_level(level))
        return self._map(regions, width=4 * QUADRATURE_FLOATS).tolist()

    def expect(self, func: Callable[[Floats], Any]) -> Floats:
        """E[func(Y)] for each row, where `func` works on an array element by element."""
        return self._map(_method("expect", func=func), width=16 * QUADRATURE_FLOATS)

    def rvs(self, size: int = 1, random_state: Any = None) -> Floats:
        """Random values of shape (size, n).

        The rows of one sample share a posterior draw, so their total has the right spread.
        """
        if not isinstance(size, Integral) or size < 0:
            raise ValueError(f"size must be a whole number of samples, not {size!r}.")
        return self._sample(int(size), np.random.default_rng(random_state))

    def _sample(self, size: int, rng: np.random.Generator) -> Floats:
        sample = partial(_sample, draws=rng.random(size))
        return self._map(sample, rng.random((len(self), size))).T

    def _per_row(self, values: ArrayLike, name: str) -> Floats:
        array = read_points(values, name)
        if array.shape not in [(), (len(self),), (len(self), 1)]:
            raise ValueError(
                f"{name} must be a scalar or one value for each of the {len(self)} rows, but has "
                f"shape {array.shape}. For a shared grid, use density, survival or quantiles."
            )
        return np.broadcast_to(array.reshape(-1, 1), (len(self), 1))

    def _shared(self, values: ArrayLike, name: str) -> Floats:
        array = read_points(values, name)
        if array.ndim > 1:
            raise ValueError(f"The {name} must be one-dimensional, not of shape {array.shape}.")
        return np.broadcast_to(array, (len(self), array.size))

    def _by_row(self, method: str, values: Floats) -> Floats:
        return self._map(_method(method), values)[..., 0]

    def _map(self, func: Callable[..., Any], *arrays: Floats, width: int = 1) -> NDArray[Any]:
        """Stack func(law, *rows of arrays) over tiles; `width` is its floats per row."""
        if len(self) == 0:
            return np.empty((0, *self._draw_axis, *(array.shape[1] for array in arrays[:1])))
        width = max([width, *(array.shape[1] for array in arrays)])
        step = max(1, TILE_FLOATS // max(self._row_floats, math.prod(self._draw_axis) * width))
        batch = step * TILES_PER_JOB
        n_workers = effective_n_jobs(self.n_jobs) if len(self) > batch else 1
        if n_workers == 1:
            return self._map_tiles(func, arrays, step)
        # Workers get bounded batches, so that results in transit take little memory.
        batch = min(-(-len(self) // n_workers), max(step, BATCH_FLOATS // width))
        batch = -(-batch // step) * step
        batches = [slice(start, start + batch) for start in range(0, len(self), batch)]

        def results() -> Iterator[NDArray[Any]]:
            with Parallel(self.n_jobs) as parallel:
                for first in range(0, len(batches), n_workers):
                    yield from parallel(
                        delayed(self[rows]._map_tiles)(func, [a[rows] for a in arrays], step)
                        for rows in batches[first : first + n_workers]
                    )

        return _stack(results(), len(self))

    def _map_tiles(self, func: Callable[..., Any], arrays: Any, step: int) -> NDArray[Any]:
        tiles = (slice(start, start + step) for start in range(0, len(self), step))
        with np.errstate(divide="ignore", over="ignore", under="ignore", invalid="ignore"):
            results = (self[rows]._apply(func, [a[rows] for a in arrays]) for rows in tiles)
            return _stack(results, len(self))

    def _apply(self, func: Callable[..., Any], arrays: list[Floats]) -> NDArray[Any]:
        return func(self._load(None), *arrays)


class Draws(Distribution):
    """The distributions of a `Distribution` under each posterior draw."""

    def __init__(self, pooled: Distribution) -> None:
        self.pooled = pooled
        self.n_draws, self._draw_axis = pooled.n_draws, (pooled.n_draws,)
        self.n_jobs, self._row_floats = pooled.n_jobs, pooled._row_floats

    def __len__(self) -> int:
        return len(self.pooled)

    @property
    def draws(self) -> Distribution:
        return self

    def _take(self, rows: Ints) -> Distribution:
        return Draws(self.pooled._take(rows))

    def _load(self, draws: Ints | None) -> Law:
        raise TypeError("Transform or combine the distribution first, and then take its draws.")

    def _apply(self, func: Callable[..., Any], arrays: list[Floats]) -> NDArray[Any]:
        law = self.pooled._load(np.arange(self.n_draws))
        result = func(law, *(self._spread(array) for array in arrays))
        return result.reshape(len(self), self.n_draws, *result.shape[1:])

    def _spread(self, array: Floats) -> Floats:
        """One row per (row, draw) pair."""
        if array.ndim == 3:
            return array.transpose(0, 2, 1).reshape(len(self) * self.n_draws, -1)
        return array.repeat(self.n_draws, axis=0)

    def _map(self, func: Callable[..., Any], *arrays: Floats, width: int = 1) -> NDArray[Any]:
        return super()._map(func, *arrays, width=width).swapaxes(0, 1)

    def _sample(self, size: int, rng: np.random.Generator) -> Floats:
        sample = partial(_sample, draws=rng.random(size))
        return self._map(sample, rng.random((len(self), size, self.n_draws))).swapaxes(1, 2)


def read_points(values: ArrayLike, name: str) -> Floats:
    array = read_numbers(values, name)
    if np.isnan(array).any():
        raise ValueError(f"Input {name} contains NaN.")
    return array


def read_finite(values: ArrayLike, name: str) -> Floats:
    array = read_points(values, name)
    if np.isinf(array).any():
        raise ValueError(f"Input {name} contains infinity.")
    return array


def check_levels(levels: ArrayLike, name: str) -> Floats:
    array = read_points(levels, name)
    if (outside := (array < 0) | (array > 1)).any():
        raise ValueError(f"{name} must lie between 0 and 1, but got {array[outside].flat[0]}.")
    return array


def check_level(level: float) -> float:
    array = read_points(level, "level")
    if array.ndim or not 0 < array < 1:
        raise ValueError(f"level must be one number strictly between 0 and 1, not {level!r}.")
    return float(array)


def _stack(parts: Iterator[NDArray[Any]], n_rows: int) -> NDArray[Any]:
    """Like np.concatenate, without holding the result twice."""
    first = next(parts)
    if (filled := len(first)) == n_rows:
        return first
    result = np.empty((n_rows, *first.shape[1:]), first.dtype)
    result[:filled] = first
    for part in parts:
        result[filled : filled + len(part)] = part
        filled += len(part)
    return result


def _method(name: str, **keywords: Any) -> Callable[..., Any]:
    return partial(_call, name, **keywords)


def _call(name: str, law: Law, *arrays: Floats, **keywords: Any) -> Any:
    return getattr(law, name)(*arrays, **keywords)


def _sample(law: Law, uniforms: Floats, draws: Floats) -> Floats:
    return law.sample(draws, uniforms)


def _hazard(law: Law, y: Floats) -> Floats:
    at_risk = np.logaddexp(law.logsf(y), np.log(mass := law.mass(y)))
    event = np.where(mass > 0, np.log(mass), law.log_density(y))
    return np.where(at_risk > -np.inf, np.exp(event - at_risk), 0.0)
