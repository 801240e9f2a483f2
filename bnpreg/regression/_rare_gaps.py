"""Prediction under patterns of missing cells that training seldom showed.

The gated mixture learns what a common pattern does to y. For a rare one it cannot, so a share
of the draws fill the cells at random from the working model instead.
"""

import numpy as np
from scipy.special import ndtr

from bnpreg._typing import Floats, Plain
from bnpreg.regression._gated_features import LEVEL, RANK, expand
from bnpreg.regression._ranks import values_at
from bnpreg.regression._working_model import fill, perturbations


def learn_gaps(X: Floats, design: Plain, c: float) -> Plain:
    """Count the training rows that lack each pair of local columns, and each number of them."""
    missing = np.isnan(X[:, design["local"]])
    gappy = missing[missing.any(axis=1)].astype(np.float32)
    exactly = np.bincount(missing.sum(axis=1), minlength=missing.shape[1] + 1)
    return {
        "local": design["local"],
        "pairs": gappy.T @ gappy,
        "at_least": exactly[::-1].cumsum()[::-1],
        "singles": np.where(
            [table.shape[1] > 1 for table in design["ranks"]], np.isnan(X).sum(axis=0), np.inf
        ),
        "c": c,
    }


def rarity(gaps: Plain, X: Floats) -> Floats:
    """The share of draws that should impute: 1 for a new pattern, near 0 for a common one."""
    missing = np.isnan(X)
    local = missing[:, gaps["local"]]
    both = local[:, :, None] & local[:, None, :]
    seen = np.minimum.reduce(
        [
            np.where(missing, gaps["singles"], np.inf).min(axis=1),
            np.where(both, gaps["pairs"], np.inf).min(axis=(1, 2), initial=np.inf),
            np.where(local.any(axis=1), gaps["at_least"][local.sum(axis=1)], np.inf),
        ]
    )
    return gaps["c"] / (gaps["c"] + seen)


def imputations(design: Plain, X: Floats, noise: Floats) -> Floats:
    """Complete copies of X, one after another: one per row of standard normal `noise`."""
    model, p = design["working_model"], X.shape[1]
    A = expand(design, X)
    A = fill(model, A) + perturbations(model, A, noise[:, p:]).transpose(1, 0, 2)
    columns, kinds, details = design["terms"].T
    copies = np.repeat(X[None], len(noise), axis=0)
    for j in np.flatnonzero(np.isnan(X).any(axis=0)).tolist():
        table, own = design["ranks"][j], columns == j
        if table.shape[1] < 2:
            continue
        levels = np.flatnonzero(own & (kinds == LEVEL))
        if len(levels) > 1:
            values = details[levels][A[..., levels].argmax(axis=2)]
        elif len(levels):
            values = np.where(A[..., levels[0]] > 0.5, *table[0])
        else:
            rank = A[..., own & (kinds == RANK)][..., 0] if own.any() else ndtr(noise[:, j, None])
            values = values_at(table, rank)
            values = values.round() if design["n_levels"][j] else values
        copies[..., j] = np.where(np.isnan(X[:, j]), values, X[:, j])
    return copies.reshape(-1, p)
