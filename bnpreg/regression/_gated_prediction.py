"""The gated mixture's components at new rows."""

import numpy as np

from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression._gated_features import Features, features
from bnpreg.regression._rare_gaps import imputations, rarity


class GatedPredictor:
    """A function from encoded rows to the components of every draw."""

    def __init__(self, design: Plain, draws: Arrays) -> None:
        self.design = design["features"]
        self.gaps = design["gaps"]
        flat = {
            name: array.reshape(np.prod(array.shape[:2]), *array.shape[2:])
            for name, array in draws.items()
        }
        self.gate = flat["gate_coef"]  # (draw, feature, component)
        self.expert = np.ascontiguousarray(flat["coef"].transpose(0, 2, 1))
        self.sds = np.sqrt(flat["variances"])
        self.noise = flat["noise_coef"]
        self.knots = np.einsum(
            "stm,tmk->stk", flat["smooth_coef"], self.design["additive"]["basis"]
        )

    def __call__(self, X: Floats) -> Components:
        n_draws = len(self.sds)
        parts = self._evaluate(features(self.design, X), 1, slice(None))
        share = rarity(self.gaps, X)
        rare = np.flatnonzero(share > 0.5 / n_draws)
        if len(rare):
            rng = np.random.default_rng(0)
            turn = (rng.permutation(n_draws) + 0.5) / n_draws
            drawn = np.flatnonzero(turn < share.max())
            imputed = imputations(
                self.design,
                X[rare],
                rng.standard_normal((n_draws, X.shape[1] + len(self.design["terms"])))[drawn],
            )
            others = self._evaluate(features(self.design, imputed), len(drawn), drawn)
            i, s = np.nonzero(turn[drawn] < share[rare, None])
            for part, other in zip(parts, others, strict=True):
                part[drawn[s], rare[i]] = other[s, i]
        logits, means, sds = (part.transpose(1, 0, 2) for part in parts)
        weights = np.exp(logits - logits.max(axis=2, keepdims=True))
        weights /= weights.sum(axis=2, keepdims=True)
        return weights, means, sds

    def _evaluate(self, rows: Features, n_copies: int, draws) -> Components:
        """Logits, means and sds of shape (draw, row, component), from one copy or one per draw."""
        G, E, t = (
            array.reshape(n_copies, len(array) // n_copies, -1) for array in vars(rows).values()
        )
        knots = self.knots[draws]
        left = t.astype(np.intp)
        s, j = np.arange(len(knots))[:, None, None], np.arange(t.shape[2])
        low, high = knots[s, j, left], knots[s, j, left + 1]
        offset = (low + (t - left) * (high - low)).sum(axis=2, keepdims=True)
        spread = np.exp(-0.5 * (G[..., 1:] @ self.noise[draws, :, None]).clip(-30, 30))
        return G @ self.gate[draws], E @ self.expert[draws] + offset, spread * self.sds[draws, None]
