from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnpreg._typing import Floats

def redraw_choices(
    rng: np.random.Generator,
    latent: Floats,
    latent_means: Floats,
    latent_precision: Floats,
    noise: Floats,
    noise_precision: Floats,
    surfaces: Floats,
    observed: NDArray[Any],
) -> None: ...
