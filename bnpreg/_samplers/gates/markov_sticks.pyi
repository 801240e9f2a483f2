from typing import Any

from numpy.typing import NDArray

from bnpreg._samplers.blocked import Block
from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._typing import Floats

class MarkovSticksGate(Block):
    def __init__(
        self,
        n_components: int,
        times: Floats,
        index: NDArray[Any],
        concentration: tuple[float | None, tuple[float, float]],
        rate: float,
        log_rate_sd: float,
        expert: LinearExpert,
    ) -> None: ...
