"""The joint model's priors and sampler."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval

from bnpreg._inputs import Training
from bnpreg._samplers.blocked import BlockedSampler
from bnpreg._samplers.experts.joint_normal import JointNormalExpert
from bnpreg._samplers.gates.categorical import CategoricalGate, level_slots
from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate
from bnpreg._samplers.sampler import Sampler
from bnpreg._samplers.split_merge import SplitMerge
from bnpreg._samplers.vector_rows import VectorRows
from bnpreg._typing import Floats, Ints, Plain
from bnpreg.regression._base.priors import (
    AUTO,
    POSITIVE,
    fixed_or_gamma,
    is_auto,
    prior_matrix,
    prior_vector,
    wishart_df,
)
from bnpreg.regression._base.run_length import affordable_run
from bnpreg.regression._base.vector_rows import vector_rows_builder

MAX_NUMERIC = 100  # every draw stores a square matrix of this size for each component
MAX_COMPONENTS = 100
N_SPLIT_MERGE = 2  # proposals in each sweep

JOINT_CONSTRAINTS = {
    "location": [AUTO, Real, "array-like"],
    "location_covariance": [AUTO, POSITIVE, "array-like", None],
    "shrinkage": [POSITIVE, None],
    "shrinkage_prior": [AUTO, "array-like"],
    "covariance_df": [AUTO, POSITIVE],
    "covariance_scale": [AUTO, POSITIVE, "array-like"],
    "covariance_scale_df": [AUTO, POSITIVE, None],
    "level_prior": [POSITIVE],
    "nugget": [Interval(Real, 0, None, closed="left")],
}


@dataclass(kw_only=True, repr=False, eq=False)
class JointPriors:
    """The base measure of the joint model, which doc/joint.md documents."""

    location: Any = "auto"
    location_covariance: Any = "auto"
    shrinkage: float | None = None
    shrinkage_prior: Any = "auto"
    covariance_df: Any = "auto"
    covariance_scale: Any = "auto"
    covariance_scale_df: Any = "auto"
    level_prior: float = 0.5
    nugget: float = 0.005


def learn_design(model: Any, data: Training) -> Plain:
    """Read the `JointPriors` and the concentration of `model`."""
    numeric = np.flatnonzero(data.n_levels == 0)
    if len(numeric) > MAX_NUMERIC:
        raise ValueError(
            f'likelihood="joint" takes at most {MAX_NUMERIC} numeric columns, but X has '
            f"{len(numeric)}. Select columns, or use the default likelihood."
        )
    values = np.ma.masked_invalid(np.column_stack([data.X[:, numeric], data.y]))
    is_covariate = np.arange(values.shape[1]) < len(numeric)
    varies = values.ptp(axis=0).filled(0) > 0
    variance = np.where(varies, values.var(axis=0).filled(1), 1)
    # A constant column says nothing, yet would reward large components without bound.
    kept = varies | ~is_covariate
    square, d = np.ix_(kept, kept), int(kept.sum())

    # The responses' ties are handled by their intervals.
    ties = np.full(len(variance), 1e-10)
    ties[is_covariate] = [_tie_probability(data.X[:, j]) for j in numeric]

    location = prior_vector(model, "location", values.mean(axis=0).filled(0), positive=False)
    shrinkage, (shape, rate) = fixed_or_gamma(model, "shrinkage", (1, 2))
    atoms = {
        "location": location[kept],
        "location_covariance": None
        if model.location_covariance is None
        else prior_matrix(model, "location_covariance", variance)[square],
        "shrinkage": shrinkage,
        "shrinkage_shape": shape,
        "shrinkage_rate": rate,
        "df": wishart_df(model, "covariance_df", d),
        "scale": prior_matrix(model, "covariance_scale", variance / 2)[square],
        "scale_df": wishart_df(model, "covariance_scale_df", d),
        "nugget": (model.nugget * variance * ties)[kept],
    }
    categorical = np.flatnonzero(data.n_levels > 1)
    return {
        "likelihood": "joint",
        "numeric": numeric[varies[is_covariate]],
        "categorical": categorical,
        "n_levels": data.n_levels[categorical],
        "atoms": atoms,
        "level_prior": model.level_prior,
        "n_components": MAX_COMPONENTS if is_auto(model.max_components) else model.max_components,
        "concentration": fixed_or_gamma(model, "concentration", (2, 2)),
    }


def _tie_probability(column: Floats) -> float:
    """The chance that two observed cells, drawn with replacement, are equal."""
    counts = np.unique(column[~np.isnan(column)], return_counts=True)[1]
    return float(counts @ counts / max(counts.sum(), 1) ** 2)


def run_lengths(data: Training) -> dict[str, int]:
    d = np.sum(data.n_levels == 0) + data.y[0].size
    return affordable_run(len(data.y) * (60 + d * d) + 5 * d**3)


def sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
    X, slots = split_columns(design, data.X)
    make_rows = vector_rows_builder(design["n_components"], data)
    return partial(
        _sampler, design, make_rows, X, slots, partial(_nearest_seeds, design, X, data.y)
    )


def split_columns(design: Plain, X: Floats) -> tuple[Floats, Any]:
    """The numeric columns, and the slots of the categorical ones."""
    slots = level_slots(X[:, design["categorical"]], design["n_levels"])
    return np.ascontiguousarray(X[:, design["numeric"]]), slots


def _sampler(
    design: Plain,
    make_rows: Callable[[], VectorRows],
    X: Floats,
    slots: Any,
    start: Callable[[np.random.Generator], Ints],
    chain: int,
) -> Sampler:
    size, rows = design["n_components"], make_rows()
    gate = DirichletProcessGate(size, *design["concentration"])
    levels = CategoricalGate(size, slots, design["n_levels"], design["level_prior"])
    expert = JointNormalExpert(size, X, design["atoms"])
    move = SplitMerge(rows, gate, levels, expert, N_SPLIT_MERGE)
    return BlockedSampler(rows, [move, gate, levels, expert], start)


def _nearest_seeds(design: Plain, X: Floats, y: Floats, rng: np.random.Generator) -> Ints:
    """First labels: the nearest of a few random rows."""
    values = np.ma.masked_invalid(np.column_stack([X, y]))
    values = ((values - values.mean(axis=0)) / values.std(axis=0)).filled(0)
    size = np.clip(np.sqrt(len(y) / values.shape[1]), 1, min(30, design["n_components"]))
    seeds = rng.choice(values, int(size))
    return np.argmax(values @ seeds.T - np.sum(seeds**2, axis=1) / 2, axis=1)
