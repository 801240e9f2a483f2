"""Reading times, which may be numbers, dates or durations."""

import datetime
import re
import warnings
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_series

from bnpreg._inputs.columns import read_numbers
from bnpreg._typing import Floats, Ints

DAY = np.timedelta64(1, "D")
EPOCH = np.datetime64(0, "us")
ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ].*)?)?")
STEP_TOLERANCE = 0.12  # enough for the lengths of months and for daylight saving
SPARSEST = 20  # steps per value


def read_times(values: Any, name: str) -> tuple[Floats, str]:
    """Times as floats, NaN where missing, and their kind: "numbers", "dates" or "durations".

    Dates become days since 1970 in UTC, and durations become days.
    """
    if is_into_series(values):
        series = nw.from_native(values, series_only=True)
        if series.dtype.is_numeric():
            return read_numbers(values, name), "numbers"
        values = series.to_numpy() if series.dtype.is_temporal() else series.to_list()
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{name!r} must be one-dimensional, but has shape {array.shape}.")
    if array.dtype.kind in "OU":
        array = _parse(array.tolist(), name)
    if array.dtype.kind == "M":
        return (array.astype(EPOCH.dtype) - EPOCH) / DAY, "dates"
    if array.dtype.kind == "m":
        return array / DAY, "durations"
    return read_numbers(array, name), "numbers"


def read_span(value: Any, kind: str, name: str) -> float:
    """A length of time in the units of `read_times`."""
    (span,), span_kind = read_times([value], name)
    if span_kind == "dates" or not 0 < span < np.inf:
        raise ValueError(f"{name} must be a positive length of time, not {value!r}.")
    if span_kind == "durations" and kind == "numbers":
        raise ValueError(f"{name} is a duration, but the times are numbers. Give it as a number.")
    return float(span)


def count_steps(times: Floats, kind: str) -> Ints:
    """The number of steps from the earliest time to each, for evenly spaced times with gaps."""
    if not np.isfinite(times).all():
        raise ValueError("times has a missing or infinite value.")
    order = np.argsort(times)
    gaps = np.diff(times[order])
    if len(gaps) == 0:
        return np.zeros(len(times), np.intp)
    if gaps.min() == 0:
        first, second = sorted(order[gaps.argmin() + np.arange(2)])
        raise ValueError(
            f"Values {first} and {second} of the series have the same time. Average them, or use "
            "DynamicDDPRegressor, which takes many values at a time."
        )
    step = gaps[gaps < 1.5 * gaps.min()].mean()
    lengths = np.round(gaps / step)
    drift = np.abs(gaps / step - lengths) - 0.002 * lengths
    if drift.max() > STEP_TOLERANCE or lengths.sum() > SPARSEST * len(times):
        raise ValueError(
            "The times are not evenly spaced, even allowing for gaps. Resample the series, or "
            "pass its values alone to count each as one step, or use DynamicDDPRegressor."
        )
    steps = np.append(0, lengths.cumsum()).astype(np.intp)
    if kind == "dates" and abs(step - 1) < STEP_TOLERANCE:
        # A daily series that never has some days of the week, such as weekends, skips them.
        weekdays = np.unique(steps % 7)
        if len(times) >= 20:
            steps = steps // 7 * len(weekdays) + weekdays.searchsorted(steps % 7)
    return steps[order.argsort()]


def _parse(cells: list[Any], name: str) -> Any:
    """An array of dates or durations if the cells are such; otherwise the cells as they are."""
    present = [cell for cell in cells if not _is_missing(cell)]
    if present and all(isinstance(cell, datetime.timedelta | np.timedelta64) for cell in present):
        return np.array([None if _is_missing(cell) else cell for cell in cells], "m8[us]")
    if not any(map(_is_date, present)):
        return np.array(cells, dtype=object)
    if (odd := next((cell for cell in present if not _is_date(cell)), None)) is not None:
        raise ValueError(f"{name!r} holds dates, but also {odd!r}.")
    cells = [cell.to_timestamp() if _is_period(cell) else cell for cell in cells]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "no explicit representation of timezones")
        try:
            return np.array([None if _is_missing(cell) else cell for cell in cells], EPOCH.dtype)
        except ValueError as error:
            raise ValueError(f"{name!r} holds a date that cannot be read: {error}") from None


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell


def _is_period(cell: Any) -> bool:
    return type(cell).__name__ == "Period"


def _is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(ISO_DATE.fullmatch(cell))
    return isinstance(cell, datetime.date | np.datetime64) or _is_period(cell)
