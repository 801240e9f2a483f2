"""The models of bnpreg.spacetime beside their peers, in CPU time on one core.

python benchmarks/spacetime.py PATH_TO_SHARED [returns] [splitting] [fields] [patches] [scaling]
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, signal, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel
from threadpoolctl import threadpool_limits

import bnpreg
from bnpreg.distribution import Distribution
from bnpreg.spacetime import AutoregressiveDDP, DynamicDDPRegressor, SpatialDDP, backtest

SEEDS = range(3)


def timed(func, *args, **keywords):
    start = time.process_time()
    return func(*args, **keywords), time.process_time() - start


def show(title, rows, keys):
    table = pd.DataFrame(rows).groupby(keys, sort=False).mean()
    print(f"\n{title}\n{table.round(4).to_string()}", flush=True)


def autoregression(y, split, lags):
    past = np.lib.stride_tricks.sliding_window_view(y[:-1], lags)
    X, fitted = np.c_[np.ones(len(past)), past], slice(split - lags)
    coef, [squares], *_ = np.linalg.lstsq(X[fitted], y[lags:split])
    return stats.norm(X[split - lags :] @ coef, np.sqrt(squares / (split - 2 * lags - 1)))


def garch(y, split, student):
    def law(parameters, part):
        mean, base, shock, memory, df = parameters
        pushes = np.append(y[:split].var(), base + shock * (y[:-1] - mean) ** 2)
        sds = np.sqrt(signal.lfilter([1], [1, -memory], pushes))[part]
        return stats.t(df, mean, sds * np.sqrt(1 - 2 / df)) if student else stats.norm(mean, sds)

    found = optimize.minimize(
        lambda parameters: -law(parameters, slice(split)).logpdf(y[:split]).mean(),
        [0, 0.02, 0.08, 0.9, 8],
        bounds=[(-1, 1), (1e-6, 1), (0, 1), (0, 0.999), (2.1, 200)],
        method="Nelder-Mead",
    )
    return law(found.x, slice(split, None))


def returns(shared):
    y = 100 * pd.read_csv(shared / "data/sp500.csv")["log_return"].to_numpy()
    split, rows = round(0.8 * len(y)), []
    for name, peer, setting in [
        ("Gaussian AR(1)", autoregression, 1),
        ("Gaussian AR(10)", autoregression, 10),
        ("GARCH(1,1), normal", garch, False),
        ("GARCH(1,1), Student", garch, True),
    ]:
        law, seconds = timed(peer, y, split, setting)
        score, below = law.logpdf(y[split:]).mean(), np.mean(y[split:] < law.ppf(0.01))
        rows.append({"model": name, "log score": score, "below 1%": below, "seconds": seconds})
    for name, lags in [
        ("LDDPRegressor", 1),
        ("LDDPRegressor", 10),
        ("ConditionalDensityRegressor", 1),
        ("ConditionalDensityRegressor", 10),
    ]:
        model = AutoregressiveDDP(getattr(bnpreg, name)(random_state=0), lags)
        result, seconds = timed(backtest, model, y, start=split, levels=[0.01])
        rows.append(
            {"model": f"{name}, {lags} lags", "log score": result.log_score.mean()}
            | {"below 1%": result.exceedance.item(), "seconds": seconds}
        )
    show(f"S&P 500 returns in percent, one step ahead on {len(y) - split} days", rows, "model")


def split_sample(rng, times, per_time):
    """One mode until t = 0.3, then two that move apart; also the true log density."""
    t = np.repeat(times, per_time)
    offset = 3.5 * np.maximum(t - 0.3, 0) ** 1.5
    y = rng.normal(np.sin(3 * t) + rng.choice([-1, 1], len(t)) * offset, 0.5)
    sides = [stats.norm.pdf(y, np.sin(3 * t) + sign * offset, 0.5) for sign in (-1, 1)]
    return t[:, None], y, np.log(np.mean(sides, axis=0))


def splitting(shared):
    def dp_scores(y, new):
        model = bnpreg.LDDPRegressor(random_state=0).fit(np.zeros((len(y), 1)), y)
        return model.predict_distribution(np.zeros((len(new), 1))).logpdf(new)

    def separate(t, y, new_t, new):
        parts = [dp_scores(y[t[:, 0] == s], new[new_t[:, 0] == s]) for s in np.unique(t)]
        return np.concatenate(parts)

    def dynamic(evolve, t, y, new_t, new):
        model = DynamicDDPRegressor(evolve=evolve, random_state=0).fit(t, y)
        return model.predict_distribution(new_t).logpdf(new)

    rows = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        times = np.sort(rng.random(30))
        (t, y, _), (new_t, new, truth) = (split_sample(rng, times, n) for n in (25, 100))
        results = {"truth": (truth, 0), "pooled": timed(dp_scores, y, new)}
        results["separate"] = timed(separate, t, y, new_t, new)
        for evolve in "atoms", "weights", "both":
            results[f"evolve={evolve}"] = timed(dynamic, evolve, t, y, new_t, new)
        for name, (scores, seconds) in results.items():
            rows.append({"model": name, "log score": scores.mean(), "seconds": seconds})
    show("A density that splits: 30 uneven times, 25 values at each", rows, "model")


def draw_fields(rng, kernel, sites, size):
    return rng.multivariate_normal(np.zeros(len(sites)), kernel(sites), size, method="eigh")


def two_regimes(rng, sites, size):
    surfaces = draw_fields(rng, Matern(0.4, nu=2.5), sites, 2)
    noise = draw_fields(rng, 0.15 * Matern(0.2, nu=1.5) + WhiteKernel(0.05), sites, size)
    return surfaces[(rng.random(size) < 0.4).astype(int)] + noise


def patchy(rng, sites, size):
    surfaces = draw_fields(rng, 0.2 * Matern(0.5, nu=2.5), sites, 2) + np.array([[1], [-1]])
    wet = draw_fields(rng, Matern(0.4, nu=1.5), sites, size) > 0
    return np.where(wet, *surfaces) + rng.normal(0, 0.25, wet.shape)


def gaussian_process(kernel, sites, fields, new_sites):
    """Means and deviations, (new sites, replicates), for the replicates and for a new one.

    The replicates share a kernel and a mean surface, which is a second process.
    """
    kernel, mean = 1.0 * kernel + WhiteKernel(0.1), fields.mean(axis=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        common = GaussianProcessRegressor(kernel, normalize_y=True).fit(sites, mean)
        own = GaussianProcessRegressor(kernel).fit(sites, (fields - mean).T)
    centre, doubt = (part[:, None] for part in common.predict(new_sites, return_std=True))
    shift, sd = own.predict(new_sites, return_std=True)
    prior = np.sqrt(own.kernel_.diag(new_sites))[:, None]
    return [(centre + shift, np.hypot(doubt, sd)), (centre, np.hypot(doubt, prior))]


def compare_fields(title, cases, models):
    rows, n_sites, n_replicates = [], 50, 60
    for case, (simulate, family) in cases.items():
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            sites = rng.random((n_sites + 25, 2))
            values = simulate(rng, sites, 2 * n_replicates)
            training = sites[:n_sites], values[:n_replicates, :n_sites]
            held_out = values[:n_replicates, n_sites:].T, values[n_replicates:, n_sites:].T
            laws, seconds = timed(gaussian_process, family, *training, sites[n_sites:])
            laws = [
                [np.broadcast_to(a, (25, n_replicates)).reshape(-1, 1) for a in p] for p in laws
            ]
            results = {
                "scikit-learn": ([Distribution.from_normal_draws(*p) for p in laws], seconds)
            }
            points = sites[n_sites:].repeat(n_replicates, axis=0)
            for name, parameters in models.items():
                model, seconds = timed(SpatialDDP(random_state=0, **parameters).fit, *training)
                owners = np.tile(np.arange(n_replicates), 25), None
                results[name] = (
                    [model.predict_distribution(points, replicate=r) for r in owners],
                    seconds,
                )
            for name, (laws, seconds) in results.items():
                row = {"fields": case, "model": name, "fit seconds": seconds}
                for task, law, y in zip(("observed", "new"), laws, held_out, strict=True):
                    row[f"{task}: log score"] = law.logpdf(y.ravel()).mean()
                    row[f"{task}: CRPS"] = law.crps(y.ravel()).mean()
                rows.append(row)
    show(f"{title}: 60 replicates at 50 sites, scored at 25 new sites", rows, ["fields", "model"])


def fields(shared):
    def gaussian(family):
        return lambda rng, *where: draw_fields(rng, family + WhiteKernel(0.05), *where), family

    cases = {
        "two regimes": (two_regimes, Matern(0.3, nu=1.5)),
        "Gaussian, exponential": gaussian(Matern(0.3, nu=0.5)),
        "Gaussian, Matérn 3/2": gaussian(Matern(0.3, nu=1.5)),
        "Gaussian, RBF": gaussian(RBF(0.2)),
    }
    compare_fields("Whole fields", cases, {"SpatialDDP": {}})


def patches(shared):
    models = {"SpatialDDP": {}, "sitewise": {"sitewise": True}}
    compare_fields("Patches", {"patches": (patchy, Matern(0.3, nu=0.5))}, models)


def scaling(shared):
    rng, rows, one = np.random.default_rng(0), [], {"n_chains": 1, "random_state": 0}
    sites = rng.random((50, 2))
    for size in 1, 10:
        series = signal.lfilter([1], [1, -0.7], rng.standard_t(4, 5000 * size))
        t, y, _ = split_sample(rng, np.linspace(0, 1, 300 * size), 10)
        regimes = two_regimes(np.random.default_rng(1), sites, 200 * size)
        gappy = np.where(rng.random(regimes.shape) < 0.2, np.nan, regimes)
        patched = patchy(np.random.default_rng(1), sites, 60 * size)
        for name, model, data in [
            (
                "autoregressive, 5,000 times",
                AutoregressiveDDP(bnpreg.LDDPRegressor(**one)),
                [series],
            ),
            ("moving atoms, 300 times", DynamicDDPRegressor(**one), (t, y)),
            ("moving weights, 300 times", DynamicDDPRegressor(evolve="weights", **one), (t, y)),
            ("spatial, 200 replicates", SpatialDDP(**one), (sites, regimes)),
            ("spatial with gaps, 200 replicates", SpatialDDP(**one), (sites, gappy)),
            ("sitewise, 60 replicates", SpatialDDP(sitewise=True, **one), (sites, patched)),
        ]:
            rows.append({"model": name, f"size × {size}": timed(model.fit, *data)[1]})
    show("Seconds to fit one chain", rows, "model")


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[2:] or ["returns", "splitting", "fields", "patches", "scaling"]:
            globals()[part](Path(sys.argv[1]))
