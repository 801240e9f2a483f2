import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from battery.tables import simulate
from battery.toy import ToyRegressor, ToySampler
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import gamma, kstest, norm
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from bnpreg import LDDPRegressor, censored, posterior
from bnpreg.distribution import Distribution
from bnpreg.posterior._convergence import diagnose, quantile_error


@pytest.fixture(scope="module")
def model():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return LDDPRegressor(random_state=0).fit(*simulate(150))


def test_the_quantile_error_is_the_standard_error_of_shifted_chains():
    shifts = np.array([-0.1, 0.0, 0.05, 0.2])
    means = np.tile(shifts.repeat(5), (3, 1))
    found = quantile_error(Distribution.from_normal_draws(7 * means, 7.0), n_chains=4)
    assert found == pytest.approx(shifts.std(ddof=1) / 2, rel=0.04)


def test_a_short_run_warns():
    with pytest.warns(ConvergenceWarning, match="too short.*Raise n_warmup and n_draws"):
        LDDPRegressor(n_warmup=5, n_draws=10, thin=1).fit(*simulate(50))


def test_chains_that_disagree_warn():
    class Stuck(ToySampler):
        def __init__(self, design, data, chain):
            super().__init__(design, data, chain)
            self.coef[0] = 2 * chain

        def run(self, *_):
            pass

    class Model(ToyRegressor):
        @staticmethod
        def _sampler_builder(design, data):
            return lambda chain: Stuck(design, data, chain)

    with pytest.warns(ConvergenceWarning, match="disagree.*raise n_chains"):
        summary = Model(n_warmup=50).fit(*simulate(30)).summary()
    assert "too much" in repr(summary)


def test_r_hat_compares_only_chains_of_one_model(rng):
    trace = {"x": rng.normal(size=(4, 500)) + np.array([[0], [0], [5], [5]])}
    together, paired, apart = (
        diagnose(trace, np.array(models), []) for models in ([0] * 4, [0, 0, 1, 1], range(4))
    )
    assert together["r_hat"] > 1.5
    assert paired["worst r_hat"] < 1.01
    assert paired["ess"] == pytest.approx(2000, rel=0.15)
    assert np.isnan(apart["r_hat"])
    assert together["mcse"] == pytest.approx(5 / np.sqrt(12), rel=0.05)


def test_chains_that_round_weights_differently_get_no_r_hat():
    model = ToyRegressor().fit(*simulate(30), sample_weight=np.full(30, 0.5))
    assert np.isnan(model.summary()["r_hat"]).all()


def test_the_summary_follows_the_rows_given(model):
    X = simulate(3, seed=1)[0]
    summary = pd.DataFrame(model.summary(X)).set_index("quantity")
    assert summary.loc["mean", "mean"] == pytest.approx(model.predict(X).mean())
    assert summary.loc["mean", "r_hat"] < 1.05
    assert summary.loc["concentration", "mean"] == model.draws_["concentration"].mean()
    assert_allclose(model.traces(X)["mean"].mean(axis=(0, 1)), model.predict(X))
    with pytest.raises(NotFittedError):
        LDDPRegressor().summary()


def test_the_summary_says_when_the_truncation_binds(model, rng):
    y = 10 * rng.integers(5, size=100) + rng.normal(size=100)
    tight = LDDPRegressor(max_components=2, random_state=0).fit(rng.random((100, 1)), y)
    assert "larger max_components" in repr(tight.summary())
    assert "reached in 0% of draws." in repr(model.summary())


@pytest.mark.parametrize("lengths", [{"n_chains": 1}, {"n_chains": 1, "n_draws": 1}])
def test_one_chain_has_a_summary_without_r_hat(lengths):
    summary = ToyRegressor(**lengths).fit(*simulate(30)).summary()
    assert np.isfinite(summary["mean"]).all()
    assert np.isnan(summary["r_hat"]).all()


def test_draws_load_into_arviz(model):
    arviz = pytest.importorskip("arviz_base")
    loaded = arviz.from_dict({"posterior": model.draws_})["posterior"]
    assert (loaded.sizes["chain"], loaded.sizes["draw"]) == model.draws_["weights"].shape[:2]


def test_the_notebook_view_shows_names_as_text():
    X, y = simulate(40)
    X = X.rename(columns={"a": "price <$>"})
    model = LDDPRegressor(n_warmup=5, n_draws=3)
    assert "Monte Carlo" not in model._repr_html_()
    html = model.fit(X, pd.Series(y, name="R&D"))._repr_mimebundle_()["text/html"]
    assert "<td>price &lt;$&gt;</td>" in html
    assert "Fitted to R&amp;D: 40 rows" in html


def normal_mean_model(y, rng, n_draws=4000):
    """y ~ N(m, 1) with a flat prior, whose leave-one-out predictions are known."""
    means = rng.normal(y.mean(), len(y) ** -0.5, n_draws)
    return SimpleNamespace(
        label_draws_=np.zeros((1, 1, len(y)), int),
        predict_distribution=lambda X: Distribution.from_normal_draws(
            np.tile(means, (len(X), 1)), 1.0
        ),
    )


def test_loo_matches_the_exact_answer(rng):
    y = rng.normal(size=20)
    result = posterior.loo(normal_mean_model(y, rng), y[:, None], y)
    exact = norm.logpdf(y, (y.sum() - y) / 19, np.sqrt(1 + 1 / 19))
    assert_allclose(result.pointwise, exact, atol=0.03)
    assert result.elpd == pytest.approx(exact.sum(), abs=0.1)
    assert result.p_loo == pytest.approx(y.var(), abs=0.15)
    assert result.n_unreliable == 0


def test_loo_flags_an_influential_row(rng):
    y = np.append(rng.normal(size=9), 25)
    with pytest.warns(UserWarning, match="Pareto k"):
        result = posterior.loo(normal_mean_model(y, rng), y[:, None], y)
    assert result.pareto_k.argmax() == 9


@pytest.mark.filterwarnings("ignore:.*Pareto k")
def test_loo_scores_censored_rows_by_their_probability():
    X, y = simulate(60)
    y = censored(np.r_[-np.inf, y[1] - 0.5, y[2:]], np.r_[np.inf, np.inf, y[2:]])
    result = posterior.loo(ToyRegressor(n_draws=50, random_state=0).fit(X, y), X, y)
    assert result.pointwise[0] == pytest.approx(0, abs=1e-9)
    assert -1 < result.pointwise[1] < 0


def test_loo_refuses_other_rows_and_few_draws(model):
    X, y = simulate(30)
    with pytest.raises(ValueError, match="150 training rows"):
        posterior.loo(model, X, y)
    with pytest.raises(ValueError, match="Raise n_draws"):
        posterior.loo(ToyRegressor().fit(X, y), X, y)


def test_prior_draws_follow_the_stated_prior(rng):
    X = rng.normal(size=(200, 1))
    model = LDDPRegressor(
        coef_mean=[3, 1],
        coef_mean_variance=None,
        coef_scale=[4, 1],
        coef_df=None,
        variance_shape=50,
        variance_rate=50,
        standardize=False,
        random_state=0,
    )
    prior = model.sample_prior(X, -10 + X[:, 0] + rng.normal(size=200))
    assert not hasattr(model, "draws_")
    mean, sd = prior.predict([[2.0]], return_std=True)
    assert_allclose([mean[0], sd[0]], [5, 3], atol=0.45)
    assert kstest(prior.draws_["concentration"].ravel(), gamma(2, scale=0.5).cdf).pvalue > 0.001


@pytest.mark.slow
def test_regions_of_bimodal_data_are_two_short_intervals_that_cover(rng):
    X = rng.random((1600, 1))
    y = X[:, 0] + rng.choice([-2, 2], 1600) + 0.3 * rng.normal(size=1600)
    dist = LDDPRegressor(random_state=0).fit(X[:800], y[:800]).predict_distribution(X[800:])
    regions = np.array(dist.hdr(0.9))
    assert_array_equal(regions.shape, [800, 2, 2])
    inside = (regions[..., 0] <= y[800:, None]) & (y[800:, None] <= regions[..., 1])
    assert inside.any(axis=1).mean() == pytest.approx(0.9, abs=0.035)
    low, high = dist.interval(0.9)
    assert (np.diff(regions).sum(axis=(1, 2)) < 0.5 * (high - low)).all()
