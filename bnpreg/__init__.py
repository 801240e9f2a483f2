"""Bayesian nonparametric density regression."""

from importlib.metadata import version

__version__ = version("bnpreg")
