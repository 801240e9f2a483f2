"""A location and scale that wild values do not disturb."""

import numpy as np

from bnpreg._typing import Floats


def fences(ordered: Floats, n_spans: float) -> tuple[float, float]:
    """The points `n_spans` times the 1–99% span beyond that span, for sorted values.

    At least one value is left out at each end, so that a small sample can have an outlier.
    Ties count once if that leaves enough values, so that many zeros do not make the rest wild.
    """
    distinct = ordered[np.concatenate([[True], ordered[1:] > ordered[:-1]])]
    if len(distinct) >= 10:
        ordered = distinct
    if len(ordered) < 10:
        return -np.inf, np.inf
    trimmed = max(1, len(ordered) // 100)
    low, high = ordered[trimmed], ordered[-1 - trimmed]
    if low == high:
        return -np.inf, np.inf
    return float(low - n_spans * (high - low)), float(high + n_spans * (high - low))


def tame_moments(ordered: Floats, low: float, high: float) -> tuple[float, float]:
    """Mean and standard deviation of the sorted values within the fences; 0 if they are equal."""
    tame = ordered[ordered.searchsorted(low) : ordered.searchsorted(high, "right")]
    span = tame[-1] - tame[0]
    if span == 0:
        return float(tame[0]), 0.0
    unit = (tame - tame[0]) / span  # so that squares neither overflow nor vanish
    return float(tame[0] + span * unit.mean()), float(span * unit.std())


def compress(values: Floats, low: Floats, high: Floats) -> Floats:
    """Pull values beyond the fences close to them, smoothly and keeping their order."""
    inside = np.clip(values, low, high)
    excess, unit = values - inside, (high - low) / 5
    return inside + np.sign(excess) * unit * np.log1p(np.log1p(np.abs(excess) / unit))
