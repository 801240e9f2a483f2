"""A series on evenly spaced steps, and the tables of lags that a regressor sees."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series, is_pandas_series

from bnpreg._inputs.columns import read_numbers
from bnpreg._typing import Floats, Ints
from bnpreg.spacetime._times import count_steps, read_times


@dataclass(frozen=True)
class Steps:
    """A value for every step, NaN in gaps, and the row that gave it, -1 if none did."""

    values: Floats
    rows: Ints

    def before(self, steps: Ints, lags: Ints) -> Floats:
        """The values `lags` before each of `steps`, of shape (steps, lags)."""
        earlier = steps[:, None] - lags
        return np.where(earlier >= 0, self.values[earlier.clip(0)], np.nan)


def read_series(series: Any, times: Any, name: str) -> Steps:
    """Put values in time order; a pandas index of dates stands in for `times`."""
    values = read_numbers(series, name)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1 or len(values) == 0:
        raise ValueError(f"{name} must be one sequence of numbers, but has shape {values.shape}.")
    if np.isinf(values).any():
        raise ValueError(f"{name} contains infinity. Use NaN for a value that is unknown.")
    if times is None and has_time_index(series):
        times = series.index
    if times is None:
        return Steps(values, np.arange(len(values)))
    numbers, kind = read_times(times, "times")
    if len(numbers) != len(values):
        raise ValueError(f"{name} has {len(values)} values, but times has {len(numbers)}.")
    steps = count_steps(numbers, kind)
    rows = np.full(steps.max() + 1, -1)
    rows[steps] = np.arange(len(values))
    return Steps(np.where(rows >= 0, values[rows], np.nan), rows)


def has_time_index(series: Any) -> bool:
    is_pandas = is_pandas_series(series) or nw.dependencies.is_pandas_dataframe(series)
    return is_pandas and series.index.dtype.kind in "Mm" + "O" * hasattr(series.index, "freq")


def read_covariates(X: Any, n_rows: int, meaning: str) -> Any:
    """X as a narwhals frame or a 2-D array, checked to have a row for each `meaning`."""
    if X is None:
        return np.empty((n_rows, 0))
    table: Any
    if is_into_series(X):
        series = nw.from_native(X, series_only=True)
        table = series.alias(str(series.name or "x0")).to_frame()
    elif is_into_dataframe(X):
        table = nw.from_native(X, eager_only=True)
    else:
        table = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
        table = table[:, None] if table.ndim == 1 else table
    if len(table.shape) != 2 or len(table) != n_rows:
        raise ValueError(
            f"X must have a row for each of the {n_rows} {meaning}, but has shape {table.shape}."
        )
    return table


def with_lags(covariates: Any, rows: Ints, lagged: Floats, lags: Ints) -> Any:
    """These rows of the covariates, then the lags, so that positions in X keep their meaning.

    The covariates of row -1 are missing.
    """
    if isinstance(covariates, np.ndarray):
        kind = float if covariates.dtype.kind in "biuf" else object
        chosen = np.ma.filled(covariates[rows].astype(kind), np.nan)
        chosen[rows < 0] = np.nan
        return np.hstack([chosen, lagged.astype(kind)])
    names = [f"lag_{lag}" for lag in lags]
    if taken := set(names) & set(covariates.columns):
        raise ValueError(f"X has a column {min(taken)!r}, a name that the lags need. Rename it.")
    columns = [
        nw.new_series(name, column, backend=covariates.implementation)
        for name, column in zip(names, lagged.T, strict=True)
    ]
    chosen = nw.maybe_reset_index(covariates[rows.clip(0)])
    if (rows < 0).any():
        given = nw.new_series("given", rows >= 0, backend=covariates.implementation)
        chosen = chosen.with_columns(
            nw.when(given).then(c).alias(c.name) for c in chosen.iter_columns()
        )
    return chosen.with_columns(*columns).to_native()
