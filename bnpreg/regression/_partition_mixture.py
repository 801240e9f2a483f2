"""The mixture that each draw of a product partition model gives a new row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnpreg._samplers.loops import load
from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression._relevance import features, normal_scores
from bnpreg.regression._similarities import family_values, log_ratios

QUADRATIC = ("learned", "normal", "variance")
FIRST_ROOM = 32
NEGLIGIBLE = 1e-4  # of the largest weight in the same row and draw


class PartitionMixture:
    """Cohesion × similarity weights, less the clusters that are negligible for the row.

    `draws` has leading axes (chain, draw). A draw's "normal_scores" says whether its chain
    saw the learned features as such, or plain.
    """

    def __init__(self, design: Plain, draws: Arrays, negligible: float = NEGLIGIBLE) -> None:
        self.design, self.negligible = design, negligible
        self.draws = {
            name: np.ascontiguousarray(values).reshape(-1, *values.shape[2:])
            for name, values in draws.items()
        }
        weights = self.draws["weights"]
        self.counts = np.count_nonzero(weights, axis=1)
        self.log_weights = np.log(weights.clip(1e-300), dtype=float).astype(np.float32)
        self.room = min(FIRST_ROOM, weights.shape[1])
        # One quadratic family is evaluated in the compiled loop, and any others beside it.
        self.compiled = next((name for name in QUADRATIC if f"{name}_terms" in draws), None)

    def __call__(self, X: Floats) -> Components:
        loops = load("partition_mixture")
        out = np.zeros((3, len(X), len(self.counts), self.room))
        most, start = 1, 0
        while start < len(X):
            tile = slice(start, start + loops.TILE_ROWS)
            arguments = self._arguments(X[tile], loops.TILE_ROWS)
            needed = loops.fill_components(out[:, tile], *arguments, self.negligible)
            most = max(most, needed)
            if most > out.shape[3]:
                self.room = min(most + most // 3, self.log_weights.shape[1])
                done, out = out[:, :start], np.zeros((*out.shape[:3], self.room))
                out[:, :start, :, : done.shape[3]] = done
            else:
                if "coefficient_variances" in self.draws:
                    self._widen_new_cluster(out[2, tile], arguments[1])
                start = tile.stop
        weights, means, sds = out[..., :most]
        return weights, means, sds

    def _widen_new_cluster(self, sds: Floats, regressors: NDArray[np.float32]) -> None:
        """Unknown slopes add τ_j² x_j², and a draw's variance holds only the mean, τ_j²."""
        excess = np.nan_to_num(regressors[..., : len(sds)].astype(float) ** 2 - 1)
        by_view = self.draws["coefficient_variances"][:, 1:] @ excess
        rows, draws = np.arange(len(sds))[:, None], np.arange(sds.shape[1])
        views = self.draws["normal_scores"].astype(np.intp)
        last = rows, draws, np.count_nonzero(sds, axis=2) - 1
        sds[last] = np.sqrt(sds[last] ** 2 + by_view[views, draws, rows])

    def _arguments(self, X: Floats, width: int) -> tuple[Any, ...]:
        design, draws = self.design, self.draws
        similar = [X[:, :0]]
        extra = None
        for family, rules in design["similarities"].items():
            if family == self.compiled:
                similar = [family_values(family, rules, X)]
            else:
                ratios = log_ratios(family, rules, draws, X)
                extra = ratios if extra is None else extra + ratios
        if self.compiled == "learned":
            plain = features(design["features"], X)
            similar = [plain, normal_scores(design["features"], plain)]

        terms = draws.get(f"{self.compiled}_terms")
        regressors, centres = [view[:, :0] for view in similar], None
        if "plugin" in design:
            regressors = [family_values("plugin", design["plugin"], X)] * len(similar)
            centres = draws["slope_centres"]
        elif "slopes" in draws:
            regressors = [view[:, : draws["slopes"].shape[2]] for view in similar]
            centres = draws["learned_terms"][..., 0]
        return (
            _by_column(similar, width),
            _by_column(regressors, width),
            draws["normal_scores"].astype(np.intp),
            self.counts,
            self.log_weights,
            extra,
            terms,
            draws["means"],
            draws["variances"],
            draws.get("slopes"),
            centres,
            draws.get("inflations"),
        )


def _by_column(views: list[Floats], width: int) -> NDArray[np.float32]:
    """[view, column, row], padded to `width` rows."""
    padded = np.zeros((len(views), views[0].shape[1], width), np.float32)
    padded[..., : len(views[0])] = np.transpose(views, (0, 2, 1))
    return padded
