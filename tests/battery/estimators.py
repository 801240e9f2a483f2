"""What every regressor promises. A model joins in its own test file:

    class TestMine(EstimatorBattery):
        estimator = Mine()

Tables have numeric columns "a" and "b", then a categorical "g"; a model that is told a column
takes its position, such as `group=-1`. The quick tests cut the chains short, and the slow ones
run the estimator as given.
"""

import io
import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.stats import norm
from sklearn.base import clone
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_regressors_train,
    estimator_checks_generator,
)

from battery import tables
from battery.tables import NOISE, simulate
from bnpreg import ExtrapolationWarning, censored, metrics, posterior

SHORT = {"n_chains": 2, "n_warmup": 10, "n_draws": 4, "thin": 1}
SHORTEST = {"n_chains": 1, "n_warmup": 2, "n_draws": 2, "thin": 1}
LEVELS = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99])


def assert_sound(model, X):
    quantiles = model.predict_quantiles(X, LEVELS)
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()
    assert np.isfinite(model.predict(X, return_std=True)).all()
    return quantiles


def coverage(model, X, y):
    low, high = model.predict_quantiles(X, [0.05, 0.95]).T
    return np.mean((low <= y) & (y <= high))


def assert_proper_on_a_random_problem(make_model, seed):
    X, y, weights, bounds = tables.random_problem(np.random.default_rng(seed))
    model = make_model(y_bounds=bounds, random_state=seed)
    dist = model.fit(X, y, weights).predict_distribution(X[:5])
    levels = np.array([0.02, 0.3, 0.5, 0.9, 0.98])
    quantiles = dist.quantiles(levels)
    assert np.isfinite([dist.mean(), dist.std(), *quantiles.T]).all()
    assert (np.diff(quantiles) >= 0).all()
    assert bounds[0] <= quantiles.min() <= quantiles.max() <= bounds[1]
    assert_allclose(dist.cdf(np.inf) - dist.cdf(-np.inf), 1, atol=1e-6)
    for level, values in zip(levels, quantiles.T, strict=True):
        # Next to a bound, neighbouring floats may hold much mass between them.
        below, above = (dist.cdf(np.nextafter(values, side)) for side in (-np.inf, np.inf))
        assert (below - dist.pmf(values) < level + 1e-3).all()
        assert (above > level - 1e-3).all()
    assert np.isfinite(metrics.log_score(y[:5], dist))
    assert np.isfinite(model.predict_density(X[:2])).all()


class RegressorBattery:
    """The promises of anything with `predict_distribution`."""

    estimator = None
    expected_failures = {}
    """scikit-learn's checks that cannot hold for this model: {name: reason}."""

    @classmethod
    def full(cls, **parameters):
        return clone(cls.estimator).set_params(**{"random_state": 0} | parameters)

    @classmethod
    def short(cls, **parameters):
        return cls.full(**SHORT | parameters)

    @pytest.fixture(scope="class")
    @classmethod
    def fitted(cls):
        return cls.short().fit(*simulate(60, missing=0.1))

    @pytest.fixture(scope="class")
    @classmethod
    def rows(cls):
        """Every pattern of missing cells."""
        X = simulate(8, seed=1)[0]
        return X.mask(np.arange(8)[:, None] & [1, 2, 4] > 0)

    def test_scikit_learn_checks(self):
        elsewhere = {
            "check_regressors_train": "needs full chains, so it has a test of its own",
            "check_sample_weight_equivalence_on_dense_data": "holds within Monte Carlo error",
        }
        checks = estimator_checks_generator(self.full(**SHORTEST))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for estimator, check in checks:
                name = check.func.__name__
                if name not in elsewhere | self.expected_failures and "array_api" not in name:
                    check(estimator)
            check_dataframe_column_names_consistency("model", self.full(**SHORTEST))

    def test_a_row_is_predicted_alone_and_repeatably(self, fitted, rows):
        together = assert_sound(fitted, rows)
        assert_array_equal(fitted.predict_quantiles(rows, LEVELS), together)
        alone = [fitted.predict_quantiles(rows[i : i + 1], LEVELS)[0] for i in range(len(rows))]
        assert_allclose(alone, together, rtol=1e-4, atol=1e-4)

    def test_density_and_quantiles_agree(self, fitted, rows):
        distribution = fitted.predict_distribution(rows)
        for level in LEVELS:
            assert_allclose(distribution.cdf(distribution.ppf(level)), level, atol=1e-4)
        grid = np.linspace(-8, 8, 2001)
        inside = np.trapezoid(fitted.predict_density(rows, grid), grid)
        assert_allclose(inside + distribution.cdf(-8.0) + distribution.sf(8.0), 1, atol=5e-3)
        assert_allclose(distribution.cdf(1e30), 1, atol=1e-6)
        assert np.isfinite([distribution.logpdf(-1e4), distribution.logpdf(1e4)]).all()
        assert fitted.predict_density(rows).shape == (len(rows), len(fitted.y_grid_))

    def test_an_unseen_category_is_missing(self, fitted, rows):
        if getattr(fitted, "group", None) is not None:
            pytest.skip("the category is the group, so an unseen one is a new group")
        assert_array_equal(fitted.predict(rows.fillna({"g": "east"})), fitted.predict(rows))

    def test_far_rows_stay_finite_and_warn(self, fitted, rows):
        with pytest.warns(ExtrapolationWarning, match="'b'"):
            assert_sound(fitted, rows.assign(b=[-9999, 1e100] * 4))

    def test_pickle_holds_only_public_classes(self, fitted, rows):
        class PublicOnly(pickle.Unpickler):
            def find_class(self, module, name):
                found = super().find_class(module, name)
                if module.startswith("bnpreg"):
                    assert not name.startswith("_")
                    assert hasattr(found, "get_params"), f"{module}.{name} is not an estimator"
                return found

        restored = PublicOnly(io.BytesIO(pickle.dumps(fitted))).load()
        assert_array_equal(restored.predict(rows), fitted.predict(rows))

    def test_the_seed_alone_decides_the_result(self, fitted, rows, monkeypatch):
        # Rounds of one sweep show up anything that a sampler remembers outside its state.
        monkeypatch.setattr("bnpreg._chains.ROUND_SECONDS", 0.0)
        with parallel_config("threading"):
            again = self.short(n_jobs=2).fit(*simulate(60, missing=0.1))
        assert_array_equal(again.predict(rows), fitted.predict(rows))
        other = self.short(random_state=1).fit(*simulate(60, missing=0.1))
        assert not np.array_equal(other.predict(rows), fitted.predict(rows))

    def test_a_failed_fit_leaves_the_model_usable(self, fitted, rows):
        model = pickle.loads(pickle.dumps(fitted))
        with pytest.raises(ValueError, match="'a'"):
            model.fit(rows.assign(a=np.inf, c=1.0), np.arange(8))
        assert_array_equal(model.predict(rows), fitted.predict(rows))

    def test_other_forms_of_a_table_give_the_same_result(self):
        X, y = tables.clean_table()
        expected = self.short(**SHORTEST).fit(X, y).predict(X)
        for name, convert in tables.SAME_TABLE.items():
            model = self.short(**SHORTEST).fit(convert(X), y)
            assert_array_equal(model.predict(convert(X)), expected, err_msg=name)

    @pytest.mark.parametrize("case", tables.AWKWARD_TABLES)
    def test_awkward_table(self, case, rng):
        X, y = tables.AWKWARD_TABLES[case](*simulate(40), rng)
        medians = assert_sound(self.short().fit(X, y), X[1:6])[:, 3]
        assert np.abs(medians).max() < 10

    def test_constant_response(self, rows):
        model = self.short().fit(simulate(30)[0], np.full(30, 7.0))
        assert_allclose(assert_sound(model, rows), 7, atol=0.01)

    @pytest.mark.parametrize("case", tables.TIED_RESPONSES)
    def test_tied_response(self, case, rng):
        X, y = simulate(130)
        y = tables.TIED_RESPONSES[case](y, rng)
        model = self.short().fit(X[:120], y[:120])
        quantiles = assert_sound(model, X[120:])
        assert np.isfinite(model.predict_distribution(X[120:]).logpdf(y[120:])).all()
        if case in ("counts", "grades"):
            assert np.isin(quantiles, np.arange(100)).all()
        if case == "many zeros":
            assert quantiles.min() > -0.1 * y.std()

    def test_no_mass_outside_bounds(self, rows):
        X, y = simulate(60)
        model = self.short(y_bounds=(0, 1)).fit(X, np.minimum(np.exp(y - 1), 1))
        distribution = model.predict_distribution(rows)
        assert_array_equal(distribution.cdf(0.0), 0)
        assert_array_equal(distribution.sf(1.0), 0)
        assert distribution.sf(1 - 1e-9).max() > 0.01
        assert_sound(model, rows)

    def test_censored_responses_and_fractional_weights(self, rows, rng):
        X, y = simulate(60, missing=0.1)
        lower, upper = y + rng.choice([0, -1, -np.inf], 60), y + rng.choice([0, 1, np.inf], 60)
        weights = np.concatenate([[0], rng.uniform(0.1, 2, 59)])
        model = self.short().fit(X, censored(lower, upper), sample_weight=weights)
        assert_sound(model, rows)

    def test_a_weight_of_zero_drops_the_row(self, fitted, rows):
        X, y = simulate(60, missing=0.1)
        X, y = pd.concat([X, X[:1].assign(g="east")]), np.append(y, 1e3)
        model = self.short().fit(X, y, sample_weight=np.arange(61) < 60)
        assert_array_equal(model.predict(rows), fitted.predict(rows))

    @pytest.mark.parametrize("seed", range(6))
    def test_a_random_problem_gives_proper_distributions(self, seed):
        assert_proper_on_a_random_problem(partial(self.short, n_chains=1), seed)

    def test_unusable_tables_are_refused(self, rows):
        for table, message in [
            (rows.assign(b=pd.Timestamp("2020")), "'b' holds dates"),
            (simulate(60)[0].assign(g=list(map("note {}".format, range(60)))), "'g' looks like"),
            (csr_array(np.eye(8)), "toarray"),
        ][:: 1 if getattr(self.estimator, "group", None) is None else 2]:
            with pytest.raises(ValueError, match=message):
                self.short().fit(table, np.arange(table.shape[0]))

    @pytest.mark.slow
    def test_scikit_learn_accuracy_check(self):
        if "check_regressors_train" in self.expected_failures:
            pytest.skip(self.expected_failures["check_regressors_train"])
        check_regressors_train("model", self.full())

    @pytest.mark.slow
    def test_worker_processes_give_the_same_result(self, fitted, rows):
        with parallel_config("loky"):
            again = self.short(n_jobs=2).fit(*simulate(60, missing=0.1))
            assert_array_equal(again.predict(rows), fitted.predict(rows))

    @pytest.mark.slow
    def test_intervals_cover_under_unseen_missing_patterns(self):
        model = self.full().fit(*simulate(300))
        X, y = simulate(500, seed=1)
        widths = []
        for masked in ([], ["a"], ["g"], ["a", "b", "g"]):
            rows = X.assign(**dict.fromkeys(masked, np.nan))
            assert 0.84 < coverage(model, rows, y) < 0.985, masked
            widths.append(np.diff(model.predict_quantiles(rows, [0.05, 0.95])).mean())
        assert widths[1] > 1.2 * widths[0]

    @pytest.mark.slow
    @pytest.mark.parametrize(("shift", "scale"), [(0, 1e-9), (0, 1e9), (1e9, 1)])
    def test_units_do_not_matter(self, shift, scale):
        (X, y), new = simulate(150), simulate(50, seed=1)[0]
        expected = self.full().fit(X, y).predict_quantiles(new)
        X, new = (table.assign(a=shift + scale * table["a"]) for table in (X, new))
        quantiles = self.full().fit(X, shift + scale * y).predict_quantiles(new)
        assert np.abs((quantiles - shift) / scale - expected).mean() < 0.25 * NOISE

    @pytest.mark.slow
    def test_whole_weights_act_like_repeated_rows(self, rng):
        X, y = simulate(100)
        weights = rng.integers(0, 2, 100) + 2 * (y > tables.signal(X))
        rows = rng.permutation(np.repeat(np.arange(100), weights))
        weighted = self.full().fit(X, y, sample_weight=weights).predict(X)
        repeated = self.full(random_state=1).fit(X.iloc[rows], y[rows]).predict(X)
        assert np.abs(weighted - repeated).mean() < 0.3 * NOISE
        # Weighted, since a flexible model follows the light rows too. The residuals give 0.45.
        assert np.average(weighted - tables.signal(X), weights=weights) > 0.3 * NOISE

    @pytest.mark.slow
    @pytest.mark.parametrize("case", ["wild x", "wild y", "duplicate column", "constant column"])
    def test_an_awkward_table_still_fits_well(self, case, rng):
        X, y = tables.AWKWARD_TABLES[case](*simulate(200), rng)
        medians = self.full().fit(X, y).predict_quantiles(X[1:], [0.5])[:, 0]
        assert np.abs(medians - tables.signal(X[1:])).mean() < 0.7 * NOISE

    @pytest.mark.slow
    def test_a_thousand_levels(self):
        X, y = tables.thousand_levels()
        model = self.short(n_warmup=60).fit(X[:2300], y[:2300])
        assert_sound(model, X[2300:])
        assert model.score(X[2300:], y[2300:]) > 0.5

    @pytest.mark.slow
    def test_zero_inflated_amounts(self, rng):
        X, y = simulate(400)
        amounts = np.exp(y) * (rng.random(400) < 0.3)
        distribution = self.full(y_bounds=(0, None)).fit(X, amounts).predict_distribution(X[:100])
        assert np.mean(distribution.median() == 0) > 0.9
        assert distribution.cdf(0.0).mean() == pytest.approx(np.mean(amounts == 0), abs=0.06)

    @pytest.mark.slow
    def test_skewed_positive_data_stay_near_positive(self):
        X, y = simulate(300)
        amounts = np.exp(1.5 * y)
        lowest = self.full().fit(X, amounts).predict_quantiles(X, [0.025])
        assert lowest.min() > -0.2 * np.median(amounts)

    @pytest.mark.slow
    def test_survival_curves_are_recovered(self, rng):
        X, log_time = simulate(500)
        time, stop = np.exp(log_time), np.exp(rng.normal(0.4, 1, 500))
        y = np.rec.fromarrays([time <= stop, np.minimum(time, stop)], names="event,time")
        grid = np.quantile(time, [0.2, 0.5, 0.8])
        curves = self.full().fit(X, y).predict_distribution(X[:100]).survival(grid)
        truth = norm.sf(np.log(grid), tables.signal(X[:100])[:, None], NOISE)
        assert np.abs(curves - truth).mean() < 0.08


class EstimatorBattery(RegressorBattery):
    """And those of a model with chains and components of its own."""

    def test_draws_and_labels_have_chain_and_draw_axes(self, fitted):
        assert {draws.shape[:2] for draws in fitted.draws_.values()} == {(2, 4)}
        assert fitted.label_draws_.shape == (2, len(fitted.label_draw_indices_), 60)

    def test_a_row_of_no_weight_has_no_label(self, rng):
        weights = np.concatenate([[0], rng.uniform(0.1, 2, 29)])
        model = self.short(**SHORTEST).fit(*simulate(30), sample_weight=weights)
        assert (model.label_draws_[..., 0] == -1).all()

    def test_warm_start_adds_draws(self, fitted, rows):
        model = pickle.loads(pickle.dumps(fitted)).set_params(warm_start=True, n_draws=3)
        model.fit(*simulate(60, missing=0.1))
        for name, before in fitted.draws_.items():
            assert model.draws_[name].shape[:2] == (2, 7)
            assert_array_equal(model.draws_[name][tuple(map(slice, before.shape))], before)
        assert_sound(model, rows)

    def test_posterior_summaries(self, fitted):
        X, y = simulate(60, missing=0.1)
        assert all(np.isfinite(trace).all() for trace in fitted.traces().values())
        assert "Occupied components" in fitted._repr_html_()
        assert_allclose(posterior.membership(fitted, X, y).sum(axis=1), 1)

    def test_components_are_numbered_like_the_labels(self, rng):
        X, side = simulate(60)[0], rng.choice([-1, 1], 60)
        y = 10 * side + rng.normal(size=60)
        model = self.short(n_warmup=40, y_transform=None).fit(X, y)
        labelled = model.predict_labelled(X)
        assert_allclose(labelled.mean(), model.predict(X), atol=0.05)
        weights, means, sds = labelled.components()
        shares = weights * norm.pdf(y[:, None, None], means, np.where(weights > 0, sds, 1))
        shares /= shares.sum(axis=2, keepdims=True)
        # If labels are drawn from these shares, a row's own share has the mean of their squares.
        own = np.take_along_axis(shares, model.label_draws_.reshape(8, 60).T[..., None], axis=2)
        assert own.mean() > 0.85 * np.sum(shares**2, axis=2).mean()

    @pytest.mark.slow
    def test_the_prior_is_wider_than_the_posterior_and_ignores_the_signal(self):
        X, y = simulate(100)
        prior = self.full().sample_prior(X, y)
        low, median, high = prior.predict_quantiles(X).T
        assert np.isfinite([low, high]).all()
        assert np.median(high - low) > 5 * NOISE
        assert np.mean((median - y) ** 2) > 2 * NOISE**2
