from bnpreg._samplers.blocked import Rows
from bnpreg._samplers.completions import FeatureGate
from bnpreg._typing import Floats

class WeightedGate(FeatureGate):
    def __init__(
        self,
        rows: Rows,
        features: Floats,
        sites: Floats,
        n_bases: int,
        height_shape: float,
        precision_prior: tuple[float, float],
        concentration: float | None,
        concentration_prior: tuple[float, float],
    ) -> None: ...
