from typing import final

from bnpreg._samplers.urn.factors import Expert
from bnpreg._samplers.urn.priors import MeanPrior, NoisePrior
from bnpreg._typing import Floats

@final
class PluginExpert(Expert):
    def __init__(
        self,
        x: Floats,
        guess: Floats,
        spread: Floats,
        noise: NoisePrior,
        means: MeanPrior,
        shrinkage: float,
        origin: float = ...,
    ) -> None: ...
