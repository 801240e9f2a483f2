"""Responses of several columns, each shifted and scaled but not transformed.

The rules hold the `location` and `scale` of the columns, as arrays, and each one's own rules.
"""

from dataclasses import replace

import numpy as np

from bnpreg._inputs.response import UNBOUNDED, encode_response, learn_response
from bnpreg._inputs.training import Training
from bnpreg._typing import Floats, Plain

MAX_RESPONSES = 50


def learn_vectors(data: Training, *, resolution: str | float | None, standardize: bool) -> Plain:
    if (size := data.lower.shape[1]) > MAX_RESPONSES:
        raise ValueError(f"y may have at most {MAX_RESPONSES} columns, but has {size}.")
    columns = [
        learn_response(
            replace(data, lower=lower, upper=upper),
            bounds=UNBOUNDED,
            resolution=resolution,
            transform=False,
            standardize=standardize,
            plain_cells=True,
        )
        for lower, upper in zip(data.lower.T, data.upper.T, strict=True)
    ]
    return {
        "columns": columns,
        "location": np.array([rules["warp"]["origin"] for rules in columns]),
        "scale": np.array([rules["warp"]["unit"] for rules in columns]),
    }


def encode_vectors(rules: Plain, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """The intervals and starting values on the mixture's scale, each of shape (n, d)."""
    encoded = map(encode_response, rules["columns"], lower.T, upper.T)
    lower, upper, start = (np.column_stack(part) for part in zip(*encoded, strict=True))
    return lower, upper, start
