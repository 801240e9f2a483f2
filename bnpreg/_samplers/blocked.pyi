from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bnpreg._samplers.sampler import Sampler, Stateful
from bnpreg._typing import Arrays, Floats

def padded_length(n_rows: int) -> int: ...
def as_columns(values: NDArray[Any], dtype: DTypeLike = ...) -> NDArray[Any]: ...

class Rows(Stateful):
    n_rows: int
    n_padded: int
    n_components: int
    def __init__(self, n_components: int, y: Floats, lower: Floats, upper: Floats) -> None: ...

class Block(Stateful):
    def initialize(self, rows: Rows, rng: np.random.Generator) -> None: ...
    def step(self, rows: Rows, rng: np.random.Generator) -> None: ...
    def draw(self, rows: Rows, rng: np.random.Generator) -> Arrays: ...

class Expert(Block): ...

class BlockedSampler(Sampler):
    rows: Rows
    blocks: tuple[Block, ...]
    def __init__(
        self,
        rows: Rows,
        blocks: Sequence[Block],
        start: Callable[[np.random.Generator], ArrayLike] | None,
    ) -> None: ...
    def follow(self, pilot: BlockedSampler, rng: np.random.Generator) -> None: ...
    def log_weights(self) -> Floats: ...
