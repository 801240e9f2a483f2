from typing import Any

import numpy as np
from numpy.typing import NDArray

def resolve(
    band: NDArray[Any], rates: NDArray[np.float64], values: NDArray[Any], transpose: bool
) -> None: ...
def stationary_law(band: NDArray[np.float64]) -> NDArray[np.longdouble]: ...
