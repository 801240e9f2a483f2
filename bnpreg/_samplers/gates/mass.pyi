from bnpreg._samplers.sampler import Stateful

class Mass:
    def __init__(
        self,
        owner: Stateful,
        value: float | None,
        prior: tuple[float, float],
        name: str = "concentration",
    ) -> None: ...
