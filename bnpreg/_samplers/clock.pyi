from typing import Any

from bnpreg._samplers.blocked import Block, Expert
from bnpreg._typing import Floats, Ints

class Clock(Block):
    unknown: Any
    def __init__(self, index: Ints) -> None: ...
    def follow(self, expert: Expert, sticks: Floats | None) -> None: ...
