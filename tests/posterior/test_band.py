import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import expon

from bnpreg.posterior import band


def test_known_intervals_of_a_skewed_distribution():
    draws = expon.ppf(np.arange(1, 20_000) / 20_000)
    assert_allclose(band(draws, 0.9), [0, expon.ppf(0.9)], atol=1e-3)
    assert_allclose(band(draws, 0.9, method="central"), expon.interval(0.9), atol=1e-3)


def test_every_point_gets_its_own_shortest_interval(rng):
    draws = rng.gamma(2, size=(39, 3, 4))
    lower, upper = band(draws, 0.8)
    for index in np.ndindex(3, 4):
        ordered = np.sort(draws[:, *index])
        shortest = min(zip(ordered, ordered[32:], strict=False), key=lambda ends: np.ptp(ends))
        assert (lower[index], upper[index]) == shortest


@pytest.mark.parametrize("method", ["hpd", "central"])
def test_a_band_from_200_draws_covers_a_new_draw(method, rng):
    draws = rng.normal(size=(201, 10_000))
    lower, upper = band(draws[1:], method=method)
    assert np.mean((lower <= draws[0]) & (draws[0] <= upper)) == pytest.approx(0.95, abs=0.012)


def test_infinite_and_boolean_draws():
    assert_array_equal(band([[np.inf, True]] * 5), [[np.inf, 1], [np.inf, 1]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [1.0]}, "two or more draws"),
        ({"values": 1.0}, "two or more draws"),
        ({"values": [1.0, np.nan]}, "NaN"),
        ({"values": [1, 2], "level": 95}, "level"),
        ({"values": [1, 2], "method": "eti"}, "method"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        band(**arguments)
