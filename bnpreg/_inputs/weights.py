"""Sample weights as frequencies: each chain sees each row a whole number of times."""

from typing import Any

import numpy as np

from bnpreg._inputs.columns import read_numbers
from bnpreg._typing import Floats, Ints

MAX_TOTAL = 1_000_000  # or ten times the number of rows, if that is more


def read_weights(sample_weight: Any, n: int) -> Floats:
    if sample_weight is None:
        return np.ones(n)
    weights = read_numbers(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n, weights)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n} rows.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight.")
    total, limit = weights.sum(), max(MAX_TOTAL, 10 * n)
    if not min(2, np.count_nonzero(weights)) <= total <= limit:
        raise ValueError(
            f"sample_weight counts repeats of each row, so its total of {total:g} must lie between "
            f"2 and {limit}. If the weights are only relative, divide them by their mean."
        )
    return weights


def repeated_rows(weights: Floats, n_chains: int, rng: np.random.Generator) -> list[Ints]:
    """For each chain, the indices of its rows. With whole weights all share one array.

    Fractions are rounded by systematic sampling, so a row's expected count is its weight and
    the total is fixed. Chains take evenly spaced offsets, so their errors tend to cancel.
    """
    rows, whole = np.arange(len(weights)), weights.astype(np.intp)
    fractions = weights - whole
    n_extra = round(fractions.sum())
    if n_extra == 0:
        return [np.repeat(rows, whole)] * n_chains
    order = rng.permutation(rows)
    ends = np.cumsum(fractions[order])
    offsets = (rng.random() + np.arange(n_chains)) / n_chains
    points = (offsets[:, None] + np.arange(n_extra)) * (ends[-1] / n_extra)
    extras = order[ends.searchsorted(points)]
    return [np.repeat(rows, whole + np.bincount(extra, minlength=len(rows))) for extra in extras]
