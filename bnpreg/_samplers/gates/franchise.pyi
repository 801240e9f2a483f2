from bnpreg._samplers.gates.grouped import GroupGate
from bnpreg._typing import Floats, Ints, Plain

class FranchiseGate(GroupGate):
    def __init__(
        self,
        groups: Ints,
        shares: Floats,
        n_shared: int,
        n_own: int,
        prior: Plain,
        n_units: int | None = None,
    ) -> None: ...
