"""Plots. They need matplotlib, which ``pip install "bnpreg[plot]"`` installs.

Each function draws on `ax`, or on a new figure if that is None, and returns the axes.
"""

from bnpreg.plot._axes import ribbon

__all__ = [
    "ribbon",
]
