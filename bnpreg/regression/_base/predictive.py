"""From a model's mixture components to distributions of the response as the user gave it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnpreg._inputs.response import cell_edges, piles
from bnpreg._inputs.warp import Warp
from bnpreg._typing import Components, Floats, Plain
from bnpreg.distribution import (
    Clipped,
    Distribution,
    NormalMixture,
    Rounded,
    Transformed,
    VectorNormalMixture,
)
from bnpreg.distribution._heaped import Heaped
from bnpreg.distribution._normal import TYPICAL_COMPONENTS

NARROW_STEPS = 3
NARROW_SHARE = 0.25  # of the rows


@dataclass(frozen=True)
class Rescaled:
    """Components in other units, since a shifted and scaled normal mixture is another."""

    components: Callable[[Floats], Components]
    location: float
    scale: float

    def __call__(self, X: Floats) -> Components:
        weights, means, sds = self.components(X)
        return weights, self.location + self.scale * means, self.scale * sds


@dataclass(frozen=True)
class RescaledVectors:
    """The same for several responses, whose components have covariances."""

    components: Callable[[Floats], Components]
    location: Floats
    scale: Floats

    def __call__(self, X: Floats) -> Components:
        weights, means, covariances = self.components(X)
        squares = np.outer(self.scale, self.scale)
        return weights, self.location + self.scale * means, squares * covariances


def predictive(
    response: Plain,
    components: Callable[[Floats], Components],
    X: Floats,
    n_draws: int,
    n_jobs: int | None,
) -> Distribution | VectorNormalMixture:
    """Undo the response's rules on the mixtures of encoded rows `X`.

    `components` may give the size of its mixtures in an attribute `typical_components`.
    """
    if "columns" in response:
        vectors = RescaledVectors(components, response["location"], response["scale"])
        return VectorNormalMixture(vectors, X, n_draws, len(response["columns"]), n_jobs)
    warp = Warp(**response["warp"])
    location, scale = response["location"], response["scale"]
    support = response["support"]
    if warp.is_affine:
        location, scale = warp.origin, warp.unit
    size = getattr(components, "typical_components", TYPICAL_COMPONENTS)
    base: Distribution = NormalMixture(
        Rescaled(components, location, scale), X, n_draws, n_jobs, size
    )
    if not warp.is_affine:
        base = Transformed(base, warp)
    if support is not None:
        return Rounded(base, support, cell_edges(support))
    if response.get("narrow"):
        # A density still, or a search by log score could not compare narrow models with wide.
        lattice = response["lattice"]
        base = Rounded(base, lattice, cell_edges(lattice), as_density=True)
    for pile in piles(response):
        base = Heaped(base, *pile)
    return Clipped(base, *response["atoms"]) if np.isfinite(response["atoms"]).any() else base


def is_narrow(probes: Any, step: float) -> bool:
    """Whether intervals for the unrounded response would often miss its recorded value.

    Rounding adds a variance of step² / 12, so a 90% interval of 3 steps covers about 88%.
    """
    low, high = probes.interval(0.9)
    return bool(np.mean((low < high) & (high - low < NARROW_STEPS * step)) >= NARROW_SHARE)
