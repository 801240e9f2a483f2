"""Bayesian nonparametric density regression."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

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
    "causal",
    "censored",
    "distribution",
    "doubly_censored",
    "grouped",
    "histogram",
    "metrics",
    "model_selection",
    "plot",
    "posterior",
    "predict_distribution",
    "spacetime",
]

__version__ = version("bnpreg")

# Names load on first use, so nobody waits for the models they do not need. Those of `__all__`
# that are not listed here are modules.
_HOMES = {
    "ConditionalDensityRegressor": "regression.conditional",
    "Distribution": "distribution",
    "EnrichedDPRegressor": "regression.enriched",
    "ExtrapolationWarning": "_inputs",
    "LDDPRegressor": "regression.lddp",
    "PPMxRegressor": "regression.ppmx",
    "StackingDensityRegressor": "ensemble",
    "StickBreakingRegressor": "regression.stick_breaking",
    "VDLRegRegressor": "regression.vdlreg",
    "WeightedMixtureRegressor": "regression.weighted",
    "censored": "_inputs",
    "doubly_censored": "_inputs.doubly_censored",
    "predict_distribution": "_unwrap",
}

if TYPE_CHECKING:
    from bnpreg import (
        baselines,
        causal,
        distribution,
        grouped,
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
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'bnpreg' has no attribute {name!r}")
        if name not in _HOMES:
            return import_module(f"bnpreg.{name}")
        return getattr(import_module(f"bnpreg.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
