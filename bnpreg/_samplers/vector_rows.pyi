from bnpreg._samplers.blocked import Rows

class VectorRows(Rows):
    n_responses: int
