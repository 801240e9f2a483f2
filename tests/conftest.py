import numpy as np
import pytest

from bnpreg._samplers import loops

pytest.register_assert_rewrite("battery")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=loops.SUPPORTED)
def variant(request, monkeypatch):
    """Run the test once for each instruction set that this CPU supports."""
    monkeypatch.setattr(loops, "variant", request.param)
    return request.param
