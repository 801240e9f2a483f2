from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from bnpreg._samplers.sampler import Sampler, Stateful
from bnpreg._typing import Arrays, Floats

def enlarged(array: Any, length: int) -> NDArray[Any]: ...

@final
class Partition: ...

class Factor(Stateful):
    statistics: Any
    terms: Any
    def __init__(self, n_statistics: int, n_fields: int) -> None: ...
    def reserve(self, n_slots: int) -> None: ...
    def adopt(self, part: Stateful) -> None: ...
    def slot_fields(self) -> NDArray[np.float32]: ...
    def draw(self, rng: np.random.Generator) -> Arrays: ...

class Similarity(Factor):
    def __init__(self, x: Floats, n_statistics: int, n_fields: int) -> None: ...

class Expert(Factor):
    parameters: Any
    def __init__(self, n_statistics: int, n_fields: int, n_parameters: int) -> None: ...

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
