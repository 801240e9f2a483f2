from collections.abc import Callable
from typing import final

import numpy as np
from numpy.typing import NDArray

from bnpreg._samplers.urn.factors import Similarity
from bnpreg._typing import Floats

@final
class GowerSimilarity(Similarity):
    def __init__(self, x: Floats) -> None: ...

@final
class CallableSimilarity(Similarity):
    def __init__(
        self, x: Floats, log_ratios: Callable[[int, NDArray[np.int32], int], Floats]
    ) -> None: ...
