"""A tiny example of every public estimator, for promises that hold whatever `fit` takes."""

import pickle
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone

import bnpreg
from battery.tables import EFFECTS, simulate
from bnpreg import baselines, causal, grouped, histogram, spacetime

RUN = {"n_chains": 2, "n_warmup": 3, "n_draws": 2, "thin": 1, "random_state": 0}
X, Y = simulate(30, missing=0.1)

# Saved models hold their answers at these points, so the points must not change.
ROWS = pd.DataFrame(
    {"a": [-1, 0.5, np.nan, np.nan], "b": [0.3, np.nan, 1, np.nan], "g": ["north", "west"] * 2}
)
POINTS = np.array([-1.0, 0.0, 1.0])


def public_estimators():
    """The estimator classes that `bnpreg` and its public top-level modules offer."""
    names = [f"bnpreg.{m.name}" for m in pkgutil.iter_modules(bnpreg.__path__) if m.name[0] != "_"]
    modules = map(import_module, ["bnpreg", *names])
    offered = [getattr(m, name) for m in modules for name in getattr(m, "__all__", ())]
    return {kind for kind in offered if isinstance(kind, type) and issubclass(kind, BaseEstimator)}


def _fresh(data):
    """A dataframe's index remembers its views and copies, which would look like a leak."""
    return pickle.loads(pickle.dumps(data))


def describe(distribution):
    return np.array([distribution.mean(), *map(distribution.cdf, POINTS)])


@dataclass
class Example:
    estimator: BaseEstimator
    data: tuple = (X, Y)
    predict: Callable = lambda model: describe(model.predict_distribution(_fresh(ROWS)))

    def fit(self):
        return clone(self.estimator).fit(*_fresh(self.data))


def _regressor(kind, **parameters):
    return Example(kind(**RUN, **parameters))


EXAMPLES = {
    "conditional": _regressor(bnpreg.ConditionalDensityRegressor),
    "conditional_joint": _regressor(bnpreg.ConditionalDensityRegressor, likelihood="joint"),
    "enriched": _regressor(bnpreg.EnrichedDPRegressor),
    "lddp": _regressor(bnpreg.LDDPRegressor),
    "lddp_counts": Example(bnpreg.LDDPRegressor(**RUN), (X, np.exp(Y).round())),
    "lddp_gp": _regressor(bnpreg.LDDPRegressor, atoms="gp"),
    "ppmx": _regressor(bnpreg.PPMxRegressor),
    "stick_breaking": _regressor(bnpreg.StickBreakingRegressor),
    "stick_breaking_kernel": _regressor(bnpreg.StickBreakingRegressor, weights="kernel"),
    "stick_breaking_order": _regressor(bnpreg.StickBreakingRegressor, weights="order"),
    "vdlreg": _regressor(bnpreg.VDLRegRegressor),
    "weighted": _regressor(bnpreg.WeightedMixtureRegressor),
    "hierarchical_dp": _regressor(grouped.HierarchicalDPRegressor, group="g"),
    "hierarchical_mixture": _regressor(grouped.HierarchicalMixtureRegressor, group="g"),
    "nested_dp": _regressor(grouped.NestedDPRegressor, group="g"),
    "normalized_measure": _regressor(grouped.NormalizedMeasureRegressor, group="g"),
    "stochastic_order": _regressor(
        grouped.StochasticOrderRegressor, group="g", order=list(EFFECTS)
    ),
    "dynamic": Example(
        spacetime.DynamicDDPRegressor(time="a", **RUN), (X.assign(a=np.arange(30) % 4 - 2), Y)
    ),
    "stacking": Example(
        bnpreg.StackingDensityRegressor(
            [("lddp", bnpreg.LDDPRegressor(**RUN)), ("ppmx", bnpreg.PPMxRegressor(**RUN))],
            random_state=0,
        )
    ),
    "bart": Example(baselines.BARTRegressor(n_trees=3, n_draws=4, random_state=0)),
    "autoregressive": Example(
        spacetime.AutoregressiveDDP(bnpreg.LDDPRegressor(**RUN)),
        (Y,),
        lambda model: describe(model.forecast()),
    ),
    "spatial": Example(
        spacetime.SpatialDDP(**RUN),
        (np.linspace(-2, 2, 5), Y.reshape(6, 5)),
        lambda model: describe(model.predict_distribution(POINTS + 0.3)),
    ),
    "synthetic_control": Example(
        causal.SyntheticControl(**RUN),
        (pd.concat([X, X[:10]]), np.append(Y, Y[:10] + 1), np.arange(40) >= 30),
        lambda model: describe(model.outcome_distribution()),
    ),
    "smooth_histogram": Example(
        histogram.SmoothHistogram(6, range=(-5, 5), strength=2.0, random_state=0),
        (Y[:8],),
        lambda model: model.score_samples(POINTS),
    ),
    "markov_stick_breaking": Example(
        histogram.MarkovStickBreaking(histogram.path(4, 3.0), random_state=0),
        ([0, 0, 2, 0, 2],),
        lambda model: np.append(model.score_samples([0, 1, 3]), model.moment([1, 0, 1, 0])),
    ),
}

_BART = pytest.mark.skipif(not find_spec("stochtree"), reason="needs stochtree")
NAMES = [pytest.param(name, marks=_BART) if name == "bart" else name for name in EXAMPLES]
