"""An onset and a later event, each known only within an interval."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnpreg._inputs.intervals import response_intervals
from bnpreg._typing import Floats

FIELDS = ("onset_lower", "onset_upper", "event_lower", "event_upper")


def doubly_censored(onset: Any, event: Any) -> NDArray[np.void]:
    """A response made of an onset time and the duration from it to an event.

    A model fitted to it has two responses, ``log(onset)`` and ``log(event - onset)``, and
    predicts on that scale. `LDDPRegressor` and the joint `ConditionalDensityRegressor` take it.

    Parameters
    ----------
    onset, event : array-like of shape (n_samples,)
        Positive times on one clock: numbers, or the result of :func:`bnpreg.censored`.

    Returns
    -------
    ndarray of shape (n_samples,)
        A structured array of the four ends. Pass it as `y`.

    Examples
    --------
    A tooth emerged between the ages of 6 and 7, and was still sound at 12:

    >>> from bnpreg import censored
    >>> doubly_censored(censored([6], [7]), censored([12], [np.inf])).tolist()
    [(6.0, 7.0, 12.0, inf)]
    """
    ends = (*response_intervals(onset), *response_intervals(event))
    if ends[0].ndim != 1 or ends[0].shape != ends[2].shape:
        raise ValueError(
            "onset and event must be one-dimensional and of one length, but have shapes "
            f"{ends[0].shape} and {ends[2].shape}."
        )
    y = np.empty(len(ends[0]), dtype=[(name, float) for name in FIELDS])
    for name, values in zip(FIELDS, ends, strict=True):
        y[name] = values
    read_times(y)
    return y


def read_times(y: Any) -> Floats | None:
    """The four ends for each row, or None if `y` is not doubly censored."""
    if not isinstance(y, np.ndarray) or y.dtype.names != FIELDS:
        return None
    times = np.column_stack([y[name] for name in FIELDS]).astype(float)
    times[np.isneginf(times)] = 0
    first, last, earliest, latest = times.T
    for valid, problem in [
        ((first <= last) & (earliest <= latest), "has an interval with NaN or reversed ends"),
        (np.isfinite(earliest), "has an event at infinity"),
        ((times >= 0).all(axis=1) & (last > 0), "has a time that is not positive"),
        (first < latest, "has its event no later than its onset"),
    ]:
        if not valid.all():
            raise ValueError(f"Row {np.argmin(valid)} of y {problem}.")
    return times


def log_intervals(times: Floats) -> tuple[Floats, Floats]:
    """The lower and upper ends, of shape (n, 2), of the log onset and log duration."""
    first, last, earliest, latest = times.T
    last = np.minimum(last, latest)
    lower = np.column_stack([first, np.maximum(earliest - last, 0)])
    with np.errstate(divide="ignore"):
        return np.log(lower), np.log(np.column_stack([last, latest - first]))
