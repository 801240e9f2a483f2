"""Rows that run along one column of a table, with the others held or left unknown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe

from bnpreg._inputs import select_columns
from bnpreg._inputs.columns import Labels, as_labels, as_numbers, holds_categories, read_columns
from bnpreg._inputs.scaling import fences
from bnpreg._inputs.table import sorted_levels
from bnpreg._typing import Floats

N_POINTS = 100
FEW_VALUES = 12
MAX_LEVELS = 100


@dataclass(frozen=True)
class Covariate:
    """One column as an axis. A category's levels stand at 0, 1, ..."""

    name: str
    index: int
    observed: Floats  # the position of each row, NaN if missing
    positions: Floats  # those at which to predict
    levels: list[Any] | None


def read_covariate(X: Any, column: str | int | None) -> Covariate:
    columns, names = read_columns(X)
    names = names or [f"x{j}" for j in range(len(columns))]
    if column is None and len(columns) > 1:
        raise ValueError(f"X has {len(columns)} columns, so column= must say which to plot along.")
    j = int(select_columns([0 if column is None else column], names, "column").argmax())
    if holds_categories(columns[j]):
        labels: Labels = as_labels(columns[j], names[j])
        levels = sorted_levels(labels, names[j])
        if not 0 < len(levels) <= MAX_LEVELS:
            raise ValueError(
                f"{names[j]!r} has {len(levels)} levels; plots take 1 to {MAX_LEVELS}."
            )
        codes = [np.nan if value is None else levels.index(value) for value in labels.values]
        observed = np.array(codes, dtype=float)[labels.codes]
        return Covariate(names[j], j, observed, np.arange(float(len(levels))), levels)
    observed = as_numbers(columns[j], names[j])
    values = np.unique(observed[np.isfinite(observed)])
    if len(values) == 0:
        raise ValueError(f"Column {names[j]!r} has no values to plot along.")
    if len(values) > FEW_VALUES:
        values = tame(values)
        even = np.linspace(values[0], values[-1], N_POINTS)
        # Whole numbers may be codes, and a model knows nothing between those.
        is_whole = (values == values.round()).all()
        values = np.unique(values[values.searchsorted(even)]) if is_whole else even
    return Covariate(names[j], j, observed, values, None)


def tame(ordered: Floats) -> Floats:
    """Without the wild values, which would squeeze the rest of a plot into a corner."""
    low, high = fences(ordered, 3.0)
    return ordered[(low <= ordered) & (ordered <= high)]


def rows_along(X: Any, covariate: Covariate, at: Mapping[Any, Any] | None) -> Any:
    """A table like `X` with one row per position; columns not held by `at` are missing."""
    frame = nw.from_native(X, eager_only=True) if is_into_dataframe(X) else None
    names = frame.columns if frame is not None else [f"x{j}" for j in range(len(X[0]))]
    cells = np.full((len(covariate.positions), len(names)), np.nan, dtype=object)
    for column, value in dict(at or {}).items():
        j = select_columns([column], [str(name) for name in names], "at").argmax()
        if j == covariate.index:
            raise ValueError(f"at holds {column!r} fixed, but the plot runs along it.")
        cells[:, j] = np.nan if value is None else value
    cells[:, covariate.index] = covariate.levels or covariate.positions
    if frame is None:
        return cells
    data = dict(zip(names, cells.T.tolist(), strict=True))
    return nw.from_dict(data, backend=frame.implementation).to_native()
