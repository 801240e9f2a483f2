from bnpreg._samplers.sampler import Stateful

class Horseshoe:
    def __init__(
        self, block: Stateful, name: str, size: int, prior_scale: float, initial: float
    ) -> None: ...
