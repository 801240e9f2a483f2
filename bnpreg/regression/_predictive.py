"""From a model's mixture components to distributions of the response as the user gave it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bnpreg._typing import Components, Floats, Plain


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
) -> Any:
    from bnpreg.distribution import NormalMixture

    rescaled = Rescaled(components, response["location"], response["scale"])
    return NormalMixture(rescaled, X, n_draws, n_jobs=n_jobs)
