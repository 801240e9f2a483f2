from typing import Any

from numpy.typing import NDArray

from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._samplers.missing import Gaps
from bnpreg._typing import Floats, Plain

class DynamicLinearExpert(LinearExpert):
    def __init__(
        self,
        n_components: int,
        features: Floats,
        gaps: Gaps | None,
        prior: Plain,
        dynamics: Plain,
        index: NDArray[Any],
        unknown: NDArray[Any],
    ) -> None: ...
