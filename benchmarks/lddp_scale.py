"""What the default LDDPRegressor finds on the two-regime workload, and on wide and long tables.

python benchmarks/lddp_scale.py PATH_TO_SHARED
"""

import pickle
import resource
import runpy
import sys
from pathlib import Path
from time import process_time

import numpy as np
from scipy.stats import norm

from bnpreg import LDDPRegressor


def regimes(workload):
    """Whether each chain keeps the regimes apart, on rows whose regime is not in doubt."""
    for n, p in workload["SIZES"]:
        X, y = workload["make"](n, p)
        model = LDDPRegressor(random_state=0).fit(X, y)
        weights, means = workload["_mixture"](X)
        terms = weights * norm.pdf(y[:, None], means, workload["_SCALES"])
        first, second = (terms > 0.95 * terms.sum(axis=1, keepdims=True)).T
        mixed = [
            np.mean([np.mean(labels[first, None] == labels[second]) for labels in chain[::10]])
            for chain in model.label_draws_
        ]
        X_test, y_test = workload["make"](2000, p, seed=1)
        line = LDDPRegressor(max_components=1, n_chains=1, random_state=0).fit(X, y)
        scores = [fit.predict_distribution(X_test).logpdf(y_test).mean() for fit in (model, line)]
        print(
            f"{n} × {p}: rows of different regimes share a component with probability "
            f"{np.round(mixed, 3)} by chain; held-out log density {scores[0]:.2f}, against "
            f"{scores[1]:.2f} for one regression; pickle {len(pickle.dumps(model)) / 1e6:.1f} MB"
        )


def wide():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 200))
    y = X[:, :5] @ [1, -1, 0.5, -0.5, 0.3] + rng.standard_t(4, 2000)
    began = process_time()
    relevance = LDDPRegressor(random_state=0).fit(X, y).relevance_
    print(
        f"2000 × 200: {process_time() - began:.0f} s; relevance is at least "
        f"{relevance[:5].min():.2f} for the five true columns, at most {relevance[5:].max():.2f} "
        "for the rest"
    )


def long(workload):
    """Short chains of one length, so that time per row compares across sizes."""
    X_test, y_test = workload["make"](5000, 10, missing=0.1, seed=1)
    for n in 10**4, 10**5, 10**6:
        X, y = workload["make"](n, 10, missing=0.1)
        model = LDDPRegressor(n_chains=1, n_warmup=100, n_draws=25, thin=2, random_state=0)
        began = process_time()
        model.fit(X, y)
        print(
            f"{n} × 10, 10% missing: {(process_time() - began) / n * 1e6:.0f} µs per row; peak "
            f"memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB; held-out "
            f"log density {model.predict_distribution(X_test).logpdf(y_test).mean():.4f}"
        )


if __name__ == "__main__":
    workload = runpy.run_path(Path(sys.argv[1]) / "reference" / "workload.py")
    regimes(workload)
    wide()
    long(workload)
