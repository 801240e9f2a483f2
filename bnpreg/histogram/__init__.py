"""Histogram smoothing with Markovian stick-breaking priors (Lippitt and Sethuraman)."""

from bnpreg.histogram.binned import SmoothHistogram
from bnpreg.histogram.categorical import MarkovStickBreaking
from bnpreg.histogram.generators import Generator, cycle, dirichlet, from_adjacency, path, product
from bnpreg.histogram.prior import Prior

__all__ = [
    "Generator",
    "MarkovStickBreaking",
    "Prior",
    "SmoothHistogram",
    "cycle",
    "dirichlet",
    "from_adjacency",
    "path",
    "product",
]
