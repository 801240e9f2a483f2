import numpy as np
from numpy.typing import NDArray

from bnpreg._samplers.blocked import Block
from bnpreg._samplers.experts.local import LocalExpert
from bnpreg._typing import Floats, Ints

class AdditiveTerms(Block):
    def __init__(
        self,
        expert: LocalExpert,
        positions: NDArray[np.float32],
        basis: Floats,
        sizes: Ints,
        prior_scale: float,
    ) -> None: ...
