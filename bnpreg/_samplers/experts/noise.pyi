import numpy as np
from numpy.typing import NDArray

from bnpreg._samplers.blocked import Block, Rows
from bnpreg._samplers.experts.local import LocalExpert
from bnpreg._typing import Floats

class NoiseTrend(Block):
    def __init__(
        self,
        rows: Rows,
        expert: LocalExpert,
        features: NDArray[np.float32],
        totals: Floats,
        prior_scale: float,
    ) -> None: ...
