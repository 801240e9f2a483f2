"""Taking responses to the scale of the normal mixture, by rules learned in training."""

import numpy as np

from bnpreg._inputs.scaling import fences, tame_moments
from bnpreg._typing import Floats, Plain


def learn_response(lower: Floats, upper: Floats, *, standardize: bool) -> Plain:
    ordered = np.sort(_inside(lower, upper))
    location, scale = tame_moments(ordered, *fences(ordered, 3.0)) if standardize else (0.0, 1.0)
    return {"location": location, "scale": scale or 1.0}


def encode_response(rules: Plain, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    lower, upper = ((end - rules["location"]) / rules["scale"] for end in (lower, upper))
    return lower, upper, _inside(lower, upper)


def _inside(lower: Floats, upper: Floats) -> Floats:
    return np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0.0))
