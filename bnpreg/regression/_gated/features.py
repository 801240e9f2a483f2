"""Covariates as the gated mixture sees them.

A numeric column gives its standard score z, its standardised mid-rank r, and r². One with few
values may be a code, so it gives an indicator of each, interpolated, in place of r². A categorical
column gives indicators. Only the *local* columns reach the gate and the experts; every column
may have an additive term.
"""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from bnpreg._inputs import Training
from bnpreg._typing import Bools, Floats, Ints, Plain
from bnpreg.regression._gated.additive_terms import learn_terms, positions
from bnpreg.regression._gated.ranks import learn_ranks, ranks
from bnpreg.regression._working_model import fill, fit_working_model

SCORE, RANK, SQUARE, LEVEL, VALUE = range(5)
MAX_VALUES, ROWS_PER_VALUE = 6, 30
MIN_LOCAL_COLUMNS, MAX_LOCAL_COLUMNS, ROWS_PER_LOCAL_COLUMN = 8, 20, 30
MAX_GATE_FEATURES = 48  # a sweep costs their square; more predict no better
MIN_GAPS = 5  # fewer missing cells than this cannot teach what missing means
SAMPLE_SIZE = 20_000

# (column, kind, detail): an indicator's level, or whether a rank differs from its score
Term = tuple[int, int, int]


class Features(NamedTuple):
    """Rows first. The gate's and the experts' features start with a constant."""

    gate: Floats
    expert: Floats
    positions: Floats


def learn_features(data: Training, rng: np.random.Generator) -> Plain:
    """Fix the map from encoded rows to their features."""
    if len(data.y) > SAMPLE_SIZE:
        data = data.take(rng.choice(len(data.y), SAMPLE_SIZE, replace=False))
    tables = [learn_ranks(column) for column in data.X.T]
    varying = np.array([table.shape[1] > 1 for table in tables])
    offered = {j: _terms(j, data, tables[j]) for j in np.flatnonzero(varying).tolist()}
    local = _screen(data, offered, rng)
    terms = np.array([t for j in offered if local[j] for t in offered[j]], np.intp).reshape(-1, 3)
    design = {"ranks": tables, "n_levels": data.n_levels, "local": local, "terms": terms}
    design["working_model"] = fit_working_model(expand(design, data.X))
    design["flagged"], design["flag_rates"] = _flagged(np.isnan(data.X) & local)
    free = varying & ~np.isin(np.arange(len(tables)), terms[terms[:, 1] == VALUE, 0])
    return design | {"additive": learn_terms(data, tables, free, local)}


def features(design: Plain, X: Floats) -> Features:
    """The features of encoded rows; a missing cell takes its mean given the rest of its row."""
    model, (_, kinds, details) = design["working_model"], design["terms"].T
    A = fill(model, expand(design, X)) - model["mean"]
    A /= np.where((kinds >= LEVEL) | (model["scale"] == 0), 1, model["scale"])
    one, flags = np.ones((len(X), 1)), np.isnan(X[:, design["flagged"]]) - design["flag_rates"]
    for_expert = (kinds == SCORE) | (kinds >= LEVEL) | (kinds == RANK) & (details == 1)
    return Features(
        gate=np.hstack([one, A[:, kinds != SCORE], flags]),
        expert=np.hstack([one, A[:, for_expert], flags]),
        positions=positions(design["additive"], design["ranks"], X),
    )


def expand(design: Plain, X: Floats) -> Floats:
    """One column per term, NaN where its covariate is missing."""
    A = np.empty((len(design["terms"]), len(X)))
    for t, (j, kind, detail) in enumerate(design["terms"].tolist()):
        if kind == SCORE:
            A[t] = X[:, j]
        elif kind == RANK:
            A[t] = ranks(design["ranks"][j], X[:, j])
        elif kind == SQUARE:
            A[t] = (A[t - 1] - 0.5) ** 2
        elif kind == VALUE:
            values = design["ranks"][j][0]
            A[t] = np.interp(X[:, j], values, values == values[detail])
        else:
            A[t] = np.where(np.isnan(X[:, j]), np.nan, X[:, j] == detail)
    return A.T


def _terms(j: int, data: Training, table: Floats) -> list[Term]:
    values = table[0]
    if data.n_levels[j]:
        return [(j, LEVEL, int(level)) for level in (values if len(values) > 2 else values[:1])]
    seen = data.X[~np.isnan(data.X[:, j]), j]
    if 3 < len(values) <= min(MAX_VALUES, len(seen) // ROWS_PER_VALUE):
        return [(j, SCORE, 0), (j, RANK, 0), *((j, VALUE, v) for v in range(len(values)))]
    differs = np.corrcoef(seen, ranks(table, seen))[0, 1] < 0.99
    return [(j, SCORE, 0), (j, RANK, int(differs)), (j, SQUARE, 0)][: len(values)]


def _flagged(missing: Bools) -> tuple[Ints, Floats]:
    """Columns that get an indicator of being missing, one per pattern, and their rates."""
    often = np.flatnonzero(missing.sum(axis=0) >= MIN_GAPS).tolist()
    flagged = np.array(sorted({missing[:, j].tobytes(): j for j in often}.values()), np.intp)
    return flagged, missing[:, flagged].mean(axis=0)


def _screen(data: Training, terms: dict[int, list[Term]], rng: np.random.Generator) -> Bools:
    """The local columns: all that vary, or on a wide table those that randomised trees use most."""
    columns = range(data.X.shape[1])
    widths = np.array([sum(kind != SCORE for _, kind, _ in terms.get(j, [])) for j in columns])
    room = np.clip(len(data.y) // ROWS_PER_LOCAL_COLUMN, MIN_LOCAL_COLUMNS, MAX_LOCAL_COLUMNS)
    if len(terms) <= room and widths.sum() <= MAX_GATE_FEATURES:
        return widths > 0
    rows = rng.permutation(len(data.y))[:4000]
    forest = ExtraTreesRegressor(
        40, min_samples_leaf=5, max_features=0.5, random_state=int(rng.integers(2**31))
    )
    importance = forest.fit(data.X[rows], data.y[rows]).feature_importances_
    local = np.zeros(len(widths), bool)
    # A category of many levels must earn the room that it takes.
    for j in np.argsort(-importance / np.sqrt(widths.clip(2)), kind="stable"):
        if local.sum() < room and widths[local].sum() + widths[j] <= MAX_GATE_FEATURES:
            local[j] = j in terms
    return local
