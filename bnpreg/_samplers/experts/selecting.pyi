from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._samplers.missing import Gaps
from bnpreg._typing import Floats, Plain

class SelectingExpert(LinearExpert):
    def __init__(
        self,
        n_components: int,
        features: Floats,
        gaps: Gaps | None,
        prior: Plain,
        inclusion_prior: float,
    ) -> None: ...
