import numpy as np
from numpy.typing import NDArray

from bnpreg._samplers.blocked import Expert, Rows

class LocalExpert(Expert):
    def __init__(
        self,
        rows: Rows,
        features: NDArray[np.float32],
        shared_scale: float,
        deviation_scale: float,
        shape_prior: tuple[float, float],
    ) -> None: ...
