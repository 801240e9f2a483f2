from collections.abc import Sequence
from typing import final

from bnpreg._samplers.urn.factors import Similarity
from bnpreg._typing import Floats, Ints

@final
class CategoricalSimilarity(Similarity):
    def __init__(
        self, codes: Floats, n_levels: Ints, kinds: Sequence[str], weights: Floats, powers: Floats
    ) -> None: ...

KINDS: dict[str, int]
