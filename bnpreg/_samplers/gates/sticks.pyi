from bnpreg._samplers.blocked import Rows
from bnpreg._samplers.completions import CompletingSampler, FeatureGate
from bnpreg._typing import Floats

class Sticks(FeatureGate):
    def __init__(self, rows: Rows, features: Floats) -> None: ...

class StickSampler(CompletingSampler): ...
