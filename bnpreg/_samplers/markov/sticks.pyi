import numpy as np
from numpy.typing import NDArray

from bnpreg._samplers.markov.walk import Walk
from bnpreg._samplers.sampler import Sampler

class StickSampler(Sampler):
    def __init__(self, walk: Walk) -> None: ...
    def add_mean(self, placed: NDArray[np.float64], leftover: NDArray[np.float64]) -> None: ...
    def observe(self, added: NDArray[np.intp], rng: np.random.Generator) -> float: ...
