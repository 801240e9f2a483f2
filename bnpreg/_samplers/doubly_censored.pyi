from bnpreg._samplers.vector_rows import VectorRows
from bnpreg._typing import Floats

class DoublyCensoredRows(VectorRows):
    def __init__(
        self, n_components: int, y: Floats, times: Floats, location: Floats, scale: Floats
    ) -> None: ...
