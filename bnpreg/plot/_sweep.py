"""Rows that run along one column of a table, with the others held or left missing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from numpy.typing import NDArray

from bnpreg._inputs import select_columns
from bnpreg._inputs.columns import as_labels, as_numbers, holds_categories
from bnpreg._inputs.scaling import fences
from bnpreg._inputs.table import sorted_levels
from bnpreg._typing import Floats
from bnpreg.plot._names import cell_text, named_columns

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


@dataclass(frozen=True)
class Sweep:
    covariate: Covariate
    rows: Any  # a table like X, with one row per position
    matching: NDArray[np.bool_]  # the rows of X that are in the categories held
    label: str


def read_covariate(X: Any, column: str | int | None) -> Covariate:
    columns, names = named_columns(X)
    if column is None and len(columns) > 1:
        raise ValueError(f"X has {len(columns)} columns, so column= must say which to plot along.")
    j = int(select_columns([0 if column is None else column], names, "column").argmax())
    if holds_categories(columns[j]):
        labels = as_labels(columns[j], names[j])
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


def read_sweep(X: Any, column: str | int | None, at: Mapping[Any, Any] | None) -> Sweep:
    covariate = read_covariate(X, column)
    columns, names = named_columns(X)
    cells = np.full((len(covariate.positions), len(names)), np.nan, dtype=object)
    cells[:, covariate.index] = covariate.levels or covariate.positions
    matching, notes = np.ones(len(covariate.observed), dtype=bool), []
    for key, value in dict(at or {}).items():
        j = select_columns([key], names, "at").argmax()
        if j == covariate.index:
            raise ValueError(f"at holds {key!r} fixed, but the plot runs along it.")
        if value is None:
            continue
        cells[:, j] = value
        notes.append(f"{names[j]} = {cell_text(value)}")
        if holds_categories(columns[j]):
            labels = as_labels(columns[j], names[j])
            matching &= np.array([level == value for level in labels.values])[labels.codes]
    if len(notes) < len(names) - 1:
        notes.append("other columns missing")
    label = covariate.name + (f"\n({', '.join(notes)})" if notes else "")
    return Sweep(covariate, _table_like(X, cells), matching, label)


def _table_like(X: Any, cells: NDArray[Any]) -> Any:
    if not is_into_dataframe(X):
        return cells
    frame = nw.from_native(X, eager_only=True)
    data = dict(zip(frame.columns, cells.T.tolist(), strict=True))
    return nw.from_dict(data, backend=frame.implementation).to_native()
