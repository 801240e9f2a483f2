"""The default model on wide and long tables, on two cores, and on one row beside BART.

python benchmarks/conditional_scale.py PATH_TO_SHARED [wide] [cores] [row] [long]
"""

import pickle
import resource
import runpy
import sys
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
from threadpoolctl import threadpool_limits

from bnpreg import ConditionalDensityRegressor
from bnpreg.baselines import BARTRegressor


def seconds(function, *arguments, clock=process_time):
    began = clock()
    function(*arguments)
    return clock() - began


def wide(make):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 200))
    mean = 2 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + np.abs(X[:, 4])
    model = ConditionalDensityRegressor(random_state=0)
    print(f"2000 × 200: {seconds(model.fit, X, rng.normal(mean, 0.5)):.0f} s")
    relevance = model.relevance_
    print(f"relevance: true columns {relevance[:5].min():.2f} up, others {relevance[5:].max():.2f}")


def cores(make):
    X, y = make(4000, 10, missing=0.1)
    models = [ConditionalDensityRegressor(n_chains=2, n_jobs=n, random_state=0) for n in (1, 2)]
    one, two = (min(seconds(m.fit, X, y, clock=perf_counter) for _ in range(2)) for m in models)
    print(f"two chains on two cores: {one / two:.2f} times as fast")


def row(make):
    X, y = make(1000, 10)
    models = [ConditionalDensityRegressor().fit(X, y), BARTRegressor().fit(X, y)]
    ours, bart = (np.median([seconds(m.predict, X[:1]) for _ in range(30)]) for m in models)
    print(f"predict on one row: {ours * 1e3:.2f} ms, and BART {bart * 1e3:.2f} ms")


def long(make):
    """One chain of the default length; a default fit runs four."""
    X_test, y_test = make(20_000, 10, missing=0.1, seed=1)
    for n in 10**4, 10**5, 10**6:
        model = ConditionalDensityRegressor(n_chains=1, random_state=0)
        time = seconds(model.fit, *make(n, 10, missing=0.1))
        print(
            f"{n} × 10, 10% missing: {time / n * 1e6:.0f} µs per row; peak memory "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB; held-out log "
            f"density {model.predict_distribution(X_test).logpdf(y_test).mean():.4f}; pickle "
            f"{len(pickle.dumps(model)) / 1e6:.1f} MB",
            flush=True,
        )


if __name__ == "__main__":
    make = runpy.run_path(Path(sys.argv[1]) / "reference" / "workload.py")["make"]
    parts = {part.__name__: part for part in (wide, cores, row, long)}
    with threadpool_limits(1):
        for name in sys.argv[2:] or parts:
            parts[name](make)
