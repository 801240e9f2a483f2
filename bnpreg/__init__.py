"""Bayesian nonparametric density regression."""

from importlib.metadata import version

from bnpreg._inputs import ExtrapolationWarning, censored

__all__ = [
    "ExtrapolationWarning",
    "censored",
]

__version__ = version("bnpreg")
