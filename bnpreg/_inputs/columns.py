"""Reading arrays and dataframes as a list of plain columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series
from numpy.typing import NDArray
from scipy.sparse import issparse

from bnpreg._typing import Floats, Ints

MAX_COLUMNS = 2_000
LARGEST_VALUE = 1e150  # its square is still finite

Level = str | int | float


@dataclass(frozen=True)
class Labels:
    """A column that is not plainly numeric: its distinct values, and each row's among them."""

    values: list[Level | None]  # None is missing
    codes: Ints
    declared: bool  # whether its dtype says that it is categorical

    def __getitem__(self, rows: Ints) -> "Labels":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Labels([self.values[k] for k in used], codes, self.declared)

    def __len__(self) -> int:
        return len(self.codes)


Column = NDArray[Any] | Labels
"""An array is numeric. Integers stay integers, since long identifiers do not fit a float."""


def read_columns(X: Any) -> tuple[list[Column], list[str] | None]:
    """Split a table into columns; return them with their names, if it has any."""
    if issparse(X):
        raise ValueError("X is a sparse matrix, which is not supported; pass X.toarray().")
    if is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        _check_shape(frame.shape)
        columns = [_read_series(series) for series in frame.iter_columns()]
        named = any(isinstance(name, str) for name in frame.columns)
        return columns, [str(name) for name in frame.columns] if named else None
    if hasattr(X, "collect"):
        raise ValueError("X is a lazy frame; pass X.collect().")
    array = _as_array(X)
    _check_shape(array.shape)
    return [_read_array(column, f"x{j}") for j, column in enumerate(array.T)], None


def read_numbers(values: Any, name: str) -> Floats:
    """Any array-like of numbers as floats, with NaN for each kind of missing value."""
    if is_into_series(values):
        series = nw.from_native(values, series_only=True)
        return as_numbers(_read_series(series.alias(name)), name)
    array = _as_array(values)
    return as_numbers(_read_array(array.ravel(), name), name).reshape(array.shape)


def as_numbers(column: Column, name: str) -> Floats:
    """A column as floats; text must spell numbers."""
    if not isinstance(column, Labels):
        return np.asarray(column, dtype=float)
    try:
        values = [np.nan if value is None else float(value) for value in column.values]
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name!r} must hold numbers: {error}.") from None
    return np.array(values)[column.codes]


def as_labels(column: Column, name: str) -> Labels:
    if isinstance(column, Labels):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return Labels([_plain(value, name) for value in values.tolist()], codes, False)


def holds_categories(column: Column) -> bool:
    """Whether a column is text, or has a categorical dtype."""
    return isinstance(column, Labels) and (
        column.declared or any(isinstance(value, str) for value in column.values)
    )


def spells_number(text: Level) -> bool:
    try:
        float(text)
    except (ValueError, OverflowError):
        return False
    return True


def _check_shape(shape: tuple[int, ...]) -> None:
    # The wording is scikit-learn's, which its estimator checks look for.
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table for X, got shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) if it has one column, or X.reshape(1, -1) if it has one row. From a "
            "dataframe, select with a list, as in X[[name]] or X.iloc[[row]]."
        )
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has {shape[1]} columns, and the limit is {MAX_COLUMNS}. Select columns or "
            "reduce their dimension first."
        )


def _as_array(values: Any) -> NDArray[Any]:
    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data)
    array = np.asarray(values)
    if array.dtype.kind in "US" and isinstance(values, Sequence):
        return np.asarray(values, dtype=object)  # keep numbers that stand beside strings
    return array


def _read_series(series: nw.Series[Any]) -> Column:
    native = series.to_native()
    if isinstance(getattr(native, "dtype", None), np.dtype) and native.dtype.kind in "biuf":
        return native.to_numpy()  # asking narwhals would take longer than predicting a row
    dtype, name = series.dtype, str(series.name)
    if dtype.is_temporal():
        raise dates_error(name)
    if dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean:
        values = series.to_numpy()
        # Missing cells turn integers into floats, which would merge long identifiers.
        if not (dtype.is_integer() and values.dtype.kind == "f" and (abs(values) >= 2**53).any()):
            return _read_array(values, name)
    return _factorize(series.to_list(), name, declared=dtype in (nw.Categorical, nw.Enum))


def _read_array(column: NDArray[Any], name: str) -> Column:
    kind = column.dtype.kind
    if kind in "biuf":
        return column
    if kind == "c":
        raise _complex_error(name)
    if kind in "mM":
        raise dates_error(name)
    labels = _factorize(column.tolist(), name, declared=False)
    # In an array of strings, numbers have no other way to be written.
    if kind in "US" and all(value is None or spells_number(value) for value in labels.values):
        return as_numbers(labels, name)
    return labels


def _factorize(cells: list[Any], name: str, *, declared: bool) -> Labels:
    try:
        index = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(
            f"Each cell in the argument must be a string or a number, but column {name!r} "
            f"holds an {error}."
        ) from None
    codes = np.fromiter(map(index.__getitem__, cells), np.intp, len(cells))
    return Labels([_plain(value, name) for value in index], codes, declared)


def _plain(value: Any, name: str) -> Level | None:
    """A cell as a built-in string or number, or None if it is missing."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    is_date = hasattr(value, "isoformat") or hasattr(value, "strftime")
    if is_date or isinstance(value, np.timedelta64 | np.datetime64 | timedelta):
        raise dates_error(name)
    if isinstance(value, complex | np.complexfloating):
        raise _complex_error(name)
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if isinstance(value, Real | Decimal):
        number = float(value)
        return None if np.isnan(number) else int(number) if number.is_integer() else number
    return str(value)  # such as the intervals that pandas.cut gives


def _complex_error(name: str) -> ValueError:
    return ValueError(f"Complex data not supported, but {name!r} is complex.")


def dates_error(name: str) -> ValueError:
    return ValueError(
        f"{name!r} holds dates or durations. Convert it to numbers, such as days since a "
        "start date, and add any calendar parts (month, weekday) as columns of their own."
    )
