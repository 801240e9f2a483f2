from bnpreg._samplers.sampler import Stateful

class NoisePrior(Stateful):
    def __init__(self, sd_max: float | None, floor: float = ...) -> None: ...

class MeanPrior(Stateful):
    def __init__(self, mean: float, variance: float, sd_max: float | None) -> None: ...
