"""Bayesian nonparametric density regression."""

from importlib.metadata import version

from bnpreg import (
    baselines,
    distribution,
    histogram,
    metrics,
    model_selection,
    plot,
    posterior,
    spacetime,
)
from bnpreg._inputs import ExtrapolationWarning, censored
from bnpreg._inputs.doubly_censored import doubly_censored
from bnpreg._unwrap import predict_distribution
from bnpreg.distribution import Distribution
from bnpreg.ensemble import StackingDensityRegressor
from bnpreg.regression.conditional import ConditionalDensityRegressor
from bnpreg.regression.enriched import EnrichedDPRegressor
from bnpreg.regression.lddp import LDDPRegressor
from bnpreg.regression.ppmx import PPMxRegressor
from bnpreg.regression.stick_breaking import StickBreakingRegressor
from bnpreg.regression.vdlreg import VDLRegRegressor
from bnpreg.regression.weighted import WeightedMixtureRegressor

__all__ = [
    "ConditionalDensityRegressor",
    "Distribution",
    "EnrichedDPRegressor",
    "ExtrapolationWarning",
    "LDDPRegressor",
    "PPMxRegressor",
    "StackingDensityRegressor",
    "StickBreakingRegressor",
    "VDLRegRegressor",
    "WeightedMixtureRegressor",
    "baselines",
    "censored",
    "distribution",
    "doubly_censored",
    "histogram",
    "metrics",
    "model_selection",
    "plot",
    "posterior",
    "predict_distribution",
    "spacetime",
]

__version__ = version("bnpreg")
