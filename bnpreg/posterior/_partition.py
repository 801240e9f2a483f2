"""Which training rows belong together."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import xlogy

from bnpreg._typing import Floats, Ints
from bnpreg.posterior._contingency import Contingency
from bnpreg.posterior._models import sampled_labels

MAX_MATRIX_ROWS = 10_000
MAX_TABLE_CELLS = 30_000_000
MAX_STARTS = 16
MAX_PASSES = 20
SEARCH_CELLS = 4_000_000  # rows × draws × starts


def coclustering(model: Any, rows: ArrayLike | None = None) -> Floats:
    """The posterior probability that two training rows share a cluster.

    Parameters
    ----------
    model : fitted estimator
    rows : array-like, optional
        Positions of at most 10,000 training rows, or a mask. The default is all.

    Returns
    -------
    ndarray of shape (n_rows, n_rows)
        A row of weight 0 shares a cluster with no other.
    """
    labels = sampled_labels(model)
    try:
        labels = labels if rows is None else labels[:, np.ravel(rows)]
    except IndexError as error:
        raise ValueError(f"rows must select among {labels.shape[1]} rows: {error}.") from None
    n = labels.shape[1]
    if n > MAX_MATRIX_ROWS:
        raise ValueError(
            f"The matrix would have {n} rows, and the limit is {MAX_MATRIX_ROWS}. Choose some "
            "with rows=, or use posterior.partition, which needs no matrix."
        )
    present = (labels >= 0).astype(np.float32)
    result = np.empty((n, n))
    step = max(1, 2**17 // n)  # a block of counts stays in the cache
    for start in range(0, n, step):
        block = slice(start, start + step)
        together = np.zeros(result[block].shape, np.uint16 if len(labels) < 2**16 else np.intp)
        for draw in labels:
            together += np.where(draw[block] < 0, -2, draw[block])[:, None] == draw
        result[block] = together / np.maximum(present[:, block].T @ present, 1)
    np.fill_diagonal(result, 1)
    return result


def partition(model: Any, loss: str = "vi") -> Ints:
    """One clustering of the training rows that summarises the posterior.

    A greedy search from several starts minimises the expected loss over the stored label
    draws. Time and memory are linear in the number of rows, and the result is repeatable.

    Parameters
    ----------
    model : fitted estimator
    loss : {"vi", "binder"}, default="vi"
        The variation of information, or the number of pairs wrongly joined or split. The
        latter tends to put doubtful rows in small clusters of their own.

    Returns
    -------
    ndarray of shape (n_samples,)
        Clusters are numbered from 0 by decreasing size, and are no more numerous than in the
        largest draw. A row that no draw holds, as one of weight 0, gets -1.

    References
    ----------
    Dahl, Johnson and Müller (2022). Search algorithms and loss functions for Bayesian
    clustering. *Journal of Computational and Graphical Statistics* 31, 1189-1201.
    """
    if loss not in ("vi", "binder"):
        raise ValueError(f"loss must be 'vi' or 'binder', not {loss!r}.")
    sampled = sampled_labels(model)
    seen = (sampled >= 0).any(axis=0)
    draws = np.array([by_size(draw[seen]) for draw in sampled], dtype=np.intc)
    n_draws, n = draws.shape
    counts = draws.max(axis=1) + 1
    cells = np.where(draws < 0, -1, draws + (counts.cumsum() - counts)[:, None])
    cells = np.ascontiguousarray(cells.T, dtype=np.intc)
    sizes = np.arange(n + 1.0)
    steps = np.diff(xlogy(sizes, sizes) if loss == "vi" else sizes**2)
    n_clusters = min(counts.max(), max(1, MAX_TABLE_CELLS // counts.sum()))

    # Starts alternate between a sampled partition and placing the rows in a random order.
    n_starts = np.clip(SEARCH_CELLS // draws.size, 2, MAX_STARTS)
    rng, least, best = np.random.default_rng(0), np.inf, draws[0]
    for start in range(n_starts):
        table = Contingency(cells, steps, n_clusters)
        if start % 2 == 0:
            _assign(table, np.arange(n), draws[start * n_draws // n_starts], n_clusters)
        _descend(table, rng, n_clusters, tolerance=1e-6 * n_draws * n * steps[-1])
        if table.loss < least:
            least, best = table.loss, table.labels
    result = np.full(sampled.shape[1], -1)
    result[seen] = by_size(best)
    return result


def by_size(labels: NDArray[Any]) -> Ints:
    """Renumber clusters from 0 by decreasing size, leaving -1 as it is."""
    sizes = np.bincount(labels[labels >= 0])
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.append(ranks, -1)[labels]


def _assign(table: Contingency, rows: Ints, labels: NDArray[Any], n_clusters: int) -> None:
    for label in np.unique(labels[labels < n_clusters]):
        table.move(rows[labels == label], label)


def _descend(
    table: Contingency, rng: np.random.Generator, n_clusters: int, tolerance: float
) -> None:
    """Move single rows, and dissolve whole clusters, until neither helps."""
    order = rng.permutation(len(table.labels))
    table.place(order)
    for _ in range(MAX_PASSES):
        before = table.loss
        table.place(order)
        for label in range(n_clusters):
            rows, kept = order[table.labels[order] == label], table.loss
            table.move(rows, -1)
            table.place(rows)
            if table.loss > kept:
                table.move(rows, label)
        if table.loss >= before - tolerance:
            break
