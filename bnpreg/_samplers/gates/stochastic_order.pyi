from bnpreg._samplers.blocked import Expert
from bnpreg._samplers.gates.grouped import GroupGate
from bnpreg._typing import Floats, Ints, Plain

class StochasticOrderGate(GroupGate):
    def __init__(
        self, groups: Ints, shares: Floats, n_atoms: int, prior: Plain, expert: Expert
    ) -> None: ...

class ShiftedExpert(Expert):
    def __init__(self, n_components: int, common: Expert, n_rows: int) -> None: ...
