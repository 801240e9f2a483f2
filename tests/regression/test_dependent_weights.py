"""Priors, recovery, selection and truncation of the regressors whose weights depend on x."""

import numpy as np
import pytest
from battery.estimators import coverage
from scipy import special, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from bnpreg import (
    EnrichedDPRegressor,
    LDDPRegressor,
    StickBreakingRegressor,
    WeightedMixtureRegressor,
)
from bnpreg.regression.stick_breaking import PARAMETERS

RUN = {"n_chains": 1, "n_warmup": 100, "n_draws": 40, "random_state": 0}
MODELS = {weights: StickBreakingRegressor(weights=weights) for weights in PARAMETERS}
MODELS |= {"weighted": WeightedMixtureRegressor(), "enriched": EnrichedDPRegressor()}
MASS = 1.5
# With these, y says nothing about the weights.
EQUAL_ATOMS = {
    "atoms": "constant",
    "coef_mean_variance": None,
    "coef_scale": 1e-12,
    "coef_df": None,
    "shared_variance": True,
}


def switching(rng, n):
    """Two lines: the first column chooses, the second tilts them, and the third is idle."""
    X = rng.uniform(-1, 1, (n, 3))
    upper = rng.random(n) < special.expit(4 * X[:, 0])
    return X, np.where(upper, 2, -2) + X[:, 1] + 0.3 * rng.normal(size=n)


def prior_draws(name, x):
    """Draws, and weights at x, from the prior."""
    settings = {"concentration": MASS}
    if name in ("probit", "logit", "geometric"):
        settings = {"stick_scale": 1.0, "predictor": "linear", "variable_selection": False}
    if name in ("kernel", "local"):
        settings["shared_bandwidth"] = True
    model = clone(MODELS[name]).set_params(
        max_components={"weighted": 15, "local": 100, "kernel": 100}.get(name, 40),
        **EQUAL_ATOMS,
        **settings,
        **RUN | {"n_draws": 1500, "thin": 4},
    )
    model.fit([[-1.0], [1.0]], [0.3, -0.4])
    return model.draws_, model.predict_distribution(x[:, None]).components()[0]


def expected_squares(name, draws, x):
    """E Σ w_h(x)², which is Var G_x(B) / (G0(B) (1 - G0(B)))."""
    index = stats.norm.ppf((np.arange(2000) + 0.5) / 2000) * np.sqrt(1 + x * x)
    if name == "geometric":
        fraction = 0.1 + 0.9 * special.expit(index)
        return np.mean(fraction / (2 - fraction))
    if name in ("probit", "logit"):
        fraction = special.ndtr(index) if name == "probit" else special.expit(index)
        first, second = np.mean(fraction), np.mean(fraction**2)
    elif name == "kernel":
        precision = np.exp(draws["log_precisions"][0, :, 0, 0]) * [[1], [2]]
        kernel = np.exp(-precision * x * x / (1 + 2 * precision)) / np.sqrt(1 + 2 * precision)
        first, second = kernel[0] / (1 + MASS), 2 * kernel[1] / ((1 + MASS) * (2 + MASS))
    elif name == "weighted":
        distances = np.exp(draws["log_precisions"][0]) * (x - draws["knots"][0, ..., 0]) ** 2
        shares = special.softmax(draws["log_heights"][0] - distances, axis=1)
        return np.mean(np.sum(shares**2, axis=1)) / (1 + MASS)
    else:
        return 1 / (1 + MASS)  # a Dirichlet process at every x
    return np.mean(second / (2 * first - second))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MODELS if name != "enriched"])
def test_prior_has_its_moments_and_is_continuous_in_x(name):
    x = 0.5 - np.array([0, 1e-3, 0.3, 1.5])
    draws, weights = prior_draws(name, x)
    squares = np.sum(weights**2, axis=2).mean(axis=1)
    for value, point in zip(squares[[0, 3]], x[[0, 3]], strict=True):
        assert value == pytest.approx(expected_squares(name, draws, point), rel=0.07)
    correlations = np.sum(weights * weights[0], axis=2).mean(axis=1) / np.sqrt(squares * squares[0])
    assert correlations[1] > 0.995
    assert (np.diff(correlations) < 0).all()
    assert correlations[3] < 0.99


@pytest.mark.parametrize("name", MODELS)
def test_weights_that_vary_are_recovered(name, rng):
    (X, y), (X_new, y_new) = switching(rng, 400), switching(rng, 300)
    X[rng.random(X.shape) < 0.03] = np.nan
    model = clone(MODELS[name]).set_params(**RUN).fit(X, y)
    distribution = model.predict_distribution(X_new)
    assert np.abs(distribution.sf(0.0) - special.expit(4 * X_new[:, 0])).mean() < 0.09
    fixed = LDDPRegressor(**RUN).fit(X, y).predict_distribution(X_new)
    assert distribution.logpdf(y_new).mean() > fixed.logpdf(y_new).mean() + 0.1


@pytest.mark.slow
def test_geometric_chains_seldom_start_in_a_poor_order(rng):
    """From a single start, about a third of them score 0.2 or more below the rest."""
    (X, y), (X_new, y_new) = switching(rng, 400), switching(rng, 100)
    model = StickBreakingRegressor(weights="geometric", max_components=28, **RUN)
    draws = model.set_params(n_chains=40, n_draws=10).fit(X, y).predict_distribution(X_new).draws
    scores = np.log(draws.pdf(y_new).reshape(40, 10, -1).mean(axis=1)).mean(axis=1)
    assert np.sum(scores < scores.max() - 0.18) <= 5


def test_labels_keep_the_order_of_the_rows_when_cells_are_missing(rng):
    X, y = switching(rng, 300)
    X[rng.random(300) < 0.3, 2] = np.nan
    labels = StickBreakingRegressor(**RUN).fit(X, y).label_draws_.reshape(-1, 300)[-1]
    assert not set(labels[y > 0.5]) & set(labels[y < -0.5])


def test_constant_atoms_cover_when_a_column_is_masked(rng):
    X = rng.uniform(-1, 1, (700, 2))
    y = 3 * np.sign(X[:, 0]) + 0.3 * rng.normal(size=700)
    model = StickBreakingRegressor(atoms="constant", **RUN).fit(X[:300], y[:300])
    assert model.draws_["coef"].shape[-1] == 1
    assert model.score(X[300:], y[300:]) > 0.9
    X[:, 0] = np.nan
    assert 0.84 < coverage(model, X[300:], y[300:]) < 0.97


@pytest.mark.parametrize("weights", ["probit", "logit"])
def test_selection_tells_weights_from_atoms(weights, rng):
    model = StickBreakingRegressor(weights=weights, **RUN | {"n_draws": 300})
    model.fit(*switching(rng, 500))
    assert list(model.inclusion_probabilities_ > 0.5) == [True, True, False]
    assert list(model.weight_inclusion_probabilities_ > 0.5) == [True, False, False]
    assert list(model.atom_inclusion_probabilities_ > 0.5) == [False, True, False]


def test_each_part_sees_only_its_columns(rng):
    X, y = switching(rng, 200)
    model = StickBreakingRegressor(weight_features=[0], atom_features=[1], **RUN).fit(X, y)
    weights, means, _ = model.predict_distribution(0.5 * np.eye(4, 3)).components()
    assert [np.allclose(row, weights[3]) for row in weights[:3]] == [False, True, True]
    assert [np.allclose(row, means[3]) for row in means[:3]] == [True, False, True]


def test_truncation_grows_as_needed_and_is_checked(rng):
    X, y = switching(rng, 20)
    model = StickBreakingRegressor(weights="order", concentration=0.5, **EQUAL_ATOMS, **RUN).fit(
        X, y
    )
    assert model.max_components_ == 16
    model.set_params(concentration=8.0).fit(X, y)
    assert model.max_components_ > 16
    assert model.truncation_error_ < 0.05
    with pytest.warns(ConvergenceWarning, match="max_components=3"):
        model.set_params(max_components=3).fit(X, y)
    assert model.truncation_error_ > 0.05


def test_a_truncation_that_the_pilot_missed_is_raised(rng, monkeypatch):
    monkeypatch.setattr("bnpreg.regression._dependent.regressor.PILOT_TOLERANCE", 1)
    model = StickBreakingRegressor(weights="order", concentration=8.0, **EQUAL_ATOMS, **RUN)
    assert model.fit(*switching(rng, 20)).max_components_ > 16
    assert model.set_params(concentration=0.5).fit(*switching(rng, 20)).max_components_ == 16


def test_a_base_at_every_row(rng):
    X, y = switching(rng, 40)
    knots = WeightedMixtureRegressor(n_bases="rows", **RUN).fit(X, y).draws_["knots"]
    assert np.allclose(knots, (X - X.mean(axis=0)) / X.std(axis=0))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (StickBreakingRegressor(concentration=1.0), "concentration does not apply"),
        (StickBreakingRegressor(weights="kernel", predictor="gp"), "predictor does not apply"),
        (StickBreakingRegressor(weights="copula", variable_selection=True), "variable_selection"),
        (StickBreakingRegressor(atoms="constant", atom_features=[0]), "atom_features does not"),
        (StickBreakingRegressor(weight_features=[]), "weight_features must hold"),
        (StickBreakingRegressor(weight_features=["age"]), "weight_features refers to 'age'"),
        (WeightedMixtureRegressor(n_bases="rows"), "at most 300 rows"),
    ],
)
def test_bad_parameters_are_named(model, message, rng):
    with pytest.raises(ValueError, match=message):
        model.fit(*switching(rng, 301))


@pytest.mark.parametrize("atoms", ["linear", "gp"])
def test_enriched_atoms_take_a_missing_cell_from_their_kernels(atoms, rng):
    X = rng.uniform(-3, 3, (300, 1))
    model = EnrichedDPRegressor(atoms=atoms, **RUN).fit(X, rng.normal(np.abs(X[:, 0]), 0.1))
    found = np.ravel(model.predict([[np.nan]], return_std=True))
    assert found == pytest.approx([1.5, 0.87], abs=0.2)


@pytest.mark.parametrize("weight_features", [None, [0, 1, 2]])
def test_enriched_predictions_average_over_missing_cells(weight_features, rng):
    """The first column tells how the two categories and the last column are distributed."""
    side = rng.integers(2, size=600)
    three = np.where(rng.random(600) < 0.9, side, 2)
    X = np.c_[rng.normal(6 * side), three, rng.random(600) < 0.8, rng.normal(size=600)]
    y = rng.normal(np.take([0, 2, -3], three) + 2 * X[:, 2] + (2 * side - 1) * X[:, 3], 0.2)
    model = EnrichedDPRegressor(
        categorical_features=[1, 2], weight_features=weight_features, y_transform=None, **RUN
    ).fit(X, y)
    rows = np.array([[0, np.nan, np.nan, np.nan], [6, np.nan, np.nan, np.nan], [6, 1, 1, 1]])
    mean, sd = model.predict(rows, return_std=True)
    assert mean == pytest.approx([y[side == 0].mean(), y[side == 1].mean(), 5], abs=0.35)
    assert sd == pytest.approx([y[side == 0].std(), y[side == 1].std(), 0.2], abs=0.3)
    assert model.predict(rows[1:2]) == pytest.approx(mean[1])
