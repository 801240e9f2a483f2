"""Mid-ranks of a column, as a small table that also serves for new values."""

from itertools import accumulate

import numpy as np

from bnpreg._typing import Floats

MAX_ENTRIES = 128


def learn_ranks(column: Floats) -> Floats:
    """Increasing values, and below them their mid-ranks between 0 and 1."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    table = np.stack([values, (np.cumsum(counts) - counts / 2) / max(counts.sum(), 1)])
    if len(values) <= MAX_ENTRIES:
        return table
    wanted = np.linspace(table[1, 0], table[1, -1], MAX_ENTRIES)
    # A heavily tied value needs its neighbours too, or interpolation would blur its jump.
    tied = np.flatnonzero(counts > 2 * counts.sum() / MAX_ENTRIES)
    kept = np.r_[np.searchsorted(table[1], wanted), tied - 1, tied, tied + 1]
    return table[:, np.unique(kept.clip(0, len(values) - 1))]


def ranks(table: Floats, values: Floats) -> Floats:
    """Interpolated, constant beyond the training range, and NaN for NaN."""
    return np.interp(values, table[0], table[1])


def values_at(table: Floats, ranks: Floats) -> Floats:
    """The inverse of `ranks`."""
    return np.interp(ranks, table[1], table[0])


def levels_at(table: Floats, ranks: Floats) -> Floats:
    """The inverse of the distribution function, for a table that holds every value."""
    starts = list(accumulate(table[1, :-1], lambda start, middle: 2 * middle - start, initial=0.0))
    return table[0, np.searchsorted(starts, ranks, "right") - 1]
