from collections.abc import Sequence
from typing import final

from bnpreg._samplers.urn.driver import Jump
from bnpreg._samplers.urn.factors import Similarity

@final
class UncollapsedRounds(Jump):
    def __init__(self, similarities: Sequence[Similarity], n_rows: int, n_rounds: int) -> None: ...
