"""Bayesian nonparametric density regression."""

from importlib.metadata import version

from bnpreg import plot, posterior, spacetime
from bnpreg._inputs import ExtrapolationWarning, censored
from bnpreg.regression.conditional import ConditionalDensityRegressor
from bnpreg.regression.enriched import EnrichedDPRegressor
from bnpreg.regression.lddp import LDDPRegressor
from bnpreg.regression.stick_breaking import StickBreakingRegressor
from bnpreg.regression.weighted import WeightedMixtureRegressor

__all__ = [
    "ConditionalDensityRegressor",
    "EnrichedDPRegressor",
    "ExtrapolationWarning",
    "LDDPRegressor",
    "StickBreakingRegressor",
    "WeightedMixtureRegressor",
    "censored",
    "plot",
    "posterior",
    "spacetime",
]

__version__ = version("bnpreg")
