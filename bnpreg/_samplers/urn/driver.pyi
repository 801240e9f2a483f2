from collections.abc import Sequence
from typing import final

import numpy as np

from bnpreg._samplers.sampler import Sampler
from bnpreg._samplers.urn.factors import Expert, Similarity
from bnpreg._typing import Floats

class Jump: ...

@final
class UrnSampler(Sampler):
    similarities: list[Similarity]
    expert: Expert
    def __init__(
        self,
        similarities: Sequence[Similarity],
        expert: Expert,
        y: Floats,
        lower: Floats,
        upper: Floats,
        *,
        concentration: float,
        concentration_prior: tuple[float, float] | None = ...,
        uniform_cohesion: bool = ...,
        jumps: Sequence[Jump] = ...,
    ) -> None: ...
    def jump(self, rng: np.random.Generator) -> None: ...
