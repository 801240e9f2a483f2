from bnpreg._samplers.blocked import Rows
from bnpreg._samplers.gates.sticks import Sticks
from bnpreg._typing import Floats, Ints

class LinkSticks(Sticks):
    def __init__(
        self,
        rows: Rows,
        features: Floats,
        bounds: Ints,
        link: str,
        scale: float | None,
        scale_prior: tuple[float, float],
        inclusion_prior: float | None,
    ) -> None: ...
    def n_predictors(self) -> int: ...

class CopulaSticks(LinkSticks):
    def __init__(
        self,
        rows: Rows,
        features: Floats,
        bounds: Ints,
        concentration: float | None,
        concentration_prior: tuple[float, float],
    ) -> None: ...

class GeometricSticks(LinkSticks):
    def __init__(
        self,
        rows: Rows,
        features: Floats,
        bounds: Ints,
        floor: float,
        scale: float | None,
        scale_prior: tuple[float, float],
        inclusion_prior: float | None,
    ) -> None: ...
