"""The sampler's rows for any number of responses."""

from collections.abc import Callable
from functools import partial

from bnpreg._inputs import Training
from bnpreg._samplers.doubly_censored import DoublyCensoredRows
from bnpreg._samplers.vector_rows import VectorRows


def vector_rows_builder(n_components: int, data: Training) -> Callable[[], VectorRows]:
    """A cheap, picklable maker of rows."""
    if data.times is not None:
        units = data.y_location, data.y_scale
        return partial(DoublyCensoredRows, n_components, data.y, data.times, *units)
    y, lower, upper = (ends.reshape(len(ends), -1) for ends in (data.y, data.lower, data.upper))
    return partial(VectorRows, n_components, y, lower, upper)
