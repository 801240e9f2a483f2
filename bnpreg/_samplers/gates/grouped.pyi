from collections.abc import Callable

import numpy as np

from bnpreg._samplers.blocked import Block, BlockedSampler, Expert, Rows
from bnpreg._typing import Floats, Ints

class GroupGate(Block):
    n_groups: int
    n_units: int
    n_shared: int
    n_own: int
    n_local: int
    def __init__(
        self, groups: Ints, shares: Floats, n_units: int, n_shared: int, n_own: int
    ) -> None: ...
    def new_weights(self, rng: np.random.Generator) -> Floats: ...

class GroupedSampler(BlockedSampler):
    def __init__(
        self,
        rows: Rows,
        expert: Expert,
        gate: GroupGate,
        start: Callable[[np.random.Generator], Ints],
        positions: Ints,
    ) -> None: ...
