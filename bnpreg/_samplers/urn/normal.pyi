from numpy.typing import ArrayLike

from bnpreg._samplers.urn.factors import Similarity
from bnpreg._typing import Floats

class QuadraticSimilarity(Similarity):
    def __init__(self, name: str, x: Floats, n_moments: int = ...) -> None: ...

class NormalSimilarity(QuadraticSimilarity):
    def __init__(
        self,
        x: Floats,
        mean: ArrayLike,
        noise: ArrayLike,
        spread: ArrayLike,
        power: ArrayLike,
        name: str = ...,
    ) -> None: ...

class LearnedSimilarity(NormalSimilarity):
    def __init__(self, x: Floats, logits: Floats, adapts: bool = ...) -> None: ...

class VarianceSimilarity(QuadraticSimilarity):
    def __init__(self, x: Floats, rates: Floats) -> None: ...
