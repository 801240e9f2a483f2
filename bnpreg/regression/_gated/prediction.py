"""The gated mixture's components at new rows."""

from functools import cached_property

import numpy as np

from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.regression._gated.features import features
from bnpreg.regression._gated.rare_gaps import imputations, imputing_noise, rarity

RELEVANCE_ROWS, RELEVANCE_DRAWS = 200, 16


class GatedPredictor:
    """A function from encoded rows to the components of every draw."""

    def __init__(self, design: Plain, draws: Arrays) -> None:
        self.design, self.gaps = design["features"], design["gaps"]
        flat = {name: np.concatenate(array) for name, array in draws.items()}
        self.gate = flat["gate_coef"]  # (draw, feature, component), as are the experts
        self.expert = np.ascontiguousarray(flat["coef"].transpose(0, 2, 1))
        self.sds = np.sqrt(flat["variances"])[:, None]
        self.noise = flat["noise_coef"][..., None]
        # (term, knot, draw), so that a row reads all draws at once
        basis = self.design["additive"]["basis"]
        self.knots = basis.transpose(0, 2, 1) @ flat["smooth_coef"].transpose(1, 2, 0)

    @cached_property
    def imputing(self) -> tuple[Floats, Floats]:
        return imputing_noise(self.gaps, self.design, len(self.sds))

    def __call__(self, X: Floats) -> Components:
        parts = self._evaluate(X[None], slice(None))
        if np.isnan(X).any():
            self._impute_rare_gaps(X, parts)
        logits, means, sds = (part.transpose(1, 0, 2) for part in parts)
        logits -= logits.max(axis=2, keepdims=True)
        weights = np.exp(logits, out=logits)
        weights /= weights.sum(axis=2, keepdims=True)
        return weights, means, sds

    def _impute_rare_gaps(self, X: Floats, parts: Components) -> None:
        """In a share of the draws of each row, replace `parts` by those of a completed row."""
        cells = rarity(self.gaps, X)
        shares = cells.max(axis=1)
        turns, noise = self.imputing
        rows, draws = np.flatnonzero(shares > turns.min()), np.flatnonzero(turns < shares.max())
        if len(rows):
            filled = turns[draws, None, None] < cells[rows]
            copies = np.where(filled, imputations(self.design, X[rows], noise[draws]), X[rows])
            completed = self._evaluate(copies, draws)
            s, i = np.nonzero(filled.any(axis=2))
            for part, other in zip(parts, completed, strict=True):
                part[draws[s], rows[i]] = other[s, i]

    def _evaluate(self, copies: Floats, draws: Ints | slice) -> Components:
        """Logits, means and sds as (draw, row, component), from one copy of X or one per draw."""
        G, E, t = (
            part.reshape(*copies.shape[:2], part.shape[1])
            for part in features(self.design, np.concatenate(copies))
        )
        left, terms = t.astype(np.intp), np.arange(t.shape[2])
        if len(copies) == 1:
            low, high = (self.knots[terms, left[0] + step][..., draws] for step in (0, 1))
            offset = (low + (t - left)[0, ..., None] * (high - low)).sum(axis=1).T
        else:
            own = np.arange(len(self.sds))[draws, None, None]
            low, high = (self.knots[terms, left + step, own] for step in (0, 1))
            offset = (low + (t - left) * (high - low)).sum(axis=2)
        means = E @ self.expert[draws]
        means += offset[..., None]
        spread = np.exp(-0.5 * (G[..., 1:] @ self.noise[draws]).clip(-30, 30))
        return G @ self.gate[draws], means, spread * self.sds[draws]


def relevance(design: Plain, draws: Arrays) -> Floats:
    """How far shuffling each column moves the mean and spread, over rows of the working model."""
    stride = -(-draws["variances"].shape[1] * len(draws["variances"]) // RELEVANCE_DRAWS)
    predictor = GatedPredictor(design, {name: a[:, ::stride] for name, a in draws.items()})

    def moments(X: Floats) -> Floats:
        weights, means, sds = predictor(X)
        mean = (weights * means).sum(axis=2).mean(axis=1)
        squares = weights * (sds**2 + (means - mean[:, None, None]) ** 2)
        return np.array([mean, np.sqrt(squares.sum(axis=2).mean(axis=1))])

    p = len(predictor.design["ranks"])
    _, noise = imputing_noise(predictor.gaps, predictor.design, RELEVANCE_ROWS)
    X = imputations(predictor.design, np.full((1, p), np.nan), noise)[:, 0]
    base, shuffled = moments(X), np.roll(X, 1, axis=0)
    changes = [moments(np.where(np.arange(p) == j, shuffled, X)) - base for j in range(p)]
    return np.sqrt(np.square(changes).mean(axis=(1, 2)))
