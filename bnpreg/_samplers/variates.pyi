import numpy as np

def sample_truncated_normal(
    rng: np.random.Generator, mean: float, sd: float, lower: float, upper: float
) -> float: ...
