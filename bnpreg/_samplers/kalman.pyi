from collections.abc import Sequence

from bnpreg._typing import Floats

class StateSpace:
    def __init__(self, times: Floats, loading: Floats, has_trend: bool) -> None: ...
    def evidence(
        self, rates: Sequence[float], counts: Floats, values: Floats
    ) -> tuple[float, float]: ...
