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

HALF_SEEN = 10  # at this many similar training rows, half of the draws impute


def learn_gaps(X: Floats, design: Plain, rng: np.random.Generator) -> Plain:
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
        "seed": int(rng.integers(2**63)),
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
    return HALF_SEEN / (HALF_SEEN + seen)


def imputing_noise(gaps: Plain, design: Plain, n_draws: int) -> tuple[Floats, Floats]:
    """For each draw, the share above which it imputes, and its noise. Both are fixed by the fit."""
    rng = np.random.default_rng(gaps["seed"])
    turns = (rng.permutation(n_draws) + 0.5) / n_draws
    return turns, rng.standard_normal((n_draws, len(design["ranks"]) + len(design["terms"])))


def imputations(design: Plain, X: Floats, noise: Floats) -> Floats:
    """Completed copies of X, of shape (draws, rows, columns): one per row of `noise`."""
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
    return copies
