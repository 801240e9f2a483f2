from bnpreg._samplers.blocked import Rows
from bnpreg._samplers.gates.sticks import Sticks
from bnpreg._typing import Floats

class KernelSticks(Sticks):
    def __init__(
        self,
        rows: Rows,
        features: Floats,
        kernel: str,
        reach: float,
        spread: float,
        precision_prior: tuple[float, float],
        concentration: float | None,
        concentration_prior: tuple[float, float],
    ) -> None: ...
