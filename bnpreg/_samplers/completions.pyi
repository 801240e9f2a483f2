from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bnpreg._samplers.blocked import Block, BlockedSampler, Rows
from bnpreg._typing import Floats, Ints

class FeatureGate(Block):
    def __init__(self, rows: Rows, features: Floats) -> None: ...

class CompletingSampler(BlockedSampler):
    def __init__(
        self,
        rows: Rows,
        blocks: Sequence[Block],
        start: Callable[[np.random.Generator], ArrayLike],
        table: Floats,
        incomplete: Ints,
        candidates: NDArray[Any],
        positions: Ints | slice = ...,
    ) -> None: ...
    def log_densities(self) -> Floats: ...
