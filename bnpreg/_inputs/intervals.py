"""Every accepted form of y, read as one interval per row."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bnpreg._inputs.columns import LARGEST_VALUE, read_numbers
from bnpreg._typing import Floats


def censored(lower: ArrayLike, upper: ArrayLike) -> NDArray[np.void]:
    """Responses known only to lie between two ends.

    Parameters
    ----------
    lower, upper : array-like of shape (n_samples,), or scalar
        An infinite end is open, and equal ends are an exact value. Otherwise a response is
        above `lower` and at most `upper`, which matters only on a point mass.

    Returns
    -------
    ndarray of shape (n_samples,)
        A structured array with fields ``"lower"`` and ``"upper"``. Pass it as `y`;
        cross-validation splits it like any other array. If the ends have one name between
        them, as series do, plots use it.

    Examples
    --------
    An exact value, a right-censored one and an interval:

    >>> censored([2.0, 3.0, 1.0], [2.0, float("inf"), 4.0])["upper"]
    array([ 2., inf,  4.])
    """
    low, high = read_numbers(lower, "lower"), read_numbers(upper, "upper")
    if low.shape != high.shape and low.ndim and high.ndim:
        raise ValueError(f"lower has shape {low.shape}, but upper has shape {high.shape}.")
    dtype = np.dtype([("lower", float), ("upper", float)])
    if len(names := {response_name(lower), response_name(upper)} - {"y"}) == 1:
        dtype = np.dtype(dtype, metadata={"name": names.pop()})  # which selecting rows keeps
    y = np.empty(np.broadcast(low, high).shape, dtype)
    y["lower"], y["upper"] = low, high
    _check_intervals(y["lower"], y["upper"])
    return y


def is_survival(y: Any) -> bool:
    """Whether `y` is a scikit-survival array: an event flag, then a time."""
    return len(_fields(y)) == 2 and y.dtype[0].kind == "b"


def response_name(y: Any) -> str:
    """What the user calls `y`, if that is known."""
    name = getattr(y, "name", None)
    if _fields(y):
        name = _fields(y)[1] if is_survival(y) else (y.dtype.metadata or {}).get("name")
    return name if name and isinstance(name, str) else "y"


def response_intervals(y: Any) -> tuple[Floats, Floats]:
    """The lower and upper end of each response, in the shape of `y`; equal ends are exact."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if is_survival(y):
        event, time = (y[name] for name in _fields(y))
        time = read_numbers(time, "y")
        if not (np.isfinite(time) & (time >= 0)).all():
            raise ValueError("The survival times in y must be finite and not negative or NaN.")
        return time, np.where(event, time, np.inf)
    if set(_fields(y)) == {"lower", "upper"}:
        lower, upper = read_numbers(y["lower"], "y"), read_numbers(y["upper"], "y")
        _check_intervals(lower, upper)
        return lower, upper
    if _fields(y):
        raise ValueError(
            "A structured y must come from bnpreg.censored, or have a boolean event field "
            f"followed by a time, but its fields are {y.dtype}."
        )
    values = read_numbers(y, "y")
    if np.isnan(values).any():
        raise ValueError("Input y contains NaN. Drop the rows whose response is missing.")
    if np.isinf(values).any():
        raise ValueError("Input y contains infinity. For an open end, use bnpreg.censored.")
    if (np.abs(values) > LARGEST_VALUE).any():
        raise ValueError(f"Input y contains a value beyond {LARGEST_VALUE:g}. Rescale it.")
    return values, values


def row_intervals(y: Any, n_rows: int) -> tuple[Floats, Floats]:
    """The intervals of one response for each of `n_rows` rows."""
    lower, upper = response_intervals(y)
    if lower.shape not in [(n_rows,), (n_rows, 1)]:
        raise ValueError(f"y must have one value for each of {n_rows} rows, not {lower.shape}.")
    return lower.ravel(), upper.ravel()


def _fields(y: Any) -> tuple[str, ...]:
    return (y.dtype.names or ()) if isinstance(y, np.ndarray | np.void) else ()


def _is_huge(ends: Floats) -> Any:
    return np.isfinite(ends) & (np.abs(ends) > LARGEST_VALUE)


def _check_intervals(lower: Floats, upper: Floats) -> None:
    for wrong, problem in [
        (np.isnan(lower) | np.isnan(upper), "has an end that is NaN; write an open end as inf"),
        (lower > upper, "has its lower end above its upper end"),
        ((lower == upper) & np.isinf(lower), "has both ends at the same infinity"),
        (
            _is_huge(lower) | _is_huge(upper),
            f"has an end beyond {LARGEST_VALUE:g}; write it as inf",
        ),
    ]:
        if wrong.any():
            raise ValueError(f"Row {np.argwhere(np.atleast_1d(wrong))[0, 0]} of y {problem}.")
