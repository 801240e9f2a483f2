import numpy as np
import pandas as pd
import pytest
from battery.estimators import SHORT, EstimatorBattery
from battery.tables import simulate
from numpy.testing import assert_allclose
from scipy import stats

from bnpreg import ConditionalDensityRegressor


class TestJoint(EstimatorBattery):
    estimator = ConditionalDensityRegressor(likelihood="joint")


@pytest.mark.parametrize("q", [1, 2])
def test_density_is_the_ratio_of_joint_and_marginal(variant, rng, q):
    values, codes = rng.normal(size=(50, 3 + q)), rng.choice(3, 50)
    X = pd.DataFrame(values[:, :3], columns=list("abc")).assign(g=pd.Categorical(codes))
    model = ConditionalDensityRegressor(
        likelihood="joint", standardize=False, nugget=0, random_state=0, **SHORT
    ).fit(X, values[:, 3:].squeeze())
    hidden = np.arange(16)[:, None] & [1, 2, 4, 8] > 0
    found = model.predict_distribution(X[:16].mask(hidden)).pdf(values[:16, 3:].squeeze())

    def kernel(atom, row, cells):
        covariance = np.linalg.inv(model.draws_["precision"][atom])[np.ix_(cells, cells)]
        if not cells.any():
            return 1
        return stats.multivariate_normal.pdf(
            values[row, cells], model.draws_["mean"][atom][cells], covariance
        )

    for row in 0, 1, 6, 7, 8, 15:
        joint, marginal = np.zeros((2, 2, 4))
        for atom in zip(*np.nonzero(model.draws_["weights"]), strict=True):
            weight = model.draws_["weights"][atom]
            if not hidden[row, 3]:
                weight *= np.exp(model.draws_["level_log_probability"][atom][codes[row]])
            joint[atom[:2]] += weight * kernel(atom, row, np.r_[~hidden[row, :3], [True] * q])
            marginal[atom[:2]] += weight * kernel(atom, row, np.r_[~hidden[row, :3], [False] * q])
        assert_allclose(found[row], np.mean(joint / marginal), rtol=1e-4)


def test_weights_that_follow_x_are_recovered(rng):
    x = rng.normal(size=800)
    y = rng.normal(np.where(rng.random(800) < 1 / (1 + np.exp(-2 * x)), 2, -2), 0.4)
    model = ConditionalDensityRegressor(likelihood="joint", random_state=0).fit(x[:, None], y)
    upper = model.predict_distribution([[-1], [0], [1]]).sf(0.0)
    assert_allclose(upper, [0.12, 0.5, 0.88], atol=0.07)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"likelihood": "conditional", "location": np.zeros(3)}, "location applies only"),
        ({"likelihood": "conditional", "covariance_scale_df": None}, "scale_df applies only"),
        ({"location": [0, 1]}, "location must hold 3 numbers"),
        ({"covariance_scale": np.ones((3, 3)) - np.eye(3)}, "must be a positive definite"),
        ({"covariance_df": 2}, "covariance_df must be at least 3"),
        ({"shrinkage": 1, "shrinkage_prior": (1, 1)}, "shrinkage_prior does not apply"),
    ],
)
def test_bad_priors_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        ConditionalDensityRegressor(**{"likelihood": "joint"} | parameters).fit(*simulate(30))


def test_too_many_columns_are_refused(rng):
    with pytest.raises(ValueError, match="at most 100 numeric columns"):
        ConditionalDensityRegressor(likelihood="joint").fit(rng.random((9, 101)), rng.random(9))
