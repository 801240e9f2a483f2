"""The gated mixture's components at new rows."""

from functools import cached_property

import numpy as np

from bnpreg._samplers.loops import load
from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.regression._gated.features import features
from bnpreg.regression._gated.rare_gaps import imputations, imputing_noise, rarity

RELEVANCE_ROWS, RELEVANCE_DRAWS = 200, 16


class GatedPredictor:
    """A function from encoded rows to the components of every draw."""

    def __init__(self, design: Plain, draws: Arrays) -> None:
        self.design, self.gaps = design["features"], design["gaps"]
        flat = {name: np.concatenate(array) for name, array in draws.items()}
        self.n_draws, n_components = flat["variances"].shape
        self.typical_components = max(n_components, len(self.design["ranks"]))
        knots = flat["smooth_coef"].transpose(1, 0, 2) @ self.design["additive"]["basis"]
        self.parameters = [
            np.ascontiguousarray(array)
            for array in (
                flat["gate_coef"],
                flat["coef"].mT,
                knots.transpose(1, 0, 2),
                flat["noise_coef"],
                np.sqrt(flat["variances"]),
            )
        ]

    def __call__(self, X: Floats) -> Components:
        source = np.tile(np.arange(len(X)), (self.n_draws, 1))
        if np.isnan(X).any():
            draws, rows, completed = self._complete(X)
            source[draws, rows] = len(X) + np.arange(len(completed))
            X = np.vstack([X, completed])
        parts = map(np.ascontiguousarray, features(self.design, X))
        return load("gated_mixture").components(source, *parts, *self.parameters)

    @cached_property
    def _imputing(self) -> tuple[Floats, Floats]:
        return imputing_noise(self.gaps, self.design, self.n_draws)

    def _complete(self, X: Floats) -> tuple[Ints, Ints, Floats]:
        """The draws and rows in which rare gaps are filled, and the row that each then sees."""
        cells, (turns, noise) = rarity(self.gaps, X), self._imputing
        draws, rows = np.nonzero(turns[:, None] < cells.max(axis=1))
        filled = imputations(self.design, X, rows, noise, draws)
        return draws, rows, np.where(turns[draws, None] < cells[rows], filled, X[rows])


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
    each = np.arange(RELEVANCE_ROWS)
    X = imputations(predictor.design, np.full((1, p), np.nan), 0 * each, noise, each)
    base, shuffled = moments(X), np.roll(X, 1, axis=0)
    changes = [moments(np.where(np.arange(p) == j, shuffled, X)) - base for j in range(p)]
    return np.sqrt(np.square(changes).mean(axis=(1, 2)))
