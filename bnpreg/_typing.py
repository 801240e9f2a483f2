"""Type aliases shared by the whole package."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

Arrays = dict[str, NDArray[Any]]
"""Named plain arrays: a sampler's state, one draw, or stacked draws."""

Plain = dict[str, Any]
"""Arrays, numbers, strings and containers of them: all that a fitted model may store."""

Components = tuple[Floats, Floats, Floats]
"""Weights, means and standard deviations, each broadcastable to (rows, draws, components).

Weights sum to 1 over the last axis. A component of weight 0 is padding: its mean and standard
deviation are finite but arbitrary, and the latter may be 0.
"""
