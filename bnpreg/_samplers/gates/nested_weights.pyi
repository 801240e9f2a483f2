from bnpreg._samplers.sampler import Stateful

class NestedWeights:
    def __init__(
        self,
        owner: Stateful,
        prefix: str,
        n_groups: int,
        n_sticks: int,
        concentration: float | None,
        prior: tuple[float, float],
    ) -> None: ...
