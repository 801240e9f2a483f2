from typing import final

from bnpreg._samplers.urn.factors import Expert
from bnpreg._samplers.urn.priors import MeanPrior, NoisePrior

@final
class ConstantExpert(Expert):
    def __init__(self, noise: NoisePrior, means: MeanPrior, origin: float = ...) -> None: ...
