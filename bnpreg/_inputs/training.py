"""The training data in the form that every model receives."""

from dataclasses import dataclass

from bnpreg._typing import Floats, Ints


@dataclass(frozen=True)
class Training:
    """Encoded covariates, and responses on the scale of the normal mixture."""

    X: Floats
    """(n, p), NaN where missing. A categorical column holds codes from 0 to its levels - 1."""

    n_levels: Ints
    """(p,): the number of levels of each column, 0 for a numeric one."""

    names: list[str]
    """Column names, for messages and for parameters that refer to columns."""

    lower: Floats
    upper: Floats
    """(n,): the interval that holds each response. Equal ends are an exact value."""

    y: Floats
    """(n,): a finite value inside each interval, where chains start."""
