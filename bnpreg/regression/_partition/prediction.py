"""The mixture that each draw of a product partition model gives a new row."""

import numpy as np
from numpy.typing import NDArray

from bnpreg._samplers.loops import load
from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.distribution._normal import TYPICAL_COMPONENTS
from bnpreg.regression._partition.relevance import features, normal_scores
from bnpreg.regression._partition.similarities import family_values, log_ratios

QUADRATIC = ("learned", "normal", "variance")
FIRST_ROOM = 32
NEGLIGIBLE = 1e-4  # of the largest weight in the same row and draw

Singles = NDArray[np.float32]


class PartitionMixture:
    """Cohesion × similarity weights, less the clusters that are negligible for the row.

    `draws` has leading axes (chain, draw). A draw's "normal_scores" says whether its chain
    saw the learned features as such, or plain.

    The urn integrates out a cluster's share and centre, but credible bands must reflect them. So
    a draw gives each weight a relative error of mean 0, as drawing them would to first order:
    "weight_errors" + its family's "tilts" · (x - centre). Predictions keep
    the urn's expectation.
    """

    def __init__(self, design: Plain, draws: Arrays, negligible: float = NEGLIGIBLE) -> None:
        self.design = design
        self.draws = draws = {
            name: np.ascontiguousarray(values).reshape(-1, *values.shape[2:])
            for name, values in draws.items()
        }
        weights = draws["weights"]
        self.room = min(FIRST_ROOM, weights.shape[1])
        # Few clusters matter to most rows, but all do to one with every cell missing.
        self.typical_components = max(weights.shape[1] // 8, TYPICAL_COMPONENTS)
        # One quadratic family is evaluated in the compiled loop, and any others beside it.
        self.compiled = next((name for name in QUADRATIC if f"{name}_terms" in draws), None)
        self.clusters = {
            "views": draws["normal_scores"].astype(np.intp),
            "counts": np.count_nonzero(weights, axis=1),
            "log_weights": np.log(weights.astype(np.float32).clip(1e-37)),
            "terms": draws.get(f"{self.compiled}_terms"),
            "slope_terms": draws.get("plugin_terms" if "plugin" in design else "learned_terms"),
            "negligible": negligible,
            "weight_tilts": draws.get(f"{self.compiled}_tilts"),
        } | {name: draws.get(name) for name in ("weight_errors", "means", "variances", "slopes")}

    def __call__(self, X: Floats) -> Components:
        loops = load("partition_mixture")
        n_draws, n_clusters = self.draws["weights"].shape
        out = np.zeros((3, len(X), n_draws, self.room))
        most, start = 1, 0
        while start < len(X):
            tile = slice(start, start + loops.TILE_ROWS)
            similar, regressors, extra = self._read(X[tile], loops.TILE_ROWS)
            needed = loops.fill_components(
                out[:, tile], similar, regressors, extra, **self.clusters
            )
            most = max(most, needed)
            if most > out.shape[3]:
                self.room = min(most + most // 3, n_clusters)
                done, out = out[:, :start], np.zeros((*out.shape[:3], self.room))
                out[:, :start, :, : done.shape[3]] = done
            else:
                if "coefficient_variances" in self.draws:
                    self._widen_new_cluster(out[2, tile], regressors)
                start = tile.stop
        weights, means, sds = out[..., :most]
        return weights, means, sds

    def _widen_new_cluster(self, sds: Floats, regressors: Singles) -> None:
        """Unknown slopes add τ_j² x_j², and a draw's variance holds only the mean, τ_j²."""
        values, observed = np.moveaxis(regressors[..., : len(sds)].astype(float), 2, 0)
        by_view = self.draws["coefficient_variances"][:, 1:] @ (values**2 - observed)
        rows, draws = np.arange(len(sds))[:, None], np.arange(sds.shape[1])
        last = rows, draws, np.count_nonzero(sds, axis=2) - 1
        sds[last] = np.sqrt(sds[last] ** 2 + by_view[self.clusters["views"], draws, rows])

    def _read(self, X: Floats, width: int) -> tuple[Singles, Singles, Singles | None]:
        """What `fill_components` needs of the rows, padded to `width` of them."""
        design, draws = self.design, self.draws
        views, extra = [X[:, :0]], None
        for family, rules in design["similarities"].items():
            if family == self.compiled:
                views = [family_values(family, rules, X)]
                continue
            if extra is None:
                extra = np.zeros((*draws["weights"].shape, width), np.float32)
            extra[..., : len(X)] += log_ratios(family, rules, draws, X)
        if self.compiled == "learned":
            plain = features(design["features"], X)
            views = [plain, normal_scores(design["features"], plain)]

        similar = _cells(views, width)
        if "plugin" in design:
            regressors = _cells([family_values("plugin", design["plugin"], X)] * len(views), width)
        else:
            regressors = similar[:, : draws["slopes"].shape[2] if "slopes" in draws else 0].copy()
        return similar, regressors, extra


def _cells(views: list[Floats], width: int) -> Singles:
    """[view, column, 2, row]: the values with 0 where missing, then 1 where observed."""
    # Padding repeats the last row, since a blank one would keep every cluster.
    values = np.transpose(views, (0, 2, 1)).take(np.arange(width), axis=2, mode="clip")
    observed = ~np.isnan(values)
    return np.stack([np.where(observed, values, 0), observed], axis=2, dtype=np.float32)
