"""Every kind of distribution against its own samples, and against closed forms."""

import pickle
import tracemalloc

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bnpreg._inputs.warp import Warp
from bnpreg.distribution import (
    Clipped,
    Distribution,
    Mixture,
    NormalMixture,
    Rounded,
    Transformed,
    concatenate,
)
from bnpreg.distribution._heaped import Heaped

SHIFTS = np.linspace(-0.3, 0.3, 4)[:, None]


def two_humps(X):
    return np.array([0.3, 0.7]), X[:, :, None] + SHIFTS + [-1.5, 1.0], np.array([0.3, 0.6])


class Log:
    inverse = staticmethod(np.exp)

    def forward(self, y):
        return np.log(np.maximum(y, 0))

    def log_derivative(self, y):
        return np.where(y > 0, -self.forward(y), -np.inf)


class Negate:
    decreasing = True
    forward = inverse = staticmethod(np.negative)
    log_derivative = staticmethod(np.zeros_like)


NORMAL = NormalMixture(two_humps, np.array([[0.0], [0.5], [-1.0]]), 4)
WARPED = Transformed(NORMAL, Warp("asinh", knots=(-2.0, 3.0), slopes=(5.0, 0.3)))
CLIPPED = Clipped(WARPED, -1.0, 2.0)
ROUNDED = Rounded(NORMAL, [-1, 0, 1, 3], [-np.inf, -0.5, 0.5, 2, np.inf])
HISTOGRAM = Rounded(NORMAL, ROUNDED.values, ROUNDED.edges, as_density=True)
SAMPLES = Distribution.from_samples(np.random.default_rng(0).normal(size=(3, 50)).round(1))
KINDS = {
    "normal": NORMAL,
    "warped": WARPED,
    "clipped": CLIPPED,
    "heaped": Heaped(Heaped(WARPED, -1.5, -1.0, -0.5), 1.0, 1.25, 1.5),
    "heaped and negated": Transformed(Heaped(NORMAL, 0.5, 1.0, 1.5), Negate()),
    "rounded": ROUNDED,
    "histogram": HISTOGRAM,
    "samples": SAMPLES,
    "mixture": Mixture([NORMAL, WARPED], [1, 3]),
    "mixture with masses": Mixture([CLIPPED, ROUNDED, NORMAL]),
    "concatenated": concatenate([NORMAL, CLIPPED, ROUNDED])[[7, 0, 5]],
    "negated": Transformed(Mixture([CLIPPED, ROUNDED, NORMAL]), Negate()),
}


@pytest.fixture(params=KINDS)
def dist(request):
    return KINDS[request.param]


def test_summaries_match_samples(dist):
    x = dist.rvs(100_000, random_state=0)
    assert_allclose(dist.mean(), x.mean(axis=0), atol=0.03)
    assert_allclose(dist.std(), x.std(axis=0), rtol=0.02)
    assert_allclose(dist.expect(np.cos), np.cos(x).mean(axis=0), atol=0.01)
    assert_allclose(dist.expect(lambda y: y > 0.33), dist.sf(0.33), atol=3e-3)
    for y in (-1.0, 0.25, 1.0, 40.0):
        assert_allclose(dist.cdf(y), np.mean(x <= y, axis=0), atol=0.01)
        assert_allclose(dist.pmf(y), np.mean(x == y, axis=0), atol=0.01)
        assert_allclose(dist.cdf(y) + dist.sf(y), 1)
        assert_allclose(
            np.exp([dist.logcdf(y), dist.logsf(y)]), [dist.cdf(y), dist.sf(y)], 0, 1e-12
        )
        energy = np.mean(np.abs(x - y) - np.abs(x - np.roll(x, 1, axis=0)) / 2, axis=0)
        assert_allclose(dist.crps(y), energy, atol=0.03)


def test_quantiles_invert_the_cdf(dist):
    levels = [0.5, 0.001, 0.12, 0.77, 0.9999]
    for level, y in zip(levels, dist.quantiles(levels).T, strict=True):
        assert (dist.cdf(y) >= level - 1e-7).all()
        assert (dist.cdf(y) - dist.pmf(y) <= level + 1e-7).all()
    ends = dist.quantiles([0, 1e-6, 1 - 1e-6, 1])
    assert (ends[:, :-1] <= ends[:, 1:]).all()


def test_draws_average_to_the_whole(dist):
    grid = [-1.0, 0.3, 1.0]
    assert_allclose(dist.draws.density(grid).mean(axis=0), dist.density(grid), atol=1e-10)
    assert_allclose(dist.draws.cdf(grid).mean(axis=0), dist.cdf(grid), atol=1e-10)
    assert_allclose(dist.draws.mean().mean(axis=0), dist.mean(), atol=1e-6)
    assert dist.draws.rvs(5).shape == (dist.n_draws, 5, 3)
    assert dist.draws[1:].interval()[0].shape == (dist.n_draws, 2)
    assert np.shape(dist.draws.mode()) == (len(dist.draws.hdr()), 3)


def test_rows_are_independent_and_pickle(dist):
    whole = dist.crps(0.2)
    assert_allclose([row.crps(0.2)[0] for row in dist], whole)
    assert_allclose(pickle.loads(pickle.dumps(dist))[[2, 0]].crps(0.2), whole[[2, 0]])
    nothing = dist[np.zeros(3, bool)]
    assert (nothing.mean().shape, nothing.quantiles([0.1, 0.2]).shape) == ((0,), (0, 2))


def test_regions_hold_their_level_and_the_mode(dist):
    for row, region in zip(dist, dist.hdr(0.8), strict=True):
        assert (np.diff(region.ravel()) >= 0).all()
        assert any(low <= row.mode()[0] <= high for low, high in region)
        held = sum(row.cdf(high) - row.cdf(low) + row.pmf(low) for low, high in region)[0]
        assert held > 0.799
        assert held < 0.801 or dist.pmf(1.0).any()


def test_two_humps_give_two_intervals_of_equal_height():
    ends = NORMAL.hdr(0.9)[0].ravel()
    heights = NORMAL.density(ends)[0]
    assert len(ends) == 4
    assert_allclose(heights, heights[0], rtol=5e-3)
    assert_allclose(NORMAL.mode(), [1, 1.5, 0], atol=1e-4)


@pytest.mark.parametrize("sd", [0.1, 1.0, 2.0])
def test_lognormal(sd):
    dist = Transformed(Distribution.from_normal_draws([0.4], sd), Log())
    truth, y = stats.lognorm(sd, scale=np.exp(0.4)), 1.7
    assert_allclose(dist.mean(), truth.mean(), rtol=1e-5)
    assert_allclose(dist.std(), truth.std(), rtol=1e-3)
    assert_allclose(dist.mode(), np.exp(0.4 - sd**2), rtol=1e-3)
    assert_allclose(dist.logpdf([1e30]), truth.logpdf(1e30))
    assert_allclose(dist.logsf([1e30]), truth.logsf(1e30))
    assert_allclose(dist.hazard([-1, y]), [[0, truth.pdf(y) / truth.sf(y)]])


def test_the_rows_of_one_sample_share_a_draw():
    means = np.tile(np.arange(10.0), (2, 1))
    samples = Distribution.from_normal_draws(means, 1e-3).rvs(100, random_state=0)
    assert_allclose(samples[:, 0], samples[:, 1], atol=0.01)
    assert samples.std() > 2


def test_rounded_scores_stay_finite_off_the_scale():
    assert np.isfinite([ROUNDED.logpdf(0.2), ROUNDED.logpdf(1e6)]).all()
    assert_allclose(ROUNDED.density([-1, 0, 0.2, 1, 3]).sum(axis=1), 1)


def test_a_histogram_is_scored_as_a_density_however_it_is_wrapped():
    expected = ROUNDED.pmf(1.0) / 1.5
    assert_allclose(HISTOGRAM.density([0.6, 1.9, 5]), expected[:, None] * [1, 1, 0])
    assert_allclose(Transformed(HISTOGRAM, Negate()).pdf(-1.0), expected)
    for member in (HISTOGRAM, Clipped(HISTOGRAM, -1.0), concatenate([HISTOGRAM])):
        assert_allclose(Mixture([member, NORMAL]).pdf(1.0), (expected + NORMAL.pdf(1.0)) / 2)


def test_workers_give_the_same_result():
    X = np.linspace(-1, 1, 70_000)[:, None]
    serial, shared = (NormalMixture(two_humps, X, 4, n_jobs) for n_jobs in (None, 2))
    shared._row_floats = serial._row_floats = 2**12
    with parallel_config("threading"):
        assert_array_equal(shared.cdf(X[:, 0] ** 2), serial.cdf(X[:, 0] ** 2))


def test_memory_does_not_grow_with_rows():
    def wide(X):
        return np.full(64, 1 / 64), X[:, :, None] + np.zeros((100, 64)), np.ones(1)

    tracemalloc.start()
    NormalMixture(wide, np.zeros((3000, 1)), 100).cdf(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 6400 * 8 / 20


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NORMAL.cdf([1, 2]), "each of the 3 rows"),
        (lambda: NORMAL.pdf([1, None, 2]), "NaN"),
        (lambda: NORMAL.quantiles([5, 95]), "between 0 and 1"),
        (lambda: NORMAL.interval(90), "between 0 and 1"),
        (lambda: NORMAL.density(np.ones((3, 2))), "one-dimensional"),
        (lambda: NORMAL.crps(np.inf), "infinity"),
        (lambda: NORMAL.rvs(2.5), "size"),
        (lambda: Distribution.from_normal_draws(np.ones((3, 5)), np.ones(3)), "rows are first"),
        (lambda: Distribution.from_normal_draws([1.0], 0), "positive"),
        (lambda: Distribution.from_samples([1.0, 2.0]), "shape"),
        (lambda: Mixture([NORMAL, NORMAL[:2]]), "numbers of rows"),
        (lambda: Mixture([NORMAL], [-1]), "weights"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
