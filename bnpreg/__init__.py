"""Bayesian nonparametric density regression."""

from importlib.metadata import version

from bnpreg import plot, posterior
from bnpreg._inputs import ExtrapolationWarning, censored
from bnpreg.regression.lddp import LDDPRegressor

__all__ = [
    "ExtrapolationWarning",
    "LDDPRegressor",
    "censored",
    "plot",
    "posterior",
]

__version__ = version("bnpreg")
