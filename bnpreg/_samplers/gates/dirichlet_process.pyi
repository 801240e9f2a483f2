from bnpreg._samplers.blocked import Block

class DirichletProcessGate(Block):
    def __init__(
        self, n_components: int, concentration: float | None, prior: tuple[float, float]
    ) -> None: ...
