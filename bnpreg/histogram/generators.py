"""Generators: the graphs that say which bins resemble one another."""

import math
from functools import reduce
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

MAX_BINS = 100_000


class Generator:
    """The generator of an irreducible Markov chain on the bins of a histogram.

    Generators on the same bins can be added, and multiplied or divided by positive numbers.

    Parameters
    ----------
    matrix : array-like or sparse matrix of shape (n_bins, n_bins)
        Non-negative off the diagonal, with rows that sum to zero.
    bin_shape : tuple of int, optional
        The shape of the table whose cells, in row-major order, are the bins.

    Attributes
    ----------
    rates : sparse array of shape (n_bins, n_bins)
        The entries off the diagonal.
    bin_shape : tuple of int
    """

    __array_ufunc__ = None  # so that NumPy numbers defer to __rmul__

    def __init__(self, matrix: Any, bin_shape: tuple[int, ...] | None = None) -> None:
        matrix = _square(matrix)
        self.rates = _off_diagonal(matrix)
        imbalance = np.abs(self.exit_rates + matrix.diagonal())
        # Wide enough for a matrix that was stored in single precision.
        if (unbalanced := np.flatnonzero(imbalance > 1e-5 * self.exit_rates)).size:
            row = unbalanced[0]
            raise ValueError(
                f"The rows of a generator sum to zero, but row {row} sums to "
                f"{matrix.sum(axis=1)[row]:.6g}. For a matrix of edge weights use from_adjacency."
            )
        _check_irreducible(self.rates)
        self.bin_shape = (self.n_bins,) if bin_shape is None else tuple(bin_shape)
        if math.prod(self.bin_shape) != self.n_bins:
            raise ValueError(f"bin_shape {self.bin_shape} does not hold {self.n_bins} bins.")

    @property
    def n_bins(self) -> int:
        return self.rates.shape[0]

    @property
    def exit_rates(self) -> NDArray[np.float64]:
        """Minus the diagonal."""
        return self.rates.sum(axis=1)

    def toarray(self) -> NDArray[np.float64]:
        """The dense matrix."""
        return self.rates.toarray() - np.diag(self.exit_rates)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.toarray(), dtype)

    def __add__(self, other: object) -> "Generator":
        if isinstance(other, Integral) and other == 0:  # where the built-in sum starts
            return self
        other = as_generator(other)
        shapes = {g.bin_shape for g in (self, other)}
        tables = {shape for shape in shapes if len(shape) > 1}
        if self.n_bins != other.n_bins or len(tables) > 1:
            raise ValueError(
                f"Cannot add generators on bins of shapes {self.bin_shape} and {other.bin_shape}."
            )
        return from_adjacency(self.rates + other.rates, max(shapes, key=len))

    __radd__ = __add__

    def __mul__(self, factor: float) -> "Generator":
        return from_adjacency(
            self.rates * _positive(factor, "A generator's factor"), self.bin_shape
        )

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Generator":
        return self * (1 / _positive(divisor, "A generator's divisor"))

    def __repr__(self) -> str:
        bins = " x ".join(map(str, self.bin_shape))
        return f"<Generator on {bins} bins, largest exit rate {self.exit_rates.max():.4g}>"


def as_generator(generator: Any) -> Generator:
    return generator if isinstance(generator, Generator) else Generator(generator)


def from_adjacency(adjacency: Any, bin_shape: tuple[int, ...] | None = None) -> Generator:
    """The generator of a weighted graph, directed or not, dense or sparse.

    Entry [x, y] is the weight of the edge from x to y. Loops have no effect. Every bin must be
    reachable from every other.
    """
    rates = _off_diagonal(_square(adjacency))
    return Generator(rates - sparse.diags_array(rates.sum(axis=1)), bin_shape)


def dirichlet(weights: ArrayLike) -> Generator:
    """The generator whose prior is Dirichlet(weights): every edge into y weighs `weights[y]`."""
    weights = np.asarray(weights, dtype=np.float64)
    if not (weights.ndim and weights.size and np.all(np.isfinite(weights) & (weights > 0))):
        raise ValueError("weights must be an array of positive, finite numbers, one for each bin.")
    if weights.size > 5000:
        raise ValueError(f"A complete graph can have at most 5,000 bins; got {weights.size:,}.")
    return from_adjacency(np.tile(weights.ravel(), (weights.size, 1)), weights.shape)


def path(d: int, w: float = 1.0) -> Generator:
    """`d` bins in a line, with weight `w` between neighbours."""
    return _neighbours(d, w, closed=False)


def cycle(d: int, w: float = 1.0) -> Generator:
    """`d` bins round a circle, with weight `w` between neighbours."""
    return _neighbours(d, w, closed=True)


def product(*generators: Any) -> Generator:
    """A table or mesh with one axis per generator, whose edges change one factor at a time.

    The margin of each factor then has that factor's own prior.
    """
    if not generators:
        raise ValueError("product needs at least one generator.")
    factors = [as_generator(generator) for generator in generators]
    bin_shape = tuple(size for factor in factors for size in factor.bin_shape)
    _check_size(math.prod(bin_shape))
    # kronsum lets its first argument vary fastest.
    rates = reduce(sparse.kronsum, [factor.rates for factor in reversed(factors)])
    return from_adjacency(rates, bin_shape)


def _neighbours(d: int, w: float, closed: bool) -> Generator:
    if isinstance(d, bool) or not isinstance(d, Integral) or d < 1:
        raise ValueError(f"d, the number of bins, must be a positive integer; got {d!r}.")
    _check_size(d)
    starts = np.arange(d if closed and d > 2 else d - 1)
    weights = np.full(len(starts), _positive(w, "w"))
    edges = sparse.coo_array((weights, (starts, (starts + 1) % d)), shape=(d, d))
    return from_adjacency(edges + edges.T)


def _positive(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive, finite number; got {value!r}.")
    return float(value)


def _check_size(n_bins: int) -> None:
    if n_bins > MAX_BINS:
        raise ValueError(f"A generator can have at most {MAX_BINS:,} bins; got {n_bins:,}.")


def _square(matrix: Any) -> sparse.csr_array:
    if not sparse.issparse(matrix):
        try:
            matrix = np.asarray(matrix, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"A generator must be a square matrix of numbers: {error}") from error
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ValueError(f"A generator must be a square matrix; got shape {matrix.shape}.")
    _check_size(matrix.shape[0])
    matrix = sparse.csr_array(matrix, dtype=np.float64)
    if not np.isfinite(matrix.data).all():
        raise ValueError("A generator must be finite, but this matrix holds NaN or infinity.")
    return matrix


def _off_diagonal(matrix: sparse.csr_array) -> sparse.csr_array:
    rates = sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()))
    rates.sum_duplicates()
    rates.eliminate_zeros()
    if (rates.data < 0).any():
        x, y = (index[0] for index in (rates < 0).nonzero())
        raise ValueError(
            f"Entries off the diagonal cannot be negative, but [{x}, {y}] is {rates[x, y]:.6g}."
        )
    return rates


def _check_irreducible(rates: sparse.csr_array) -> None:
    for edges, message in (rates, "bin 0 to bin {}"), (rates.T, "bin {} to bin 0"):
        reached = breadth_first_order(edges, 0, return_predecessors=False)
        if len(reached) < rates.shape[0]:
            lost = np.setdiff1d(np.arange(rates.shape[0]), reached)[0]
            raise ValueError(
                f"The generator is not irreducible: no path leads from {message.format(lost)}."
            )
