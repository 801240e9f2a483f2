"""Bayesian nonparametric density regression."""

from importlib.metadata import version

from bnpreg._inputs import ExtrapolationWarning, censored
from bnpreg.regression.lddp import LDDPRegressor

__all__ = [
    "ExtrapolationWarning",
    "LDDPRegressor",
    "censored",
]

__version__ = version("bnpreg")
