"""Plots. They need matplotlib, which ``pip install "bnpreg[plot]"`` installs.

Each function draws on `ax`, or on a new figure if that is None, and returns the axes.
"""

from bnpreg.plot._axes import ribbon
from bnpreg.plot._checks import calibration, comparison
from bnpreg.plot._conditional import conditional, quantiles
from bnpreg.plot._curves import density, survival
from bnpreg.plot._posterior import coclustering, relevance, trace

__all__ = [
    "calibration",
    "coclustering",
    "comparison",
    "conditional",
    "density",
    "quantiles",
    "relevance",
    "ribbon",
    "survival",
    "trace",
]
