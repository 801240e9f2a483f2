"""The training data in the form that every model receives."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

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

    levels: list[list[Any] | None] = field(default_factory=list)
    """For each column, its levels in the order of their codes; None for a numeric one."""

    X_location: Floats = field(default_factory=lambda: np.zeros(1))
    X_scale: Floats = field(default_factory=lambda: np.ones(1))
    """(p,): a tame value of a numeric column is `X_location + X_scale * X` in the user's units."""

    times: Floats | None = None
    """(n, 4), if y is doubly censored: the ends of the onset, then of the event, as given."""

    y_location: Floats = field(default_factory=lambda: np.zeros(1))
    y_scale: Floats = field(default_factory=lambda: np.ones(1))
    """If y has several columns, they are `y_location + y_scale * y` in the user's units."""

    censored_share: float = 0.0
    """The share of responses that the user gave as open at one end."""

    def spaced_rows(self, size: int) -> Ints:
        """The middles of up to `size` equal runs of rows."""
        return np.unique((2 * np.arange(size) + 1) * len(self.y) // (2 * size))

    def take(self, rows: Ints) -> "Training":
        """The same data with only these rows, which may repeat."""
        if np.array_equal(rows, np.arange(len(self.y))):
            return self
        return replace(
            self,
            X=self.X[rows],
            lower=self.lower[rows],
            upper=self.upper[rows],
            y=self.y[rows],
            times=None if self.times is None else self.times[rows],
        )
