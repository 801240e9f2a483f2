"""Plots. They need matplotlib, which ``pip install "bnpreg[plot]"`` installs.

Each function draws on `ax`, or on a new figure if that is None, and returns the axes.
"""

from bnpreg.plot._axes import ribbon
from bnpreg.plot._causal import arm_survival, balance, hazard_ratio
from bnpreg.plot._checks import calibration, comparison
from bnpreg.plot._conditional import conditional, quantiles
from bnpreg.plot._contours import contours
from bnpreg.plot._curves import density, survival
from bnpreg.plot._forecast import fan_chart
from bnpreg.plot._histogram import histogram
from bnpreg.plot._posterior import coclustering, relevance, trace

__all__ = [
    "arm_survival",
    "balance",
    "calibration",
    "coclustering",
    "comparison",
    "conditional",
    "contours",
    "density",
    "fan_chart",
    "hazard_ratio",
    "histogram",
    "quantiles",
    "relevance",
    "ribbon",
    "survival",
    "trace",
]
