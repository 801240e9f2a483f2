from typing import final

from bnpreg._samplers.urn.driver import Jump

@final
class SplitMerge(Jump):
    def __init__(self, n_rows: int, n_attempts: int) -> None: ...
