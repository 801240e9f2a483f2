"""What the clusters of a partition hold, and where new rows would go."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from scipy.stats import norm

from bnpreg._inputs.columns import (
    Column,
    as_labels,
    as_numbers,
    holds_categories,
    read_columns,
    read_numbers,
)
from bnpreg._inputs.intervals import row_intervals
from bnpreg._table import Table
from bnpreg._typing import Floats, Ints
from bnpreg.distribution import Clipped, Rounded, Transformed
from bnpreg.distribution._heaped import Heaped
from bnpreg.posterior._models import fitted_attribute, one_response, sampled_labels
from bnpreg.posterior._partition import partition

TILE_FLOATS = 2**20


def describe_clusters(
    model: Any, X: Any, y: Any = None, *, labels: ArrayLike | None = None
) -> Table:
    """A table with one line for each cluster of the training rows.

    Parameters
    ----------
    model : fitted estimator
    X, y
        The training data, which the model does not keep.
    labels : array-like of shape (n_samples,), default=``partition(model)``

    Returns
    -------
    Table
        Each cluster's size; its cohesion, the probability that two of its rows are together
        in a draw; the mean and standard deviation of its exact responses and the share that
        is censored; and for each column the mean or the commonest level, and the share missing.
    """
    sampled = sampled_labels(model)
    columns, names = read_columns(X)
    if len(columns[0]) != sampled.shape[1]:
        raise ValueError(f"X must be the {sampled.shape[1]} training rows, not {len(columns[0])}.")
    clusters = _read_labels(model, labels)
    members = [np.flatnonzero(clusters == k) for k in range(clusters.max() + 1)]
    table: dict[str, Any] = {
        "cluster": range(len(members)),
        "size": [len(rows) for rows in members],
        "cohesion": _cohesion(sampled, clusters),
    }

    def add(name: str, values: list[Any]) -> None:
        while name in table:
            name += "'"
        table[name] = values

    if y is not None:
        lower, upper = row_intervals(y, len(clusters))
        exact = np.where(lower == upper, lower, np.nan)
        name = getattr(model, "response_name_", "y")
        add(f"{name} mean", [_of_present(np.mean, exact[rows]) for rows in members])
        add(f"{name} sd", [_of_present(np.std, exact[rows]) for rows in members])
        if np.isnan(exact).any():
            add(f"{name} censored", [_of_present(np.mean, np.isnan(exact[r])) for r in members])
    for j, column in enumerate(columns):
        name = names[j] if names else f"x{j}"
        typical, missing = _describe_column(column, name, members)
        add(name, typical)
        if missing.any():
            add(f"{name} missing", [_of_present(np.mean, missing[rows]) for rows in members])
    return Table(table)


def membership(model: Any, X: Any, y: Any = None, *, labels: ArrayLike | None = None) -> Floats:
    """The probabilities that new rows belong to each cluster of a partition.

    In each draw a row joins a component, and so the cluster of a random training row in it.

    Parameters
    ----------
    model : fitted estimator
    X : array-like or dataframe of shape (n_rows, n_features)
    y : array-like of shape (n_rows,), optional
        The rows' responses, which may be censored. A model whose weights do not depend on x,
        such as `LDDPRegressor`, needs them to tell rows apart.
    labels : array-like of shape (n_samples,), default=``partition(model)``
        The cluster of each training row.

    Returns
    -------
    ndarray of shape (n_rows, n_clusters + 1)
        The last column is the probability of a cluster that holds no training row.
    """
    sampled, clusters = sampled_labels(model), _read_labels(model, labels)
    distribution = one_response(fitted_attribute(model, "predict_labelled")(X))
    n_chains = len(model.label_draws_)
    firsts = np.arange(n_chains)[:, None] * (distribution.n_draws // n_chains)
    labelled = (firsts + fitted_attribute(model, "label_draw_indices_")).ravel()
    if y is not None:
        lower, upper = _on_mixture_scale(distribution, *row_intervals(y, len(distribution)))

    n_components = distribution[:1].components()[0].shape[2]  # type: ignore[attr-defined]
    shares = _shares(sampled, clusters, max(n_components, int(sampled.max()) + 1))
    result = np.empty((len(distribution), shares.shape[2]))
    step = max(1, TILE_FLOATS // (distribution.n_draws * n_components))
    for start in range(0, len(result), step):
        rows = slice(start, start + step)
        parts = distribution[rows].components()  # type: ignore[attr-defined]
        weights, means, sds = (part[:, labelled] for part in parts)
        if y is not None:
            weights = _given_response(weights, means, sds, lower[rows], upper[rows])
        weights = weights / weights.sum(axis=(1, 2), keepdims=True)
        result[rows] = np.tensordot(weights, shares[:, : weights.shape[2]])
    return result


def _read_labels(model: Any, labels: ArrayLike | None) -> Ints:
    if labels is None:
        return partition(model)
    values, n = read_numbers(labels, "labels"), sampled_labels(model).shape[1]
    valid = (values == values.round()) & (values >= -1) & (values < n)
    if values.shape != (n,) or not valid.all() or values.max() < 0:
        raise ValueError(
            f"labels must give each of the {n} training rows a cluster number from 0, or -1."
        )
    return values.astype(np.intp)


def _overlaps(draw: Ints, clusters: Ints, n_components: int) -> Ints:
    """How many rows each component of a draw shares with each cluster."""
    both, n_clusters = (draw >= 0) & (clusters >= 0), clusters.max() + 1
    cells = draw[both].astype(np.intp) * n_clusters + clusters[both]
    return np.bincount(cells, minlength=n_components * n_clusters).reshape(n_components, -1)


def _cohesion(sampled: Ints, clusters: Ints) -> Floats:
    together, pairs = np.zeros((2, clusters.max() + 1))
    for draw in sampled:
        overlaps = _overlaps(draw, clusters, max(int(draw.max()), 0) + 1)
        together += np.sum(overlaps * (overlaps - 1), axis=0)
        pairs += overlaps.sum(axis=0) * (overlaps.sum(axis=0) - 1)
    return np.divide(together, pairs, out=np.ones(len(pairs)), where=pairs > 0)


def _shares(sampled: Ints, clusters: Ints, n_components: int) -> Floats:
    """(draws, components, clusters + 1): where the training rows of each component belong."""
    overlaps = np.stack([_overlaps(draw, clusters, n_components) for draw in sampled])
    sizes = overlaps.sum(axis=2, keepdims=True)
    return np.concatenate([overlaps / np.maximum(sizes, 1), sizes == 0], axis=2)


def _of_present(statistic: Any, values: Any) -> float:
    present = values[~np.isnan(values)]
    return float(statistic(present)) if len(present) else np.nan


def _describe_column(column: Column, name: str, members: list[Ints]) -> tuple[list[Any], Any]:
    """Each cluster's mean or commonest level, and which cells are missing."""
    if not holds_categories(column):
        values = as_numbers(column, name)
        return [_of_present(np.mean, values[rows]) for rows in members], np.isnan(values)
    column = as_labels(column, name)
    missing = np.array([value is None for value in column.values])[column.codes]
    typical = []
    for rows in members:
        counts = np.bincount(column.codes[rows[~missing[rows]]], minlength=1)
        share = counts.max() / max(counts.sum(), 1)
        typical.append(f"{column.values[counts.argmax()]} ({share:.0%})" if share else "-")
    return typical, missing


def _on_mixture_scale(distribution: Any, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """The latent interval of each response, on the scale of the components."""
    while hasattr(distribution, "base"):
        if isinstance(distribution, Rounded):
            inner = distribution.edges[1:-1]
            lower = distribution.edges[inner.searchsorted(lower)]
            upper = distribution.edges[inner.searchsorted(upper) + 1]
        elif isinstance(distribution, Clipped):
            lower = np.where(lower <= distribution.lower, -np.inf, lower)
            upper = np.where(upper >= distribution.upper, np.inf, upper)
        elif isinstance(distribution, Heaped):
            lower = np.where(lower == distribution.value, distribution.lower, lower)
            upper = np.where(upper == distribution.value, distribution.upper, upper)
        elif isinstance(distribution, Transformed):
            lower, upper = (distribution.transform.forward(end) for end in (lower, upper))
        distribution = distribution.base
    if (outside := (lower == upper) & np.isinf(lower)).any():
        raise ValueError(f"Row {outside.argmax()} of y is not within the model's y_bounds.")
    return lower, upper


def _given_response(
    weights: Floats, means: Floats, sds: Floats, lower: Floats, upper: Floats
) -> Floats:
    """Weights times likelihoods, normalised over draws and components together."""
    sds = np.where(weights > 0, sds, 1.0)
    low, high = ((end[:, None, None] - means) / sds for end in (lower, upper))
    with np.errstate(divide="ignore"):
        log_likelihood = -0.5 * low**2 - np.log(sds)
        wide = lower < upper
        # Reflected into the lower tail, where nothing cancels.
        low, high = np.minimum(low, -high)[wide], np.minimum(high, -low)[wide]
        log_high = norm.logcdf(high)
        log_likelihood[wide] = log_high + np.log(-np.expm1(norm.logcdf(low) - log_high))
        return softmax(np.log(weights) + log_likelihood, axis=(1, 2))
