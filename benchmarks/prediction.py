"""Time every method of prediction, beside BART and BNPmix, and measure memory on a million rows.

    python benchmarks/prediction.py PATH_TO_SHARED [--models conditional lddp]

Times are CPU time on one core. BNPmix's is the recorded one, scaled by the yardstick.
"""

import argparse
import sys
import tracemalloc
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from accuracy import MODELS
from threadpoolctl import threadpool_limits

LEVELS = np.arange(1, 100) / 100
GRID = np.linspace(-3, 3, 100)
METHODS = {
    "mean": lambda dist, y: dist.mean(),
    "std": lambda dist, y: dist.std(),
    "logpdf": lambda dist, y: dist.logpdf(y),
    "cdf": lambda dist, y: dist.cdf(y),
    "median": lambda dist, y: dist.median(),
    "interval": lambda dist, y: dist.interval(),
    "99 quantiles": lambda dist, y: dist.quantiles(LEVELS),
    "crps": lambda dist, y: dist.crps(y),
    "density at 100": lambda dist, y: dist.density(y.mean() + y.std() * GRID),
    "survival at 100": lambda dist, y: dist.survival(y.mean() + y.std() * GRID),
    "hazard at 100": lambda dist, y: dist.hazard(y.mean() + y.std() * GRID),
    "mode": lambda dist, y: dist.mode(),
    "hdr": lambda dist, y: dist.hdr(),
    "expect": lambda dist, y: dist.expect(np.abs),
    "1000 rvs": lambda dist, y: dist.rvs(1000),
    "draws.median": lambda dist, y: dist.draws.median(),
}


def seconds(func, *arguments, repeats=1, clock=process_time):
    times = []
    for _ in range(repeats):
        start = clock()
        func(*arguments)
        times.append(clock() - start)
    return np.median(times)


def time_methods(model, X, y):
    """Microseconds per row, including the reading of X."""

    def run(method):
        return method(model.predict_distribution(X), y)

    times = {name: seconds(run, method) / len(y) for name, method in METHODS.items()}
    return pd.Series({"predict one row": seconds(model.predict, X[:1], repeats=15), **times}) * 1e6


def report_methods(protocol, names):
    table = {}
    for dataset in ("concrete", "boys", "airquality", "geyser"):
        X, y = protocol.load(dataset)
        train, test = protocol.folds(len(y))[0]
        for name in [*names, "bart"]:
            model = MODELS[name]().set_params(random_state=0).fit(X.iloc[train], y[train])
            table[dataset, name] = time_methods(model, X.iloc[test], y[test])
    print("Microseconds per row\n", pd.DataFrame(table).round().astype(int).to_string())


def report_density(workload, shared):
    X, y = workload.make(500, 1)
    model = MODELS["lddp"]().set_params(random_state=0).fit(X, y)
    grid = np.linspace(y.min(), y.max(), 100)
    terms = np.count_nonzero(model.predict_distribution(X[:100]).components()[0]) * len(grid)
    ours = seconds(model.predict_density, X[:100], grid, repeats=3) / terms * 1e9
    peers = pd.read_csv(shared / "reference/peer_speed.csv").query("package == 'BNPmix'")
    recorded = peers.predict_ns_per_row_grid_draw / peers.clusters / peers.yardstick_s
    theirs = recorded.min() * workload.yardstick()
    print(f"Density, ns per row, point, draw and component: {ours:.2f}; BNPmix {theirs:.1f}")


def report_memory(name):
    """With two draws, to be quick: tiles hold the same number of floats whatever the draws."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10**6, 10))
    y = X[:2000, 0] + rng.normal(size=2000)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = MODELS[name]().set_params(n_chains=1, n_draws=2, random_state=0).fit(X[:2000], y)
    tracemalloc.start()
    result = model.predict_quantiles(X)
    peak = tracemalloc.get_traced_memory()[1] - result.nbytes
    tracemalloc.stop()
    print(f"{name}: quantiles of a million rows take {peak / 1e6:.0f} MB beyond input and output")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shared", type=Path, help="the folder that holds data/ and reference/")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["conditional"])
    arguments = parser.parse_args()
    sys.path += [str(arguments.shared / folder) for folder in ("data", "reference")]
    import protocol
    import workload

    report_methods(protocol, arguments.models)
    report_density(workload, arguments.shared)
    for name in arguments.models:
        if name not in ("stacking", "bart"):
            report_memory(name)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
