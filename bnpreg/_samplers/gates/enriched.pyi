from bnpreg._samplers.blocked import Rows
from bnpreg._samplers.completions import FeatureGate
from bnpreg._typing import Floats, Ints

class EnrichedGate(FeatureGate):
    def __init__(
        self,
        rows: Rows,
        features: Floats,
        n_numeric: int,
        n_levels: Ints,
        n_subclusters: int,
        kernel_prior: tuple[float, float, float, float],
        mass: tuple[float | None, tuple[float, float]],
        covariate_mass: tuple[float | None, tuple[float, float]],
    ) -> None: ...
