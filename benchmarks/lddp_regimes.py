"""What the default LDDPRegressor finds on the two-regime workload.

python benchmarks/lddp_regimes.py PATH_TO_SHARED
"""

import runpy
import sys
from pathlib import Path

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
            f"{scores[1]:.2f} for one regression"
        )


if __name__ == "__main__":
    regimes(runpy.run_path(Path(sys.argv[1]) / "reference" / "workload.py"))
