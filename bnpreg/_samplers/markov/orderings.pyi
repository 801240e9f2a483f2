import numpy as np
from numpy.typing import NDArray

class Orderings:
    def __init__(self, table: NDArray[np.float32], ranks: NDArray[np.intp]) -> None: ...
    def insert(
        self,
        orderings: NDArray[np.int16],
        m: int,
        labels: NDArray[np.int16],
        rng: np.random.Generator,
    ) -> NDArray[np.float64]: ...
    def routes(self, orderings: NDArray[np.int16], m: int) -> NDArray[np.intp]: ...
    def move(
        self,
        orderings: NDArray[np.int16],
        m: int,
        log_boosts: NDArray[np.float64],
        n_local: int,
        n_long: float,
        rng: np.random.Generator,
    ) -> None: ...
    def gap_weights(self, orderings: NDArray[np.int16]) -> NDArray[np.longdouble]: ...

def fill_gap(
    before: NDArray[np.int16],
    after: NDArray[np.int16],
    weights: NDArray[np.longdouble],
    leaving: NDArray[np.longdouble],
    arriving: NDArray[np.longdouble],
    pooled: NDArray[np.longdouble],
    mean: NDArray[np.longdouble],
) -> None: ...
