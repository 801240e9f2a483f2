"""Bayesian nonparametric density regression."""

from importlib.metadata import version

from bnpreg import plot, posterior, spacetime
from bnpreg._inputs import ExtrapolationWarning, censored
from bnpreg.regression.conditional import ConditionalDensityRegressor
from bnpreg.regression.lddp import LDDPRegressor

__all__ = [
    "ConditionalDensityRegressor",
    "ExtrapolationWarning",
    "LDDPRegressor",
    "censored",
    "plot",
    "posterior",
    "spacetime",
]

__version__ = version("bnpreg")
