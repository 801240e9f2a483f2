"""A table's column of times, which must be neither refused as dates nor tamed as outliers."""

from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe

from bnpreg._inputs.columns import as_numbers, read_columns
from bnpreg._inputs.table import select_columns
from bnpreg._typing import Floats
from bnpreg.spacetime._times import read_times


def numeric_times(X: Any, time: str | int) -> tuple[Any, str]:
    """X with numbers in its time column, and the kind of times that it held.

    A table that lacks the column is returned as it is, for the usual checks to refuse.
    """
    if is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        names = frame.columns
        if not (time in names if isinstance(time, str) else -len(names) <= time < len(names)):
            return X, "numbers"
        name = time if isinstance(time, str) else names[time]
        times, kind = read_times(frame.get_column(name).to_native(), str(name))
        if kind != "numbers":
            column = nw.new_series(name, times, backend=frame.implementation)
            X = frame.with_columns(column).to_native()
        return X, kind
    array = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "OUMm" or array.ndim != 2:
        return X, "numbers"
    if isinstance(time, str) or not -array.shape[1] <= time < array.shape[1]:
        return X, "numbers"
    times, kind = read_times(array[:, time], f"x{time % array.shape[1]}")
    if kind != "numbers":
        X = array.astype(object)
        X[:, time] = times
    return X, kind


def time_position(time: str | int, names: list[str]) -> int:
    return int(select_columns([time], names, "time").argmax())


def exact_times(X: Any, position: int) -> Floats:
    """The numbers in one column, as given."""
    return as_numbers(read_columns(X)[0][position], "time")
