import numpy as np
from numpy.typing import NDArray

from bnpreg._samplers.blocked import Block, BlockedSampler, Rows
from bnpreg._samplers.experts.local import LocalExpert
from bnpreg._typing import Floats

class SoftmaxGate(Block):
    def __init__(
        self,
        rows: Rows,
        expert: LocalExpert,
        features: NDArray[np.float32],
        concentration: float | tuple[float, float],
        prior_scale: float,
        n_steps: int,
    ) -> None: ...
    def measure(self, rows: Rows) -> tuple[float, Floats, Floats]: ...

class SoftmaxSampler(BlockedSampler): ...
