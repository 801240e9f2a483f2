"""From a model's mixture components to distributions of the response as the user gave it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bnpreg._inputs.response import cell_edges
from bnpreg._inputs.warp import Warp
from bnpreg._typing import Components, Floats, Plain
from bnpreg.distribution import Clipped, Distribution, NormalMixture, Rounded, Transformed


@dataclass(frozen=True)
class Rescaled:
    """Components in other units, since a shifted and scaled normal mixture is another."""

    components: Callable[[Floats], Components]
    location: float
    scale: float

    def __call__(self, X: Floats) -> Components:
        weights, means, sds = self.components(X)
        return weights, self.location + self.scale * means, self.scale * sds


def predictive(
    response: Plain,
    components: Callable[[Floats], Components],
    X: Floats,
    n_draws: int,
    n_jobs: int | None,
) -> Distribution:
    """Undo the response's rules on the mixtures of encoded rows `X`."""
    warp = Warp(**response["warp"])
    location, scale = response["location"], response["scale"]
    support = response["support"]
    if warp.is_affine:
        location, scale = warp.origin, warp.unit
    base: Distribution = NormalMixture(
        Rescaled(components, location, scale), X, n_draws, n_jobs=n_jobs
    )
    if not warp.is_affine:
        base = Transformed(base, warp)
    if support is not None:
        return Rounded(base, support, cell_edges(support))
    return Clipped(base, *response["atoms"]) if np.isfinite(response["atoms"]).any() else base
