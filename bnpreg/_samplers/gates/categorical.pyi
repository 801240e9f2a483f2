import numpy as np
from numpy.typing import NDArray

from bnpreg._samplers.blocked import Block
from bnpreg._typing import Floats, Ints

def level_slots(codes: Floats, n_levels: Ints) -> NDArray[np.intc]: ...

class CategoricalGate(Block):
    def __init__(
        self, n_components: int, slots: NDArray[np.intc], n_levels: Ints, prior: float
    ) -> None: ...
