import pickle

import numpy as np
import pandas as pd
import pytest
from battery import tables
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import norm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression

from bnpreg import censored, plot
from bnpreg._chains import run_chains
from bnpreg.causal import OverlapWarning, SyntheticControl

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
EFFECT = 0.5


def model(**parameters):
    lengths = {"n_chains": 2, "n_warmup": 60, "n_draws": 50, "thin": 1, "random_state": 0}
    return SyntheticControl(**lengths | parameters)


def tiny(**parameters):
    return model(**{"n_warmup": 3, "n_draws": 4} | parameters)


def confounded(n=600, seed=0):
    """The trial favours high a and western patients, who also live longer."""
    rng = np.random.default_rng(seed)
    X = tables.simulate(n, seed)[0].assign(a=rng.uniform(-1.7, 1.7, n))
    treated = rng.random(n) < expit(tables.signal(X) - 1)
    return X, tables.signal(X) + EFFECT * treated + tables.NOISE * rng.normal(size=n), treated


def survival(log_time, rng):
    stop = rng.normal(1, 1, len(log_time))
    return np.rec.fromarrays([log_time <= stop, np.exp(np.minimum(log_time, stop))], names="e,t")


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(1)
    X, y, treated = confounded()
    gappy = X.mask(rng.random(X.shape) < 0.1)
    return X, gappy, treated, model().fit(gappy, survival(y, rng), treated)


def test_the_effect_is_recovered_despite_confounding(study):
    X, _, treated, fitted = study
    assert tables.signal(X[treated]).mean() - tables.signal(X[~treated]).mean() > 0.8
    assert fitted.effect_.shape == (100,)
    assert not fitted.unmatched_.any()
    assert abs(fitted.effect_.mean() - EFFECT) < 2 * fitted.effect_.std() < 0.3
    assert fitted.summary()["mean"][0] == pytest.approx(fitted.effect_.mean())


def test_curves_of_both_arms_are_recovered(study):
    X, _, treated, fitted = study
    times = np.array([0.7, 1.5, 3.0])
    z = np.log(times) - tables.signal(X[treated])[:, None, None] - [[0], [EFFECT]]
    curves, densities = (f(z / tables.NOISE).mean(axis=0) for f in (norm.sf, norm.pdf))
    assert_allclose(fitted.survival(times).mean(axis=0), curves, atol=0.06)
    hazards = densities / curves
    assert_allclose(
        np.median(fitted.hazard_ratio(times), axis=0), hazards[1] / hazards[0], atol=0.2
    )
    assert_array_equal(fitted.survival([0.0]), 1)
    with pytest.raises(ValueError, match="positive"):
        fitted.hazard_ratio([0.0, 1.0])


def test_weights_balance_the_arms(study):
    _, X, treated, fitted = study
    assert fitted.weights_.sum() == pytest.approx(1)
    table = pd.DataFrame(fitted.balance_).set_index("covariate")
    a, seen = X["a"][~treated], X["a"][~treated].notna()
    expected = X["a"][treated].mean(), a.mean(), np.average(a[seen], weights=fitted.weights_[seen])
    assert_allclose(table.loc["a"][:3], expected)
    assert table["difference"].abs().max() > 0.7
    assert table["weighted difference"].abs().max() < 0.04

    cohort = fitted.resample(20_000, random_state=0)
    assert not treated[cohort].any()
    assert X["a"].iloc[cohort].mean() == pytest.approx(expected[2], abs=0.03)
    assert len(fitted.resample()) == treated.sum()


@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_a_classifier_tells_the_arms_apart_only_before_weighting(study, classifier):
    _, X, _, fitted = study
    assert fitted.check_equivalence(X, classifier)["equivalent"].tolist() == [False, True]
    with pytest.raises(ValueError, match="table given to fit"):
        fitted.check_equivalence(X[::-1])


def test_the_forest_sees_a_column_in_any_units(rng):
    treated = np.arange(200) < 80
    X = 1e9 + rng.beta(1 + treated, 2 - treated)[:, None]
    assert tiny().fit(X, treated=treated).check_equivalence(X)["auc"][0] > 0.65


@pytest.mark.parametrize("part", ["coef", "kernel_coef"])
def test_chains_that_disagree_give_a_warning(study, part, monkeypatch):
    def astray(*arguments, **options):
        chains, draws, labels = run_chains(*arguments, **options)
        draws[part][0] = np.roll(draws[part][0], 1, axis=1) + (part == "coef")
        return chains, draws, labels

    assert study[-1].monte_carlo_error_ < 0.2
    X, y, treated = confounded(200)
    with pytest.warns(ConvergenceWarning, match="SyntheticControl are too short"):
        tiny().fit(X, y, treated)
    monkeypatch.setattr("bnpreg.causal.synthetic_control.run_chains", astray)
    with pytest.warns(ConvergenceWarning, match="SyntheticControl disagree"):
        model().fit(X, y if part == "coef" else None, treated)


def test_covariates_alone_fix_the_design(study):
    _, X, treated, fitted = study
    design = pickle.loads(pickle.dumps(fitted)).set_params(calibrate=False)
    design.fit(X, treated=treated)
    assert np.abs(design.balance_["weighted difference"]).max() < 0.2
    assert not hasattr(design, "effect_")
    with pytest.raises(ValueError, match="without outcomes"):
        design.survival([1.0])


@pytest.mark.parametrize("settings", [{}, {"adjust": False, "match_on": "clusters"}])
def test_each_cluster_has_its_own_effect(settings, rng):
    treated = np.arange(400) < 120
    old = rng.random(400) < np.where(treated, 0.7, 0.3)
    X = np.c_[rng.normal(6.0 * old), rng.normal(-6.0 * old)]
    y = 3 * old + treated * np.where(old, 2, -1) + 0.5 * rng.normal(size=400)
    fitted = model(**settings).fit(X, y, treated)
    assert (fitted.cluster_labels_[~treated] == -1).all()
    effects = fitted.cluster_effects_.mean(axis=0)[fitted.cluster_labels_[treated]]
    assert_allclose(effects, np.where(old, 2, -1)[treated], atol=0.4)
    assert fitted.effect_.mean() == pytest.approx(effects.mean(), abs=0.1)


def test_an_effect_on_who_responds_is_not_matched_away(rng):
    """Clusters form round the two modes of the outcome, whatever the covariates."""
    treated = np.arange(600) < 200
    y = rng.normal(4.0 * (rng.random(600) < np.where(treated, 0.7, 0.3)), 0.5)
    fitted = model().fit(rng.normal(size=(600, 2)), y, treated)
    assert fitted.effect_.mean() == pytest.approx(y[treated].mean() - y[~treated].mean(), abs=0.2)
    assert fitted.weights_ @ y[~treated] == pytest.approx(y[~treated].mean(), abs=0.2)


def strangers(case, X, rows):
    if case == "range":
        return X.assign(a=X["a"].mask(rows, 4.0))
    if case == "level":
        return X.assign(g=X["g"].mask(rows, "east"))
    return X.assign(a=X["a"].mask(rows, -1.6), b=X["a"].mask(rows, 1.6) + X["b"] / 20)


@pytest.mark.parametrize(
    ("case", "reason"), [("range", "'a' is well"), ("level", "'g' has"), ("hole", "combination")]
)
def test_patients_without_counterparts_are_reported_and_left_out(case, reason):
    X, y, treated = confounded()
    rows = treated & (np.cumsum(treated) <= 30)
    with pytest.warns(OverlapWarning, match=f"30 of {treated.sum()} .*{reason}"):
        fitted = model().fit(strangers(case, X, rows), y + 10 * rows, treated)
    assert_array_equal(fitted.unmatched_, rows)
    assert_array_equal(*fitted.unmatched_reasons_.values(), np.flatnonzero(rows))
    assert fitted.effect_.mean() == pytest.approx(EFFECT, abs=0.3)
    assert "Left out: 30" in repr(fitted.summary())
    with pytest.raises(ValueError, match="cannot serve as a control"):
        model().fit(strangers(case, X, treated), y, treated)


def test_one_patient_far_from_the_history_is_reported():
    X, y, treated = confounded(200)
    row = np.arange(200) == treated.argmax()
    with pytest.warns(OverlapWarning, match="^1 of"):
        assert_array_equal(tiny().fit(strangers("range", X, row), y, treated).unmatched_, row)


def test_a_combination_of_levels_that_the_history_lacks_is_reported(rng):
    X, treated = rng.integers(2, size=(200, 2)), np.arange(200) < 60
    X[~treated & X.all(axis=1)] = 0
    with pytest.warns(OverlapWarning, match="combination"):
        assert_array_equal(tiny().fit(X, treated=treated).unmatched_, X.all(axis=1))


def test_a_column_of_one_arm_is_reported():
    X, y, treated = confounded(100)
    with pytest.warns(OverlapWarning, match=r"\['b'\] are recorded in one arm"):
        fitted = tiny().fit(X.assign(b=X["b"].where(treated)), y, treated)
    assert_array_equal(fitted.effect_, tiny().fit(X[["a", "g"]], y, treated).effect_)


def test_forms_of_input_and_rounds_do_not_matter(monkeypatch):
    X, y = tables.clean_table()
    treated = np.arange(len(y)) % 3 == 0
    expected = tiny().fit(X, y, treated).effect_
    for name, convert in tables.SAME_TABLE.items():
        assert_array_equal(tiny().fit(convert(X), y, treated).effect_, expected, err_msg=name)
    for arms in (treated.tolist(), treated * 1.0, pd.Series(treated, dtype="boolean")):
        assert_array_equal(tiny().fit(X, censored(y, y), arms).effect_, expected)
    rescaled = tiny().fit(X.assign(a=2**20 * X["a"]), 1e-6 * y + 1, treated)
    assert_allclose(1e6 * rescaled.effect_, expected, atol=1e-5)
    assert_allclose(tiny(y_transform="log").fit(X, np.exp(y), treated).effect_, expected)
    monkeypatch.setattr("bnpreg._chains.ROUND_SECONDS", 0.0)
    assert_array_equal(tiny(n_jobs=2).fit(X, y, treated).effect_, expected)


@pytest.mark.parametrize("case", sorted(tables.AWKWARD_TABLES.keys() - {"three rows"}))
def test_awkward_table(case, rng):
    X, y = tables.AWKWARD_TABLES[case](*tables.simulate(40), rng)
    fitted = tiny().fit(X, y, np.arange(len(y)) % 2)
    assert np.isfinite([*fitted.effect_, *fitted.weights_]).all()


def test_bad_input_is_refused_and_leaves_the_model_usable():
    X, y, treated = confounded(100)
    fitted = tiny().fit(X, y, treated)
    before = fitted.effect_
    for outcomes, arms, message in [
        (y, None, "treated is required"),
        (y, np.where(treated, "yes", "no"), "holds text"),
        (y, treated + 1, "holds 2"),
        (y, np.where(treated, np.nan, 0), "holds nan"),
        (y, treated[1:], "treated has shape"),
        (y, np.ones(100), "each arm needs"),
        (y[1:], treated, "y has shape"),
        (y > 0, treated, "fewer than 6 values"),
        (0 * y, treated, "same for every patient"),
        (censored(y, np.where(treated, np.inf, y)), treated, "Every trial outcome"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.fit(X, outcomes, arms)
    assert fitted.effect_ is before
    with pytest.raises(NotFittedError):
        clone(fitted).resample()


def test_pickle_names_no_class_of_ours_but_the_estimator(study):
    pickled = pickle.dumps(study[-1])
    assert pickled.count(b"bnpreg") == 1
    assert_array_equal(pickle.loads(pickled).survival([1.0]), study[-1].survival([1.0]))


def test_plots_draw_the_models_numbers(study):
    fitted, axes = study[-1], Figure().subplots(3)
    drawn = plot.balance(fitted, ax=axes[0]).lines[1].get_xdata()
    assert_array_equal(np.sort(drawn), np.sort(fitted.balance_["weighted difference"]))
    times, trial = plot.arm_survival(fitted, ax=axes[1]).lines[1].get_data()
    assert_allclose(trial, fitted.survival(times)[:, 1].mean(axis=0))
    times, ratio = plot.hazard_ratio(fitted, [1, 2], ax=axes[2]).lines[1].get_data()
    assert_allclose(ratio, np.median(fitted.hazard_ratio(times), axis=0))


@pytest.mark.slow
def test_intervals_cover_over_repeated_trials(rng):
    effects = []
    for seed in range(60):
        X, y, treated = confounded(300, seed)
        X = X.mask(rng.random(X.shape) < 0.2)
        effects.append(model().fit(X, survival(y, rng), treated).effect_)
    low, high = np.quantile(effects, [0.025, 0.975], axis=1)
    assert np.mean((low < EFFECT) & (high > EFFECT)) >= 0.9
    assert abs(np.mean(effects) - EFFECT) < 0.1
