from typing import final

from bnpreg._samplers.urn.factors import Expert, Similarity
from bnpreg._samplers.urn.priors import NoisePrior

MAX_SLOPES: int

@final
class LinearExpert(Expert):
    def __init__(self, similarity: Similarity, noise: NoisePrior, n_slopes: int) -> None: ...
