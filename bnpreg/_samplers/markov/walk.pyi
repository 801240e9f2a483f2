from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

class Walk:
    theta: float
    n_bins: int
    def __init__(self, steps: sparse.csr_array, stationary: NDArray[Any], theta: float) -> None: ...
    def histogram(
        self, labels: NDArray[np.intc], counts: NDArray[np.intp], rng: np.random.Generator
    ) -> NDArray[np.float64]: ...
    def bridge(
        self,
        sources: NDArray[np.intc],
        goals: NDArray[np.int16],
        bins: NDArray[np.intp],
        arriving: NDArray[np.longdouble],
        level: float,
        rng: np.random.Generator,
    ) -> tuple[NDArray[np.intc], NDArray[np.intp]]: ...
