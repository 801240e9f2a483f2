from bnpreg._samplers.blocked import Rows
from bnpreg._samplers.completions import FeatureGate
from bnpreg._typing import Floats

class OrderedGate(FeatureGate):
    def __init__(
        self,
        rows: Rows,
        features: Floats,
        reach_prior: tuple[float, float],
        precision_sd: float,
        concentration: float | None,
        concentration_prior: tuple[float, float],
    ) -> None: ...
