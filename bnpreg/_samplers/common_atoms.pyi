from collections.abc import Callable

import numpy as np

from bnpreg._samplers.blocked import BlockedSampler, Expert, Rows
from bnpreg._samplers.gates.grouped import GroupGate
from bnpreg._typing import Floats, Ints, Plain

class CommonAtomsGate(GroupGate):
    def __init__(
        self,
        arms: Ints,
        n_clusters: int,
        features: Floats,
        n_numeric: int,
        n_levels: Ints,
        prior: Plain,
    ) -> None: ...

class CommonAtomsSampler(BlockedSampler):
    def __init__(
        self,
        rows: Rows,
        expert: Expert,
        gate: CommonAtomsGate,
        start: Callable[[np.random.Generator], Ints],
    ) -> None: ...
