import numpy as np
import pytest
from scipy import stats

from bnpreg._samplers.variates import sample_truncated_normal


@pytest.mark.parametrize(
    ("a", "b"),
    [(-np.inf, np.inf), (-0.3, 0.5), (-1, 4), (0, np.inf), (-np.inf, -9), (2, 3), (40, 40.01)],
)
def test_truncated_normal_has_the_right_law(a, b, rng):
    draws = [sample_truncated_normal(rng, 1, 2, 1 + 2 * a, 1 + 2 * b) for _ in range(20_000)]
    assert stats.kstest(draws, stats.truncnorm(a, b, 1, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("sd", [1e-300, 1e-150, 1e-9, 1e300])
def test_truncated_normal_stays_inside_at_extreme_scales(sd, rng):
    assert 5 <= sample_truncated_normal(rng, 0, sd, 5, 6) <= 6
