"""A main model with default settings on wide and long tables, and on two cores.

    python benchmarks/scale.py PATH_TO_SHARED {conditional,lddp,ppmx,vdlreg} [wide] [cores] [long]

One model at a time, since peak memory is that of the process.
"""

import pickle
import resource
import runpy
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from accuracy import MODELS
from prediction import seconds
from threadpoolctl import threadpool_limits

LONGEST = {"conditional": 6, "lddp": 6, "ppmx": 5, "vdlreg": 5}  # powers of ten


def wide(name, make):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 200))
    mean = 2 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + np.abs(X[:, 4])
    if name == "lddp":  # it finds columns through its slopes
        mean = X[:, :5] @ [1, -1, 0.5, -0.5, 0.3]
    model = MODELS[name]().set_params(random_state=0)
    time, shares = seconds(model.fit, X, rng.normal(mean, 0.5)), model.feature_importances_
    print(
        f"2000 × 200: {time:.0f} s; importance is at least {shares[:5].min():.3f} for the five "
        f"true columns, and at most {shares[5:].max():.3f} for the rest"
    )


def cores(name, make):
    X, y = make(10_000, 10, missing=0.1)
    models = [MODELS[name]().set_params(n_chains=2, n_jobs=n, random_state=0) for n in (1, 2)]
    one, two = (min(seconds(m.fit, X, y, clock=perf_counter) for _ in range(2)) for m in models)
    print(f"two chains on two cores: {one / two:.2f} times as fast")


def long(name, make):
    X_test, y_test = make(20_000, 10, missing=0.1, seed=1)
    for n in 10 ** np.arange(4, LONGEST[name] + 1):
        model = MODELS[name]().set_params(random_state=0)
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
    parts = {part.__name__: part for part in (wide, cores, long)}
    with threadpool_limits(1):
        for part in sys.argv[3:] or parts:
            parts[part](sys.argv[2], make)
