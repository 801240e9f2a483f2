from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate

class PitmanYorGate(DirichletProcessGate):
    def __init__(
        self,
        n_components: int,
        concentration: float | None,
        prior: tuple[float, float],
        discount: float,
    ) -> None: ...
