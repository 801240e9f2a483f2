import numpy as np
import pytest
from battery.estimators import EstimatorBattery
from scipy import special, stats

from bnpreg import ConditionalDensityRegressor, Distribution, metrics
from bnpreg._inputs.encoding import encode_training
from bnpreg.regression._gated.ranks import learn_ranks, levels_at

LEVELS = np.arange(1, 100) / 100


class TestConditional(EstimatorBattery):
    estimator = ConditionalDensityRegressor()


def split_fit(X, y, n):
    model = ConditionalDensityRegressor(random_state=0).fit(X[:n], y[:n])
    return model, model.predict_quantiles(X[n:], LEVELS)


def test_a_common_value_does_not_blow_up_the_spread(rng):
    X = rng.normal(size=(300, 2))
    y = rng.normal(X[:, 0]) * (rng.random(300) < 0.7)
    _, sd = ConditionalDensityRegressor(random_state=0).fit(X, y).predict(X[:20], return_std=True)
    assert sd.max() < 2 * y.std()


def test_modes_and_spread_that_change_with_x_are_recovered(rng):
    X = rng.uniform(-1, 1, (1500, 2))

    def truth(x):
        return special.expit(3 * x), np.sin(3 * x), 0.2 * np.exp(x / 2)

    share, mean, sd = truth(X[:, 0])
    y = rng.normal(mean + 2 * (rng.random(1500) < share), sd)
    model = ConditionalDensityRegressor(random_state=0).fit(X, y)
    grid, x = np.linspace(-3, 5, 400), np.array([[-0.7], [0], [0.7]])
    share, mean, sd = truth(x)
    expected = share * stats.norm.pdf(grid, mean + 2, sd) + (1 - share) * stats.norm.pdf(
        grid, mean, sd
    )
    density = model.predict_density(np.c_[x, np.zeros(3)], grid)
    assert np.trapezoid(np.abs(density - expected), grid).max() < 0.2


def test_three_relevant_columns_are_found_among_sixty(rng):
    X = rng.normal(size=(700, 60))
    mean = 2 * X[:, 10] - X[:, 20] + np.sin(2 * X[:, 30])
    y = rng.normal(mean, 0.5)
    model = ConditionalDensityRegressor(random_state=0).fit(X[:200], y[:200])
    best = metrics.crps(y[200:], Distribution.from_normal_draws(mean[200:], 0.5))
    assert metrics.crps(y[200:], model.predict_distribution(X[200:])) < 1.25 * best
    assert list(np.argsort(-model.relevance_)[:3]) == [10, 20, 30]
    assert model.relevance_[10] == pytest.approx(2 / y.std(), rel=0.2)


def test_a_column_that_moves_only_the_spread_is_relevant(rng):
    X = rng.normal(size=(500, 4))
    relevance = (
        ConditionalDensityRegressor(random_state=0)
        .fit(X, rng.normal(0, np.exp(X[:, 2] / 2)))
        .relevance_
    )
    assert relevance[2] > 3 * np.delete(relevance, 2).max()


def test_a_line_continues_beyond_the_data(rng):
    X = rng.uniform(-1, 1, (300, 2))
    model = ConditionalDensityRegressor(random_state=0).fit(X, rng.normal(2 * X[:, 0], 0.3))
    assert model.predict([[2, 0]]) == pytest.approx(4, abs=0.4)


def test_being_missing_can_be_informative(rng):
    X = rng.normal(size=(600, 2))
    hidden = X[:, 0] > 0.8
    y = rng.normal(3 * hidden + X[:, 1], 0.3)
    X[hidden, 0] = np.nan
    model = ConditionalDensityRegressor(random_state=0).fit(X, y)
    assert model.predict_quantiles([[np.nan, 0], [0, 0]], [0.5])[:, 0] == pytest.approx(
        [3, 0], abs=0.2
    )


@pytest.mark.slow
@pytest.mark.parametrize("noise", [stats.cauchy(), stats.lognorm(1)], ids=["cauchy", "lognormal"])
def test_far_quantiles_are_calibrated(noise):
    below = []
    for rng in np.random.default_rng(0).spawn(3):
        X = rng.normal(size=(5000, 3))
        mean = 2 * X[:, 0] - X[:, 1]
        _, quantiles = split_fit(X, mean + noise.rvs(5000, random_state=rng), 4000)
        below.append(noise.cdf(quantiles[:, [0, -1]] - mean[4000:, None]).mean(axis=0))
    passed = np.abs(np.mean(below, axis=0) - [0, 1])
    assert passed.min() > 0.005
    assert passed.max() < 0.016


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"likelihood": "joint", "gate_scale": 1.0}, "gate_scale applies only"),
        ({"nugget": 0.1}, "nugget applies only"),
        ({"smooth_scale": 0}, "smooth_scale"),
        ({"concentration": 1.0, "concentration_prior": (1, 1)}, "concentration_prior"),
    ],
)
def test_a_prior_that_would_be_ignored_or_is_invalid_is_refused(rng, parameters, message):
    with pytest.raises(ValueError, match=message):
        ConditionalDensityRegressor(**parameters).fit(rng.random((20, 1)), rng.random(20))


def test_a_rare_gap_does_not_erase_an_informative_one(rng):
    X = rng.normal(size=(600, 3))
    X[:150, 0] = np.nan
    model = ConditionalDensityRegressor(random_state=0).fit(
        X, rng.normal(5 * np.isnan(X[:, 0]), 0.3)
    )
    assert model.predict([[np.nan, 0, 0], [np.nan, 0, np.nan]]) == pytest.approx(5, abs=0.2)


def test_a_row_of_one_column_averages_over_an_informative_gap(rng):
    X = rng.normal(size=(600, 5))
    X[:150, 1] = np.nan
    model = ConditionalDensityRegressor(random_state=0).fit(
        X, rng.normal(X[:, 0] + 4 * np.isnan(X[:, 1]), 0.3)
    )
    assert model.predict([[0, *[np.nan] * 4], [0, np.nan, 0, 0, 0]]) == pytest.approx(
        [1, 4], abs=0.25
    )


def test_half_of_a_block_of_gaps_is_a_new_pattern(rng):
    X = rng.normal(size=(600, 3))
    y = rng.normal(2 * X[:, 0] + 2 * X[:, 1], 0.3)
    X[:150, :2] = np.nan
    model = ConditionalDensityRegressor(random_state=0).fit(X, y)
    spread = model.predict_distribution([[np.nan, 0, 0], [0, np.nan, 0], [np.nan, np.nan, 0]]).std()
    assert spread == pytest.approx([2.02, 2.02, 2.84], rel=0.2)


def test_rare_gaps_are_filled_as_their_columns_are_distributed(rng):
    X = np.c_[rng.random(1000) < 0.04, rng.lognormal(size=1000)]
    y = rng.normal(10 * X[:, 0] + X[:, 1], 0.3)
    run = {"n_chains": 1, "n_warmup": 60, "n_draws": 400, "thin": 1, "random_state": 0}
    model = ConditionalDensityRegressor(y_transform=None, **run).fit(X, y)
    dist = model.predict_distribution([[np.nan, 1], [0, np.nan]])
    assert dist.sf([2.5, 12]) == pytest.approx([0.04, 0.006], abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_a_v_shaped_mean_calls_for_no_transform(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-3, 3, (300, 1))
    parameters = ConditionalDensityRegressor().get_params()
    encoding = encode_training(X, rng.normal(np.abs(X[:, 0]), 0.1), None, parameters)[0]
    assert encoding["response"]["warp"]["curve"] == "identity"


def test_levels_are_drawn_at_their_rates():
    column = np.repeat([0.0, 1, 3], [48, 4, 48])
    drawn = levels_at(learn_ranks(column), (np.arange(100) + 0.5) / 100)
    np.testing.assert_array_equal(drawn, column)


@pytest.mark.parametrize(("multiplied", "curve"), [(False, "identity"), (True, "asinh")])
def test_skewed_noise_calls_for_a_transform_only_if_it_multiplies(rng, multiplied, curve):
    X, noise = rng.normal(size=(1000, 3)), rng.lognormal(size=1000)
    y = np.exp(X[:, 0] / 2) * noise if multiplied else X[:, 0] / 2 + noise
    model = ConditionalDensityRegressor(n_chains=1, n_warmup=1, n_draws=1).fit(X, y)
    assert model._encoding["response"]["warp"]["curve"] == curve
