from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnpreg._typing import Floats

class FieldUrn:
    def __init__(
        self,
        z: Floats,
        labels: NDArray[Any],
        n_slots: int,
        spectrum: Floats,
        concentration: float,
        variance_prior: tuple[float, float] | None,
    ) -> None: ...
    def run(self, rng: np.random.Generator, n_proposals: int) -> None: ...
