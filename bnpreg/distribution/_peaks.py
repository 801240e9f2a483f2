"""Modes and highest-density regions, found on a fine grid that follows each row's shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnpreg._typing import Floats
from bnpreg.distribution._law import Law

POINT_MASS_WIDTH = 0.25  # in standard deviations, when it is compared with a density


def mode(law: Law) -> Floats:
    law = law.smoothed().tabulated()
    grid = law.edges(16)
    heights = _heights_of_masses(law, law.mass(grid))
    heaviest, density = _best(grid, heights), law.density(grid)
    for _ in range(5):
        peak = _best(grid, density)
        low = np.max(grid, axis=1, where=grid < peak, initial=-np.inf).clip(grid[:, 0])
        high = np.min(grid, axis=1, where=grid > peak, initial=np.inf).clip(max=grid[:, -1])
        grid = np.sort(np.hstack([np.linspace(low, high, 24, axis=1), peak]), axis=1)
        density = law.density(grid)
    is_mass = heights.max(axis=1) > density.max(axis=1)
    return np.where(is_mass, heaviest[:, 0], _best(grid, density)[:, 0])


def densest_regions(law: Law, level: float) -> NDArray[Any]:
    """Lower a threshold on the density until what lies above it holds `level` of the mass."""
    law = law.smoothed().tabulated()
    grid = law.edges(32)
    is_new = np.diff(grid, prepend=-np.inf) > 0
    masses = is_new * law.mass(grid)
    heights = _heights_of_masses(law, masses)
    cell_masses = (np.diff(law.cdf(grid)) - masses[:, 1:]).clip(0)
    # Each cell's density is taken as linear, from just inside its ends since it may jump there.
    inset = 1e-6 * np.diff(grid)
    left, right = law.density(grid[:, :-1] + inset), law.density(grid[:, 1:] - inset)
    top, bottom = np.maximum(left, right), np.minimum(left, right)

    def shares_above(threshold: Floats) -> Floats:
        return np.nan_to_num((top - threshold) / (top - bottom)).clip(0, 1)

    high = np.maximum(top.max(axis=1, initial=0), heights.max(axis=1))[:, None]
    low = high * 1e-30
    for _ in range(32):
        middle = np.sqrt(low) * np.sqrt(high)
        shares = shares_above(middle)
        shares *= (2 * top - shares * (top - bottom)) / (top + bottom + 1e-300)
        held = np.sum(shares * cell_masses, 1) + np.sum(masses, 1, where=heights >= middle)
        enough = held[:, None] >= level
        low, high = np.where(enough, middle, low), np.where(enough, high, middle)

    shares, chosen = shares_above(low), heights >= low
    gaps = np.diff(grid) * (1 - shares)
    starts = np.where(left < right, grid[:, :-1] + gaps, grid[:, :-1])
    stops = np.where(left < right, grid[:, 1:], grid[:, 1:] - gaps)
    regions = np.empty(len(grid), dtype=object)
    for i in range(len(grid)):
        points, inside = grid[i, is_new[i]], chosen[i, is_new[i]]
        runs = inside[:-1] & inside[1:] & ~top[i].any()  # neighbours on a discrete scale
        regions[i] = _union(
            np.concatenate([starts[i, shares[i] > 0], points[inside], points[:-1][runs]]),
            np.concatenate([stops[i, shares[i] > 0], points[inside], points[1:][runs]]),
        )
    return regions


def _heights_of_masses(law: Law, masses: Floats) -> Floats:
    if not masses.any():
        return masses
    spread = np.sqrt(law.var())[:, None]
    return masses / np.where(spread > 0, POINT_MASS_WIDTH * spread, 1e-300)


def _best(grid: Floats, heights: Floats) -> Floats:
    return np.take_along_axis(grid, heights.argmax(axis=1, keepdims=True), axis=1)


def _union(starts: Floats, stops: Floats) -> Floats:
    starts, stops = np.sort(starts), np.sort(stops)
    apart = starts[1:] > stops[:-1]
    return np.column_stack([starts[np.r_[True, apart]], stops[np.r_[apart, True]]])
