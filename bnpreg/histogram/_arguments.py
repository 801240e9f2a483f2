"""Checks of what users pass in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from bnpreg._inputs.columns import Column, read_columns, read_numbers

MAX_TOTAL = 1e10


def as_rng(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator | int | np.integer):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def read_counts(values: Any, shape: tuple[int, ...], name: str) -> NDArray[np.intp]:
    """Whole numbers, one for each bin, flattened."""
    counts = read_numbers(values, name)
    if counts.shape not in (shape, (np.prod(shape),)):
        raise ValueError(f"{name} must have shape {shape}, one for each bin; got {counts.shape}.")
    for bad, rule in (
        (~np.isfinite(counts), "cannot be missing or infinite"),
        (counts < 0, "cannot be negative"),
        (counts != np.round(counts), "must be whole numbers, not fractional"),
    ):
        if bad.any():
            where = np.argwhere(bad)[0].tolist()
            raise ValueError(f"{name} {rule}, but {name}{where} is {counts[bad][0]}.")
    if counts.sum() > MAX_TOTAL:
        raise ValueError(f"{name} can total at most {MAX_TOTAL:.0e}; got {counts.sum():.3g}.")
    return counts.astype(np.intp).ravel()


def read_observations(X: Any) -> tuple[list[Column], list[str] | None]:
    """The columns of a table and their names, if any; a vector is one column."""
    if len(X.shape if hasattr(X, "shape") else np.shape(X)) == 1:
        if hasattr(X, "to_frame"):
            return read_columns(X.to_frame())[0], None
        X = X.reshape(-1, 1) if isinstance(X, np.ndarray) else [[value] for value in X]
    return read_columns(X)


def column_names(names: list[str] | None, n_columns: int) -> list[str]:
    return names or ([f"x{j}" for j in range(n_columns)] if n_columns > 1 else ["X"])
