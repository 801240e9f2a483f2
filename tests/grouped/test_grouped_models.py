import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import find_peaks
from scipy.stats import norm
from sklearn.base import clone

from bnpreg import grouped, posterior

RUN = {"n_chains": 2, "n_warmup": 100, "n_draws": 25, "thin": 2, "random_state": 0}
TINY = {"n_chains": 1, "n_warmup": 5, "n_draws": 4, "random_state": 0}
MODES = np.array([-4.0, 0.0, 4.0])
SHARING = [
    grouped.HierarchicalDPRegressor(),
    grouped.HierarchicalMixtureRegressor(),
    grouped.HierarchicalMixtureRegressor(epsilon_prior="dirichlet", epsilon_per_group=True),
    grouped.NestedDPRegressor(),
    grouped.NestedDPRegressor(share_atoms=True),
    grouped.NormalizedMeasureRegressor(),
]


def studies(labels):
    return pd.DataFrame({"study": labels})


@pytest.mark.parametrize("model", SHARING, ids=repr)
def test_a_new_study_has_the_three_shared_modes(model, rng):
    """The set-up of Figure 2 of Quintana et al. (2022)."""
    y = np.r_[rng.choice(MODES, 150, p=[0.4, 0.3, 0.3]), rng.choice(MODES, 150, p=[0.3, 0.3, 0.4])]
    model = clone(model).set_params(group="study", **RUN)
    model.fit(studies(np.repeat(["first", "second"], 150)), rng.normal(y, 0.6))
    grid = np.linspace(-8, 8, 321)
    [density] = model.predict_density(studies(["third"]), grid)
    assert_allclose(grid[find_peaks(density, prominence=0.05)[0]], MODES, atol=0.3)


@pytest.mark.parametrize("model", SHARING, ids=repr)
def test_each_groups_density_and_the_slope_are_recovered(model, rng):
    shares = np.array([[0.5, 0.5, 0], [0, 0.2, 0.8], [1, 0, 0]])
    X = pd.DataFrame({"study": rng.integers(3, size=600), "x": rng.normal(size=600)})
    y = rng.normal([rng.choice(MODES, p=shares[j]) for j in X["study"]] + X["x"], 0.6)
    model = clone(model).set_params(group="study", **RUN).fit(X, y)
    grid = np.linspace(-6, 8, 141)
    found = model.predict_density(pd.DataFrame({"study": [0, 1, 2], "x": 1.0}), grid)
    truth = shares @ norm.pdf(grid, MODES[:, None] + 1, 0.6)
    assert np.trapezoid(np.abs(found - truth), grid).max() / 2 < 0.15

    # The labels follow the rows as given, though the sampler sorts them by group.
    modes = np.round((y - X["x"]) / 4)
    counts = pd.crosstab(model.label_draws_[0, -1], modes).to_numpy()
    assert counts.max(axis=1).sum() > 0.95 * len(y)
    chances = posterior.membership(model, X[:40], y[:40], labels=(modes + 1).astype(int))
    assert_array_equal(chances.argmax(axis=1), modes[:40] + 1)
    labelled = model.predict_labelled(new := pd.DataFrame({"study": [1, 9], "x": np.nan}))
    assert_allclose(labelled.density(grid), model.predict_density(new, grid), atol=1e-5)


@pytest.mark.parametrize("share_atoms", [False, True])
def test_nested_dp_clusters_groups_by_shape(share_atoms, rng):
    """The first two kinds of group have the same mean and variance."""
    kinds = np.array([0, 1, 0, 2, 1, 0, 2, 1, 0])
    kind = np.repeat(kinds, 80)
    z, two_modes = rng.normal(size=720), rng.normal(rng.choice([-0.95, 0.95], 720), 0.3)
    model = grouped.NestedDPRegressor(group=0, share_atoms=share_atoms, **RUN)
    model.fit(np.repeat(np.arange(9), 80)[:, None], np.choose(kind, [z, two_modes, z + 2]))
    assert_array_equal(model.group_labels_, kinds)
    assert np.abs(model.group_coclustering() - (kinds[:, None] == kinds)).mean() < 0.1


@pytest.mark.parametrize(("distance", "low", "high"), [(0, 0.65, 1), (6, 0, 0.1)])
def test_epsilon_measures_what_groups_share(distance, low, high, rng):
    """For identical groups it mixes slowly about 0.8, as their own atoms can copy common ones."""
    group = np.repeat(np.arange(4), 60)
    model = grouped.HierarchicalMixtureRegressor(group=0, random_state=0)
    model.fit(group[:, None], rng.normal(distance * group))
    assert low < model.draws_["epsilon"].mean() < high


def test_one_group_gives_an_nrmi_mixture(rng):
    y = rng.normal(rng.choice(MODES, 400), 0.6)
    model = grouped.NormalizedMeasureRegressor(discount=0.5, **RUN).fit(np.zeros((400, 1)), y)
    grid = np.linspace(-7, 7, 141)
    truth = norm.pdf(grid, MODES[:, None], 0.6).mean(axis=0)
    assert np.trapezoid(np.abs(model.predict_density([[0]], grid)[0] - truth), grid) / 2 < 0.1


@pytest.mark.parametrize("shifts", [(0, 1, 1.5), (1, 0, -1)], ids=["true order", "false order"])
def test_the_order_holds_in_every_draw(shifts, rng):
    doses = np.array(["low", "mid", "high"])
    dose, x = rng.integers(3, size=450), rng.normal(size=450)
    y = np.take(shifts, dose) + x + rng.normal(size=450)
    model = grouped.StochasticOrderRegressor(group="dose", order=["none", *doses], **RUN)
    model.fit(pd.DataFrame({"dose": doses[dose], "x": x}), y)
    assert model.groups_.tolist() == doses.tolist()
    for at in (2.0, np.nan):
        distribution = model.predict_distribution(pd.DataFrame({"dose": doses, "x": at}))
        assert np.diff(distribution.draws.survival(np.linspace(-5, 7, 50)), axis=1).min() > -1e-5
    expected = shifts if shifts[0] == 0 else np.zeros(3)
    assert_allclose(model.predict(pd.DataFrame({"dose": doses, "x": 0.0})), expected, atol=0.25)


def test_numeric_labels_give_the_order():
    X, y = studies(["10", "2", "2", "10", "1", "1"]), np.arange(6.0)
    assert grouped.StochasticOrderRegressor(group=0, **TINY).fit(X, y).groups_.tolist() == [
        "1",
        "2",
        "10",
    ]
    listed = grouped.StochasticOrderRegressor(group=0, order=np.array([10.0, 2, 1]), **TINY)
    assert listed.fit(X.astype(int), y).groups_.tolist() == [10, 2, 1]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (grouped.HierarchicalDPRegressor(group="school"), "'school', which is not a column"),
        (grouped.HierarchicalDPRegressor(group="empty"), "'empty' has no values"),
        (grouped.NestedDPRegressor(group=0, concentration=1), "share_atoms"),
        (grouped.HierarchicalMixtureRegressor(group=0, epsilon_prior=(1, -1)), "epsilon_prior"),
        (grouped.StochasticOrderRegressor(group=0), "order is unknown"),
        (grouped.StochasticOrderRegressor(group=0, order=["a"]), r"lacks \['b'\]"),
        (grouped.StochasticOrderRegressor(group=0, order=["a", "b", "a"]), "twice"),
        (grouped.StochasticOrderRegressor(group="id"), "1000 groups in column 'id'"),
    ],
)
def test_bad_settings_are_refused(model, message, rng):
    X = studies(["a", "b"] * 500).assign(empty=np.nan, id=np.arange(1000))
    with pytest.raises(ValueError, match=message):
        model.fit(X, rng.normal(size=1000))


@pytest.mark.parametrize("n_groups", [3, 30])
@pytest.mark.parametrize("model", [*SHARING, grouped.StochasticOrderRegressor()], ids=repr)
def test_a_missing_group_is_one_of_the_known_ones(model, n_groups, rng):
    group = np.r_[np.arange(n_groups), rng.geometric(0.4, 200).clip(1, n_groups) - 1]
    model = clone(model).set_params(group="study", y_transform=None, **TINY | {"n_draws": 20})
    model.fit(studies(group), rng.normal(3 * group))
    rows, grid = studies([*range(n_groups), None, 99]), np.linspace(-5, 3 * n_groups, 50)
    *known, missing, new = model.predict_distribution(rows).survival(grid)
    expected = np.average(known, axis=0, weights=np.bincount(group))
    assert_allclose(missing, expected, atol=1e-5 if n_groups == 3 else 0.01)
    assert_allclose(model.predict_labelled(rows).survival(grid)[-2], expected, atol=1e-5)
    if not isinstance(model, grouped.StochasticOrderRegressor):
        assert np.abs(new - missing).max() > 1e-3
