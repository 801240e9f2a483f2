import numpy as np
import pytest
from scipy.stats import norm

import bnpreg


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["ConditionalDensityRegressor", "LDDPRegressor", "PPMxRegressor", "VDLRegRegressor"]
)
def test_crossing_curves_are_recovered_under_heavy_censoring(name, rng):
    treated = rng.random(1500) < 0.5
    centre = np.where(treated, rng.choice([-0.5, 1.5], 1500, p=[0.4, 0.6]), 0.6)
    time, dropout = np.exp(rng.normal(centre, 0.4)), rng.uniform(0, 6, 1500)
    assert np.mean(time > dropout) == pytest.approx(0.4, abs=0.03)
    y = np.rec.fromarrays([time <= dropout, np.minimum(time, dropout)], names="event,time")
    model = getattr(bnpreg, name)(random_state=0).fit(treated[:, None], y)

    t = np.linspace(0.2, 4.5, 44)
    early, usual, late = norm.sf(np.log(t), [[-0.5], [0.6], [1.5]], 0.4)
    errors = model.predict_distribution([[0], [1]]).survival(t) - [usual, 0.4 * early + 0.6 * late]
    assert np.abs(errors).mean() < 0.025
    assert np.abs(errors).max() < 0.07
