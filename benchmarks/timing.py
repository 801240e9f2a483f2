"""Time every public estimator, method and function at a usual size and at ten times that.

    python benchmarks/timing.py [--sections imports fits ...] [--match TEXT]

Times are CPU time on one core: the best of three calls, or of fewer if they are slow. Growth
is their ratio, so 10 is linear. Memory is the traced peak at the larger size, less the result.
"""

import argparse
import inspect
import pickle
import resource
import subprocess
import sys
import tracemalloc
import warnings
from functools import cache, partial
from time import process_time

import arviz_stats.base  # noqa: F401  (loaded here, so that no call is charged for it)
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import bnpreg
from bnpreg import distribution, grouped, histogram, metrics, plot, posterior, spacetime

FIT_ROWS, NEW_ROWS = 500, 100
REPEAT_SECONDS = 0.3
GRID, LEVELS = np.linspace(-4, 4, 100), np.arange(1, 100) / 100

DEFAULT = "ConditionalDensityRegressor"
GROUPS = list("NESW")
STICKS = "probit", "logit", "geometric", "copula", "kernel", "local", "order"
SHARING = [name for name in grouped.__all__ if name != "StochasticOrderRegressor"]
REGRESSORS = {
    DEFAULT: bnpreg.ConditionalDensityRegressor(),
    f"{DEFAULT} (joint)": bnpreg.ConditionalDensityRegressor(likelihood="joint"),
    "LDDPRegressor": bnpreg.LDDPRegressor(),
    "PPMxRegressor": bnpreg.PPMxRegressor(),
    "VDLRegRegressor": bnpreg.VDLRegRegressor(),
    **{f"StickBreakingRegressor ({w})": bnpreg.StickBreakingRegressor(weights=w) for w in STICKS},
    "WeightedMixtureRegressor": bnpreg.WeightedMixtureRegressor(),
    "EnrichedDPRegressor": bnpreg.EnrichedDPRegressor(),
    **{name: getattr(grouped, name)(group="group") for name in SHARING},
    "StochasticOrderRegressor": grouped.StochasticOrderRegressor(group="group", order=GROUPS),
    "DynamicDDPRegressor": spacetime.DynamicDDPRegressor(time="year"),
    "StackingDensityRegressor": bnpreg.StackingDensityRegressor(),
    "BARTRegressor": bnpreg.baselines.BARTRegressor(),
}


@cache
def table(n, seed=0):
    """Four numbers with 10% missing, a year and a group; y is curved and partly bimodal."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    group, year = rng.integers(4, size=n), rng.integers(20, size=n)
    y = np.sin(2 * X.a) + X.b * rng.choice([0.2, 1], n) + group / 3 + year / 20 - 1
    X = X.mask(rng.random(X.shape) < 0.1).assign(year=year, group=np.array(GROUPS)[group])
    return X, y.to_numpy() + rng.normal(0, 0.3, n)


FITTED = {}


def fit(name, n):
    FITTED[name, n] = clone(REGRESSORS[name]).set_params(random_state=0).fit(*table(n))
    return FITTED[name, n]


def fitted(name, n=FIT_ROWS):
    return FITTED.get((name, n)) or fit(name, n)


def lddp():
    return bnpreg.LDDPRegressor(random_state=0)


def calls(owner, prefix, size, **arguments):
    """A case for each keyword, which names an attribute of `owner` and gives its arguments."""
    for name, values in arguments.items():
        yield f"{prefix}.{name}", size, partial(getattr(owner, name), *values)


def plots(size, **arguments):
    """Drawing on the axes is timed; matplotlib's rendering is not."""

    def draw(function, *values):
        return function(*values, ax=Figure().subplots())

    for name, values in arguments.items():
        yield f"plot.{name}", size, partial(draw, getattr(plot, name), *values)


def fits(scale):
    n = FIT_ROWS * scale
    for name in REGRESSORS:
        yield f"{name}.fit", n, partial(fit, name, n)
    X, y = table(n)
    cut = bnpreg.censored(y.clip(max=1), np.where(y > 1, np.inf, y))
    yield "LDDPRegressor.fit (censored)", n, partial(lddp().fit, X, cut)
    yield "LDDPRegressor.fit (two responses)", n, partial(lddp().fit, X, np.c_[y, np.roll(y, 1)])


def predictions(scale):
    """From the model of usual size."""
    X, _ = table(NEW_ROWS * scale, seed=1)

    def predict(name, method, *arguments):
        return getattr(fitted(name), method)(*arguments)

    for name in REGRESSORS:
        yield f"{name}.predict (few rows)", scale, partial(predict, name, "predict", X[:scale])
        yield f"{name}.predict", len(X), partial(predict, name, "predict", X)
        for method, points in ("predict_quantiles", LEVELS), ("predict_density", GRID):
            yield f"{name}.{method}", len(X), partial(predict, name, method, X, points)


def distributions(scale):
    """Distributions are lazy, so each method includes finding the components."""
    X, y = table(NEW_ROWS * scale, seed=1)
    model, n = fitted(DEFAULT), len(y)
    dist = model.predict_distribution(X)
    yield from calls(
        model, DEFAULT, n, predict_distribution=[X], predict_labelled=[X], score=[X, y]
    )
    yield "predict_distribution", n, partial(bnpreg.predict_distribution, make_pipeline(model), X)
    arguments = (
        dict.fromkeys(["mean", "var", "std", "median", "interval", "mode", "hdr"], ())
        | dict.fromkeys(["pdf", "logpdf", "pmf", "cdf", "sf", "logcdf", "logsf", "crps"], (y,))
        | dict.fromkeys(["density", "survival", "hazard"], (GRID,))
        | {"log_probability": [y, y + 1], "ppf": [0.3], "quantiles": [LEVELS]}
        | {"expect": [np.abs], "rvs": [1000], "components": []}
    )
    yield from calls(dist, "Distribution", n, **arguments)
    yield from calls(dist.draws, "Distribution.draws", n, mean=[], median=[], density=[GRID])
    for name in metrics.__all__:
        values = (model, X, y) if name.endswith("scorer") else (y, dist)
        yield f"metrics.{name}", n, partial(getattr(metrics, name), *values)

    samples = np.random.default_rng(0).normal(size=(n, 200))
    normal = bnpreg.Distribution.from_normal_draws(samples, np.ones_like(samples))
    yield from calls(
        bnpreg.Distribution,
        "Distribution",
        n,
        from_normal_draws=[samples, 1],
        from_samples=[samples],
    )
    steps = np.arange(-5, 6)
    kinds = {
        "NormalMixture": normal,
        "Samples": distribution.Samples(samples),
        "Clipped": distribution.Clipped(dist, 0),
        "Rounded": distribution.Rounded(dist, steps, np.r_[-np.inf, steps[1:] - 0.5, np.inf]),
        "Transformed": distribution.Transformed(dist, Sinh()),
        "Mixture": distribution.Mixture([dist, fitted("LDDPRegressor").predict_distribution(X)]),
        "concatenate": distribution.concatenate([dist[: n // 2], dist[n // 2 :]]),
    }
    for name, kind in kinds.items():
        yield from calls(kind, name, n, mean=[], quantiles=[LEVELS], crps=[y])

    X_fit, y_fit = table(FIT_ROWS)
    paired = lddp().fit(X_fit, np.c_[y_fit, np.roll(y_fit, 1)])
    vectors = paired.predict_distribution(X)
    arguments = (
        dict.fromkeys(["mean", "var", "std", "cov"], ())
        | dict.fromkeys(["pdf", "logpdf"], (np.c_[y, y],))
        | {"density": [np.c_[GRID, GRID]], "quantiles": [LEVELS], "marginal": [0], "rvs": [1000]}
        | {"select": [[1, 0]]}
    )
    yield from calls(vectors, "VectorNormalMixture", n, **arguments)
    yield from plots(2 * scale, contours=[paired, X[: 2 * scale]])


class Sinh:
    forward, inverse = np.arcsinh, np.sinh

    def log_derivative(self, y):
        return -np.log1p(y**2) / 2


def summaries(scale):
    n = FIT_ROWS * scale
    (X, y), model = table(n), fitted(DEFAULT, n)
    yield from calls(model, DEFAULT, n, summary=[], traces=[], sample_prior=[X, y])
    yield "pickle and unpickle", n, lambda: pickle.loads(pickle.dumps(model))
    yield from calls(
        posterior,
        "posterior",
        n,
        band=[np.random.default_rng(0).normal(size=(200, n))],
        coclustering=[model],
        partition=[model],
        describe_clusters=[model, X, y],
        membership=[model, X, y],
        loo=[model, X, y],
    )
    yield from calls(posterior, "posterior", scale, distance=[model, X[:scale], X[-1:]])
    yield from calls(fitted("NestedDPRegressor", n), "NestedDPRegressor", n, group_coclustering=[])
    ends = bnpreg.censored(np.exp(y), np.exp(y) + 1)
    yield "censored", n, partial(bnpreg.censored, y, y + 1)
    later = bnpreg.censored(np.exp(y) + 2, np.exp(y) + 3)
    yield "doubly_censored", n, partial(bnpreg.doubly_censored, ends, later)

    # A model that costs next to nothing shows the price of the comparison itself.
    plain, ridge = X[list("abcd")].fillna(0), BayesianRidge()
    yield from calls(
        bnpreg.model_selection,
        "model_selection",
        n,
        compare=[{"ridge": ridge}, plain, y],
        cross_val_predict_distribution=[ridge, plain, y],
    )
    yield from plots(
        n,
        calibration=[y, model.predict_distribution(X)],
        coclustering=[model],
        comparison=[bnpreg.model_selection.compare({"a": ridge, "b": ridge}, plain, y)],
        relevance=[model],
        ribbon=[np.arange(n), np.random.default_rng(0).normal(size=(200, n))],
        trace=[model],
    )
    for name in "conditional", "quantiles":
        draw = partial(getattr(plot, name), model, X, y, column="a")
        yield f"plot.{name}", n, lambda draw=draw: draw(ax=Figure().subplots())
    yield from plots(2 * scale, density=[model, X[: 2 * scale]], survival=[model, X[: 2 * scale]])


def trials(scale):
    n = FIT_ROWS * scale
    X, y = table(n)
    treated = np.random.default_rng(1).random(n) < 0.15 + 0.2 * (X.a > 0)
    times = np.exp(y)
    outcome = bnpreg.censored(times.clip(max=3), np.where(times > 3, np.inf, times))
    model, grid = bnpreg.causal.SyntheticControl(random_state=0), np.linspace(0.1, 3, 100)
    yield from calls(model, "SyntheticControl", n, fit=[X, outcome, treated])
    yield from calls(
        model,
        "SyntheticControl",
        n,
        check_equivalence=[X],
        hazard_ratio=[grid],
        outcome_distribution=[],
        resample=[],
        summary=[],
        survival=[grid],
    )
    yield from plots(n, arm_survival=[model], balance=[model], hazard_ratio=[model])


def space_and_time(scale):
    rng = np.random.default_rng(0)
    n = FIT_ROWS * scale
    series = np.sin(np.arange(n) / 3) + rng.normal(0, 0.3, n)
    model = spacetime.AutoregressiveDDP(lddp(), lags=2)
    yield from calls(model, "AutoregressiveDDP", n, fit=[series])
    yield "spacetime.backtest", n, partial(spacetime.backtest, model, series)
    yield from calls(model, "AutoregressiveDDP", 5 * scale, forecast=[5 * scale])
    yield from plots(5 * scale, fan_chart=[model.forecast(5 * scale), series[-20:]])

    def fields(n_replicates, n_sites):
        sites = rng.random((n_sites, 2))
        signs = rng.choice([-1, 1], (n_replicates, 1))
        return sites, signs * np.sin(4 * sites[:, 0]) + rng.normal(0, 0.3, (n_replicates, n_sites))

    spatial = spacetime.SpatialDDP(random_state=0)
    yield "SpatialDDP.fit (sites)", 20 * scale, partial(spatial.fit, *fields(40, 20 * scale))
    yield "SpatialDDP.fit (replicates)", 40 * scale, partial(spatial.fit, *fields(40 * scale, 20))
    new = rng.random((NEW_ROWS * scale, 2))
    yield from calls(spatial, "SpatialDDP", len(new), predict=[new], predict_distribution=[new])


def histograms(scale):
    rng = np.random.default_rng(0)
    n, bins = 100 * scale, 30 * scale
    values = rng.gamma(3, size=n)
    labels = (values * 3).astype(int).clip(max=29)
    path, powers = histogram.path(30, 3.0), np.bincount([3, 4], minlength=30)
    smooth = histogram.SmoothHistogram(30, random_state=0)
    model = histogram.MarkovStickBreaking(path, categories=range(30), random_state=0)
    for estimator, X in (smooth, values), (model, labels):
        name = type(estimator).__name__
        yield from calls(estimator, name, n, fit=[X], sample=[n], score=[X], score_samples=[X])
    yield from calls(
        model,
        "MarkovStickBreaking",
        n,
        fit_counts=[np.bincount(labels, minlength=30)],
        credible_interval=[],
        moment=[powers],
        sample_posterior=[],
    )
    yield from plots(n, histogram=[smooth])
    fine = histogram.SmoothHistogram(bins, random_state=0)
    yield "SmoothHistogram.fit (bins)", bins, partial(fine.fit, values[:100])

    line = histogram.path(bins, 3.0)
    yield from calls(
        histogram,
        "histogram",
        bins,
        path=[bins],
        cycle=[bins],
        dirichlet=[np.ones(bins)],
        from_adjacency=[np.eye(bins, k=1) + np.eye(bins, k=-1)],
        product=[line, histogram.path(5)],
    )
    yield from calls(line, "Generator", bins, toarray=[])
    powers = np.bincount([3, 4], minlength=bins)
    arguments = {"mean": [], "stationary": [], "moment": [powers], "log_moment": [powers]}
    yield from calls(histogram.Prior(line), "Prior", bins, rvs=[1000], **arguments)


SECTIONS = {
    section.__name__: section
    for section in (fits, predictions, distributions, summaries, trials, space_and_time, histograms)
}
TRACED = {"predictions", "distributions"}


def seconds(call, clock=process_time):
    times = []
    while len(times) < 3 and sum(times) < REPEAT_SECONDS:
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def megabytes(call):
    tracemalloc.start()
    result = call()  # noqa: F841  (kept alive, so that it can be subtracted)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return (peak - held) / 1e6


def report_imports():
    """Each in a new interpreter, after a run that writes the bytecode."""

    def children():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    print("\n| imports | ms |\n|-|-:|")
    for statement in (
        "import bnpreg",
        "import sklearn.base",
        "from bnpreg import LDDPRegressor",
        f"from bnpreg import {DEFAULT}",
        "from bnpreg import *",
        "from bnpreg import *; import arviz_stats.base",
    ):
        run = partial(subprocess.run, [sys.executable, "-c", statement], check=True)
        print(f"| `{statement}` | {1e3 * min(seconds(run, children) for _ in range(3)):.0f} |")


def report(name, match):
    """Print one section as a Markdown table, and return its labels."""
    traced, labels = name in TRACED, []
    print(f"\n| {name} | size | ms | ms at 10× | growth |" + " MB |" * traced)
    print("|-|" + "-:|" * (4 + traced))
    if name == "predictions":
        for model in filter(lambda model: match in model, REGRESSORS):
            fitted(model)
    for (label, size, usual), (_, _, large) in zip(*map(SECTIONS[name], (1, 10)), strict=True):
        if match not in label:
            continue
        first, second = seconds(usual), seconds(large)
        cells = [label, size, f"{1e3 * first:.1f}", f"{1e3 * second:.1f}", f"{second / first:.1f}"]
        if traced:
            cells.append(f"{megabytes(large):.0f}")
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        labels.append(label)
    return labels


def not_timed(labels):
    """Public functions, and methods of public classes, that no label names."""
    words = {word for label in labels for word in label.replace(".", " ").split()}
    modules = filter(inspect.ismodule, (getattr(bnpreg, name) for name in bnpreg.__all__))
    public = [getattr(module, name) for module in (bnpreg, *modules) for name in module.__all__]
    functions = [function for function in public if inspect.isfunction(function)]
    for owner in filter(inspect.isclass, public):
        methods = inspect.getmembers(owner, inspect.isfunction)
        functions += [method for _, method in methods if method.__module__.startswith("bnpreg")]
        functions += [owner] * hasattr(owner, "fit")
    return sorted(
        {
            function.__qualname__
            for function in functions
            if function.__name__ not in words | {"get_params", "set_params"}
            and not function.__name__.startswith("_")
        }
    )


def main():
    everything = ["imports", *SECTIONS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sections", nargs="+", choices=everything, default=everything)
    parser.add_argument("--match", default="", help="time only the fits and predictions named so")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    labels = []
    for name in arguments.sections:
        if name == "imports":
            report_imports()
        else:
            labels += report(name, arguments.match if name in ("fits", "predictions") else "")
    if arguments.sections == everything and not arguments.match:
        print("\nNot timed:", ", ".join(not_timed(labels)) or "nothing")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
