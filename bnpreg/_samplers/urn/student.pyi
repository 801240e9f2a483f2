from typing import final

from bnpreg._samplers.urn.factors import Similarity
from bnpreg._typing import Floats

@final
class StudentSimilarity(Similarity):
    def __init__(self, x: Floats, settings: Floats) -> None: ...
