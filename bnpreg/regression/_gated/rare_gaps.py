"""Prediction under patterns of missing cells that training seldom showed.

The gated mixture learns what a common pattern does to y. For a rare one it cannot, so a share
of the draws fill the cells at random from the working model instead.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from bnpreg._typing import Floats, Ints, Plain
from bnpreg.regression._gated.features import LEVEL, MAX_VALUES, RANK, expand
from bnpreg.regression._gated.ranks import levels_at, values_at
from bnpreg.regression._working_model import cell_variances, fill, perturbations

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
    """For each cell, the share of draws that should fill it; 0 where it is observed.

    A row's gaps are taken from the commonest to the rarest, and each is judged together with
    those before it. So a rare gap does not erase what a common one tells.
    """
    seen = np.where(np.isnan(X), gaps["singles"], np.inf)
    missing, pairs = np.isnan(X[:, gaps["local"]]), gaps["pairs"]
    # A gap that training showed only together with another is new without it.
    alone = np.where(missing[:, None], np.inf, pairs.diagonal()[:, None] - pairs)
    own = np.minimum(alone.min(axis=2, initial=np.inf), pairs.diagonal())
    order = np.argsort(np.where(missing, -own, np.inf), axis=1, kind="stable")
    earlier = np.tri(len(pairs), dtype=bool)
    together = np.where(earlier, pairs[order[:, :, None], order[:, None]], np.inf)
    counts = np.minimum(together.min(axis=2, initial=np.inf), gaps["at_least"][1:])
    counts = np.minimum.accumulate(np.minimum(counts, np.take_along_axis(own, order, 1)), axis=1)
    counts = np.take_along_axis(counts, order.argsort(axis=1), 1)
    seen[:, gaps["local"]] = np.where(missing, counts, np.inf)
    shares = 1 / (1 + (seen / HALF_SEEN) ** 2)
    return np.maximum(shares, shares.max(axis=1, keepdims=True) * _blanked(gaps, X))


def _blanked(gaps: Plain, X: Floats) -> Floats:
    """For each gap, the chance that it was made by whatever made the row's rare ones.

    A row that shows next to nothing, as in a plot along one column, has been blanked. Its gaps
    then tell nothing, and each should stay only as often as it did in training.
    """
    varying = np.isfinite(gaps["singles"])
    missing = np.isnan(X) & varying
    beyond_two = (missing.sum(axis=1, keepdims=True) - 2) / max(varying.sum() - 3, 1)
    rates = np.where(varying, gaps["singles"], 0) / gaps["at_least"][0]
    blanks = (1 - rates) * missing * beyond_two.clip(0, 1) ** 2
    return blanks / np.maximum(blanks + rates, 1e-12)


def imputing_noise(gaps: Plain, design: Plain, n_draws: int) -> tuple[Floats, Floats]:
    """For each draw, the share above which it imputes, and its noise. Both are fixed by the fit."""
    rng = np.random.default_rng(gaps["seed"])
    turns = (rng.permutation(n_draws) + 0.5) / n_draws
    return turns, rng.standard_normal((n_draws, len(design["ranks"]) + len(design["terms"])))


def imputations(design: Plain, X: Floats, rows: Ints, noise: Floats, draws: Ints) -> Floats:
    """`X[rows]`, each completed with the line of `noise` that `draws` gives it."""
    model, p, copies = design["working_model"], X.shape[1], X[rows]
    if len(rows) == 0:
        return copies
    A = expand(design, X)
    means, variances = fill(model, A), cell_variances(model, A)
    used, line = np.unique(draws, return_inverse=True)
    shifts = perturbations(model, A, noise[used, p:])
    columns, kinds, details = design["terms"].T
    for j in np.flatnonzero(np.isnan(X).any(axis=0)).tolist():
        table, own, gaps = design["ranks"][j], columns == j, np.isnan(copies[:, j])
        if table.shape[1] < 2:
            continue
        i, s = rows[gaps], line[gaps]
        levels = np.flatnonzero(own & (kinds == LEVEL))
        indicators = means[i[:, None], levels] + shifts[i[:, None], s[:, None], levels]
        if len(levels) > 1:
            values = details[levels][indicators.argmax(axis=1)]
        elif len(levels):
            values = np.where(indicators[:, 0] > 0.5, *table[0])
        else:
            score = noise[used[s], j]
            if own.any():
                # A normal rank would pass 0 or 1, and give the column's most extreme value, in
                # 8% of draws. This one has the same mean, and is uniform if the row says nothing.
                [t] = np.flatnonzero(own & (kinds == RANK))
                stretch = np.sqrt(1 + variances[:, t] / model["scale"][t] ** 2)
                centres = stretch * ndtri(means[:, t].clip(1e-3, 1 - 1e-3))
                score = centres[i] + shifts[i, s, t] / model["scale"][t]
            stepped = design["n_levels"][j] or table.shape[1] <= MAX_VALUES
            values = (levels_at if stepped else values_at)(table, ndtr(score))
        copies[gaps, j] = values
    return copies
