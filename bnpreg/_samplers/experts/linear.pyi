from bnpreg._samplers.blocked import Expert
from bnpreg._samplers.missing import Gaps
from bnpreg._typing import Floats, Plain

class LinearExpert(Expert):
    def __init__(
        self, n_components: int, features: Floats, gaps: Gaps | None, prior: Plain
    ) -> None: ...
