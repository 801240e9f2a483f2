"""Bases for functions of one covariate, given by their values at knots.

A numeric column has knots spaced evenly in a blend of rank and value, which resolves both its
crowded parts and its tails. A categorical one has a knot per level. A missing cell sits at one
more knot, where every function is 0.
"""

import numpy as np

from bnpreg._inputs import Training
from bnpreg._typing import Bools, Floats, Plain
from bnpreg.regression._gated.ranks import ranks, values_at

N_KNOTS, N_COSINES = 40, 12
VALUE_SHARE = 0.4  # of the blend


def learn_terms(data: Training, tables: list[Floats], varying: Bools, local: Bools) -> Plain:
    """Each term's "column", its "basis" of shape (function, knot), and the basis's "size"."""
    bases = {}
    for j in np.flatnonzero(varying).tolist():
        if data.n_levels[j]:
            if not local[j] and data.n_levels[j] <= N_KNOTS:
                bases[j] = _level_basis(data.X[:, j])
        elif tables[j].shape[1] > 2 or not local[j]:
            bases[j] = _cosine_basis(data.X[:, j], _blend(tables[j]), with_line=not local[j])
    sizes = np.array([len(basis) for basis in bases.values()], np.intp)
    padded = np.zeros((len(bases), sizes.max(initial=1), N_KNOTS + 2))
    for target, basis in zip(padded, bases.values(), strict=True):
        target[: len(basis), :N_KNOTS] = basis
    columns = np.array(list(bases), np.intp)
    return {"column": columns, "coded": data.n_levels[columns] > 0, "basis": padded, "size": sizes}


def positions(terms: Plain, tables: list[Floats], X: Floats) -> Floats:
    """Where each row lies among the knots of each term: shape (n, terms)."""
    result = X[:, terms["column"]]
    for t in np.flatnonzero(~terms["coded"]).tolist():
        result[:, t] = ranks(_blend(tables[terms["column"][t]]), result[:, t]) * (N_KNOTS - 1)
    return np.where(np.isnan(result), N_KNOTS, result)


def _blend(table: Floats) -> Floats:
    values, midranks = table
    straight = (values - values[0]) / (values[-1] - values[0])
    return np.stack([values, midranks + VALUE_SHARE * (straight - midranks)])


def _level_basis(codes: Floats) -> Floats:
    shares = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=N_KNOTS)
    return (np.eye(N_KNOTS) - shares[:, None] / shares.sum())[shares > 0]


def _cosine_basis(column: Floats, table: Floats, *, with_line: bool) -> Floats:
    """Cosines, less what a linear expert can fit, so that the two do not compete."""
    knots = np.linspace(0, 1, N_KNOTS)
    nearest = np.rint(ranks(table, column[~np.isnan(column)]) * (N_KNOTS - 1)).astype(np.intp)
    roots = np.sqrt(np.bincount(nearest, minlength=N_KNOTS) / len(nearest) + 1e-6)
    lines = np.stack([np.ones(N_KNOTS), values_at(table, knots)])
    order = np.arange(1, min(N_COSINES, table.shape[1] - 2) + 1)[:, None]
    cosines = np.cos(np.pi * order * knots) / np.maximum(order - 1, 1)
    cosines -= np.linalg.lstsq((lines * roots).T, (cosines * roots).T)[0].T @ lines
    if not with_line:
        return cosines
    line = lines[1] - lines[1] @ roots**2
    return np.vstack([4 * line / np.linalg.norm(line * roots), cosines])
