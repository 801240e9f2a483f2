from bnpreg._samplers.sampler import Stateful

class Selection:
    def __init__(
        self, owner: Stateful, name: str, n_components: int, n_covariates: int, prior: float
    ) -> None: ...
